"""What a run keeps from its start when it is repaired: its variables, and the shape that they gave it.

A repair never goes on in silence with a value that an edit of the plan, or an operator, has replaced.
"""

from dataclasses import replace

from wloadctl.contract.actions import command_line
from wloadctl.engine.records import RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.runs import preflight
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.plan import Plan


def record_for(world: World, run: Run, latest: Plan) -> RunRecord:
    """A copy of the run's record, with only those parts of its shape that could not be worked out again."""
    record = run.record
    if not record.shape or run.plan.problem:
        return record
    before = {(node.name, each.attribute): each.text for node, each in world.history.plan(record.source).unshaped}
    shape: dict[str, dict[str, str]] = {}
    for node, setting in latest.unshaped:
        name, is_unedited = setting.attribute.name, before.get((node.name, setting.attribute)) == setting.text
        if is_unedited and name in record.shape.get(node.name, ()) and not latest.is_steady(node, setting.parsed.uses):
            shape.setdefault(node.name, {})[name] = record.shape[node.name][name]
    return replace(record, shape=shape)


def refuse_outdated_shape(world: World, run: Run) -> None:
    """Refuses to go on with a run that has ended, if a variable that shaped it has been set since."""
    if run.record.active or not run.record.shape or run.plan.problem:
        return
    plan = world.history.plan(run.record.source)
    shape = preflight.shape_of(world, record_for(world, run, plan), plan)
    if name := next((name for name, then in run.record.shape.items() if shape.get(name) != then), None):
        raise Refusal(
            f"{name} took its shape when run {run.number} started, from a variable that has been set since; "
            f"`wloadctl resume {run.number} --latest-plan` takes the new value, and --force keeps the old shape"
        )


def refuse_outdated_default(run: Run, latest: Plan) -> None:
    """Refuses a plan that changes a default which the run has copied. It may be a correction, or a later date."""
    if run.plan.problem:
        return
    record = run.record
    for name, value in latest.options.variables.items():
        is_default = name not in record.given and record.stored_baseline.get(name) is None
        is_edited = run.plan.options.variables.get(name) != value and record.variables.get(name, value) != value
        if is_default and is_edited and not any(run[each].replaced for each in run.tree.changers(name)):
            take = command_line(f"var set --run {run.number}", name, value)
            raise Refusal(
                f"the new plan sets {name} to {value!r}, and run {run.number} started with {record.variables[name]!r}; "
                f"take the new value with `{take}`, or pass --force to keep the run's"
            )
