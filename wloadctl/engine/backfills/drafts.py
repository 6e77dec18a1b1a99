"""The runs that a backfill is to have, before any of them exists."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wloadctl.contract.states import Trigger
from wloadctl.engine.partition import Partition
from wloadctl.engine.records import Period, RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle
from wloadctl.engine.triggers import requests
from wloadctl.engine.world import World


@dataclass(eq=False)
class Draft:
    record: RunRecord
    partition: Partition | None  # that it does again
    replacing: Run | None = None  # that partition's run, if the new one has other parameters
    follows: dict["Draft", None] = field(default_factory=dict)


def for_period(world: World, name: str, period: Period, due: float | None, given: Mapping[str, str]) -> RunRecord:
    record = lifecycle.draft(world, name, world.plan(name), Trigger.BACKFILL, world.now, period.rundate, due)
    record.given, record.parameters = dict(given), dict(given) or None
    return record


def again(world: World, partition: Partition) -> Draft:
    """Drafts a run that does a partition's work again, with the values and the window that its last run had."""
    period, old = partition.period, world.find_if_kept(partition.run)
    moved_on = old.record.moved_on_from if old else None  # such as a business date
    record = for_period(
        world, partition.plan, period, period.intraday_due, {**(moved_on or {}), **partition.parameters}
    )
    record.intraday = period.intraday_due is not None
    if old:
        requests.take_over(record, old)
    return Draft(record, partition, old if record.given != partition.parameters else None)
