"""What follows a restore. Whatever was due or under way since the backup may have been done, and only a person knows.

So those due times are held, and those runs are paused unless the jobs' records show that nothing has started since.
"""

from wloadctl.contract.states import FireResult, RunState
from wloadctl.engine.records import Fire, LoadedPlan
from wloadctl.engine.topics import DueTimesOf
from wloadctl.engine.triggers import fires, gaps, loading
from wloadctl.engine.world import World
from wloadctl.errors import Refusal

MOST_HELD = 10_000  # of one plan; later due times up to the restore are recorded as missed

_IN_DOUBT = "it may have gone on after the backup was made"


def hold_all(world: World, knows_every_job: bool) -> None:
    for run in world.runs.values():
        if not run.record.active or knows_every_job or run.record.parent or run.is_being_cancelled:
            continue
        if backfill := world.backfill_of(run):
            world.edit_backfill(backfill).paused = not backfill.cancelling
            if backfill.shown is RunState.PAUSED:
                backfill.reason = _IN_DOUBT
        if not run.record.paused and (not backfill or run.record.state is RunState.RUNNING):
            world.edit_run(run).paused, run.record.pause_reason = True, _IN_DOUBT
    for entry in world.loaded.values():
        world.edit_plan(entry).restored_at = world.now
        waiting, entry.waiting = entry.waiting, []
        for fire in waiting:
            world.line_up(entry, fire, is_held=True)
        if entry.loaded and loading.is_readable(world, entry):
            timetable = fires.timetable_of(world, entry)
            while not fires.record_due_times(world, entry, timetable) and len(entry.held) < MOST_HELD:
                pass
            if (due := timetable.next_after(entry.cursor)) and due <= world.now:
                gaps.leave(world, entry, timetable, world.now, "it came between a backup and its restore")
            fires.note_next_run(world, entry, timetable)


def settle(world: World, name: str | None, drop: bool) -> list[Fire]:
    """Lets the held due times of one plan, or of all, run in their order, or else drops them. Returns them."""
    entries = [world.entry(name)] if name else list(world.loaded.values())
    if not (settled := [fire for entry in entries for fire in entry.held]):
        raise Refusal(f"{name or 'no plan'} has {'no' if name else 'any'} held due times; `wloadctl status` lists them")
    for entry in (each for each in entries if each.held):
        held, entry.held = entry.held, []
        for fire in held:
            if drop:
                fire.result, fire.reason = FireResult.DROPPED, "by an operator, after a restore"
                world.changes.fires[fire] = None
            else:
                fire.deferred = True
                world.line_up(entry, fire)
        if drop:
            _restart_interval(world, entry)
        world.agenda.announce(DueTimesOf(entry.name))
        world.agenda.add(entry.name)
    return settled


def _restart_interval(world: World, entry: LoadedPlan) -> None:
    """A schedule that counts from the end of a run would otherwise have ended with its due time."""
    if entry.interval_due_at is None and loading.is_readable(world, entry):
        world.edit_plan(entry).interval_due_at = fires.timetable_of(world, entry).after_end(world.now, world.now)
