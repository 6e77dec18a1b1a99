"""What is settled before a run's first job starts: its variables, its shape, and that the site has all it names."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from wloadctl.engine.approvals.outstanding import ways_round
from wloadctl.engine.nodes.kind import kind_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.triggers.timetable import Timetable
from wloadctl.engine.world import World
from wloadctl.errors import Refusal, suggest
from wloadctl.plan import attributes as attr
from wloadctl.plan.host_paths import CODE
from wloadctl.plan.plan import BUILT_IN, Plan, Shape
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.plan.reader import reread_plan
from wloadctl.plan.tags import Kind


def stored_variables(world: World, name: str) -> Mapping[str, str]:
    return world.loaded[name].variables if name in world.loaded else {}


def default_variables(world: World, name: str, plan: Plan) -> dict[str, str]:
    """The variables of a run that is given none."""
    return {**world.site.variables, **plan.options.variables, **stored_variables(world, name)}


def prepare(world: World, record: RunRecord, plan: Plan) -> Run:
    """Returns a copy of the run as it would start now. It changes nothing, and refuses with every problem at once."""
    if plan.problem:
        raise Refusal(plan.problem)
    draft = with_variables(world, record, plan)
    problems = list(_missing_variables(draft))
    problems += _flaws(draft)
    if plan.options.code and CODE in record.given:
        problems.append(
            f"{plan.source.path}:1: $(code) is the copy of <code>, so the run cannot be given it; leave it out"
        )
    if not problems:
        problems += _give_shape(world, draft) or _flaws(draft)
    if record.only and not problems:
        for name in record.only:
            draft.node(name)
    problems += () if problems else ways_round(world, draft)
    problems += _lacking_at_site(world, record, plan)
    try:
        Timetable.of(world.site, plan, None).passes_dueif(record.rundate)
    except Refusal as problem:
        problems.append(f"{plan.source.path}:1: dueif cannot be evaluated: {problem}")
    unplaced = (node for kind in Kind if kind not in attr.HOSTED for node in draft.plan.of_kind(kind))
    for node in (*draft.plan.placements, *unplaced):
        scope = NodeScope(world, draft, node)
        problems += [f"{node.place}: {problem}" for problem in kind_of(scope.node).check(scope)]
    if problems:
        raise Refusal("\n".join(dict.fromkeys(problems)))
    return draft


def shape_of(world: World, record: RunRecord, plan: Plan) -> Shape:
    """The shape that the run would be given now, as far as it can be worked out."""
    draft = with_variables(world, record, plan)
    _give_shape(world, draft)
    return draft.record.shape


def with_variables(world: World, record: RunRecord, plan: Plan) -> Run:
    """A copy of the run with the variables that it would start with."""
    stored = stored_variables(world, record.plan)
    variables = {**default_variables(world, record.plan, plan), **record.given, **record.variables}
    baseline = {name: stored.get(name) for name in (*plan.options.variables, *stored) if name not in record.given}
    return Run(replace(record, variables=variables, stored_baseline=baseline | record.stored_baseline), plan)


def _missing_variables(draft: Run) -> Iterator[str]:
    plan, variables = draft.plan, draft.record.variables
    for name, place in plan.open_variables.items():
        if name in variables:
            continue
        if (unseen := plan.unseen_changes.get(name)) and not unseen.for_the_run:
            yield f"{unseen.reader.place}: {unseen.told(name)}"
        else:
            hint = suggest(name.lower(), BUILT_IN) or suggest(name, variables)
            when = " when the run starts" if name in plan.changed_variables else ""
            yield (
                f"{place}: nothing gives the variable {name} a value{when}; pass --var {name}=VALUE or add a <var>, "
                f"or write $$({name}) if you mean the shell's{hint}"
            )


def _flaws(draft: Run) -> list[str]:
    return [f"{node.place}: {problem}" for node, problem in draft.plan.flaws(draft.record.stored_baseline)]


def _give_shape(world: World, draft: Run) -> list[str]:
    """Reads the plan again with the attributes that shape it resolved. A run keeps a shape that it already has."""
    plan, earlier = draft.plan, draft.record.shape
    shape: dict[str, dict[str, str]] = {}
    problems = []
    for node, setting in plan.unshaped:
        assert setting.parsed.template
        name = setting.attribute.name
        try:
            text = setting.parsed.template.render(NodeScope(world, draft, node)).strip()
        except Refusal as problem:
            problems.append(f"{node.place}: {problem}")
        else:
            shape.setdefault(node.name, {})[name] = earlier.get(node.name, {}).get(name, text)
    draft.record.shape = shape
    if shape and not problems:
        key = plan, json.dumps(shape)
        if key not in world.shaped:
            world.shaped[key] = reread_plan(plan.source, shape)
        draft.take_plan(world.shaped[key])
    return problems


def _lacking_at_site(world: World, record: RunRecord, plan: Plan) -> Iterator[str]:
    site = world.site
    look_ups = [(place, site.calendars.check, name) for name, place in plan.all_calendars.items()]
    look_ups += [(place, site.check_channel, name) for name, place in plan.channels.items()]
    check_secret = partial(site.check_secret, plan=record.loaded_plan)
    look_ups += [(place, check_secret, name) for name, place in plan.secrets.items()]
    for place, look_up, name in look_ups:
        try:
            look_up(name)
        except Refusal as problem:
            yield f"{place}: {problem}"


def refuse_recursion(world: World, name: str, newer: Mapping[str, Plan]) -> None:
    """Follows the flows of one of the `newer` plans, which stand in for any loaded ones of their names."""
    paths = [([name], newer[name])]
    seen = set()
    for path, caller in paths:
        for called in caller.called_plans:
            if called == name:
                raise Refusal(f"plan {name} would call itself: {' calls '.join([*path, name])}; remove one <flow>")
            if called not in seen and (called in newer or world.is_loaded(called)):
                seen.add(called)
                with suppress(UnreadablePlan):  # it calls nothing
                    paths.append(([*path, called], newer.get(called) or world.plan(called)))


def crowded_queue(world: World, record: RunRecord, plan: Plan) -> str | None:
    """A queue that the run would use and that has reached its `limit` of waiting jobs."""
    if not (crowded := [name for name in world.site.queues if is_crowded(world, name)]):
        return None
    draft = with_variables(world, record, plan)
    for node in plan.placements:
        with suppress(Refusal):  # its queue is not known yet, or the run fails at its start and says why
            if node.is_job and (name := NodeScope(world, draft, node)[attr.QUEUE]) in crowded:
                return name
    return None


def is_crowded(world: World, queue: str) -> bool:
    limit = world.site.queues[queue].limit
    return limit is not None and world.dispatcher.depth[queue] >= limit
