"""The geometry of the charts, in percent. It goes into SVG attributes, because our policy allows no inline style."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, tzinfo
from statistics import median
from typing import NamedTuple

from wloadctl.contract.deadlines import RecordedDeadlineJson
from wloadctl.contract.grid import CellJson
from wloadctl.contract.runs import AttemptJson, RunJson
from wloadctl.contract.states import Outcome
from wloadctl.contract.timeline import BranchJson, TimelineJson
from wloadctl.times import epoch, format_duration, seconds_taken
from wloadctl.web.rendering import outcome_state

MOST_TICKS = 8
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 3 * 3600, 6 * 3600, 12 * 3600, 86400)
LEAST_WIDTH = 0.4
DEADLINE_REACH = 3  # a deadline is drawn to scale if it lies within this many times the run's length
LEAST_HEIGHT = 2
LEAST_SHARE = 0.04
NOTABLE_GROWTH, FEW_PASSES = 1.3, 3
_MEASURES: dict[str, tuple[Callable[[AttemptJson], float | None], float]] = {  # each with the least growth of note
    "duration": (seconds_taken, 1),
    "cpu": (lambda attempt: attempt["cpu_seconds"], 1),
    "memory": (lambda attempt: attempt["peak_memory"], 16 << 20),
}


class Bar(NamedTuple):
    x: float
    width: float
    kind: str  # attempt, wait or span
    state: str
    words: str


class Row(NamedTuple):
    node: BranchJson
    depth: int
    bars: list[Bar]
    deadline: float | None  # below 0 or above 100 if it is off the chart


def walk(node: BranchJson, depth: int = 0) -> Iterator[tuple[BranchJson, int]]:
    yield node, depth
    for child in node["children"]:
        yield from walk(child, depth + 1)


class Gantt:
    def __init__(self, run: TimelineJson, zone: tzinfo) -> None:
        nodes = list(walk(run["root"]))
        began = [each["started_at"] for node, _ in nodes for each in node["attempts"][:1]]
        first = min([run["started_at"] or run["now"], *began], key=epoch)
        self._start, self._now = epoch(first), epoch(run["ended_at"] or run["now"])
        end = max(self._now, epoch(run["expected_end"] or first), self._start + 1)
        reach = self._start + DEADLINE_REACH * (end - self._start)
        limits = [epoch(node["deadline"]) for node, _ in nodes if node["deadline"]]
        self._span = (max([end, *(at for at in limits if at <= reach)]) - self._start) * 1.02
        self.now = None if run["ended_at"] else self._place(self._now)
        self.ticks = list(self._ticks(zone))
        self.rows = [
            Row(node, depth, list(self._bars(node)), self._share(epoch(node["deadline"])) if node["deadline"] else None)
            for node, depth in nodes
        ]

    def _share(self, moment: float) -> float:
        return round((moment - self._start) / self._span * 100, 2)

    def _place(self, moment: float) -> float:
        return min(max(self._share(moment), 0), 100 - LEAST_WIDTH)

    def _ticks(self, zone: tzinfo) -> Iterator[tuple[float, str]]:
        """Yields marks at even distances, each with what the clock then showed. If that changes, they name the zone."""
        first, last = (datetime.fromtimestamp(self._start + each, zone) for each in (0, self._span))
        least = self._span / MOST_TICKS
        step = next((step for step in _STEPS if step >= least), 86400 * (least // 86400 + 1))
        form = "%H:%M:%S" if step < 60 else "%H:%M" if step < 86400 else "%d %b"
        form += " %Z" if first.utcoffset() != last.utcoffset() else ""
        ahead = -(first - first.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds() % step
        while ahead < self._span * 0.93:
            yield self._place(self._start + ahead), format(datetime.fromtimestamp(self._start + ahead, zone), form)
            ahead += step

    def _bar(self, start: str, end: str | None, kind: str, state: str, words: str) -> Bar:
        left, right = epoch(start), epoch(end) if end else self._now
        width = max(round(self._place(right) - self._place(left), 2), LEAST_WIDTH)
        return Bar(self._place(left), width, kind, state, f"{words}, {format_duration(max(right - left, 0))}")

    def _bars(self, node: BranchJson) -> Iterator[Bar]:
        attempts = node["attempts"]
        if not attempts and node["started_at"] and not node["waiting_since"]:
            yield self._bar(node["started_at"], node["ended_at"], "span", node["state"], node["state"])
        for before, attempt in zip([None, *attempts], attempts, strict=False):
            since = before["ended_at"] if before else attempt["queued_at"]
            if since and self._place(epoch(attempt["started_at"])) - self._place(epoch(since)) >= LEAST_WIDTH:
                yield self._bar(since, attempt["started_at"], "wait", "waiting", "waited")
            state = outcome_state(attempt["outcome"]) if attempt["outcome"] else node["state"]
            words = f"attempt {attempt['number']}: {attempt['outcome'] or node['state']}"
            yield self._bar(attempt["started_at"], attempt["ended_at"], "attempt", state, words)
        since = attempts[-1]["ended_at"] if attempts else node["waiting_since"]
        if since and node["state"] in ("waiting", "retrying", "held"):
            yield self._bar(since, None, "wait", "waiting", "waiting")


def shares(counts: Sequence[tuple[str, int]]) -> Iterator[tuple[str, float, float]]:
    """Yields each state with the start and width of its part of a bar. Even one in thousands can be seen."""
    total = sum(count for _, count in counts)
    widths = [max(count / total, LEAST_SHARE) for _, count in counts]
    start, whole = 0.0, sum(widths)
    for (state, _), width in zip(counts, widths, strict=True):
        yield state, round(start, 2), round(share := width / whole * 100, 2)
        start += share


def elapsed_share(run: RunJson) -> int:
    if not run["expected_end"] or not run["started_at"]:
        return 0
    whole = epoch(run["expected_end"]) - epoch(run["started_at"])
    return min(round(100 * seconds_taken(run) / max(whole, 0.001)), 100)


class Series(NamedTuple):
    """One measure of one job through several runs. Its bars begin at zero, so twice the value is twice as high."""

    values: list[float | None]
    passes: list[float]  # the values of the attempts that did the whole work
    least_growth: float

    @classmethod
    def of(cls, cells: Sequence[CellJson | None], measure: str) -> "Series":
        read, least_growth = _MEASURES[measure]
        lasts = [cell and cell["last_attempt"] for cell in cells]
        passes = (read(last) for last in lasts if last and last["outcome"] in (Outcome.SUCCESS, Outcome.WARNING))
        return cls([read(last) if last else None for last in lasts], list(filter(None, passes)), least_growth)

    @property
    def most(self) -> float:
        return max(filter(None, self.values), default=0)

    @property
    def usual(self) -> float | None:
        return median(self.passes) if self.passes else None

    def height(self, value: float) -> float:
        """Gives a bar's height. The scale is a second at least, so that the jitter of a quick job is no change."""
        return max(round(100 * value / max(self.most, 1), 1), LEAST_HEIGHT)

    @property
    def growth(self) -> float | None:
        """Says by what factor the last few passes exceed the first, if each of them does so notably."""
        if len(self.passes) < 2 * FEW_PASSES:
            return None
        before, recent = median(self.passes[: max(FEW_PASSES, len(self.passes) // 4)]), self.passes[-FEW_PASSES:]
        is_notable = min(recent) >= max(NOTABLE_GROWTH * before, before + self.least_growth)
        return median(recent) / before if is_notable else None


class Margins:
    """The margins of one node's deadlines, as bars that rise from the line of the deadline or hang from it."""

    def __init__(self, entries: Sequence[RecordedDeadlineJson]) -> None:
        margins = [each["margin"] for each in entries if each["margin"] is not None]
        self.most, self.least = max([0, *margins]), min([0, *margins])
        span = (self.most - self.least) / 0.8 or 1  # the rest is room for the marks of those that never passed
        self.line = round(5 + 100 * self.most / span, 1)
        self.width = round(100 / max(len(entries), 10), 3)
        heights = (max(round(100 * abs(each["margin"] or 0) / span, 1), LEAST_HEIGHT) for each in entries)
        self.bars = [
            (each, round(index * self.width, 2), self.line - height * ((each["margin"] or 0) >= 0), height)
            for index, (each, height) in enumerate(zip(entries, heights, strict=True))
        ]


def run_heights(runs: Sequence[RunJson]) -> list[float]:
    """Gives the height of each run's duration, against the longest."""
    longest = max(map(seconds_taken, runs), default=0) or 1
    return [max(round(100 * seconds_taken(run) / longest, 1), LEAST_HEIGHT) for run in runs]
