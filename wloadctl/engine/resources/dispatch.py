"""Who starts next: slots, locks, `maxparallel` and agents, taken all at once or not at all.

A waiting job has a ticket in its queue's heap. If the best ticket lacks only slots, the queue waits for them, so a
wide job is not starved. If it lacks anything else it is parked on that limit, out of the way of the others, and goes
back when the limit has room. No ticket holds anything while it waits, so nothing deadlocks, and the work for an
event does not grow with the number that wait.

Nothing starves: when 100 later arrivals have taken the same queue, lock or agent ahead of the oldest ticket, that
ticket goes to the front. And a ticket that finds its locks taken by turns reserves them. The exception is a ticket
that yields, as a backfill's do: it goes behind all others, however long that takes, and counts towards no `limit`.
Neither overtakings nor reservations are stored, so a restart may change which ticket goes first.
"""

import heapq
import itertools
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from wloadctl.engine.changes import NodeRef
from wloadctl.engine.site import Queue

MOST_OVERTAKEN = 100
LOCK, GROUP, AGENT = "lock", "group", "agent"
NO_QUEUE = ""  # for what needs only room under a `maxparallel`, and no slot or host


class Limit(NamedTuple):
    kind: str
    name: str
    capacity: float


class Demand(NamedTuple):
    queue: str
    slots: int
    hosts: tuple[Limit, ...]  # any one of these
    limits: tuple[Limit, ...]  # and all of these


@dataclass(eq=False, slots=True)
class Ticket:
    node: NodeRef
    demand: Demand
    rank: tuple[float, ...]  # the lowest goes first
    since: float
    yields: bool = False
    place: int = -1  # its present entry in the heaps; entries with another number are stale
    parked: bool = False
    refusals: int = 0
    promoted: bool = False


class Grant(NamedTuple):
    ticket: Ticket


class Parked(NamedTuple):
    ticket: Ticket
    limits: tuple[Limit, ...]


@dataclass(slots=True)
class _Line:
    """The tickets that want one thing, oldest first."""

    tickets: OrderedDict[Ticket, None] = field(default_factory=OrderedDict)
    overtaken: int = 0


_Heap = list[tuple[int, tuple[float, ...], int, Ticket]]


def _best(heap: _Heap) -> Ticket | None:
    while heap and heap[0][2] != heap[0][3].place:
        heapq.heappop(heap)
    return heap[0][3] if heap else None


class Dispatcher:
    def __init__(self, queues: Mapping[str, Queue]) -> None:
        self._queues = {**queues, NO_QUEUE: Queue(slots=0)}
        self.tickets: dict[NodeRef, Ticket] = {}
        self.held: dict[NodeRef, Demand] = {}  # by each node that was granted it; `hosts` is the one that was chosen
        self.holders: dict[Limit, dict[NodeRef, None]] = {}
        self.used: Counter[str] = Counter()
        self.depth: Counter[str] = Counter()
        self.origins: dict[str, str] = {}  # of the agents that answer
        self._heaps: dict[str, _Heap] = {}
        self._parked: dict[Limit, dict[str, _Heap]] = {}  # by queue, so that a full queue hides no other's ticket
        self._reserved: dict[Limit, Ticket] = {}
        self._lines: dict[Limit | str, _Line] = {}
        self._places = itertools.count()

    def enter(self, ticket: Ticket) -> None:
        self.tickets[ticket.node] = ticket
        self.depth[ticket.demand.queue] += not ticket.yields
        for wanted in _wanted(ticket):
            if wanted not in self._lines:
                self._lines[wanted] = _Line()
            self._lines[wanted].tickets[ticket] = None
        self._line_up(ticket)

    def withdraw(self, node: NodeRef) -> None:
        if ticket := self.tickets.pop(node, None):
            ticket.place = -1
            self.depth[ticket.demand.queue] -= not ticket.yields
            self._leave_lines(ticket)
            self._unreserve(ticket)
            self._wake_for(ticket.demand)

    def take(self, node: NodeRef, demand: Demand) -> None:
        self.held[node] = demand
        self.used[demand.queue] += demand.slots
        for limit in demand.hosts + demand.limits:
            self.holders.setdefault(limit, {})[node] = None

    def give_back(self, node: NodeRef) -> None:
        if demand := self.held.pop(node, None):
            self.used[demand.queue] -= demand.slots
            for limit in demand.hosts + demand.limits:
                del self.holders[limit][node]
                if not self.holders[limit]:
                    del self.holders[limit]
            self._wake_for(demand)

    def agent_up(self, name: str, origin: str) -> None:
        self.origins[name] = origin
        for limit in [limit for limit in self._parked if limit[:2] == (AGENT, name)]:
            self._wake(limit)

    def decide(self, may_go: Callable[[Ticket], bool]) -> Iterator[Grant | Parked]:
        """Grants or parks tickets until nothing more can start. A queue waits while its best ticket may not go."""
        while heads := [heap[0] for heap in self._heaps.values() if self._is_decidable(_best(heap), may_go)]:
            ticket = min(heads)[3]
            if limits := self.obstacle(ticket.demand, ticket):
                self._park(ticket, limits)
                yield Parked(ticket, limits)
                continue
            demand = ticket.demand
            with_room = sorted(filter(self._has_room, demand.hosts), key=self._load)
            self.take(ticket.node, demand._replace(hosts=tuple(with_room[:1])))
            self._count_overtaking(ticket)
            self.withdraw(ticket.node)
            yield Grant(ticket)

    def obstacle(self, demand: Demand, ticket: Ticket | None = None) -> tuple[Limit, ...]:
        """Returns what stands in the way of a demand, slots apart."""
        if demand.hosts and not any(map(self._has_room, demand.hosts)):
            return demand.hosts
        for limit in demand.limits:
            if not self._has_room(limit) or self._reserved.get(limit, ticket) is not ticket:
                return (limit,)
        return ()

    def _is_decidable(self, ticket: Ticket | None, may_go: Callable[[Ticket], bool]) -> bool:
        """Whether there is something to do about the best ticket of a queue: start it, or park it."""
        if not ticket or not may_go(ticket):
            return False
        demand = ticket.demand
        free = self._queues[demand.queue].slots - self.used[demand.queue]
        return demand.slots <= free or (free > 0 and bool(self.obstacle(demand, ticket)))

    def _has_room(self, limit: Limit) -> bool:
        answers = limit.kind != AGENT or limit.name in self.origins
        return answers and len(self.holders.get(limit, ())) < limit.capacity

    def _load(self, host: Limit) -> tuple[float, int]:
        running = len(self.holders.get(host, ()))
        return running / host.capacity, running

    def _line_up(self, ticket: Ticket) -> None:
        ticket.parked = False
        self._push(ticket, [self._heaps.setdefault(ticket.demand.queue, [])])

    def _push(self, ticket: Ticket, heaps: list[_Heap]) -> None:
        ticket.place = next(self._places)
        for heap in heaps:
            heapq.heappush(heap, (ticket.yields - ticket.promoted, ticket.rank, ticket.place, ticket))

    def _park(self, ticket: Ticket, limits: tuple[Limit, ...]) -> None:
        ticket.parked = True
        queue = ticket.demand.queue
        self._push(ticket, [self._parked.setdefault(limit, {}).setdefault(queue, []) for limit in limits])
        locks = [limit for limit in ticket.demand.limits if limit.kind == LOCK]
        if limits[0].kind == LOCK and not ticket.yields:
            ticket.refusals += 1
            insists = ticket.promoted or (ticket.refusals > 2 and len(locks) > 1)
            if insists and not any(lock in self._reserved for lock in locks):
                self._reserved.update(dict.fromkeys(locks, ticket))
        else:
            self._unreserve(ticket)  # a silent host must not keep locks from others
        self._wake_for(ticket.demand)

    def _unreserve(self, ticket: Ticket) -> None:
        for limit in ticket.demand.limits:
            if self._reserved.get(limit) is ticket:
                del self._reserved[limit]

    def _wake_for(self, demand: Demand) -> None:
        """A ticket that leaves its heap may have been woken for one of its limits, so the next in line is woken."""
        if self._parked:
            for limit in demand.hosts + demand.limits:
                self._wake(limit)

    def _wake(self, limit: Limit) -> None:
        if not self._has_room(limit):
            return
        if reserver := self._reserved.get(limit):
            if reserver.parked and all(self._has_room(each) for each in reserver.demand.limits if each.kind == LOCK):
                self._line_up(reserver)
            return
        heaps = self._parked.get(limit, {})
        for queue, heap in list(heaps.items()):
            if best := _best(heap):
                self._line_up(best)
            if not _best(heap):
                del heaps[queue]
        if not heaps:
            self._parked.pop(limit, None)

    def _count_overtaking(self, starter: Ticket) -> None:
        for wanted in _wanted(starter):
            if not (line := self._lines.get(wanted)):
                continue
            oldest = next(iter(line.tickets))
            if oldest is starter:
                line.overtaken = 0
            elif oldest.since < starter.since:
                line.overtaken += 1
                if line.overtaken >= MOST_OVERTAKEN:
                    line.overtaken = 0
                    oldest.promoted = True
                    self._leave_lines(oldest)
                    self._line_up(oldest)

    def _leave_lines(self, ticket: Ticket) -> None:
        for wanted in _wanted(ticket):
            if line := self._lines.get(wanted):
                line.tickets.pop(ticket, None)
                if not line.tickets:
                    del self._lines[wanted]


def _wanted(ticket: Ticket) -> list[Limit | str]:
    demand = ticket.demand
    if ticket.yields:
        return []
    return [demand.queue, *demand.limits, *(host for host in demand.hosts if host.capacity < float("inf"))]
