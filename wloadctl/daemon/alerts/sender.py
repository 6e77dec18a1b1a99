"""Empties the outbox, off the engine's path, and tells of trouble that keeps the outbox itself from working."""

import asyncio
import logging
import time
import urllib.request
from contextlib import suppress
from http.client import HTTPException

from wloadctl.contract.states import Alert
from wloadctl.daemon.alerts.courier import deliver
from wloadctl.daemon.alerts.messages import compose
from wloadctl.daemon.driver import Driver
from wloadctl.engine import Changes, Notice, Notify
from wloadctl.errors import Unavailable
from wloadctl.plan.values import duration
from wloadctl.store import history, recording
from wloadctl.store.database import StoreError
from wloadctl.store.recording import OutboxEntry

log = logging.getLogger(__name__)

# Letters are gathered into one message until none has come for a while: longer if their run may yet fail further.
QUIET, QUIET_IN_MID_RUN, MOST_GATHERING = 1.0, 5.0, 30.0
FIRST_RETRY, LAST_RETRY = 2.0, 600.0
BATCH = 1000
TROUBLE_WORTH_TELLING = 10.0


class AlertSender:
    """Each channel has its own task, so a dead one delays no other. A letter is delivered at least once."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._context = driver, driver.context
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._hurry = asyncio.Event()
        self._again: set[str] = set()
        self._resting: set[str] = set()  # after a failure
        driver.observers.append(self._observe)

    def _observe(self, changes: Changes) -> None:
        for notice in changes.notices:
            where = " ".join(filter(None, (notice.plan, f"run {notice.run}" if notice.run else "", notice.node)))
            log.warning("%s: %s: %s", notice.event, where, notice.text)
        if changes.notices:
            self.look()

    def look(self) -> None:
        for channel in self._context.config.notify:
            self._again.add(channel)
            if channel not in self._tasks or self._tasks[channel].done():
                self._tasks[channel] = asyncio.create_task(self._serve(channel))

    def try_afresh(self) -> None:
        """After a recovery or a reload, which may have mended a channel that is waiting minutes for its next try."""
        while self._resting:
            self._tasks.pop(self._resting.pop()).cancel()
        self.look()

    async def close(self, patience: float) -> None:
        """What cannot be delivered in that time stays in the outbox."""
        self._hurry.set()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=patience)
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hurry.wait(), seconds)

    async def _serve(self, channel: str) -> None:
        retry = FIRST_RETRY
        while channel in self._again and channel in self._context.config.notify:
            self._again.discard(channel)
            try:
                problem = await self._send_next(channel)
            except StoreError as error:
                problem = str(error)
            if problem:
                log.warning("cannot deliver to %s: %s", channel, problem)
                if self._hurry.is_set():
                    return
                self._resting.add(channel)
                await self._pause(retry)
                self._resting.discard(channel)
                self._again.add(channel)
            retry = min(retry * 2, LAST_RETRY) if problem else FIRST_RETRY

    async def _send_next(self, channel: str) -> str | None:
        driver, url = self._driver, self._context.config.notify[channel].url
        if not driver.engine:
            return None  # a standby sends nothing, and every recovery leads here again
        with self._context.store.reading() as connection:
            last_id, letters = history.letters(connection, channel, BATCH)
        if not letters:
            return None
        self._again.add(channel)
        in_mid_run = any((run := driver.engine.runs.get(each.run or 0)) and run.record.active for each in letters)
        ripe = min(letters[-1].at + (QUIET_IN_MID_RUN if in_mid_run else QUIET), letters[0].at + MOST_GATHERING)
        if 0 < ripe - time.time() <= MOST_GATHERING and not self._hurry.is_set():
            await self._pause(min(ripe - time.time(), QUIET))
            return None
        problem = await deliver(url, *await asyncio.to_thread(compose, self._context, letters))
        if not problem and driver.writer:
            with driver.writer.transaction() as connection:
                recording.discard_letters(connection, channel, last_id)
        return problem

    async def watch_trouble(self) -> None:
        """These go straight out, since it is the store that does not work, and are retried while the trouble lasts."""
        driver, live = self._driver, self._context.daemon
        while True:
            await driver.troubled.wait()
            await asyncio.sleep(TROUBLE_WORTH_TELLING)
            told: set[str] = set()
            while live.trouble and live.role != "standby":
                for letter in driver.letters(Notice(Alert.DAEMON, f"the daemon starts nothing: {live.trouble}")):
                    if letter.channel not in told and not await self.send_now(letter):
                        told.add(letter.channel)
                await asyncio.sleep(TROUBLE_WORTH_TELLING)
            if told:
                with suppress(Unavailable):
                    driver.apply(Notify("the daemon is working again"))

    async def send_now(self, letter: OutboxEntry) -> str | None:
        channel = self._context.config.notify.get(letter.channel)
        return await deliver(channel.url, *compose(self._context, [letter])) if channel else "it is not configured"


async def beat(driver: Driver) -> None:
    """Fetches the heartbeat URL while the engine turns, so that something outside can notice when it does not."""

    def fetch(url: str) -> None:
        with urllib.request.urlopen(url, timeout=10):
            pass

    while heartbeat := driver.context.config.heartbeat:
        await driver.settle()
        if driver.engine:
            try:
                await asyncio.to_thread(fetch, heartbeat.url)
            except (OSError, ValueError, HTTPException) as error:
                log.warning("the heartbeat failed: %s", error)
        await asyncio.sleep(max(duration(heartbeat.every), 1))
