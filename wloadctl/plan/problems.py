"""Collects what is wrong with a plan, so that all of it is told at once."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from heapq import nlargest
from itertools import islice
from typing import NamedTuple, NoReturn

from wloadctl.errors import Refusal, suggest

MAX_PROBLEMS = 500
MOST_HINTS = 10  # for the mistyped names of one kind, as each is a search
_MOST_SEARCHED, _MOST_COMPARED = 5000, 30


def suggest_name(name: str, names: Iterable[str]) -> str:
    """Like `suggest`, for many names. Only the few that have most letters in common with it are compared in full."""
    matcher = SequenceMatcher(b=name[:100])

    def likeness(other: str) -> float:
        matcher.set_seq1(other)
        return matcher.quick_ratio()

    return suggest(name, nlargest(_MOST_COMPARED, islice(names, _MOST_SEARCHED), key=likeness))


class PlanError(Refusal):
    """One line for each problem: `file:line: what is wrong; how to fix it`."""


class UnreadablePlan(Refusal):
    """A stored plan that this release refuses to read."""


class Place(NamedTuple):
    file: str
    line: int
    within: str = ""  # for a line of a template: the instance, and where that stands

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f" (in {self.within})" if self.within else "")


class Problems:
    def __init__(self) -> None:
        self._found: list[tuple[Place, str]] = []  # repeats count too, or a flood on one line would never stop

    def add(self, place: Place, message: str) -> None:
        self._found.append((place, message))
        if len(self._found) >= MAX_PROBLEMS:
            self.abort(place, f"stopped reading after {MAX_PROBLEMS} problems; mend these first")

    def abort(self, place: Place, message: str) -> NoReturn:
        self._found.append((place, message))
        raise self._error()

    def raise_any(self) -> None:
        if self._found:
            raise self._error()

    def _error(self) -> PlanError:
        found = sorted(dict.fromkeys(self._found), key=lambda problem: problem[0])
        return PlanError("\n".join(f"{place}: {message}" for place, message in found))
