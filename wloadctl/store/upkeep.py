"""Prunes old history, and leaves what later runs and the audit trail still rely on."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, FromClause, and_, func, or_, select

from wloadctl.contract.states import RUN_ACTIVE, RUN_PASSED, FireResult, RunState, Trigger
from wloadctl.engine import RunRecord
from wloadctl.store import recording, schema
from wloadctl.store.attention import has_open_caveat, may_be_current, needs_a_person
from wloadctl.store.past import kept_odd_nodes
from wloadctl.store.recording import AuditEntry
from wloadctl.store.rows import RUNS, upsert
from wloadctl.store.schema import attempts, audit, events, fires, nodes, pruned_runs, runs


def _is_regular(table: FromClause) -> ColumnElement[bool]:
    """Is true of a run that is of a class that may be current, and is no flow's child."""
    return and_(may_be_current(table), table.c.trigger != Trigger.FLOW)


def expired_runs(connection: Connection, before: float, limit: int) -> list[RunRecord]:
    """Finds the runs that may go, the first to end first.

    It spares a run that needs a person, a child for as long as its parent is there to be resumed, and
    each plan's last run to end. That last one is what `status` goes by, and keeps run numbers from being used twice.
    """
    other = runs.alias()
    newer = select(1).where(
        other.c.plan == runs.c.plan,
        other.c.number > runs.c.number,
        other.c.ended_at > 0,
        or_(and_(_is_regular(other), other.c.replaced_by.is_(None)), ~_is_regular(runs)),
    )
    query = select(runs).where(
        runs.c.state.in_(set(RunState) - RUN_ACTIVE),
        runs.c.ended_at < before,
        runs.c.next_deadline.is_(None),
        ~select(1).where(other.c.number == runs.c.parent).exists(),
        newer.exists(),
        ~needs_a_person(),
        ~has_open_caveat(),
    )
    return list(RUNS.read(connection, query.order_by(runs.c.ended_at).limit(limit)))


def delete_runs(connection: Connection, records: Sequence[RunRecord]) -> None:
    """Deletes the runs, and keeps their once-only keys and, if they may be current, how they ended."""
    numbers = [record.number for record in records]
    for record in records:
        if record.request_key:
            key = {"plan": record.plan, "request_key": record.request_key, "number": record.number}
            connection.execute(upsert(schema.pruned_keys, connection.dialect), key)
        if record.may.be_current:
            odd = {
                it.node: [it.state, it.warned, it.cycle, it.behind] for it in kept_odd_nodes(connection, record.number)
            }
            kept = {column.key: getattr(record, column.key) for column in pruned_runs.c if column.key in runs.c}
            connection.execute(pruned_runs.insert(), kept | {"odd_nodes": odd})
    for column in (attempts.c.run, nodes.c.run, runs.c.number):
        connection.execute(column.table.delete().where(column.in_(numbers)))


def delete_the_rest(connection: Connection, before: float) -> None:
    """Deletes old due times and events, and the texts of plans that belong to no run and no version.

    A plan's cursor keeps a due time from recurring.
    """
    connection.execute(
        fires.delete().where(fires.c.result.not_in((FireResult.WAITING, FireResult.HELD)), fires.c.due_at < before)
    )
    open_dates = select(runs.c.rundate).where(runs.c.state.not_in(RUN_PASSED))  # such a run may yet be resumed
    connection.execute(events.delete().where(events.c.sent_at < before, events.c.rundate.not_in(open_dates)))
    used = select(runs.c.source).union(select(pruned_runs.c.source))
    of_no_run = set(connection.scalars(select(schema.sources.c.digest).where(schema.sources.c.digest.not_in(used))))
    versions = (each for listed in connection.scalars(select(schema.plans.c.versions)) for each in listed)
    for digest in of_no_run - {each["source"] for each in versions}:
        for table in (schema.source_files, schema.sources):
            connection.execute(table.delete().where(table.c.digest == digest))


def delete_guards(connection: Connection, before: float) -> None:
    """Deletes what keeps a thing from being done twice: old receipts, and the arrivals of files that are long gone."""
    connection.execute(schema.arrivals.delete().where(schema.arrivals.c.gone_at < before))
    connection.execute(schema.receipts.delete().where(schema.receipts.c.at < before))


def delete_audit_lines(connection: Connection, before: float) -> int:
    """Deletes the old lines that belong to no kept run. The newest line stays, so that no id is used again."""
    newest = connection.scalar(select(func.max(audit.c.id))) or 0
    is_of_kept_run = select(1).where(runs.c.number == audit.c.run).exists()
    return connection.execute(audit.delete().where(audit.c.at < before, audit.c.id < newest, ~is_of_kept_run)).rowcount


def record_prune(connection: Connection, line: int | None, entry: AuditEntry) -> int:
    """Adds a prune's line to the audit trail, or brings that `line` up to date, and returns its id."""
    if line is None:
        recording.record_audit_entries(connection, [entry])
        return int(connection.execute(select(func.max(audit.c.id))).scalar_one())
    connection.execute(audit.update().where(audit.c.id == line).values(detail=entry.detail))
    return line
