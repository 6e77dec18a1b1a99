"""Which runs of a producer a waitfor requires, and what a run of it has to show for one node."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from itertools import islice, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from wloadctl.contract.states import PASSED, RUN_ACTIVE, RUN_PASSED, CaveatKind, State
from wloadctl.engine.nodes.handlers import is_handler
from wloadctl.engine.partition import Partition
from wloadctl.engine.records import NodeRecord, Required
from wloadctl.engine.triggers.due_times import DueTimes
from wloadctl.engine.triggers.timetable import TICK
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.node import Node
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.times import DAY, midnight, rundate_at, rundate_of

MOST_DAYS, MOST_DUE_TIMES = 3660, 50_000
_LONGEST_BREAK = 366 * DAY  # after a range, within which the due time that closes it is looked for
_CLOCK_CHANGE = 3600


class Range(NamedTuple):
    """What a consumer asks for. Each end is one of its run dates, or a time, and is included."""

    first: str | float
    last: str | float
    zone: ZoneInfo
    due: float  # the consumer's own, or when it was triggered
    rundate: str | None = None  # if the range is just the consumer's window, the date that stands for it

    @property
    def dates(self) -> tuple[str, str]:
        """The run dates that it asks of a producer which is due at most once a day."""
        if self.rundate:
            return self.rundate, self.rundate
        first = self.first if isinstance(self.first, str) else rundate_at(self.first, self.zone)
        return first, self.last if isinstance(self.last, str) else max(first, rundate_at(self.last - TICK, self.zone))

    def times(self, dateoffset: int) -> tuple[float, float]:
        """Its ends for an intraday producer. A date reaches to the midnight that closes it."""
        start = midnight(self.first, self.zone, -dateoffset) if isinstance(self.first, str) else self.first
        return start, midnight(self.last, self.zone, 1 - dateoffset) if isinstance(self.last, str) else self.last


def required_runs(due_times: DueTimes, asked: Range, name: str) -> list[Required]:
    """Lists in order what a range requires of the producer of that name. Refuses one that is past a limit."""
    (first, last), (start, end) = asked.dates, asked.times(due_times.present.dateoffset)
    if last >= first and end < start:
        raise Refusal("its <to> is before its <from>, which is no range; set both")
    runs = [each for day in days(first, last) for each in due_times.required_for_date(day)]
    runs += islice(due_times.required_between(start, end), MOST_DUE_TIMES + 1)
    if len(runs) > MOST_DUE_TIMES:
        raise Refusal(f"{name} has more than {MOST_DUE_TIMES:,} due times in that range; narrow it")
    if not any(each.period.intraday_due == end for each in runs):  # then the next one's window holds the rest
        latest = min(asked.due, end + _LONGEST_BREAK)
        if isinstance(asked.last, str) and (asked.due >= end or due_times.plan.reads_its_window):
            latest = max(latest, _latest_at_its_pace(runs, end))
        runs += islice(due_times.required_between(end, latest), 1)
    return sorted(runs, key=lambda each: each.period.order)


def _latest_at_its_pace(runs: list[Required], end: float) -> float:
    """When a producer is next due at the latest, if it goes on as in the day before `end`, with no night's rest."""
    dues = [due for each in runs if (due := each.period.intraday_due) and due >= end - DAY]
    return max((dues[-1] + later - due + _CLOCK_CHANGE for due, later in pairwise(dues)), default=0)


def is_ever_due(due_times: DueTimes, asked: Range) -> bool:
    """Whether the producer's schedule falls in the range, if only on days that are ruled out."""
    return due_times.falls_in(days(*asked.dates), *asked.times(due_times.present.dateoffset))


def days(first: str, last: str) -> list[str]:
    """The run dates of a range. Refuses one that is turned round, or too long."""
    start = date.fromisoformat(first)
    if (count := (date.fromisoformat(last) - start).days + 1) < 1:
        raise Refusal(f"{first} to {last} is no range; give both its first date and its last")
    if count > MOST_DAYS:
        raise Refusal(f"a range covers at most {MOST_DAYS:,} days, and {first} to {last} is more; narrow it")
    return [rundate_of(start + timedelta(each)) for each in range(count)]


def result_of(world: World, partition: Partition, name: str | None) -> State | None:
    """How a partition, or one node of it, lets a waitfor end: `succeeded` or `warning`. With None it has not passed."""
    if name is None or partition.has(CaveatKind.RECALLED):
        return State.SUCCEEDED if partition.has_passed else None
    if partition.run in world.runs or partition.run_state in RUN_ACTIVE:
        run = world.find_if_kept(partition.run)
        return _result_of_node(run.tree.by_name.get(name), run.__getitem__, partition) if run else None
    try:
        node = world.history.plan(partition.source).tree.by_name.get(name)
    except UnreadablePlan:
        return None
    odd, plain = world.history.odd_nodes(partition), NodeRecord(partition.run, name, State.SUCCEEDED, cycle=1)
    return _result_of_node(node, lambda each: odd.get(each.name, plain), partition)


def _result_of_node(node: Node | None, record_of: Callable[[Node], NodeRecord], partition: Partition) -> State | None:
    if not node or any(record_of(each).state not in PASSED for each in deciding(node)):
        return None
    own, around = record_of(node), [record_of(each) for each in node.lineage()]
    if any(each.behind for each in around):
        return State.WARNING if partition.run_state in RUN_PASSED else None
    was_passed_over = own.state is State.SKIPPED and any(
        (each.state is State.SKIPPED and each.warned) or (each.state is State.WARNING and not each.cycle)
        for each in around
    )
    return State.WARNING if own.state in (State.WARNING, State.FORCED) or was_passed_over else State.SUCCEEDED


def deciding(node: Node) -> Iterator[Node]:
    """The nodes that must have passed for this one to count: itself, a loop around it, and a try that it handles."""
    for each in node.lineage():
        if each is node or each.repeats:
            yield each
        if each.parent and is_handler(each):
            yield each.parent
