"""Due times to runs. Each due time gets exactly one record, because a plan's cursor moves in the same transaction."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from wloadctl.contract.states import RUN_PASSED, Alert, FireResult
from wloadctl.engine.records import WHOLE_PLAN, Fire, LoadedPlan, Notice
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.tree import Plan
from wloadctl.schedule import Continuous, Interval, Schedule, Timed, parse_schedule

GRACE = 60.0  # with `catchup` none, how late a due time may still start
BATCH = 1000  # due times recorded in one step, so that a long downtime does not stall the rest
COUNTED = ("schedule", "manual")  # the runs from whose end an interval counts
TICK = 0.001  # keeps two due times of a plan apart


def schedules(entry: LoadedPlan) -> list[Schedule]:
    return [parse_schedule(text) for text in entry.anchors]


def next_due(world: World, entry: LoadedPlan) -> float | None:
    if not entry.anchors:
        return None
    zone = world.site.zone_of(world.plan(entry.name))
    timed = [each for each in schedules(entry) if isinstance(each, Timed)]
    times = [each.next_after(entry.cursor, zone, entry.anchors[each.text]) for each in timed]
    again = None if entry.interval_due_at is None else max(entry.interval_due_at, entry.cursor + TICK)
    return min((each for each in (*times, again) if each is not None), default=None)


def load(world: World, name: str, plan: Plan, schedule: list[str] | None) -> LoadedPlan:
    """`schedule` replaces the plan's own until it is replaced; an empty list goes back to the plan's own."""
    entry = world.loaded.setdefault(name, LoadedPlan(name, plan.source.digest, loaded=False))
    _catch_up(world, entry)
    if not entry.versions or entry.source != plan.source.digest:
        entry.versions.append({"source": plan.source.digest, "loaded_at": world.now})
    entry.source, entry.files, entry.loaded = plan.source.digest, plan.source.hashes, True
    entry.schedule = entry.schedule if schedule is None else schedule or None
    wanted = [parse_schedule(text) for text in entry.schedule] if entry.schedule else plan.options.schedule
    following = {each.text for each in wanted if not isinstance(each, Timed)}
    if not following:
        entry.interval_due_at = None
    elif not following <= entry.anchors.keys():
        entry.interval_due_at = world.now
    entry.anchors = {each.text: entry.anchors.get(each.text, world.now) for each in wanted}
    entry.cursor = max(entry.cursor, world.now - TICK)  # a new schedule starts nothing from the past
    world.plans[name] = plan
    entry.next_at = next_due(world, entry)
    world.changes.sources[entry.source] = plan.source
    world.changes.plans[entry] = None
    world.agenda.add(name)
    return entry


def unload(world: World, entry: LoadedPlan) -> None:
    _catch_up(world, entry)
    _settle_waiting(world, entry, len(entry.waiting), FireResult.DISABLED, "the plan was unloaded")
    entry.loaded, entry.schedule, entry.anchors, entry.interval_due_at, entry.disabled = False, None, {}, None, {}
    world.plans.pop(entry.name, None)
    world.changes.plans[entry] = None


def set_disabled(world: World, entry: LoadedPlan, node: str, disabled: bool, until: str | None) -> None:
    _catch_up(world, entry)  # the past is judged by what held then
    if disabled:
        entry.disabled[node] = until
    else:
        del entry.disabled[node]
    if node == WHOLE_PLAN and disabled:
        _settle_waiting(world, entry, len(entry.waiting), FireResult.DISABLED, "disabled by an operator")
    elif (
        node == WHOLE_PLAN and entry.interval_due_at and any(isinstance(each, Continuous) for each in schedules(entry))
    ):
        entry.interval_due_at = world.now
    world.changes.plans[entry] = None
    world.agenda.add(entry.name)


def run_ended(world: World, run: Run) -> None:
    """Sets the next due time of the schedules that count from the end of a run."""
    record, entry = run.record, world.loaded.get(run.record.plan)
    if not entry or record.trigger not in COUNTED:
        return
    zone = world.site.zone_of(run.plan)
    times = []
    for schedule in schedules(entry):
        if isinstance(schedule, Interval):
            times.append(schedule.next_after_end(world.now, zone))
        elif isinstance(schedule, Continuous) and record.state in RUN_PASSED:
            times.append(max(world.now, (record.started_at or 0) + 1))
    if times or entry.interval_due_at:
        entry.interval_due_at = min(times, default=None)
        world.changes.plans[entry] = None


def review(world: World, entry: LoadedPlan) -> None:
    records = (run.record for run in world.runs_of.get(entry.name, {}).values())
    if entry.interval_due_at and any(record.active and record.trigger in COUNTED for record in records):
        entry.interval_due_at = None  # that run will set it when it ends
        world.changes.plans[entry] = None
    if not _record_due_times(world, entry):
        world.agenda.wait(entry.name, world.now)
        return
    if entry.waiting:
        _start_waiting(world, entry)
    deadline = _watch_deadlines(world, entry)
    if entry.next_at != (due := next_due(world, entry)):
        entry.next_at = due
        world.changes.plans[entry] = None
    world.agenda.wait(entry.name, due, deadline)


def _active(world: World, name: str) -> int:
    return sum(run.record.active for run in world.runs_of.get(name, {}).values())


def _catch_up(world: World, entry: LoadedPlan) -> None:
    while not _record_due_times(world, entry):
        pass


def _record_due_times(world: World, entry: LoadedPlan) -> bool:
    """Returns whether it has reached the present."""
    for _ in range(BATCH):
        due = next_due(world, entry)
        if due is None or due > world.now:
            return True
        plan = world.plan(entry.name)
        fire, rundate = Fire(entry.name, due), world.rundate(plan, due)
        entry.disabled = {node: last for node, last in entry.disabled.items() if entry.is_disabled(node, rundate)}
        if WHOLE_PLAN in entry.disabled:
            fire.result, fire.reason = FireResult.DISABLED, "disabled by an operator"
        elif not is_working_day(world, plan, rundate):
            fire.result, fire.reason = FireResult.HOLIDAY, f"{rundate} is no working day in {plan.options.calendar}"
        entry.cursor = due
        if entry.interval_due_at is not None and entry.interval_due_at <= due:
            entry.interval_due_at = (
                None if fire.result is FireResult.WAITING else min(_after_a_day_off(world, entry, due))
            )
        world.changes.plans[entry] = world.changes.fires[fire] = None
        if fire.result is FireResult.WAITING:
            if (catchup := _catchup(plan, entry)) != "all":
                reason = f"it could not start before the next due time, and catchup is {catchup}"
                _settle_waiting(world, entry, len(entry.waiting), FireResult.MISSED, reason)
            entry.waiting.append(fire)
    return False


def is_working_day(world: World, plan: Plan, rundate: str) -> bool:
    calendar = plan.options.calendar
    try:
        return calendar is None or world.site.calendars.is_working_day(date.fromisoformat(rundate), calendar)
    except Refusal:
        return True  # the run is then made, fails at its start and says why, which loses no night in silence


def _after_a_day_off(world: World, entry: LoadedPlan, due: float) -> Iterator[float]:
    zone = world.site.zone_of(world.plan(entry.name))
    for schedule in schedules(entry):
        if isinstance(schedule, Interval):
            yield schedule.next_after_end(due, zone)
        elif isinstance(schedule, Continuous):
            yield datetime.combine(datetime.fromtimestamp(due, zone).date() + timedelta(1), time(), zone).timestamp()


def _catchup(plan: Plan, entry: LoadedPlan) -> str:
    wanted = schedules(entry)
    if not any(isinstance(each, Timed) for each in wanted):
        return "all"  # there is only ever one due time, and missing it would end the schedule
    return plan.options.catchup or ("all" if all(each.at_most_daily for each in wanted) else "latest")


def _start_waiting(world: World, entry: LoadedPlan) -> None:
    plan = world.plan(entry.name)
    drops = _catchup(plan, entry) == "none"
    if drops and (due := entry.waiting[-1].due_at) < max(world.up_since, world.now - GRACE):
        why = "the daemon was not running" if due < world.up_since else f"it could not start within {GRACE:g} s"
        _settle_waiting(world, entry, len(entry.waiting), FireResult.MISSED, why)
    if queue := preflight.crowded_queue(world, plan):
        world.crowded[entry.name] = queue
    while entry.waiting and not queue and _active(world, entry.name) < plan.options.maxruns:
        fire = entry.waiting[0]
        run = lifecycle.create(world, lifecycle.draft(world, entry.name, plan, "schedule", None, fire.due_at), plan)
        run.record.late = [node.name for node, at in lifecycle.deadlines(world, run) if fire.late and at <= world.now]
        fire.run = run.number
        _settle_waiting(world, entry, 1, FireResult.STARTED, "")
    reason = f"queue {queue} is full" if queue else f"maxruns is {plan.options.maxruns}, and an earlier run is not over"
    if drops and not queue:
        _settle_waiting(world, entry, len(entry.waiting), FireResult.MISSED, reason)
    for fire in entry.waiting:
        if fire.reason != reason:
            fire.reason = reason
            world.changes.fires[fire] = None


def _settle_waiting(world: World, entry: LoadedPlan, count: int, result: FireResult, reason: str) -> None:
    for fire in entry.waiting[:count]:
        fire.result, fire.reason = result, reason
        world.changes.fires[fire] = None
        if result is FireResult.MISSED:
            _tell(world, fire, Alert.MISSED, f"was missed: {reason}")
    del entry.waiting[:count]


def _watch_deadlines(world: World, entry: LoadedPlan) -> float | None:
    """Of due times that have no run yet. Returns the next."""
    coming = []
    for fire in entry.waiting:
        plan = world.plan(entry.name)
        limits = [limit for node in plan.having("deadline") if (limit := node.own["deadline"].parsed.value)]
        if fire.late or not limits:
            continue
        at = min(limit.after(fire.due_at, world.site.zone_of(plan)) for limit in limits)
        if at > world.now:
            coming.append(at)
        else:
            fire.late = True
            world.changes.fires[fire] = None
            _tell(world, fire, Alert.LATE, f"has not started, and its deadline has passed: {fire.reason}")
    return min(coming, default=None)


def _tell(world: World, fire: Fire, event: Alert, what: str) -> None:
    plan = world.plan(fire.plan)
    due = datetime.fromtimestamp(fire.due_at, world.site.zone_of(plan)).isoformat(" ", "seconds")
    text = f"the run due at {due}, for run date {world.rundate(plan, fire.due_at)}, {what}"
    world.changes.notices.append(Notice(event, text, fire.plan, channels=plan.options.notify))
