"""A node that sets a variable of its run, and stores it for later runs if the plan has it."""

from collections.abc import Iterator

from wloadctl.contract.states import Outcome, State
from wloadctl.engine.nodes.endings import end_iteration
from wloadctl.engine.nodes.kind import NodeKind
from wloadctl.engine.nodes.scope import NodeScope, follows_failures
from wloadctl.engine.records import StoredVariable
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.expr import JobFacts, Template
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


class _Reader(NodeScope):
    """A scope that notes a job which was asked for something and has no message, and one whose outputs are spoilt."""

    job_without_message: str | None = None
    failed: str | None = None

    def job(self, name: str) -> JobFacts:
        facts = super().job(name)
        if not facts.message:
            self.job_without_message = name
        return facts

    def outputs_of(self, node: Node, name: str) -> list[str]:
        self.failed = self.failed or next(_failed_givers(self.world, self.run, node, name), None)
        return super().outputs_of(node, name)


class SetVariable(NodeKind):
    def begin(self, scope: NodeScope) -> None:
        world, run, record = scope.world, scope.run, scope.record
        name, template = _assignment(scope)
        reader = _Reader(world, run, scope.node)
        value = template.render(reader)
        is_stored, fate = _fate(scope, name)
        if is_stored and reader.failed and not follows_failures(scope.node):
            raise Refusal(
                f"{reader.failed} failed, so later runs would pass over its work if {name} were stored from its "
                "outputs; mend it and rerun it with --downstream, or give this node <runif>always</runif>"
            )
        if reader.job_without_message and not value.strip() and "getjretmsg" in template.uses.functions:
            if is_stored:
                raise Refusal(
                    f"{reader.job_without_message} printed no message, so later runs would get an empty {name}; "
                    "have it print WLOADCTL_JOB_RETMSG=VALUE, or give this node a condition that skips it then"
                )
            fate = f" ({reader.job_without_message} printed no message){fate}"
        before = run.record.variables.get(name)
        record.replaced = [record.replaced[0] if record.replaced else before, before]
        world.set_variable(run, name, value)
        if is_stored:
            entry = world.edit_plan(world.loaded[run.record.plan])
            entry.variables[name] = run.record.stored_baseline[name] = value
            if value != before:
                run.record.moved_on_from = {name: before or ""} | (run.record.moved_on_from or {})
            stored = StoredVariable(world.now, entry.name, run.number, scope.node.name, name, value)
            world.changes.stored_variables.append(stored)
        end_iteration(scope, State.SUCCEEDED, f"{name} = {value}{fate}")

    def undo(self, scope: NodeScope, whole_loop: bool) -> None:
        record = scope.edit()
        assert record.replaced
        before_first, before_last = record.replaced
        name, _ = _assignment(scope)
        scope.world.set_variable(scope.run, name, before_first if whole_loop else before_last)
        if whole_loop or before_first == before_last:
            record.replaced = None


def _failed_givers(world: World, run: Run, top: Node, name: str) -> Iterator[str]:
    """Names the jobs from this node down, and in the runs of its flows, that gave the output and then failed."""
    for node in run.tree.subtree(top):
        record = run[node]
        if record.shown is State.FORCED:
            continue
        if name in (record.outputs or ()) and record.outcome not in (Outcome.SUCCESS, Outcome.WARNING):
            yield node.name
        elif record.child and (child := world.find_if_kept(record.child)):
            yield from _failed_givers(world, child, child.root, name)


def _assignment(scope: NodeScope) -> tuple[str, Template]:
    (assignment,) = (scope[attr.PARA] or {}).items()
    return assignment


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
        return False, ", not stored, because the stored value has changed since this run read it"
    return True, ", stored for later runs"
