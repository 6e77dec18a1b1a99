"""All parts of a daemon together, behind the one door through which the command line and the web come."""

import asyncio
import logging
import os
import resource
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from wloadctl import reports
from wloadctl.config.reader import read_config
from wloadctl.daemon.access import Access
from wloadctl.daemon.alerts.sender import AlertSender, beat
from wloadctl.daemon.commands import Commands
from wloadctl.daemon.driver import Driver
from wloadctl.daemon.feed import Feed
from wloadctl.daemon.predictor import Predictor
from wloadctl.daemon.upkeep import Upkeep
from wloadctl.engine import Notify
from wloadctl.errors import Refusal, Unavailable, require_utf8
from wloadctl.reports.context import AppContext, Json

log = logging.getLogger(__name__)

MOST_DESCRIPTORS = 65536  # each running job takes one
LAST_ALERTS = 10.0  # how long a stand-in waits for its alerts to leave
_SHOW_EXPECTED_ENDS = ("status", "overview")
_OWN = ("ping", "stop", "reload")


class Service:
    def __init__(self, context: AppContext, role: str) -> None:
        """`role` is daemon, or stand-in for a command that does the work itself."""
        context.daemon.role = role
        self.context = context
        self.is_daemon = role == "daemon"
        self.driver = Driver(context, None if self.is_daemon else frozenset())
        self.predictor = Predictor(self.driver)
        self.feed = Feed(self.driver, self.predictor)
        self.post = AlertSender(self.driver)
        self.stopping = asyncio.Event()
        self._started_at = time.time()
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_DESCRIPTORS)), hard))
        self.context.store  # noqa: B018  (a store that cannot be opened is refused here, not retried for ever)
        self._keep("predictor", self.predictor.keep_fresh)
        if self.is_daemon:
            self.driver.recovered.append(self.post.try_afresh)
            self._keep("trouble", self.post.watch_trouble)
            self._keep("pruning", Upkeep(self.driver, "daemon").prune_regularly)
            self._keep("heartbeat", lambda: beat(self.driver))
        self.driver.rebuild()
        try:
            await self.driver.settle()
            yield
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
            await self.post.close(LAST_ALERTS if self.driver.environments else 0)
            await self.driver.close()
            self.context.store.close()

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

    async def call(self, operation: str, actor: str, /, **arguments: Any) -> Any:
        """Any report, any method of `Commands` or `Upkeep`, or ping, stop or reload."""
        require_utf8({name: value for name, value in arguments.items() if name != "environment"})
        if reports.is_report(operation):
            if operation in _SHOW_EXPECTED_ENDS:
                await self.predictor.refresh()
            return await asyncio.to_thread(reports.answer, self.context, operation, arguments)
        if operation in _OWN:
            return await getattr(self, operation)(**arguments)
        await self.driver.settle()
        for context in (Commands(self.driver, actor), Upkeep(self.driver, actor), Access(self.driver, actor)):
            if method := getattr(context, operation, None):
                return await method(**arguments)
        raise Refusal(f"this daemon does not know {operation}; restart it, if wloadctl was upgraded")

    async def ping(self) -> Json:
        runs = self.driver.engine.runs.values() if self.driver.engine else ()
        return {
            "pid": os.getpid(),
            "role": self.context.daemon.role,
            "started_at": self.context.iso(self._started_at),
            "home": str(self.context.home.path),
            "config": self.context.home.named_config,
            "trouble": self.context.daemon.trouble,
            "draining": "drain" in self._tasks,
            "active_runs": sum(run.record.active for run in runs),
            "running_jobs": self.driver.running_jobs(),
        }

    async def stop(self, drain: bool = False) -> None:
        async def wait_for_jobs() -> None:
            # With no engine it is not known what runs. A standby has nothing to wait for.
            while self.driver.running_jobs() if self.driver.engine else self.context.daemon.role != "standby":
                await asyncio.sleep(0.1)
            self.stopping.set()

        if not drain:
            self.stopping.set()
            return
        await self.driver.settle()
        self.driver.drain()
        self._keep("drain", wait_for_jobs)

    async def reload(self) -> None:
        """Keeps the old configuration if the new one is bad."""
        context, driver = self.context, self.driver
        try:
            config = read_config(context.home)
            for key in ("database", "web"):
                if getattr(config, key) != getattr(context.config, key):
                    raise Refusal(f"{context.home.config}: a change of `{key}` needs a restart of the daemon")
            site = config.site(context.home)
        except Refusal as problem:
            text = f"keeping the old configuration: {problem}"
            await driver.settle()
            if not driver.engine:
                log.warning(text)
            with suppress(Unavailable):
                driver.apply(Notify(text))
            raise
        context.config, context.site = config, site
        context.store.use_job_types(config.jobtype)
        driver.rebuild()
        await driver.settle()
        self._keep("heartbeat", lambda: beat(driver))
        log.info("reloaded %s", context.home.config)
