"""What jobs, files and events do in a simulation: what its scenario says, else what is usual, else a guess."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

from wloadctl.agents.interface import Glob
from wloadctl.engine.analysis.deliveries import found_by
from wloadctl.engine.analysis.memory import Memory
from wloadctl.engine.analysis.people import Deed
from wloadctl.engine.analysis.pretences import Happen
from wloadctl.engine.analysis.scenario import Delivery, Moment, Scenario, Script, time_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt
from wloadctl.engine.resources.durations import usual_duration
from wloadctl.engine.run import Run
from wloadctl.engine.site import Site
from wloadctl.expr import JOB_FUNCTIONS
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan

_GUESS = "1"  # for an output that nothing is known of: it can be counted, summed and fanned out over

_Value = TypeVar("_Value")


class Outside:
    """Is the `Simulating` that a simulation lends to each kind of node."""

    def __init__(
        self,
        site: Site,
        scenario: Scenario,
        memory: Memory,
        mended: Container[int],
        later: Callable[[float, Deed, Attempt], None],
    ) -> None:
        self._site, self._scenario, self._memory, self._mended, self._later = site, scenario, memory, mended, later
        self.assumes_arrivals = True
        self._usual: dict[Plan, float] = {}
        # By run: the nodes whose outputs are those of an old run, with its number, or None if they are unknown.
        self._sources: dict[int, dict[Node, int | None]] = {}
        self.guesses: dict[int, dict[str, None]] = {}  # by run
        self.seen: set[Delivery] = set()  # of the scenario's files, and likewise of its events and outputs
        self._heard: set[str] = set()
        self._read: set[str] = set()

    def unused(self) -> Iterator[str]:
        """Yields a sentence for each of the scenario's files, events and outputs that has made no difference."""
        timing = "or comes while none waits; a time of day is the first after the run is due, and 0 is before that"
        scenario = self._scenario
        for path in dict.fromkeys(each.path for each in scenario.files if each not in self.seen):
            yield f"the file {path} matches no watch, {timing}"
        for name in dict.fromkeys(each.name for each in scenario.events.selectors if each.name not in self._heard):
            yield f"the event {name} is for no node, {timing}"
        given = (name for outputs in scenario.outputs.values for name in outputs)
        yield from (f"no node reads the output {name}" for name in dict.fromkeys(given) if name not in self._read)

    def knows_duration(self, run: Run, node: Node) -> bool:
        """Whether the scenario or the history says how long the node takes."""
        is_given = self._scenario.durations.get(self._site, run, node.names) is not None
        return is_given or not self._memory.durations(run.record.plan).keys().isdisjoint(node.names)

    def expected_durations(self, run: Run) -> Mapping[str, float]:
        """What the queues go by. A job with no history is expected to take what the scenario gives it."""
        history = self._memory.durations(run.record.plan)
        jobs = (node for node in run.tree if node.is_job)
        return {job.name: history[job.name] if job.name in history else self._duration(run, job) or 0 for job in jobs}

    def review_outputs(self, run: Run, node: Node, name: str, found: Sequence[str]) -> Sequence[str]:
        self._read.add(name)
        sources = self._sources.get(run.number, {})
        taken = {sources[each] for each in run.tree.subtree(node) if each in sources}
        guesses = self.guesses.setdefault(run.number, {})
        if None in taken and not found:
            guesses[f"nothing is known of {node.name}.{name}, so it is guessed to be one value, {_GUESS}"] = None
            return [_GUESS]
        for number in sorted(filter(None, taken)):
            guesses[f"{node.name}.{name} is guessed to be as it was in run {number}"] = None
        return found

    def _duration(self, run: Run, node: Node) -> float | None:
        history = self._memory.durations(run.record.plan)
        if run.plan not in self._usual:
            self._usual[run.plan] = usual_duration(run.tree, history)
        seconds = history.get(node.name, self._usual[run.plan] if node.is_job else None)
        for name in node.names:
            if (given := self._scenario.durations.get(self._site, run, [name])) is not None:
                seconds = given
            if seconds is not None and (factor := self._scenario.factors.get(self._site, run, [name])) is not None:
                seconds *= factor
        return seconds

    def _said_of(self, scope: NodeScope, script: Script[_Value]) -> _Value | None:
        return script.get(self._site, scope.run, scope.node.names)

    def _said_of_attempt(self, scope: NodeScope, script: Script[Sequence[_Value]]) -> _Value | None:
        said = self._said_of(scope, script)
        return said[min(scope.run.live[scope.node].number, len(said)) - 1] if said else None

    def _time_of(self, scope: NodeScope, moment: Moment) -> float:
        return time_of(moment, scope.run.record.due_at, self._site.zone_of(scope.run.plan))

    # The rest is what kinds of node ask for.

    def at(self, time: float, scope: NodeScope, happen: Callable[[NodeScope], None]) -> None:
        attempt, command = scope.run.live[scope.node], Happen(scope.ref, happen)
        self._later(time, lambda: command if attempt.ended_at is None else None, attempt)

    def duration(self, scope: NodeScope) -> float | None:
        return self._duration(scope.run, scope.node)

    def is_scripted(self, scope: NodeScope) -> bool:
        return self._said_of(scope, self._scenario.durations) is not None

    def exit_code(self, scope: NodeScope) -> int | None:
        return self._said_of_attempt(scope, self._scenario.exits)

    def printed(self, scope: NodeScope) -> str | None:
        return self._said_of_attempt(scope, self._scenario.prints)

    def event_time(self, scope: NodeScope, event: str) -> float | None:
        if not (moment := self._scenario.events.get(self._site, scope.run, [event])):
            return None
        self.at(time := self._time_of(scope, moment), scope, lambda _: self._heard.add(event))
        return time

    def files(self, scope: NodeScope, glob: Glob) -> list[tuple[float, str]] | None:
        coming = []
        for delivery, path in found_by(glob, self._scenario.files, scope.run.record.rundate):
            coming.append((time := self._time_of(scope, delivery.at), path))
            self.at(time, scope, partial(self._note_seen, delivery))
        return sorted(coming) if coming or (self._scenario.files and not self.is_scripted(scope)) else None

    def _note_seen(self, delivery: Delivery, _: NodeScope) -> None:
        self.seen.add(delivery)

    def outputs(self, scope: NodeScope) -> tuple[dict[str, list[str]] | None, str]:
        run, node = scope.run, scope.node
        if given := self._said_of(scope, self._scenario.outputs):
            return given, ""
        if not run.plan.functions.keys() & JOB_FUNCTIONS and run.record.parent is None:
            return None, ""  # nothing reads them
        last = self._memory.last_outputs(run.record.plan)
        known = last.by_node.get(node.name) if last else None
        self._sources.setdefault(run.number, {})[node] = last.run if last and known else None
        return known or (None, "")

    def fails(self, scope: NodeScope) -> bool:
        return self.is_failing(scope.run, scope.node)

    def is_failing(self, run: Run, node: Node) -> bool:
        if not self._scenario.failing.get(self._site, run, node.names):
            return False
        top = run
        while caller := self._memory.runs.get(top.record.parent or 0):
            top = caller
        return top.number not in self._mended
