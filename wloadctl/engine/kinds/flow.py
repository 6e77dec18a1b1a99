"""A node whose attempt is a run of another plan. It is never retried, and a resume goes on with the same child run."""

from collections.abc import Iterable, Iterator

from wloadctl.contract.states import RUN_PASSED, Awaiting, Outcome, RunState, State, Trigger
from wloadctl.engine.nodes import origins, variables
from wloadctl.engine.nodes.attempts import ask_to_stop, close, conclude, open_attempt, target_of
from wloadctl.engine.nodes.endings import end, end_iteration, fail_unless_ignored
from wloadctl.engine.nodes.kind import Awaited, Cause, Explaining, Lead, NodeKind, refusal_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.nodes.variables import Value
from wloadctl.engine.records import Origin
from wloadctl.engine.repairs import carryover, operator
from wloadctl.engine.repairs.rules import repair_actions
from wloadctl.engine.resources import placement
from wloadctl.engine.resources.dispatch import Demand
from wloadctl.engine.results import partitions
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.topics import AttemptsOf, EndOf
from wloadctl.errors import Refusal
from wloadctl.expr import Template
from wloadctl.plan import attributes as attr


class Flow(NodeKind):
    does_work = False

    def check(self, scope: NodeScope) -> Iterator[str]:
        if scope.is_known_at_start(attr.PROGNAME):
            yield from refusal_of(_check_call, scope)

    def demand(self, scope: NodeScope) -> Demand | None:
        return placement.room_demand(scope)

    def begin(self, scope: NodeScope) -> None:
        world, name = scope.world, target_of(scope)
        if (child := _earlier_child(scope)) and child.record.state not in RUN_PASSED:
            child = _or_replacement(scope, child)
        if not child or child.record.plan != name:
            child = _call(scope, name)
        elif child.record.state not in RUN_PASSED:
            _hand_on_changes(scope, child)
            lifecycle.resume(world, child)
        scope.edit().child = child.number
        if guarded_by := scope.run.number if scope.node.guards() else scope.run.record.guarded_by:
            world.edit_run(child).guarded_by = guarded_by
        open_attempt(scope, name)
        world.move(scope.run, scope.node, State.WAITING, f"waiting for run {child.number} of {name}", Awaiting.CHILD)
        world.visit(scope.run, scope.node)
        world.agenda.announce(AttemptsOf(scope.run.number))

    def poll(self, scope: NodeScope) -> None:
        attempt, child = scope.run.live[scope.node], _child(scope).record
        facts = f"run {child.number} of {child.plan} ended {child.state}"
        if child.active:
            scope.world.wait(scope.run, scope.node, topics=[EndOf(child.number)])
        elif child.state in RUN_PASSED:
            has_warned = child.state is RunState.WARNING
            close(scope, Outcome.WARNING if has_warned else Outcome.SUCCESS)
            end_iteration(scope, State.WARNING if has_warned else State.SUCCEEDED, facts)
        elif attempt.stop:
            conclude(scope, attempt.stop, facts)
        elif child.state is RunState.CANCELLED:
            close(scope, Outcome.KILLED)
            end(scope, State.CANCELLED, facts)
        else:
            close(scope, Outcome.ERROR)
            fail_unless_ignored(scope, facts)

    def stop(self, scope: NodeScope, outcome: Outcome) -> None:
        child = _child(scope)
        if ask_to_stop(scope, outcome) and child.record.active:
            lifecycle.cancel(scope.world, child, stop_cleanup=False)
        self.poll(scope)

    def abandon(self, scope: NodeScope) -> None:
        if (child := _child(scope)).record.active:
            lifecycle.cancel(scope.world, child, stop_cleanup=False)
            lifecycle.abandon(scope.world, child, child.root)

    def outputs(self, scope: NodeScope, name: str) -> Iterable[str]:
        if not (child := _earlier_child(scope)):
            return ()
        if child.record.active:
            raise Refusal(
                f"run {child.number} of {child.record.plan} is running again; resume this run when it has ended"
            )
        return scope.world.outputs(child, child.root, name)

    def awaited(self, scope: NodeScope) -> Awaited:
        child = _child(scope)
        return Awaited(child.record.plan, [child.number])

    def explain(self, scope: NodeScope, line: str, explainer: Explaining) -> Iterator[Cause | Lead]:
        record = scope.record
        if not (child := _earlier_child(scope)) or record.awaiting is Awaiting.SLOT:
            return
        if child.record.state not in RUN_PASSED:
            actions = repair_actions(scope.run, scope.node)[:1] if record.ended else ()
            yield Lead((line,), child, child.root, actions, overrides=record.ended)
        elif record.ended:
            yield Cause((f"{line}; run {child.number} has passed since",), repair_actions(scope.run, scope.node))


def _check_call(scope: NodeScope) -> None:
    world, caller, name = scope.world, scope.run.record.plan, target_of(scope)
    preflight.refuse_recursion(world, caller, {caller: scope.run.plan})
    _refuse_unread(scope, name)
    for called, plan in world.called_plans(name).items():
        for secret in plan.secrets:
            world.site.check_secret(secret, called)
    given = {*(scope[attr.PARA] or ()), *world.site.variables, *preflight.stored_variables(world, name)}
    if missing := world.plan(name).open_variables.keys() - given:
        raise Refusal(f"plan {name} needs the variable {min(missing)}; add {min(missing)}=VALUE to this flow's <para>")


def _refuse_unread(scope: NodeScope, name: str) -> None:
    given = scope[attr.PARA] or {}
    if problem := scope.world.plan(name).unread_among(name, given):
        raise Refusal(problem)


def _for_child(scope: NodeScope, template: Template) -> Value:
    """The value of a parameter. Of its origin the child keeps only a failure, since it knows none of these nodes."""
    text, origin = scope.value_of(template)
    failed = origin and origin["failed"]
    return Value(text, Origin(read={}, failed=origins.job_of(scope.run)) if failed else None)


def _child(scope: NodeScope) -> Run:
    return scope.world.find(scope.record.child or 0)


def _earlier_child(scope: NodeScope) -> Run | None:
    """The run that the node called before, unless it has been pruned."""
    return scope.world.find_if_kept(scope.record.child) if scope.record.child else None


def _or_replacement(scope: NodeScope, child: Run) -> Run:
    """The child, or the run that a person has started in its place, which then becomes the child."""
    world, later = scope.world, child
    while later.record.replaced_by and (found := world.find_if_kept(later.record.replaced_by)):
        if found.number < later.number or found.record.parent:
            return child
        later = found
    if later is child or not (later.record.is_current and child.record.may.be_current):
        return child
    world.edit_run(later).parent, later.record.parent_node = scope.run.number, scope.node.name
    return later


def _hand_on_changes(scope: NodeScope, child: Run) -> None:
    """Gives a child that goes on the parameters that were corrected in its parent since it was called."""
    called_with = child.record.parameters or {}
    changed = {}
    for name, template in (scope[attr.PARA] or {}).items():
        if name in called_with and scope.run.plan.is_steady(scope.node, template.uses):
            value = _for_child(scope, template)
            if value.text != called_with[name]:
                changed[name] = value.text or ""
                operator.set_variable(scope.world, child, name, value.text, value.origin)
            elif value.text == variables.held(child, name, None).text:  # the job that gave it may have been mended
                variables.assign(scope.world, child, name, value)
    if changed:
        carryover.refuse_outdated_shape(scope.world, child)
        partitions.change_parameters(scope.world, child, called_with | changed)


def _call(scope: NodeScope, name: str) -> Run:
    world, parent = scope.world, scope.run.record
    caller: Run | None = scope.run
    while caller:
        if caller.record.plan == name:
            raise Refusal(f"plan {name} would call itself; remove this <flow>")
        caller = world.runs.get(caller.record.parent or 0)
    _refuse_unread(scope, name)
    plan = world.plan(name)
    record = lifecycle.draft(world, name, plan, Trigger.FLOW, parent.due_at, parent.rundate, parent.duetime)
    values = {variable: _for_child(scope, template) for variable, template in (scope[attr.PARA] or {}).items()}
    record.given = {variable: value.text or "" for variable, value in values.items()}
    record.origins = {variable: value.origin for variable, value in values.items() if value.origin} or None
    record.previous_duetime, record.intraday = parent.previous_duetime, record.intraday or parent.intraday
    record.parent, record.parent_node = parent.number, scope.node.name
    record.persists_variables = parent.persists_variables and not parent.stores_in_place  # else it is judged by itself
    record.local, record.ignore_errors = parent.local, parent.ignore_errors
    record.backfill, record.backfilling = parent.backfill, parent.backfilling
    preflight.prepare(world, record, plan)
    return lifecycle.create(world, record, plan)
