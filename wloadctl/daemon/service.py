"""All parts of a daemon together. The command line and the web reach them through its dispatcher."""

import asyncio
import logging
import os
import resource
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from wloadctl.agents.interface import Glob, Matches, Runtime
from wloadctl.config.model import PoolTable
from wloadctl.config.reader import read_config
from wloadctl.contract.daemon import EMBEDDED, AgentJson, DaemonJson
from wloadctl.contract.states import Severity
from wloadctl.daemon.alerts.courier import deliver
from wloadctl.daemon.alerts.heartbeat import beat
from wloadctl.daemon.alerts.messages import test_message
from wloadctl.daemon.alerts.sender import AlertSender
from wloadctl.daemon.driver import Driver
from wloadctl.daemon.predictor import Predictor
from wloadctl.engine import Command, Notify, ReviewCalendars
from wloadctl.errors import Refusal, Unavailable
from wloadctl.operations.context import AppContext
from wloadctl.operations.dispatcher import Dispatcher
from wloadctl.operations.feed import Feed
from wloadctl.operations.pruning import Pruning
from wloadctl.operations.runs import progress_json

log = logging.getLogger(__name__)

MOST_DESCRIPTORS = 65536  # each running job takes one
LAST_ALERTS = 10.0  # how long an embedded daemon waits for its alerts to leave
BETWEEN_CALENDAR_REVIEWS = 3600.0
FIRST_PRUNING, BETWEEN_PRUNINGS = 600, 6 * 3600

_Answer = TypeVar("_Answer")


class Service:
    """It is the `Daemon` of `wloadctl.operations.calls`, which says what those methods do."""

    def __init__(self, context: AppContext, is_embedded: bool) -> None:
        """An embedded service works for one command, and only on the runs that commands hand to it."""
        context.daemon.role = EMBEDDED if is_embedded else "daemon"
        self.context, self.is_embedded = context, is_embedded
        self.driver = Driver(context, frozenset() if is_embedded else None)
        self.predictor = Predictor(self.driver)
        self.feed = Feed(partial(progress_json, context))
        self.driver.observers.append(self.feed.observe)
        self.alerts = AlertSender(self.driver)
        self.dispatcher = Dispatcher(self)
        self.stopping = asyncio.Event()
        self.code_lock = asyncio.Lock()
        self._started_at = time.time()
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_DESCRIPTORS)), hard))
        self.context.store  # noqa: B018  (a store that cannot be opened is refused here, not retried for ever)
        self._keep("predictor", self.predictor.keep_fresh)
        self._keep("code", self.driver.code_in_use.keep_telling)
        if not self.is_embedded:
            self.driver.recovered.append(self.alerts.try_afresh)
            self._keep("trouble", self.alerts.watch_trouble)
            self._keep("pruning", self._prune_regularly)
            self.driver.recovered.append(lambda: self._keep("calendars", self._review_calendars_regularly))
            self._keep("heartbeat", lambda: beat(self.driver))
        self.driver.rebuild()
        try:
            await self.driver.wait_for_recovery()
            yield
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
            if self.is_embedded:  # no later look may come
                await self.driver.code_in_use.tell()
            await self.alerts.close(LAST_ALERTS if self.driver.environments else 0)
            await self.driver.close()
            self.context.close()

    def _keep(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs a chore in the background, in place of any of that name. After a fault it starts again."""

        async def keep() -> None:
            while True:
                try:
                    return await work()
                except Exception:
                    log.exception("a fault in the %s task", name)
                    await asyncio.sleep(60)

        if name in self._tasks:
            self._tasks[name].cancel()
        self._tasks[name] = asyncio.create_task(keep())

    async def _review_calendars_regularly(self) -> None:
        while True:
            with suppress(Unavailable):  # the next engine starts this afresh
                self.driver.apply(ReviewCalendars())
            await asyncio.sleep(BETWEEN_CALENDAR_REVIEWS)

    async def _prune_regularly(self) -> None:
        await asyncio.sleep(FIRST_PRUNING)
        while True:
            config = self.context.config
            try:
                if self.driver.engine and config.retention_days:
                    await Pruning(self, "daemon").history(config.retention_days)
                elif self.driver.engine and "audit_days" in config.model_fields_set:
                    await Pruning(self, "daemon").audit_trail()
            except Refusal as problem:
                log.warning("cannot prune: %s", problem)
            await asyncio.sleep(BETWEEN_PRUNINGS)

    # What operations use.

    @property
    def owned_runs(self) -> frozenset[int] | None:
        return self.driver.owned_runs

    async def wait_for_recovery(self) -> None:
        await self.driver.wait_for_recovery()

    def apply(self, command: Command[_Answer], record: Callable[[Connection, _Answer], None]) -> _Answer:
        return self.driver.apply(command, record)

    def transaction(self) -> AbstractContextManager[Connection]:
        if not self.driver.writer:
            raise Unavailable(f"nothing was changed: {self.context.daemon.trouble}")
        return self.driver.writer.transaction()

    def is_unowned(self, run: int) -> bool:
        return bool(self.driver.engine and self.driver.engine.is_unowned(run))

    def stop_unrecorded(self, run: int, node: str | None) -> list[str]:
        return [] if self.driver.engine else self.driver.stop_unrecorded(run, node)

    def work_on(self, run: int, environment: Mapping[str, str] | None) -> None:
        if self.is_embedded and environment is not None:
            self.driver.work_on(run, environment)

    def want_prediction(self) -> None:
        self.predictor.ask()

    async def refresh_prediction(self) -> None:
        await self.predictor.refresh()

    def status(self) -> DaemonJson:
        runs = self.driver.engine.runs.values() if self.driver.engine else ()
        return {
            "pid": os.getpid(),
            "role": self.context.daemon.role,
            "started_at": self.context.iso(self._started_at),
            "home": str(self.context.home.path),
            "config": self.context.home.named_config,
            "trouble": self.context.daemon.trouble,
            "heartbeat_problem": self.context.daemon.heartbeat_problem,
            "draining": "drain" in self._tasks,
            "active_runs": sum(run.record.active for run in runs),
            "running_jobs": self.driver.running_jobs(),
        }

    async def stop(self, drain: bool) -> None:
        def must_wait() -> bool:
            if self.driver.engine:
                return self.driver.running_jobs() > 0
            return self.context.daemon.role != "standby"  # it is not known what runs, but a standby runs nothing

        async def wait_for_jobs() -> None:
            while must_wait():
                await asyncio.sleep(0.1)
            self.stopping.set()

        if not drain:
            self.stopping.set()
            return
        await self.driver.wait_for_recovery()
        self.driver.drain()
        self._keep("drain", wait_for_jobs)

    async def reload(self) -> None:
        """Reads the configuration again, and keeps the old one if the new one is bad."""
        context, driver = self.context, self.driver
        try:
            config = read_config(context.home)
            for key in ("database", "web"):
                if getattr(config, key) != getattr(context.config, key):
                    raise Refusal(f"{context.home.config}: a change of `{key}` needs a restart of the daemon")
            site = config.site(context.home)
        except Refusal as problem:
            text = f"keeping the old configuration: {problem}"
            await driver.wait_for_recovery()
            if not driver.engine:
                log.warning(text)
            with suppress(Unavailable):
                driver.apply(Notify(text, Severity.WARNING))
            raise
        context.config, context.site = config, site
        context.store.use_job_types(config.jobtype)
        driver.rebuild()
        await driver.wait_for_recovery()
        self._keep("heartbeat", lambda: beat(driver))
        log.info("reloaded %s", context.home.config)

    async def agents(self) -> list[AgentJson]:
        driver, fleet, tables = self.driver, self.driver.fleet, self.context.config.agents
        await driver.wait_for_recovery()
        if driver.engine:
            await fleet.probe(fleet.configured)
        load = driver.engine.agent_load() if driver.engine else Counter()

        def describe(name: str) -> AgentJson:
            table = tables.get(name)
            members = table.members if isinstance(table, PoolTable) else [name]
            if fleet.origins.keys() & members:
                state = "up"
            else:
                state = "down" if all(member in fleet.silent for member in members) else "unknown"
            return {
                "name": name,
                "kind": table.kind if table else "ssh",
                "state": state,
                "reason": fleet.silent.get(name, ""),
                "running": sum(load[member] for member in members),
                "slots": getattr(table, "slots", None),
                "members": getattr(table, "members", []),
            }

        return [describe(name) for name in dict.fromkeys([*tables, *fleet.origins, *fleet.silent])]

    async def list_files(self, agent: str, glob: Glob) -> Matches | None:
        reached = await self.driver.fleet.reach(agent)
        listed = await reached.list_files([glob]) if reached else None
        return listed[0] if listed else None

    async def check_runtime(self, agent: str, runtime: Runtime) -> str | None:
        reached = await self.driver.fleet.reach(agent)
        return await reached.check_runtime(runtime) if reached else "it is no longer in wloadctl.toml"

    async def send_test(self, channel: str, text: str) -> str | None:
        delivery = await deliver(self.context.config.notify[channel].url, test_message(text))
        return delivery.problem
