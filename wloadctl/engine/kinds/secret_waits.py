"""An attempt's wait for the secrets that commands give. Until it ends, no agent has been told of the attempt."""

from wloadctl.contract.states import Awaiting, Outcome, State
from wloadctl.engine.changes import Fetch
from wloadctl.engine.nodes.attempts import conclude
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt


def is_waiting(scope: NodeScope) -> bool:
    return scope.record.awaiting is Awaiting.SECRET


def begin(scope: NodeScope, attempt: Attempt) -> None:
    """Asks for the secrets that the scope has found lacking."""
    world, names = scope.world, scope.unfetched
    attempt.secrets = (attempt.secrets or {}) | dict.fromkeys(names)
    world.changes.decisions += [Fetch(attempt, name) for name in names]
    reason = f"waiting for the command of the secret {', '.join(names)}"
    world.move(scope.run, scope.node, State.WAITING, reason, Awaiting.SECRET)


def lacks_answer(attempt: Attempt) -> bool:
    return None in (attempt.secrets or {}).values()


def take_answer(scope: NodeScope, name: str, value: str | None, problem: str) -> None:
    """Takes what a secret's command gave. With no value the attempt is an error, which the job's retries see to."""
    asked = scope.run.live[scope.node].secrets or {}
    if name not in asked or asked[name] is not None:  # an earlier engine asked for it
        return
    if value is None:
        conclude(scope, Outcome.ERROR, f"not started: the command of the secret {name} {problem}")
    else:
        asked[name] = value
        scope.world.visit(scope.run, scope.node)
