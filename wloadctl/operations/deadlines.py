"""Reading the record of deadlines."""

import time
from datetime import date, timedelta
from itertools import islice

from wloadctl import times
from wloadctl.contract.deadlines import USUAL_DAYS, JudgedDeadlineJson, ListDeadlines, RecordedDeadlineJson
from wloadctl.contract.states import DeadlineResult
from wloadctl.engine import DeadlineRecord
from wloadctl.errors import Refusal
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.misses import Misses
from wloadctl.operations.runs import inspector
from wloadctl.store import deadlines, history

MOST_LISTED = 100_000
MOST_TRACED = 200  # misses whose cause one request works out, the latest first
_MISSES = (DeadlineResult.LATE, DeadlineResult.UNMET)
_UNTRACED = "its cause has not been worked out; ask for fewer dates"


@answers(ListDeadlines)
def list_deadlines(context: AppContext, request: ListDeadlines) -> list[RecordedDeadlineJson]:
    now = time.time()
    first, last = times.parse_rundate(request.first), times.parse_rundate(request.last)
    today = times.rundate_at(now, context.site.zone)
    first = first or times.rundate_of(date.fromisoformat(last or today) - timedelta(USUAL_DAYS - 1))
    if last and last < first:
        raise Refusal("--to is before --from; swap them")
    found = _entries(context, request.plan, first, last or "89991231")
    unexplained = [each for each in found if each.cause is None and each.result(now) in _MISSES]
    unexplained.sort(key=lambda each: each.deadline, reverse=True)
    misses = Misses(context)
    causes = {id(each): _UNTRACED for each in unexplained}
    causes |= {id(each): misses.cause_of(each) for each in sorted(unexplained[:MOST_TRACED], key=_order)}
    return [
        {**judged_json(context, each, now), "cause": causes.get(id(each), each.cause)}
        for each in sorted(found, key=_order)
    ]


def judged_json(context: AppContext, entry: DeadlineRecord, now: float) -> JudgedDeadlineJson:
    return {
        "plan": entry.plan,
        "node": entry.node,
        "rundate": entry.rundate,
        "duetime": context.iso(entry.intraday_due),
        "parameters": entry.parameters or {},
        "deadline": context.iso(entry.deadline),
        "passed_at": context.iso(entry.passed_at),
        "result": entry.result(now),
        "margin": None if entry.passed_at is None else round(entry.deadline - entry.passed_at, 3),
        "run": entry.run,
    }


def _order(entry: DeadlineRecord) -> tuple[object, ...]:
    return entry.plan, entry.node, entry.period.order, entry.ordinal


def _entries(context: AppContext, plan: str | None, first: str, last: str) -> list[DeadlineRecord]:
    """Reads the record, and adds the due times that have come while no daemon was there to enter them."""
    with context.store.reading() as connection:
        if plan is not None and not history.plan_entry(connection, plan):
            context.entry(plan)  # refuses a mistyped name
        entries = [each for each in context.entries(connection) if plan in (None, each.name)]
        found = deadlines.on_dates(
            connection, first, last, context.visible if plan is None else [plan], MOST_LISTED + 1
        )
    looker = inspector(context)
    unrecorded = (each for entry in entries for each in looker.deadlines_to_record(entry, first, last))
    found += islice(unrecorded, MOST_LISTED + 1 - len(found))
    if len(found) > MOST_LISTED:
        raise Refusal(f"there are more than {MOST_LISTED:,} deadlines on those dates; ask for them in parts")
    return found
