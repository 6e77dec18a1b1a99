"""Collects what is wrong with a plan, so that all of it is told at once."""

from typing import NamedTuple, NoReturn

from wloadctl.errors import Refusal

MAX_PROBLEMS = 500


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
