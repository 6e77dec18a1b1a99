"""What all attempts have in common: they are opened, may be asked to stop, and are closed with an outcome."""

from collections.abc import Collection
from typing import NamedTuple

from wloadctl.contract.states import Alert, Halt, Outcome, State
from wloadctl.engine.changes import Forget
from wloadctl.engine.nodes.endings import delay, end_halted, end_pass, fail, give_up
from wloadctl.engine.nodes.outcomes import Policy, Step, judge
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt
from wloadctl.engine.run import Run
from wloadctl.engine.world import World, ref
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Node

STOPPED = {
    Outcome.TIMEOUT: "timed out",
    Outcome.KILLED: "killed by an operator",
    Outcome.PREEMPTED: "stopped so that its group can start again",
}


class Output(NamedTuple):
    """What was found in an attempt's log."""

    printed: Collection[str] = ()
    message: str = ""


def open_attempt(scope: NodeScope, command: str) -> Attempt:
    world, run, node = scope.world, scope.run, scope.node
    attempt = run.live[node.position] = Attempt(run.number, node.name, run[node].attempts, command, world.now)
    world.changes.attempts[attempt] = None
    return attempt


def close(world: World, run: Run, node: Node, outcome: Outcome, exit_code: int | None = None, age: float = 0) -> None:
    attempt, progress = run.live.pop(node.position), world.edit(run, node)
    attempt.ended_at = max(world.now - age, attempt.started_at)
    attempt.outcome = progress.outcome = outcome
    attempt.exit_code = progress.exit_code = exit_code
    world.changes.attempts[attempt] = None
    world.dispatcher.give_back(ref(run, node))
    world.files.pop(ref(run, node), None)
    if attempt.key:
        del world.by_key[attempt.key]
        world.changes.decisions.append(Forget(attempt))
    for position in run.halts:  # a gang may have been waiting for this
        world.visit(run, run.plan.nodes[position])


def time_limit(scope: NodeScope) -> float | None:
    return scope.world.now + timeout if (timeout := scope["timeout"]) else None


def ask_to_stop(scope: NodeScope, outcome: Outcome) -> bool:
    """False if it has been asked before."""
    world, run, node = scope.world, scope.run, scope.node
    attempt = run.live[node.position]
    if attempt.stop:
        return False
    attempt.stop = outcome
    world.changes.attempts[attempt] = None
    if run[node].state is not State.UNREACHABLE:
        world.move(run, node, State.STOPPING, STOPPED[outcome])
    return True


def conclude(scope: NodeScope, outcome: Outcome, facts: str, exit_code: int | None = None, age: float = 0) -> None:
    """Closes the attempt, and does what the retry policy says."""
    world, run, node = scope.world, scope.run, scope.node
    progress, attempt = run[node], run.live[node.position]
    close(world, run, node, outcome, exit_code, age)
    halted = run.halt_on(node)
    if halted and outcome not in (Outcome.SUCCESS, Outcome.WARNING):
        if halted[1] is not Halt.RESTART:
            end_halted(world, run, node, halted[1])
            return
        if outcome is Outcome.PREEMPTED and (attempt.stop or node.kind is not Kind.JOB):
            world.move(run, node, State.RETRYING, facts)
            return
    policy = Policy(scope["maxnum"], scope["maxreschedule"], scope["idempotent"])
    step, reason = judge(outcome, facts, progress.errors, progress.reschedules, policy)
    if "cyclecount" in node.own and step is not Step.SUCCEED:
        reason = f"in pass {progress.cycle}, {reason}"
    match step:
        case Step.SUCCEED:
            end_pass(scope, State.SUCCEEDED, reason)
        case Step.WARN:
            world.tell(Alert.WARNING, run, node, reason)
            end_pass(scope, State.WARNING, reason)
        case Step.RETRY:
            progress.errors += 1
            delay(scope, State.RETRYING, reason, max(scope["errdelay"] - age, 0))
        case Step.RESCHEDULE:
            progress.reschedules += 1
            delay(scope, State.RETRYING, reason, max(scope["errdelay"] - age, 0))
            _restart_gang_of(scope)
        case Step.GIVE_UP:
            if outcome is Outcome.RESCHEDULE:  # one too many
                attempt.outcome = progress.outcome = Outcome.FATAL
            give_up(scope, reason)
        case Step.FAIL:
            fail(world, run, node, reason)


def _restart_gang_of(scope: NodeScope) -> None:
    world, run = scope.world, scope.run
    groups = (group for group in run.plan.lineage(scope.node) if "restartall" in group.own)
    gang = next((group for group in groups if NodeScope(world, run, group)["restartall"]), None)
    if gang and not run[gang].halt:
        reason = f"starting again, because {scope.node.name} was rescheduled"
        world.move(run, gang, State.RUNNING, reason, wake_at=run[scope.node].wake_at)
        world.set_halt(run, gang, Halt.RESTART)
