"""Telling whether things are still as they were when somebody decided to act, and whether they have acted."""

import time
from collections.abc import Iterator, Mapping
from hashlib import sha256

from sqlalchemy import ColumnElement, Connection, func, select

from wloadctl import times
from wloadctl.contract.repairs import split_target
from wloadctl.contract.stamps import FindUse, ReadStamps
from wloadctl.contract.states import State
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.runs import find_run
from wloadctl.store import history
from wloadctl.store.receipts import find_receipt
from wloadctl.store.schema import audit, nodes


@answers(ReadStamps)
def read_stamps(context: AppContext, request: ReadStamps) -> dict[str, str]:
    by_run: dict[str, dict[str, str | None]] = {}
    for target in request.targets or ():
        run, node = split_target(target)
        by_run.setdefault(run, {})[target] = node
    facts: dict[str, object] = {request.plan: list(_of_plan(context, request.plan))} if request.plan else {}
    for run, targets in by_run.items():
        facts.update(_of_run(context, run, targets))
    return {subject: sha256(repr(each).encode()).hexdigest()[:16] for subject, each in facts.items()}


@answers(FindUse)
def find_use(context: AppContext, request: FindUse) -> str | None:
    with context.store.reading() as connection:
        if receipt := find_receipt(connection, context.caller.own_key(request.key)):
            return context.iso(receipt.at)
        runs = history.find_runs(connection, 1, plan=request.plan, request_key=request.key) if request.plan else []
    return context.iso(runs[0].created_at) if runs else None


def _last_act(connection: Connection, on: ColumnElement[bool]) -> int | None:
    number: int | None = connection.scalar(select(func.max(audit.c.id)).where(on))
    return number


def _of_run(context: AppContext, run: str, targets: Mapping[str, str | None]) -> Iterator[tuple[str, object]]:
    """Yields the facts of each target, which is the run or the node that it names."""
    record = find_run(context, run)
    is_wanted = nodes.c.node.in_(set(filter(None, targets.values())))
    query = select(nodes.c.node, nodes.c.state, nodes.c.attempts, nodes.c.halt, nodes.c.approvals)
    with context.store.reading() as connection:
        rows = connection.execute(query.where(nodes.c.run == record.number, is_wanted))
        phases = {row.node: (_phase(row.state, row.attempts), row.halt, row.approvals) for row in rows}
        last_act = _last_act(connection, audit.c.run == record.number)
        entry = history.plan_entry(connection, record.plan)
    of_run = record.number, record.shown, record.ended_at, record.source, record.caveats, record.replaced_by
    for target, node in targets.items():
        yield target, (of_run, last_act, entry and entry.source, phases.get(node, (None, None, None)))


def _phase(state: State, attempts: int) -> object:
    """A job counts as unchanged from one attempt to the next, or one that retries quickly could not be killed.

    So does one that has only come to wait for its slot.
    """
    if not attempts and state in (State.PENDING, State.WAITING):
        return None
    return "at work" if attempts and state in (State.RUNNING, State.RETRYING, State.WAITING) else (state, attempts)


def _of_plan(context: AppContext, name: str) -> Iterator[object]:
    entry = context.entry(name)
    zone = context.site.zone if entry.problem else context.site.zone_of(context.store.plan(entry.source))
    yield entry.source, times.rundate_at(time.time(), zone)
    with context.store.reading() as connection:
        yield _last_act(connection, audit.c.plan == name)
        newest = history.find_runs(connection, 1, plan=name)
    yield [each.number for each in newest if not each.intraday and not entry.onfile]  # those come all the time
