"""Answers questions about stored runs. It never steps, so it decides nothing."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from wloadctl.contract.states import PASSED
from wloadctl.engine.analysis.explain import Explainer
from wloadctl.engine.nodes.kind import Cause, outputs_by_kind
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.engine.runs.deadlines import all_deadlines
from wloadctl.engine.site import History, Site
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.attributes import Attribute
from wloadctl.plan.node import Node


class Deadline(NamedTuple):
    node: Node
    at: float
    passed_at: float | None  # when the node passed, if it has

    @property
    def is_missed(self) -> bool:
        return self.passed_at is None or self.passed_at > self.at


class Inspector:
    def __init__(self, site: Site, history: History, now: float) -> None:
        self._world = World(site, history, outputs_by_kind, now)

    def explain(
        self, run: Run, node: Node, silent: Mapping[str, str], visible: Container[str] | None = None
    ) -> list[Cause]:
        """Why a node is where it is.

        `silent` has the agents that do not answer, each with the reason. Of a plan that is not `visible`, the answer
        tells only the name.
        """
        return Explainer(self._world, silent, visible).explain(run, node)

    def deadlines(self, run: Run) -> list[Deadline]:
        return [
            Deadline(node, at, run[node].ended_at if run[node].shown in PASSED else None)
            for _, node, at in all_deadlines(self._world, run)
        ]

    def label(self, run: Run, node: Node, attribute: Attribute[str | None]) -> str | None:
        """A node's title or description. One that cannot be resolved yet stands as it was written."""
        try:
            return NodeScope(self._world, run, node)[attribute]
        except Refusal:
            return node.text(attribute)
