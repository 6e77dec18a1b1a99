"""Delivers messages through Apprise, in a process of its own.

So a channel that never answers can be killed, and Apprise's memory is not the daemon's. The URL may hold a password,
and therefore goes through a pipe and not into an argument. Only Apprise knows how much a channel takes, so the message
comes in several lengths, and is chosen there.
"""

import asyncio
import copy
import json
import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple, Self

PATIENCE = 30.0
TITLE_MARGIN = 16  # what a service may put around the title, where that counts as part of the body
_ANSWER = "\0answer "  # tells the courier's answer from whatever else its libraries print
_PERSONAL_TARGETS = {"target_email", "target_phone"}  # as Apprise's services describe their URLs


class Message(NamedTuple):
    title: str
    bodies: Sequence[str]  # the same news, from the fullest to the shortest
    severity: str
    key: str  # of the incident that it opens or closes on a pager


class Delivery(NamedTuple):
    problem: str | None
    arrived: bool = False  # with a problem: at every pager, or else at some of the recipients, but not at all
    has_pager: bool = False


class Courier:
    """Delivers one message after another. Its process starts with the first, and ends with the `async with` block."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._end()

    async def deliver(self, url: str, message: Message | None) -> Delivery:
        """With no message, it only finds out whether the URL is understood, and whether it names a pager."""
        pipe = asyncio.subprocess.PIPE
        try:
            self._process = self._process or await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", __name__),
                stdin=pipe,
                stdout=pipe,
                stderr=asyncio.subprocess.STDOUT,
                limit=sys.maxsize,
                start_new_session=True,
            )
        except OSError as error:
            return Delivery(f"cannot start the courier: {error.strerror}")
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps([url, message]).encode() + b"\n")
        try:
            async with asyncio.timeout(PATIENCE):
                await self._process.stdout.readuntil(_ANSWER.encode())
                return Delivery(*json.loads(await self._process.stdout.readuntil()))
        except TimeoutError:
            problem = f"no answer in {PATIENCE:g} s"
        except asyncio.IncompleteReadError as ending:
            problem = ending.partial.decode(errors="replace").strip().rpartition("\n")[2] or "the courier died"
        await self._end()
        return Delivery(problem)

    async def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def deliver(url: str, message: Message) -> Delivery:
    """Delivers one message, with a courier of its own."""
    async with Courier() as courier:
        return await courier.deliver(url, message)


def _send(url: str, message: Message | None) -> Delivery:
    from apprise import Apprise
    from apprise.plugins import url_to_dict
    from apprise.utils.parse import parse_urls

    from wloadctl.daemon.alerts import pagers

    urls = parse_urls(url)
    services = [Apprise.instantiate(each) for each in urls]
    if None in services:
        return Delivery("Apprise does not understand its url; for a web hook write json:// or jsons://")
    if not message:
        return Delivery(None, has_pager=any(map(pagers.is_pager, services)))
    pages, others = [], []
    for its_url, service in zip(urls, services, strict=True):
        if pagers.is_pager(service):
            pagers.aim_at(service, message.key, "action" in url_to_dict(its_url)["qsd"])
            pages.append(_page(service, message))
        else:
            others += _send_to_each(service, message)
    problems = dict.fromkeys(each.problem for each in (*pages, *others) if each.problem)
    arrived = all(each.arrived for each in pages) if pages else any(each.arrived for each in others)
    return Delivery("; ".join(problems) or None, arrived)


def _page(service: Any, message: Message) -> Delivery:
    """Opens or closes an incident. A pager may ignore plain information, so a test opens one as a failure does."""
    from wloadctl.daemon.alerts import pagers

    severity = "failure" if message.severity == "info" else message.severity
    if severity == "failure" and not pagers.can_open(service):
        return Delivery("nothing was sent, since it would open no incident; take the action or mapping out of its url")
    if pagers.closes_by_alias(service, severity):
        complaints = _listen()
        return _outcome(pagers.close_by_alias(service, _body_for(service, message)), complaints)
    return _notify(service, message._replace(severity=severity))


def _send_to_each(service: Any, message: Message) -> list[Delivery]:
    """Sends to each address or number apart, since Apprise says only whether all of them got it."""
    targets = getattr(service, "targets", None)
    if not (_PERSONAL_TARGETS & service.template_tokens.keys() and isinstance(targets, list) and len(targets) > 1):
        return [_notify(service, message)]
    deliveries = []
    for target in targets:
        single = copy.copy(service)  # so that it does not pause for seconds after the one before
        single.targets = [target]
        delivery = _notify(single, message)
        address = target if isinstance(target, str) else target[-1]  # a mail address comes after its owner's name
        deliveries.append(Delivery(delivery.problem and f"{address}: {delivery.problem}", delivery.arrived))
    return deliveries


def _body_for(service: Any, message: Message) -> str:
    def fits(body: str) -> bool:
        has_room = len(message.title) + TITLE_MARGIN + len(body) <= service.body_maxlen
        return has_room and not 0 < service.body_max_line_count <= body.count("\n") + 1

    wants_all = service.overflow_mode == "split"  # its URL says so
    return message.bodies[0] if wants_all else next(filter(fits, message.bodies), message.bodies[-1])


def _notify(service: Any, message: Message) -> Delivery:
    import apprise

    body, complaints = _body_for(service, message), _listen()
    service.overflow_mode = apprise.OverflowMode.SPLIT  # for what is still too long, as it may be once it is escaped
    result = apprise.Apprise(service).notify(
        title=message.title,
        body=body,
        notify_type=apprise.NotifyType(message.severity),
        body_format=apprise.NotifyFormat.TEXT,  # so that it is escaped for the channels that take HTML
    )
    return _outcome(bool(result), complaints)


def _listen() -> BufferingHandler:
    """Collects Apprise's warnings from now on, since only its log says why something failed."""
    complaints = BufferingHandler(sys.maxsize)
    complaints.setLevel(logging.WARNING)
    logging.getLogger("apprise").handlers = [complaints]
    return complaints


def _outcome(arrived: bool, complaints: BufferingHandler) -> Delivery:
    if arrived:
        return Delivery(None, arrived=True)
    return Delivery(complaints.buffer[-1].getMessage().replace("\0", " ") if complaints.buffer else "refused")


def main() -> None:
    for line in sys.stdin:
        url, message = json.loads(line)
        print(_ANSWER + json.dumps(_send(url, message and Message(*message))), flush=True)


if __name__ == "__main__":
    main()
