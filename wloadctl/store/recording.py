"""What is written: the engine's changes, the audit trail and the outbox."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, Table, func, select

from wloadctl.engine import Changes
from wloadctl.store import schema
from wloadctl.store.rows import ATTEMPTS, FIRES, NODES, PLANS, RUNS, upsert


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


def record_changes(connection: Connection, changes: Changes) -> None:
    dialect = connection.dialect
    for digest, source in changes.sources.items():
        row = {"digest": digest, "path": source.path, "encoding": source.encoding, "job_types": source.job_types}
        connection.execute(upsert(schema.sources, dialect), row | {"language": source.language})
        files = [{"digest": digest, "path": path, "content": content} for path, content in source.files.items()]
        connection.execute(upsert(schema.source_files, dialect), files)
    PLANS.write(connection, changes.plans)
    RUNS.write(connection, changes.runs)
    NODES.write(connection, changes.nodes)
    ATTEMPTS.write(connection, changes.attempts)
    FIRES.write(connection, changes.fires)
    if changes.events:
        connection.execute(upsert(schema.events, dialect), [event._asdict() for event in changes.events.values()])
    record_audit_entries(
        connection,
        [
            AuditEntry(each.at, "daemon", "var store", "", f"{each.name}={each.value}", each.plan, each.run, each.node)
            for each in changes.stored_variables
        ],
    )


def _append(connection: Connection, table: Table, entries: Sequence[AuditEntry | OutboxEntry]) -> None:
    if entries:
        last = connection.scalar(select(func.max(table.c.id))) or 0
        connection.execute(table.insert(), [{"id": id, **asdict(each)} for id, each in enumerate(entries, last + 1)])


def record_audit_entries(connection: Connection, audit_entries: Sequence[AuditEntry]) -> None:
    _append(connection, schema.audit, audit_entries)


def post_letters(connection: Connection, letters: Sequence[OutboxEntry]) -> None:
    _append(connection, schema.outbox, letters)
