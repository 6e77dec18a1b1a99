"""How long the nodes of one run worked and waited, and which node of another run each is to be compared with."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from wloadctl.contract.past import CostJson
from wloadctl.engine import Attempt, Run, Trail
from wloadctl.plan.node import Node

_DATE = re.compile(r"(?:19|20)\d\d(?:[-_/.T: ]?\d\d)+")  # or a month, or a time


def _families(node: Node) -> list[tuple[str, ...]]:
    """Names the copies that this one is like, the closest first: those that differ only in a date, and then all."""
    return [(node.names[0], _DATE.sub("#", node.name)), (node.names[0],)] if node.copy else []


def gaps(attempts: Sequence[Attempt], ready: float) -> Iterator[tuple[float, Attempt]]:
    """Yields each attempt with the time from which it could have started, as far as the path is concerned."""
    yield from ((ready, first) for first in attempts[:1])
    yield from ((max(one.ended_at or 0, ready), then) for one, then in pairwise(attempts))


class Timings:
    def __init__(self, run: Run, attempts: Iterable[Attempt], now: float, until: float = math.inf) -> None:
        """Attempts that began after `until` are left out."""
        self.run, self._now, self._trail = run, now, Trail(run)
        self.attempts: dict[Node, list[Attempt]] = {}
        for attempt in attempts:
            if attempt.started_at <= until and (node := run.tree.by_name.get(attempt.node)):
                self.attempts.setdefault(node, []).append(attempt)
        self.started_at = run.record.started_at or run.record.ended_at or now
        self.start_delay = self.started_at - run.record.due_at

    def path_to(self, top: Node) -> list[Node]:
        return [node for node in self._trail.path_to(top) if node in self.attempts]

    def length_to(self, top: Node) -> float:
        """From when the run was due to the end of that node, or until now."""
        end = self.run.record.ended_at if top is self.run.root else self.run[top].ended_at
        return (end or self._now) - self.run.record.due_at

    def end_of(self, node: Node | None) -> float:
        """When the node's last attempt ended. With no node, when the run started."""
        return (self.attempts[node][-1].ended_at or self._now) if node in self.attempts and node else self.started_at

    def ready_at(self, node: Node) -> float:
        """When the last node that this one waited for had ended."""
        return self.end_of(self._trail.step_before(node))

    def waited(self, node: Node, ready: float) -> float:
        return sum(max(attempt.started_at - since, 0) for since, attempt in gaps(self.attempts[node], ready))

    def seconds(self, node: Node) -> float:
        return sum((each.ended_at or self._now) - each.started_at for each in self.attempts[node])

    def cost(self, node: Node) -> CostJson:
        attempts = self.attempts[node]
        cpu = [each.cpu_seconds for each in attempts if each.cpu_seconds is not None]
        return {
            "seconds": self.seconds(node),
            "attempts": len(attempts),
            "cpu_seconds": sum(cpu) if cpu else None,
            "peak_memory": max((each.peak_memory for each in attempts if each.peak_memory is not None), default=None),
        }

    def counterpart(self, node: Node, of: "Timings") -> Node | None:
        """The node here that stands for one of another run.

        That is the node of its name. For a copy that has none, it is the one of the same rank among those like it, so
        that the slowest copy is compared with the slowest.
        """
        if (same := self.run.tree.by_name.get(node.name)) in self.attempts:
            return same
        for family in _families(node):
            if ours := self._by_family.get(family):
                share = of._ranks[family, node] / max(len(of._by_family[family]) - 1, 1)
                return ours[round(share * (len(ours) - 1))]
        return None

    @cached_property
    def _by_family(self) -> dict[tuple[str, ...], list[Node]]:
        """The slowest first."""
        found = defaultdict(list)
        for node in sorted(self.attempts, key=self.seconds, reverse=True):
            for family in _families(node):
                found[family].append(node)
        return dict(found)

    @cached_property
    def _ranks(self) -> dict[tuple[tuple[str, ...], Node], int]:
        return {(family, node): rank for family, nodes in self._by_family.items() for rank, node in enumerate(nodes)}
