"""Loading, unloading and disabling plans. None of it starts anything from the past, or loses a date in silence."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from typing import NamedTuple

from wloadctl.contract.actions import Action, Verb, command_line
from wloadctl.contract.actors import Actor
from wloadctl.contract.states import Alert, FireResult, Trigger
from wloadctl.engine import alerts
from wloadctl.engine.approvals.outstanding import refuse_to_overrule
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import WHOLE_PLAN, Fire, LoadedPlan, Notice
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.topics import VersionOf
from wloadctl.engine.triggers import arrivals, calendars, due_deadlines, fires, gaps
from wloadctl.engine.triggers.timetable import TICK, Timetable
from wloadctl.engine.world import World
from wloadctl.errors import NotFound, Refusal
from wloadctl.plan.plan import Plan
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.schedule import Timed, parse_schedule
from wloadctl.times import rundate_of

_MOST_DROPPED_DAYS = 2 * 3660 + 2  # the greatest change of `dateoffset`, and one of zone


class Loaded(NamedTuple):
    entry: LoadedPlan
    is_new_version: bool
    notes: list[str]  # what the load did that the user may not expect


def refuse_bad(
    world: World, plans: Mapping[str, Plan], schedule: list[str] | None, stored_as: Mapping[str, str]
) -> None:
    """Refuses plans that cannot be loaded together, before any of them is."""
    for name, plan in plans.items():
        preflight.refuse_recursion(world, name, plans)
        _refuse_misplaced_schedule(world, stored_as[name], plan, schedule)


def _refuse_misplaced_schedule(world: World, name: str, plan: Plan, schedule: list[str] | None) -> None:
    if schedule is None:
        schedule = world.loaded[name].schedule if name in world.loaded else None
    advice = "load it with --schedule '' to go back to its own"
    if schedule and plan.options.onfile:
        raise Refusal(f"plan {name} has an <onfile>, so it cannot have a schedule too; {advice}")
    if plan.options.onholiday != "skip" and not all(isinstance(parse_schedule(each), Timed) for each in schedule or ()):
        raise Refusal(f"the <onholiday> of plan {name} moves only due times that go by the clock; {advice}")


def _keep_timetable(world: World, entry: LoadedPlan, timetable: Timetable) -> None:
    """Notes a timetable that ends now. One under which the plan never ran is taken for a slip, and forgotten."""
    if world.runs_of[entry.name].active or world.history.last_duetime(entry.name, math.inf):
        entry.timetables.append(timetable.to_json() | {"until": world.now})


def load(
    world: World, plans: Mapping[str, Plan], schedule: list[str] | None, reason: str, disables_new: bool
) -> list[Loaded]:
    """Loads plans. `schedule` replaces their own until it is replaced, and an empty list goes back to their own."""
    loaded, by_file = [], defaultdict(list)
    for entry in world.loaded.values():
        by_file[entry.path].append(entry)
    for name, plan in plans.items():
        entry = world.loaded.setdefault(name, LoadedPlan(name, plan.source.digest, loaded=False))
        notes = list(_surprises(world, entry, plan, by_file[plan.source.path]))
        if schedule is None and entry.schedule:
            own = "; ".join(each.text for each in plan.options.schedule)
            notes.append(
                f"{name} keeps the schedule {'; '.join(entry.schedule)} that --schedule gave it, "
                f"{f'and not its own, {own}' if own else 'and has none of its own'}; --schedule '' takes that back"
            )
        if disables_new and not entry.loaded:
            entry.disabled[WHOLE_PLAN] = None
        is_new_version = not entry.versions or entry.source != plan.source.digest
        if is_new_version:
            entry.versions.append({"source": plan.source.digest, "loaded_at": world.now, "reason": reason})
        loaded.append(Loaded(entry, is_new_version, notes + _put_in_force(world, entry, plan, schedule)))
    return loaded


def _put_in_force(world: World, entry: LoadedPlan, plan: Plan, schedule: list[str] | None) -> list[str]:
    """Has the entry go by this plan from now on. Returns notes on what that does to its due times."""
    name, before = entry.name, None
    notes: list[str] = []
    if entry.loaded:
        if not is_readable(world, entry):
            world.plans[name] = plan  # the due times that came while it was set aside are judged by this one
        fires.catch_up(world, entry)
        before = fires.timetable_of(world, entry)
    entry.source, entry.files = plan.source.digest, plan.source.expected_on_disk
    entry.loaded, entry.problem = True, None
    entry.onfile, world.plans[name] = plan.options.onfile, plan
    world.changes.sources[entry.source] = plan.source
    _set_schedule(world, entry, plan, schedule)
    recorded_until, entry.cursor = entry.cursor, max(entry.cursor, world.now - TICK)  # it starts nothing from the past
    timetable = fires.timetable_of(world, entry)
    if before and before != timetable:
        _keep_timetable(world, entry, before)
        if timetable.is_once_a_day:
            notes += _account_for_move(world, entry, before, timetable, recorded_until)
    fires.note_next_run(world, entry, timetable)
    calendars.review(world, entry)
    world.edit_plan(entry)
    world.agenda.add(name)
    world.agenda.announce(VersionOf(name))
    return notes


def _set_schedule(world: World, entry: LoadedPlan, plan: Plan, schedule: list[str] | None) -> None:
    if schedule is not None:
        entry.schedule = schedule or None
    wanted = [parse_schedule(text) for text in entry.schedule] if entry.schedule else plan.options.schedule
    following = {each.text for each in wanted if not isinstance(each, Timed)}
    if not following:
        entry.interval_due_at = None
    elif not following <= entry.anchors.keys():
        entry.interval_due_at = world.now
    entry.anchors = {each.text: entry.anchors.get(each.text, world.now) for each in wanted}


def _surprises(world: World, entry: LoadedPlan, plan: Plan, of_same_file: list[LoadedPlan]) -> Iterator[str]:
    name, path = entry.name, plan.source.path
    if entry.loaded and entry.path != path and name not in world.changes.renames:
        yield f"this replaces the plan {name} that was loaded from {entry.path}; to keep both, give one a <plan><name>"
    if entry.versions and not entry.loaded and plan.options.schedule:
        yield f"{name} had been unloaded, and what was due meanwhile has no run; `backfill` runs it"
    if name == plan.name and not entry.loaded:  # under --name, several plans from one file are meant
        for other in of_same_file:
            if other.loaded and other.path == path and other.source != plan.source.digest:
                fate = "is still scheduled" if other.anchors else "is still loaded"
                unload = command_line("unload", other.name)
                yield f"plan {other.name} came from this file too, and {fate}; if it was renamed, `{unload}`"
    for node in entry.disabled:
        if node != WHOLE_PLAN and node not in plan.tree.by_name:
            yield (
                f"{node} is disabled, and the plan has no such node now; if it was renamed, it will run: "
                f"disable it under its new name, and `{command_line('enable', name, node)}` to end this note"
            )


def _account_for_move(
    world: World, entry: LoadedPlan, before: Timetable, after: Timetable, recorded_until: float
) -> Iterator[str]:
    """Records each date that an edit of a once-a-day schedule drops, and says so, as for one that it would repeat."""
    coming, was_coming = after.next_after(entry.cursor), before.next_after(entry.cursor)
    if coming is None:
        return
    if earlier := fires.scheduled_for(world, entry, after, after.rundate(coming)):
        yield f"{after.rundate(coming)} already has {earlier}, so the new schedule starts no other for that date"
    if was_coming is None or not before.is_once_a_day:
        return
    first = date.fromisoformat(before.rundate(was_coming))
    days = min((date.fromisoformat(after.rundate(coming)) - first).days, _MOST_DROPPED_DAYS)
    for count in range(days):
        rundate = rundate_of(first + timedelta(count))
        due = after.first_on(rundate)
        is_wanted = due and before.first_on(rundate) and gaps.fire_for("", after, entry.disabled, due).result
        if due and is_wanted is FireResult.WAITING and not fires.scheduled_for(world, entry, after, rundate):
            reason = f"the schedule was moved to a time that had passed for {rundate}"
            at = due if due > recorded_until else entry.cursor - count * TICK  # an earlier time may have its record
            world.changes.fires[Fire(entry.name, at, FireResult.MISSED, reason=reason)] = None
            due_deadlines.note(world, entry, after, Fire(entry.name, due, FireResult.MISSED))
            command = Action(Verb.TRIGGER, name=entry.name, date=rundate).command
            text = f"{rundate} is missed: the new schedule's time for it has passed; `{command}` runs it"
            alerts.about_plan(world, Alert.MISSED, entry.name, text)
            yield text


def is_readable(world: World, entry: LoadedPlan) -> bool:
    """Reads a loaded plan. One that cannot be read is set aside, with an alert, until it can or is loaded again."""
    try:
        world.plan(entry.name)
    except UnreadablePlan as problem:
        if entry.problem != str(problem):
            world.edit_plan(entry).problem, entry.next_at = str(problem), None
            text = f"it is set aside, and starts nothing until you mend its file and `load` it: {problem}"
            world.changes.notices.append(Notice(Alert.DAEMON, text, entry.name))
        return False
    if entry.problem:
        world.edit_plan(entry).problem = None
    return True


def unload(world: World, name: str) -> list[int]:
    """Unloads a plan. Returns the numbers of its active runs, which go on."""
    entry = world.entry(name)
    if is_readable(world, entry):
        fires.catch_up(world, entry)
        _keep_timetable(world, entry, fires.timetable_of(world, entry))
    entry.waiting, entry.held = entry.held + entry.waiting, []
    fires.resolve_waiting(world, entry, FireResult.DISABLED, "the plan was unloaded")
    arrivals.forget(world, name)
    world.edit_plan(entry).loaded = False
    entry.schedule, entry.anchors, entry.disabled = None, {}, {}
    entry.interval_due_at = entry.next_at = entry.problem = None
    world.plans.pop(name, None)
    world.agenda.announce(VersionOf(name))
    return sorted(world.runs_of[name].active)


def disable(world: World, name: str, node: str | None, until: str | None) -> LoadedPlan:
    """Turns off a plan's schedule, or has one of its nodes skipped. `until` is the last run date to leave out."""
    entry = world.entry(name)
    timetable = fires.timetable_of(world, entry)
    if node:
        plan = world.plan(name)
        draft = preflight.with_variables(world, lifecycle.draft(world, name, plan, Trigger.MANUAL, world.now), plan)
        refuse_to_overrule(NodeScope(world, draft, plan.node(node)), "disable the whole plan, or reject each run")
    if until and until < timetable.rundate(world.now):
        raise Refusal(f"--until {until} has passed; give the last run date to leave out")
    fires.catch_up(world, entry)  # the past is judged by what held then
    world.edit_plan(entry).disabled[node or WHOLE_PLAN] = until
    if not node and not entry.onfile:
        fires.resolve_waiting(world, entry, FireResult.DISABLED, "disabled by an operator")
    fires.note_next_run(world, entry, timetable)
    world.agenda.add(name)
    return entry


def enable(world: World, name: str, node: str | None) -> LoadedPlan:
    entry = world.entry(name)
    timetable = fires.timetable_of(world, entry)
    if (node or WHOLE_PLAN) not in entry.disabled:
        raise Refusal(f"{node or name} is not disabled")
    fires.catch_up(world, entry)
    del world.edit_plan(entry).disabled[node or WHOLE_PLAN]
    if not node and entry.interval_due_at and timetable.is_continuous:
        entry.interval_due_at = world.now
    fires.note_next_run(world, entry, timetable)
    world.agenda.add(name)
    return entry


def store_variable(world: World, plan: str, name: str, value: str | None, by: Actor | None) -> None:
    """Sets a variable for the plan's later runs. A value of None unsets it."""
    entry = world.entry(plan)
    if value is None and name not in entry.variables:
        raise NotFound(f"plan {plan} has no stored variable {name}")
    world.edit_plan(entry).store(name, value, by)
