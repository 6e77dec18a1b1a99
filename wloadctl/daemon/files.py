"""Looks for the files that `filewatch` nodes wait for: one task for each agent, however many nodes wait."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from wloadctl.agents.interface import Agent
from wloadctl.engine.changes import NodeRef, Watch

LEAST_PAUSE, MOST_PAUSE = 0.5, 30.0
DUTY = 100  # it pauses this many times as long as its own work on a round took


class FileWatcher:
    def __init__(
        self,
        agent: Callable[[], Awaitable[Agent | None]],
        is_wanted: Callable[[NodeRef], bool],
        seen: Callable[[NodeRef, bool], None],
    ) -> None:
        self._agent, self._is_wanted, self._seen = agent, is_wanted, seen
        self._watches: dict[NodeRef, Watch] = {}
        self._fresh: dict[NodeRef, Watch] = {}  # these get their first look at once
        self._added = asyncio.Event()
        self.task = asyncio.create_task(self._watch())

    def add(self, watch: Watch) -> None:
        self._watches[watch.node] = self._fresh[watch.node] = watch
        self._added.set()

    async def _watch(self) -> None:
        next_round = 0.0
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._added.wait(), next_round - time.monotonic() if self._watches else None)
            self._added.clear()
            fresh, self._fresh = self._fresh, {}
            if time.monotonic() < next_round:
                await self._look(fresh)
                continue
            began, worked = time.monotonic(), time.process_time()
            self._watches = {node: watch for node, watch in self._watches.items() if self._is_wanted(node)}
            await self._look(dict(self._watches))
            cost = min(time.monotonic() - began, time.process_time() - worked)
            next_round = time.monotonic() + min(max(cost * DUTY, LEAST_PAUSE), MOST_PAUSE)

    async def _look(self, watches: dict[NodeRef, Watch]) -> None:
        globs = list({watch.glob: None for watch in watches.values()})
        agent = await self._agent()  # a link that is still being opened must not spoil a node's only look
        ages = dict(zip(globs, await agent.look(globs), strict=True)) if agent and globs else {}
        for node, watch in watches.items():
            if self._watches.get(node) is watch:
                age = ages.get(watch.glob)
                self._seen(node, age is not None and (not watch.settle or age >= watch.settle))
