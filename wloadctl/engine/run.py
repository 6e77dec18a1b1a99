"""One run in memory: its plan, its records, and the counts that follow from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from wloadctl.contract.states import Halt, RunState, State
from wloadctl.engine.records import Attempt, NodeRecord, RunRecord
from wloadctl.plan import attributes as attr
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
        records = self._retired | {record.node: record for record in self._records.values()}
        self.tree = plan.tree.grown(lambda node: records[node.name].items if node.name in records else None)
        self.plan, self.root = plan, plan.tree.root
        self.estimates: dict[str, Mapping[str, float]] = {}  # by queue order, computed when first needed
        self.estimated_at: dict[str, int] = {}  # by queue order, how often the tree had changed by then
        self.holds: dict[Node, None] = {}
        self.halts: dict[Node, None] = {}
        self.redone: dict[Node, Set[Node]] = {}  # each node that is being run again, with all that comes after it
        self._part: tuple[Set[Node], Set[Node]] | None = None
        self._gates: dict[Node, list[tuple[Node, Node]]] | None = None
        self._records, self._retired = {}, records
        self._revive([node for name in records if (node := self.tree.by_name.get(name))])

    def _revive(self, nodes: list[Node]) -> None:
        """Takes up the stored records of nodes that have just become part of the tree."""
        for node in nodes:
            record = self._records[node] = self._retired.pop(node.name)
            record.unmet, record.unfinished = len(self.tree.needs(node)), len(self.tree.children(node))
            if record.held:
                self.holds[node] = None
            if record.halt:
                self.halts[node] = None
            if record.redone:
                self.redone[node] = self.tree.after(node)
        for node in nodes:
            if self[node].ended:
                self.count_end(node, 1)

    def expand(self, node: Node, items: Sequence[str]) -> None:
        """Gives a fan-out its copies. One that the run has had before gets its record back."""
        if self.tree is self.plan.tree:
            self.tree = self.tree.copy()
        self.tree.link(added := self.tree.expand(node, items))
        self[node].items, self[node].unfinished = list(items), len(items)
        self._revive([each for each in added if each.name in self._retired])
        for each in added:
            if met := sum(self[need].ended for need in self.tree.needs(each) if not node.contains(need)):
                self[each].unmet -= met

    def collapse(self, node: Node) -> None:
        """Takes a fan-out's copies away, so that it works its items out afresh. Their records are kept."""
        for gone in self.tree.collapse(node):
            if record := self._records.pop(gone, None):
                self._retired[gone.name] = record
            for index in (self.holds, self.halts, self.redone):
                index.pop(gone, None)
        self[node].items, self[node].unfinished = None, 0

    def __getitem__(self, node: Node) -> NodeRecord:
        record = self._records.get(node) or self._retired.get(node.name)
        if record is None:
            unmet, unfinished = len(self.tree.needs(node)), len(self.tree.children(node))
            record = NodeRecord(self.number, node.name, unmet=unmet, unfinished=unfinished)
            if node in self.tree:  # and is not of a template, whose name may be that of its fan-out
                self._records[node] = record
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

    @property
    def has_worked(self) -> bool:
        """Whether it has ever begun a job or called a run."""
        return any(record.attempts and not node.is_watch for node, record in self._records.items())

    def has_failed_by_itself(self, node: Node) -> bool:
        """Whether it has failed, and not because a child did."""
        children = self.tree.children(node)
        return self[node].state is State.FAILED and not any(self[child].state is State.FAILED for child in children)

    def is_left_out(self, node: Node) -> bool:
        """Whether this is a partial run, and the node is no part of it."""
        if self.record.only is None:
            return False
        if self._part is None:
            chosen = [found for name in self.record.only if (found := self.plan.tree.by_name.get(name))]
            chosen += self.plan.tree.downstream_once_grown(chosen) if self.record.with_downstream else []
            self._part = set(chosen), {around for each in chosen for around in each.lineage()}
        whole, around = self._part
        return node not in around and not any(each in whole for each in node.lineage())

    def comes_before_the_part(self, node: Node) -> bool:
        """Whether a node that the run does not leave out comes after this one."""
        return not all(map(self.is_left_out, self.tree.downstream_once_grown([node])))

    def gates_left_out(self, top: Node) -> Sequence[tuple[Node, Node]]:
        """Each node from `top` down that may hold itself and is left out, with the node that stands for it."""
        if self._gates is None:
            self._gates = {}
            for gate, stand_in in self.plan.tree.having_once_grown(attr.AUTORUN):
                if gate.constant(attr.AUTORUN):
                    continue
                for around in filter(self.is_left_out, stand_in.lineage()):
                    self._gates.setdefault(around, []).append((gate, stand_in))
        return self._gates.get(top, ())

    def live_below(self, top: Node) -> list[Node]:
        """The nodes from `top` down that have an attempt under way."""
        return [node for node in self.live if top.contains(node)]

    def nearest_held(self, node: Node) -> Node | None:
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


class EndedRun(Run):
    """A run from the history whose nodes are read when first asked for. To replace a run takes only its record."""

    def __init__(self, record: RunRecord, plan: Plan, read_whole: Callable[[], Run]) -> None:
        self.record, self.number, self.plan, self._read_whole = record, record.number, plan, read_whole

    def __getattr__(self, name: str) -> object:
        if "tree" not in vars(self):
            vars(self).update(vars(self._read_whole()), record=self.record)
        return object.__getattribute__(self, name)


def folder_of(number: int, created_at: float) -> str:
    """Names the folder of a run's logs. The time tells apart runs of one number in two homes, or around a restore."""
    return f"{number}-{int(created_at * 1e6):x}"
