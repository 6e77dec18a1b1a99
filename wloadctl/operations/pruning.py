"""Removes old history in small transactions. It needs no engine, so that it works on a full disk."""

import asyncio
import logging
import shutil
import time
from pathlib import Path

from sqlalchemy import Connection

from wloadctl.engine import folder_of
from wloadctl.operations.calls import Daemon
from wloadctl.store import outbox, upkeep
from wloadctl.store.recording import AuditEntry
from wloadctl.times import DAY

log = logging.getLogger(__name__)

ROOM_TO_PRUNE = 64 << 20  # with less, the logs go first, to make room for the transaction
BATCH = 20  # runs in one transaction
LEAST_GUARD_DAYS = 7  # so that `prune --days 0` repeats no request that is retried, nor a file whose mount is away


class Pruning:
    """One prune. Its audit line is written with its first transaction, and kept true by each later one."""

    def __init__(self, daemon: Daemon, actor: str) -> None:
        self._context, self._daemon, self._actor = daemon.context, daemon, actor
        self._now = time.time()
        self._line: int | None = None
        self._removed: dict[str, int] = {}  # how many, by the words for them

    async def history(self, days: int) -> int:
        """Removes what is older than that, and the audit lines that are due to go. Returns the number of runs."""
        context, before = self._context, self._now - days * DAY
        runs = f"runs that ended more than {days} days ago"
        while True:
            with context.store.reading() as connection:
                expired = upkeep.expired_runs(connection, before, BATCH)
            if not expired:
                break
            folders = [context.home.jobs / folder_of(record.number, record.created_at) for record in expired]
            if context.home.shortage(ROOM_TO_PRUNE, 0):
                _remove(folders)  # not on a thread, so that none of these runs is resumed meanwhile
            with self._daemon.transaction() as connection:
                upkeep.delete_runs(connection, expired)
                self._record(connection, runs, len(expired))
            await asyncio.to_thread(_remove, folders)
        with self._daemon.transaction() as connection:
            self._record(connection, runs, 0)
            upkeep.delete_the_rest(connection, before)
            upkeep.delete_guards(connection, min(before, self._now - LEAST_GUARD_DAYS * DAY))
            if alerts := outbox.delete_hopeless(connection, before, list(context.config.notify)):
                self._record(connection, "alerts that were never delivered", alerts)
                log.warning("pruned %d alerts that were never delivered", alerts)
        self.audit_trail()
        return self._removed[runs]

    def audit_trail(self) -> None:
        if not (days := self._context.config.audit_days):
            return
        with self._daemon.transaction() as connection:
            if lines := upkeep.delete_audit_lines(connection, self._now - days * DAY):
                self._record(connection, f"audit lines older than {days} days", lines)

    def _record(self, connection: Connection, things: str, count: int) -> None:
        self._removed[things] = self._removed.get(things, 0) + count
        detail = ", ".join(f"{number} {words}" for words, number in self._removed.items())
        entry = AuditEntry(self._now, self._actor, "prune", detail=detail)
        self._line = upkeep.record_prune(connection, self._line, entry)


def _remove(folders: list[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
