"""The record of deadlines: one entry for each partition and node. Entries outlast the runs that they tell of."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from wloadctl.engine.records import DeadlineRecord, Period, RunRecord
from wloadctl.engine.world import World


def of_period(world: World, plan: str, period: Period) -> dict[str, list[DeadlineRecord]]:
    """By node, the entries of a period's partitions."""
    stored = {each.key: each for each in world.history.deadlines(plan, period)}
    found: dict[str, list[DeadlineRecord]] = {}
    for entry in (stored | world.changes.deadlines.get((plan, period), {})).values():
        found.setdefault(entry.node, []).append(entry)
    return found


def of_run(entries: Sequence[DeadlineRecord], record: RunRecord) -> DeadlineRecord | None:
    """Picks the entry of the run's partition, or else that of a run or a due time whose place it takes."""
    tests: list[Callable[[DeadlineRecord], bool]] = [
        lambda each: record.number in (each.run, each.first_run),
        lambda each: each.parameters == record.parameters,
        lambda each: each.run is None or each.run in (record.replaces or ()),
    ]
    return next((each for is_meant in tests for each in entries if is_meant(each)), None)


def put(world: World, entry: DeadlineRecord) -> None:
    world.changes.deadlines.setdefault((entry.plan, entry.period), {})[entry.key] = entry


def note_run(world: World, entry: DeadlineRecord, record: RunRecord, deadline: float, passed_at: float | None) -> None:
    """Brings an entry that has not been judged up to date with a run of its partition."""
    news = replace(entry, deadline=deadline, passed_at=passed_at)
    if record.is_current or passed_at or entry.run is None:
        news = replace(
            news, run=record.number, first_run=entry.first_run or record.number, parameters=record.parameters
        )
    if news != entry:
        put(world, replace(news, cause=None))
