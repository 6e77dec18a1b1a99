"""Pruning old history, and restoring a backup."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, select

from wloadctl.contract.states import RUN_ACTIVE, FireResult, RunState
from wloadctl.engine.records import RunRecord
from wloadctl.errors import Refusal
from wloadctl.store import database, schema
from wloadctl.store.rows import RUNS
from wloadctl.store.schema import attempts, fires, nodes, runs
from wloadctl.store.store import Store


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


@contextmanager
def opened_backup(path: Path) -> Iterator[Store]:
    """A copy in the present format, so that the backup itself is left alone."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            copy = database.sqlite_url(Path(shutil.copyfile(path, Path(folder, "backup.db"))))
        except OSError as error:
            raise Refusal(f"cannot copy {path} to {folder}: {error.strerror}; check the file, or set TMPDIR") from None
        engine = database.connect(copy)
        try:
            with database.translated(), engine.connect() as connection:
                is_ours = database.revision_of(connection) is not None
        except database.StoreError:
            is_ours = False
        finally:
            engine.dispose()
        if not is_ours:
            raise Refusal(f"{path} is not a backup; give a file made by `wloadctl backup`")
        with closing(Store(copy, {})) as backup:
            yield backup


def restore(backup: Store, target: Connection) -> None:
    """Into an empty store of either kind."""
    if target.scalar(select(runs.c.number).limit(1)) or target.scalar(select(schema.plans.c.name).limit(1)):
        raise Refusal("this store already has plans or runs; restore into a new home, or into an empty database")
    for table in schema.metadata.sorted_tables:
        target.execute(table.delete())
    with backup.reading() as connection:
        database.copy_rows(connection, target)
