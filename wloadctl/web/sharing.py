"""Bounds what the browsers that keep their pages up to date can cost, however many there are.

Pages are made in the engine's process, and a large run's takes a good part of a second. So those who look at the same
address with the same rights share one page, and each page rests between two makings. With costs c, the page i rests for
DUTY * sqrt(c[i]) * sum(sqrt(c)). All pages together then take 1/DUTY of the time, and cheap ones stay the freshest.

A browser polls, as streams would use up its few connections. It says which making it has, and is told when to return.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from math import sqrt
from typing import Any
from weakref import WeakValueDictionary

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.responses import Response

from wloadctl.daemon.driver import Driver
from wloadctl.engine import Changes, Run
from wloadctl.operations.runs import reusing
from wloadctl.web.rendering import Content, Page, View

CALM_DUTY, BUSY_DUTY = 3, 50
BUSY_CHANGES, BUSY_SECONDS = 200, 5  # the engine is busy while nodes change this often
LEAST_PAUSE, MOST_PAUSE = 1, 5  # between two polls, in seconds
MOST_REST = 60  # seconds, so that one unlucky making does not leave a page behind for long
WATCHED_FOR = 20  # seconds after the last request for a page
MOST_PAGES = 100
TOGETHER = 2  # seconds within which the pages of one run count as due together

Make = Callable[[Request], Awaitable[Response]]


@dataclass
class _Shared:
    making: asyncio.Lock = field(default_factory=asyncio.Lock)
    content: Content | None = None
    turn: int = 0  # of the engine, when its making began
    began_at: float = 0
    made_at: float = 0
    cost: float = 0
    asked_at: float = 0
    is_polled: bool = False


@dataclass
class _Reading:
    """What has been read for the pages of one run. It is gone when the last of them is made."""

    turn: int
    began_at: float = field(default_factory=time.monotonic)
    runs: dict[int, Run] = field(default_factory=dict)
    in_use: asyncio.Lock = field(default_factory=asyncio.Lock)


class _SharedClock:
    """Divides the time among the makings that are under way together, as they slow each other down."""

    def __init__(self) -> None:
        self._makings, self._read_at, self._reading = 0, 0.0, 0.0

    def read(self, more_makings: int) -> float:
        now = time.monotonic()
        self._reading += (now - self._read_at) / self._makings if self._makings else 0
        self._makings, self._read_at = self._makings + more_makings, now
        return self._reading


class SharedPages:
    def __init__(self, driver: Driver) -> None:
        self._pages: dict[object, _Shared] = {}
        self._readings: WeakValueDictionary[str, _Reading] = WeakValueDictionary()
        self._turn, self._clock = 0, _SharedClock()
        self._changes: deque[float] = deque(maxlen=BUSY_CHANGES)  # when nodes last changed
        driver.observers.append(self._observe)

    def _observe(self, changes: Changes) -> None:
        self._turn += 1
        self._changes.extend([time.monotonic()] * min(len(changes.nodes), BUSY_CHANGES))

    def expire(self) -> None:
        """Has each page made anew, so that whoever has just done something sees it."""
        self._pages = {}
        self._readings.clear()

    def _is_busy(self) -> bool:
        return len(self._changes) == BUSY_CHANGES and self._changes[0] > time.monotonic() - BUSY_SECONDS

    def _rest(self, page: _Shared) -> float:
        watched = sum(sqrt(each.cost) for each in self._pages.values() if each.is_polled or each is page)
        return min((BUSY_DUTY if self._is_busy() else CALM_DUTY) * sqrt(page.cost) * watched, MOST_REST)

    def _is_due(self, page: _Shared, content: Content) -> bool:
        age = time.monotonic() - page.made_at
        return age >= self._rest(page) and (page.turn != self._turn or age >= (content.keeps_for or 0))

    def _page_for(self, key: object) -> _Shared:
        """Finds the page, and forgets those that nobody has asked for of late. They are kept in the order of asking."""
        page, now = self._pages.pop(key, None) or _Shared(), time.monotonic()
        kept = list(self._pages.items())[-MOST_PAGES:]
        self._pages = {other: each for other, each in kept if each.asked_at > now - WATCHED_FOR} | {key: page}
        page.asked_at = now
        return page

    async def answer(self, request: Request, make: Make) -> Response:
        """Answers with the page that all with these rights share, unless that has another's picture or approvals."""
        caller, shape = request.state.caller.identity, View(request).shape
        key = request.scope["path"], request.scope["query_string"], repr(caller.grants)
        answer_with = partial(self._answer_with, request, make, time.monotonic())
        for own in ((), (shape,)):
            async with (page := self._page_for((key, own))).making:
                content = page.content
                if not content or (content.only_for in (None, caller.name) and shape in (None, content.shape)):
                    return await answer_with(page)
        async with (page := self._page_for((key, (shape, caller.name)))).making:
            return await answer_with(page)

    @asynccontextmanager
    async def _turn_at_run(self, request: Request) -> AsyncIterator[int]:
        """Has a busy engine's run read once for all its pages that are due together. Gives the turn that they show."""
        if not (self._is_busy() and (run := request.path_params.get("run"))):
            yield self._turn
            return
        reading = self._readings.get(run)
        if not reading or reading.began_at < time.monotonic() - TOGETHER:
            reading = self._readings[run] = _Reading(self._turn)
        async with reading.in_use:
            with reusing(reading.runs):
                yield reading.turn

    async def _answer_with(self, request: Request, make: Make, asked_at: float, page: _Shared) -> Response:
        """Answers a poll, or somebody who opens a page. That one gets a new page, unless the engine is busy."""
        has, content = request.headers.get("monitor-has"), page.content
        page.is_polled |= has is not None
        wants_new = has is None and not self._is_busy() and page.began_at < asked_at
        if not content or self._is_due(page, content) or wants_new:
            async with self._turn_at_run(request) as turn:
                began, before = time.monotonic(), self._clock.read(+1)
                try:
                    made = await make(request)
                finally:
                    page.cost = self._clock.read(-1) - before
            if not isinstance(made, Page):
                return made
            content = page.content = made.content
            page.turn, page.began_at, page.made_at = turn, began, time.monotonic()
        response = Response(status_code=204) if has == content.made_at.isoformat() else Page(request, content)
        rest = self._rest(page)
        pause = min(max(page.made_at + rest - time.monotonic(), LEAST_PAUSE), MOST_PAUSE)
        response.headers.update({"monitor-pause": f"{pause:.1f}", "monitor-rest": f"{rest:.0f}"})
        return response


class SharedRoute(APIRoute):
    """A page that only reads, and that any role may see."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        make = super().get_route_handler()

        async def answer(request: Request) -> Response:
            pages: SharedPages = request.app.state.shared_pages
            return await pages.answer(request, make)

        return answer
