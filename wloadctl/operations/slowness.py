"""Why a run took longer than usual: its critical path beside the usual path, and each step beside its own past.

A step's excess is what it has cost the run. Off the usual path there is time to spare, so a step there is charged only
with what it took beyond that. A job that is not on the path is charged if the path had to wait for its slot.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from statistics import median

from wloadctl.contract.past import CostJson, SlownessJson, StepJson, WaitJson
from wloadctl.contract.visibility import joined, of_plan
from wloadctl.engine import Attempt, Run
from wloadctl.operations.context import AppContext
from wloadctl.operations.timings import Timings, gaps
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.store import history, jobs
from wloadctl.store.history import AnyRow

COMPARED = 10  # earlier runs
NOTICEABLE = 0.1  # seconds; a shorter wait is only the daemon at work
_HANDOVER = 1.0  # a job that starts this soon after another has ended was waiting for what that one held
_MOST_TRACED = 20  # waits for which the job ahead is looked up
_MOST_BESIDE = 10  # jobs off the path that are charged
_GATES = (attr.NOTBEFORE, attr.CONDITION, attr.APPROVERS, attr.AUTORUN)


class Slowness:
    """Answers for several runs, and reads the earlier runs that they share once."""

    def __init__(self, context: AppContext) -> None:
        self._context, self._now = context, time.time()
        self._earlier = lru_cache(2 * COMPARED)(self._read)

    def _read(self, number: int) -> Timings | None:
        with self._context.store.reading() as connection:
            run = self._context.store.read_run(connection, number)
            return Timings(run, jobs.attempts_in(connection, [number]), self._now) if run else None

    def of(self, run: Run, top: Node, until: float = math.inf) -> SlownessJson:
        """Accounts for the time up to the end of `top`, leaving out the attempts that began after `until`."""
        record = run.record
        with self._context.store.reading() as connection:
            numbers = [each.number for each in jobs.passed_before(connection, record, COMPARED)]
            own = Timings(run, jobs.attempts_in(connection, [run.number]), self._now, until)
            acts = [
                each for each in history.audit_entries(connection, 1000, run=run.number) if each.action != "trigger"
            ]
        tops = {
            each: each.run.root if top is run.root else each.run.tree.by_name.get(top.name, each.run.root)
            for each in filter(None, map(self._earlier, numbers))
        }
        paths = {each: each.path_to(end) for each, end in tops.items()}
        by_length = sorted(tops, key=lambda each: each.length_to(tops[each]) - each.start_delay)
        steps, path = _Steps(self._context, own, paths, acts), own.path_to(top)
        on_path = [steps.describe(node, own.end_of(before)) for before, node in zip([None, *path], path, strict=False)]
        seconds = min(own.length_to(top), until - record.due_at)
        usual_work = _median(each.length_to(end) - each.start_delay for each, end in tops.items())
        rest = (
            0.0 if usual_work is None else seconds - own.start_delay - usual_work - sum(it["excess"] for it in on_path)
        )
        beside = list(steps.in_the_way(path, rest))
        rest += _credit_spare_time(on_path, -rest) - sum(each["excess"] for each in beside)
        return {
            "run": run.number,
            "seconds": seconds,
            "usual": _median(each.length_to(end) for each, end in tops.items()),
            "compared": [each.run.number for each in tops],
            "start_delay": {
                "seconds": own.start_delay,
                "cause": "an earlier run of its plan, or the daemon" if record.started_at else record.reason,
            },
            "usual_start_delay": _median(each.start_delay for each in tops),
            "path": on_path,
            "beside_path": beside,
            "usual_path": [node.name for node in paths[by_length[len(by_length) // 2]]] if by_length else [],
            "longer_path": rest,
        }


def _credit_spare_time(path: Sequence[StepJson], spare: float) -> float:
    """Takes the time that they had to spare off the steps that are not on the usual path. Returns how much."""
    late = [step for step in path if not step["usually_critical"] and step["excess"] > 0]
    total = sum(step["excess"] for step in late)
    credit = min(max(spare, 0), total)
    for step in late:
        step["excess"] *= 1 - credit / total
    return credit


def _median(values: Iterable[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return median(known) if known else None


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


class _Steps:
    def __init__(
        self, context: AppContext, own: Timings, paths: dict[Timings, list[Node]], acts: Sequence[AnyRow]
    ) -> None:
        self._context, self._own, self._acts = context, own, acts
        self._paths = {each: set(path) for each, path in paths.items()}
        self._traced = 0

    def _counterparts(self, node: Node) -> dict[Timings, Node]:
        return {each: other for each in self._paths if (other := each.counterpart(node, self._own))}

    def describe(self, node: Node, since: float) -> StepJson:
        own, attempts, earlier = self._own, self._own.attempts[node], self._counterparts(node)
        usual = _usual_cost([each.cost(other) for each, other in earlier.items()])
        usual_wait = _median(each.waited(other, each.ready_at(other)) for each, other in earlier.items())
        waits: defaultdict[str, float] = defaultdict(float)
        for start, attempt in gaps(attempts, since):
            for wait in self._waits(node, attempt, start):
                waits[wait["cause"]] += wait["seconds"]
        took = own.seconds(node) + own.waited(node, since)
        return {
            "node": node.name,
            "excess": took - (usual["seconds"] if usual else 0) - (usual_wait or 0),
            "cost": own.cost(node),
            "usual": usual,
            "usual_is_of_siblings": any(other.name != node.name for other in earlier.values()),
            "usually_critical": 2 * sum(other in self._paths[each] for each, other in earlier.items())
            > len(self._paths),
            "waits": [{"seconds": seconds, "cause": cause} for cause, seconds in waits.items()],
            "usual_wait": usual_wait,
            "awaited": attempts[-1].command if node.is_watch else None,
            "child_run": own.run[node].child,
        }

    def in_the_way(self, path: Sequence[Node], lost: float) -> Iterator[StepJson]:
        """Charges that much time to the jobs off the path that overran while one on it was in line, worst first."""
        own, on_path = self._own, set(path)
        waits = [
            it for node in path for it in own.attempts[node] if it.started_at - (it.queued_at or math.inf) > NOTICEABLE
        ]
        if lost <= NOTICEABLE or not waits:
            return
        queues, last = {each.queue for each in waits}, max(each.started_at for each in waits)
        overruns = {
            node: own.seconds(node)
            - (_median(it.seconds(other) for it, other in self._counterparts(node).items()) or 0)
            for node, attempts in own.attempts.items()
            if node not in on_path and attempts[0].queue in queues and attempts[0].started_at < last
        }
        for node in sorted(overruns, key=overruns.__getitem__, reverse=True)[:_MOST_BESIDE]:
            if (charged := min(overruns[node], lost)) > NOTICEABLE:
                lost -= charged
                yield {**self.describe(node, own.attempts[node][0].started_at), "excess": charged}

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
