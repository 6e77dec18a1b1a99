"""How long jobs are expected to take, and how much of a run is left after each."""

from collections.abc import Mapping
from statistics import median

from wloadctl.plan.moments import Moment, before, sorter
from wloadctl.plan.tree import Tree

UNKNOWN_DURATION = 60.0


def usual_duration(tree: Tree, known: Mapping[str, float]) -> float:
    """What a job with no history is taken to need: as long as the plan's others."""
    return median([known[node.name] for node in tree if node.is_job and node.name in known] or [UNKNOWN_DURATION])


def expected_durations(tree: Tree, known: Mapping[str, float]) -> dict[str, float]:
    usual = usual_duration(tree, known)
    return {node.name: known.get(node.name, usual) for node in tree if node.is_job}


def remaining_chains(tree: Tree, durations: Mapping[str, float]) -> dict[str, float]:
    """Gives each job the length of the longest chain from its start to the end of the run."""
    remaining: dict[Moment, float] = {}
    for moment in reversed(list(sorter(tree).static_order())):
        own = 0.0 if moment.is_end else durations.get(moment.node.name, 0.0)
        length = remaining[moment] = remaining.get(moment, 0.0) + own
        for earlier in before(tree, moment):
            remaining[earlier] = max(remaining.get(earlier, 0.0), length)
    return {job: remaining[Moment(tree.by_name[job], False)] for job in durations}
