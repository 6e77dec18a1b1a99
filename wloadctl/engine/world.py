"""All that the engine knows, and the few primitives through which it changes."""

from collections.abc import Hashable, Iterable
from datetime import datetime, timedelta

from wloadctl.contract.states import ENDED, Alert, Awaiting, Halt, State
from wloadctl.engine.agenda import Agenda
from wloadctl.engine.changes import Changes, Connect, NodeRef
from wloadctl.engine.records import LoadedPlan, NodeRecord, Notice, RunRecord
from wloadctl.engine.resources.dispatch import Dispatcher
from wloadctl.engine.run import Run
from wloadctl.engine.site import History, Site
from wloadctl.errors import NotFound, suggest
from wloadctl.plan.tree import Node, Plan
from wloadctl.times import rundate_of


def ref(run: Run, node: Node) -> NodeRef:
    return NodeRef(run.number, node.position)


class World:
    def __init__(self, site: Site, history: History, now: float, last_number: int) -> None:
        self.site, self.history = site, history
        self.now = self.up_since = now
        self.last_number = last_number
        self.runs: dict[int, Run] = {}  # those that are active, under watch, or changed and not yet stored
        self.runs_of: dict[str, dict[int, Run]] = {}
        self.loaded: dict[str, LoadedPlan] = {}
        self.plans: dict[str, Plan] = {}  # of those, by name, read when first needed
        self.by_key: dict[str, NodeRef] = {}  # live attempts that have a process
        self.files: dict[NodeRef, bool | None] = {}  # watched for: found, not found, or not yet looked for
        self.asked: set[str] = set()  # agents that have been told to connect
        self.crowded: dict[str, str] = {}  # plans with a run that waits for room in that queue
        self.just_ended: list[Run] = []  # for the schedules that count from the end of a run
        self.settled: set[int] = set()  # runs that may no longer need to be in memory
        self.agenda = Agenda()
        self.dispatcher = Dispatcher(site.queues)
        self.changes = Changes()
        # None for a daemon. Otherwise schedules start nothing, and only these runs and their children go on.
        self.owned_runs: set[int] | None = None

    # Looking things up.

    def find(self, number: int) -> Run:
        if run := self.runs.get(number):
            return run
        if not (run := self.history.run(number)):
            raise NotFound(f"there is no run {number}; `wloadctl runs` lists them")
        self.keep(run)
        return run

    def keep(self, run: Run) -> None:
        self.runs[run.number] = self.runs_of.setdefault(run.record.plan, {})[run.number] = run
        self.settled.add(run.number)

    def entry(self, name: str) -> LoadedPlan:
        if not (entry := self.loaded.get(name)) or not entry.loaded:
            hint = suggest(name, (each.name for each in self.loaded.values() if each.loaded))
            raise NotFound(f"no plan named {name} is loaded{hint or '; load it with `wloadctl load FILE`'}")
        return entry

    def plan(self, name: str) -> Plan:
        if name not in self.plans:
            self.plans[name] = self.history.plan(self.entry(name).source)
        return self.plans[name]

    def rundate(self, plan: Plan, due: float) -> str:
        day = datetime.fromtimestamp(due, self.site.zone_of(plan)).date()
        return rundate_of(day + timedelta(plan.options.dateoffset))

    def caller(self, run: Run) -> tuple[Run, Node] | None:
        """The flow that is waiting for this run."""
        parent = self.runs.get(run.record.parent or 0)
        node = parent.plan.by_name.get(run.record.parent_node or "") if parent else None
        return (parent, node) if parent and node and node.position in parent.live else None

    def is_unowned(self, run: Run) -> bool:
        """Whether it is for some other process to work on."""
        if self.owned_runs is None or run.number in self.owned_runs:
            return False
        return not (caller := self.caller(run)) or self.is_unowned(caller[0])

    def is_frozen(self, run: Run, node: Node) -> bool:
        """Whether nothing may begin here."""
        if run.record.paused or run.holder(node) or self.is_unowned(run):
            return True
        return bool((caller := self.caller(run)) and self.is_frozen(*caller))

    # Changing things.

    def edit(self, run: Run, node: Node) -> NodeRecord:
        progress = run[node]
        self.changes.nodes[progress] = None
        return progress

    def edit_run(self, run: Run) -> RunRecord:
        self.changes.runs[run.record] = None
        self.settled.add(run.number)
        return run.record

    def move(
        self,
        run: Run,
        node: Node,
        state: State,
        reason: str = "",
        awaiting: Awaiting | None = None,
        wake_at: float | None = None,
    ) -> None:
        """The only way in which a node's state changes. It ends any wait, and tells whoever depends on the node."""
        progress, subject = self.edit(run, node), ref(run, node)
        had_ended, ends = progress.ended, state in ENDED
        if awaiting is not progress.awaiting:
            progress.waiting_since = self.now if awaiting else None
        progress.state, progress.awaiting, progress.wake_at = state, awaiting, wake_at
        if not progress.override:  # else it has said all there is to say
            progress.reason, progress.ended_at = reason, self.now if ends else None
        self.agenda.wait(subject)
        self.dispatcher.withdraw(subject)
        self.agenda.announce(("node", run.number, node.name))
        if ends and progress.halt:
            self.set_halt(run, node, None)
        if ends != had_ended:
            for freed in run.count_end(node, 1 if ends else -1):
                self.visit(run, freed)
            if node.parent is None or "deadline" in node.own:
                self.agenda.add(run.number)

    def wait(self, run: Run, node: Node, *times: float | None, topics: Iterable[Hashable] = ()) -> None:
        self.agenda.wait(ref(run, node), run[node].wake_at, *times, topics=topics)

    def visit(self, run: Run, node: Node) -> None:
        self.agenda.add(ref(run, node))

    def visit_all(self, run: Run, top: Node) -> None:
        """Everything from `top` down that could move, in child runs too."""
        todo = [top]
        for node in todo:
            progress = run[node]
            if not progress.ended:
                self.visit(run, node)
                if progress.state is State.RUNNING:
                    todo.extend(run.children(node))
                elif child := self.runs.get(progress.child or 0):
                    self.agenda.add(child.record.plan)
                    self.visit_all(child, child.root)

    def set_hold(self, run: Run, node: Node, held: bool) -> None:
        self.edit(run, node).held = held
        self.agenda.announce(("node", run.number, node.name))
        (run.holds.add if held else run.holds.discard)(node.position)
        if node.parent is None:  # which keeps a queued run from starting
            self.agenda.add(run.record.plan)

    def set_halt(self, run: Run, node: Node, halt: Halt | None) -> None:
        self.edit(run, node).halt = halt
        (run.halts.add if halt else run.halts.discard)(node.position)
        if halt:
            self.visit_all(run, node)

    def set_variable(self, run: Run, name: str, value: str | None) -> None:
        variables = self.edit_run(run).variables
        if value is None:
            variables.pop(name, None)
        else:
            variables[name] = value
        self.agenda.announce(("variable", run.number, name))

    def send_event(self, name: str, rundate: str) -> None:
        self.changes.events[name, rundate] = self.now
        self.agenda.announce(("event", name, rundate))

    def has_event(self, name: str, rundate: str) -> bool:
        return (name, rundate) in self.changes.events or self.history.has_event(name, rundate)

    def connect(self, agent: str) -> None:
        if agent not in self.asked:
            self.asked.add(agent)
            self.changes.decisions.append(Connect(agent))

    def tell(self, event: Alert, run: Run, node: Node | None, text: str) -> None:
        if event is Alert.FAILED and not run.record.failure_alerted:
            self.edit_run(run).failure_alerted = True
        name = node.name if node else None
        self.changes.notices.append(Notice(event, text, run.record.plan, run.number, name, run.plan.options.notify))
