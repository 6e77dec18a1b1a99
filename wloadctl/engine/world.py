"""All that the engine knows, and the few primitives through which it changes."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from wloadctl.agents.interface import Matches, Signature
from wloadctl.contract.backfill_names import backfill_name
from wloadctl.contract.states import (
    ENDED,
    PASSED,
    Awaiting,
    FireResult,
    Halt,
    RunState,
    State,
    Trigger,
)
from wloadctl.engine.agenda import Agenda, BackfillRef, MoreChildren
from wloadctl.engine.changes import Changes, Connect, NodeRef, Watch
from wloadctl.engine.hooks import Hooks
from wloadctl.engine.partition import Partition, Span
from wloadctl.engine.records import (
    BACKFILL_WATCHED,
    Arrival,
    BackfillRecord,
    Event,
    Fire,
    LoadedPlan,
    Maintenance,
    NodeRecord,
    Period,
    RunRecord,
)
from wloadctl.engine.resources.dispatch import Dispatcher
from wloadctl.engine.run import Run
from wloadctl.engine.site import History, Site
from wloadctl.engine.topics import DueTimesOf, EventSent, PlacesOf, ResultOf, StateOf, Topic
from wloadctl.engine.transitions import check_node_move, check_run_move
from wloadctl.errors import NotFound, suggest
from wloadctl.plan import attributes as attr
from wloadctl.plan import limits
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.problems import UnreadablePlan

CHILDREN_AT_ONCE = 500

_BEHIND_OTHERS = (Awaiting.SLOT, Awaiting.PLAN, Awaiting.EVENT)  # the waits that another run's work can lengthen

_Answer = TypeVar("_Answer")


def ref(run: Run, node: Node) -> NodeRef:
    return NodeRef(run.number, node)


def not_loaded(name: str, entry: LoadedPlan | None, others: Iterable[str]) -> NotFound:
    """The refusal for a plan that is not loaded. It has an `entry` if it once was."""
    if entry:
        return NotFound(f"no plan named {name} is loaded, since it was unloaded; `wloadctl load` its file again")
    return NotFound(f"no plan named {name} is loaded{suggest(name, others) or '; load it with `wloadctl load FILE`'}")


def no_backfill(number: int) -> NotFound:
    return NotFound(f"there is no {backfill_name(number)}; `wloadctl backfills` lists them")


class Look(NamedTuple):
    """What an agent last said of the files that a node watches."""

    at: float
    matches: Matches


@dataclass
class Inbox:
    """What is known of the files that match one plan's `onfile`."""

    taken: dict[str, Arrival]  # by the digest of the path
    watch: Watch | None = None
    new: dict[str, tuple[Signature, float]] = field(default_factory=dict)  # each with when it was first seen so
    looked_at: float = 0.0
    is_unseen: bool = False  # it has not been looked at since the engine began, and a file may have changed meanwhile
    is_asked: bool = False


@dataclass
class PlanRuns:
    """The runs of one plan that are in memory, arranged so that no question about them walks through all."""

    active: dict[int, Run] = field(default_factory=dict)
    regular: dict[int, Run] = field(default_factory=dict)  # those that are active, and not backfilling
    running: dict[int, Run] = field(default_factory=dict)
    scheduled: tuple[str, int] | None = None  # the date and number of the schedule's last run, which may not be stored
    unscheduled: str | None = None  # a date that the history has been asked about, and that has no such run
    line: list[int] = field(default_factory=list)  # a heap of the queued runs that wait only for room
    backfill_lines: dict[int, list[int]] = field(default_factory=dict)  # by backfill, the same for its runs
    newcomers: list[Run] = field(default_factory=list)  # in the line, and not yet told why

    def note_scheduled(self, record: RunRecord) -> None:
        self.scheduled, self.unscheduled = (record.rundate, record.number), None


class Places(NamedTuple):
    """The places for which some runs of a plan compete: those under its `maxruns`, or a backfill's own."""

    plan: str
    backfill: int | None = None


class World:
    def __init__(
        self,
        site: Site,
        history: History,
        outputs: "Callable[[World, Run, Node, str], Iterable[str]]",
        now: float,
        hooks: Hooks | None = None,
    ) -> None:
        self.site, self.history, self._outputs, self.hooks = site, history, outputs, hooks or Hooks(history)
        self.now = self.up_since = now
        self.last_number = self.last_backfill = 0
        self.runs: dict[int, Run] = {}  # those that are active, under watch, or changed and not yet stored
        self.runs_of: defaultdict[str, PlanRuns] = defaultdict(PlanRuns)
        self.backfills: dict[int, BackfillRecord] = {}  # those that are watched, or have been asked for in this turn
        self.active_in: defaultdict[int, dict[int, Run]] = defaultdict(dict)  # by backfill, the runs that it made
        self.backfill_moved_at = 0.0  # when a node of a backfilling run last did
        self.loaded: dict[str, LoadedPlan] = {}
        self.plans: dict[str, Plan] = {}  # of those, by name, read when first needed
        self.shaped: dict[tuple[Plan, str], Plan] = {}  # plans that were given a shape in this turn
        self.stored_partitions: dict[tuple[str, Span], Sequence[Partition]] = {}  # that were read in this turn
        self._answers: dict[Run, dict[Node, dict[Hashable, Any]]] = {}  # see `remembered`
        self.by_key: dict[str, NodeRef] = {}  # live attempts that have a process
        self.files: dict[NodeRef, Look | None] = {}  # nodes that watch files; None until the first look
        self.inboxes: dict[str, Inbox] = {}  # by the name of a plan that has an `onfile`
        self.maintenance: dict[str, Maintenance] = {}  # by queue
        self.asked: set[str] = set()  # agents that have been told to connect
        self.crowded: dict[str, str] = {}  # plans with a run that waits for room in that queue
        self.maybe_done: set[int] = set()  # runs that may no longer need to be in memory
        self.has_more_to_decide = False  # the last turn stopped at its bound, or an agent has come up since
        self.agenda = Agenda(self._plan_of, self._priority_of)
        self.dispatcher = Dispatcher(site.queues)
        self.changes = Changes()
        # None for a daemon. Otherwise schedules start nothing, and only these runs and their children go on.
        self.owned_runs: frozenset[int] | None = None

    # Looking things up.

    @property
    def is_behind(self) -> bool:
        return bool(self.agenda) or self.has_more_to_decide

    def next_time(self) -> float | None:
        return self.now if self.is_behind else self.agenda.next_time()

    def _plan_of(self, number: int) -> str:
        return self.runs[number].record.plan if number in self.runs else ""

    def _priority_of(self, name: str) -> int:
        return self.plans[name].top_priority if name in self.plans else 0

    def find(self, number: int) -> Run:
        if not (run := self.find_if_kept(number)):
            raise NotFound(f"there is no run {number}; `wloadctl runs` lists them")
        return run

    def find_if_kept(self, number: int) -> Run | None:
        """The run, unless it has been pruned."""
        if number not in self.runs and (run := self.history.run(number)):
            self.keep(run)
        return self.runs.get(number)

    def keep(self, run: Run) -> None:
        self.runs[run.number] = run
        self._file_by_state(run)
        self.maybe_done.add(run.number)

    def forget_finished_runs(self) -> None:
        """Drops from memory the runs that have ended and are under no watch. The history has them."""
        for number in self.maybe_done:
            run = self.runs[number]
            if not run.record.active and run.record.next_deadline is None:
                self.changes.forgotten[number] = self.runs.pop(number)
                self._answers.pop(run, None)
        self.maybe_done.clear()
        for number in [number for number, each in self.backfills.items() if each.state not in BACKFILL_WATCHED]:
            del self.backfills[number]
            self.active_in.pop(number, None)

    def backfill(self, number: int) -> BackfillRecord:
        if not (found := self.backfills.get(number) or self.history.backfill(number)):
            raise no_backfill(number)
        return self.backfills.setdefault(number, found)

    def backfill_of(self, run: Run) -> BackfillRecord | None:
        """The backfill by whose rules the run goes."""
        return self.backfill(run.record.backfill) if run.record.backfilling and run.record.backfill else None

    def places_of(self, run: Run) -> Places:
        backfill, record = self.backfill_of(run), run.record
        has_own = backfill and backfill.parallel and backfill.plan == record.plan and record.counts_in_backfill
        return Places(record.plan, record.backfill if has_own else None)

    def holders(self, places: Places) -> list[Run]:
        """The runs that have one of these places."""
        running = self.runs_of[places.plan].running.values()
        return [run for run in running if not run.record.yielded and self.places_of(run) == places]

    def has_room(self, run: Run) -> bool:
        """Whether one of the run's places is free."""
        places = self.places_of(run)
        own = places.backfill and self.backfill(places.backfill).parallel
        return len(self.holders(places)) < (own or run.plan.options.maxruns)

    def entry(self, name: str) -> LoadedPlan:
        if not (entry := self.loaded.get(name) or self.history.entry(name)) or not entry.loaded:
            raise not_loaded(name, entry, (each.name for each in self.loaded.values() if each.loaded))
        return entry

    def is_loaded(self, name: str) -> bool:
        return name in self.loaded and self.loaded[name].loaded

    def entry_of(self, record: RunRecord) -> LoadedPlan | None:
        """The entry of a run's plan. A run of a file has none, whatever its name."""
        return self.loaded.get(record.loaded_plan) if record.loaded_plan else None

    def plan(self, name: str) -> Plan:
        if name not in self.plans:
            self.plans[name] = self.history.plan(self.entry(name).source)
        return self.plans[name]

    def called_plans(self, name: str) -> dict[str, Plan]:
        """The plan of that name, and all that its flows lead to, as far as they are named outright and can be read."""
        found: dict[str, Plan] = {}
        names = [name]
        for each in names:
            if each not in found:
                with suppress(NotFound, UnreadablePlan):
                    found[each] = self.plan(each)
                    names += found[each].called_plans
        return found

    def remembered(self, run: Run, node: Node, question: Hashable, work_out: Callable[[], _Answer]) -> _Answer:
        """Answers a question about a node and all below it, which thousands of copies may each ask.

        Once the node has ended the answer is kept, until something in it is edited or a called run is reopened.
        """
        if not run[node].ended:
            return work_out()
        answers = self._answers.setdefault(run, {}).setdefault(node, {})
        if question not in answers:
            answers[question] = work_out()
        answer: _Answer = answers[question]
        return answer

    def outputs(self, run: Run, node: Node, name: str) -> Sequence[str]:
        """The node's outputs of that name, as its kind gathers them."""

        def gather() -> Sequence[str]:
            return self.hooks.review_outputs(run, node, name, tuple(self._outputs(self, run, node, name)))

        return self.remembered(run, node, ("outputs", name), gather)

    def caller(self, run: Run) -> tuple[Run, Node] | None:
        """The flow that is waiting for this run."""
        parent = self.runs.get(run.record.parent or 0)
        node = parent.tree.by_name.get(run.record.parent_node or "") if parent else None
        return (parent, node) if parent and node and node in parent.live and parent[node].child == run.number else None

    def is_unowned(self, run: Run) -> bool:
        """Whether it is for some other process to work on."""
        if self.owned_runs is None or run.number in self.owned_runs:
            return False
        return not (caller := self.caller(run)) or self.is_unowned(caller[0])

    def is_frozen(self, run: Run, node: Node) -> bool:
        """Whether nothing may begin here. A run that is being cancelled cleans up, whatever holds its caller."""
        if run.record.paused or run.nearest_held(node) or self.is_unowned(run):
            return True
        if node.is_job and self.yielder_of(run):
            return True
        if not run.record.has_begun and run.record.trigger is Trigger.ARRIVAL and self.is_inbox_unseen(run.record.plan):
            return True
        caller = self.caller(run)
        return caller is not None and not run.is_being_cancelled and self.is_frozen(*caller)

    def is_inbox_unseen(self, plan: str) -> bool:
        return plan in self.inboxes and self.inboxes[plan].is_unseen

    def yielder_of(self, run: Run) -> Run | None:
        """The run, or a run that calls it, that has given up its place under `maxruns`."""
        if run.record.yielded:
            return run
        caller = self.caller(run)
        return self.yielder_of(caller[0]) if caller else None

    def is_in_maintenance(self, queue: str | None) -> bool:
        return any(each.holds(queue) for each in self.maintenance.values())

    # Changing things.

    def edit(self, run: Run, node: Node) -> NodeRecord:
        record = run[node]
        self.changes.nodes[record] = None
        if answers := self._answers.get(run):
            for each in node.lineage():
                answers.pop(each, None)
        return record

    def edit_run(self, run: Run) -> RunRecord:
        self.changes.runs[run.record] = None
        self.maybe_done.add(run.number)
        return run.record

    def edit_plan(self, entry: LoadedPlan) -> LoadedPlan:
        self.changes.plans[entry] = None
        return entry

    def edit_backfill(self, backfill: BackfillRecord) -> BackfillRecord:
        self.changes.backfills[backfill] = None
        self.agenda.add(BackfillRef(backfill.plan, backfill.number))
        return backfill

    def set_backfilling(self, run: Run, is_backfilling: bool) -> None:
        self.edit_run(run).backfilling = is_backfilling
        self._file_by_state(run)

    def note_held_up(self, plan: str) -> None:
        """Notes that a backfill has kept the plan's work waiting, so that its next due time is not passed over."""
        if (entry := self.loaded.get(plan)) and entry.anchors and not entry.held_up:
            self.edit_plan(entry).held_up = True

    def note_wait(self, run: Run, since: float) -> None:
        """Notes the end of a wait behind other runs. If a backfill has moved meanwhile, it is taken for the cause."""
        if since < self.backfill_moved_at:
            self.note_held_up(run.record.plan)
            if caller := self.caller(run):
                self.note_wait(caller[0], since)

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
        record, subject = self.edit(run, node), ref(run, node)
        check_node_move(node.name, record.state, state)
        had_ended, ends = record.ended, state in ENDED
        if run.record.backfilling:
            self.backfill_moved_at = self.now
        elif self.backfill_moved_at and record.awaiting in _BEHIND_OTHERS:
            self.note_wait(run, record.waiting_since or self.now)
        if awaiting is not record.awaiting:
            record.waiting_since = self.now if awaiting else None
        record.state, record.awaiting, record.wake_at = state, awaiting, wake_at
        if not record.override:  # else it has said all there is to say
            record.reason, record.ended_at = reason, self.now if ends else None
        if state is State.FAILED:
            self.note_failure(run, node)
        if state is State.SKIPPED or (ends and not record.cycle):
            record.forget_result()
        if record.redone and state in PASSED:
            record.redone = None
            del run.redone[node]
            self.agenda.add(run.number)  # which may be outdated now
        record.queue = record.locks = record.stranded = None
        self.dispatcher.withdraw(subject)
        if ends or state is State.PENDING:
            self.dispatcher.give_back(subject)
        self.agenda.wait(subject)
        self.agenda.announce(StateOf(run.number, node.name))
        if ends and record.halt:
            self.set_halt(run, node, None)
        if ends != had_ended:
            for freed in run.count_end(node, 1 if ends else -1):
                self.visit(run, freed)
            if node.parent is None or node.has(attr.DEADLINE):
                self.agenda.add(run.number)

    def note_failure(self, run: Run, node: Node) -> None:
        """Marks the node and its run for good, so that a failure which is mended can still be found."""
        self.edit(run, node).has_failed = True
        if not run.record.has_failed:
            self.edit_run(run).has_failed = True

    def move_run(self, run: Run, state: RunState, reason: str = "", awaiting: Awaiting | None = None) -> None:
        """The only way in which a run's state changes."""
        record = self.edit_run(run)
        check_run_move(run.number, record.state, state)
        if state is not record.state:
            record.yielded = False
        if record.parent and not record.active:
            self._answers.clear()
        record.state, record.reason, record.awaiting, record.stranded = state, reason, awaiting, False
        record.has_failed |= state is RunState.FAILED
        self._file_by_state(run)
        if number := record.counts_in_backfill:
            self.agenda.add(BackfillRef(self.backfill(number).plan, number))

    def line_up(self, entry: LoadedPlan, fire: Fire, is_held: bool = False) -> None:
        """Has a due time wait for its run, or for a person to say whether it is to have one."""
        fire.result = FireResult.HELD if is_held else FireResult.WAITING
        fire.reason = "it may have run between the backup and its restore" if is_held else ""
        insort(entry.held if is_held else entry.waiting, fire, key=lambda each: (each.rundate or "", each.due_at))
        self.changes.fires[fire] = None
        self.agenda.announce(PlacesOf(entry.name))
        self.agenda.announce(DueTimesOf(entry.name))

    def announce_result(self, plan: str, period: Period) -> None:
        """Wakes whoever waits for the period, or for the whole of its date."""
        self.agenda.announce(ResultOf(plan, period))
        self.agenda.announce(ResultOf(plan, period.rundate))

    def _file_by_state(self, run: Run) -> None:
        runs, record = self.runs_of[run.record.plan], run.record
        indexes = [
            (runs.active, record.active),
            (runs.regular, record.active and not record.backfilling),
            (runs.running, record.state is RunState.RUNNING),
        ]
        if number := record.counts_in_backfill:
            indexes.append((self.active_in[number], record.active))
        for index, belongs in indexes:
            if belongs:
                index[run.number] = run
            else:
                index.pop(run.number, None)

    def wait(self, run: Run, node: Node, *times: float | None, topics: Iterable[Topic] = ()) -> None:
        self.agenda.wait(ref(run, node), run[node].wake_at, *times, topics=topics)

    def visit(self, run: Run, node: Node) -> None:
        self.agenda.add(ref(run, node))

    def visit_all(self, run: Run, top: Node) -> None:
        """Puts on the agenda everything from `top` down that could move, in child runs too."""
        if top.parent is None:
            self.agenda.add(run.number)
        self._visit_down(run, [top])

    def visit_children(self, run: Run, group: Node, start: int = 0) -> None:
        """Does the same for the children of a group, from that position on."""
        self._visit_down(run, self._batch_of_children(run, group, start))

    def _visit_down(self, run: Run, todo: list[Node]) -> None:
        for node in todo:
            record = run[node]
            if record.ended or (record.state is State.PENDING and record.unmet and not run.halts):
                continue
            self.visit(run, node)
            if record.state is State.RUNNING:
                todo += self._batch_of_children(run, node, 0)
            elif child := self.runs.get(record.child or 0):
                self.visit_all(child, child.root)

    def _batch_of_children(self, run: Run, group: Node, start: int) -> list[Node]:
        """Returns some of the children, and leaves the rest for a later look, so that a large group stalls nobody."""
        children, end = run.tree.children(group), start + CHILDREN_AT_ONCE
        if end < len(children):
            self.agenda.add(MoreChildren(run.number, group, end))
        return list(children[start:end])

    def set_hold(self, run: Run, node: Node, held: bool, reason: str | None = None) -> None:
        self.edit(run, node).held, run[node].hold_reason = held, reason
        self.agenda.announce(StateOf(run.number, node.name))
        if held:
            run.holds[node] = None
        else:
            run.holds.pop(node, None)
        if node.parent is None:  # which keeps a queued run from starting
            self.agenda.add(run.number)

    def set_halt(self, run: Run, node: Node, halt: Halt | None) -> None:
        self.edit(run, node).halt = halt
        if halt:
            run.halts[node] = None
            self.visit_all(run, node)
        else:
            run.halts.pop(node, None)

    def send_event(self, name: str, rundate: str, *, by_trial: bool) -> None:
        limits.check_event_name(name)
        if not (by_trial and self.has_event(name, rundate, for_trial=False)):
            self.changes.events[name, rundate] = Event(name, rundate, self.now, by_trial)
            self.agenda.announce(EventSent(name, rundate))

    def unsend_event(self, name: str, rundate: str) -> None:
        if not self.has_event(name, rundate, for_trial=True):
            raise NotFound(
                f"the event {name} has not been sent for {rundate}; `wloadctl event list` has those that were"
            )
        self.changes.events[name, rundate] = None

    def has_event(self, name: str, rundate: str, *, for_trial: bool) -> bool:
        unstored = self.changes.events
        event = unstored[name, rundate] if (name, rundate) in unstored else self.history.event(name, rundate)
        return event is not None and (for_trial or not event.trial)

    def connect(self, agent: str) -> None:
        if agent not in self.asked:
            self.asked.add(agent)
            self.changes.decisions.append(Connect(agent))
