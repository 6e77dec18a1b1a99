"""How far each plan's work is on each date of a range: by its partitions, and by the due times that have none."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from typing import NamedTuple

from sqlalchemy import Connection

from wloadctl.contract.dates import Progress
from wloadctl.contract.states import FireResult, PartitionState, RunState
from wloadctl.engine import WHOLE_PLAN, DueTimes, Fire, LoadedPlan, Partition, Period, Required, lacking_among
from wloadctl.operations.context import AppContext
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.store import history
from wloadctl.store.past import partitions_between
from wloadctl.times import rundate_at

_MOST_REMEMBERED = 10_000  # dates of timetables
_IN_LINE = {FireResult.WAITING: Progress.WAITING, FireResult.HELD: Progress.BLOCKED}
_LEFT_OUT = {FireResult.DISABLED: Progress.DISABLED, FireResult.DROPPED: Progress.WAIVED}
_AS_IT_IS = {
    PartitionState.FAILED: Progress.FAILED,
    PartitionState.STALE: Progress.STALE,
    PartitionState.WAIVED: Progress.WAIVED,
}


class Piece(NamedTuple):
    """A partition, or a due time that has none yet."""

    period: Period
    progress: Progress
    run: int | None = None
    due: float | None = None  # if it has no run
    parameters: Mapping[str, str] | None = None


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
        found, first_date = partitions_between(self._connection, entry.name, self._dates[0], self._dates[-1])
        for each, has_failed in found:
            piece = Piece(each.period, self._progress(each, has_failed), each.run, None, each.parameters)
            pieces[each.period.rundate].append(piece)
        for piece in list(self._without_runs(entry, pieces, first_date)):
            pieces[piece.period.rundate].append(piece)
        return {date: sorted(each, key=lambda piece: piece.period.order) for date, each in pieces.items()}

    def _progress(self, partition: Partition, has_failed: bool) -> Progress:
        if (state := partition.state) is PartitionState.RUNNING:
            return Progress(self._activities.get(partition.run, Progress.WAITING))
        if state is not PartitionState.PASSED:
            return _AS_IT_IS[state]
        if partition.run_state is RunState.WARNING:
            return Progress.WARNING
        return Progress.RECOVERED if has_failed else Progress.PASSED

    def _without_runs(
        self, entry: LoadedPlan, present: Mapping[str, Sequence[Piece]], first_date: str | None
    ) -> Iterator[Piece]:
        """Yields what is due and has no run. What was due before the plan was first loaded or run is nobody's debt."""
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
        left_out: dict[float, Progress] | None = None
        for date in self._dates:
            yield from in_line[date]
            periods = [each.period for each in (*present[date], *in_line[date])]
            if periods and due_times.is_once_a_day:
                continue
            for period, due in lacking_among(self._required_on(due_times, date), periods):
                if due < loaded_at and not (first_date and first_date <= date):
                    continue
                if due > entry.cursor and entry.is_disabled(WHOLE_PLAN, date):
                    yield Piece(period, Progress.DISABLED, None, due)
                elif due > self._now:
                    yield Piece(period, Progress.PENDING, None, due)
                else:
                    left_out = self._left_out(entry, due_times) if left_out is None else left_out
                    yield Piece(period, left_out.get(due, Progress.MISSING), None, due)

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
