"""Why a run took longer than usual: its critical path, step by step, beside the medians of earlier runs."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median

from wloadctl.contract.past import CostJson, SlownessJson, StepJson, WaitJson
from wloadctl.contract.visibility import joined, of_plan
from wloadctl.engine import Attempt, Run, RunRecord, critical_path
from wloadctl.operations.context import AppContext
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.store import history, jobs
from wloadctl.store.history import AnyRow

COMPARED = 10  # earlier runs
NOTICEABLE = 0.1  # seconds; a shorter wait is only the daemon at work
_HANDOVER = 1.0  # a job that starts this soon after another has ended was waiting for what that one held
_MOST_TRACED = 20  # waits for which the job ahead is looked up
_GATES = (attr.NOTBEFORE, attr.CONDITION, attr.AUTORUN)


def slowness(context: AppContext, run: Run) -> SlownessJson:
    record, now = run.record, time.time()
    with context.store.reading() as connection:
        earlier = jobs.passed_before(connection, record, COMPARED)
        attempts = jobs.attempts_in(connection, [run.number, *(each.number for each in earlier)])
        acts = [each for each in history.audit_entries(connection, 1000, run=run.number) if each.action != "trigger"]
    by_node: defaultdict[str, defaultdict[int, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for attempt in attempts:
        by_node[attempt.node][attempt.run].append(attempt)
    steps = _Steps(context, run, acts, now)
    path: list[StepJson] = []
    ready = {each.number: each.started_at or now for each in (record, *earlier)}  # when the step before had ended
    for node in critical_path(run):
        usual = {number: found for number, found in by_node[node.name].items() if number != run.number}
        path.append(steps.describe(node, by_node[node.name][run.number], usual, ready))
        ready |= {number: found[-1].ended_at or now for number, found in by_node[node.name].items() if found}
    return {
        "run": run.number,
        "seconds": _length(record, now),
        "usual": _median(_length(each, now) for each in earlier),
        "compared": [each.number for each in earlier],
        "start_delay": {
            "seconds": _start_delay(record, now),
            "cause": "an earlier run of its plan, or the daemon" if record.started_at else record.reason,
        },
        "usual_start_delay": _median(_start_delay(each, now) for each in earlier),
        "path": path,
    }


def _length(record: RunRecord, now: float) -> float:
    return (record.ended_at or now) - record.due_at


def _start_delay(record: RunRecord, now: float) -> float:
    return (record.started_at or record.ended_at or now) - record.due_at


def _median(values: Iterable[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return median(known) if known else None


def _cost(attempts: Sequence[Attempt], now: float) -> CostJson:
    cpu = [each.cpu_seconds for each in attempts if each.cpu_seconds is not None]
    return {
        "seconds": sum((each.ended_at or now) - each.started_at for each in attempts),
        "attempts": len(attempts),
        "cpu_seconds": sum(cpu) if cpu else None,
        "peak_memory": max((each.peak_memory for each in attempts if each.peak_memory is not None), default=None),
    }


def _usual_cost(costs: Sequence[CostJson]) -> CostJson | None:
    if not costs:
        return None
    memory = _median(each["peak_memory"] for each in costs)
    return {
        "seconds": median(each["seconds"] for each in costs),
        "attempts": round(median(each["attempts"] for each in costs)),
        "cpu_seconds": _median(each["cpu_seconds"] for each in costs),
        "peak_memory": None if memory is None else round(memory),
    }


def _gaps(attempts: Sequence[Attempt], ready: float) -> Iterator[tuple[float, Attempt]]:
    """Yields each attempt with the time from which it could have started, as far as the path is concerned."""
    yield from ((ready, first) for first in attempts[:1])
    yield from ((max(one.ended_at or 0, ready), then) for one, then in pairwise(attempts))


def _waited(attempts: Sequence[Attempt], ready: float) -> float:
    return sum(max(attempt.started_at - since, 0) for since, attempt in _gaps(attempts, ready))


class _Steps:
    def __init__(self, context: AppContext, run: Run, acts: Sequence[AnyRow], now: float) -> None:
        self._context, self._run, self._acts, self._now = context, run, acts, now
        self._traced = 0

    def describe(
        self, node: Node, attempts: Sequence[Attempt], earlier: dict[int, list[Attempt]], ready: dict[int, float]
    ) -> StepJson:
        since = ready[self._run.number]
        cost, usual = _cost(attempts, self._now), _usual_cost([_cost(each, self._now) for each in earlier.values()])
        usual_wait = _median(_waited(found, ready[number]) for number, found in earlier.items())
        waits: defaultdict[str, float] = defaultdict(float)
        for start, attempt in _gaps(attempts, since):
            for wait in self._waits(node, attempt, start):
                waits[wait["cause"]] += wait["seconds"]
        took = cost["seconds"] + _waited(attempts, since)
        return {
            "node": node.name,
            "excess": took - (usual["seconds"] if usual else 0) - (usual_wait or 0),
            "cost": cost,
            "usual": usual,
            "waits": [{"seconds": seconds, "cause": cause} for cause, seconds in waits.items()],
            "usual_wait": usual_wait,
            "awaited": attempts[-1].command if node.is_watch and attempts else None,
            "child_run": self._run[node].child,
        }

    def _waits(self, node: Node, attempt: Attempt, since: float) -> Iterator[WaitJson]:
        queued = max(attempt.queued_at or attempt.started_at, since)
        if queued - since > NOTICEABLE:
            yield {"seconds": queued - since, "cause": self._before_the_queue(node, attempt, since, queued)}
        if attempt.started_at - queued > NOTICEABLE:
            yield {"seconds": attempt.started_at - queued, "cause": self._in_the_queue(attempt)}

    def _before_the_queue(self, node: Node, attempt: Attempt, since: float, until: float) -> str:
        if act := next((each for each in self._acts if since < each.at <= until + NOTICEABLE), None):
            return f"an operator ({act.action} by {act.actor})"
        if attempt.number > 1:
            return "the delay between its attempts"
        gates = (f"the {gate.name} of {each.name}" for each in node.lineage() for gate in _GATES if each.has(gate))
        return next(gates, "a node with no attempts, or the daemon")

    def _in_the_queue(self, attempt: Attempt) -> str:
        slot = f"a slot in queue {attempt.queue}" if attempt.queue else "room under a maxparallel"
        self._traced += 1
        ahead: Sequence[AnyRow] = ()
        if self._traced <= _MOST_TRACED:
            with self._context.store.reading() as connection:
                ahead = jobs.ended_between(connection, attempt.started_at - _HANDOVER, attempt.started_at)
        for other in ahead:
            if shared := set(other.locks) & set(attempt.locks):
                return joined([f"the lock {min(shared)}, held by ", _named(other)])
        if other_in_queue := next((each for each in ahead if each.queue == attempt.queue), None):
            return joined([f"{slot}, behind ", _named(other_in_queue)])
        return f"{slot}, a lock, its agent, or the end of maintenance"


def _named(attempt: AnyRow) -> str:
    return of_plan(attempt.plan, f"{attempt.node} in run {attempt.run} of {attempt.plan}", f"plan {attempt.plan}")
