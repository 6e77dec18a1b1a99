"""A plan's due times over its whole life, each by the timetable that was in force then.

The first timetable also holds for all time before it was loaded.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from wloadctl.contract.states import Trigger
from wloadctl.engine.records import LoadedPlan
from wloadctl.engine.run import Run
from wloadctl.engine.site import Site
from wloadctl.engine.triggers.timetable import TICK, Timetable
from wloadctl.engine.world import World
from wloadctl.plan.plan import Plan

_FURTHEST_BACK = 9 * 366 * 86400  # far enough for a plan that is due on 29 February


class _Era(NamedTuple):
    since: float
    until: float
    timetable: Timetable


class Owed(NamedTuple):
    """One run that a plan owes."""

    rundate: str
    due: float | None  # None if the clock does not make the plan due
    slot: float  # its due time, or 0 if any run for the date will do


class DueTimes:
    def __init__(self, site: Site, plan: Plan, entry: LoadedPlan | None) -> None:
        self.present = Timetable.of(site, plan, entry)
        earlier = entry.timetables if entry else []
        timetables = [*(Timetable.from_json(site, each) for each in earlier), self.present]
        bounds = pairwise([-math.inf, *(each["until"] for each in earlier), math.inf])
        self._eras = [_Era(*span, timetable) for span, timetable in zip(bounds, timetables, strict=True)]

    def in_force(self, moment: float) -> Timetable:
        return next(era.timetable for era in self._eras if moment <= era.until)

    def is_due_at(self, moment: float) -> bool:
        return self.in_force(moment).next_after(moment - TICK) == moment

    def _on(self, rundate: str) -> Iterator[tuple[Timetable, float | None]]:
        """Each due time on that date with its timetable. One that does not go by the clock comes once, with None."""
        for since, until, timetable in self._eras:
            start, end = timetable.start_of(rundate) - TICK, timetable.start_of(rundate, 1) - TICK
            if end <= since or until < start:
                continue
            if not timetable.timed:
                yield timetable, None
            due = timetable.next_after(max(start, since))
            while due is not None and due <= min(end, until):
                yield timetable, due
                due = timetable.next_after(due)

    def first_on(self, rundate: str) -> float | None:
        return next((due for _, due in self._on(rundate) if due), None) or self.present.first_on(rundate)

    def owed(self, rundate: str) -> Iterator[Owed]:
        """The runs that are owed for a date, in order. A date that an edit of the schedule dropped is still owed."""
        is_owed = False
        is_ruled_out: dict[int, bool] = {}
        for timetable, due in self._on(rundate):
            if id(timetable) not in is_ruled_out:
                is_ruled_out[id(timetable)] = timetable.rules_out(rundate) is not None
            slot = due if due and timetable.is_intraday else 0.0
            if not is_ruled_out[id(timetable)] and (slot or not is_owed):
                is_owed = True
                yield Owed(rundate, due, slot)
        for old, new in () if is_owed else pairwise(self._eras):
            was, now = old.timetable.first_on(rundate), new.timetable.first_on(rundate)
            if was and now and now <= old.until < was and not new.timetable.rules_out(rundate):
                yield Owed(rundate, now, 0.0)
                return

    def before(self, moment: float) -> float | None:
        """The last earlier due time by the clock that was to get a run."""
        for since, until, timetable in reversed(self._eras):
            end = min(moment, until + TICK)
            if end <= since:
                continue
            if not timetable.timed:
                return None
            while due := timetable.last_before(end, max(since, moment - _FURTHEST_BACK, 0)):
                rundate = timetable.rundate(due)
                if not timetable.rules_out(rundate):
                    is_edited = timetable.is_once_a_day and len(self._eras) > 1  # so its due time may be a duplicate
                    owed = (each.due for each in self.owed(rundate) if each.due) if is_edited else ()
                    return max(owed, default=due)
                end = timetable.start_of(rundate)
        return None


def of_run(world: World, run: Run) -> DueTimes:
    entry = None if run.record.trigger is Trigger.AD_HOC else world.loaded.get(run.record.plan)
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
    due_times = of_run(world, run)
    timetable = due_times.in_force(record.duetime)
    if found := due_times.before(record.duetime):
        return found
    is_whole_date = record.duetime == timetable.start_of(record.rundate)
    if not is_whole_date and (found := world.history.last_duetime(record.plan, record.duetime)):
        return found
    starts = (timetable.start_of(record.rundate, -count) for count in range(1, 367))
    wanted = (start for start in starts if not timetable.rules_out(timetable.rundate(start)))
    return next(wanted, timetable.start_of(record.rundate, -1))
