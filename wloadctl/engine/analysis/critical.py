"""The critical path of a run that has happened, or has been simulated."""

from bisect import bisect_right
from collections.abc import Sequence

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
        rivals = jobs[bisect_right(jobs, since, key=finish) : bisect_right(jobs, started, key=finish)]
        rivals = [each for each in rivals if each not in path] if node.is_job else []
        node = latest([each for each in rivals if _locks(each) & _locks(node)] or rivals) or need
    return [node for node in reversed(path) if run[node].attempts]


def _locks(job: Node) -> set[str]:
    locks = job.constant(attr.OSTR)
    return set(locks or ())
