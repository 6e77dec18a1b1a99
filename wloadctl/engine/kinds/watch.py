"""What the nodes that wait for something outside their run have in common: an attempt with a time limit."""

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import Awaiting, Outcome, State
from wloadctl.engine.nodes.attempts import close, conclude, open_attempt, time_limit
from wloadctl.engine.nodes.endings import fail_unless_ignored
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt


def begin_waiting(scope: NodeScope, target: str, reason: str, awaiting: Awaiting) -> Attempt:
    attempt = open_attempt(scope, target)
    scope.world.move(scope.run, scope.node, State.WAITING, reason, awaiting, time_limit(scope))
    scope.world.visit(scope.run, scope.node)
    return attempt


def end_if_too_late(scope: NodeScope, missed: str = "had not come") -> bool:
    """Ends the attempt if its `until` or its `timeout` has passed. Returns whether it did."""
    now, target = scope.world.now, scope.run.live[scope.node].command
    limit, cutoff = scope.record.wake_at, scope.cutoff()
    if cutoff and now >= cutoff:
        close(scope, Outcome.TIMEOUT)
        fail_unless_ignored(scope, f"{target} {missed} by its until", whole=True)
    elif limit and now >= limit:
        conclude(scope, Outcome.TIMEOUT, f"timed out waiting for {target}")
    return scope.node not in scope.run.live


def go_without(scope: NodeScope) -> Action:
    return Action(Verb.PASS, scope.run.number, scope.node.name, reason="not needed")
