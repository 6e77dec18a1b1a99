"""Makes a backfill. It drafts all the runs, refuses if need be, and only then creates them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from wloadctl.contract.states import PartitionState
from wloadctl.engine.backfills import consumers, drafts
from wloadctl.engine.backfills.drafts import Draft
from wloadctl.engine.backfills.ranges import Range, refuse_too_many
from wloadctl.engine.records import BackfillRecord, Required
from wloadctl.engine.results import partitions
from wloadctl.engine.run import Run
from wloadctl.engine.runs import preflight
from wloadctl.engine.triggers import requests
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.plan import Plan


@dataclass(frozen=True)
class Choices:
    variables: Mapping[str, str] = field(default_factory=dict)
    part: requests.Part | None = None
    parallel: int | None = None
    newest_first: bool = False
    missing: bool = False
    across_plans: bool = False
    max_failures: int | None = None
    within: frozenset[str] | None = None  # the only plans that it may reach


class Made(NamedTuple):
    run: Run
    repeats: bool  # a partition that had passed


def create(world: World, name: str, span: Range, choices: Choices) -> list[Made]:
    plan = world.plan(name)
    _refuse_bad(name, plan, choices)
    found = [draft for required in span.required for draft in _drafts_for(world, name, required, choices)]
    refuse_too_many(len(found))
    if choices.across_plans:
        found = consumers.with_consumers(world, found, choices.within)
    if not found:
        return []
    plans = list(dict.fromkeys(each.record.plan for each in found))
    found.sort(key=lambda each: each.record.period.order, reverse=choices.newest_first)
    found.sort(key=lambda each: plans.index(each.record.plan))
    for draft in found:
        requests.limited_to(choices.part, draft.record)
    for draft in {each.record.plan: each for each in reversed(found)}.values():
        preflight.prepare(world, draft.record, world.plan(draft.record.plan))

    world.last_backfill += 1
    backfill = BackfillRecord(world.last_backfill, name, span.first, span.last, world.now, len(found))
    backfill.parallel, backfill.max_failures = choices.parallel, choices.max_failures
    backfill.channels = list(plan.options.notify) if plan.options.notify else None
    world.backfills[backfill.number] = world.edit_backfill(backfill)
    for number, draft in enumerate(found, world.last_number + 1):
        draft.record.number, draft.record.backfill, draft.record.backfilling = number, backfill.number, True
    return [_made(world, draft) for draft in found]


def _refuse_bad(name: str, plan: Plan, choices: Choices) -> None:
    for flag, is_given in (("--parallel", choices.parallel), ("--newest-first", choices.newest_first)):
        if is_given and plan.options.afterprevious:
            raise Refusal(f"plan {name} has afterprevious, so each run follows the one before; leave out {flag}")
    if choices.part and choices.across_plans:
        raise Refusal("other plans do not wait for a partial run; leave out --only, or --across-plans")


def _drafts_for(world: World, name: str, required: Required, choices: Choices) -> Iterator[Draft]:
    """Drafts the runs for one due time. With `missing` and no variables, each of its partitions may need one."""
    record = drafts.for_period(world, name, required.period, required.due, choices.variables)
    own = partitions.of_run(world, record)
    if not choices.missing:
        yield Draft(record, own)
        return
    there = list(filter(None, [own])) if choices.variables else partitions.current(world, name, required.when)
    if not there:
        yield Draft(record, None)
    for partition in partitions.lacking(there, lambda each: each.state is PartitionState.PASSED):
        if partition.has_ended:
            yield drafts.again(world, partition)


def _made(world: World, draft: Draft) -> Made:
    record = draft.record
    record.follows = sorted(each.record.number for each in draft.follows) or None
    repeats = draft.partition is not None and draft.partition.state is PartitionState.PASSED
    return Made(requests.create(world, record, world.plan(record.plan), draft.replacing), repeats)
