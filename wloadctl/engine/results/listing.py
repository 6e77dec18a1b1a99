"""A plan's partitions over a range of dates, with those that were due and never ran. It needs no engine."""

from collections.abc import Iterator

from wloadctl.engine.partition import Partition, Span
from wloadctl.engine.records import Period
from wloadctl.engine.results.requirements import days
from wloadctl.engine.site import History
from wloadctl.engine.triggers.due_times import DueTimes


def list_partitions(
    history: History, plan: str, due_times: DueTimes, first: str, last: str, now: float
) -> Iterator[tuple[Period, Partition | None]]:
    """Yields each period with its partition, oldest first. One that is missing has None."""
    for rundate in days(first, last):
        found = history.partitions(plan, Span.of(rundate))
        present = {key for each in found for key in (each.period, rundate)}
        due = (each for each in due_times.required_on(rundate) if each.due and each.due <= now)
        listed: list[tuple[Period, Partition | None]] = [(each.period, each) for each in found]
        listed += ((each.period, None) for each in due if each.when not in present)
        yield from sorted(listed, key=lambda each: each[0].order)
