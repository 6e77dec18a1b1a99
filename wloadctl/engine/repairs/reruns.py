"""Running a node again: alone, with all that follows it, or with all that was built on it in other plans too."""

from typing import NamedTuple

from wloadctl.contract.actors import Actor
from wloadctl.contract.states import PASSED, State
from wloadctl.engine.approvals import requesters
from wloadctl.engine.nodes.reset import busy_among, repeat, turns_again
from wloadctl.engine.repairs import carryover, rebuilds
from wloadctl.engine.repairs.replan import change_plan
from wloadctl.engine.repairs.rules import blocked_by
from wloadctl.engine.results import dependencies
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan


class Reach(NamedTuple):
    """How far a rerun goes."""

    downstream: bool = False
    across_plans: bool = False
    within: frozenset[str] | None = None  # the only plans that it may reach


def rerun(world: World, run: Run, node: Node, reach: Reach, latest: Plan | None, force: bool, by: Actor | None) -> None:
    added = []
    if latest:
        if reach.across_plans:
            rebuilds.work_out(world, run, list(run.tree), reach.within)  # only to refuse before anything changes
        change_plan(world, run, latest, force, must_have=node.name)
        node, added = run.node(node.name), [each for each in run.tree if run[each].state is State.PENDING]
    elif not force:
        carryover.refuse_outdated_shape(world, run)
    afresh, continued = run.tree.subtree(node), blocked_by(run, node)
    if reach.downstream:
        afresh, continued = afresh + rebuilds.following(run, [node]), []
    refreshed = dependencies.refreshed_by(world, run, afresh)
    waits = [
        each for each in refreshed if not each.goes_on_with_child
    ]  # so that it is built on what has passed by then
    afresh = list(dict.fromkeys([*afresh, *rebuilds.resting_on(run, waits)]))
    if (reach.downstream or waits) and (refusal := busy_among(run, afresh + turns_again(run, afresh))):
        raise Refusal(refusal)
    record = run[node]
    if record.child and record.state not in PASSED:  # it goes on with its child run, as on a resume
        afresh, continued = afresh[1:], [node, *continued]
    others = rebuilds.work_out(world, run, afresh, reach.within, continued) if reach.across_plans else None

    world.edit(run, node).override = None
    if record.state in PASSED and run.record.active and not reach.downstream:
        record.redone, run.redone[node] = True, run.tree.after(node)
    repeat(world, run, afresh, continued + added)
    lifecycle.reopen(world, run, in_order=any(each.node is None for each in refreshed))
    dependencies.clear(world, run, refreshed)
    if others:
        rebuilds.carry_out(world, others)
        for each in others.runs:
            requesters.note(world, each, by, "rerun --across-plans")
