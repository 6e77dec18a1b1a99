"""The moves that a node and a run may make. `World.move` and `World.move_run` check each one against these tables."""

from collections.abc import Mapping, Set

from wloadctl.contract.states import ENDED, RUN_ACTIVE, RunState, State

PENDING, WAITING, RUNNING, RETRYING = State.PENDING, State.WAITING, State.RUNNING, State.RETRYING
UNREACHABLE, STOPPING = State.UNREACHABLE, State.STOPPING

# An attempt's end leads to the node's end, to a retry, or to the wait before a loop's next iteration.
_AFTER_AN_ATTEMPT = {State.SUCCEEDED, State.WARNING, State.FAILED, State.CANCELLED, RETRYING, WAITING}
# An operator may end a wait or a group, but not a job whose process may be alive.
_OVERRULED = {State.SKIPPED, State.FORCED}

NODE_MOVES: Mapping[State, Set[State]] = {
    # Its turn comes, or it is swept up by the end of its group. Only one that never had its turn is blocked.
    PENDING: {PENDING, WAITING, RUNNING, *ENDED},
    # A job may wait on a cluster, with its attempt under way. A gang's restart sends whatever is at rest back.
    WAITING: {PENDING, RUNNING, UNREACHABLE, STOPPING, *_AFTER_AN_ATTEMPT, *_OVERRULED},
    RUNNING: {PENDING, RUNNING, UNREACHABLE, STOPPING, *_AFTER_AN_ATTEMPT, *_OVERRULED},
    RETRYING: {PENDING, WAITING, RUNNING, State.WARNING, State.FAILED, State.CANCELLED, *_OVERRULED},
    UNREACHABLE: {RUNNING, UNREACHABLE, STOPPING, *_AFTER_AN_ATTEMPT},
    STOPPING: {UNREACHABLE, STOPPING, *_AFTER_AN_ATTEMPT},
    # What has passed is only ever sent round again.
    State.SUCCEEDED: {PENDING},
    State.WARNING: {PENDING},
    State.SKIPPED: {PENDING},
    State.FORCED: {PENDING},
    # An operator may also skip or pass what has not.
    State.FAILED: {PENDING, State.SKIPPED, State.FORCED},
    State.BLOCKED: {PENDING, State.SKIPPED, State.FORCED},
    State.CANCELLED: {PENDING, State.SKIPPED, State.FORCED},
}

_RUN_ENDED = {RunState.SUCCEEDED, RunState.WARNING, RunState.FAILED, RunState.CANCELLED}
RUN_MOVES: Mapping[RunState, Set[RunState]] = {
    RunState.QUEUED: RUN_ACTIVE | _RUN_ENDED - {RunState.SUCCEEDED},
    RunState.RUNNING: _RUN_ENDED | {RunState.QUEUED},  # a repair may send it back behind the run before it
    **{ended: {RunState.QUEUED} for ended in _RUN_ENDED - {RunState.SUCCEEDED}},  # a repair gives it another turn
    RunState.SUCCEEDED: {RunState.QUEUED, RunState.WARNING},  # a doubt may come just after its end
}


class IllegalMove(Exception):
    """A fault in the engine. The turn is not stored, so nothing is done on the strength of it."""


def check_node_move(name: str, old: State, new: State) -> None:
    if new not in NODE_MOVES[old]:
        raise IllegalMove(f"node {name} cannot go from {old} to {new}")


def check_run_move(number: int, old: RunState, new: RunState) -> None:
    if new not in RUN_MOVES[old]:
        raise IllegalMove(f"run {number} cannot go from {old} to {new}")
