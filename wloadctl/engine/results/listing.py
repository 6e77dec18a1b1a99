"""A plan's partitions over a range of dates, with those that were due and never ran. It needs no engine."""

from collections.abc import Iterable, Iterator

from wloadctl.engine.partition import Partition, Span
from wloadctl.engine.records import Period, Required
from wloadctl.engine.results.requirements import days
from wloadctl.engine.site import History
from wloadctl.engine.triggers.due_times import DueTimes


def list_partitions(
    history: History, plan: str, due_times: DueTimes, first: str, last: str, now: float
) -> Iterator[tuple[Period, Partition | None]]:
    """Yields each period with its partition, oldest first. One that is missing has None."""
    for rundate in days(first, last):
        found = history.partitions(plan, Span.of(rundate))
        lacking = lacking_among(due_times.required_on(rundate), (each.period for each in found))
        listed: list[tuple[Period, Partition | None]] = [(each.period, each) for each in found]
        listed += ((period, None) for period, due in lacking if due <= now)
        yield from sorted(listed, key=lambda each: each[0].order)


def lacking_among(required: Iterable[Required], periods: Iterable[Period]) -> Iterator[tuple[Period, float]]:
    """Yields each period that the clock makes due and that is not among these, with its due time."""
    present = {key for each in periods for key in (each, each.rundate)}
    return ((each.period, each.due) for each in required if each.due and each.when not in present)
