"""Passes what each turn has stored on to those who follow a run."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from wloadctl.contract.runs import ProgressJson, TreeNodeJson
from wloadctl.engine import Changes, NodeRecord

BACKLOG = 50_000  # changes kept for a follower that does not read; past that it gets the whole run again
GATHER = 0.1


class Follower:
    def __init__(self, number: int | str, names: set[str] | None) -> None:
        self.number, self.names = number, names  # of a run, or a backfill's name; None: every node
        self.nodes: list[TreeNodeJson | ProgressJson] = []
        self.run_changed = asyncio.Event()  # or may have
        self.woken = asyncio.Event()

    async def sleep(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self.woken.wait(), seconds)
        except TimeoutError:
            self.run_changed.set()
        self.woken.clear()

    async def gather(self) -> None:
        """Lets more changes of nodes come together. A change of the run itself, such as its end, does not wait."""
        with suppress(TimeoutError):
            async with asyncio.timeout(GATHER):
                await self.run_changed.wait()


class Feed:
    def __init__(self, describe: Callable[[NodeRecord], ProgressJson]) -> None:
        self._describe = describe
        self._followers: set[Follower] = set()

    def observe(self, changes: Changes) -> None:
        for follower in self._followers:
            if any(record.number == follower.number for record in changes.runs):
                follower.run_changed.set()
                follower.woken.set()
            if any(record.name == follower.number for record in changes.backfills):
                follower.woken.set()
            for progress in changes.nodes:
                if progress.run == follower.number and (follower.names is None or progress.node in follower.names):
                    if follower.names is None and len(follower.nodes) <= BACKLOG:
                        follower.nodes.append(self._describe(progress))
                    follower.woken.set()

    @contextmanager
    def following(self, number: int | str, names: set[str] | None) -> Iterator[Follower]:
        self._followers.add(follower := Follower(number, names))
        try:
            yield follower
        finally:
            self._followers.discard(follower)
