"""Pruning old history, and restoring a backup."""

from sqlalchemy import Connection, select

from wloadctl.contract.states import RUN_ACTIVE, FireResult, RunState
from wloadctl.engine import RunRecord
from wloadctl.store import schema
from wloadctl.store.restoring import opened_backup as opened_backup
from wloadctl.store.restoring import restore as restore
from wloadctl.store.rows import RUNS
from wloadctl.store.schema import attempts, fires, nodes, runs


def expired_runs(connection: Connection, before: float, limit: int) -> list[RunRecord]:
    """It spares each plan's last run to end, and a child for as long as its parent is there to be resumed.

    That last one is what `afterprevious` and `status` go by, and keeps run numbers from being used twice.
    """
    other = runs.alias()
    newer = select(1).where(other.c.plan == runs.c.plan, other.c.number > runs.c.number, other.c.ended_at > 0)
    query = select(runs).where(
        runs.c.state.in_(set(RunState) - RUN_ACTIVE),
        runs.c.ended_at < before,
        runs.c.next_deadline.is_(None),
        ~select(1).where(other.c.number == runs.c.parent).exists(),
        newer.exists(),
    )
    return list(RUNS.read(connection, query.limit(limit)))


def delete_runs(connection: Connection, numbers: list[int]) -> None:
    for column in (attempts.c.run, nodes.c.run, runs.c.number):
        connection.execute(column.table.delete().where(column.in_(numbers)))


def delete_the_rest(connection: Connection, before: float) -> None:
    """A plan's cursor, not these records, keeps an old due time from being due again."""
    connection.execute(fires.delete().where(fires.c.result != FireResult.WAITING, fires.c.due_at < before))
    active_dates = select(runs.c.rundate).where(runs.c.state.in_(RUN_ACTIVE))
    events = schema.events
    connection.execute(events.delete().where(events.c.sent_at < before, events.c.rundate.not_in(active_dates)))
    for table in (schema.audit, schema.outbox):
        connection.execute(table.delete().where(table.c.at < before))
    used = select(runs.c.source).union(select(schema.plans.c.source))
    for table in (schema.source_files, schema.sources):
        connection.execute(table.delete().where(table.c.digest.not_in(used)))
