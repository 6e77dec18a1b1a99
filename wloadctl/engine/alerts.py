"""Raises alerts, and says which incident each belongs to."""

from collections.abc import Iterator

from wloadctl.contract.states import RUN_PASSED, Alert, Severity
from wloadctl.engine.records import Notice
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node

_SEVERITIES = {
    Alert.FAILED: Severity.FAILURE,
    Alert.MISSED: Severity.FAILURE,
    Alert.WARNING: Severity.WARNING,
    Alert.LATE: Severity.WARNING,
    Alert.APPROVAL: Severity.WARNING,
    Alert.DAEMON: Severity.WARNING,  # unless work has stopped, which the one who raises it says
    Alert.RECOVERED: Severity.SUCCESS,
    Alert.SUCCEEDED: Severity.SUCCESS,
}


def about_run(world: World, event: Alert, run: Run, node: Node | None, text: str) -> None:
    """Raises an alert about a run or its node, if the run's class or its backfill calls for one."""
    backfill = world.backfill_of(run)
    if event is Alert.FAILED and backfill and not backfill.failure_alerted:
        text += f"; this is the first failure in {backfill.name}, and its end will tell of any others"
        incidents: tuple[str, ...] = (world.edit_backfill(backfill).incident(),)
    elif event in run.record.may.alerts:
        incidents = _incidents_for(world, event, run)
    else:
        return
    channels = (node or run.root).constant(attr.NOTIFY) or run.plan.options.notify
    if event is Alert.RECOVERED and channels:
        channels = tuple(run.plan.channels)  # any of them may have heard of the failure
    name = node.name if node else None
    world.changes.notices.append(
        Notice(event, text, run.record.plan, run.number, name, channels, _SEVERITIES[event], incidents)
    )


def _incidents_for(world: World, event: Alert, run: Run) -> tuple[str, ...]:
    """Returns the incident that a failure belongs to, or all those that a recovery closes.

    A failure after a repair opens a new one, since whoever acknowledged the last may have gone back to sleep.
    """
    record = run.record
    if event is Alert.FAILED and not record.failure_alerted:
        earlier = world.edit_run(run).incidents or []
        record.incidents = [*earlier, f"run {run.number}, failure {len(earlier) + 1}, at {world.now}"]
        record.failure_alerted = True
        for later in _successors(world, run):
            if later.record.state not in RUN_PASSED:
                world.edit_run(later).inherit_incidents(record)
    opened = tuple(record.incidents or ())
    return opened[-1:] if event is Alert.FAILED else opened if event is Alert.RECOVERED else ()


def _successors(world: World, run: Run) -> Iterator[Run]:
    """Yields the run that has replaced this one, the run that has replaced that, and so on."""
    seen = {run.number}
    while (number := run.record.replaced_by) and number not in seen and (later := world.find_if_kept(number)):
        seen.add(number)
        yield (run := later)


def about_plan(world: World, event: Alert, name: str, text: str) -> None:
    """Raises an alert about a loaded plan that concerns none of its runs."""
    channels = world.plan(name).options.notify
    world.changes.notices.append(Notice(event, text, name, channels=channels, severity=_SEVERITIES[event]))
