"""Works out on which run dates each job runs, and so when its plan is due."""

import re
from functools import lru_cache
from typing import NamedTuple

from wloadctl.importers.controlm.day_lists import (
    LONGEST_MOVE,
    RUNDATE,
    DayList,
    add_days,
    add_working_days,
    is_working_day,
    moved,
)
from wloadctl.importers.controlm.export import Entry
from wloadctl.importers.controlm.logic import (
    ALWAYS,
    NEVER,
    Junction,
    Test,
    all_of,
    among,
    any_of,
    opposite,
    parts_of,
    require_expression,
)
from wloadctl.importers.controlm.node import Folder, Node
from wloadctl.importers.draft import Conversion
from wloadctl.importers.text import Untranslatable, node_name

PREVIOUS_DUE_DATE = "prevduetime('yyyymmdd')"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEK = frozenset(range(7))
_WEEKDAY_TEST = re.compile(rf"dayofweek\({re.escape(RUNDATE)}\) (?:== \d|in \([\d, ]+\))")


class _Rule(NamedTuple):
    days: Test | None  # None if it names no days
    limits: Test = ALWAYS  # its months and its CONFCAL, if it names no days for them to act on


class DayRules:
    """Reads the rules of one export. Give it each folder before what lies in it."""

    def __init__(self, conversion: Conversion) -> None:
        self._conversion = conversion
        self._named: dict[Node, dict[str, Test]] = {}  # the rule-based calendars that each node can pick

    def read(self, node: Node) -> None:
        entry = node.entry
        self._named[node] = around = self._named[node.parent] if node.parent else {}
        defined = {each.take("NAME"): self._calendar(each, node) for each in entry.take_children("RULE_BASED_CALENDAR")}
        self._named[node] = around | defined
        picks = [*defined, *(each.take("NAME") for each in entry.take_children("RULE_BASED_CALENDARS"))]
        if not any(each.has_days for each in node.lineage()):
            picks = [name for name in picks if name != "*"]  # its folders have no calendar to pick
        included = [self._picked(name, node) for name in picks if not name.startswith("!")]
        excluded = [self._picked(name, node) for name in picks if name.startswith("!")]
        own = self._rule(entry, node)
        test = all_of(_with_calendars(node, own, included), opposite(any_of(*excluded)))
        require_expression(test, "its day rule")
        node.days, node.has_days = test, own.days is not None or bool(included)

    def _site_calendar(self, name: str, line: int) -> str:
        return self._conversion.leave_calendar_open(node_name(name), line) if name else ""

    def _calendar(self, entry: Entry, node: Node) -> Test:
        """Returns the days of a rule-based calendar. One with no days here is defined on the server."""
        for name in ("MAXWAIT", "RETRO"):
            node.entry.attributes.setdefault(name, entry.take(name))
        if (days := self._rule(entry, node).days) is None:
            days = is_working_day(RUNDATE, self._site_calendar(entry.take("NAME").lstrip("!") or "unnamed", entry.line))
        return all_of(days, _period(entry))

    def _picked(self, name: str, node: Node) -> Test:
        named = self._named[node]
        if name == "*":
            return node.parent.days if node.parent else ALWAYS
        for spelling in (name, name.lstrip("!")):
            if spelling in named:
                return named[spelling]
        return is_working_day(RUNDATE, self._site_calendar(name.lstrip("!") or "unnamed", node.entry.line))

    def _rule(self, entry: Entry, node: Node) -> _Rule:
        lists = [
            DayList(
                name,
                tuple(entry.take(name).upper().replace(",", " ").split()),
                self._site_calendar(calendar, entry.line),
            )
            for name, calendar in (("DAYS", entry.take("DAYSCAL")), ("WEEKDAYS", entry.take("WEEKSCAL")))
        ]
        lists = list(filter(None, lists))
        for guess in (guess for each in lists for guess in each.guesses()):
            node.note(guess, entry.line)
        join = all_of if entry.take("DAYS_AND_OR").upper().startswith("A") else any_of
        months, dates = _months(entry, node), _dates(entry, node)
        confirming = self._site_calendar(entry.take("CONFCAL"), entry.line)
        shift, further = re.sub(r"\W", "", entry.take("SHIFT").upper()), entry.take("SHIFTNUM") or "0"

        def is_in_months(date: str) -> Test:
            return ALWAYS if len(months) == len(_MONTHS) else among(f"month({date})", months)

        def is_asked_for(date: str) -> Test:
            if dates:
                return among(f"substr({date}, 4, 4)", dates)
            wanted = join(*(each.includes(date) for each in lists))
            return all_of(wanted, opposite(any_of(*(each.excludes(date) for each in lists))), is_in_months(date))

        if not (lists or dates):
            return _Rule(None, all_of(is_in_months(RUNDATE), is_working_day(RUNDATE, confirming)))
        if dates and lists:
            node.note("DATE is taken to replace DAYS and WEEKDAYS", entry.line)
        if not re.fullmatch(r"[+-]?[0-9]{1,2}", further) or (int(further) and not confirming):
            raise Untranslatable(f'SHIFTNUM="{further}" is not a number of days in a CONFCAL')
        if not confirming or (shift.startswith("NO") and not int(further)):
            return _Rule(is_asked_for(RUNDATE))
        origin = add_working_days(RUNDATE, -int(further), confirming)
        if shift.startswith(("NEXT", "PREV")):
            node.note(f"SHIFT is taken to move a day by at most {LONGEST_MOVE} days", entry.line)
            days = moved(is_asked_for, origin, 1 if shift.startswith("NEXT") else -1, confirming)
        elif shift in ("", "IGNOREJOB"):
            days = is_asked_for(origin)
        else:
            raise Untranslatable(f'SHIFT="{entry.take("SHIFT")}" with SHIFTNUM="{further}" has no counterpart')
        return _Rule(all_of(is_working_day(RUNDATE, confirming), days))


def _with_calendars(node: Node, own: _Rule, calendars: list[Test]) -> Test:
    """Joins a node's own rule and active period to the rule-based calendars that it picks."""
    period, picked = _period(node.entry), any_of(*calendars)
    needs_both = node.entry.take("RULE_BASED_CALENDAR_RELATIONSHIP").upper().startswith("A")
    if needs_both or not calendars:
        return all_of(own.days or ALWAYS, picked if calendars else ALWAYS, own.limits, period)
    if not node.parent:
        if period != ALWAYS:
            node.note("the folder's active period is taken to limit its rule-based calendars too")
        return all_of(any_of(own.days or NEVER, picked), own.limits, period)
    if own.limits != ALWAYS:
        node.note("with the relationship OR, its months and CONFCAL are taken not to limit its rule-based calendars")
    return any_of(all_of(own.days or NEVER, period), picked)


def _months(entry: Entry, node: Node) -> list[int]:
    written = {number: entry.flag(name) for number, name in enumerate(_MONTHS, 1) if entry.take(name)}
    is_rest_on = not any(written.values())
    if 0 < len(written) < len(_MONTHS):
        node.note(f"the months that are not named are taken to be {'on' if is_rest_on else 'off'}", entry.line)
    return [number for number in range(1, 13) if written.get(number, is_rest_on)]


def _dates(entry: Entry, node: Node) -> list[str]:
    """Returns the dates of DATE as mmdd. Whether they are written so is a setting of the site."""
    text = re.sub(r"[\s,]", "", entry.take("DATE"))
    written = [text[start : start + 4] for start in range(0, len(text), 4)]
    readings = [
        reading
        for reading in (written, [each[2:] + each[:2] for each in written])
        if all(re.fullmatch(r"(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])", each) for each in reading)
    ]
    if not readings:
        raise Untranslatable(f'DATE="{text}" is not a run of dates with four digits each')
    if readings[0] != readings[-1]:
        node.note(f'DATE="{text}" is read as mmdd; turn it round if your site writes ddmm', entry.line)
    return readings[0]


def _period(entry: Entry) -> Test:
    first, last = entry.take("ACTIVE_FROM"), entry.take("ACTIVE_TILL")
    if not all(re.fullmatch(r"[0-9]{8}|", each) for each in (first, last)):
        raise Untranslatable(f'ACTIVE_FROM="{first}" and ACTIVE_TILL="{last}" are not dates written as yyyymmdd')
    tests = [f"{RUNDATE} {sign} {date}" for sign, date in ((">=", first), ("<=", last)) if date]
    return any_of(*tests) if last and first > last else all_of(*tests)


def _weekdays(test: Test) -> frozenset[int] | None:
    """Returns the weekdays on which a test holds, if nothing else matters to it."""
    if not isinstance(test, Junction):
        return frozenset(map(int, re.findall(r"\d", test))) if _WEEKDAY_TEST.fullmatch(test) else None
    parts = [days for part in test.parts if (days := _weekdays(part)) is not None]
    if len(parts) < len(test.parts):
        return None
    return _WEEK.intersection(*parts) if test.word == "and" else frozenset[int]().union(*parts)


def schedule(folder: Folder, new_day: int) -> None:
    """Makes the plan due at New Day, on each date on which one of its jobs is."""
    root, plan = folder.nodes[0], folder.plan
    ruled = []
    for job in folder.jobs:
        if job.all_days == NEVER:
            job.note("its day rule holds on no date, so it is always skipped")
        elif any(each.has_days for each in job.lineage()):
            ruled.append(job.all_days)
        elif not (job.is_forced or any(each.problems for each in job.lineage())):
            job.note("it has no day rule, nor has its folder, so it runs whenever its plan does")
    catches_up = [node for node in folder.nodes if node.entry.flag("RETRO")]
    method = root.entry.take("FOLDER_ORDER_METHOD")
    if not (method and ruled):
        cause = "no job has a day rule to go by" if method else "the folder has no FOLDER_ORDER_METHOD"
        plan.note(root.entry.line, f"this plan has no schedule, because {cause}; trigger it, or add a schedule")
        return
    if method.upper() != "SYSTEM":
        plan.note(root.entry.line, f"the user daily {method} is taken to order this folder at each New Day")
    folder.due = any_of(*ruled)
    weekdays = _weekdays(folder.due)
    field = ",".join(map(str, sorted(weekdays))) if weekdays and weekdays != _WEEK else "*"
    plan.fields |= {
        "schedule": f"{new_day % 60} {new_day // 60} * * {field}",
        "catchup": "all" if catches_up else "latest",
    }
    if weekdays:
        return
    try:
        require_expression(folder.due, "its jobs' day rules")
        plan.fields["dueif"] = str(folder.due)
    except Untranslatable as problem:
        plan.note(root.entry.line, f"this plan is due every day, because {problem}")
        folder.due = ALWAYS


@lru_cache(maxsize=4096)
def covers(wider: Test, narrower: Test) -> bool:
    """Tells whether the first test is sure to hold on each date on which the second does."""
    outer, inner = _weekdays(wider), _weekdays(narrower)
    if outer is not None and inner is not None:
        return inner <= outer
    return all(
        any(set(parts_of(need, "and")) <= set(parts_of(case, "and")) for need in (wider, *parts_of(wider, "or")))
        for case in parts_of(narrower, "or")
    )


def run_dates(node: Node) -> Test:
    """Returns the run dates on which a node's turn comes and its rules hold."""
    due = node.folder.due or ALWAYS
    if covers(node.all_days, due):
        return due
    return node.all_days if covers(due, node.all_days) else all_of(due, node.all_days)


def neighbour(node: Node, step: int) -> str | None:
    """Returns an expression for the node's next run date, or with a step of -1 its last, if there is one."""
    days = run_dates(node)
    if weekdays := _weekdays(days):
        gaps = "".join(next(str(gap) for gap in range(1, 8) if (day + step * gap) % 7 in weekdays) for day in range(7))
        if weekdays == _WEEK:
            return add_days(RUNDATE, step)
        return add_days(RUNDATE, f"{'-' if step < 0 else ''}substr('{gaps}', dayofweek({RUNDATE}), 1)")
    return PREVIOUS_DUE_DATE if step < 0 and days == node.folder.due else None
