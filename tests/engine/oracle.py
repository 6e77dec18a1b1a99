"""A slow, plain account of which run counts and what a consumer is owed. It imports nothing of the product.

It is told only what happened: that a run was queued, that a job began and ended, and how a run ended.
"""

from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

PASSED = ("succeeded", "warning")


class Clock(NamedTuple):
    """When a plan is due: at these hours of its zone. With none it has no schedule."""

    zone: str
    hours: tuple[int, ...]

    @property
    def is_intraday(self):
        return len(self.hours) > 1

    def midnight(self, day):
        return datetime.combine(day, time(), ZoneInfo(self.zone)).timestamp()

    def day_of(self, moment):
        return datetime.fromtimestamp(moment, ZoneInfo(self.zone)).date()

    def due_between(self, start, end):
        """Asks each quarter of an hour, ends included."""
        return [each for each in range(-int(-start // 900) * 900, int(end) + 1, 900) if _is_due(self, each)]


@cache
def _is_due(clock, moment):
    local = datetime.fromtimestamp(moment, ZoneInfo(clock.zone))
    return local.minute == 0 and local.hour in clock.hours


def owed(producer, consumer, run, days):
    """The periods that a run's gate asks for: each a day, and a due time or None. `days` is None for the default."""
    dates = [run.day + timedelta(each) for each in range(days[0], days[1] + 1)] if days else [run.day]
    if not producer.is_intraday:
        return [(day, None) for day in dates]
    if days is None and run.hour:
        start, end = consumer.due_between(run.hour - 2 * 86400, run.hour - 1)[-1] + 1, run.hour
    else:
        start, end = consumer.midnight(dates[0]), consumer.midnight(dates[-1] + timedelta(1))
    times = producer.due_between(start, end)
    closing = producer.due_between(end, end + 2 * 86400)[0]
    last_day = [each for each in times if each >= end - 86400]
    steps = [b - a for a, b in pairwise(last_day)] if run.due >= end and not (days is None and run.hour) else []
    keeps_pace = any(closing - last_day[-1] <= step + 3600 for step in steps)
    if closing not in times and (closing <= run.due or keeps_pace):
        times.append(closing)
    return [(producer.day_of(each), each) for each in times]


@dataclass
class RunFacts:
    number: int
    plan: str
    day: date
    hour: float | None
    parameters: tuple
    counts: bool
    parent: int | None
    due: float  # when it was due, or triggered if its plan has no schedule
    state: str = "queued"
    is_acknowledged: bool = False
    jobs: dict = field(default_factory=dict)  # by name, each start and end

    @property
    def partition(self):
        return self.plan, self.day, self.hour, self.parameters

    @property
    def verdict(self):
        if self.state in PASSED:
            return "passed"
        if self.state in ("queued", "running"):
            return "running"
        return "waived" if self.state == "cancelled" or self.is_acknowledged else "failed"


class Oracle:
    def __init__(self):
        self.runs = {}
        self.backfills = {}  # the numbers of each one's runs
        self.first_passes = {}  # by partition, when the job with a deadline first did
        self.asked_for = set()  # the partitions that have had a run by hand
        self._passed = set()  # the runs that ever have
        self._claims = {}  # by partition: each time that a run was created or reopened, and whether it then began

    def claim(self, number):
        run = self.runs[number]
        if run.counts and self.current(run.partition) is not run:
            self._claims.setdefault(run.partition, []).append([number, False])

    def began(self, number):
        while number:
            run = self.runs[number]
            for claim in self._claims.get(run.partition, ()):
                claim[1] |= claim[0] == number
            number = run.parent if run.parent and self.runs[run.parent].state == "running" else None

    def moved(self, number, state):
        run = self.runs[number]
        if state == "queued" and run.verdict != "running":
            run.is_acknowledged = False
            self.claim(number)
        run.state = state
        if state in PASSED:
            self.began(number)
            self._passed.add(number)
        if state == "cancelled" and (claims := self._claims.get(run.partition)):
            claims[1:] = [claim for claim in claims[1:] if claim != [number, False]]

    def passed_deadline(self, number, moment):
        if self.runs[number].counts:
            self.first_passes.setdefault(self.runs[number].partition, moment)

    def has_done(self, backfill):
        """Whether each run of a backfill has passed, or else a later one for the same partition has."""
        passed = [self.runs[number] for number in self._passed if self.runs[number].counts]
        runs = (self.runs[number] for number in self.backfills[backfill])
        return all(any(it.partition == run.partition and it.number >= run.number for it in passed) for run in runs)

    def current(self, partition):
        claims = self._claims.get(partition)
        return self.runs[claims[-1][0]] if claims else None

    def all_current(self):
        return [self.current(partition) for partition in self._claims]

    def of_period(self, plan, day, hour):
        return [run for run in self.all_current() if (run.plan, run.day) == (plan, day) and hour in (None, run.hour)]

    def has_passed(self, plan, day, hour, is_done=lambda run: run.verdict == "passed"):
        runs = self.of_period(plan, day, hour)
        return any(map(is_done, runs)) and all(is_done(run) or run.verdict == "waived" for run in runs)

    def period_before(self, run):
        periods = {(each.day, each.hour or 0) for each in self.all_current() if each.plan == run.plan}
        day, hour = max((each for each in periods if each < (run.day, run.hour or 0)), default=(None, None))
        return (day, hour or None) if day else None
