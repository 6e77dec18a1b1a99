"""Answers questions about stored runs. It never steps, so it decides nothing."""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress

from wloadctl.contract.actors import Actor
from wloadctl.contract.states import Trigger
from wloadctl.contract.visibility import Sees
from wloadctl.engine.analysis.explain import Explainer
from wloadctl.engine.approvals import asking, evidence
from wloadctl.engine.hooks import Hooks
from wloadctl.engine.nodes.kind import Cause, outputs_by_kind
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import BackfillRecord, DeadlineRecord, LoadedPlan, Required
from wloadctl.engine.resources import placement
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.runs.deadlines import Deadline, all_deadlines
from wloadctl.engine.site import History, Site
from wloadctl.engine.triggers import due_deadlines
from wloadctl.engine.triggers.timetable import TICK, Timetable
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.attributes import Attribute
from wloadctl.plan.node import Node


class Inspector:
    def __init__(self, site: Site, history: History, now: float, hooks: Hooks | None = None) -> None:
        self._world = World(site, history, outputs_by_kind, now, hooks)

    def explain(
        self, run: Run, node: Node, silent: Mapping[str, str], visible: Container[str] | None = None
    ) -> list[Cause]:
        """Why a node is where it is.

        `silent` has the agents that do not answer, each with the reason. Of a plan that is not `visible`, the answer
        tells only the name.
        """
        return Explainer(self._world, silent, visible).explain(run, node)

    def explain_backfill(
        self, backfill: BackfillRecord, silent: Mapping[str, str], visible: Container[str] | None
    ) -> list[Cause]:
        return Explainer(self._world, silent, visible).explain_backfill(backfill)

    def explain_absence(
        self, plan: str, required: Required, silent: Mapping[str, str], visible: Container[str] | None
    ) -> list[Cause]:
        """Why a period of a loaded plan has no run."""
        return Explainer(self._world, silent, visible).explain_absence(plan, required)

    def why_not_decide(self, run: Run, guard: Node, person: Actor) -> str | None:
        return asking.why_not_decide(NodeScope(self._world, run, guard), person)

    def deadlines(self, run: Run) -> list[Deadline]:
        return list(all_deadlines(self._world, run))

    def deadlines_to_record(self, entry: LoadedPlan, first: str, last: str) -> Iterator[DeadlineRecord]:
        """Yields the entries on those run dates for due times that have come, and that no daemon has seen yet."""
        world = self._world
        world.loaded[entry.name] = entry
        if not due_deadlines.has_deadlines(world, entry):
            return
        spans = [(Timetable.from_json(world.site, gap["timetable"]), gap["after"], gap["until"]) for gap in entry.gaps]
        spans.append((Timetable.of(world.site, world.plan(entry.name), entry), entry.cursor, world.now))
        for timetable, after, until in spans:
            after, until = max(after, timetable.start_of(first) - TICK), min(until, timetable.start_of(last, 1) - TICK)
            while (due := timetable.next_after(after)) and due <= until:
                yield from due_deadlines.lacking(world, entry, timetable, after := due)

    def agents_for(self, entry: LoadedPlan, is_meant: Callable[[Node], bool]) -> Iterator[str]:
        """Yields the agents on which the plan's next run would start such nodes, as far as that is known by now."""
        world = self._world
        world.loaded[entry.name] = entry
        plan = world.plan(entry.name)
        nodes = list(filter(is_meant, plan.placements))
        if nodes:
            record = lifecycle.draft(world, entry.name, plan, Trigger.MANUAL, world.now)
            run = preflight.with_variables(world, record, plan)
            for node in nodes:
                with suppress(Refusal):
                    yield from (host.name for host in placement.hosts(NodeScope(world, run, node)))

    def outputs_before(self, run: Run, guard: Node, sees: Sees) -> Iterator[evidence.Output]:
        return evidence.outputs_before(self._world, run, guard, sees)

    def label(self, run: Run, node: Node, attribute: Attribute[str | None]) -> str | None:
        """A node's title or description. One that cannot be resolved yet stands as it was written."""
        try:
            return NodeScope(self._world, run, node)[attribute]
        except Refusal:
            return node.text(attribute)
