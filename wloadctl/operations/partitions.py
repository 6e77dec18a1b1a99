"""Listing a plan's partitions, and settling the due times that a restore has held."""

import time
from collections import Counter
from datetime import date, timedelta
from itertools import islice

from wloadctl import engine, times
from wloadctl.contract.partitions import HeldJson, ListPartitions, PartitionJson, SettleHeld
from wloadctl.contract.states import PartitionState
from wloadctl.engine import Fire, Partition, Period
from wloadctl.errors import Refusal
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers, handles

MOST_LISTED = 50_000
USUAL_DAYS = 7


@answers(ListPartitions)
def list_partitions(context: AppContext, request: ListPartitions) -> list[PartitionJson]:
    entry, now = context.entry(request.plan), time.time()
    due_times = engine.DueTimes(context.site, context.store.plan(entry.source), entry)
    first = times.parse_rundate(request.first)
    last = times.parse_rundate(request.last) or max(due_times.present.rundate(now), first or "")
    first = first or times.rundate_of(date.fromisoformat(last) - timedelta(USUAL_DAYS - 1))
    found = list(
        islice(engine.list_partitions(context.store, entry.name, due_times, first, last, now), MOST_LISTED + 1)
    )
    if len(found) > MOST_LISTED:
        raise Refusal(f"{entry.name} has more than {MOST_LISTED:,} partitions on those dates; ask for them in parts")

    def describe(period: Period, partition: Partition | None) -> PartitionJson:
        return {
            "rundate": period.rundate,
            "duetime": times.iso(period.intraday_due, due_times.present.zone),
            "parameters": dict(partition.parameters) if partition else {},
            "run": partition.run if partition else None,
            "state": partition.state if partition else PartitionState.MISSING,
        }

    return [describe(*each) for each in found]


def held_json(context: AppContext, fire: Fire) -> HeldJson:
    return {"plan": fire.plan, "due_at": context.iso(fire.due_at), "file": fire.file}


@handles(SettleHeld)
async def settle_held(call: Call, request: SettleHeld) -> list[HeldJson]:
    def conclude(fires: list[Fire]) -> Done[list[HeldJson]]:
        action = "held drop" if request.drop else "held run"
        audit = [
            call.audit_entry(action, reason=request.reason, detail=f"{count} due times", plan=plan)
            for plan, count in Counter(fire.plan for fire in fires).items()
        ]
        return Done([held_json(call.context, fire) for fire in fires], audit)

    return await call.apply(engine.SettleHeld(request.plan, request.drop), conclude)
