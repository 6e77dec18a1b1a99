"""What all attempts have in common: they are opened, may be asked to stop, and are closed with an outcome."""

from wloadctl.contract.states import Alert, Halt, Outcome, State
from wloadctl.engine import alerts
from wloadctl.engine.agenda import Stopwatch
from wloadctl.engine.changes import Forget
from wloadctl.engine.nodes.endings import delay, end_halted, end_iteration, fail, fail_unless_ignored
from wloadctl.engine.nodes.outcomes import NextAction, Policy, judge
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt
from wloadctl.engine.topics import AttemptsOf
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.times import format_duration

STOPPED = {
    Outcome.TIMEOUT: "timed out",
    Outcome.KILLED: "killed by an operator",
    Outcome.PREEMPTED: "stopped so that its group can start again",
    Outcome.ERROR: "stopped, because one of its attributes can no longer be resolved",
}
# What is read while an attempt lasts, or at its end. It is resolved at the start, and holds whatever changes then.
_FROZEN = (
    *(attr.MAXNUM, attr.MAXRESCHEDULE, attr.IDEMPOTENT, attr.TIMEOUT, attr.SETTLE, attr.FROM, attr.TO),
    *attr.OUTCOME_LISTS,
)


def open_attempt(scope: NodeScope, command: str) -> Attempt:
    """Opens the node's next attempt. A bad attribute is refused here, before any work is done."""
    world, run, node = scope.world, scope.run, scope.node
    scope.edit().attempts += 1
    scope.record.outputs = None
    attempt = run.live[node] = Attempt(run.number, node.name, scope.record.attempts, command, world.now, unstarted=True)
    world.changes.attempts[attempt] = None
    attempt.frozen = scope.freeze(_FROZEN) or None
    scope.freeze([attr.ERRDELAY])  # only to refuse a bad one, since a backoff is worked out at the end
    if node.has(attr.WARNAFTER) and (seconds := scope[attr.WARNAFTER]):
        attempt.warn_at = world.now + seconds
        world.agenda.wait(Stopwatch(run.number, scope.ref), attempt.warn_at)
    return attempt


def warn_if_long(scope: NodeScope) -> None:
    """Raises the `late` alert of an attempt that has outlasted its `warnafter`, once."""
    world, attempt = scope.world, scope.run.live.get(scope.node)
    if not attempt or attempt.warn_at is None:
        return
    if world.now < attempt.warn_at:
        world.agenda.wait(Stopwatch(scope.run.number, scope.ref), attempt.warn_at)
    elif attempt.heard:  # else it may have ended long ago, while no daemon ran, and its agent is about to say so
        attempt.warn_at = None
        world.changes.attempts[attempt] = None
        took, limit = format_duration(world.now - attempt.started_at), scope.node.text(attr.WARNAFTER)
        text = f"attempt {attempt.number} has lasted {took}; warnafter is {limit}"
        alerts.about_run(world, Alert.LATE, scope.run, scope.node, text)


def target_of(scope: NodeScope) -> str:
    """The node's `progname`: the file, event or plan that it is about."""
    if not (target := scope[attr.PROGNAME]):
        raise Refusal("progname is empty; give its variable a value")
    return target


def close(scope: NodeScope, outcome: Outcome, exit_code: int | None = None, age: float = 0) -> None:
    """Records the end of the node's attempt, which was `age` seconds ago, and frees what it held."""
    world, run = scope.world, scope.run
    attempt, record = run.live.pop(scope.node), scope.edit()
    attempt.ended_at = record.exited_at = max(world.now - age, attempt.started_at)
    attempt.outcome = record.outcome = outcome
    attempt.exit_code = record.exit_code = exit_code
    attempt.secrets = None
    world.changes.attempts[attempt] = None
    world.dispatcher.give_back(scope.ref)
    if attempt.warn_at:
        world.agenda.wait(Stopwatch(run.number, scope.ref))
    world.files.pop(scope.ref, None)
    if attempt.key:
        del world.by_key[attempt.key]
        world.changes.decisions.append(Forget(attempt))
    world.agenda.announce(AttemptsOf(run.number))
    for halted in run.halts:  # a gang may have been waiting for this
        world.visit(run, halted)


def time_limit(scope: NodeScope) -> float | None:
    """When an attempt that starts now times out."""
    return scope.world.now + timeout if (timeout := scope[attr.TIMEOUT]) else None


def ask_to_stop(scope: NodeScope, outcome: Outcome) -> bool:
    """Notes that the attempt is to be stopped. Returns False if it has been asked before."""
    world, attempt = scope.world, scope.run.live[scope.node]
    if attempt.stop:
        return False
    attempt.stop = outcome
    world.changes.attempts[attempt] = None
    if scope.record.state is not State.UNREACHABLE:
        world.move(scope.run, scope.node, State.STOPPING, STOPPED[outcome])
    return True


def conclude(scope: NodeScope, outcome: Outcome, facts: str, exit_code: int | None = None, age: float = 0) -> None:
    """Closes the attempt, and does what the retry policy says."""
    world, run, node = scope.world, scope.run, scope.node
    record, attempt = scope.record, run.live[node]
    policy = Policy(scope[attr.MAXNUM], scope[attr.MAXRESCHEDULE], scope[attr.IDEMPOTENT])
    close(scope, outcome, exit_code, age)
    halted = run.halt_on(node)
    if halted and outcome not in (Outcome.SUCCESS, Outcome.WARNING):
        if halted[1] is not Halt.RESTART:
            end_halted(scope, halted[1])
            return
        if outcome is Outcome.PREEMPTED and (attempt.stop or not attempt.key):
            world.move(run, node, State.RETRYING, facts)
            return
    action, reason = judge(outcome, facts, record.errors, record.reschedules, policy)
    if node.has(attr.CYCLECOUNT) and action is not NextAction.SUCCEED:
        reason = f"in pass {record.cycle}, {reason}"
    match action:
        case NextAction.SUCCEED:
            end_iteration(scope, State.SUCCEEDED, reason)
        case NextAction.WARN:
            alerts.about_run(world, Alert.WARNING, run, node, reason)
            end_iteration(scope, State.WARNING, reason)
        case NextAction.RETRY:
            record.errors += 1
            world.note_failure(run, node)
            delay(scope, State.RETRYING, reason, max(scope[attr.ERRDELAY] - age, 0))
        case NextAction.RESCHEDULE:
            record.reschedules += 1
            delay(scope, State.RETRYING, reason, max(scope[attr.ERRDELAY] - age, 0))
            _restart_gang_of(scope)
        case NextAction.EXHAUSTED:
            if outcome is Outcome.RESCHEDULE:  # one too many
                attempt.outcome = record.outcome = Outcome.FATAL
            fail_unless_ignored(scope, reason)
        case NextAction.FAIL:
            fail(scope, reason)


def _restart_gang_of(scope: NodeScope) -> None:
    world, run = scope.world, scope.run
    gang = next((group for group in scope.node.lineage() if scope.at(group)[attr.RESTARTALL]), None)
    if gang and not run[gang].halt:
        reason = f"starting again, because {scope.node.name} was rescheduled"
        world.move(run, gang, State.RUNNING, reason, wake_at=scope.record.wake_at)
        world.set_halt(run, gang, Halt.RESTART)
