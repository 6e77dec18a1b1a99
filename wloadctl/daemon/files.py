"""Looks for the files that nodes and plans wait for: one task for each agent, however many wait."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from wloadctl.agents.interface import Agent, Matches
from wloadctl.engine import Watch, Watcher

LEAST_PAUSE, MOST_PAUSE = 0.5, 30.0
DUTY = 100  # it pauses this many times as long as its own work on a round took


class FileWatcher:
    """Answers each `Watch` at once, and then whenever what matches has changed. The engine judges what that means."""

    def __init__(
        self,
        agent: Callable[[], Awaitable[Agent | None]],
        is_wanted: Callable[[Watcher], bool],
        seen: Callable[[Watcher, Matches], None],
    ) -> None:
        self._agent, self._is_wanted, self._seen = agent, is_wanted, seen
        self._watches: dict[Watcher, Watch] = {}
        self._told: dict[Watcher, Matches] = {}
        self._fresh: dict[Watcher, Watch] = {}
        self._added = asyncio.Event()
        self.task = asyncio.create_task(self._watch())

    def add(self, watch: Watch) -> None:
        self._watches[watch.watcher] = self._fresh[watch.watcher] = watch
        self._told.pop(watch.watcher, None)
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
            self._watches = {watcher: watch for watcher, watch in self._watches.items() if self._is_wanted(watcher)}
            self._told = {watcher: matches for watcher, matches in self._told.items() if watcher in self._watches}
            await self._look(dict(self._watches))
            cost = min(time.monotonic() - began, time.process_time() - worked)
            next_round = time.monotonic() + min(max(cost * DUTY, LEAST_PAUSE), MOST_PAUSE)

    async def _look(self, watches: dict[Watcher, Watch]) -> None:
        globs = list({watch.glob: None for watch in watches.values()})
        agent = await self._agent()  # a link that is still being opened must not spoil a node's only look
        listed = await agent.list_files(globs) if agent and globs else None
        found = dict(zip(globs, listed, strict=True)) if listed else {}
        for watcher, watch in watches.items():
            if listed is None and isinstance(watcher, str):
                continue  # a plan would take its files for gone, and any that was touched meanwhile for a new one
            matches = found.get(watch.glob, {})
            if self._watches.get(watcher) is watch and self._told.get(watcher) != matches:
                self._told[watcher] = matches
                self._seen(watcher, matches)
