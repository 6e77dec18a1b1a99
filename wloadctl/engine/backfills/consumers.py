"""What a backfill across plans adds: a new run for each partition that was built on its own, directly or not."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from wloadctl.contract.states import RunState
from wloadctl.engine.backfills import drafts
from wloadctl.engine.backfills.drafts import Draft
from wloadctl.engine.backfills.ranges import refuse_too_many
from wloadctl.engine.partition import Partition
from wloadctl.engine.records import Period
from wloadctl.engine.results import dependencies, partitions
from wloadctl.engine.results.dependencies import Dependency, Pruned, Work
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.errors import Forbidden, Refusal
from wloadctl.plan.tags import Kind


class _Call(NamedTuple):
    """Work that a flow will have a new child do."""

    plan: str
    period: Period
    parameters: Mapping[str, str] | None  # None if they are not known


def with_consumers(world: World, own: list[Draft], within: frozenset[str] | None) -> list[Draft]:
    """Adds the consumers to these drafts, each with those that it follows. It changes nothing.

    A partition that another of the runs will call by a flow is left to that run, so that it is done once.
    """
    found, by_run = list(own), {each.partition.run: each for each in own if each.partition}
    called: dict[tuple[str, Period], list[Mapping[str, str] | None]] = {}
    for draft in found:
        calls = list(_calls_of(world, draft))
        for call in calls:
            called.setdefault(call[:2], []).append(call.parameters)
        works = [Work(Run(draft.record, world.plan(draft.record.plan)))]
        works += (Work(Pruned(0, call.plan, call.period)) for call in calls)
        for consumer in (each for work in works for each in dependencies.built_directly_on(world, work)):
            if not (partition := _to_redo(world, consumer)):
                continue
            if partition.run not in by_run:
                _refuse_if_need_be(world, partition, within)
                found.append(by_run.setdefault(partition.run, drafts.again(world, partition)))
                refuse_too_many(len(found))
            by_run[partition.run].follows[draft] = None

    def is_called(draft: Draft) -> bool:
        record = draft.record
        return any(each in (None, record.given) for each in called.get((record.plan, record.period), ()))

    kept = dict.fromkeys(each for each in found if not is_called(each))
    for draft in kept:
        draft.follows = {each: None for each in draft.follows if each in kept}
    _break_cycles(list(kept))
    return list(kept)


def _calls_of(world: World, draft: Draft) -> Iterator[_Call]:
    """The children that the partition's last run had, or if that is gone those that the plan's text names."""
    if old := draft.partition and world.find_if_kept(draft.partition.run):
        runs = [old]
        for run in runs:
            if run.plan.of_kind(Kind.FLOW):
                runs += filter(
                    None, (world.find_if_kept(each) for node in run.touched() for each in run[node].children)
                )
        yield from (_Call(run.record.plan, run.record.period, run.record.parameters or {}) for run in runs[1:])
        return
    names = [draft.record.plan]
    for name in names:
        is_loaded = (each for each in world.plan(name).called_plans if world.is_loaded(each))
        names += [each for each in is_loaded if each not in names]
    yield from (_Call(name, draft.record.period, None) for name in names[1:])


def _to_redo(world: World, consumer: Dependency | Pruned) -> Partition | None:
    """The partition that a new run is to do again for this consumer. A child is done again by its parent."""
    if isinstance(consumer, Pruned):
        return next((it for it in partitions.current(world, *consumer[1:]) if it.run == consumer.run), None)
    run = consumer.run
    while (caller := dependencies.caller_of(world, run)) and caller.run.record.is_current:
        run = caller.run
    return Partition.of(run.record) if run.record.is_current and run.record.state is not RunState.CANCELLED else None


def _refuse_if_need_be(world: World, partition: Partition, within: frozenset[str] | None) -> None:
    if within is not None and partition.plan not in within:
        raise Forbidden(
            f"plan {partition.plan} was built on this, and is not one of this token's; leave out --across-plans"
        )
    try:
        world.plan(partition.plan)
    except Refusal as problem:
        which = f"run {partition.run} of {partition.plan} was built on this"
        raise Refusal(f"{which}, and {problem}, or leave out --across-plans") from None


def _break_cycles(found: list[Draft]) -> None:
    """Lets runs that wait for nodes of each other start side by side. Their `waitfor` nodes keep them in order."""
    while True:
        try:
            TopologicalSorter({each: each.follows for each in found}).prepare()
        except CycleError as problem:
            for earlier, later in pairwise(problem.args[1]):
                del later.follows[earlier]
        else:
            return
