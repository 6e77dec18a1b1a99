"""The critical path of a run that has happened, or has been simulated."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain

from wloadctl.engine.run import Run
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node

HANDOVER = 0.5  # a job that starts this soon after another has ended was waiting for its slot or lock


def critical_path(run: Run) -> list[Node]:
    """The chain that ends with the last node to finish, in which each node is the last that the next waited for."""

    def finish(node: Node) -> float:
        return run[node].ended_at or float("inf")

    def latest(nodes: Sequence[Node]) -> Node | None:
        return max((node for node in nodes if run[node].started_at), key=lambda n: (finish(n), n.order), default=None)

    jobs = sorted((node for node in run.tree if node.is_job and run[node].started_at), key=finish)
    ends = list(map(finish, jobs))  # of jobs that end together, the last in the plan is last here too
    path: dict[Node, None] = {}
    node = latest([run.root])
    while node:
        while below := latest(run.tree.children(node)):
            node = below
        if node in path:
            break
        path[node] = None
        started = run[node].started_at or 0
        need = latest([need for each in node.lineage() for need in run.tree.needs(each)])
        since = max(finish(need) if need else 0, started - HANDOVER)
        rivals = jobs[bisect_right(ends, since) : bisect_right(ends, started)] if node.is_job else []
        node = _made_room_for(node, (each for each in reversed(rivals) if each not in path)) or need
    return [node for node in reversed(path) if run[node].attempts]


def _made_room_for(job: Node, rivals: Iterator[Node]) -> Node | None:
    """Picks the first of the rivals that shares a lock with the job, or else the very first."""
    last, locks = next(rivals, None), _locks(job)
    return next((each for each in chain([last], rivals) if _locks(each) & locks), last) if last and locks else last


def _locks(job: Node) -> set[str]:
    locks = job.constant(attr.OSTR)
    return set(locks or ())
