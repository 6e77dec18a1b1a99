"""A file that is delivered again before its run is over.

Both deliveries' runs may read the second, so the first would be lost and the second loaded twice. If nothing has read
the first, it is recorded as missed instead. If something may have, nobody can tell, and its run is in doubt.
"""

from collections.abc import Container, Mapping

from wloadctl.agents.interface import Matches
from wloadctl.contract.states import Alert, CaveatKind, FireResult, RunState, Trigger
from wloadctl.engine import alerts
from wloadctl.engine.records import Arrival, Fire, LoadedPlan
from wloadctl.engine.results import caveats
from wloadctl.engine.runs import lifecycle
from wloadctl.engine.world import World

_REASON = "it was overwritten before its run began any job; the new delivery gets a run of its own"
_DOUBT = "its file was overwritten while it ran, so one delivery may be lost and the other loaded twice; check both"


def drop_unread(world: World, entry: LoadedPlan, paths: Container[str]) -> None:
    """Gives up the due times that wait for one of these files, and the runs for them that have done nothing yet."""
    for among in (entry.waiting, entry.held):
        for fire in [each for each in among if each.file in paths]:
            among.remove(fire)
            _miss(world, fire)
    for run in list(world.runs_of[entry.name].active.values()):
        record, path = run.record, (run.record.parameters or {}).get("file")
        if record.trigger is Trigger.ARRIVAL and path in paths and not run.is_being_cancelled and not run.has_worked:
            lifecycle.cancel(world, run, stop_cleanup=True)  # a clean-up might take the new delivery away
            _miss(world, Fire(entry.name, record.due_at, run=run.number, file=path))


def doubt_readers(world: World, name: str, earlier: Mapping[str, Arrival], matches: Matches) -> None:
    """Puts in doubt the run of each earlier delivery, if it was at work when the file changed under it."""
    changed_at = {path: matches[path][2] / 1e9 for path in earlier}
    numbers = world.history.arrival_runs(name, ended_after=min(changed_at.values()))
    for record in (each.record for each in world.runs.values()):
        if record.plan == name and record.trigger is Trigger.ARRIVAL:
            numbers[record.due_at] = record.number
    for path, arrival in earlier.items():
        number = numbers.get(arrival.due_at or 0) if arrival.gone_at is None else None
        if not (run := world.find_if_kept(number) if number else None) or not run.has_worked:
            continue
        was_at_work = run.record.active or run.record.due_at <= changed_at[path] < (run.record.ended_at or 0)
        if was_at_work and not caveats.has(run, CaveatKind.DOUBT):
            caveats.add(world, run, CaveatKind.DOUBT, _DOUBT)
            if run.record.state is RunState.SUCCEEDED:
                world.move_run(run, RunState.WARNING, _DOUBT)
            alerts.about_run(world, Alert.MISSED, run, None, _DOUBT)


def _miss(world: World, fire: Fire) -> None:
    fire.result, fire.reason = FireResult.MISSED, _REASON
    world.changes.fires[fire] = None
    text = f"a delivery of {fire.file} was missed: {_REASON}"
    alerts.about_plan(world, Alert.MISSED, fire.plan, text)
