"""Due times to runs. Each due time gets exactly one record, because a plan's cursor moves in the same transaction."""

import math
from bisect import bisect_left
from datetime import datetime
from itertools import islice

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import Alert, Awaiting, FireResult, RunClass, Trigger
from wloadctl.engine import alerts
from wloadctl.engine.records import WHOLE_PLAN, Fire, LoadedPlan, Period, RunRecord
from wloadctl.engine.results import partitions
from wloadctl.engine.run import Run
from wloadctl.engine.runs import deadlines, lifecycle, preflight
from wloadctl.engine.topics import DueTimesOf
from wloadctl.engine.triggers import arrivals, due_deadlines, gaps
from wloadctl.engine.triggers.timetable import TICK, Timetable
from wloadctl.engine.world import World
from wloadctl.plan import attributes as attr
from wloadctl.plan.plan import Plan
from wloadctl.plan.tags import Kind
from wloadctl.times import when_of

GRACE = 60.0  # with `catchup` none, how late a due time may still start
BATCH = 100  # due times recorded in one look at a plan, so that a long downtime does not stall the rest
MOST_DAYS_OFF = 400  # that are passed over in search of the next due time that will run


def timetable_of(world: World, entry: LoadedPlan) -> Timetable:
    return Timetable.of(world.site, world.plan(entry.name), entry)


def review(world: World, entry: LoadedPlan) -> list[float | None]:
    """Records the plan's due times up to now, and starts those that may start. Returns when to look again."""
    timetable = timetable_of(world, entry)
    if entry.onfile and entry.is_disabled(WHOLE_PLAN, timetable.rundate(world.now)):
        until = entry.disabled[WHOLE_PLAN]  # files wait for that, where due times would be passed over
        return [timetable.start_of(until, 1) if until else None]
    arrival = arrivals.review(world, entry)
    _correct_interval(world, entry, timetable)
    has_caught_up = record_due_times(world, entry, timetable)
    if (
        entry.waiting
        and not world.is_inbox_unseen(entry.name)
        and (has_caught_up or _catchup(world, entry, timetable) == "all")
    ):
        _start_waiting(world, entry, timetable)
    _forget_expired_disables(world, entry, timetable)
    deadline = _watch_deadlines(world, entry, timetable)
    note_next_run(world, entry, timetable)
    return [next_due(entry, timetable), deadline, arrival]


def next_due(entry: LoadedPlan, timetable: Timetable) -> float | None:
    """The first due time that has no record yet."""
    again = entry.interval_due_at
    if again is not None and abs(again - entry.cursor) < TICK:
        again = entry.cursor + TICK
    return min((each for each in (timetable.next_after(entry.cursor), again) if each is not None), default=None)


def note_next_run(world: World, entry: LoadedPlan, timetable: Timetable) -> None:
    """Stores the next due time that will start a run. For a plan that is off until further notice, it is the next."""
    due = next_due(entry, timetable)
    is_off_for_good = entry.disabled.get(WHOLE_PLAN, "") is None
    for _ in range(MOST_DAYS_OFF):
        if due is None or is_off_for_good or _judge(world, entry, timetable, due).result is FireResult.WAITING:
            break
        midnight = timetable.start_of(max(timetable.rundate(due), entry.disabled.get(WHOLE_PLAN) or ""), 1)
        again = timetable.after_end(due, midnight)
        times = (timetable.next_after(midnight - TICK), again and max(again, midnight))
        due = min(filter(None, times), default=None)
    else:
        due = None
    if entry.next_at != due:
        world.edit_plan(entry).next_at = due


def _correct_interval(world: World, entry: LoadedPlan, timetable: Timetable) -> None:
    if entry.interval_due_at is None:
        return
    if any(run.record.may.restart_interval for run in world.runs_of[entry.name].active.values()):
        world.edit_plan(entry).interval_due_at = None  # that run will set it when it ends
    elif entry.cursor > world.now and (latest := timetable.after_end(world.now, world.now + 1)):
        # The clock has been set back, perhaps while no daemon ran. An interval is never longer for that.
        is_day_off = _judge(world, entry, timetable, world.now).result is not FireResult.WAITING
        if latest < entry.interval_due_at and not is_day_off:
            world.edit_plan(entry).interval_due_at = latest


def catch_up(world: World, entry: LoadedPlan) -> None:
    """Records all due times up to now, before something changes by which they would be judged."""
    timetable = timetable_of(world, entry)
    while not record_due_times(world, entry, timetable):
        pass


def record_due_times(world: World, entry: LoadedPlan, timetable: Timetable) -> bool:
    """Records a batch of due times. Returns whether it has reached the present."""
    is_held_up = entry.held_up
    if is_held_up and entry.waiting and not entry.waiting[-1].deferred:
        entry.waiting[-1].deferred = True
        world.changes.fires[entry.waiting[-1]] = None
    catchup = _catchup(world, entry, timetable)
    for _ in range(BATCH):
        due = next_due(entry, timetable)
        if due is None or due > world.now:
            return True
        if world.backfills and world.up_since <= due and (timetable.next_after(due) or math.inf) <= world.now:
            is_held_up = True  # to make or resume a large backfill keeps the engine itself busy
        fire = _judge(world, entry, timetable, due)
        world.edit_plan(entry).cursor = max(entry.cursor, due)
        world.changes.fires[fire] = None
        due_deadlines.note(world, entry, timetable, fire)
        if entry.interval_due_at is not None and entry.interval_due_at <= due:
            tomorrow = timetable.start_of(timetable.rundate(due), 1)
            entry.interval_due_at = None if fire.result is FireResult.WAITING else timetable.after_end(due, tomorrow)
        if fire.result is FireResult.WAITING:
            if catchup != "all":
                resolve_waiting(world, entry, FireResult.MISSED, gaps.overtaken(catchup))
            fire.deferred = is_deferring(world, entry, due) or (is_held_up and due >= world.up_since)
            entry.held_up = False
            world.line_up(entry, fire, is_held=due <= (entry.restored_at or 0))
        world.agenda.announce(DueTimesOf(entry.name))
    if catchup != "all" and entry.cursor >= (entry.restored_at or 0):
        gaps.skip_ahead(world, entry, timetable, catchup)
    return False


def _judge(world: World, entry: LoadedPlan, timetable: Timetable, due: float) -> Fire:
    """The record of a due time. It is `waiting` if it is to get a run."""
    fire = gaps.fire_for(entry.name, timetable, entry.disabled, due)
    if fire.result is FireResult.WAITING and timetable.is_once_a_day:
        rundate = timetable.rundate(due)
        if earlier := scheduled_for(world, entry, timetable, rundate):
            fire.result, fire.reason = FireResult.DUPLICATE, f"{rundate} already has {earlier}"
    return fire


def scheduled_for(world: World, entry: LoadedPlan, timetable: Timetable, rundate: str) -> str | None:
    """Names the run that the schedule has given a date, or the due time that waits to become it."""
    if number := _scheduled_run(world, entry.name, rundate):
        return f"its scheduled run, {number}"
    if any(timetable.rundate(fire.due_at) == rundate for fire in entry.waiting[-1:] + entry.held[-1:]):
        return "a due time that waits to start"
    return None


def _scheduled_run(world: World, name: str, rundate: str) -> int | None:
    runs = world.runs_of[name]
    if runs.scheduled and runs.scheduled[0] == rundate:
        return runs.scheduled[1]
    if runs.unscheduled == rundate:
        return None
    if not (number := world.history.scheduled_run(name, rundate)):
        runs.unscheduled = rundate
    return number


def waiting_for(world: World, entry: LoadedPlan, among: list[Fire], period: Period) -> Fire | None:
    """The first of these due times that is for the period, or for a file of its date."""
    if not among:
        return None
    timetable = timetable_of(world, entry)
    if entry.onfile:
        return next((it for it in among if timetable.period_of(it) == period), None)
    index = bisect_left(among, period.intraday_due or timetable.start_of(period.rundate), key=lambda it: it.due_at)
    for fire in among[index : index + 1]:
        if period.intraday_due in (None, fire.due_at) and timetable.rundate(fire.due_at) == period.rundate:
            return fire
    return None


def earlier_due_time(world: World, record: RunRecord) -> Fire | None:
    """A due time of an earlier period than the run's that is held, or that waits and will get its run here."""
    if not (entry := world.entry_of(record)):
        return None
    candidates = entry.held[:1] + (entry.waiting[:1] if world.owned_runs is None else [])
    return next(
        (fire for fire in candidates if timetable_of(world, entry).period_of(fire).order < record.period.order), None
    )


def take_due_time(world: World, record: RunRecord) -> Run | None:
    """Has a run that is yet to start stand in for a due time that still waits for the same work, if one does.

    A due time whose run has not begun still waits too. That run is returned, to be cancelled once it is replaced.
    """
    entry = world.loaded.get(record.plan)
    if not entry or not entry.loaded or record.run_class not in (RunClass.BY_HAND, RunClass.BACKFILL):
        return None
    catch_up(world, entry)
    world.agenda.add(entry.name)
    for among in (entry.waiting, entry.held):
        if entry.onfile:
            fire = next((each for each in among if record.given == {"file": each.file}), None)
        else:
            fire = None if record.given else waiting_for(world, entry, among, record.period)
        if fire:
            among.remove(fire)
            _hand_over(world, fire, record)
            return None
    held = partitions.of_run(world, record) if entry.anchors and not record.given else None
    old = world.runs_of[entry.name].active.get(held.run) if held else None
    if not old or old.record.run_class is not RunClass.SCHEDULED or old.record.has_begun or old.has_worked:
        return None
    _hand_over(world, Fire(entry.name, old.record.duetime), record)
    return old


def _hand_over(world: World, fire: Fire, record: RunRecord) -> None:
    fire.result, fire.reason, fire.run = FireResult.STARTED, "a run that was asked for took its place", record.number
    world.changes.fires[fire] = None
    world.agenda.announce(DueTimesOf(fire.plan))
    if not fire.file:
        record.duetime, record.took_due_time, record.persists_variables = fire.due_at, True, True
        record.backfilling = False
        world.runs_of[record.plan].note_scheduled(record)


def is_deferring(world: World, entry: LoadedPlan, at: float) -> bool:
    """Whether maintenance may hold the plan up, and had not run out by that time.

    Any queue may hold up a plan that waits for a run, an event or a file, since a job in that queue may bring it.
    """
    in_force = [each for each in world.maintenance.values() if each.until is None or at < each.until]
    if not in_force:
        return False
    plan = world.plan(entry.name)
    queues = {node.constant(attr.QUEUE) for node in plan.placements if node.is_job}
    needs_others = plan.waits_for_runs or bool(plan.of_kind(Kind.RECVEVENT) or plan.of_kind(Kind.FILEWATCH))
    return needs_others or None in queues or any(each.holds(queue) for each in in_force for queue in queues)


def _catchup(world: World, entry: LoadedPlan, timetable: Timetable) -> str:
    if not timetable.timed:
        return "all"  # there is only ever one due time, and missing it would end the schedule
    if is_deferring(world, entry, entry.cursor) or (entry.waiting and entry.waiting[0].deferred):
        return "all"
    is_rare = all(each.at_most_daily for each in timetable.schedules)
    plan = world.plan(entry.name)
    return plan.options.catchup or ("all" if is_rare or plan.reads_its_window else "latest")


def _start_waiting(world: World, entry: LoadedPlan, timetable: Timetable) -> None:
    plan = world.plan(entry.name)
    drops = _catchup(world, entry, timetable) == "none"
    if drops and (due := entry.waiting[-1].due_at) < max(world.up_since, world.now - GRACE):
        why = "the daemon was not running" if due < world.up_since else f"it could not start within {GRACE:g} s"
        resolve_waiting(world, entry, FireResult.MISSED, why)
    queue = None
    while entry.waiting and not queue:
        if queue := preflight.crowded_queue(world, _draft(world, entry), plan):
            world.crowded[entry.name] = queue
        elif not _has_room(world, entry):
            break
        else:
            start_first(world, entry)
    reason = f"queue {queue} is full" if queue else f"maxruns is {plan.options.maxruns}, and an earlier run is not over"
    if drops and not queue:
        resolve_waiting(world, entry, FireResult.MISSED, reason)
    for fire in reversed(entry.waiting):
        if fire.reason == reason:
            break  # and so is that of each before it
        fire.reason = reason
        world.changes.fires[fire] = None


def _has_room(world: World, entry: LoadedPlan) -> bool:
    """Whether `maxruns` lets the first waiting due time have its run.

    A run that waits for it takes no room. Nor does a backfill's: the new run is then first in line for that place.
    """
    first, most = timetable_of(world, entry).period_of(entry.waiting[0]).order, world.plan(entry.name).options.maxruns
    records = (run.record for run in world.runs_of[entry.name].regular.values())
    ahead = (each for each in records if each.awaiting is not Awaiting.PREVIOUS_RUN or each.period.order <= first)
    return len(list(islice(ahead, most))) < most


def _draft(world: World, entry: LoadedPlan) -> RunRecord:
    fire, plan = entry.waiting[0], world.plan(entry.name)
    record = lifecycle.draft(
        world, entry.name, plan, Trigger.ARRIVAL if fire.file else Trigger.SCHEDULE, fire.due_at, fire.rundate
    )
    record.persists_variables = True
    record.given = {"file": fire.file} if fire.file else {}
    return record


def start_first(world: World, entry: LoadedPlan) -> None:
    """Gives the oldest due time that waits its run."""
    run = lifecycle.create(world, _draft(world, entry), world.plan(entry.name))
    fire = entry.waiting.pop(0)
    if fire.deferred and fire.reason and all(each.deferred for each in entry.waiting[-1:]):
        world.note_held_up(entry.name)  # it is still catching up, and has not fallen behind by itself
    if fire.late:  # it has had its alert
        run.record.late = [each.setter.name for each in deadlines.all_deadlines(world, run) if each.at <= world.now]
    fire.result, fire.reason, fire.run = FireResult.STARTED, "", run.number
    world.agenda.announce(DueTimesOf(entry.name))
    world.changes.fires[fire] = None


def resolve_waiting(world: World, entry: LoadedPlan, result: FireResult, reason: str) -> None:
    """Records that none of the due times which wait will get a run. One that is deferred is never missed."""
    kept = [fire for fire in entry.waiting if fire.deferred and result is FireResult.MISSED]
    for fire in entry.waiting:
        if fire.deferred and result is FireResult.MISSED:
            continue
        if fire.file:
            arrivals.put_back(world, entry.name, fire.file)
        fire.result, fire.reason = result, reason
        world.changes.fires[fire] = None
        if result is FireResult.MISSED:
            alert(world, entry, fire, Alert.MISSED, f"was missed: {reason}")
    if len(kept) < len(entry.waiting):
        world.agenda.announce(DueTimesOf(entry.name))
    entry.waiting = kept


def _forget_expired_disables(world: World, entry: LoadedPlan, timetable: Timetable) -> None:
    """Drops each `disable --until` whose last date is behind every run that has yet to start."""
    today = timetable.rundate(entry.cursor if entry.anchors else world.now)
    if not (expired := [node for node in entry.disabled if not entry.is_disabled(node, today)]):
        return
    unstarted = [run.record.rundate for run in world.runs_of[entry.name].active.values() if not run.record.started_at]
    oldest = min([today, *unstarted, *(timetable.rundate(fire.due_at) for fire in entry.waiting[:1])])
    for node in expired:
        if node == WHOLE_PLAN or not entry.is_disabled(node, oldest):
            del world.edit_plan(entry).disabled[node]


def _watch_deadlines(world: World, entry: LoadedPlan, timetable: Timetable) -> float | None:
    """Tells of due times that have no run by their deadline. Returns the next such deadline."""
    plan: Plan = world.plan(entry.name)
    setters = (node for node, _ in plan.tree.having_once_grown(attr.DEADLINE))
    limits = [limit for node in setters if (limit := node.constant(attr.DEADLINE))]
    if not limits:
        return None
    for fire in entry.waiting[bisect_left(entry.waiting, True, key=lambda fire: not fire.late) :]:
        if fire.late:
            continue
        if (at := min(limit.after(fire.due_at, timetable.zone) for limit in limits)) > world.now:
            return at
        fire.late = True
        world.changes.fires[fire] = None
        alert(world, entry, fire, Alert.LATE, f"has not started, and its deadline has passed: {fire.reason}")
    return None


def alert(world: World, entry: LoadedPlan, fire: Fire, event: Alert, what: str) -> None:
    timetable = timetable_of(world, entry)
    due = datetime.fromtimestamp(fire.due_at, timetable.zone).isoformat(" ", "seconds")
    text = f"the run due at {due}, for run date {fire.rundate or timetable.rundate(fire.due_at)}, {what}"
    if event is Alert.MISSED and not fire.file:
        when = when_of(timetable.rundate(fire.due_at), fire.due_at if timetable.is_intraday else None, timetable.zone)
        text += f"; `{Action(Verb.TRIGGER, name=entry.name, date=when).command}` runs it"
    alerts.about_plan(world, event, entry.name, text)
