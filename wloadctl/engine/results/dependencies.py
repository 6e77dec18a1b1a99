"""What was built on work that is being done again.

A run depends on another's work through a waitfor that passed, through a node that called it, or as a whole by
`afterprevious`. When that work runs again the dependency is stale, and so is all that was built on what follows it, in
any plan. It is fresh again when all that follows it is rerun.
"""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from wloadctl.contract.states import PASSED, RUN_PASSED, CaveatKind, Outcome, RunClass, RunState, Trigger
from wloadctl.engine.approvals import validity
from wloadctl.engine.partition import Partition
from wloadctl.engine.records import Link, Period, RunRecord
from wloadctl.engine.results import caveats, partitions
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind


class Dependency(NamedTuple):
    run: Run
    node: Node | None  # None: the whole run depends on the run before it

    @property
    def name(self) -> str | None:
        return self.node.name if self.node else None

    @property
    def goes_on_with_child(self) -> bool:
        """Whether it rests on just one child run, so that it is enough to wait for that one again."""
        return bool(self.node and self.run[self.node].child and not self.run[self.node].earlier_children)

    @property
    def nodes(self) -> list[Node]:
        """The nodes that rest on the work."""
        top = self.node or self.run.root
        return [*self.run.tree.subtree(top), *self.run.tree.downstream([top])]

    @property
    def work(self) -> list[Node]:
        """Those of them that have begun to do something."""
        run, nodes = self.run, self.nodes[self.goes_on_with_child :]
        return [node for node in nodes if run[node].cycle and run[node].attempts and not node.is_watch]


class Pruned(NamedTuple):
    """A current run that was built on the work, and is gone."""

    run: int
    plan: str
    period: Period


class Work(NamedTuple):
    """Some of the work of one run."""

    run: Run | Pruned
    nodes: Iterable[Node] | None = None  # None is all
    is_for_period: bool = True  # it bears on whoever waited for its period, and not only on those who took this run
    has_caller: bool = True  # false if the caller is about to make another run in its place
    is_correction: bool = True  # false if it is only built on one


class Consumers(NamedTuple):
    dependencies: list[Dependency]
    pruned: list[Pruned]


def built_on(world: World, origins: Sequence[Work], *, past_stale: bool) -> Consumers:
    """Finds what other runs built on this work, directly or not, nearest first."""
    found: dict[Dependency | Pruned, None] = {}
    todo = list(origins)
    for work in todo:
        for each in built_directly_on(world, work):
            if each in found or each.run is origins[0].run:
                continue
            if isinstance(each, Pruned):
                todo.append(Work(each))
            elif past_stale or not caveats.has(each.run, CaveatKind.STALE, each.name):
                todo.append(Work(each.run, each.nodes, is_for_period=each.run.record.is_current, is_correction=False))
            else:
                continue
            found[each] = None
    return Consumers([it for it in found if isinstance(it, Dependency)], [it for it in found if isinstance(it, Pruned)])


def built_directly_on(world: World, work: Work) -> Iterator[Dependency | Pruned]:
    if isinstance(run := work.run, Pruned):
        number, plan, period = run
        entry = world.loaded.get(plan)
        is_ordered = bool(entry and entry.loaded and not entry.problem and world.plan(plan).options.afterprevious)
    else:
        if work.has_caller and (caller := caller_of(world, run)):
            yield caller
        if not run.record.may.make_stale or run.record.trigger is Trigger.AD_HOC:
            return
        number, plan, period = run.number, run.record.plan, run.record.period
        is_ordered = run.plan.options.afterprevious
        if work.is_correction and not run.record.parent and run.record.run_class is not RunClass.SCHEDULED:
            yield from _callers_of_partition(world, run.record)
    links = [*world.history.links_from(plan, period.rundate), *world.changes.links.get((plan, period.rundate), ())]
    touched = None if work.nodes is None or not links else _names_around(work.nodes)
    for link in links:
        is_meant = link.source_node is None or touched is None or link.source_node in touched
        if is_meant and link.source_due in (None, period.intraday_due):
            yield from _at_end_of(world, link, None if work.is_for_period else number)
    if is_ordered and work.is_for_period:
        yield from _next_in_order(world, plan, period)


def _callers_of_partition(world: World, record: RunRecord) -> Iterator[Dependency]:
    """Those who had a child do the work that this run does again."""
    same = (each for each in world.history.children(record.plan, record.period) if each.parameters == record.parameters)
    return filter(None, (caller_of(world, child) for each in same if (child := world.find_if_kept(each.number))))


def _at_end_of(world: World, link: Link, only_on: int | None) -> Iterator[Dependency | Pruned]:
    if not (consumer := world.find_if_kept(link.run)):
        period = Period(link.rundate, link.intraday_due)
        if not only_on and any(_may_count(world, link.run, it) for it in partitions.current(world, link.plan, period)):
            yield Pruned(link.run, link.plan, period)
    elif node := consumer.tree.by_name.get(link.node):
        has_taken_it = not only_on or str(only_on) in (consumer[node].outputs or {}).get("run", ())
        if has_taken_it and (consumer[node].state in PASSED or Dependency(consumer, node).work):
            yield Dependency(consumer, node)


def _may_count(world: World, number: int, partition: Partition) -> bool:
    """Whether that run is the partition's current one, or may get its place back."""
    later = world.runs.get(partition.run)
    return partition.run == number or bool(later and number in (later.record.replaces or ()))


def _next_in_order(world: World, plan: str, period: Period) -> Iterator[Dependency | Pruned]:
    """The runs of the next period that no longer wait for this one, with any that may get their place back."""
    for partition in partitions.neighbours(world, plan, period, 1):
        if not (run := world.find_if_kept(partition.run)):
            yield Pruned(partition.run, plan, partition.period)
            continue
        for each in filter(None, [run, *map(world.find_if_kept, run.record.replaces or ())]):
            if each.plan.options.afterprevious and (each.record.has_begun or each.record.state is RunState.RUNNING):
                yield Dependency(each, None)


def _names_around(nodes: Iterable[Node]) -> Set[str]:
    return {around.name for node in nodes for around in node.lineage()}


def caller_of(world: World, run: Run) -> Dependency | None:
    """The node that called this run and has passed, or the loop that called it in an earlier iteration."""
    if not run.record.parent or not (parent := world.find_if_kept(run.record.parent)):
        return None
    node = parent.tree.by_name.get(run.record.parent_node or "")
    if node and parent[node].child == run.number:
        return Dependency(parent, node) if parent[node].state in PASSED else None
    loops = (each for each in parent.touched() if run.number in (parent[each].earlier_children or ()))
    return next((Dependency(parent, loop) for loop in loops), None)


def mark_consumers_stale(world: World, run: Run, nodes: Iterable[Node] | None) -> None:
    """Marks all that was built on the work of these nodes, which is about to be done again."""
    reason = f"it was built on {run.record.plan} for {run.record.rundate}, which was done again in run {run.number}"
    for each in built_on(world, [Work(run, nodes)], past_stale=False).dependencies:
        mark_stale(world, each, reason)


def mark_stale(world: World, dependency: Dependency, reason: str) -> None:
    if not dependency.run.record.caveat(CaveatKind.STALE):
        world.hooks.on_stale(dependency.run)
    caveats.add(world, dependency.run, CaveatKind.STALE, reason, dependency.name)
    if (run := dependency.run).record.active:
        validity.withdraw_after(
            world, run, [dependency.node or run.root], "work of another run before it is done again"
        )


def note_work(world: World, run: Run) -> None:
    """Notes that a run, and with it each that calls it, has begun its work. It can no longer give its place back."""
    while not run.record.has_begun and not run.is_being_cancelled:
        record = world.edit_run(run)
        for old in filter(None, map(world.find_if_kept, record.replaces or ())):
            left = [*(old.record.recalled or ()), *(each.number for each in failed_children(world, old))]
            record.recalled = [*(record.recalled or ()), *left] or None
        record.has_begun, record.replaces = True, None
        mark_earlier_work_stale(world, run)
        if not (caller := world.caller(run)):
            return
        run = caller[0]


def mark_earlier_work_stale(world: World, run: Run) -> None:
    """Marks all that was built on the work which this run does again."""
    own = (node for node in run.tree if not run.tree.children(node) and not run.is_left_out(node))
    mark_consumers_stale(world, run, None if run.record.only is None else own)


def failed_children(world: World, run: Run) -> list[Run]:
    """The failed runs that a run has called, and those that they have called."""
    found = [run]
    for each in found:
        if not each.plan.of_kind(Kind.FLOW):
            continue
        unpassed = (each[node].child for node in each.touched() if each[node].state not in PASSED)
        children = (world.find_if_kept(number) for number in unpassed if number)
        found += (child for child in children if child and child.record.state is RunState.FAILED)
    return found[1:]


def note_end(world: World, run: Run) -> None:
    """Marks what was built while a run that nothing waits for was still to change that work."""
    caller = caller_of(world, run)
    if run.record.is_current and not caller:
        return
    if found := built_on(world, [Work(run)], past_stale=False).dependencies:
        since = min((it.run[it.node].ended_at if it.node else it.run.record.started_at) or world.now for it in found)
        workers = (node for node in run.touched() if run[node].attempts and run[node].started_at and not node.is_watch)
        if later := [node for node in workers if (run[node].ended_at or 0) > since]:
            mark_consumers_stale(world, run, later)
    tell_callers(world, run)


def tell_callers(world: World, run: Run) -> None:
    """Keeps a node that took a child's success stale until that child is well again, and then only if work followed."""
    while (caller := caller_of(world, run)) and caller.node:
        record = run.record
        if record.state not in RUN_PASSED and caller.run[caller.node].outcome in (
            None,
            Outcome.SUCCESS,
            Outcome.WARNING,
        ):
            reason = f"it called run {run.number} of {record.plan}, which did not pass when it was run again"
            clear(world, caller.run, [caller])
            mark_stale(world, caller, reason)
        elif not record.active and not stale_dependencies(run) and not caller.work:
            clear(world, caller.run, [caller])
        if (run := caller.run).record.active:
            return


def stale_dependencies(run: Run) -> list[Dependency]:
    """In the plan's order. One whose node a later plan has dropped stands for the whole run."""
    names = [each["node"] for each in run.record.caveats or () if each["kind"] == CaveatKind.STALE]
    nodes = {run.tree.by_name.get(name or ""): None for name in names}
    return [Dependency(run, node) for node in sorted(nodes, key=lambda node: (node or run.root).order)]


def is_stale(run: Run, name: str | None) -> bool:
    """Whether the run, or that node of it, rests on a stale dependency."""
    return any(name is None or name in _names_around(each.nodes) for each in stale_dependencies(run))


def refreshed_by(world: World, run: Run, again: Iterable[Node]) -> list[Dependency]:
    """The stale dependencies after which nothing will be left of the old work once these nodes have run again."""
    chosen, found = set(again), []
    for each in stale_dependencies(run):
        work, node = each.work, each.node or run.root
        child = world.find_if_kept(run[node].child or 0) if each.goes_on_with_child and node not in chosen else None
        is_child_behind = child is not None and (is_stale(child, None) or child.record.state is RunState.FAILED)
        if chosen.issuperset(work) and (work or node in chosen) and not is_child_behind:
            found.append(each)
    return found


def clear(world: World, run: Run, fresh: Iterable[Dependency]) -> None:
    nodes = {each.node for each in fresh}
    caveats.clear(
        world, run, lambda it: it["kind"] == CaveatKind.STALE and run.tree.by_name.get(it["node"] or "") in nodes
    )
