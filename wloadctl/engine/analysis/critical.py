"""The critical path of a run that has happened, or has been simulated."""

import math
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator
from itertools import chain

from wloadctl.contract.states import PASSED
from wloadctl.engine.run import Run
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node

HANDOVER = 0.5  # a job that starts this soon after another has ended was waiting for its slot or lock


def critical_path(run: Run) -> list[Node]:
    return Trail(run).path_to(run.root)


class Trail:
    """Follows the nodes of one run back, each to the last that it waited for."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._jobs = sorted((node for node in run.tree if node.is_job and run[node].started_at), key=self._finish)
        self._ends = list(map(self._finish, self._jobs))  # of jobs that end together, the last in the plan is last
        self._last_in: dict[Node, Node] = {}

    def path_to(self, top: Node) -> list[Node]:
        """The chain of nodes with attempts that ends with the last to finish from `top` down."""
        return list(self._back_from(self._latest([top])))[::-1]

    def step_before(self, node: Node) -> Node | None:
        return next((each for each in self._back_from(node) if each is not node), None)

    def _back_from(self, node: Node | None) -> Iterator[Node]:
        seen: set[Node] = set()
        while node and (node := self._last_below(node)) not in seen:
            seen.add(node)
            if self._run[node].attempts:
                yield node
            node = self._before(node, seen)

    def _last_below(self, top: Node) -> Node:
        if top not in self._last_in:
            node = top
            while below := self._latest(self._run.tree.children(node)):
                node = below
            self._last_in[top] = node
        return self._last_in[top]

    def _before(self, node: Node, seen: Container[Node]) -> Node | None:
        run = self._run
        need = self._latest(need for each in node.lineage() for need in run.tree.needs(each))
        if not (node.is_job and (started := run[node].started_at)):
            return need
        since = max(self._finish(need) if need else 0, started - HANDOVER)
        rivals = self._jobs[bisect_right(self._ends, since) : bisect_right(self._ends, started)]
        return _made_room_for(node, (each for each in reversed(rivals) if each not in seen)) or need

    def _finish(self, node: Node) -> float:
        return self._run[node].ended_at or math.inf

    def _latest(self, nodes: Iterable[Node]) -> Node | None:
        """The last to finish of those that have had their turn. One that was skipped leads on to its own needs."""
        reached = (node for node in nodes if self._run[node].started_at or self._run[node].state in PASSED)
        return max(reached, key=lambda node: (self._finish(node), node.order), default=None)


def _made_room_for(job: Node, rivals: Iterator[Node]) -> Node | None:
    """Picks the first of the rivals that shares a lock with the job, or else the very first."""
    last, locks = next(rivals, None), _locks(job)
    return next((each for each in chain([last], rivals) if _locks(each) & locks), last) if last and locks else last


def _locks(job: Node) -> set[str]:
    locks = job.constant(attr.OSTR)
    return set(locks or ())
