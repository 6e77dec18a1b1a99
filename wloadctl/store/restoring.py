"""Fills an empty store from a backup. It needs no daemon, so that it also works where the store was lost."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, select

from wloadctl.agents.interface import log_path
from wloadctl.contract.states import Awaiting
from wloadctl.engine import Changes, Engine, Restored, Site, Snapshot
from wloadctl.errors import Refusal, Unavailable
from wloadctl.home import Home
from wloadctl.store import database, jobs, recording, schema
from wloadctl.store.opening import connected, remember_store, store_url
from wloadctl.store.recording import AuditEntry
from wloadctl.store.store import Store


def restore_store(home: Home, address: str | None, file: Path, actor: str, site: Site) -> Changes:
    """Makes the tables and their rows in one transaction, so that a failure leaves no store that looks new.

    Returns what it has held and paused, since that may have been done after the backup was made.
    """
    if not file.is_file():
        raise Refusal(f"{file} is not a file; give one made by `wloadctl backup`")
    if not (lock := home.try_lock()):
        raise Unavailable("the daemon is running; stop it first, so that you can look before anything starts")
    url = store_url(home, address)
    with lock, opened_backup(file) as backup, connected(url) as engine:
        snapshot = backup.snapshot()
        changes = Engine(site, backup, snapshot, time.time()).apply(Restored(_knows_every_job(home, backup, snapshot)))
        with database.exclusive(engine) as connection:
            database.require_writable(connection)
            if address and (leader := database.take_lead(connection, for_session=False)):
                raise Unavailable(f"another daemon ({leader}) leads this database; stop it first")
            database.migrate(connection, schema.REVISION, home.backups)
            restore(backup, connection)
            recording.record_changes(connection, changes)
            recording.record_audit_entries(connection, [AuditEntry(time.time(), actor, "restore", detail=str(file))])
        remember_store(home, url)
    return changes


def _knows_every_job(home: Home, backup: Store, snapshot: Snapshot) -> bool:
    """Whether this is the backup's own home, and no job has started in it since, as when a store is moved."""
    numbers = [int(folder.name.partition("-")[0]) for folder in home.jobs.glob("[0-9]*-*")]
    logs = {log for run in snapshot.runs for log in (home.jobs / run.folder).glob("*.log")}
    with backup.reading() as connection:
        attempts = jobs.attempts_in(connection, [run.number for run in snapshot.runs])
    unstarted = {
        attempt.key
        for run in snapshot.runs
        for node, attempt in run.live.items()
        if run[node].awaiting is Awaiting.SECRET
    }
    known = {log_path(home.jobs, each.key) for each in attempts if each.key and each.key not in unstarted}
    return bool(numbers) and max(numbers) <= snapshot.last_number and logs <= known


@contextmanager
def opened_backup(path: Path) -> Iterator[Store]:
    """Opens a copy in the present format, so that the backup itself is left alone."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            copy = database.sqlite_url(Path(shutil.copyfile(path, Path(folder, "backup.db"))))
        except OSError as error:
            raise Refusal(f"cannot copy {path} to {folder}: {error.strerror}; check the file, or set TMPDIR") from None
        with connected(copy) as engine:
            try:
                is_ours = database.stored_revision(engine) is not None
            except database.StoreError:
                is_ours = False
        if not is_ours:
            raise Refusal(f"{path} is not a backup; give a file made by `wloadctl backup`")
        with closing(Store(copy, {})) as backup:
            yield backup


def restore(backup: Store, target: Connection) -> None:
    """Copies a backup into an empty store of either kind."""
    if target.scalar(select(schema.runs.c.number).limit(1)) or target.scalar(select(schema.plans.c.name).limit(1)):
        raise Refusal("this store already has plans or runs; restore into a new home, or into an empty database")
    for table in schema.metadata.sorted_tables:
        target.execute(table.delete())
    with backup.reading() as connection:
        database.copy_rows(connection, target)
