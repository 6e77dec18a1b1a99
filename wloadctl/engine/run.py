"""One run in memory: its plan, its records, and the counts that follow from them."""

from collections.abc import Iterable, Mapping

from wloadctl.contract.states import Halt, RunState, State
from wloadctl.engine.records import Attempt, NodeRecord, RunRecord
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.tags import Kind


class Run:
    def __init__(
        self, record: RunRecord, plan: Plan, stored: Iterable[NodeRecord] = (), live: Iterable[Attempt] = ()
    ) -> None:
        self.record = record
        self.number = record.number
        self._records: dict[Node, NodeRecord] = {}
        self._retired = {each.node: each for each in stored}
        self.take_plan(plan)
        self.live = {self.tree.by_name[attempt.node]: attempt for attempt in live}

    def take_plan(self, plan: Plan) -> None:
        """Matches records to nodes by name. One that matches none is kept, since its attempt numbers are used up."""
        self.plan, self.tree, self.root = plan, plan.tree, plan.tree.root
        self.estimates: dict[str, Mapping[str, float]] = {}  # by queue order, computed when first needed
        records = self._retired | {record.node: record for record in self._records.values()}
        self._records, self._retired = {}, {}
        for name, record in records.items():
            if node := self.tree.by_name.get(name):
                record.unmet, record.unfinished = len(self.tree.needs(node)), len(self.tree.children(node))
                self._records[node] = record
            else:
                self._retired[name] = record
        self.holds = {node: None for node, record in self._records.items() if record.held}
        self.halts = {node: None for node, record in self._records.items() if record.halt}
        for node, record in list(self._records.items()):
            if record.ended:
                self.count_end(node, 1)

    def __getitem__(self, node: Node) -> NodeRecord:
        record = self._records.get(node)
        if record is None:
            unmet, unfinished = len(self.tree.needs(node)), len(self.tree.children(node))
            record = self._records[node] = NodeRecord(self.number, node.name, unmet=unmet, unfinished=unfinished)
        return record

    def touched(self) -> list[Node]:
        """The nodes that have a record. Any other is pending."""
        return list(self._records)

    def node(self, name: str) -> Node:
        return self.tree.node(name, self.record.plan)

    def count_end(self, node: Node, change: int) -> list[Node]:
        """Counts that a node has ended (1) or no longer has (-1). Returns the nodes that now wait for nothing more."""
        freed = []
        for dependent in self.tree.dependents(node):
            record = self[dependent]
            record.unmet -= change
            if not record.unmet and record.state is State.PENDING:
                freed.append(dependent)
        if node.parent:
            record = self[node.parent]
            record.unfinished -= change
            if not record.unfinished:
                freed.append(node.parent)
        return freed

    def is_reached(self, node: Node) -> bool:
        """Whether the group that holds the node is running."""
        if node.parent is None:
            return self.record.state is RunState.RUNNING
        return self[node.parent].state is State.RUNNING

    @property
    def is_being_cancelled(self) -> bool:
        return self[self.root].halt is Halt.CANCEL

    def live_below(self, top: Node) -> list[Node]:
        """The nodes from `top` down that have an attempt under way."""
        return [node for node in self.live if top.contains(node)]

    def holder(self, node: Node) -> Node | None:
        """The node, or the nearest ancestor, that is on hold."""
        if not self.holds:
            return None
        return next((each for each in node.lineage() if each in self.holds), None)

    def halt_on(self, node: Node) -> tuple[Node, Halt] | None:
        """The halt that reaches the node, and where it was set.

        A kill or a cancel beats a gang's restart, but does not reach into a `finally` from outside.
        """
        if not self.halts:
            return None
        restart, shielded = None, False
        for each in node.lineage():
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
    """Names the folder of a run's logs. The time tells apart runs of one number in two homes, or around a restore."""
    return f"{number}-{int(created_at * 1e6):x}"
