"""A partition is one piece of a plan's work: a period, and the parameters that tell it from others in that period."""

import hashlib
import json
import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from wloadctl.contract.states import RUN_ACTIVE, RUN_PASSED, CaveatKind, PartitionState, RunState
from wloadctl.engine.records import Caveat, Period, RunRecord


class Span(NamedTuple):
    """Some of the periods of one run date: those whose `order` lies between these two times."""

    rundate: str
    first: float
    last: float
    digest: str | None = None  # narrows a span of one period to the partition that has this one

    @classmethod
    def of(cls, when: Period | str) -> "Span":
        """The span of exactly one period, or of all those of a run date."""
        return cls(when, 0.0, math.inf) if isinstance(when, str) else cls(when.rundate, when.order[1], when.order[1])


class Partition(NamedTuple):
    """A partition, with what is known of its current run even after that has been pruned."""

    plan: str
    period: Period
    parameters: Mapping[str, str]
    run: int
    run_state: RunState
    is_acknowledged: bool
    caveats: Sequence[Caveat]
    source: str

    @classmethod
    def of(cls, record: RunRecord) -> "Partition":
        result = record.state, record.acknowledged_at is not None, record.caveats or (), record.source
        return cls(record.plan, record.period, record.parameters or {}, record.number, *result)

    @property
    def digest(self) -> str:
        """Stands for its parameters, which may be too long for a key."""
        text = json.dumps(sorted(self.parameters.items()))
        return hashlib.sha256(text.encode()).hexdigest() if self.parameters else ""

    @property
    def state(self) -> PartitionState:
        return partition_state(self.run_state, self.is_acknowledged, self.caveats)

    @property
    def has_passed(self) -> bool:
        return self.state in (PartitionState.PASSED, PartitionState.STALE)

    @property
    def has_ended(self) -> bool:
        return self.state is not PartitionState.RUNNING

    def has(self, kind: CaveatKind) -> bool:
        return any(each["kind"] == kind for each in self.caveats)


def partition_state(run_state: RunState, is_acknowledged: bool, caveats: Sequence[Caveat]) -> PartitionState:
    if run_state in RUN_ACTIVE or any(each["kind"] == CaveatKind.RECALLED for each in caveats):
        return PartitionState.RUNNING
    if run_state in RUN_PASSED:
        return PartitionState.STALE if caveats else PartitionState.PASSED
    return PartitionState.WAIVED if is_acknowledged or run_state is RunState.CANCELLED else PartitionState.FAILED


class PartitionChanges:
    """Partitions that have got another current run than the stored one, or have ceased to be."""

    def __init__(self) -> None:
        self._periods: defaultdict[str, list[Period]] = defaultdict(list)  # by plan, in order
        self._changes: dict[tuple[str, Period], dict[str, tuple[Partition, bool]]] = {}  # by digest

    def put(self, partition: Partition, exists: bool) -> None:
        key = partition.plan, partition.period
        if key not in self._changes:
            insort(self._periods[partition.plan], partition.period, key=_order)
        self._changes.setdefault(key, {})[partition.digest] = partition, exists

    def __iter__(self) -> Iterator[tuple[Partition, bool]]:
        return (change for changes in self._changes.values() for change in changes.values())

    def applied_to(self, stored: Iterable[Partition], plan: str, span: Span) -> list[Partition]:
        """Brings the stored partitions of a span up to date, and gives them in order."""
        found = {(each.period, each.digest): (each, True) for each in stored}
        periods = self._periods[plan]
        for index in range(bisect_left(periods, span[:2], key=_order), len(periods)):
            if (period := periods[index]).order > (span.rundate, span.last):
                break
            changes = self._changes[plan, period]
            wanted = changes.keys() if span.digest is None else changes.keys() & {span.digest}
            found.update(((period, digest), changes[digest]) for digest in wanted)
        return sorted((each for each, exists in found.values() if exists), key=lambda it: (it.period.order, it.run))

    def nearest(self, stored: Period | None, plan: str, period: Period, step: int) -> Period | None:
        """The period before this one, or with a step of 1 after it, given the nearest that is stored."""
        periods = self._periods[plan]
        index = bisect_left(periods, period.order, key=_order)
        index += step if step < 0 or periods[index : index + 1] == [period] else 0
        found = [each for each in (stored, periods[index] if 0 <= index < len(periods) else None) if each]
        return (max if step < 0 else min)(found, key=_order, default=None)


def _order(period: Period) -> tuple[str, float]:
    return period.order
