"""A job's attempt, from its place in a queue to the end of its process."""

from wloadctl.agents.interface import Ending, Presence, Result
from wloadctl.contract.states import Awaiting, Outcome, State
from wloadctl.engine.changes import Start, Stop
from wloadctl.engine.nodes.attempts import STOPPED, Output, ask_to_stop, conclude, open_attempt, time_limit
from wloadctl.engine.nodes.outcomes import classify
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt
from wloadctl.engine.resources import placement
from wloadctl.engine.resources.dispatch import AGENT, GROUP, LOCK, Limit, Ticket
from wloadctl.engine.run import Run
from wloadctl.engine.world import World, ref
from wloadctl.plan.tree import Node


def begin(scope: NodeScope) -> None:
    world, run, node = scope.world, scope.run, scope.node
    demand = placement.demand(scope)
    world.move(run, node, State.WAITING, f"waiting for a slot in queue {demand.queue}", Awaiting.SLOT)
    since = run[node].waiting_since or world.now
    world.dispatcher.enter(Ticket(ref(run, node), demand, placement.rank(scope, demand.queue, since), since))
    for host in demand.hosts:
        world.connect(host.name)


def explain_wait(world: World, run: Run, node: Node, limits: tuple[Limit, ...]) -> None:
    what = {LOCK: "the lock", GROUP: "room under the maxparallel of", AGENT: "agent"}[limits[0].kind]
    reason = f"waiting for {what} {' or '.join(limit.name for limit in limits)}"
    if run[node].reason != reason:
        world.edit(run, node).reason = reason


def start(scope: NodeScope, ticket: Ticket, host: str) -> None:
    world, run, node = scope.world, scope.run, scope.node
    assert node.command
    progress = world.edit(run, node)
    progress.attempts += 1
    progress.started_at = progress.started_at or world.now
    attempt = open_attempt(scope, "")
    attempt.agent, attempt.queued_at = host, ticket.since
    attempt.queue, attempt.slots = ticket.demand.queue, ticket.demand.slots
    attempt.locks = [limit.name for limit in ticket.demand.limits if limit.kind == LOCK]
    attempt.command, attempt.grace = node.command.describe(scope), scope["killgrace"]
    attempt.key = placement.key_of(run, node, attempt.number)
    world.by_key[attempt.key] = ticket.node
    _launch(scope, attempt)


def _launch(scope: NodeScope, attempt: Attempt) -> None:
    world, run, node = scope.world, scope.run, scope.node
    launch, limit = placement.launch(scope, attempt), time_limit(scope)
    attempt.started_at, attempt.unstarted = world.now, False
    attempt.origin = world.dispatcher.origins.get(attempt.agent or "", attempt.origin)
    world.changes.attempts[attempt] = None
    world.changes.decisions.append(Start(attempt, launch))
    world.move(run, node, State.RUNNING, wake_at=limit)
    if limit:
        world.wait(run, node)


def seen(scope: NodeScope, presence: Presence, detail: str) -> None:
    world, run, node = scope.world, scope.run, scope.node
    attempt, progress = run.live[node.position], run[node]
    attempt.heard, attempt.unstarted = True, presence is Presence.UNSTARTED
    if presence is Presence.UNREACHABLE:
        world.move(run, node, State.UNREACHABLE, f"on {attempt.agent}: {detail}", wake_at=progress.wake_at)
    elif attempt.stop:
        world.move(run, node, State.STOPPING, STOPPED[attempt.stop])
    elif presence is Presence.QUEUED:
        world.move(run, node, State.WAITING, f"waiting on {attempt.agent}: {detail}", Awaiting.CLUSTER)
    elif progress.state is not State.RUNNING:
        world.move(run, node, State.RUNNING, wake_at=progress.wake_at or time_limit(scope))
    world.visit(run, node)


def poll(scope: NodeScope) -> None:
    world, run, node = scope.world, scope.run, scope.node
    attempt = run.live[node.position]
    progress = run[node]
    if attempt.stop:
        return
    if attempt.unstarted and not world.is_unowned(run):
        _launch(scope, attempt)
    elif attempt.heard and not attempt.unstarted and progress.state is State.RUNNING and progress.wake_at:
        if world.now >= progress.wake_at:
            stop(scope, Outcome.TIMEOUT)
        else:
            world.wait(run, node)


_ENDINGS = {
    Ending.BEFORE_FAILED: (Outcome.ERROR, "prevshell failed with exit {}"),
    Ending.AFTER_FAILED: (Outcome.ERROR, "nextshell failed with exit {}"),
    Ending.UNSTARTABLE: (Outcome.ERROR, "could not be started, as when its workdir is missing (its log says why)"),
    Ending.STOPPED: (Outcome.KILLED, "stopped from outside"),
    Ending.PREEMPTED: (Outcome.PREEMPTED, "preempted by the cluster"),
    Ending.LOST: (Outcome.LOST, "its process is gone and left no result"),
}


def ended(scope: NodeScope, result: Result, output: Output) -> None:
    attempt = scope.run.live[scope.node.position]
    scope.world.edit(scope.run, scope.node).message = output.message
    if result.ending is Ending.EXITED:
        assert result.exit_code is not None
        outcome, facts = classify(result.exit_code, placement.outcome_lists(scope), output.printed)
    elif result.ending is Ending.STOPPED and attempt.stop:
        outcome, facts = attempt.stop, STOPPED[attempt.stop]
    else:
        outcome, facts = _ENDINGS[result.ending]
        facts = facts.format(result.exit_code)
    conclude(scope, outcome, facts, result.exit_code, result.age)


def stop(scope: NodeScope, outcome: Outcome) -> None:
    if ask_to_stop(scope, outcome):
        scope.world.changes.decisions.append(Stop(scope.run.live[scope.node.position]))
