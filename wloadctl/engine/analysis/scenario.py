"""What is to happen in a simulation, and to which nodes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from wloadctl.contract.states import ApprovalDecision
from wloadctl.engine.run import Run
from wloadctl.engine.site import Site
from wloadctl.plan.values import TimeLimit
from wloadctl.times import timestamp_in

Moment = datetime | TimeLimit  # a time, which with no offset is in the plan's zone, or one that counts from a due time

_Value = TypeVar("_Value")


def time_of(moment: Moment, due: float, zone: ZoneInfo) -> float:
    return timestamp_in(moment, zone) if isinstance(moment, datetime) else moment.after(due, zone)


class Selector(NamedTuple):
    """The nodes or events of one name: in all runs, or in those of one plan, one run date or one due time."""

    name: str
    plan: str | None = None
    when: str | datetime | None = None

    def is_for_period_of(self, site: Site, run: Run) -> bool:
        if isinstance(self.when, datetime):
            return timestamp_in(self.when, site.zone_of(run.plan)) == run.record.duetime
        return self.when in (None, run.record.rundate)


class Script(Generic[_Value]):
    """One kind of value, for some nodes. A copy also answers to the name of the node that it is a copy of."""

    def __init__(self, values: Mapping[Selector, _Value] | None = None) -> None:
        self._by_name: defaultdict[str, list[tuple[Selector, _Value]]] = defaultdict(list)
        for selector, value in sorted((values or {}).items(), key=lambda item: _narrowness(item[0])):
            self._by_name[selector.name].append((selector, value))

    @property
    def selectors(self) -> list[Selector]:
        return [selector for each in self._by_name.values() for selector, _ in each]

    @property
    def values(self) -> list[_Value]:
        return [value for each in self._by_name.values() for _, value in each]

    def _all_for(self, site: Site, run: Run, names: Sequence[str]) -> Iterator[_Value]:
        for name in names:
            for selector, value in self._by_name.get(name, ()):
                if selector.plan in (None, run.record.plan) and selector.is_for_period_of(site, run):
                    yield value

    def get(self, site: Site, run: Run, names: Sequence[str]) -> _Value | None:
        """The value of the narrowest selector that takes a node with these names."""
        return [None, *self._all_for(site, run, names)][-1] if self._by_name else None


def _narrowness(selector: Selector) -> tuple[bool, ...]:
    return isinstance(selector.when, datetime), selector.when is not None, selector.plan is not None


class Ruling(NamedTuple):
    decision: ApprovalDecision
    at: Moment  # or when it is asked for, if that is later


class Delivery(NamedTuple):
    """A file that comes. Its path may hold `$(rundate)`."""

    path: str
    at: Moment


@dataclass(frozen=True)
class Scenario:
    durations: Script[float] = field(default_factory=Script)
    factors: Script[float] = field(default_factory=Script)  # of the duration that a node would otherwise have
    failing: Script[bool] = field(default_factory=Script)
    exits: Script[Sequence[int]] = field(default_factory=Script)  # of each attempt; the last repeats
    prints: Script[Sequence[str]] = field(default_factory=Script)  # likewise
    outputs: Script[dict[str, list[str]]] = field(default_factory=Script)
    releases: Script[Moment] = field(default_factory=Script)
    decisions: Script[Ruling] = field(default_factory=Script)
    events: Script[Moment] = field(default_factory=Script)
    files: Sequence[Delivery] = ()
    arrivals: Mapping[str, Sequence[Delivery]] = field(default_factory=dict)  # by plan, whatever its `onfile` matches
    mend_after: float | None = None  # how long after its failure a run is resumed, with nothing `failing` any more
