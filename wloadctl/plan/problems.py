"""Collects what is wrong with a plan, so that all of it is told at once."""

from typing import NoReturn

from wloadctl.errors import Refusal

MAX_PROBLEMS = 500


class PlanError(Refusal):
    """One line for each problem: `file:line: what is wrong; how to fix it`."""


class UnreadablePlan(Refusal):
    """A stored plan that this release refuses to read."""


class Problems:
    def __init__(self) -> None:
        self._found: list[tuple[str, int, str]] = []  # repeats count too, or a flood on one line would never stop

    def add(self, file: str, line: int, message: str) -> None:
        self._found.append((file, line, message))
        if len(self._found) >= MAX_PROBLEMS:
            self.abort(file, line, f"stopped reading after {MAX_PROBLEMS} problems; mend these first")

    def abort(self, file: str, line: int, message: str) -> NoReturn:
        self._found.append((file, line, message))
        raise self._error()

    def raise_any(self) -> None:
        if self._found:
            raise self._error()

    def _error(self) -> PlanError:
        found = sorted(dict.fromkeys(self._found), key=lambda problem: problem[:2])
        return PlanError("\n".join(f"{file}:{line}: {message}" for file, line, message in found))
