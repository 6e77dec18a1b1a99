"""An attempt that is a run of another plan."""

from wloadctl.contract.states import RUN_PASSED, Awaiting, Outcome, RunState, State
from wloadctl.engine.nodes.attempts import ask_to_stop, close, conclude, open_attempt
from wloadctl.engine.nodes.endings import end, end_pass, give_up
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.errors import Refusal


def begin(scope: NodeScope) -> None:
    """On a resume it goes on with the child run that it had, so that what passed there is kept too."""
    world, run, node = scope.world, scope.run, scope.node
    progress, name = world.edit(run, node), scope["progname"]
    child = (world.runs.get(progress.child) or world.history.run(progress.child)) if progress.child else None
    if child:
        world.keep(child)
        if child.record.state not in RUN_PASSED:
            lifecycle.resume(world, child)
    else:
        child = _call(scope, name)
    progress.child = child.number
    progress.attempts += 1
    open_attempt(scope, name)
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
    record.persists_variables, record.local, record.ignore_errors = (
        parent.persists_variables,
        parent.local,
        parent.ignore_errors,
    )
    preflight.prepare(world, record, plan)
    return lifecycle.create(world, record, plan)


def poll(scope: NodeScope) -> None:
    world, run, node = scope.world, scope.run, scope.node
    attempt = run.live[node.position]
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


def stop(scope: NodeScope, outcome: Outcome) -> None:
    child = scope.world.find(scope.run[scope.node].child or 0)
    if ask_to_stop(scope, outcome) and child.record.active:
        lifecycle.cancel(scope.world, child)
    poll(scope)
