"""Prunes old history, and leaves what later runs and the audit trail still rely on.

What may go is found by one search, which can be long and needs no lock. It is then deleted in small batches, each of
which asks again whatever may have changed since.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, Row, and_, bindparam, case, func, select, true

from wloadctl.contract.states import RUN_ACTIVE, RUN_PASSED, FireResult, Trigger
from wloadctl.engine import RunRecord
from wloadctl.store import recording, schema
from wloadctl.store.attention import has_open_caveat, is_open_failure, may_be_current
from wloadctl.store.past import kept_odd_nodes
from wloadctl.store.recording import AuditEntry
from wloadctl.store.rows import RUNS, upsert
from wloadctl.store.schema import arrivals, attempts, audit, events, fires, nodes, pruned_runs, receipts, runs

BATCH_RUNS = 20
BATCH_ROWS = 5000  # of their nodes and attempts. A run that has more is a batch by itself


def _is_settled(before: float) -> ColumnElement[bool]:
    """Is true of a run that ended before then and needs nobody, but for a child, which its parent answers for."""
    later = runs.alias()
    may_count_again = select(1).where(
        later.c.number == runs.c.replaced_by, later.c.replaces.is_not(None), later.c.ended_at.is_(None)
    )
    return and_(
        ~may_count_again.exists(),
        runs.c.state.not_in(RUN_ACTIVE),
        runs.c.ended_at < before,
        runs.c.next_deadline.is_(None),
        ~and_(is_open_failure(runs), runs.c.parent.is_(None), runs.c.replaced_by.is_(None)),
        ~has_open_caveat(),
    )


def old_runs(connection: Connection, before: float) -> Iterator[list[int]]:
    """Yields batches of the numbers of the runs that may have expired, each parent before its children.

    It spares each plan's last run to end. That is what `status` goes by, and keeps run numbers from being used twice.
    """
    is_regular = and_(may_be_current(runs), runs.c.trigger != Trigger.FLOW)
    counted = case((and_(is_regular, runs.c.replaced_by.is_(None)), runs.c.number), else_=0)
    ends = select(runs.c.plan, func.max(runs.c.number), func.max(counted)).where(runs.c.ended_at > 0)
    last, last_regular = {}, {}
    for plan, of_all, of_regular in connection.execute(ends.group_by(runs.c.plan)):
        last[plan], last_regular[plan] = of_all, of_regular
    node_count, attempt_count = (
        select(func.count()).where(table.c.run == runs.c.number).scalar_subquery() for table in (nodes, attempts)
    )
    query = select(runs.c.number, runs.c.plan, is_regular, node_count + attempt_count).where(_is_settled(before))
    batch: list[int] = []
    rows = 0
    for number, plan, regular, size in connection.execute(query.order_by(runs.c.number)):
        if number >= (last_regular if regular else last).get(plan, 0):
            continue
        if batch and (len(batch) == BATCH_RUNS or rows + size > BATCH_ROWS):
            yield batch
            batch, rows = [], 0
        batch.append(number)
        rows += size
    if batch:
        yield batch


def expired_among(connection: Connection, batch: Collection[int], before: float) -> list[RunRecord]:
    """Finds the runs of a batch that may go now. A child stays for as long as its parent is there to be resumed."""
    # As a column, since for a condition SQLite would choose an index, and walk through all the old runs.
    judged = connection.execute(select(runs.c.number, _is_settled(before)).where(runs.c.number.in_(batch)))
    settled = [number for number, is_settled in judged if is_settled]
    records = list(RUNS.read(connection, select(runs).where(runs.c.number.in_(settled)).order_by(runs.c.number)))
    parents = [record.parent for record in records if record.parent]
    kept = set(connection.scalars(select(runs.c.number).where(runs.c.number.in_(parents))))
    expired = []
    for record in records:
        if record.parent not in kept:
            kept.discard(record.number)
            expired.append(record)
    return expired


def pruned_among(connection: Connection, numbers: Collection[int]) -> set[int]:
    """Finds the numbers that were handed out, and whose runs are gone. The newest run is never pruned."""
    kept = set(connection.scalars(select(runs.c.number)))
    newest = max(kept, default=0)
    return {number for number in numbers if number < newest and number not in kept}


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


class OldRows(NamedTuple):
    """The rows of a table whose time is before a moment."""

    time: Column[float]
    before: float
    only_if: ColumnElement[bool] = true()  # is asked only by the search

    def find(self, connection: Connection, limit: int) -> Sequence[Row[*tuple[Any, ...]]]:
        """Returns their keys."""
        query = select(*self.time.table.primary_key).where(self.time < self.before, self.only_if)
        return connection.execute(query.limit(limit)).all()

    def delete(self, connection: Connection, keys: Sequence[Row[*tuple[Any, ...]]]) -> int:
        """Deletes those that are still old, and returns their number."""
        table = self.time.table
        is_meant = (column == bindparam(column.key) for column in table.primary_key)
        statement = table.delete().where(*is_meant, self.time < self.before)
        return connection.execute(statement, [key._asdict() for key in keys]).rowcount


def old_due_times(before: float) -> OldRows:
    """A plan's cursor keeps a due time from recurring."""
    return OldRows(fires.c.due_at, before, fires.c.result.not_in((FireResult.WAITING, FireResult.HELD)))


def old_events(before: float) -> OldRows:
    open_dates = select(runs.c.rundate).where(runs.c.state.not_in(RUN_PASSED))  # such a run may yet be resumed
    return OldRows(events.c.sent_at, before, events.c.rundate.not_in(open_dates.distinct()))


def old_guards(before: float) -> list[OldRows]:
    """What keeps a thing from being done twice: receipts, and the arrivals of files that are long gone."""
    return [OldRows(arrivals.c.gone_at, before), OldRows(receipts.c.at, before)]


def old_audit_lines(before: float) -> OldRows:
    """Those that belong to no kept run. The newest line stays, so that no id is used again."""
    newest = select(func.max(audit.alias().c.id)).scalar_subquery()
    is_of_kept_run = select(1).where(runs.c.number == audit.c.run).exists()
    return OldRows(audit.c.at, before, and_(audit.c.id < newest, ~is_of_kept_run))


def old_deadlines(before: float) -> OldRows:
    return OldRows(schema.deadlines.c.deadline, before)


def unused_sources(connection: Connection) -> set[str]:
    """Finds the texts of plans that belong to no run and no version."""
    digests = set(connection.scalars(select(schema.sources.c.digest)))
    return _not_in_use(connection, digests.difference(connection.scalars(select(pruned_runs.c.source).distinct())))


def _not_in_use(connection: Connection, digests: set[str]) -> set[str]:
    versions = (each for listed in connection.scalars(select(schema.plans.c.versions)) for each in listed)
    if of_no_version := digests - {each["source"] for each in versions}:
        return of_no_version.difference(connection.scalars(select(runs.c.source).distinct()))
    return set()


def delete_sources(connection: Connection, digests: set[str]) -> None:
    """Deletes the texts, but for those that have been loaded or run since they were found."""
    if unused := [{"digest": digest} for digest in _not_in_use(connection, digests)]:
        for table in (schema.source_files, schema.sources):
            connection.execute(table.delete().where(table.c.digest == bindparam("digest")), unused)


def record_prune(connection: Connection, line: int | None, entry: AuditEntry) -> int:
    """Adds a prune's line to the audit trail, or brings that `line` up to date, and returns its id."""
    if line is None:
        recording.record_audit_entries(connection, [entry])
        return int(connection.execute(select(func.max(audit.c.id))).scalar_one())
    connection.execute(audit.update().where(audit.c.id == line).values(detail=entry.detail))
    return line
