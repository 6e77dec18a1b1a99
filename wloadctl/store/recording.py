"""What is written: the engine's changes, the audit trail and the outbox."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, Table, bindparam, func, select, tuple_

from wloadctl.contract.states import Severity
from wloadctl.engine import Changes, Event, Maintenance
from wloadctl.plan.source import Source
from wloadctl.store import schema
from wloadctl.store.rows import ARRIVALS, ATTEMPTS, BACKFILLS, FIRES, NODES, PLANS, RUNS, upsert

_PLAN_NAMES = [
    schema.plans.c.name,
    *(column for table in schema.metadata.tables.values() for column in table.c if column.key.endswith("plan")),
]
_ADD_PARTITION = schema.partitions.insert()
_REMOVE_PARTITION = schema.partitions.delete().where(*(it == bindparam(it.key) for it in schema.partitions.primary_key))


@dataclass(frozen=True)
class AuditEntry:
    """One line of the audit trail."""

    at: float
    actor: str
    action: str
    reason: str = ""
    detail: str = ""
    plan: str | None = None
    run: int | None = None
    node: str | None = None


@dataclass(frozen=True)
class OutboxEntry:
    """One notice for one channel, in the outbox until it has been delivered."""

    at: float
    channel: str
    event: str
    text: str
    plan: str | None = None
    run: int | None = None
    node: str | None = None
    severity: str = Severity.FAILURE
    incident: str | None = None  # a notice that closes several has an entry for each


def record_changes(connection: Connection, changes: Changes) -> None:
    dialect = connection.dialect
    if changes.sources:
        _record_sources(connection, changes.sources.values())
    PLANS.write(connection, changes.plans)
    RUNS.write(connection, changes.runs)
    BACKFILLS.write(connection, changes.backfills)
    _record_partitions(connection, changes)
    NODES.write(connection, changes.nodes)
    ATTEMPTS.write(connection, changes.attempts)
    FIRES.write(connection, changes.fires)
    ARRIVALS.write(connection, changes.arrivals)
    _put_or_remove(connection, schema.events, changes.events)
    _put_or_remove(connection, schema.maintenance, {(queue,): each for queue, each in changes.maintenance.items()})
    if links := [link._asdict() for links in changes.links.values() for link in links]:
        connection.execute(upsert(schema.links, dialect), links)
    if deadlines := [asdict(each) for entries in changes.deadlines.values() for each in entries.values()]:
        connection.execute(upsert(schema.deadlines, dialect), deadlines)
    record_audit_entries(
        connection,
        [
            AuditEntry(each.at, "daemon", "var store", "", f"{each.name}={each.value}", each.plan, each.run, each.node)
            for each in changes.stored_variables
        ],
    )
    for old, new in changes.renames.items():
        for column in _PLAN_NAMES:
            connection.execute(column.table.update().where(column == old).values({column: new}))


def _record_sources(connection: Connection, sources: Collection[Source]) -> None:
    rows = [{column.key: getattr(source, column.key) for column in schema.sources.c} for source in sources]
    connection.execute(upsert(schema.sources, connection.dialect), rows)
    files = [{"digest": it.digest, "path": path, "content": text} for it in sources for path, text in it.files.items()]
    connection.execute(upsert(schema.source_files, connection.dialect), files)


def _record_partitions(connection: Connection, changes: Changes) -> None:
    """Removes the old rows first, since a run that has moved is in two of them meanwhile."""
    rows = [
        ({"plan": each.plan, **each.period._asdict(), "digest": each.digest}, each, exists)
        for each, exists in changes.partitions
    ]
    if rows:
        connection.execute(_REMOVE_PARTITION, [key for key, _, _ in rows])
    if kept := [key | {"parameters": each.parameters or None, "run": each.run} for key, each, exists in rows if exists]:
        connection.execute(_ADD_PARTITION, kept)


def _put_or_remove(connection: Connection, table: Table, rows: Mapping[Any, Event | Maintenance | None]) -> None:
    """Writes rows by their primary keys. None removes one."""
    for key, row in rows.items():
        if row:
            connection.execute(upsert(table, connection.dialect), row._asdict())
        else:
            connection.execute(table.delete().where(tuple_(*table.primary_key) == key))


def _append(connection: Connection, table: Table, entries: Sequence[AuditEntry | OutboxEntry]) -> None:
    if entries:
        last = connection.scalar(select(func.max(table.c.id))) or 0
        connection.execute(table.insert(), [{"id": id, **vars(each)} for id, each in enumerate(entries, last + 1)])


def record_audit_entries(connection: Connection, audit_entries: Sequence[AuditEntry]) -> None:
    _append(connection, schema.audit, audit_entries)


def add_to_outbox(connection: Connection, entries: Sequence[OutboxEntry]) -> None:
    _append(connection, schema.outbox, entries)
