"""One attempt, from its place in a queue to its outcome. Jobs have a process; watches and flows only wait."""

from collections.abc import Collection
from typing import NamedTuple

from wloadctl.agents.interface import Ending, Presence, Result
from wloadctl.engine import lifecycle, placement, preflight
from wloadctl.engine.changes import Forget, Start, Stop, Watch
from wloadctl.engine.dispatch import AGENT, GROUP, LOCK, Limit, Ticket
from wloadctl.engine.endings import end, end_halted, end_pass, fail, give_up, rest
from wloadctl.engine.outcomes import Policy, Step, classify, judge
from wloadctl.engine.records import Attempt
from wloadctl.engine.run import Run
from wloadctl.engine.scope import NodeScope
from wloadctl.engine.states import RUN_PASSED, Alert, Awaiting, Halt, Outcome, RunState, State
from wloadctl.engine.world import World, ref
from wloadctl.errors import Refusal
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Node


class Output(NamedTuple):
    """What was found in an attempt's log."""

    printed: Collection[str] = ()
    message: str = ""


def _open(scope: NodeScope, command: str) -> Attempt:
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


def _time_limit(scope: NodeScope) -> float | None:
    return scope.world.now + timeout if (timeout := scope["timeout"]) else None


# Jobs.


def line_up(scope: NodeScope) -> None:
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


def start_job(scope: NodeScope, ticket: Ticket, host: str) -> None:
    world, run, node = scope.world, scope.run, scope.node
    assert node.command
    progress = world.edit(run, node)
    progress.attempts += 1
    progress.started_at = progress.started_at or world.now
    attempt = _open(scope, "")
    attempt.agent, attempt.queued_at = host, ticket.since
    attempt.queue, attempt.slots = ticket.demand.queue, ticket.demand.slots
    attempt.locks = [limit.name for limit in ticket.demand.limits if limit.kind == LOCK]
    attempt.command, attempt.grace = node.command.describe(scope), scope["killgrace"]
    attempt.key = placement.key_of(run, node, attempt.number)
    world.by_key[attempt.key] = ticket.node
    _launch(scope, attempt)


def _launch(scope: NodeScope, attempt: Attempt) -> None:
    world, run, node = scope.world, scope.run, scope.node
    launch, limit = placement.launch(scope, attempt), _time_limit(scope)
    attempt.started_at, attempt.unstarted = world.now, False
    attempt.origin = world.dispatcher.origins.get(attempt.agent or "", attempt.origin)
    world.changes.attempts[attempt] = None
    world.changes.decisions.append(Start(attempt, launch))
    world.move(run, node, State.RUNNING, wake_at=limit)
    if limit:
        world.wait(run, node)


def job_seen(scope: NodeScope, presence: Presence, detail: str) -> None:
    world, run, node = scope.world, scope.run, scope.node
    attempt, progress = run.live[node.position], run[node]
    attempt.heard, attempt.unstarted = True, presence is Presence.UNSTARTED
    if presence is Presence.UNREACHABLE:
        world.move(run, node, State.UNREACHABLE, f"on {attempt.agent}: {detail}", wake_at=progress.wake_at)
    elif attempt.stop:
        world.move(run, node, State.STOPPING, _STOPPED[attempt.stop])
    elif presence is Presence.QUEUED:
        world.move(run, node, State.WAITING, f"waiting on {attempt.agent}: {detail}", Awaiting.CLUSTER)
    elif progress.state is not State.RUNNING:
        world.move(run, node, State.RUNNING, wake_at=progress.wake_at or _time_limit(scope))
    world.visit(run, node)


def _tend_job(scope: NodeScope, attempt: Attempt) -> None:
    world, run, node = scope.world, scope.run, scope.node
    progress = run[node]
    if attempt.unstarted and not world.is_dormant(run):
        _launch(scope, attempt)
    elif attempt.heard and not attempt.unstarted and progress.state is State.RUNNING and progress.wake_at:
        if world.now >= progress.wake_at:
            stop(scope, Outcome.TIMEOUT)
        else:
            world.wait(run, node)


_STOPPED = {
    Outcome.TIMEOUT: "timed out",
    Outcome.KILLED: "killed by an operator",
    Outcome.PREEMPTED: "stopped so that its group can start again",
}
_ENDINGS = {
    Ending.BEFORE_FAILED: (Outcome.ERROR, "prevshell failed with exit {}"),
    Ending.AFTER_FAILED: (Outcome.ERROR, "nextshell failed with exit {}"),
    Ending.UNSTARTABLE: (Outcome.ERROR, "could not be started (its log says why)"),
    Ending.STOPPED: (Outcome.KILLED, "stopped from outside"),
    Ending.PREEMPTED: (Outcome.PREEMPTED, "preempted by the cluster"),
    Ending.LOST: (Outcome.LOST, "its process is gone and left no result"),
}


def job_ended(scope: NodeScope, result: Result, output: Output) -> None:
    attempt = scope.run.live[scope.node.position]
    scope.world.edit(scope.run, scope.node).message = output.message
    if result.ending is Ending.EXITED:
        assert result.exit_code is not None
        outcome, facts = classify(result.exit_code, placement.outcome_lists(scope), output.printed)
    elif result.ending is Ending.STOPPED and attempt.stop:
        outcome, facts = attempt.stop, _STOPPED[attempt.stop]
    else:
        outcome, facts = _ENDINGS[result.ending]
        facts = facts.format(result.exit_code)
    conclude(scope, outcome, facts, result.exit_code, result.age)


# Watches and flows.


def start_watch(scope: NodeScope) -> None:
    world, run, node = scope.world, scope.run, scope.node
    if not (target := scope["progname"]):
        raise Refusal("progname is empty; give its variable a value")
    is_file = node.kind is Kind.FILEWATCH
    world.edit(run, node).attempts += 1
    attempt = _open(scope, target)
    attempt.agent = placement.hosts(scope)[0].name if is_file else None
    reason = f"waiting for the file {target}" if is_file else f"waiting for the event {target} of {run.record.rundate}"
    world.move(run, node, State.WAITING, reason, Awaiting.FILE if is_file else Awaiting.EVENT, _time_limit(scope))
    world.visit(run, node)


def _tend_watch(scope: NodeScope, attempt: Attempt) -> None:
    world, run, node = scope.world, scope.run, scope.node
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


def start_flow(scope: NodeScope) -> None:
    """On a resume it goes on with the child run that it had, so that what passed there is kept too."""
    world, run, node = scope.world, scope.run, scope.node
    progress, name = world.edit(run, node), scope["progname"]
    child = (world.runs.get(progress.child) or world.archive.run(progress.child)) if progress.child else None
    if child:
        world.keep(child)
        if child.record.state not in RUN_PASSED:
            lifecycle.resume(world, child)
    else:
        child = _call(scope, name)
    progress.child = child.number
    progress.attempts += 1
    _open(scope, name)
    world.move(run, node, State.WAITING, f"waiting for run {child.number} of {name}", Awaiting.CHILD)
    world.visit(run, node)


def _call(scope: NodeScope, name: str) -> Run:
    world, parent = scope.world, scope.run.record
    caller: Run | None = scope.run
    while caller:
        if caller.record.plan == name:
            raise Refusal(f"plan {name} would call itself; remove this <flow>")
        caller = world.runs.get(caller.record.parent or 0)
    plan = world.plan(name)
    record = lifecycle.draft(world, name, plan, "flow", parent.rundate, parent.due_at)
    record.given = {variable: template.render(scope) for variable, template in (scope["para"] or {}).items()}
    record.parent, record.parent_node = parent.number, scope.node.name
    record.stores, record.local, record.ignore_errors = parent.stores, parent.local, parent.ignore_errors
    preflight.prepare(world, record, plan)
    return lifecycle.create(world, record, plan)


def _tend_flow(scope: NodeScope, attempt: Attempt) -> None:
    world, run, node = scope.world, scope.run, scope.node
    child = world.find(run[node].child or 0).record
    facts = f"run {child.number} of {child.plan} ended {child.state}"
    if child.active:
        world.wait(run, node, topics=[("run", child.number)])
    elif child.state in RUN_PASSED:
        warned = child.state is RunState.WARNING
        close(world, run, node, Outcome.WARNING if warned else Outcome.SUCCESS)
        end_pass(scope, State.WARNING if warned else State.SUCCEEDED, facts)
    elif attempt.stop:
        conclude(scope, attempt.stop, facts)
    elif child.state is RunState.CANCELLED:
        close(world, run, node, Outcome.KILLED)
        end(world, run, node, State.CANCELLED, facts)
    else:
        close(world, run, node, Outcome.ERROR)
        give_up(scope, facts)


# Any attempt.


def tend(scope: NodeScope) -> None:
    """Does what is due for a node that has a live attempt."""
    attempt = scope.run.live[scope.node.position]
    if scope.node.kind is Kind.FLOW:
        _tend_flow(scope, attempt)
    elif scope.node.kind is not Kind.JOB:
        _tend_watch(scope, attempt)
    elif not attempt.stop:
        _tend_job(scope, attempt)


def stop(scope: NodeScope, outcome: Outcome) -> None:
    world, run, node = scope.world, scope.run, scope.node
    attempt, progress = run.live[node.position], run[node]
    if node.kind not in (Kind.JOB, Kind.FLOW):
        conclude(scope, outcome, _STOPPED[outcome])
        return
    if not attempt.stop:
        attempt.stop = outcome
        world.changes.attempts[attempt] = None
        if progress.state is not State.UNREACHABLE:
            world.move(run, node, State.STOPPING, _STOPPED[outcome])
        if attempt.key:
            world.changes.decisions.append(Stop(attempt))
        elif (child := world.find(progress.child or 0)).record.active:
            lifecycle.cancel(world, child)
    tend(scope)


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
    match step:
        case Step.SUCCEED:
            end_pass(scope, State.SUCCEEDED, reason)
        case Step.WARN:
            world.tell(Alert.WARNING, run, node, reason)
            end_pass(scope, State.WARNING, reason)
        case Step.RETRY:
            progress.errors += 1
            rest(scope, State.RETRYING, reason, max(scope["errdelay"] - age, 0))
        case Step.RESCHEDULE:
            progress.reschedules += 1
            rest(scope, State.RETRYING, reason, max(scope["errdelay"] - age, 0))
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
