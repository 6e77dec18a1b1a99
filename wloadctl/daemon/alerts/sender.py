"""Empties the outbox, off the engine's path, and tells of trouble that keeps the outbox itself from working."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from wloadctl.contract.states import Severity
from wloadctl.daemon.alerts.courier import Courier, Delivery
from wloadctl.daemon.alerts.messages import compose
from wloadctl.daemon.driver import Driver
from wloadctl.engine import Changes
from wloadctl.errors import Unavailable
from wloadctl.store import outbox
from wloadctl.store.database import StoreError
from wloadctl.store.recording import OutboxEntry

log = logging.getLogger(__name__)

# Alerts are gathered into one message until none has come for a while: longer if their run may yet fail further.
QUIET, QUIET_IN_MID_RUN, MOST_GATHERING = 1.0, 5.0, 30.0
FIRST_RETRY, LAST_RETRY = 2.0, 600.0
BATCH = 1000
TROUBLE_WORTH_TELLING = 10.0


@dataclass
class _Channel:
    """How delivery to one channel stands."""

    name: str
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    courier: Courier = field(default_factory=Courier)
    tried_up_to: int = 0  # the id of the last alert that has been tried in vain
    failures: int = 0  # in a row


Alerts = dict[int, OutboxEntry]  # by id


class AlertSender:
    """Each channel has its own task, so a dead one delays no other. An alert is delivered at least once, or set aside.

    A channel that is down and one that refuses a message look alike. So when a message fails, a part of it is tried
    alone. If that gets through, there is no outage, and whatever is refused from then on is set aside.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver, self._context = driver, driver.context
        self._channels: dict[str, _Channel] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._is_closing = False
        driver.observers.append(self._observe)

    def _observe(self, changes: Changes) -> None:
        for notice in changes.notices:
            where = " ".join(filter(None, (notice.plan, f"run {notice.run}" if notice.run else "", notice.node)))
            log.warning("%s: %s: %s", notice.event, where, notice.text)
        if changes.notices:
            self.try_afresh()

    def try_afresh(self) -> None:
        """Looks at the outbox now, also for a channel that is waiting minutes for its next try."""
        for name in self._context.config.notify:
            channel = self._channels.setdefault(name, _Channel(name))
            channel.woken.set()
            if name not in self._tasks or self._tasks[name].done():
                self._tasks[name] = asyncio.create_task(self._serve(channel))

    async def close(self, patience: float) -> None:
        """Delivers what it can in that time. The rest stays in the outbox."""
        self._is_closing = True
        for channel in self._channels.values():
            channel.woken.set()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=patience)
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _serve(self, channel: _Channel) -> None:
        # A standby sends nothing, and every recovery leads here again.
        while self._driver.engine and channel.name in self._context.config.notify:
            channel.woken.clear()
            try:
                old, new = self._waiting(channel)
                if not old and not new:
                    return
                if pause := self._time_to_gather(new):
                    await _sleep(pause, channel.woken)
                    continue
                async with channel.courier:
                    problem = await self._send(channel, old, new)
                channel.tried_up_to = max(channel.tried_up_to, *new, 0) if problem else 0
            except StoreError as error:
                problem = str(error)
            channel.failures = channel.failures + 1 if problem else 0
            if problem:
                log.warning("cannot deliver to %s: %s", channel.name, problem)
                if self._is_closing:
                    return
                await _sleep(min(FIRST_RETRY * 2 ** min(channel.failures - 1, 20), LAST_RETRY), channel.woken)

    def _waiting(self, channel: _Channel) -> tuple[Alerts, Alerts]:
        """Reads the alerts that have been tried, and those that have not."""
        with self._context.store.reading() as connection:
            new = outbox.waiting(connection, channel.name, channel.tried_up_to, BATCH)
            oldest = outbox.waiting(connection, channel.name, 0, BATCH) if channel.tried_up_to else {}
        return {id: alert for id, alert in oldest.items() if id <= channel.tried_up_to}, new

    def _time_to_gather(self, new: Alerts) -> float:
        if not new or self._is_closing or not self._driver.engine:
            return 0
        alerts, runs = list(new.values()), self._driver.engine.runs
        in_mid_run = any((run := runs.get(each.run or 0)) and run.record.active for each in alerts)
        ripe = min(alerts[-1].at + (QUIET_IN_MID_RUN if in_mid_run else QUIET), alerts[0].at + MOST_GATHERING)
        left = ripe - time.time()
        return min(left, QUIET) if 0 < left <= MOST_GATHERING else 0

    async def _send(self, channel: _Channel, old: Alerts, new: Alerts) -> str | None:
        """Returns the problem if the channel seems to be down."""
        found = await channel.courier.deliver(self._context.config.notify[channel.name].url, None)
        if found.problem:
            return found.problem
        return await (self._send_by_incident if found.has_pager else self._send_together)(channel, old, new)

    async def _send_by_incident(self, channel: _Channel, old: Alerts, new: Alerts) -> str | None:
        """Sends a message for each incident: first those not yet tried, and then the others, which take turns.

        It stops at the second failure. A page that is refused is not set aside, since nobody might be there to notice.
        """
        parts = _next_of_each_incident(dict(islice((old | new).items(), BATCH)))
        turn = channel.failures % len(parts)
        problems, got_through = [], False
        for part in sorted(parts[turn:] + parts[:turn], key=lambda each: each.keys().isdisjoint(new)):
            if problem := await self._deliver(channel, [part]):
                problems.append(problem)
            got_through |= not problem
            if len(problems) == 2:
                break
        return None if got_through else problems[-1]

    async def _send_together(self, channel: _Channel, old: Alerts, new: Alerts) -> str | None:
        parts = [*_by_run(old), *_by_run(new)]
        problem = await self._deliver(channel, parts)
        if problem and len(parts) > 1:
            # The newest part goes first, and after that each has its turn.
            probe = parts.pop(-1 if new else channel.failures % len(parts))
            if not (problem := await self._deliver(channel, [probe])):
                await self._deliver_or_set_aside(channel, parts)
        return problem

    async def _deliver_or_set_aside(self, channel: _Channel, parts: list[Alerts]) -> None:
        if not (problem := await self._deliver(channel, parts)):
            return
        if len(parts) == 1:
            self._record_delivery(channel, parts[0], problem)
            return
        await self._deliver_or_set_aside(channel, parts[: len(parts) // 2])
        await self._deliver_or_set_aside(channel, parts[len(parts) // 2 :])

    async def _deliver(self, channel: _Channel, parts: list[Alerts]) -> str | None:
        """Sends one message. If some recipients get it, it is set aside for the rest, or the first would get copies."""
        alerts = {id: alert for part in parts for id, alert in part.items()}
        delivery = await self._send_now(channel.courier, channel.name, list(alerts.values()))
        if not delivery.arrived:
            return delivery.problem
        self._record_delivery(channel, alerts, delivery.problem)
        return None

    def _record_delivery(self, channel: _Channel, alerts: Alerts, refusal: str | None) -> None:
        if not self._driver.writer:
            raise StoreError("the connection to the store was lost")
        with self._driver.writer.transaction() as connection:
            outbox.record_delivery(connection, alerts, refusal)
        if refusal:
            for alert in alerts.values():
                log.warning("set aside for %s (%s): %s", channel.name, refusal, outbox.in_a_line(alert))

    async def _send_now(self, courier: Courier, name: str, alerts: list[OutboxEntry]) -> Delivery:
        message = await asyncio.to_thread(compose, self._context, alerts)
        if not (configured := self._context.config.notify.get(name)):
            return Delivery("it is no longer configured")
        return await courier.deliver(configured.url, message)

    async def watch_trouble(self) -> None:
        """These go straight out, since it is the store that does not work, and are retried while the trouble lasts."""
        driver, status = self._driver, self._context.daemon
        while True:
            await driver.troubled.wait()
            await asyncio.sleep(TROUBLE_WORTH_TELLING)
            told: set[str] = set()
            while status.trouble and status.role != "standby":
                news = driver.news_of("trouble", f"the daemon starts nothing: {status.trouble}", Severity.FAILURE)
                async with Courier() as courier:
                    for entry in driver.outbox_entries(news.notice):
                        if entry.channel in told:
                            continue
                        if (await self._send_now(courier, entry.channel, [entry])).arrived:
                            told.add(entry.channel)
                await asyncio.sleep(TROUBLE_WORTH_TELLING)
            if told:
                with suppress(Unavailable):
                    driver.apply(driver.news_of("trouble", "the daemon is working again", Severity.SUCCESS))


def _by_run(alerts: Alerts) -> list[Alerts]:
    parts: dict[tuple[str | None, int | None], Alerts] = {}
    for id, alert in alerts.items():
        parts.setdefault((alert.plan, alert.run), {})[id] = alert
    return list(parts.values())


def _next_of_each_incident(alerts: Alerts) -> list[Alerts]:
    """Returns each incident's oldest alerts of one severity, so that nothing closes it before it has been opened.

    Alerts that nothing will close make one incident for each event and severity.
    """
    severities: dict[object, str] = {}
    parts: dict[object, Alerts] = {}
    for id, alert in alerts.items():
        incident = alert.incident or (alert.event, alert.severity)
        if severities.setdefault(incident, alert.severity) == alert.severity:
            parts.setdefault(incident, {})[id] = alert
        else:
            severities[incident] = ""  # the rest wait for the next round
    return list(parts.values())


async def _sleep(seconds: float, woken: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(woken.wait(), seconds)
