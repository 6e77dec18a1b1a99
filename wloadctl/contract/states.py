"""The words for where a node, a run or an attempt stands."""

from enum import StrEnum


class State(StrEnum):
    PENDING = "pending"
    WAITING = "waiting"
    HELD = "held"  # only ever shown: a hold is a flag beside the state, so that a release loses nothing
    RUNNING = "running"
    UNREACHABLE = "unreachable"
    RETRYING = "retrying"
    STOPPING = "stopping"
    SUCCEEDED = "succeeded"
    WARNING = "warning"
    SKIPPED = "skipped"
    FORCED = "forced"
    FAILED = "failed"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"


PASSED = frozenset({State.SUCCEEDED, State.WARNING, State.SKIPPED, State.FORCED})
BROKEN = frozenset({State.FAILED, State.BLOCKED})
ENDED = PASSED | BROKEN | {State.CANCELLED}


def in_words(state: str) -> str:
    """Words a node's or a run's state to follow its name: it "has failed", but "is running"."""
    verbs = {"succeeded": "has succeeded", "failed": "has failed", "warning": "has ended with a warning"}
    return verbs.get(state) or f"{'was' if state in ('skipped', 'forced', 'cancelled') else 'is'} {state}"


class Awaiting(StrEnum):
    """What a waiting node, or a queued run, waits for."""

    GATE = "gate"
    APPROVAL = "approval"
    TIME = "time"  # its `notbefore`
    SLOT = "slot"  # or a lock, or an agent
    SECRET = "secret"  # from its command
    CLUSTER = "cluster"
    FILE = "file"
    EVENT = "event"
    PLAN = "plan"  # by a `waitfor`
    CHILD = "child"
    NEXT_ITERATION = "next pass"
    # A run waits for these.
    MAXRUNS = "maxruns"
    PREVIOUS_RUN = "previous run"
    QUEUE_LIMIT = "queue limit"
    BACKFILL = "backfill"  # its turn in it


class ApprovalDecision(StrEnum):
    """An approver's answer."""

    APPROVED = "approved"
    REJECTED = "rejected"


class Halt(StrEnum):
    """Why a subtree is being stopped."""

    KILL = "kill"
    CANCEL = "cancel"
    RESTART = "restart"


class Outcome(StrEnum):
    SUCCESS = "success"
    WARNING = "warning"
    RESCHEDULE = "reschedule"
    ERROR = "error"
    FATAL = "fatal"
    TIMEOUT = "timeout"
    PREEMPTED = "preempted"
    KILLED = "killed"
    LOST = "lost"


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"  # only ever shown, like HELD
    SUCCEEDED = "succeeded"
    WARNING = "warning"
    FAILED = "failed"
    CANCELLED = "cancelled"


RUN_ACTIVE = frozenset({RunState.QUEUED, RunState.RUNNING})
RUN_PASSED = frozenset({RunState.SUCCEEDED, RunState.WARNING})


class Activity(StrEnum):
    """What an active run is doing."""

    BLOCKED = "blocked"  # it needs a person, whatever else goes on in it
    RUNNING = "running"  # one of its jobs is
    WAITING = "waiting"


class FireResult(StrEnum):
    WAITING = "waiting"
    STARTED = "started"
    MISSED = "missed"
    HOLIDAY = "holiday"
    NOT_DUE = "not due"  # by the plan's `dueif`
    DISABLED = "disabled"
    DUPLICATE = "duplicate"  # after an edit of the schedule: its date has had its scheduled run
    HELD = "held"  # after a restore: it may have run since the backup
    DROPPED = "dropped"  # it was held, and an operator said that it needs no run


class Alert(StrEnum):
    FAILED = "failed"
    WARNING = "warning"
    RECOVERED = "recovered"
    LATE = "late"
    MISSED = "missed"
    DAEMON = "daemon"
    SUCCEEDED = "succeeded"
    APPROVAL = "approval"  # a node waits for one
    BACKFILL = "backfill"  # one has ended, or has paused itself


class Severity(StrEnum):
    """How bad an alert's news is, the worst first. These are Apprise's types."""

    FAILURE = "failure"
    WARNING = "warning"
    SUCCESS = "success"
    INFO = "info"


class Trigger(StrEnum):
    """How a run came about."""

    SCHEDULE = "schedule"
    MANUAL = "manual"
    AD_HOC = "file"  # a run of a plan's file, and not of a loaded plan
    BACKFILL = "backfill"
    FLOW = "flow"
    ARRIVAL = "arrival"  # of a file that matches the plan's `onfile`


class RunClass(StrEnum):
    """What kind of run it is, which decides what it may do."""

    SCHEDULED = "scheduled"
    BY_HAND = "by hand"
    BACKFILL = "backfill"
    ARRIVAL = "arrival"
    CHILD = "child"
    PARTIAL = "partial"
    TRIAL = "trial"
    AD_HOC = "of a plan file"


class CaveatKind(StrEnum):
    """What may be wrong with a run, whatever its nodes say."""

    STALE = "stale"  # it was built on work that has been done again
    DOUBT = "doubt"  # its file was overwritten while it worked
    OUTDATED = "outdated"  # a node of it went by outputs that a rerun has changed since
    RECALLED = "recalled"  # a repair is about to have a flow do its work again


class DeadlineResult(StrEnum):
    MET = "met"
    LATE = "late"  # its node has passed since
    UNMET = "unmet"
    OPEN = "open"  # it has not come, and its node has not passed


class PartitionState(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    RUNNING = "running"  # or queued
    STALE = "stale"  # it has passed, with a caveat
    WAIVED = "waived"  # its failure was acknowledged, or its run was cancelled
    MISSING = "missing"  # it was due, and has no run
