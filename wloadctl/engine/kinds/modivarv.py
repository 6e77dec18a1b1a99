"""A node that sets a variable of its run, copy or instance, and stores it for later runs if the plan has it."""

from wloadctl.contract.states import State
from wloadctl.engine.nodes import origins, variables
from wloadctl.engine.nodes.endings import end_iteration
from wloadctl.engine.nodes.kind import NodeKind
from wloadctl.engine.nodes.scope import NodeScope, follows_failures
from wloadctl.engine.nodes.variables import Value
from wloadctl.engine.records import StoredVariable
from wloadctl.engine.runs.preflight import default_variables
from wloadctl.errors import Refusal
from wloadctl.expr import Template
from wloadctl.plan import attributes as attr


class SetVariable(NodeKind):
    def begin(self, scope: NodeScope) -> None:
        run, record, owner = scope.run, scope.record, scope.node.owner
        name, template = _assignment(scope)
        value = scope.value_of(template)
        is_stored, fate = _fate(scope, name)
        lack = _why_empty(scope, template, value)
        if is_stored:
            _refuse_unsound(scope, name, value, lack)
            _store(scope, name, value.text or "")
        before = variables.held(run, name, owner)
        first = variables.replaced_by(record, whole_loop=True) if record.replaced else before
        record.replaced = [first.text, before.text]
        record.replaced_origins = [first.origin, before.origin] if first.origin or before.origin else None
        variables.assign(scope.world, run, name, value, scope.node)
        end_iteration(scope, State.SUCCEEDED, f"{name} = {value.text}{f' ({lack})' if lack else ''}{fate}")

    def undo(self, scope: NodeScope, whole_loop: bool) -> None:
        record, (name, _) = scope.edit(), _assignment(scope)
        before = variables.replaced_by(record, whole_loop=whole_loop)
        variables.assign(scope.world, scope.run, name, before, scope.node)
        if before == variables.replaced_by(record, whole_loop=True):
            record.replaced = record.replaced_origins = None


def _assignment(scope: NodeScope) -> tuple[str, Template]:
    (assignment,) = (scope[attr.PARA] or {}).items()
    return assignment


def _why_empty(scope: NodeScope, template: Template, value: Value) -> str | None:
    """Says what gave nothing, if the value is empty and was not written so."""
    if (value.text or "").strip() or template.constant is not None:
        return None
    origin = value.origin or origins.nothing_read()
    for key in origin["read"]:
        node, name = origins.source_of(scope.run, key)
        if node:
            return f"{node.name} printed no message" if name == origins.MESSAGE else f"{node.name} gave no {name}"
    return "what it reads is empty"


def _refuse_unsound(scope: NodeScope, name: str, value: Value, lack: str | None) -> None:
    """Refuses to store a value that would make later runs pass over work, or lose their place."""
    if value.origin and (failed := value.origin["failed"]) and not follows_failures(scope.node):
        raise Refusal(
            f"{failed} failed, so later runs would pass over its work if {name} were stored from what it gave; "
            "mend it and rerun it with --downstream, or give this node <runif>always</runif>"
        )
    if lack and default_variables(scope.world, scope.run.record.plan, scope.run.plan).get(name, "").strip():
        raise Refusal(
            f"{lack}, so later runs would get an empty {name}; give it a value, or give this node a condition "
            "that skips it then"
        )


def _store(scope: NodeScope, name: str, text: str) -> None:
    world, record = scope.world, scope.world.edit_run(scope.run)
    if text != (before := record.variables.get(name)):
        record.moved_on_from = {name: before or ""} | (record.moved_on_from or {})
    entry = world.edit_plan(world.loaded[record.plan])
    record.stored_baseline[name] = text
    if text != entry.variables.get(name):  # or it stays the value of whoever set it
        entry.store(name, text)
    world.changes.stored_variables.append(
        StoredVariable(world.now, entry.name, record.number, scope.node.name, name, text)
    )


def _fate(scope: NodeScope, name: str) -> tuple[bool, str]:
    """Whether a new value is stored for later runs, and the words that say so."""
    run = scope.run.record
    entry = scope.world.loaded.get(run.plan)
    if not entry or name not in run.stored_baseline:
        return False, ", not stored, because --var gave it" if name in run.given else ""
    if not run.persists_variables:
        why = "it is for a chosen date" if run.may.store_variables else f"its class is {run.run_class}"
        return False, f", not stored by this run, because {why}"
    if entry.variables.get(name) != run.stored_baseline[name]:
        return False, ", not stored, because the stored value has changed since this run, or one it replaces, read it"
    return True, ", stored for later runs"
