"""Keeps a backfill's account of how its runs have ended. That outlasts the runs, so a prune turns nothing green."""

from collections import Counter

from wloadctl.contract.actions import command_line
from wloadctl.contract.states import RUN_PASSED, Alert, RunState, Severity
from wloadctl.engine.records import BackfillRecord, Notice
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.wording import counted


def _open_backfill(world: World, run: Run) -> BackfillRecord | None:
    """The backfill that the run counts in. One that has passed stays so, whatever is done to its runs later."""
    backfill = world.backfill(number) if (number := run.record.counts_in_backfill) else None
    return backfill if backfill and backfill.state not in RUN_PASSED else None


def note_queued(world: World, run: Run) -> None:
    if backfill := _open_backfill(world, run):
        backfill.unclean.pop(str(run.number), None)
        set_running(world, backfill)


def set_running(world: World, backfill: BackfillRecord) -> None:
    if backfill.state is not RunState.RUNNING:
        backfill.state, backfill.reason, backfill.ended_at = RunState.RUNNING, "", None
    world.edit_backfill(backfill)


def note_end(world: World, run: Run) -> None:
    if run.record.state is RunState.SUCCEEDED or not (backfill := _open_backfill(world, run)):
        return
    world.edit_backfill(backfill).unclean[str(run.number)] = run.record.state
    if run.record.state is not RunState.FAILED or not run.record.backfilling:
        return
    backfill.failures += 1
    has_more = any(each.record.state is RunState.QUEUED for each in world.active_in[backfill.number].values())
    if backfill.has_failed_too_often and has_more and not (backfill.paused or backfill.cancelling):
        backfill.paused = True
        backfill.reason = f"it has paused itself after {counted(backfill.failures, 'failure')}"
        why, resume = (command_line(verb, backfill.name) for verb in ("why", "resume"))
        advice = f"`{why}` says what failed, and `{resume}` goes on"
        tell(world, backfill, Alert.BACKFILL, Severity.FAILURE, f"{backfill.reason}; {advice}")


def summary(backfill: BackfillRecord, queued: int) -> str:
    """Says how the runs have ended, of which that many have not."""
    counts = Counter(backfill.unclean.values())
    words = {
        "succeeded": backfill.size - counts.total() - queued,
        "passed with warnings": counts[RunState.WARNING],
        "failed": counts[RunState.FAILED],
        "cancelled": counts[RunState.CANCELLED],
        "waiting for work that did not pass": queued,
    }
    return f"of {counted(backfill.size, 'run')}, " + ", ".join(
        f"{count:,} {how}" for how, count in words.items() if count
    )


def tell(world: World, backfill: BackfillRecord, event: Alert, severity: Severity, text: str) -> None:
    incidents = [backfill.incident()] if severity is Severity.FAILURE else []
    if event is Alert.RECOVERED:
        incidents, backfill.incidents, backfill.failure_alerted = backfill.incidents, [], False
    text = f"{backfill.name}, from {backfill.first} to {backfill.last}: {text}"
    channels = tuple(backfill.channels) if backfill.channels and event is not Alert.RECOVERED else None
    notice = Notice(event, text, backfill.plan, channels=channels, severity=severity, incidents=tuple(incidents))
    world.changes.notices.append(notice)
