"""Finds the approvals that would be got round if a node counted as passed, were left out, or ran again by itself."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from wloadctl.contract.actions import command_line
from wloadctl.contract.states import PASSED, ApprovalDecision
from wloadctl.engine.approvals.validity import decision_on
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import WHOLE_PLAN
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.tags import Kind


def guards_in(run: Run, top: Node) -> Iterator[Node]:
    """Yields the guards from `top` down, those too that a fan-out has yet to copy."""
    if run.plan.guards:
        yield from (node for node, _ in run.tree.once_grown(top) if node.has(attr.APPROVERS))


def unmet_guard(run: Run, top: Node) -> Node | None:
    """A guard from `top` down that has neither passed, nor begun work that was approved."""
    for guard in guards_in(run, top):
        record = run[guard]
        has_worked = record.started_at and decision_on(record) is ApprovalDecision.APPROVED
        if guard not in run.tree or not (record.state in PASSED or has_worked):
            return guard
    return None


def unmet_approval(scope: NodeScope) -> str | None:
    """Names an approval that has not been given, at or below the node or in a plan that it calls."""
    if guard := unmet_guard(scope.run, scope.node):
        return f"the approval of {guard.name}"
    plan = next(_plans_with_unmet_approvals(scope), None)
    return plan and f"an approval in plan {plan}"


def _plans_with_unmet_approvals(scope: NodeScope) -> Iterator[str]:
    world, run = scope.world, scope.run
    for node, stand_in in run.tree.once_grown(scope.node) if run.plan.of_kind(Kind.FLOW) else ():
        record = run[stand_in]
        if node.kind is not Kind.FLOW or record.state in PASSED:
            continue
        if record.child and (child := world.find_if_kept(record.child)):
            if unmet_approval(NodeScope(world, child, child.root)):
                yield child.record.plan
            continue
        with suppress(Refusal):  # the name is not known yet
            name = scope.at(node)[attr.PROGNAME] if node is stand_in else node.constant(attr.PROGNAME)
            if name and _guarded_plans(world, [name]):
                yield name


def _guarded_plans(world: World, names: Iterable[str]) -> set[str]:
    """The plans that have guards, among these and all that they lead to."""
    return {name for each in names for name, plan in world.called_plans(each).items() if plan.guards}


def refuse_to_overrule(scope: NodeScope, advice: str) -> None:
    """Refuses to pass over a node that holds an approval which has not been given."""
    if approval := unmet_approval(scope):
        raise Refusal(f"that would get round {approval}; {advice}")


def ways_round(world: World, draft: Run) -> Iterator[str]:
    """Yields each approval that a run would get round, since it cannot be asked for where the run passes it over."""
    record, tree = draft.record, draft.tree
    entry = world.entry_of(record)
    if entry and record.started_at is None:
        for name in sorted(entry.disabled.keys() & tree.by_name.keys() - {WHOLE_PLAN}):
            node = tree.by_name[name]
            if entry.is_disabled(name, record.rundate) and (approval := unmet_approval(NodeScope(world, draft, node))):
                enable = command_line("enable", entry.name, name)
                yield f"{node.place}: {name} is disabled, and that would get round {approval}; `{enable}`"
    for node in () if record.only is None else filter(draft.is_left_out, tree):
        cannot_ask = (node.kind is Kind.FLOW or tree.is_unexpanded(node)) and not node.has(attr.APPROVERS)
        if cannot_ask and unmet_approval(NodeScope(world, draft, node)) and draft.comes_before_the_part(node):
            yield f"{node.place}: {node.name} holds an approval that only running it can ask for; add it to --only"


def refuse_to_drop(world: World, old: Plan, new: Plan) -> None:
    """Refuses to move a run onto a plan that lacks one of its guards, or no longer calls a plan that has one."""
    advice = "and a run keeps its approvals; trigger another"
    if gone := old.guards.keys() - new.guards.keys():
        raise Refusal(f"the new plan has no approvers on {min(gone)}, {advice}")
    kept = _guarded_plans(world, new.called_plans)
    if dropped := [name for name in old.called_plans if _guarded_plans(world, [name]) - kept]:
        raise Refusal(f"the new plan lacks an approval that its call of {dropped[0]} led to, {advice}")


def why_not_by_itself(run: Run) -> str | None:
    """Says why the work of a run that was called under an approval cannot be changed. Only a caller can ask again."""
    if caller := run.record.guarded_by:
        return (
            f"run {run.number} was called under an approval in run {caller}, so it cannot be changed by itself; "
            f"resume or rerun run {caller}, which asks again"
        )
    return None
