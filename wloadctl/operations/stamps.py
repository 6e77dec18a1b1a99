"""Telling whether things are still as they were when somebody decided to act."""

import time
from collections.abc import Iterator
from hashlib import sha256

from sqlalchemy import ColumnElement, Connection, func, or_, select

from wloadctl import times
from wloadctl.contract.repairs import split_target
from wloadctl.contract.stamps import ReadStamp
from wloadctl.contract.states import State
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.runs import find_run
from wloadctl.store import history
from wloadctl.store.schema import audit, nodes

# A job that goes from one attempt to the next counts as unchanged, or one that retries quickly could not be killed.
_AT_WORK = (State.RUNNING, State.RETRYING, State.WAITING)


@answers(ReadStamp)
def read_stamp(context: AppContext, request: ReadStamp) -> str:
    by_run: dict[str, list[str]] = {}
    for run, node in map(split_target, request.targets or ()):
        by_run.setdefault(run, []).extend([node] if node else [])
    facts = [fact for run, names in by_run.items() for fact in _of_run(context, run, names, request.with_failures)]
    facts += _of_plan(context, request.plan) if request.plan else ()
    return sha256(repr(facts).encode()).hexdigest()[:32]


def _last_act(connection: Connection, on: ColumnElement[bool]) -> int | None:
    number: int | None = connection.scalar(select(func.max(audit.c.id)).where(on))
    return number


def _of_run(context: AppContext, run: str, names: list[str], with_failures: bool) -> Iterator[object]:
    record = find_run(context, run)
    yield record.number, record.shown, record.ended_at, record.source, record.caveats, record.replaced_by, names
    wanted = [nodes.c.node.in_(names), *([nodes.c.state == State.FAILED] if with_failures else [])]
    query = select(nodes.c.node, nodes.c.state, nodes.c.attempts, nodes.c.halt, nodes.c.approvals).order_by(
        nodes.c.node
    )
    with context.store.reading() as connection:
        yield _last_act(connection, audit.c.run == record.number)
        for row in connection.execute(query.where(nodes.c.run == record.number, or_(*wanted))):
            is_at_work = row.state in _AT_WORK and row.attempts > 0
            yield row.node, is_at_work or (row.state, row.attempts), row.halt, row.approvals
        entry = history.plan_entry(connection, record.plan)
        yield entry and entry.source


def _of_plan(context: AppContext, name: str) -> Iterator[object]:
    entry = context.entry(name)
    zone = context.site.zone if entry.problem else context.site.zone_of(context.store.plan(entry.source))
    yield entry.source, times.rundate_at(time.time(), zone)
    with context.store.reading() as connection:
        yield _last_act(connection, audit.c.plan == name)
        newest = history.find_runs(connection, 1, plan=name)
    yield [each.number for each in newest if not each.intraday and not entry.onfile]  # those come all the time
