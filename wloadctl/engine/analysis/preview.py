"""A dry run: applies a command to a copy of the engine, and reports what then starts and what is stopped.

It reports what it sees happen, with every job succeeding. When nothing more happens by itself, it lifts the obstacles,
such as holds and waits, and goes on. Whatever starts after that is reported with the obstacles that it was behind.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wloadctl.contract.actions import Verb
from wloadctl.contract.states import RUN_PASSED, Awaiting, Outcome, RunState, State
from wloadctl.contract.visibility import of_plan
from wloadctl.engine.analysis.obstacles import has_delay, obstacles_in
from wloadctl.engine.analysis.pretences import LetStart
from wloadctl.engine.analysis.simulation import Simulation
from wloadctl.engine.commands import Answer, Command, Repair, Repairs, WorkOn
from wloadctl.engine.nodes.handlers import unfinished_cleanups
from wloadctl.engine.records import Attempt, RunRecord
from wloadctl.engine.run import Run
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.tree import in_plan_order

MOST_NAMED = 3  # provisos of one node, and failures in the notes
MOST_STAGES = 1000  # a loop may meet an obstacle in each iteration, without end


class WouldRun(NamedTuple):
    name: str  # `PLAN/JOB` for a job of a child run, and `PLAN@DATE (run N)/JOB` for one of another run
    tag: str
    provisos: tuple[str, ...]  # what it still depends on whether it runs
    times: int


class Preview(NamedTuple):
    state: RunState  # of the first run, once the command has been carried out
    variables: dict[str, str]  # with which that run goes on
    would_run: list[WouldRun]
    would_stop: list[str]
    would_make_stale: list[RunRecord]
    notes: list[str]


class _Busy(NamedTuple):
    """A node that had begun its work before the command."""

    run: Run
    node: Node
    attempt: Attempt | None
    was_stopping: bool

    def is_stopped(self) -> bool:
        if not self.attempt:
            return self.run[self.node].state in (State.FAILED, State.CANCELLED)
        is_asked = self.attempt.stop is not None and not self.was_stopping
        return is_asked or self.attempt.outcome in (Outcome.KILLED, Outcome.PREEMPTED)


class Rehearsal:
    """Call `apply` once, and then `preview`."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, simulation.outside.assumes_arrivals = simulation, False
        self._repairs: Sequence[Repair] = ()
        self._busy: list[_Busy] = []
        self._subjects: list[Run] = []
        self._stage = 0  # how often obstacles have been lifted
        self._lifted: list[tuple[int, Run, Node, str]] = []  # each with the first stage that is past it
        self._starts: dict[tuple[Run, str], Counter[int]] = {}  # by stage
        self._started: dict[Run, dict[str, Node]] = {}  # a loop makes the copies of a fan-out anew, so these go by name

    def apply(self, command: Command[Answer]) -> Answer:
        if isinstance(command, Repair | Repairs):
            self._repairs = command.each if isinstance(command, Repairs) else [command]
        else:  # the copy must have its jobs in line, or it would not refuse a new run at a queue's `limit`
            self._simulation.play(is_done=lambda: True)
        named = {(each.run, each.node) for each in self._repairs}
        for run in self._simulation.runs.values():
            for node in (each for each in run.touched() if not each.is_group):
                record, attempt = run[node], run.live.get(node)
                has_begun = record.attempts or (run.number, node.name) in named
                if attempt or (has_begun and record.state in (State.WAITING, State.RETRYING)):
                    self._busy.append(_Busy(run, node, attempt, bool(attempt and attempt.stop)))
        return self._simulation.apply(command)

    def preview(self, runs: Sequence[Run]) -> Preview:
        """Follows the runs that the command was about, and those that it has sent back to do their work again."""
        simulation, first = self._simulation, runs[0]
        others = simulation.engine.changed_runs if any(each.across_plans for each in self._repairs) else []
        self._subjects = list(dict.fromkeys([*runs, *(each for each in others if each.record.active)]))
        to_come = {(run, node) for run in self._subjects for node in run.tree if not run[node].ended}
        simulation.watch_starts = self._count
        cleanups = _first_few(self._on_cleanups(runs), "there are {:,} more such clean-ups")
        active = [number for number, run in simulation.runs.items() if run.record.active]
        simulation.apply(WorkOn(frozenset([*active, *(run.number for run in self._subjects)])))
        simulation.play(is_done=lambda: True)
        state, notes = first.record.shown, [*cleanups, *self._on_queued(runs)]
        variables = first.record.given | (first.record.variables or simulation.engine.default_variables(first))
        stopped = [self._name(each.run, each.node) for each in self._busy if each.is_stopped()]
        to_come -= {(each.run, each.node) for each in self._busy if each.is_stopped()}
        for run in self._subjects:
            simulation.apply(LetStart(run, ("afterprevious", "maxruns")))
        simulation.apply(WorkOn(frozenset(run.number for run in self._with_children(self._with_callers()))))
        self._play()
        would_run = list(self._would_run(to_come))
        notes += [*self._on_named_nodes(), *self._on_failures(to_come)]
        if cleanups:
            passed = (run for run in runs if run.record.state in RUN_PASSED)
            notes += [
                f"only its clean-up is left, so run {it.number} would end {it.record.state} all the same"
                for it in passed
            ]
        if simulation.cut_short:
            notes.append("something goes round without end, so the rehearsal was cut short and its counts are too low")
        notes += [text for run in runs for text in simulation.guesses_behind(run)]
        return Preview(state, variables, would_run, stopped, simulation.take_stale(), notes)

    def _count(self, run: Run, node: Node) -> None:
        if not node.is_group:
            self._starts.setdefault((run, node.name), Counter())[self._stage] += 1
            self._started.setdefault(run, {})[node.name] = node

    def _with_callers(self) -> list[Run]:
        """Returns the runs that are followed, and those whose flows wait for them, since those can hold them up."""
        found = list(self._subjects)
        for run in found:
            if (caller := self._caller(run)) and caller[1] in caller[0].live:
                found.append(caller[0])
        return found

    def _with_children(self, tops: Sequence[Run]) -> list[Run]:
        runs, found = self._simulation.runs, dict.fromkeys(tops)
        for run in runs.values():
            if runs.get(run.record.parent or 0) in found:
                found[run] = None
        return list(found)

    def _play(self) -> None:
        simulation, tops = self._simulation, self._with_callers()

        def active() -> list[Run]:
            return [run for run in self._with_children(tops) if run.record.active]

        def is_stuck() -> bool:
            if simulation.is_busy or any(has_delay(simulation, run) for run in active()):
                return False
            return not active() or any(_lacks_room(run) or any(obstacles_in(simulation, run)) for run in active())

        while True:
            simulation.play(is_done=is_stuck)
            if queued := list(filter(_lacks_room, active())):  # which decides when they run, but not whether
                for run in queued:
                    simulation.apply(LetStart(run, ("maxruns", *run.record.waived)))
                continue
            found = [each for run in active() for each in obstacles_in(simulation, run)]
            if simulation.cut_short or not found:
                return
            self._stage += 1
            for run, node, proviso, lift in found:
                self._lifted.append(
                    (self._stage, run, node, _within(run, proviso.replace("{}", self._name(run, node))))
                )
                lift()
            if self._stage >= MOST_STAGES:
                simulation.cut_short = True
                return

    def _name(self, run: Run, node: Node) -> str:
        record = run.record
        if run not in self._subjects:
            return of_plan(record.plan, f"{record.plan}/{node.name}", f"plan {record.plan}")
        is_alone = run is self._subjects[0] and len({each.run for each in self._repairs}) < 2
        return node.name if is_alone else f"{record.plan}@{record.rundate} (run {run.number})/{node.name}"

    def _caller(self, run: Run) -> tuple[Run, Node] | None:
        parent = self._simulation.runs.get(run.record.parent or 0)
        node = parent.tree.by_name.get(run.record.parent_node or "") if parent else None
        return (parent, node) if parent and node else None

    def _held_up(self) -> dict[tuple[Run, Node], dict[str, int]]:
        """Gives, for each node, the provisos of the obstacles that it was behind, each with its stage."""
        origins: dict[tuple[int, Run, str], list[Node]] = {}
        for stage, run, node, proviso in self._lifted:
            origins.setdefault((stage, run, proviso), []).extend([node] if node in run.tree else [])
        found: dict[tuple[Run, Node], dict[str, int]] = {}
        for (stage, run, proviso), nodes in origins.items():
            behind = [(run, each) for node in nodes for each in run.tree.subtree(node)]
            behind += [(run, each) for each in run.tree.downstream(nodes)]
            while caller := self._caller(run):
                run = caller[0]
                behind += [(run, each) for each in run.tree.after(caller[1])]
            for each in behind:
                found.setdefault(each, {}).setdefault(proviso, stage)
        return found

    def _would_run(self, to_come: set[tuple[Run, Node]]) -> Iterator[WouldRun]:
        held_up = self._held_up()
        counts: Counter[tuple[str, str, tuple[str, ...]]] = Counter()
        first = self._subjects[0]
        for run in sorted(
            self._with_children(self._subjects),
            key=lambda run: (run is not first, run not in self._subjects, run.record.ended_at or math.inf),
        ):
            leaves = {each.name: each for each in run.tree if not each.is_group}
            for node in sorted((self._started.get(run, {}) | leaves).values(), key=in_plan_order):
                places = [(run, node)]
                while caller := self._caller(places[-1][0]):
                    places.append(caller)
                conditions = [_within(of, text) for of, each in places for text in _unknowable_conditions(each)]
                starts, record = self._starts.get((run, node.name), Counter()), run[node]
                if not starts and ((run, node) in to_come or run not in self._subjects) and node not in run.live:
                    if conditions and record.state is State.SKIPPED and not _is_left_out(run, node):
                        starts[self._stage] = 1
                    elif not record.ended and run.record.active and not _is_left_out(run, node):
                        starts[0], conditions = 1, [*conditions, "what it waits for comes to an end"]
                for stage, times in starts.items():
                    own = [text for each in places for text, since in held_up.get(each, {}).items() if since <= stage]
                    waits = own or [text for since, _, _, text in self._lifted if since <= stage]
                    counts[
                        self._name(run, node),
                        of_plan(run.record.plan, node.tag, "flow"),
                        (*conditions, *_first_few(waits)),
                    ] += times
        return (WouldRun(*key, times) for key, times in counts.items())

    def _on_cleanups(self, runs: Sequence[Run]) -> Iterator[str]:
        """Says of each `finally` that a cancel has come upon whether it goes on."""
        if any(each.verb is Verb.CANCEL for each in self._repairs):
            for run, node in ((each, cleanup) for each in runs for cleanup in unfinished_cleanups(each)):
                if run.halt_on(node):
                    yield f"this stops the clean-up in {self._name(run, node)}, and leaves it undone"
                elif run[node].state is State.RUNNING:
                    yield f"the clean-up in {self._name(run, node)} is under way, and would go on to its end"

    def _on_queued(self, runs: Sequence[Run]) -> Iterator[str]:
        for run in runs:
            if run.record.state is RunState.QUEUED and run.record.reason:
                yield f"run {run.number} would be queued: {run.record.reason}"

    def _on_named_nodes(self) -> Iterator[str]:
        """Says of each node that is asked to run, and does not, why that is."""
        for repair in self._repairs:
            run = self._simulation.runs.get(repair.run)
            if run and repair.verb in (Verb.RERUN, Verb.RELEASE) and (node := run.tree.by_name.get(repair.node or "")):
                record = run[node]
                if record.ended and not any((run, each.name) in self._starts for each in run.tree.subtree(node)):
                    because = f": {record.reason}" if record.reason else ""
                    yield f"{self._name(run, node)} would not run, and would end {record.state}{because}"

    def _on_failures(self, to_come: set[tuple[Run, Node]]) -> list[str]:
        failures = [
            f"{self._name(run, node)} fails in the rehearsal: {run[node].reason}"
            for run in self._subjects
            for node in run.tree
            if (run, node) in to_come and run[node].state is State.FAILED and not run.tree.children(node)
        ]
        unstarted = (run for run in self._subjects if not run.record.started_at and run.record.state is RunState.FAILED)
        failures += [f"run {run.number} would fail: {run.record.reason}" for run in unstarted if to_come]
        return _first_few(failures, "{:,} more fail")


def _within(run: Run, proviso: str) -> str:
    return of_plan(run.record.plan, proviso, f"what plan {run.record.plan} depends on allows it")


def _lacks_room(run: Run) -> bool:
    for_room = Awaiting.MAXRUNS, Awaiting.QUEUE_LIMIT, Awaiting.BACKFILL
    return run.record.awaiting in for_room and "maxruns" not in run.record.waived


def _first_few(texts: Iterable[str], rest: str = "{:,} more obstacles are lifted") -> list[str]:
    distinct = list(dict.fromkeys(texts))
    more = len(distinct) - MOST_NAMED
    return [*distinct[:MOST_NAMED], rest.format(more)] if more > 1 else distinct


def _unknowable_conditions(node: Node) -> list[str]:
    """Returns the conditions on and around the node that read what a job says, which a rehearsal cannot know."""
    conditions = filter(None, (each.setting(attr.CONDITION) for each in node.lineage()))
    return [each.text for each in conditions if each.parsed.uses.jobs]


def _is_left_out(run: Run, node: Node) -> bool:
    return run.is_left_out(node) or any(run[each].override for each in node.lineage())
