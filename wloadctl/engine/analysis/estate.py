"""A simulation of some plans together over a span of time, in which nothing has run before."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import partial

from wloadctl.agents.interface import Signature
from wloadctl.engine.analysis.deliveries import found_by
from wloadctl.engine.analysis.scenario import Moment, Scenario, time_of
from wloadctl.engine.analysis.simulation import Simulation
from wloadctl.engine.changes import Changes
from wloadctl.engine.commands import FilesSeen
from wloadctl.engine.engine import Snapshot
from wloadctl.engine.records import DeadlineRecord, Fire
from wloadctl.engine.site import History, Site
from wloadctl.engine.triggers.arrivals import watch_of
from wloadctl.engine.triggers.timetable import TICK, Timetable
from wloadctl.plan.plan import Plan
from wloadctl.times import DAY, midnight, rundate_at

OVERRUN = 7 * DAY  # for which the schedules go on after the span, while one of its runs has not ended
MOST_RUNS = 100_000


class EstateSimulation(Simulation):
    most_runs = MOST_RUNS

    def __init__(
        self,
        site: Site,
        past: History,
        snapshot: Snapshot,
        plans: Mapping[str, Plan],
        span: tuple[float, float],
        scenario: Scenario,
    ) -> None:
        """The plans of the snapshot can be called by a `flow`, and do nothing by themselves."""
        self.begins_at, self._end = span
        super().__init__(site, past, snapshot, span[0], scenario, plans)
        self.rehearsed = self.scheduled_plans = plans.keys()
        self._last_moment = self._end - TICK / 2
        self._horizon = self._end + OVERRUN + (scenario.mend_after or 0)
        self._fires: dict[Fire, None] = {}
        self._inboxes: defaultdict[str, dict[str, Signature]] = defaultdict(dict)
        self._inodes = itertools.count(1)
        for name, plan in plans.items():
            if plan.options.onfile:
                self._expect_files(name, plan)
        self.later(self._last_moment, lambda: None)  # so that it stops there, if all is over

    @property
    def fires(self) -> list[Fire]:
        """The due times in the span."""
        return [each for each in self._fires if each.due_at < self._end]

    @property
    def deadlines(self) -> list[DeadlineRecord]:
        """The deadlines of those due times."""
        return [each for each in self._memory.all_deadlines() if each.due < self._end]

    def play_through(self, observe: Callable[[Changes], None]) -> None:
        def observe_all(changes: Changes) -> None:
            self._fires.update(changes.fires)
            self._clear_away(changes)
            observe(changes)

        self.play(self._horizon, observe_all, self._is_over)

    def _is_over(self) -> bool:
        """A due time that waits does so behind a run, so the runs tell."""
        if self.now < self._last_moment:
            return False
        unended = (run.record.due_at for run in self.engine.runs.values() if run.record.active)
        unmended = (self.runs[number].record.due_at for number in self._people.to_mend)
        return all(due >= self._end for due in itertools.chain(unended, unmended))

    def _expect_files(self, name: str, plan: Plan) -> None:
        watched, timetable = watch_of(self._site, name, plan).glob, Timetable.of(self._site, plan, None)
        for delivery in self._scenario.files:
            for time in self._times_of(delivery.at, plan):
                for _, path in found_by(watched, [delivery], timetable.rundate(time)):
                    if time < self._end:
                        self.outside.seen.add(delivery)
                    self.later(time, partial(self._deliver, name, path))
        for path, moment in self._scenario.arrivals.get(name, ()):
            self.later(time_of(moment, self.now, timetable.zone), partial(self._deliver, name, path))

    def _times_of(self, moment: Moment, plan: Plan) -> Iterator[float]:
        """Yields when a file comes. A time of day, or a duration since midnight, is one of every day."""
        zone = self._site.zone_of(plan)
        if isinstance(moment, datetime):
            yield time_of(moment, self.now, zone)
            return
        for days in itertools.count():
            day = midnight(rundate_at(self.now, zone), zone, days)
            if (time := round(moment.after(day - TICK, zone))) >= self._horizon:  # or 00:00 would be the next day's
                return
            if time >= self.now:
                yield time

    def _deliver(self, plan: str, path: str) -> FilesSeen:
        changed = round(self.now * 1e9)
        self._inboxes[plan][path] = 1, changed, changed, next(self._inodes)
        return self._look_into(plan)

    def _look_into(self, plan: str) -> FilesSeen:
        return FilesSeen(plan, dict(self._inboxes[plan]))

    def _clear_away(self, changes: Changes) -> None:
        """Takes a file out of its inbox when its run has ended, unless it has come again since."""
        for record in changes.runs if self._inboxes else ():
            inbox, path = self._inboxes.get(record.plan, {}), record.given.get("file", "")
            if not record.active and path in inbox and inbox[path][1] / 1e9 <= record.due_at:
                del inbox[path]
