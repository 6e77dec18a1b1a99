"""What to look at: now, at a time, or when something is announced.

Subjects that are ready stand in one lane for each plan, and the lanes take turns, so a plan with much to do holds up no
other. The plans whose time has come share one lane, from which each goes on in its own. So of a thousand that fall due
together the first are at work before the last have been looked at.
"""

import heapq
import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from wloadctl.engine.changes import NodeRef
from wloadctl.engine.topics import Topic
from wloadctl.plan.node import Node


class Stopwatch(NamedTuple):
    """The `warnafter` of a node's attempt. It is a subject of its own, so that it leaves the node's wait alone."""

    run: int
    node: NodeRef


class MoreChildren(NamedTuple):
    """The children of a large group from this position on, which have yet to be put on the agenda."""

    run: int
    group: Node
    start: int


class BackfillRef(NamedTuple):
    plan: str
    number: int


Subject = NodeRef | Stopwatch | MoreChildren | BackfillRef | int | str  # or a run's number, or a plan's name
_DUE = None  # the lane of the plans whose time has come


class Agenda:
    def __init__(self, plan_of: Callable[[int], str], priority_of: Callable[[str], int]) -> None:
        self._plan_of, self._priority_of = plan_of, priority_of
        self.lanes: OrderedDict[str | None, OrderedDict[Subject, None]] = OrderedDict()
        self._timers: dict[Subject, tuple[float, int, Subject]] = {}
        self._heap: list[tuple[float, int, Subject]] = []  # may hold timers that were since replaced
        self._sequence = itertools.count()
        self._listeners: dict[Topic, dict[Subject, None]] = {}
        self._topics: dict[Subject, list[Topic]] = {}

    def add(self, subject: Subject) -> None:
        if isinstance(subject, str):
            plan = subject
        elif isinstance(subject, BackfillRef):
            plan = subject.plan
        else:
            plan = self._plan_of(subject if isinstance(subject, int) else subject.run)
        self._join(plan, subject)

    def add_due(self, plans: Iterable[str]) -> None:
        """Lines up plans to be looked at one after another, those with the jobs of highest priority first."""
        for plan in sorted(plans, key=self._priority_of, reverse=True):
            self._join(_DUE, plan)

    def _join(self, lane: str | None, subject: Subject) -> None:
        if lane not in self.lanes:
            self.lanes[lane] = OrderedDict()
        self.lanes[lane][subject] = None

    def take(self) -> Subject:
        plan, lane = self.lanes.popitem(last=False)
        subject, _ = lane.popitem(last=False)
        if lane:
            self.lanes[plan] = lane
        return subject

    def __bool__(self) -> bool:
        return bool(self.lanes)

    def wait(self, subject: Subject, *times: float | None, topics: Iterable[Topic] = ()) -> None:
        """The one kind of wait: until the earliest of the times, or an announcement. It replaces any earlier one."""
        self._timers.pop(subject, None)
        for topic in self._topics.pop(subject, ()):
            del self._listeners[topic][subject]
            if not self._listeners[topic]:
                del self._listeners[topic]
        if times and (at := min((time for time in times if time is not None), default=None)) is not None:
            timer = self._timers[subject] = (at, next(self._sequence), subject)
            heapq.heappush(self._heap, timer)
            if len(self._heap) > 2 * len(self._timers) + 64:
                self._heap = sorted(self._timers.values())
        for topic in topics:
            self._topics.setdefault(subject, []).append(topic)
            self._listeners.setdefault(topic, {})[subject] = None

    def announce(self, topic: Topic) -> None:
        for subject in self._listeners.get(topic, ()):
            self.add(subject)

    def next_time(self) -> float | None:
        while self._heap and self._timers.get(self._heap[0][2]) is not self._heap[0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def ring(self, now: float) -> None:
        plans = []
        while (at := self.next_time()) is not None and at <= now:
            subject = heapq.heappop(self._heap)[2]
            del self._timers[subject]
            if isinstance(subject, str):
                plans.append(subject)
            else:
                self.add(subject)
        self.add_due(plans)
