"""What is settled before a run's first job starts: its variables, its shape, and that the site has all it names."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import RunRecord
from wloadctl.engine.resources import placement
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.errors import Refusal, suggest
from wloadctl.plan.reader import reread_plan
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import BUILT_IN, Node, Plan


def stored_variables(world: World, name: str) -> Mapping[str, str]:
    return world.loaded[name].variables if name in world.loaded else {}


def prepare(world: World, record: RunRecord, plan: Plan) -> Run:
    """A copy of the run as it would start now. Changes nothing, and refuses with every problem at once."""
    stored = stored_variables(world, record.plan)
    variables = {**world.site.variables, **plan.options.variables, **stored, **record.given, **record.variables}
    stored_baseline = {
        name: stored.get(name) for name in (*plan.options.variables, *stored) if name not in record.given
    }
    trial = Run(replace(record, variables=variables, stored_baseline=stored_baseline | record.stored_baseline), plan)
    problems: list[str] = []

    @contextmanager
    def noting(place: str) -> Iterator[None]:
        try:
            yield
        except Refusal as problem:
            problems.append(f"{place}: {problem}")

    for name, place in plan.open_variables.items():
        if name not in variables:
            hint = suggest(name.lower(), BUILT_IN) or suggest(name, variables)
            when = " when the run starts" if name in plan.changers else ""
            problems.append(
                f"{place}: nothing gives the variable {name} a value{when}; pass --var {name}=VALUE or add a <var>, "
                f"or write $$({name}) if you mean the shell's{hint}"
            )
    if not problems:
        shape: dict[str, dict[str, str]] = {}
        trial.record.shape = shape
        for node, setting in plan.unshaped:
            with noting(node.place):
                assert setting.parsed.template
                text = setting.parsed.template.render(NodeScope(world, trial, node)).strip()
                name = setting.attribute.name
                shape.setdefault(node.name, {})[name] = record.shape.get(node.name, {}).get(name, text)
        if plan.unshaped and not problems:
            trial.take_plan(reread_plan(plan.source, shape))
    for calendar, place in plan.all_calendars.items():
        with noting(place):
            world.site.calendars.check(calendar)
    for channel in plan.options.notify or ():
        with noting(f"{plan.source.path}:1"):
            world.site.check_channel(channel)
    for node in trial.plan.placements:
        if _is_known_now(trial, node, "agentid", "hostuser", "queue", "virresource"):
            for look_up in (placement.hosts, placement.demand) if node.kind is Kind.JOB else (placement.hosts,):
                with noting(node.place):
                    look_up(NodeScope(world, trial, node))
    for node in trial.plan.flows:
        if _is_known_now(trial, node, "progname"):
            with noting(node.place):
                _check_flow(NodeScope(world, trial, node))
    if problems:
        raise Refusal("\n".join(dict.fromkeys(problems)))
    return trial


def _is_known_now(trial: Run, node: Node, *attributes: str) -> bool:
    """Whether these attributes read nothing that the run itself has yet to produce."""
    uses = [setting.parsed.uses for name in attributes if (setting := node.setting(name))]
    known = trial.record.variables.keys() - trial.plan.changers.keys()
    return all(not each.functions and each.variables <= known for each in uses)


def _check_flow(scope: NodeScope) -> None:
    world, record, name = scope.world, scope.run.record, scope["progname"]
    refuse_recursion(world, record.plan, {record.plan: scope.run.plan})
    given = {*(scope["para"] or ()), *world.site.variables, *stored_variables(world, name)}
    if missing := world.plan(name).open_variables.keys() - given:
        raise Refusal(f"plan {name} needs the variable {min(missing)}; add {min(missing)}=VALUE to this flow's <para>")


def refuse_recursion(world: World, name: str, newer: Mapping[str, Plan]) -> None:
    """Follows the flows of one of the `newer` plans, which stand in for any loaded ones of their names."""
    paths = [([name], newer[name])]
    seen = set()
    for path, caller in paths:
        for node in caller.flows:
            called = node.own["progname"].parsed.value
            if called == name:
                raise Refusal(f"plan {name} would call itself: {' calls '.join([*path, name])}; remove one <flow>")
            if called not in seen and (called in newer or (called in world.loaded and world.loaded[called].loaded)):
                seen.add(called)
                paths.append(([*path, called], newer.get(called) or world.plan(called)))


def crowded_queue(world: World, plan: Plan) -> str | None:
    """A queue that the plan names and that has reached its `limit` of waiting jobs."""
    for node in plan.placements:
        name = setting.parsed.value if node.kind is Kind.JOB and (setting := node.setting("queue")) else None
        if name and name in world.site.queues and is_crowded(world, name):
            return str(name)
    return None


def is_crowded(world: World, queue: str) -> bool:
    limit = world.site.queues[queue].limit
    return limit is not None and world.dispatcher.depth[queue] >= limit
