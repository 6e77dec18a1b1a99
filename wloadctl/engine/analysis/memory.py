"""Stands in for the store in a simulation, on top of the real past."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from wloadctl.contract.states import RunState
from wloadctl.engine.changes import Changes
from wloadctl.engine.partition import Partition, PartitionChanges, Span
from wloadctl.engine.records import (
    BackfillRecord,
    DeadlineRecord,
    Event,
    Fire,
    Link,
    LoadedPlan,
    Maintenance,
    NodeRecord,
    Period,
    RunRecord,
)
from wloadctl.engine.run import Run
from wloadctl.engine.site import History, Holder
from wloadctl.plan.plan import Plan


class Memory:
    def __init__(self, past: History, maintenance: Sequence[Maintenance], plans: Iterable[Plan]) -> None:
        """`plans` are those whose texts the past may lack."""
        self._past, self._plans = past, {plan.source.digest: plan for plan in plans}
        self._entries: dict[str, LoadedPlan] = {}
        self._duetimes: defaultdict[str, list[float]] = defaultdict(list)  # by plan, in order
        self.runs: dict[int, Run] = {}
        self._backfills: dict[int, BackfillRecord] = {}
        self._partitions = PartitionChanges()
        self._events: dict[tuple[str, str], Event | None] = {}
        self._fires: dict[tuple[str, float], Fire] = {}
        self._deadlines: defaultdict[tuple[str, Period], dict[tuple[str, int], DeadlineRecord]] = defaultdict(dict)
        self._links: defaultdict[tuple[str, str], list[Link]] = defaultdict(list)
        self._maintenance: dict[str, Maintenance | None] = {each.queue: each for each in maintenance}
        self.last_outputs, self.durations = cache(past.last_outputs), cache(past.durations)
        self._past_entry, self._past_partitions = cache(past.entry), cache(past.partitions)

    def __getattr__(self, question: str) -> Any:
        """The past answers all that the simulation has no bearing on."""
        return getattr(self._past, question)

    def keep(self, run: Run) -> None:
        if run.number not in self.runs:
            self.runs[run.number] = run
            if run.record.may.be_current:
                insort(self._duetimes[run.record.plan], run.record.duetime)

    def record(self, changes: Changes) -> None:
        for change in changes.partitions:
            self._partitions.put(*change)
        self._entries.update((each.name, each) for each in changes.plans)
        self._backfills.update((each.number, each) for each in changes.backfills)
        self._events.update(changes.events)
        self._fires.update(((fire.plan, fire.due_at), fire) for fire in changes.fires)
        self._maintenance.update(changes.maintenance)
        for period, entries in changes.deadlines.items():
            self._deadlines[period] |= entries
        for key, links in changes.links.items():
            self._links[key] += links

    def plan(self, source: str) -> Plan:
        return self._plans.get(source) or self._past.plan(source)

    def entry(self, name: str) -> LoadedPlan | None:
        return self._entries.get(name) or self._past_entry(name)

    def run(self, number: int) -> Run | None:
        """An active run that the simulation was not given takes no part in it."""
        run = self.runs.get(number) or self._past.run(number)
        return run if run and (number in self.runs or not run.record.active) else None

    def backfill(self, number: int) -> BackfillRecord | None:
        return self._backfills.get(number) or self._past.backfill(number)

    def active_in_backfill(self, number: int) -> Sequence[RunRecord]:
        records = (run.record for run in self.runs.values())
        return [each for each in records if each.counts_in_backfill == number and each.active]

    def partitions(self, plan: str, span: Span) -> Sequence[Partition]:
        found = self._partitions.applied_to(self._past_partitions(plan, span), plan, span)
        return [Partition.of(self.runs[each.run].record) if each.run in self.runs else each for each in found]

    def period_beside(self, plan: str, period: Period, step: int) -> Period | None:
        return self._partitions.nearest(self._past.period_beside(plan, period, step), plan, period, step)

    def odd_nodes(self, partition: Partition) -> Mapping[str, NodeRecord]:
        run = self.runs.get(partition.run)
        return {node.name: run[node] for node in run.touched()} if run else self._past.odd_nodes(partition)

    def last_duetime(self, plan: str, before: float) -> float | None:
        index = bisect_left(own := self._duetimes[plan], before)
        return max(filter(None, (index and own[index - 1], self._past.last_duetime(plan, before))), default=None)

    def fire(self, plan: str, due_at: float) -> Fire | None:
        return self._fires.get((plan, due_at)) or self._past.fire(plan, due_at)

    def deadlines(self, plan: str, period: Period) -> Sequence[DeadlineRecord]:
        stored = {each.key: each for each in self._past.deadlines(plan, period)}
        return list((stored | self._deadlines.get((plan, period), {})).values())

    def all_deadlines(self) -> Iterator[DeadlineRecord]:
        """The entries that the simulation has made or changed."""
        return (entry for entries in self._deadlines.values() for entry in entries.values())

    def links_from(self, plan: str, rundate: str) -> Sequence[Link]:
        return [*self._past.links_from(plan, rundate), *self._links.get((plan, rundate), ())]

    def maintenance(self) -> Sequence[Maintenance]:
        return list(filter(None, self._maintenance.values()))

    def first_active(self, plan: str, state: RunState) -> int | None:
        records = (run.record for run in self.runs.values())
        found = [(each.period.order, each.number) for each in records if each.plan == plan and each.state is state]
        return min(found)[1] if found else None

    def holders(self) -> Sequence[Holder]:
        return [Holder.of(run, attempt) for run in self.runs.values() for attempt in run.live.values() if attempt.key]

    def event(self, name: str, rundate: str) -> Event | None:
        return self._events[name, rundate] if (name, rundate) in self._events else self._past.event(name, rundate)
