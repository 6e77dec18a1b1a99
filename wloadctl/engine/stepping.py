"""One turn of the engine: it looks at the subjects on the agenda, and lets the dispatcher start what can start."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from wloadctl.contract.states import RunState
from wloadctl.engine.agenda import BackfillRef, MoreChildren, Stopwatch, Subject
from wloadctl.engine.backfills import ending, hold_ups, steering
from wloadctl.engine.changes import Changes, NodeRef
from wloadctl.engine.nodes import attempts, turns
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.resources import placement
from wloadctl.engine.resources.dispatch import Grant, Ticket
from wloadctl.engine.results import outdated
from wloadctl.engine.run import Run
from wloadctl.engine.runs import admission, deadlines, lifecycle, preflight, yielding
from wloadctl.engine.triggers import fires, gaps, loading, maintenance
from wloadctl.engine.world import World


def step(world: World, most: int) -> None:
    """Goes on until all is quiet, or it has looked at `most` subjects or decided `most` tickets."""
    world.agenda.ring(world.now)
    subjects = tickets = most
    while True:
        while subjects and world.agenda:
            _look_at(world, world.agenda.take())
            subjects -= 1
        tickets -= _dispatch(world, tickets)
        if not (world.agenda and subjects and tickets):
            break
    world.has_more_to_decide = not tickets


def take_changes(world: World) -> Changes:
    world.forget_finished_runs()
    changes, world.changes = world.changes, Changes()
    world.stored_partitions.clear()
    if not world.agenda:
        world.shaped.clear()
    return changes


def act_on_node(world: World, subject: NodeRef, act: Callable[[NodeScope], None]) -> None:
    """Does nothing if the node is no longer part of a run that is in memory."""
    if (run := world.runs.get(subject.run)) and subject.node in run.tree:
        turns.guarded(NodeScope(world, run, subject.node), act)


def _look_at(world: World, subject: Subject) -> None:
    if isinstance(subject, NodeRef):
        act_on_node(world, subject, turns.advance)
    elif isinstance(subject, Stopwatch):
        act_on_node(world, subject.node, attempts.warn_if_long)
    elif isinstance(subject, MoreChildren):
        if (run := world.runs.get(subject.run)) and subject.group in run.tree:
            world.visit_children(run, subject.group, subject.start)
    elif isinstance(subject, int):
        if run := world.runs.get(subject):
            _review_run(world, run)
    elif isinstance(subject, BackfillRef):
        backfill = world.backfill(subject.number)
        steering.go_on_cancelling(world, backfill)
        world.agenda.wait(subject, topics=ending.review(world, backfill))
    elif subject == gaps.SUBJECT:
        world.agenda.wait(subject, gaps.fill(world) if world.owned_runs is None else None)
    elif subject == maintenance.SUBJECT:
        world.agenda.wait(subject, maintenance.end_expired(world))
    else:
        _review_plan(world, subject)


def _review_run(world: World, run: Run) -> None:
    topics = []
    if run.record.active:
        outdated.review(world, run)
    if run.record.active and run[run.root].ended:
        lifecycle.finish(world, run)
    elif run.record.state is RunState.QUEUED:
        topics = admission.consider(world, run)
    world.agenda.wait(run.number, deadlines.watch(world, run), topics=topics)


def _review_plan(world: World, name: str) -> None:
    yielding.hand_back(world, name, to_backfills=False)
    admission.admit(world, name)
    entry, times = world.loaded.get(name), []
    follows_schedule = world.owned_runs is None and world.hooks.follows_schedule(name)
    if follows_schedule and entry and entry.loaded and loading.is_readable(world, entry):
        hold_ups.review(world, entry)
        times = fires.review(world, entry)
    if world.backfills:
        yielding.hand_back(world, name, to_backfills=True)
        admission.admit_backfills(world, name)
    world.agenda.wait(name, *times, topics=yielding.make_way(world, name))


def _dispatch(world: World, most: int) -> int:
    """Returns how many tickets it decided. Those of a plan with work left wait, since better ones may yet come."""
    unsettled = set(world.agenda.lanes)

    def may_go(ticket: Ticket) -> bool:
        if world.maintenance and world.is_in_maintenance(ticket.demand.queue):
            return False
        if not unsettled:
            return True
        if ticket.yields:
            return False
        run = world.runs[ticket.node.run]  # which a caller may have frozen that has not come to it yet
        return run.record.plan not in unsettled and not world.is_frozen(run, ticket.node.node)

    count = 0
    for decision in islice(world.dispatcher.decide(may_go), most):
        act = turns.start if isinstance(decision, Grant) else partial(placement.note_obstacle, limits=decision.limits)
        act_on_node(world, decision.ticket.node, act)
        count += 1
    for name, queue in list(world.crowded.items()):
        if not preflight.is_crowded(world, queue):
            del world.crowded[name]
            world.agenda.add(name)
    return count


def look_at_everything(world: World) -> None:
    for run in world.runs.values():
        world.visit_all(run, run.root)
        for node, attempt in run.live.items():
            if attempt.warn_at:
                world.agenda.add(Stopwatch(run.number, NodeRef(run.number, node)))
    for backfill in world.backfills.values():
        world.agenda.add(BackfillRef(backfill.plan, backfill.number))
    busy = dict.fromkeys(run.record.plan for run in world.runs.values())
    for name in busy:  # in its own lane, so that none of its jobs starts before this look
        world.agenda.add(name)
    world.agenda.add_due([*(name for name in world.loaded if name not in busy), gaps.SUBJECT, maintenance.SUBJECT])


def shift_timers(world: World, jump: float) -> None:
    """Moves all that counts a length of time along with a clock that was set."""
    for run in world.runs.values():
        for node in run.touched():
            if (wake_at := run[node].wake_at) is not None:
                world.edit(run, node).wake_at = wake_at + jump
        for attempt in run.live.values():
            if attempt.seen_at or attempt.warn_at:
                attempt.seen_at = attempt.seen_at and attempt.seen_at + jump
                attempt.warn_at = attempt.warn_at and attempt.warn_at + jump
                world.changes.attempts[attempt] = None
    for subject, look in world.files.items():
        world.files[subject] = look and look._replace(at=look.at + jump)
    for inbox in world.inboxes.values():
        inbox.looked_at += jump
        inbox.new = {path: (signature, since + jump) for path, (signature, since) in inbox.new.items()}
    for entry in world.loaded.values():
        if entry.interval_due_at is not None:
            world.edit_plan(entry).interval_due_at = entry.interval_due_at + jump
    look_at_everything(world)
