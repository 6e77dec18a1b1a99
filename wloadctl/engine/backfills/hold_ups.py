"""Keeps a backfill from costing a plan a due time.

A backfill goes behind other work, but what it has begun keeps its place, its slots and its locks, and other runs may
wait for its results. A plan that is held up so is marked, and `catchup` does not pass over its next due time. This
module finds the waits that are going on, and `World.note_wait` hears of those that end.
"""

from itertools import islice

from wloadctl.contract.states import RunState
from wloadctl.engine.records import LoadedPlan
from wloadctl.engine.runs import yielding
from wloadctl.engine.world import World

_CROWDED_LANE = 100  # subjects; the engine is then busy with the backfill itself, and each turn is slow


def review(world: World, entry: LoadedPlan) -> None:
    if not world.backfills or entry.held_up:
        return
    is_due = entry.next_at is not None and entry.next_at <= world.now
    if (is_due or not all(fire.deferred for fire in entry.waiting[-1:])) and _is_held_up(world, entry.name):
        world.note_held_up(entry.name)


def _is_held_up(world: World, name: str) -> bool:
    if any(len(world.agenda.lanes.get(each.plan, ())) > _CROWDED_LANE for each in world.backfills.values()):
        return True
    in_the_way = list(islice(world.runs_of[name].regular.values(), world.plan(name).options.maxruns))
    needed = {each for run in in_the_way for each in (run, *yielding.needed_by(world, run))}
    for run in in_the_way:
        if run.record.state is RunState.QUEUED or run.record.yielded:
            needed.update(world.holders(world.places_of(run)))
    if any(run.record.backfilling for run in needed):
        return True
    if not any(world.runs[node.run].record.backfilling for node in world.dispatcher.held):
        return False
    numbers = {run.number for run in needed}
    return name in world.crowded or any(node.run in numbers for node in world.dispatcher.tickets)
