"""Does in a simulation what its scenario says that people do: they release, approve, reject and mend."""

from collections.abc import Callable, Iterator
from functools import partial

from wloadctl.contract.actions import Verb
from wloadctl.contract.states import Awaiting, RunState
from wloadctl.engine.analysis.pretences import Decide
from wloadctl.engine.analysis.scenario import Moment, Scenario, time_of
from wloadctl.engine.changes import Changes, NodeRef
from wloadctl.engine.commands import Command, Repair
from wloadctl.engine.repairs.rules import refusal_of
from wloadctl.engine.run import Run
from wloadctl.engine.site import Site
from wloadctl.plan.node import Node

Deed = Callable[[], Command[object] | None]  # gives what to do when its time has come, unless that is no longer needed


class People:
    def __init__(self, site: Site, scenario: Scenario) -> None:
        self._site, self._scenario = site, scenario
        self._acts_on_nodes = bool(scenario.releases.selectors or scenario.decisions.selectors)
        self.to_mend: set[int] = set()  # the runs that have failed, and are yet to be resumed
        self.mended: set[int] = set()

    def deeds_after(self, changes: Changes, runs: dict[int, Run], now: float) -> Iterator[tuple[float, Deed]]:
        """Yields what they will do about these changes, each with its time."""
        for record in changes.nodes if self._acts_on_nodes else ():
            run = runs[record.run]
            if node := run.tree.by_name.get(record.node):
                yield from self._on_node(run, node)
        if (delay := self._scenario.mend_after) is not None:
            for failed in (each for each in changes.runs if each.state is RunState.FAILED and not each.parent):
                if failed.number not in self.to_mend and failed.number not in self.mended:
                    self.to_mend.add(failed.number)
                    yield now + delay, partial(self._mend, runs[failed.number])

    def _on_node(self, run: Run, node: Node) -> Iterator[tuple[float, Deed]]:
        def time(moment: Moment) -> float:
            return time_of(moment, run.record.due_at, self._site.zone_of(run.plan))

        if _waits_for_release(run, node) and (moment := self._scenario.releases.get(self._site, run, node.names)):
            release = Repair(Verb.RELEASE, run.number, node.name)
            yield time(moment), lambda: release if _waits_for_release(run, node) else None
        if _is_asking(run, node) and (said := self._scenario.decisions.get(self._site, run, node.names)):
            decide = Decide(NodeRef(run.number, node), said.decision)
            yield time(said.at), lambda: decide if _is_asking(run, node) else None

    def _mend(self, run: Run) -> Repair | None:
        self.to_mend.remove(run.number)
        self.mended.add(run.number)
        is_refused = run.record.replaced_by or refusal_of(run, Verb.RESUME, None)
        return None if is_refused else Repair(Verb.RESUME, run.number)


def _waits_for_release(run: Run, node: Node) -> bool:
    return node in run.tree and not run[node].ended and (run[node].held or run[node].awaiting is Awaiting.TIME)


def _is_asking(run: Run, node: Node) -> bool:
    return node in run.tree and run[node].awaiting is Awaiting.APPROVAL
