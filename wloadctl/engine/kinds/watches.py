"""An attempt that waits for a file or an event."""

from wloadctl.contract.states import Awaiting, Outcome, State
from wloadctl.engine.changes import Watch
from wloadctl.engine.nodes.attempts import STOPPED, close, conclude, open_attempt, time_limit
from wloadctl.engine.nodes.endings import give_up
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.resources import placement
from wloadctl.engine.world import ref
from wloadctl.errors import Refusal
from wloadctl.plan.tags import Kind


def begin(scope: NodeScope) -> None:
    world, run, node = scope.world, scope.run, scope.node
    if not (target := scope["progname"]):
        raise Refusal("progname is empty; give its variable a value")
    is_file = node.kind is Kind.FILEWATCH
    world.edit(run, node).attempts += 1
    attempt = open_attempt(scope, target)
    attempt.agent = placement.hosts(scope)[0].name if is_file else None
    reason = f"waiting for the file {target}" if is_file else f"waiting for the event {target} of {run.record.rundate}"
    world.move(run, node, State.WAITING, reason, Awaiting.FILE if is_file else Awaiting.EVENT, time_limit(scope))
    world.visit(run, node)


def poll(scope: NodeScope) -> None:
    world, run, node = scope.world, scope.run, scope.node
    attempt = run.live[node.position]
    subject, rundate = ref(run, node), run.record.rundate
    if world.is_frozen(run, node):
        world.files.pop(subject, None)
        world.agenda.wait(subject)
        return
    if attempt.agent and subject not in world.files:
        world.files[subject] = None
        world.connect(attempt.agent)
        world.changes.decisions.append(
            Watch(subject, attempt.agent, placement.glob(scope, attempt.command), scope["settle"])
        )
    found = world.files[subject] if attempt.agent else world.has_event(attempt.command, rundate)
    limit, cutoff = run[node].wake_at, scope.cutoff()
    if found is None:
        return  # it always gets one look
    if found:
        conclude(scope, Outcome.SUCCESS, f"{attempt.command} came")
    elif cutoff and world.now >= cutoff:
        close(world, run, node, Outcome.TIMEOUT)
        give_up(scope, f"{attempt.command} had not come by its until", whole=True)
    elif limit and world.now >= limit:
        conclude(scope, Outcome.TIMEOUT, f"timed out waiting for {attempt.command}")
    else:
        world.wait(run, node, cutoff, topics=() if attempt.agent else [("event", attempt.command, rundate)])


def stop(scope: NodeScope, outcome: Outcome) -> None:
    conclude(scope, outcome, STOPPED[outcome])
