"""Maintenance: no job starts, in one queue or in all.

Due times that come meanwhile are kept, whatever `catchup` says.
"""

from wloadctl.engine.records import ALL_QUEUES, Maintenance
from wloadctl.engine.topics import QueuesOpen
from wloadctl.engine.triggers import fires, loading
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.times import iso

SUBJECT = "/"  # on the agenda, where no plan has this name


def begin(world: World, maintenance: Maintenance, replaces: bool) -> Maintenance | None:
    """Begins it, and returns the maintenance of the same queue that it `replaces`, if any."""
    if maintenance.queue != ALL_QUEUES:
        world.site.queue(maintenance.queue)
    if maintenance.until is not None and maintenance.until <= world.now:
        raise Refusal("--until has passed; give a time that is still to come")
    if (earlier := world.maintenance.get(maintenance.queue)) and not replaces:
        raise Refusal(f"{in_words(world, earlier)}; add --replace if yours is to take the place of that")
    _record_due_times(world)
    world.maintenance[maintenance.queue] = world.changes.maintenance[maintenance.queue] = maintenance
    for entry in world.loaded.values():
        if entry.waiting and entry.name in world.plans and fires.is_deferring(world, entry, world.now):
            for fire in entry.waiting:
                fire.deferred = True
                world.changes.fires[fire] = None
    world.agenda.add(SUBJECT)
    return earlier


def in_words(world: World, maintenance: Maintenance) -> str:
    what = f"queue {maintenance.queue}" if maintenance.queue else "the daemon"
    until = f" until {iso(maintenance.until, world.site.zone)}" if maintenance.until else ""
    return f"{what} is in maintenance{until}, by {maintenance.actor}: {maintenance.reason}"


def end(world: World, queue: str) -> Maintenance:
    if queue not in world.maintenance:
        others = [f"--queue {name}" if name else "no --queue" for name in world.maintenance]
        what = f"queue {queue} is not" if queue else "the daemon as a whole is not"
        raise Refusal(f"{what} in maintenance" + (f"; give {' or '.join(others)}" if others else ""))
    _record_due_times(world)
    world.changes.maintenance[queue] = None
    world.agenda.announce(QueuesOpen())
    return world.maintenance.pop(queue)


def end_expired(world: World) -> float | None:
    """Ends each whose time is up. Returns the next such time."""
    for each in list(world.maintenance.values()):
        if each.until is not None and each.until <= world.now:
            end(world, each.queue)
    return min((each.until for each in world.maintenance.values() if each.until), default=None)


def _record_due_times(world: World) -> None:
    """Has the past judged by what held then."""
    for entry in world.loaded.values():
        if entry.loaded and entry.anchors and loading.is_readable(world, entry):
            fires.catch_up(world, entry)
