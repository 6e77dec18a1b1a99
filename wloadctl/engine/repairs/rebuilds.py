"""A repair across plans. It works out which runs to send back and how far, refuses if need be, and only then acts."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from wloadctl.contract.actions import Action, Verb, command_line
from wloadctl.contract.states import CaveatKind, Outcome, RunState
from wloadctl.engine.approvals.outstanding import why_not_by_itself
from wloadctl.engine.nodes.attempts import close
from wloadctl.engine.nodes.reset import repeat, turns_again
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.repairs.rules import shut_group
from wloadctl.engine.results import caveats, dependencies, partitions
from wloadctl.engine.results.dependencies import Consumers, Dependency, Work
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle
from wloadctl.engine.world import World
from wloadctl.errors import Forbidden, Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.times import iso


class _Rebuild(NamedTuple):
    """How far one run is sent back. Its dependencies keep it in order, since each waits for work that goes back too."""

    dependencies: list[Dependency]
    afresh: list[Node]
    continued: list[Node]  # each waits again for its child, which is sent back too

    @classmethod
    def of(cls, run: Run, found: list[Dependency], redone: Container[int]) -> "_Rebuild":
        nodes = resting_on(run, found)
        nodes += [below for each in turns_again(run, nodes) for below in run.tree.subtree(each)]
        after_another = {node for each in found for node in resting_on(run, [each]) if node is not each.node}
        callers = [
            each.node for each in found if each.node and each.goes_on_with_child and run[each.node].child in redone
        ]
        is_whole = any(each.node is None for each in found)
        continued = [node for node in callers if node not in after_another and not is_whole]
        return cls(found, [node for node in dict.fromkeys(nodes) if node not in continued], continued)


class Rebuilds(NamedTuple):
    runs: dict[Run, _Rebuild]
    recalled: dict[Run, Run]  # runs whose work will be done again by a new child, each with the run that will call it


def following(run: Run, origins: list[Node]) -> list[Node]:
    """What depends on these nodes. A loop that one of them feeds from outside comes whole, with all its iterations."""
    found = dict.fromkeys(run.tree.downstream(origins))
    for loop in _finished_loops(run):
        inside = run.tree.subtree(loop)
        if any(each in found for each in inside) and not any(map(loop.contains, origins)):
            found.update(dict.fromkeys(inside))
    return [each for each in found if not shut_group(run, each, found)]


def resting_on(run: Run, found: Sequence[Dependency]) -> list[Node]:
    """The dependencies' nodes and what follows them. A waitfor in a loop may have passed during any iteration."""
    tops = [each.node or run.root for each in found]
    waits = [each.node for each in found if each.node and not each.goes_on_with_child]
    tops += [loop for loop in _finished_loops(run) if any(map(loop.contains, waits))]
    return [*(below for top in tops for below in run.tree.subtree(top)), *following(run, tops)]


def _finished_loops(run: Run) -> list[Node]:
    """The loops that have ended after several iterations, of which a rerun inside would repeat only the last."""
    return [loop for loop in run.tree.having(attr.CYCLECOUNT) if run[loop].ended and run[loop].cycle > 1]


def work_out(
    world: World, origin: Run, afresh: list[Node], within: frozenset[str] | None, continued: Sequence[Node] = ()
) -> Rebuilds:
    """Finds all that was built on these nodes, or on a child that the repair calls again. It changes nothing."""
    recalled: dict[Run, Run] = {}
    while True:
        works = [Work(origin, [*afresh, *continued]), *map(_as_recalled, recalled)]
        found = dependencies.built_on(world, works, past_stale=True)
        runs = _in_use(world, origin, found.dependencies, _children_of(origin, afresh))
        callers = {origin: afresh} | {run: rebuild.afresh for run, rebuild in runs.items()}
        more = {
            old: run for run, nodes in callers.items() for old in _recalled_by(world, run, nodes) if old is not origin
        }
        if more.keys() <= recalled.keys():
            _refuse_if_need_be(world, origin, found, runs, within)
            return Rebuilds(runs, recalled)
        recalled |= more


def _as_recalled(run: Run) -> Work:
    return Work(run, is_for_period=False, has_caller=False, is_correction=False)


def _in_use(world: World, origin: Run, found: list[Dependency], dropped: set[int]) -> dict[Run, _Rebuild]:
    """The runs to send back: each child that its caller will wait for again, and each other run that is current.

    A child is `dropped` if a new one will be called in its place.
    """
    by_run: dict[Run, list[Dependency]] = {}
    for each in found:
        by_run.setdefault(each.run, []).append(each)
    chosen: dict[Run, _Rebuild] = {}
    redone = {run.number for run in (origin, *by_run)}
    for run in sorted(by_run, key=lambda run: run.number):  # which has a caller before its children
        if run.number in dropped or run.record.parent in dropped:
            dropped.add(run.number)
            continue
        caller = dependencies.caller_of(world, run)
        is_awaited = bool(caller and caller.run in chosen) or world.caller(run) is not None
        if (is_awaited or run.record.is_current) and run.record.state is not RunState.CANCELLED:
            chosen[run] = _Rebuild.of(run, by_run[run], redone)
            dropped |= _children_of(run, chosen[run].afresh)
    return chosen


def _children_of(run: Run, nodes: list[Node]) -> set[int]:
    return {number for node in nodes for number in run[node].children}


def _recalled_by(world: World, run: Run, afresh: list[Node]) -> Iterator[Run]:
    """The current runs whose work these nodes will have new children do, if another run was built on them."""
    todo = sorted(_children_of(run, afresh))
    for number in todo:
        if child := world.find_if_kept(number):
            todo += sorted(_children_of(child, child.touched()))
            partition = partitions.of_run(world, child.record)
            if partition and (old := world.find_if_kept(partition.run)):
                consumers = dependencies.built_on(world, [_as_recalled(old)], past_stale=True).dependencies
                yield from [old] * any(each.run is not run for each in consumers)


def _refuse_if_need_be(
    world: World, origin: Run, found: Consumers, runs: dict[Run, _Rebuild], within: frozenset[str] | None
) -> None:
    reached = {*(run.record.plan for run in runs), *(each.plan for each in found.pruned)}
    if within is not None and (others := reached - within):
        raise Forbidden(
            f"plan {min(others)} was built on this, and is not one of this token's; rerun without --across-plans"
        )
    if runs and not origin.record.parent and not origin.record.may.be_current:
        raise Refusal(
            f"run {origin.number} is partial, so other plans would not wait for it; rerun the run that "
            f"`{command_line('partitions', origin.record.plan)}` lists for that time, or leave out --across-plans"
        )
    for number, plan, (rundate, due) in found.pruned:
        again = Action(Verb.TRIGGER, name=plan, date=iso(due, world.site.zone) or rundate).command
        raise Refusal(
            f"run {number} of {plan} was built on this, and has been pruned; rerun without --across-plans, "
            f"and then `{again}`"
        )
    for run, rebuild in runs.items():
        if refusal := why_not_by_itself(run):
            raise Refusal(refusal)
        which = f"run {run.number} of {run.record.plan} was built on this"
        if run.plan.problem or run.halts:
            raise Refusal(f"{which}, and {run.plan.problem or 'is being stopped'}; rerun when that is over")
        nodes = (*rebuild.afresh, *rebuild.continued)
        if busy := next((each for each in nodes if each in run.live and not each.is_watch), None):
            raise Refusal(f"{which}, and its {busy.name} is {run[busy].shown}; wait for it, or kill it first")


def carry_out(world: World, rebuilds: Rebuilds) -> None:
    # A run that is reopened becomes current, so one that is current goes last, and stays so.
    for run, rebuild in sorted(rebuilds.runs.items(), key=lambda item: item[0].record.is_current):
        for node in rebuild.afresh:
            if node in run.live:
                close(NodeScope(world, run, node), Outcome.PREEMPTED)
        repeat(world, run, rebuild.afresh, rebuild.continued)
        lifecycle.reopen(world, run, in_order=any(each.node is None for each in rebuild.dependencies))
    for run, rebuild in rebuilds.runs.items():
        again = {*rebuild.afresh, *rebuild.continued}
        dependencies.clear(world, run, [*rebuild.dependencies, *(Dependency(run, node) for node in again)])
    for old, caller in rebuilds.recalled.items():
        caveats.add(world, old, CaveatKind.RECALLED, f"run {caller.number} of {caller.record.plan} is to call it again")
        world.edit_run(caller).recalled = [*(caller.record.recalled or ()), old.number]
