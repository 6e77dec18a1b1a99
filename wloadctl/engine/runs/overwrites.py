"""A file that is delivered again before anything has read it.

Both deliveries' runs would read the second, so the first would be lost and the second loaded twice. The first is
recorded as missed instead.
"""

from collections.abc import Container

from wloadctl.contract.states import Alert, FireResult, Trigger
from wloadctl.engine.records import Fire, LoadedPlan
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle
from wloadctl.engine.world import World

_REASON = "it was overwritten before its run began any job; the new delivery gets a run of its own"


def drop_unread(world: World, entry: LoadedPlan, paths: Container[str]) -> None:
    """Gives up the due times that wait for one of these files, and the runs for them that have done nothing yet."""
    for fire in [each for each in entry.waiting if each.file in paths]:
        entry.waiting.remove(fire)
        _miss(world, fire)
    for run in list(world.runs_of[entry.name].active.values()):
        record, path = run.record, (run.record.parameters or {}).get("file")
        if record.trigger is Trigger.ARRIVAL and path in paths and not run.is_being_cancelled and not _has_worked(run):
            lifecycle.cancel(world, run, stop_cleanup=True)  # a clean-up might take the new delivery away
            _miss(world, Fire(entry.name, record.due_at, run=run.number, file=path))


def _has_worked(run: Run) -> bool:
    return any(run[node].attempts and not node.is_watch for node in run.touched())


def _miss(world: World, fire: Fire) -> None:
    fire.result, fire.reason = FireResult.MISSED, _REASON
    world.changes.fires[fire] = None
    text = f"a delivery of {fire.file} was missed: {_REASON}"
    world.alert_plan(Alert.MISSED, fire.plan, text)
