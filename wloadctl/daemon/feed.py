"""Tells those who follow or wait for a run what has been stored."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager, suppress

from wloadctl.daemon.driver import Driver
from wloadctl.daemon.predictor import Predictor
from wloadctl.engine import Changes
from wloadctl.reports.context import Json
from wloadctl.reports.runs import awaited, find_run, load_run, node_json, progress_json, run_json
from wloadctl.store.database import StoreError

BACKLOG = 50_000  # changes kept for a follower that does not read; past that it gets the whole run again
GATHER = 0.1
WORTH_PREDICTING = 3.0  # a run shorter than this needs no expected end
PIECE = 2000  # nodes in one message
RECHECK = 2.0  # a standby hears of no changes, and expected ends move with no change at all


class _Follower:
    def __init__(self, number: int, names: set[str] | None) -> None:
        self.number, self.names = number, names  # None: every node
        self.nodes: list[Json] = []
        self.run_changed = False  # or may have
        self.woken = asyncio.Event()

    async def sleep(self) -> None:
        try:
            await asyncio.wait_for(self.woken.wait(), RECHECK)
        except TimeoutError:
            self.run_changed = True
        self.woken.clear()


class Feed:
    def __init__(self, driver: Driver, predictor: Predictor) -> None:
        self._context, self._predictor = driver.context, predictor
        self._followers: set[_Follower] = set()
        driver.observers.append(self._observe)

    def _observe(self, changes: Changes) -> None:
        for follower in self._followers:
            if any(record.number == follower.number for record in changes.runs):
                follower.run_changed = True
                follower.woken.set()
            for progress in changes.nodes:
                if progress.run == follower.number and (follower.names is None or progress.node in follower.names):
                    if follower.names is None and len(follower.nodes) <= BACKLOG:
                        follower.nodes.append(progress_json(self._context, progress))
                    follower.woken.set()

    @contextmanager
    def _following(self, number: int, names: set[str] | None) -> Iterator[_Follower]:
        self._followers.add(follower := _Follower(number, names))
        try:
            yield follower
        finally:
            self._followers.discard(follower)

    async def follow(self, run: str) -> AsyncIterator[Json]:
        """Messages with the run and some of its `nodes`. One marked `afresh` begins the whole tree, in plan order."""
        number = find_run(self._context, run).number
        while True:
            with suppress(StoreError):  # the run outlasts that, and so does its follower
                async with aclosing(self._follow(number)) as messages:
                    async for message in messages:
                        yield message
                return
            await asyncio.sleep(RECHECK)

    async def _follow(self, number: int) -> AsyncGenerator[Json, None]:
        context = self._context
        with self._following(number, None) as follower:
            shown, record = None, find_run(context, str(number))
            while True:
                if follower.run_changed:
                    follower.run_changed, record = False, find_run(context, str(number))
                if shown != (record.source, record.shape) or len(follower.nodes) > BACKLOG:
                    follower.nodes = []
                    whole = await asyncio.to_thread(load_run, context, str(record.number))
                    record = whole.record
                    shown = record.source, record.shape
                    in_order = list(whole.tree)
                    for start in range(0, len(in_order), PIECE):
                        nodes = [node_json(context, whole, node) for node in in_order[start : start + PIECE]]
                        yield run_json(context, record) | {"afresh": not start, "nodes": nodes}
                    del whole, in_order
                else:
                    nodes, follower.nodes = follower.nodes, []
                    yield run_json(context, record) | {"afresh": False, "nodes": nodes}
                if not record.active:
                    return
                await follower.sleep()
                if time.time() - record.created_at > WORTH_PREDICTING:
                    self._predictor.ask()
                if not follower.run_changed:
                    await asyncio.sleep(GATHER)

    async def wait(self, run: str, jobs: list[str]) -> AsyncIterator[Json]:
        """One message, when the run or all those nodes have ended."""
        number = find_run(self._context, run).number
        with self._following(number, set(jobs)) as follower:
            while True:
                with suppress(StoreError):
                    result = await asyncio.to_thread(awaited, self._context, str(number), jobs)
                    if result["passed"] is not None:
                        break
                await follower.sleep()
        yield result
