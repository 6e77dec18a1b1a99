"""Operations that look after the installation rather than after runs."""

import asyncio
import logging
import shutil
import time
from collections import Counter
from pathlib import Path

from wloadctl.config.model import PoolTable
from wloadctl.daemon.alerts.courier import deliver
from wloadctl.daemon.driver import Driver
from wloadctl.engine import folder_of
from wloadctl.errors import Refusal, Unavailable
from wloadctl.reports.context import Json
from wloadctl.store import recording, upkeep
from wloadctl.store.recording import AuditEntry
from wloadctl.store.writer import Writer

log = logging.getLogger(__name__)

DAY = 86400
FIRST_PRUNING, BETWEEN_PRUNINGS = 600, 6 * 3600
ROOM_TO_PRUNE = 64 << 20  # with less, the logs go first, to make room for the transaction
BATCH = 20  # runs in one transaction


class Upkeep:
    def __init__(self, driver: Driver, actor: str) -> None:
        self._driver, self._context, self._actor = driver, driver.context, actor

    def _writer(self) -> Writer:
        """These need no engine, so that `prune` works on a full disk."""
        if not self._driver.writer:
            raise Unavailable(f"nothing was changed: {self._context.daemon.trouble}")
        return self._driver.writer

    async def prune(self, days: int | None = None) -> Json:
        context, writer = self._context, self._writer()
        if days is None and not (days := context.config.retention_days):
            raise Refusal("retention_days is 0, which keeps everything; say how much to keep with --days")
        before, count = time.time() - days * DAY, 0
        while True:
            with context.store.reading() as connection:
                expired = upkeep.expired_runs(connection, before, BATCH)
            if not expired:
                break
            folders = [context.home.jobs / folder_of(record.number, record.created_at) for record in expired]
            if context.home.shortage(ROOM_TO_PRUNE, 0):
                _remove(folders)  # not on a thread, so that none of these runs is resumed meanwhile
            with writer.transaction() as connection:
                upkeep.delete_runs(connection, [record.number for record in expired])
            await asyncio.to_thread(_remove, folders)
            count += len(expired)
        with writer.transaction() as connection:
            upkeep.delete_the_rest(connection, before)
            if count:
                detail = f"{count} runs that ended more than {days} days ago"
                recording.record_audit_entries(
                    connection, [AuditEntry(time.time(), self._actor, "prune", detail=detail)]
                )
        return {"runs": count, "days": days}

    async def prune_regularly(self) -> None:
        await asyncio.sleep(FIRST_PRUNING)
        while True:
            try:
                if self._context.config.retention_days and self._driver.engine:
                    await self.prune()
            except Refusal as problem:
                log.warning("cannot prune: %s", problem)
            await asyncio.sleep(BETWEEN_PRUNINGS)

    async def restore(self, file: str) -> Json:
        if self._context.daemon.role != "stand-in":
            raise Unavailable("the daemon is running; stop it first, so that you can look before anything starts")
        if not Path(file).is_file():
            raise Refusal(f"{file} is not a file; give one made by `wloadctl backup`")
        with upkeep.opened_backup(Path(file)) as backup, self._writer().transaction() as connection:
            upkeep.restore(backup, connection)
            recording.record_audit_entries(connection, [AuditEntry(time.time(), self._actor, "restore", detail=file)])
        self._driver.rebuild()
        return {"file": file}

    async def agents(self) -> list[Json]:
        driver, fleet, tables = self._driver, self._driver.fleet, self._context.config.agents
        if driver.engine:
            await fleet.probe(fleet.configured)
        load = driver.engine.agent_load() if driver.engine else Counter()

        def describe(name: str) -> Json:
            table = tables.get(name)
            members = table.members if isinstance(table, PoolTable) else [name]
            silent = all(member in fleet.silent for member in members)
            return {
                "name": name,
                "kind": table.kind if table else "ssh",
                "state": "up" if fleet.origins.keys() & members else "down" if silent else "unknown",
                "reason": fleet.silent.get(name, ""),
                "running": sum(load[member] for member in members),
                "slots": getattr(table, "slots", None),
                "members": getattr(table, "members", []),
            }

        return [describe(name) for name in dict.fromkeys([*tables, *fleet.origins, *fleet.silent])]

    async def test_channels(self, channel: str | None = None) -> list[Json]:
        channels = self._context.config.notify
        if channel:
            self._context.site.check_channel(channel)
        elif not channels:
            raise Refusal('no channel is configured; add to wloadctl.toml:\n    [notify.ops]\n    url = "mailto://..."')
        names = [channel] if channel else list(channels)
        body = f"{self._actor} is testing this channel. Nothing is wrong."
        problems = await asyncio.gather(*(deliver(channels[name].url, "wloadctl: a test", body) for name in names))
        return [{"channel": name, "problem": problem} for name, problem in zip(names, problems, strict=True)]


def _remove(folders: list[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
