"""One plan's runs in order of date, slot and number."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator

from wloadctl.engine.run import Run


def _key(run: Run) -> tuple[str, float, int]:
    return run.record.rundate, run.record.slot, run.number


class RunIndex:
    def __init__(self) -> None:
        self._runs: list[Run] = []

    def add(self, run: Run) -> None:
        insort(self._runs, run, key=_key)

    def remove(self, run: Run) -> None:
        del self._runs[bisect_left(self._runs, _key(run), key=_key)]

    def _place(self, rundate: str, slot: float) -> int:
        return bisect_left(self._runs, (rundate, slot, 0), key=_key)

    def between(self, first: str, last: str) -> list[Run]:
        return self._runs[self._place(first, -math.inf) : self._place(last, math.inf)]

    def before(self, rundate: str, slot: float) -> Iterator[Run]:
        """The runs for earlier slots of that date and then those for earlier dates, the nearest and newest first."""
        for index in reversed(range(self._place(rundate, slot))):
            run = self._runs[index]
            if run.record.slot or run.record.rundate < rundate:
                yield run
