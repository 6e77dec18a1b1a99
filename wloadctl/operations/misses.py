"""Why a deadline was missed: the job or the wait that lost most time."""

import math
from collections.abc import Sequence

from wloadctl.contract.past import StepJson, by_excess
from wloadctl.contract.states import FireResult, RunState
from wloadctl.contract.visibility import joined, shown
from wloadctl.engine import DeadlineRecord, Run
from wloadctl.operations.context import AppContext
from wloadctl.operations.runs import failed_nodes
from wloadctl.operations.slowness import NOTICEABLE, Slowness
from wloadctl.store import history
from wloadctl.times import format_duration
from wloadctl.wording import some_of

_MOST_NAMED = 3


def lasting_causes(context: AppContext, entries: Sequence[DeadlineRecord]) -> list[tuple[DeadlineRecord, str]]:
    """Words the causes to be stored, which are those of misses whose run has ended. They only name other plans."""
    misses = Misses(context)
    with context.store.reading() as connection:
        records = history.numbered_runs(connection, [each.run for each in entries if each.run and not each.passed_at])
    active = {record.number for record in records if record.active}
    return [(each, shown(misses.cause_of(each), each.plan.__eq__)) for each in entries if each.run not in active]


class Misses:
    def __init__(self, context: AppContext) -> None:
        self._context, self._slowness = context, Slowness(context)

    def cause_of(self, entry: DeadlineRecord) -> str:
        """Goes by the partition's first run, and by the run that passed if the first had left it time."""
        first = self._read(entry.first_run)
        if entry.first_run and not first:
            return f"its run, {entry.first_run}, has been pruned"
        fire = self._context.store.fire(entry.plan, entry.due)
        if not first or first.record.created_at > entry.deadline:
            if fire and fire.result is not FireResult.STARTED:
                return f"it had no run in time: its due time is {fire.result}" + f" ({fire.reason})" * bool(fire.reason)
            return "it had no run in time: the daemon was down or busy, or an earlier run had its place"
        if entry.passed_at is None or entry.run != first.number:
            if failed := failed_nodes(first):
                return f"{some_of([node.name for node in failed], _MOST_NAMED)} failed in run {first.number}"
            if first.record.state is RunState.FAILED:
                return f"run {first.number} could not start"
            if first.record.state is RunState.CANCELLED:
                return f"run {first.number} was cancelled"
        return self._of_slowness(self._read(entry.run) or first if entry.passed_at else first, entry)

    def _read(self, number: int | None) -> Run | None:
        with self._context.store.reading() as connection:
            return self._context.store.read_run(connection, number) if number else None

    def _of_slowness(self, run: Run, entry: DeadlineRecord) -> str:
        top = run.tree.by_name.get(entry.node, run.root) if entry.passed_at else run.root
        found = self._slowness.of(run, top, entry.passed_at or math.inf)
        delay = found["start_delay"]["seconds"] + run.record.due_at - entry.due
        lost = {
            f"run {run.number} started {format_duration(delay)} after it was due": delay
            - (found["usual_start_delay"] or 0),
            f"the critical path of run {run.number} had more steps than usual": found["longer_path"],
        }
        lost |= {_in_words(step, run): step["excess"] for step in by_excess(found)[:1]}
        if run.record.active and (waiting := next((it for it in run.touched() if run[it].waiting_since), None)):
            since = run[waiting].waiting_since or 0
            lost[f"{waiting.name} in run {run.number} is still {run[waiting].reason}"] = (
                run.record.due_at + found["seconds"] - since
            )
        worst = max(lost, key=lost.__getitem__)
        if lost[worst] > NOTICEABLE or not found["path"]:
            return worst
        longest = max(found["path"], key=lambda step: step["cost"]["seconds"])
        return joined(["nothing was slower than usual, and ", _in_words(longest, run)])


def _in_words(step: StepJson, run: Run) -> str:
    """Tells of the step's work or of its longest wait, whichever lost more."""
    cost, usual, which = step["cost"], step["usual"], f"{step['node']} in run {run.number}"
    wait = max(step["waits"], key=lambda each: each["seconds"], default=None)
    if wait and wait["seconds"] - (step["usual_wait"] or 0) > cost["seconds"] - (usual["seconds"] if usual else 0):
        after = " after a failure" * (cost["attempts"] > 1)
        return joined([f"{which} waited {format_duration(wait['seconds'])}{after} for ", wait["cause"]])
    did = f"waited {format_duration(cost['seconds'])} for {step['awaited']}" if step["awaited"] else ""
    did = did or f"took {format_duration(cost['seconds'])}" + f" in {cost['attempts']} attempts" * (
        cost["attempts"] > 1
    )
    return f"{which} {did}" + (f", where {format_duration(usual['seconds'])} is usual" if usual else "")
