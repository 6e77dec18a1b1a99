"""Finds the approvals that would be got round if a node counted as passed, or were left out."""

from collections.abc import Iterator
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
    """A guard from `top` down that has neither passed, nor failed in work that was approved."""
    for guard in guards_in(run, top):
        record = run[guard]
        has_worked = record.started_at and decision_on(record) is ApprovalDecision.APPROVED
        if guard not in run.tree or not (record.state in PASSED or has_worked):
            return guard
    return None


def unmet_behind_flows(scope: NodeScope) -> str | None:
    """Names a plan that a flow from the node down calls, and in which an approval has not been given."""
    world, run = scope.world, scope.run
    if not run.plan.of_kind(Kind.FLOW):
        return None
    for node, stand_in in run.tree.once_grown(scope.node):
        if node.kind is not Kind.FLOW or run[stand_in].state in PASSED:
            continue
        if child := world.find_if_kept(run[stand_in].child or 0) if run[stand_in].child else None:
            if is_unmet(NodeScope(world, child, child.root)):
                return child.record.plan
            continue
        name = node.constant(attr.PROGNAME)
        with suppress(Refusal):  # the name is not known yet
            name = name or (scope.at(node)[attr.PROGNAME] if node is stand_in else None)
        if name and _has_guards(world, name):
            return name
    return None


def is_unmet(scope: NodeScope) -> bool:
    """Whether an approval has not been given at or below the node, or in a plan that it calls."""
    return bool(unmet_guard(scope.run, scope.node) or unmet_behind_flows(scope))


def _has_guards(world: World, name: str) -> bool:
    return any(plan.guards for plan in world.called_plans(name).values())


def refuse_to_overrule(scope: NodeScope) -> None:
    """Refuses to skip or pass a node that calls a plan in which an approval has not been given."""
    if plan := unmet_behind_flows(scope):
        raise Refusal(f"that would get round an approval in plan {plan}, which {scope.node.name} calls; let it run")


def why_not_disabled(world: World, plan: Plan, node: Node) -> str | None:
    """Says which approval a node holds, if it holds one."""
    for each, _ in plan.tree.once_grown(node):
        if each.has(attr.APPROVERS):
            return f"that would get round the approval of {each.name}"
        if each.kind is Kind.FLOW and _has_guards(world, called := each.constant(attr.PROGNAME) or ""):
            return f"that would get round an approval in plan {called}"
    return None


def ways_round(world: World, draft: Run) -> Iterator[str]:
    """Yields each approval that a run would get round, since it cannot be asked for where the run passes it over."""
    record, plan, tree = draft.record, draft.plan, draft.tree
    entry = world.loaded.get(record.loaded_plan or "")
    if entry and record.started_at is None:
        for name in sorted(entry.disabled.keys() & tree.by_name.keys() - {WHOLE_PLAN}):
            node = tree.by_name[name]
            if entry.is_disabled(name, record.rundate) and (problem := why_not_disabled(world, plan, node)):
                yield f"{node.place}: {name} is disabled, and {problem}; `{command_line('enable', entry.name, name)}`"
    if record.only is not None:
        for node in (*tree.unexpanded(), *(each for each in tree if each.kind is Kind.FLOW)):
            if draft.is_left_out(node) and not node.has(attr.APPROVERS) and is_unmet(NodeScope(world, draft, node)):
                yield from [
                    f"{node.place}: {node.name} holds an approval that only running it can ask for; add it to --only"
                ] * draft.comes_before_the_part(node)


def refuse_to_drop(old: Plan, new: Plan) -> None:
    """Refuses to move a run onto a plan that lacks one of its guards."""
    if gone := old.guards.keys() - new.guards.keys():
        raise Refusal(f"the new plan has no approvers on {min(gone)}, and a run keeps its approvals; trigger another")
