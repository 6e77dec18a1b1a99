"""Long spans of missed due times.

After a long downtime, a plan that does not catch up on everything need not wait until each due time that it missed has
its record. Its cursor skips ahead, and the span is stored as a gap, with the timetable that held then. The gap's
records are written a few at a time while other work goes on.
"""

from collections.abc import Mapping
from datetime import datetime

from wloadctl.contract.states import Alert, FireResult
from wloadctl.engine import alerts
from wloadctl.engine.records import WHOLE_PLAN, Fire, LoadedPlan, is_disabled
from wloadctl.engine.triggers import due_deadlines
from wloadctl.engine.triggers.timetable import Timetable
from wloadctl.engine.world import World

SUBJECT = ""  # on the agenda, where no plan has this name
BATCH = 100
PAUSE = 0.02  # for each batch of any plan, which keeps most of the daemon's time free
_FIRST_WINDOW = 60.0


def overtaken(catchup: str) -> str:
    return f"it could not start before the next due time, and catchup is {catchup}"


def fire_for(plan: str, timetable: Timetable, disabled: Mapping[str, str | None], due: float) -> Fire:
    """The record of a due time, as far as the calendar, `dueif` and `disable` decide it, or else `waiting`."""
    rundate = timetable.rundate(due)
    if is_disabled(disabled, WHOLE_PLAN, rundate):
        return Fire(plan, due, FireResult.DISABLED, reason="disabled by an operator")
    if ruled_out := timetable.rules_out(rundate):
        return Fire(plan, due, ruled_out[0], reason=ruled_out[1])
    return Fire(plan, due)


def skip_ahead(world: World, entry: LoadedPlan, timetable: Timetable, catchup: str) -> None:
    """Moves the cursor to shortly before the latest due time that could run, and leaves a gap behind it."""
    is_off_for_good = entry.disabled.get(WHOLE_PLAN, "") is None
    window = _FIRST_WINDOW
    while (end := world.now - window) > entry.cursor:
        due = timetable.next_after(end)
        could_run = (
            due and due <= world.now and fire_for("", timetable, entry.disabled, due).result is FireResult.WAITING
        )
        if could_run or is_off_for_good:
            break
        window *= 2
    else:
        return
    first = timetable.next_after(entry.cursor)
    if first is None or first > end:
        return
    leave(world, entry, timetable, end, overtaken(catchup))
    if not is_off_for_good:
        since, until = (datetime.fromtimestamp(each, timetable.zone).isoformat(" ", "seconds") for each in (first, end))
        text = f"the runs due from {since} to {until} were missed: catchup is {catchup}"
        alerts.about_plan(world, Alert.MISSED, entry.name, text)


def leave(world: World, entry: LoadedPlan, timetable: Timetable, end: float, reason: str) -> None:
    """Moves the cursor on, past due times that are to be recorded as missed for that reason."""
    gap = {"after": entry.cursor, "until": end, "reason": reason, "disabled": dict(entry.disabled)}
    world.edit_plan(entry).gaps.append(gap | {"timetable": timetable.to_json()})
    entry.cursor = end
    world.agenda.add(SUBJECT)


def fill(world: World) -> float | None:
    """Writes the records of one batch from the first gap. Returns when to do the next, if any is left."""
    entry = next((each for each in world.loaded.values() if each.gaps), None)
    if not entry:
        return None
    gap = world.edit_plan(entry).gaps[0]
    timetable = Timetable.from_json(world.site, gap["timetable"])
    for _ in range(BATCH):
        due = timetable.next_after(gap["after"])
        if due is None or due > gap["until"]:
            del entry.gaps[0]
            break
        fire = fire_for(entry.name, timetable, gap["disabled"], due)
        if fire.result is FireResult.WAITING:
            fire.result, fire.reason = FireResult.MISSED, gap["reason"]
        world.changes.fires[fire] = None
        due_deadlines.note(world, entry, timetable, fire)
        gap["after"] = due
    return world.now + PAUSE
