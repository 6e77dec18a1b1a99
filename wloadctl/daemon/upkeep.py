"""Operations that look after the installation rather than after runs."""

import asyncio
import logging
import time
from collections import Counter
from pathlib import Path

from wloadctl.config.model import PoolTable
from wloadctl.daemon.alerts.courier import Message, deliver
from wloadctl.daemon.driver import Driver
from wloadctl.daemon.pruning import Prune
from wloadctl.errors import Refusal, Unavailable
from wloadctl.reports.context import Json
from wloadctl.store import outbox, recording, restoring
from wloadctl.store.recording import AuditEntry
from wloadctl.store.writer import Writer

log = logging.getLogger(__name__)

FIRST_PRUNING, BETWEEN_PRUNINGS = 600, 6 * 3600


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
        return {"runs": await Prune(context, writer, self._actor).history(days), "days": days}

    async def prune_regularly(self) -> None:
        await asyncio.sleep(FIRST_PRUNING)
        while True:
            config = self._context.config
            try:
                if self._driver.engine and config.retention_days:
                    await self.prune()
                elif self._driver.engine and "audit_days" in config.model_fields_set:
                    Prune(self._context, self._writer(), self._actor).audit_trail()
            except Refusal as problem:
                log.warning("cannot prune: %s", problem)
            await asyncio.sleep(BETWEEN_PRUNINGS)

    async def restore(self, file: str) -> Json:
        if self._context.daemon.role != "stand-in":
            raise Unavailable(restoring.STOP_FIRST)
        if not Path(file).is_file():
            raise Refusal(f"{file} is not a file; give one made by `wloadctl backup`")
        with restoring.opened_backup(Path(file)) as backup, self._writer().transaction() as connection:
            restoring.restore(backup, connection)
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
        message = Message("wloadctl: a test", [f"{self._actor} is testing this channel. Nothing is wrong."])
        deliveries = await asyncio.gather(*(deliver(channels[name].url, message) for name in names))
        problems = {name: delivery.problem for name, delivery in zip(names, deliveries, strict=True)}
        self._clear_set_aside([name for name, problem in problems.items() if not problem])
        return [{"channel": name, "problem": problem} for name, problem in problems.items()]

    def _clear_set_aside(self, channels: list[str]) -> None:
        if not self._driver.engine:
            return  # a channel can be tested on a standby, or when nothing can be stored
        with self._writer().transaction() as connection:
            for name in channels:
                if count := outbox.clear_set_aside(connection, name):
                    detail = f"cleared {count} alerts that were set aside for {name}"
                    entry = AuditEntry(time.time(), self._actor, "notify test", detail=detail)
                    recording.record_audit_entries(connection, [entry])
