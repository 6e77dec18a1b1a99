"""A plan's due times over its whole life, each by the timetable that was in force then.

The first timetable also holds for all time before it was loaded.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from wloadctl.engine.records import WHOLE_PLAN, LoadedPlan, Period, Required
from wloadctl.engine.run import Run
from wloadctl.engine.site import Site
from wloadctl.engine.triggers.timetable import TICK, Timetable
from wloadctl.engine.world import World
from wloadctl.plan.plan import Plan

_FURTHEST = 9 * 366 * 86400  # far enough for a plan that is due on 29 February


class _Era(NamedTuple):
    since: float
    until: float
    timetable: Timetable


class DueTimes:
    def __init__(self, site: Site, plan: Plan, entry: LoadedPlan | None) -> None:
        self.plan, self.present = plan, Timetable.of(site, plan, entry)
        earlier = entry.timetables if entry else []
        timetables = [*(Timetable.from_json(site, each) for each in earlier), self.present]
        bounds = pairwise([-math.inf, *(each["until"] for each in earlier), math.inf])
        self._eras = [_Era(*span, timetable) for span, timetable in zip(bounds, timetables, strict=True)]

    @cached_property
    def is_once_a_day(self) -> bool:
        """Whether it has always been."""
        return all(era.timetable.is_once_a_day for era in self._eras)

    @cached_property
    def signature(self) -> str:
        """Is the same for plans that have the same due times."""
        return repr([(era.until, era.timetable.to_json()) for era in self._eras])

    def in_force(self, moment: float) -> Timetable:
        return next(era.timetable for era in self._eras if moment <= era.until)

    def is_due_at(self, moment: float) -> bool:
        return self.in_force(moment).next_after(moment - TICK) == moment

    def _eras_on(self, rundate: str) -> Iterator[tuple[Timetable, float | None]]:
        """Each timetable that is due on that date with its first due time, which is None if it goes by no clock."""
        for since, until, timetable in self._eras:
            start, end = timetable.start_of(rundate) - TICK, timetable.start_of(rundate, 1) - TICK
            if since < end and start <= until:
                due = timetable.next_after(max(start, since))
                if not timetable.timed or (due is not None and due <= min(end, until)):
                    yield timetable, due

    def first_on(self, rundate: str) -> float | None:
        return next((due for _, due in self._eras_on(rundate) if due), None) or self.present.first_on(rundate)

    def required_for_date(self, rundate: str) -> list[Required]:
        """The run that is required for a date as a whole, if any. A date that an edit dropped is still required."""
        for timetable, due in self._eras_on(rundate):
            if not timetable.rules_out(rundate):
                return [] if due and timetable.is_intraday else [Required(Period(rundate), due)]
        for old, new in pairwise(self._eras):
            was, now = old.timetable.first_on(rundate), new.timetable.first_on(rundate)
            if was and now and now <= old.until < was and not new.timetable.rules_out(rundate):
                return [Required(Period(rundate), now)]
        return []

    def required_between(self, start: float, end: float) -> Iterator[Required]:
        """The runs that are required for the due times of intraday timetables, ends included, in order."""
        for since, until, timetable in self._eras:
            after, wanted = max(start - TICK / 2, since), None
            while timetable.is_intraday and (due := timetable.next_after(after)) and due <= min(end, until):
                after, rundate = due, timetable.rundate(due)
                if rundate == wanted or not timetable.rules_out(rundate):
                    wanted = rundate
                    yield Required(Period(rundate, due), due)
                else:
                    after = timetable.start_of(rundate, 1) - TICK

    def required_on(self, rundate: str) -> Iterator[Required]:
        """All the runs that are required for one of the plan's own run dates."""
        yield from self.required_for_date(rundate)
        yield from self.required_between(self.present.start_of(rundate), self.present.start_of(rundate, 1) - TICK)

    def coming(self, entry: LoadedPlan) -> Iterator[float]:
        """The due times that will start a run, from the next on. After that one, only the clock's can be known."""
        timetable, due = self.present, entry.next_at
        if entry.disabled.get(WHOLE_PLAN, "") is None:
            return
        while due and due < (entry.next_at or 0) + _FURTHEST:
            if timetable.rules_out(rundate := timetable.rundate(due)):
                due = timetable.next_after(timetable.start_of(rundate, 1) - TICK)
            else:
                yield due
                due = timetable.next_after(due)

    def is_before(self, required: Required, moment: float | None) -> bool:
        """Whether the run was due before that time. One that goes by no clock is due from the start of its date."""
        return moment is not None and (required.due or self.present.start_of(required.period.rundate)) < moment

    def falls_in(self, dates: Iterable[str], start: float, end: float) -> bool:
        """Whether the schedule has one of these dates, or if it is intraday a time in this span, ruled out or not."""
        timetable = self.in_force(end)
        if timetable.timed and timetable.is_intraday:
            return (timetable.next_after(start - TICK / 2) or math.inf) <= end
        return any(next(self._eras_on(rundate), None) for rundate in dates)

    def before(self, moment: float) -> float | None:
        """The last earlier due time by the clock that was to get a run."""
        for since, until, timetable in reversed(self._eras):
            end = min(moment, until + TICK)
            if end <= since:
                continue
            if not timetable.timed:
                return None
            while due := timetable.last_before(end, max(since, moment - _FURTHEST, 0)):
                rundate = timetable.rundate(due)
                if not timetable.rules_out(rundate):
                    is_edited = timetable.is_once_a_day and len(self._eras) > 1  # so its due time may be a duplicate
                    required = self.required_on(rundate) if is_edited else ()
                    return max((each.due for each in required if each.due), default=due)
                end = timetable.start_of(rundate)
        return None


def due_times_of(world: World, run: Run) -> DueTimes:
    entry = world.entry_of(run.record)
    is_current = entry is not None and entry.loaded and not entry.problem
    return DueTimes(world.site, world.plan(run.record.plan) if is_current else run.plan, entry)


def previous_duetime(world: World, run: Run) -> float:
    """Where a run's window begins.

    If the clock does not make the plan due, that is the due time of its run before, and for a run that stands for a
    whole date, or the very first, the start of the nearest earlier date that is not ruled out.
    """
    record = run.record
    if record.previous_duetime is not None:
        return record.previous_duetime
    due_times = due_times_of(world, run)
    timetable = due_times.in_force(record.duetime)
    if found := due_times.before(record.duetime):
        return found
    is_whole_date = record.duetime == timetable.start_of(record.rundate)
    if not is_whole_date and (found := world.history.last_duetime(record.plan, record.duetime)):
        return found
    starts = (timetable.start_of(record.rundate, -count) for count in range(1, 367))
    wanted = (start for start in starts if not timetable.rules_out(timetable.rundate(start)))
    return next(wanted, timetable.start_of(record.rundate, -1))
