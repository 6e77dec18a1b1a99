"""A fan-out that works out its items at its turn. They are stored with the copies' first moves, in one transaction."""

from collections.abc import Sequence

from wloadctl.contract.states import Alert, State
from wloadctl.engine import alerts
from wloadctl.engine.nodes.endings import end_iteration
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Origin
from wloadctl.plan import attributes as attr
from wloadctl.plan import values


def expand(scope: NodeScope) -> None:
    node = scope.node
    setting = node.setting(attr.FOREACH if node.has(attr.FOREACH) else attr.SPLITCOUNT)
    assert setting and setting.parsed.template
    template = setting.parsed.template
    with setting.named_in_refusals():
        if setting.attribute is attr.FOREACH:
            items = values.distinct_items(template.render_list(scope) or _guessed_from_messages(scope))
        else:
            text = template.render(scope).strip() or "".join(_guessed_from_messages(scope))
            items = values.numbered_items(attr.SPLITCOUNT.parse(text) or 0)
        scope.run.expand(node, items)
    failed = scope.origin["failed"]
    scope.edit().origins = {"item": Origin(read={}, failed=failed)} if failed else None
    scope.world.edit_run(scope.run).regrowths += 1
    if scope.run.tree.having(attr.DEADLINE):
        scope.world.agenda.add(scope.run.number)


def _guessed_from_messages(scope: NodeScope) -> Sequence[str]:
    """Lets a simulation guess, where the items were to come from a job of which it knows nothing."""
    uses = (uses for attribute, uses in scope.node.uses() if attribute in (attr.FOREACH, attr.SPLITCOUNT))
    for name in sorted(name for each in uses for name in each.jobs - each.outputs):
        if guess := scope.world.hooks.review_outputs(scope.run, scope.named(name), "message", []):
            return guess
    return []


def end_empty(scope: NodeScope) -> None:
    """Ends a fan-out whose list came out empty. That may be a misspelt name, so it is no plain success."""
    if scope[attr.ALLOWEMPTY]:
        end_iteration(scope, State.SUCCEEDED, "its list is empty")
        return
    reason = (
        f"its list, {scope.node.text(attr.FOREACH)}, is empty, so nothing ran; if that is fine, set allowempty to Y"
    )
    alerts.about_run(scope.world, Alert.WARNING, scope.run, scope.node, reason)
    end_iteration(scope, State.WARNING, reason)
