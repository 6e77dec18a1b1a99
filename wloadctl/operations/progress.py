"""How far each plan's work is on each date of a range: by its partitions, and by the due times that have none."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection

from wloadctl.contract.dates import Progress
from wloadctl.contract.states import FireResult, PartitionState, RunState
from wloadctl.engine import (
    WHOLE_PLAN,
    Caveat,
    DueTimes,
    Fire,
    LoadedPlan,
    Period,
    Required,
    lacking_among,
    partition_state,
)
from wloadctl.operations.context import AppContext
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.store import history, past
from wloadctl.times import rundate_at

_MOST_REMEMBERED = 10_000  # dates of timetables
_IN_LINE = {FireResult.WAITING: Progress.WAITING, FireResult.HELD: Progress.BLOCKED}
_LEFT_OUT = {FireResult.DISABLED: Progress.DISABLED, FireResult.DROPPED: Progress.WAIVED}


class Piece(NamedTuple):
    """A partition, or a due time that has none yet."""

    period: Period
    progress: Progress
    run: int | None = None
    due: float | None = None  # if it has no run
    parameters: Mapping[str, str] | None = None


def _progress(state: str, is_acknowledged: bool, has_failed: bool | None, caveats: Sequence[Caveat] = ()) -> Progress:
    """The progress of a partition by its current run. Any that is active counts as running."""
    if (result := partition_state(RunState(state), is_acknowledged, caveats)) is not PartitionState.PASSED:
        return Progress(result)
    return Progress.WARNING if state == RunState.WARNING else Progress.RECOVERED if has_failed else Progress.PASSED


_plain_progress = cache(_progress)  # for the many that have no caveats


class ProgressReader:
    """Reads at one moment, that of its connection."""

    def __init__(self, context: AppContext, connection: Connection, dates: Sequence[str]) -> None:
        self._context, self._connection, self._dates, self._now = context, connection, dates, time.time()
        self._activities = history.activities(connection, context.visible)
        self._in_line: defaultdict[str, list[Fire]] = defaultdict(list)
        for fire in history.fires_with(connection, _IN_LINE):
            self._in_line[fire.plan].append(fire)
        self._required: dict[object, list[Required]] = {}  # since many plans are due alike

    def of_plan(self, entry: LoadedPlan) -> dict[str, list[Piece]]:
        """Gives the pieces of each date, in order."""
        pieces: dict[str, list[Piece]] = {date: [] for date in self._dates}
        rows = past.partitions_between(self._connection, entry.name, self._dates[0], self._dates[-1])
        for date, due, run, parameters, caveats, state, is_acknowledged, has_failed in rows:
            progress = (
                _progress(state, is_acknowledged, has_failed, caveats)
                if caveats
                else _plain_progress(state, is_acknowledged, has_failed)
            )
            if progress is Progress.RUNNING:
                progress = Progress(self._activities.get(run, Progress.WAITING))
            pieces[date].append(Piece(Period(date, due), progress, run, None, parameters))
        for date, others in groupby(self._without_runs(entry, pieces), lambda piece: piece.period.rundate):
            pieces[date] = sorted([*pieces[date], *others], key=lambda piece: piece.period.order)
        return pieces

    def _without_runs(self, entry: LoadedPlan, present: Mapping[str, Sequence[Piece]]) -> Iterator[Piece]:
        """Yields what is due and has no run. What was due before the plan was first loaded or run is nobody's debt."""
        if not entry.loaded:
            return
        try:
            due_times = DueTimes(self._context.site, self._context.store.plan(entry.source), entry)
        except UnreadablePlan:
            since = rundate_at(entry.cursor, UTC)
            yield from (
                Piece(Period(date), Progress.UNKNOWN) for date in self._dates if date >= since and entry.anchors
            )
            return
        timetable, loaded_at = due_times.present, float(entry.versions[0]["loaded_at"])
        in_line: defaultdict[str, list[Piece]] = defaultdict(list)
        for fire in self._in_line[entry.name]:
            period = timetable.period_of(fire)
            values = {"file": fire.file} if fire.file else None
            in_line[period.rundate].append(Piece(period, _IN_LINE[fire.result], None, fire.due_at, values))
        left_out = cache(partial(self._left_out, entry, due_times))
        first_run = past.first_date(self._connection, entry.name) or "never"
        first = min(first_run, timetable.rundate(loaded_at))
        for date in self._dates:
            yield from in_line.get(date, ())
            if date < first or (present[date] and due_times.is_once_a_day):
                continue
            periods = (each.period for each in (*present[date], *in_line[date]))
            for period, due in lacking_among(self._required_on(due_times, date), periods):
                if due < loaded_at and date < first_run:
                    continue
                if due > entry.cursor and entry.is_disabled(WHOLE_PLAN, date):
                    yield Piece(period, Progress.DISABLED, None, due)
                elif due > self._now:
                    yield Piece(period, Progress.PENDING, None, due)
                else:
                    yield Piece(period, left_out().get(due, Progress.MISSING), None, due)

    def _required_on(self, due_times: DueTimes, date: str) -> list[Required]:
        if (key := (due_times.signature, date)) not in self._required:
            if len(self._required) >= _MOST_REMEMBERED:
                self._required.clear()
            self._required[key] = list(due_times.required_on(date))
        return self._required[key]

    def _left_out(self, entry: LoadedPlan, due_times: DueTimes) -> dict[float, Progress]:
        span = due_times.present.start_of(self._dates[0]), due_times.present.start_of(self._dates[-1], 1)
        fires = history.fires_between(self._connection, entry.name, *span, _LEFT_OUT)
        return {fire.due_at: _LEFT_OUT[fire.result] for fire in fires}
