"""Removes old history in small transactions. It needs no engine, so that it works on a full disk.

A run's rows go before its folder, and each prune begins with the folders whose runs are gone. So it completes any
prune that was cut short.
"""

import asyncio
import logging
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection

from wloadctl.engine import folder_of
from wloadctl.operations.calls import Daemon
from wloadctl.operations.misses import lasting_causes
from wloadctl.store import code, deadlines, outbox, upkeep
from wloadctl.store.recording import AuditEntry
from wloadctl.times import DAY

log = logging.getLogger(__name__)

ROOM_TO_PRUNE = 64 << 20  # with less, the logs go first, to make room for the transaction
ROWS_FOUND, ROWS_DELETED = 50_000, 500  # by one search, and by one transaction
OBJECTS_DELETED = 50  # of code, each of which may have a mebibyte
LEAST_GUARD_DAYS = 7  # so that `prune --days 0` repeats no request that is retried, nor a file whose mount is away

_FOLDER = re.compile(r"([0-9]+)-[0-9a-f]+")  # as `folder_of` names it
_Found = TypeVar("_Found")


class Pruning:
    """One prune. Its audit line is written with its first transaction, and kept true by each later one."""

    def __init__(self, daemon: Daemon, actor: str) -> None:
        self._context, self._daemon, self._actor = daemon.context, daemon, actor
        self._now = time.time()
        self._line: int | None = None
        self._removed: dict[str, int] = {}  # how many, by the words for them

    async def history(self, days: int) -> int:
        """Removes what is older than that, and the audit lines that are due to go. Returns the number of runs."""
        before, runs = self._now - days * DAY, f"runs that ended more than {days} days ago"
        self._removed[runs] = 0
        if strays := await self._remove_stray_folders():
            self._removed["folders of runs that were gone"] = strays
        if not self._context.home.shortage(ROOM_TO_PRUNE, 0):
            await self._explain_misses()
        for batch in await self._search(lambda connection: list(upkeep.old_runs(connection, before))):
            await self._remove_runs(batch, before, runs)
        with self._daemon.transaction() as connection:
            self._record(connection, runs, 0)
            if alerts := outbox.delete_hopeless(connection, before, list(self._context.config.notify)):
                self._record(connection, "alerts that were never delivered", alerts)
                log.warning("pruned %d alerts that were never delivered", alerts)
        guards = upkeep.old_guards(min(before, self._now - LEAST_GUARD_DAYS * DAY))
        for rows in (upkeep.old_due_times(before), upkeep.old_events(before), *guards):
            await self._remove_rows(rows)
        if unused := await self._search(upkeep.unused_sources):
            with self._daemon.transaction() as connection:
                upkeep.delete_sources(connection, unused)
        await self._remove_code()
        await self.audit_trail()
        return self._removed[runs]

    async def audit_trail(self) -> None:
        if days := self._context.config.audit_days:
            lines = upkeep.old_audit_lines(self._now - days * DAY)
            await self._remove_rows(lines, f"audit lines older than {days} days")
            await self._remove_rows(upkeep.old_deadlines(self._now - days * DAY), f"deadlines older than {days} days")

    async def _remove_code(self) -> None:
        async with self._daemon.code_lock:
            codes, objects = await self._search(code.unused)
            for start in range(0, len(codes), ROWS_DELETED):
                with self._daemon.transaction() as connection:
                    code.delete_codes(connection, batch := codes[start : start + ROWS_DELETED])
                    self._record(connection, "old versions of code", len(batch))
            for start in range(0, len(objects), OBJECTS_DELETED):
                with self._daemon.transaction() as connection:
                    code.delete_objects(connection, objects[start : start + OBJECTS_DELETED])
                await asyncio.sleep(0)

    async def _explain_misses(self) -> None:
        """Stores why each deadline was missed, while its runs and those before them are still there to tell."""
        found = await self._search(partial(deadlines.unexplained_misses, now=self._now))
        for start in range(0, len(found), ROWS_DELETED):
            causes = await asyncio.to_thread(lasting_causes, self._context, found[start : start + ROWS_DELETED])
            with self._daemon.transaction() as connection:
                deadlines.note_causes(connection, causes)

    async def _search(self, find: Callable[[Connection], _Found]) -> _Found:
        """Reads the store on a thread."""

        def read() -> _Found:
            with self._context.store.reading() as connection:
                return find(connection)

        return await asyncio.to_thread(read)

    async def _remove_stray_folders(self) -> int:
        """Removes the folders whose runs are gone, and returns their number."""
        numbers = await asyncio.to_thread(_run_numbers, self._context.home.jobs)
        gone = await self._search(partial(upkeep.pruned_among, numbers=numbers.values()))
        return await asyncio.to_thread(_remove, [folder for folder, number in numbers.items() if number in gone])

    async def _remove_runs(self, batch: list[int], before: float, things: str) -> None:
        """It waits for nothing between judging the runs and deleting them, so that none is resumed meanwhile."""
        home = self._context.home
        with self._context.store.reading() as connection:
            expired = upkeep.expired_among(connection, batch, before)
        folders = [home.jobs / folder_of(record.number, record.created_at) for record in expired]
        if expired:
            if home.shortage(ROOM_TO_PRUNE, 0):
                _remove(folders)
            with self._daemon.transaction() as connection:
                upkeep.delete_runs(connection, expired)
                self._record(connection, things, len(expired))
        await asyncio.to_thread(_remove, folders)

    async def _remove_rows(self, rows: upkeep.OldRows, things: str | None = None) -> None:
        """With words for them, the audit line counts them."""
        while keys := await self._search(partial(rows.find, limit=ROWS_FOUND)):
            for start in range(0, len(keys), ROWS_DELETED):
                with self._daemon.transaction() as connection:
                    count = rows.delete(connection, keys[start : start + ROWS_DELETED])
                    if things:
                        self._record(connection, things, count)
                await asyncio.sleep(0)

    def _record(self, connection: Connection, things: str, count: int) -> None:
        self._removed[things] = self._removed.get(things, 0) + count
        detail = ", ".join(f"{number} {words}" for words, number in self._removed.items())
        entry = AuditEntry(self._now, self._actor, "prune", detail=detail)
        self._line = upkeep.record_prune(connection, self._line, entry)


def _run_numbers(jobs: Path) -> dict[Path, int]:
    """Lists the folders of runs, each with its run's number."""
    return {folder: int(name[1]) for folder in jobs.glob("*-*") if (name := _FOLDER.fullmatch(folder.name))}


def _remove(folders: list[Path]) -> int:
    """Returns how many are gone. One that cannot be removed is logged, and left to the next prune."""
    gone = 0
    for folder in folders:
        try:
            with suppress(FileNotFoundError):  # it ran no job, or another prune is at work
                shutil.rmtree(folder)
            gone += 1
        except OSError as error:
            log.warning("cannot prune %s: %s", folder, error)
    return gone
