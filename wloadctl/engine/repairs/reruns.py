"""Running a node again: alone, with all that follows it, or with all that was built on it in other plans too."""

from typing import NamedTuple

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import PASSED, Outcome, RunState, State
from wloadctl.engine.nodes.attempts import close
from wloadctl.engine.nodes.reset import busy_among, repeat, turns_again
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.repairs import carryover
from wloadctl.engine.repairs.replan import change_plan
from wloadctl.engine.repairs.rules import blocked_by, shut_group
from wloadctl.engine.results import staleness
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle
from wloadctl.engine.world import World
from wloadctl.errors import Forbidden, Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.tags import Kind
from wloadctl.times import iso


class Reach(NamedTuple):
    """How far a rerun goes."""

    downstream: bool = False
    across_plans: bool = False
    within: frozenset[str] | None = None  # the only plans that it may reach


def rerun(world: World, run: Run, node: Node, reach: Reach, latest: Plan | None, force: bool) -> None:
    added = []
    if latest:
        if reach.across_plans:
            _consumers(world, run, None, reach)  # only to refuse before anything changes
        change_plan(world, run, latest, force, must_have=node.name)
        node, added = run.node(node.name), [each for each in run.tree if run[each].state is State.PENDING]
    elif not force:
        carryover.refuse_outdated_shape(world, run)
    afresh, continued = run.tree.subtree(node), blocked_by(run, node)
    if reach.downstream:
        afresh, continued = afresh + _following(run, [node]), []
    refreshed = staleness.refreshed_by(world, run, afresh)
    waits = [each for each in refreshed if each.kind is not Kind.FLOW]  # so that it is built on what has passed by then
    afresh = list(dict.fromkeys([*afresh, *_from_intakes(run, waits)]))
    if (reach.downstream or waits) and (refusal := busy_among(run, afresh + turns_again(run, afresh))):
        raise Refusal(refusal)
    consumers = _consumers(world, run, afresh, reach) if reach.across_plans else {}

    record = world.edit(run, node)
    record.override = None
    if record.state in PASSED and run.record.active and not reach.downstream:
        record.redone, run.redone[node] = True, run.tree.after(node)
    if record.child and record.state not in PASSED:  # a flow goes on with its child run, as on a resume
        afresh, continued = afresh[1:], [node, *continued]
    repeat(world, run, afresh, continued + added)
    lifecycle.reopen(world, run)
    staleness.clear(world, run, refreshed)
    for consumer, intakes in consumers.items():
        _rebuild(world, consumer, intakes)
    for consumer, intakes in consumers.items():
        staleness.clear(world, consumer, _from_intakes(consumer, intakes))


def _following(run: Run, origins: list[Node]) -> list[Node]:
    """What depends on these nodes. A loop that one of them feeds from outside comes whole, with all its iterations."""
    following = dict.fromkeys(run.tree.downstream(origins))
    for loop in _finished_loops(run):
        inside = run.tree.subtree(loop)
        if any(each in following for each in inside) and not any(map(loop.contains, origins)):
            following.update(dict.fromkeys(inside))
    return [each for each in following if not shut_group(run, each, following)]


def _from_intakes(run: Run, intakes: list[Node]) -> list[Node]:
    """The intakes and what follows them. A waitfor in a loop may have taken the work in during any iteration."""
    waits = [intake for intake in intakes if intake.kind is not Kind.FLOW]
    loops = [loop for loop in _finished_loops(run) if any(map(loop.contains, waits))]
    return [*intakes, *(each for loop in loops for each in run.tree.subtree(loop)), *_following(run, intakes)]


def _finished_loops(run: Run) -> list[Node]:
    """The loops that have ended after several iterations, of which a rerun inside would repeat only the last."""
    return [loop for loop in run.tree.having(attr.CYCLECOUNT) if run[loop].ended and run[loop].cycle > 1]


def _consumers(world: World, run: Run, nodes: list[Node] | None, reach: Reach) -> dict[Run, list[Node]]:
    """The runs that were built on these nodes, each with its intakes. Refuses if one of them cannot be rerun now."""
    found = staleness.built_on(world, run, nodes, past_stale=True)
    reached = {*(intake.run.record.plan for intake in found.intakes), *(link.plan for link in found.pruned)}
    if reach.within is not None and (others := reached - reach.within):
        raise Forbidden(
            f"plan {min(others)} was built on this, and is not one of this token's; rerun without --across-plans"
        )
    if found.intakes and not run.record.parent and not staleness.is_waited_for(world, run):
        raise Refusal(
            f"run {run.number} is partial or has been replaced, so other plans would not wait for it; rerun the latest "
            f"whole run that `wloadctl runs {run.record.plan}` lists for that time, or leave out --across-plans"
        )
    for link in found.pruned:
        when = iso(link.slot, world.site.zone) if link.slot else link.rundate
        again = Action(Verb.TRIGGER, name=link.plan, date=when).command
        raise Refusal(
            f"run {link.run} of {link.plan} was built on this, and has been pruned; rerun without --across-plans, "
            f"and then `{again}`"
        )
    consumers: dict[Run, list[Node]] = {}
    for intake in found.intakes:
        if intake.run.record.state is not RunState.CANCELLED:
            consumers.setdefault(intake.run, []).append(intake.node)
    for consumer, intakes in consumers.items():
        which = f"run {consumer.number} of {consumer.record.plan} was built on this"
        if consumer.plan.problem or consumer.halts:
            raise Refusal(f"{which}, and {consumer.plan.problem or 'is being stopped'}; rerun when that is over")
        if busy := next(
            (each for each in _to_rebuild(consumer, intakes) if each in consumer.live and not each.is_watch), None
        ):
            raise Refusal(f"{which}, and its {busy.name} is {consumer[busy].shown}; wait for it, or kill it first")
    return consumers


def _to_rebuild(run: Run, intakes: list[Node]) -> list[Node]:
    nodes = _from_intakes(run, intakes)
    return list(
        dict.fromkeys([*nodes, *(below for each in turns_again(run, nodes) for below in run.tree.subtree(each))])
    )


def _rebuild(world: World, run: Run, intakes: list[Node]) -> None:
    """Sends a run back to its intakes, which keep it in order: each now waits for work that has been sent back too."""
    nodes = _to_rebuild(run, intakes)
    for node in nodes:
        if node in run.live:
            close(NodeScope(world, run, node), Outcome.PREEMPTED)
    following = set(run.tree.downstream(intakes))
    flows = [each for each in intakes if each.kind is Kind.FLOW and each not in following]  # their children are rerun
    repeat(world, run, [node for node in nodes if node not in flows], flows)
    lifecycle.reopen(world, run)
