"""What an expression may ask of the world, and a record of what it will ask."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import zip_longest
from typing import Protocol


@dataclass(frozen=True, slots=True)
class JobFacts:
    state: str
    exit_code: int | None
    outcome: str | None
    message: str


class Scope(Protocol):
    def variable(self, name: str, /) -> str:
        """Raises ExprError if it is not set."""

    def now(self, resolution: int, /) -> datetime:
        """The time in the plan's zone. The caller looks at no unit finer than `resolution` seconds."""

    def duetime(self) -> datetime:
        """The due time that the run stands for, in the plan's zone."""

    def previous_duetime(self) -> datetime: ...

    def job(self, name: str, /) -> JobFacts: ...

    def output(self, node: str, name: str, /) -> str | None:
        """The last value of that name that the node gave, if any."""

    def outputs(self, node: str, name: str, /) -> Sequence[str]:
        """All its values of that name. Raises ExprError if the list cannot be relied on."""

    def is_working_day(self, day: date, calendar: str | None, /) -> bool:
        """None stands for the plan's calendar."""

    def secret(self, name: str, /) -> str: ...

    def attempt(self) -> int:
        """The attempt's number, counted from 1."""


@dataclass(frozen=True, slots=True)
class Uses:
    """What a text reads. Jobs, calendars and secrets whose names are computed cannot be known, and are left out."""

    variables: frozenset[str] = frozenset()
    functions: frozenset[str] = frozenset()
    jobs: frozenset[str] = frozenset()
    calendars: frozenset[str] = frozenset()
    outputs: frozenset[str] = frozenset()  # those of the jobs whose outputs it reads
    secrets: frozenset[str] = frozenset()

    def __or__(self, other: "Uses") -> "Uses":
        # Reusing an operand lets the many commands of a large plan share a few of these.
        if self._covers(other):
            return self
        if other._covers(self):
            return other
        return Uses(
            _union(self.variables, other.variables),
            _union(self.functions, other.functions),
            _union(self.jobs, other.jobs),
            _union(self.calendars, other.calendars),
            _union(self.outputs, other.outputs),
            _union(self.secrets, other.secrets),
        )

    def _covers(self, other: "Uses") -> bool:
        return (
            self.variables >= other.variables
            and self.functions >= other.functions
            and self.jobs >= other.jobs
            and self.calendars >= other.calendars
            and self.outputs >= other.outputs
            and self.secrets >= other.secrets
        )


def _union(first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    return first | second if first and second else first or second


NO_USES = Uses()


class _Reader(Protocol):
    @property
    def uses(self) -> Uses: ...


def uses_of(parts: Iterable[_Reader]) -> Uses:
    """What several parts read together."""
    # In pairs, because adding thousands of variables one at a time would copy the growing set for each.
    uses = [part.uses for part in parts] or [NO_USES]
    while len(uses) > 1:
        uses = [first | second for first, second in zip_longest(uses[::2], uses[1::2], fillvalue=NO_USES)]
    return uses[0]
