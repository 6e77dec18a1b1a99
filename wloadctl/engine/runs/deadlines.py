"""Judges a run's deadlines, and raises the `late` alert for each node that has not passed by its own.

A deadline belongs to the partition. It counts from the scheduled due time, and is judged once, by the first pass of its
node in any run that may be current. The copies of a node are judged together, by the one with the least margin.

Some runs are outside the record, and count from their own trigger: those that are never current, those that are asked
for after a deadline that was never in force, as for a date before the plan was loaded, and those that are due afresh.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wloadctl.contract.states import PASSED, Alert, Outcome, RunState, State, Trigger
from wloadctl.engine import alerts
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import DeadlineRecord
from wloadctl.engine.results import deadline_record
from wloadctl.engine.run import Run
from wloadctl.engine.triggers.due_times import due_times_of
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


class Deadline(NamedTuple):
    setter: Node
    node: Node  # that has to pass: the same, or the fan-out around it while that has no copies
    at: float
    passed_at: float | None  # when the node passed, if it has

    @property
    def is_missed(self) -> bool:
        return self.passed_at is None or self.passed_at > self.at


class _Group(NamedTuple):
    """The deadlines of one node as it is written, and so of all its copies."""

    name: str
    deadlines: list[Deadline]
    entry: DeadlineRecord | None  # None if the run is outside the record


def setters_of(run: Run) -> dict[str, list[tuple[Node, Node]]]:
    """By written name, each node that sets a deadline, with the node that has to pass. An empty fan-out stands too."""
    found: dict[str, list[tuple[Node, Node]]] = {}
    if not (written := list(run.plan.tree.having_once_grown(attr.DEADLINE))):
        return found
    for setter, node in run.tree.having_once_grown(attr.DEADLINE):
        found.setdefault(setter.names[0], []).append((setter, node))
    for setter, node in written:
        found.setdefault(setter.names[0], [(setter, node)])
    return found


def counted_from(world: World, run: Run, setters: Sequence[tuple[Node, Node]], due: float) -> list[Deadline]:
    found = []
    for setter, node in setters:
        try:
            limit = NodeScope(world, run, setter)[attr.DEADLINE]
        except Refusal:
            continue  # its variable has no value yet; if it has none at the node's turn, the node fails and says so
        if limit:
            passed_at = _passed_at(run, node) if run[node].shown in PASSED else None
            found.append(Deadline(setter, node, limit.after(due, world.site.zone_of(run.plan)), passed_at))
    return found


def _passed_at(run: Run, node: Node) -> float | None:
    """When the work of a node that has passed was done. A job that ended while the daemon was down was not late."""
    record = run[node]
    if record.shown not in (State.SUCCEEDED, State.WARNING) or not record.cycle:
        return record.ended_at
    if children := run.tree.children(node):
        return max(_passed_at(run, each) or 0 for each in children)
    return record.exited_at if record.exited_at and record.outcome is Outcome.SUCCESS else record.ended_at


def _groups(world: World, run: Run, by_name: dict[str, list[tuple[Node, Node]]]) -> Iterator[_Group]:
    record = run.record
    is_recorded = bool(by_name) and record.may.be_current and world.hooks.keeps_deadline_record
    entries = deadline_record.of_period(world, record.plan, record.period) if is_recorded else {}
    for name, setters in by_name.items():
        others = entries.get(name, [])
        entry = deadline_record.of_run(others, record)
        if entry and _is_due_afresh(world, run, entry):
            yield _Group(name, counted_from(world, run, setters, record.due_at), None)
        elif entry:
            found = counted_from(world, run, setters, entry.due)
            if entry.deadline <= world.now and all(each.at != entry.deadline for each in found):
                found = [each._replace(at=entry.deadline) for each in found]  # no edit moves one that has come
            yield _Group(name, found, entry)
        elif record.backfill is None or record.took_due_time:
            due = _scheduled_due(world, run) if is_recorded else record.due_at
            found = counted_from(world, run, setters, due)
            ordinal = max((each.ordinal + 1 for each in others), default=0)
            if is_recorded and found and (others or max(each.at for each in found) >= record.due_at):
                yield _Group(name, found, DeadlineRecord(record.plan, *record.period, name, ordinal, due, found[0].at))
            else:
                yield _Group(name, counted_from(world, run, setters, record.due_at), None)


def _is_due_afresh(world: World, run: Run, entry: DeadlineRecord) -> bool:
    """Whether the run has a due time of its own that came after its partition passed, as a second trigger may."""
    record = run.record
    is_later = entry.passed_at is not None and entry.passed_at < record.due_at and record.backfill is None
    return is_later and _scheduled_due(world, run) == record.due_at


def _scheduled_due(world: World, run: Run) -> float:
    """When the clock made the run's period due, or that of the run which calls it. Else when it was triggered."""
    while run.record.parent and (parent := world.find_if_kept(run.record.parent)):
        run = parent
    record, due_times = run.record, due_times_of(world, run)
    if record.trigger in (Trigger.SCHEDULE, Trigger.ARRIVAL):
        return record.due_at
    if record.intraday:
        return record.duetime if due_times.is_due_at(record.duetime) else record.due_at
    return next((each.due for each in due_times.required_for_date(record.rundate) if each.due), record.due_at)


def all_deadlines(world: World, run: Run) -> Iterator[Deadline]:
    """The deadlines that hold for a run. One that has been judged has the time of the pass that decided it."""
    for _, found, entry in _groups(world, run, {} if run.record.backfilling else setters_of(run)):
        for each in found:
            is_decided = entry and entry.passed_at and (each.passed_at or math.inf) > entry.passed_at
            yield each._replace(passed_at=entry.passed_at) if entry and is_decided else each


def watch(world: World, run: Run) -> float | None:
    """Records each pass, and tells of each deadline that has newly been missed. Returns the next that could be."""
    record, coming = run.record, list[float]()
    is_watched = record.active or (record.state is RunState.FAILED and record.replaced_by is None)
    is_history = record.replaced_by and record.ended_at and record.ended_at < world.now  # so its nodes are not read
    setters = {} if is_history else setters_of(run)
    unjudged = {name: each for name, each in setters.items() if name not in (record.judged or ())}
    for name, found, entry in _groups(world, run, unjudged):
        was_judged = entry is not None and entry.passed_at is not None
        has_passed = all(run[node].shown in PASSED for _, node in unjudged[name])
        if was_judged or has_passed:
            world.edit_run(run).judged = [*(record.judged or ()), name]
        if was_judged or not found:
            continue
        if entry:
            _record(world, run, entry, found, has_passed)
        for each in found if not record.backfilling else ():
            if each.passed_at is None and each.at > world.now:
                coming += [each.at] * is_watched
            elif each.is_missed and (is_watched or each.passed_at):
                _mark_late(world, run, each)
            elif not each.is_missed and each.setter.name in record.late:  # it had passed, unknown to the engine
                world.edit_run(run).late.remove(each.setter.name)
    if record.next_deadline != min(coming, default=None):
        world.edit_run(run).next_deadline = min(coming, default=None)
    return record.next_deadline


def _record(world: World, run: Run, entry: DeadlineRecord, found: list[Deadline], has_passed: bool) -> None:
    if has_passed:
        worst = min(found, key=lambda each: each.at - (each.passed_at or 0))
    else:
        worst = min(found, key=lambda each: (not each.is_missed, each.at))
    deadline_record.note_run(world, entry, run.record, worst.at, worst.passed_at if has_passed else None)


def _mark_late(world: World, run: Run, missed: Deadline) -> None:
    """Marks the run. Of a deadline that had passed before anybody asked for the run, there is nothing new to tell."""
    record, (setter, node, at, _) = run.record, missed
    if setter.name in record.late:
        return
    world.edit_run(run).late.append(setter.name)
    if at >= record.due_at:
        state = run[node].shown if record.started_at else "not started"
        whose = "its deadline" if setter.name == node.name else f"the deadline of {setter.name} in it"
        alerts.about_run(
            world, Alert.LATE, run, node, f"{whose}, {setter.text(attr.DEADLINE)}, has passed; it is {state}"
        )
