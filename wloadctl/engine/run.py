"""One run in memory: its plan, its records, and the counts that follow from them."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from wloadctl.contract.states import Halt, RunState, State
from wloadctl.engine.records import Attempt, NodeRecord, RunRecord
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Node, Plan


class Run:
    def __init__(
        self, record: RunRecord, plan: Plan, stored: Iterable[NodeRecord] = (), live: Iterable[Attempt] = ()
    ) -> None:
        self.record = record
        self.number = record.number
        self._progress: dict[int, NodeRecord] = {}
        self._retired = list(stored)
        self.take_plan(plan)
        self.live = {plan.by_name[attempt.node].position: attempt for attempt in live}

    def take_plan(self, plan: Plan) -> None:
        """Matches records to nodes by name. One that matches none is kept, since its attempt numbers are used up."""
        records = list(chain(self._progress.values(), self._retired))
        self.plan = plan
        self.root = plan.nodes[0]
        self.estimates: dict[str, Mapping[str, float]] = {}  # by queue order, computed when first needed
        self._progress, self._retired = {}, []
        for progress in records:
            if node := plan.by_name.get(progress.node):
                progress.unmet, progress.unfinished = len(plan.needs[node.position]), len(node.children)
                self._progress[node.position] = progress
            else:
                self._retired.append(progress)
        self.holds = {position for position, progress in self._progress.items() if progress.held}
        self.halts = {position for position, progress in self._progress.items() if progress.halt}
        for position, progress in list(self._progress.items()):
            if progress.ended:
                self.count_end(plan.nodes[position], 1)

    def __getitem__(self, node: Node) -> NodeRecord:
        progress = self._progress.get(node.position)
        if progress is None:
            progress = self._progress[node.position] = NodeRecord(
                self.number, node.name, unmet=len(self.plan.needs[node.position]), unfinished=len(node.children)
            )
        return progress

    def count_end(self, node: Node, change: int) -> list[Node]:
        """Counts that a node has ended (1) or no longer has (-1). Returns the nodes that now wait for nothing more."""
        freed = []
        for position in self.plan.dependents.get(node.position, ()):
            progress = self[dependent := self.plan.nodes[position]]
            progress.unmet -= change
            if not progress.unmet and progress.state is State.PENDING:
                freed.append(dependent)
        if node.parent is not None:
            progress = self[parent := self.plan.nodes[node.parent]]
            progress.unfinished -= change
            if not progress.unfinished:
                freed.append(parent)
        return freed

    def children(self, node: Node) -> list[Node]:
        return [self.plan.nodes[position] for position in node.children]

    def needs(self, node: Node) -> list[Node]:
        return [self.plan.nodes[position] for position in self.plan.needs[node.position]]

    def is_reached(self, node: Node) -> bool:
        """Whether the group that holds it is running."""
        if node.parent is None:
            return self.record.state is RunState.RUNNING
        return self[self.plan.nodes[node.parent]].state is State.RUNNING

    def live_below(self, node: Node) -> Iterator[Node]:
        return (self.plan.nodes[position] for position in self.live if node.position <= position < node.end)

    def holder(self, node: Node) -> Node | None:
        """The node, or the nearest ancestor, that is on hold."""
        if not self.holds:
            return None
        return next((each for each in self.plan.lineage(node) if each.position in self.holds), None)

    def halt_on(self, node: Node) -> tuple[Node, Halt] | None:
        """A kill or a cancel beats a gang's restart, but does not reach into a `finally` from outside."""
        if not self.halts:
            return None
        restart, shielded = None, False
        for each in self.plan.lineage(node):
            halt = self[each].halt
            if halt is Halt.RESTART:
                restart = (each, halt)
            elif halt and not shielded:
                return each, halt
            shielded = shielded or each.kind is Kind.FINALLY
        return restart

    @property
    def folder(self) -> str:
        return folder_of(self.number, self.record.created_at)


def folder_of(number: int, created_at: float) -> str:
    """Of a run's logs. The time tells apart the runs of one number in two homes, or before and after a restore."""
    return f"{number}-{int(created_at * 1e6):x}"
