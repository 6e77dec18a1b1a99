"""The daemon's side of a host's cache of code."""

import asyncio
import os
import zlib
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from wloadctl.agents.host.cache import CodeCache, Delivery
from wloadctl.agents.interface import WriteCode
from wloadctl.errors import Refusal, Unavailable


class Undelivered(NamedTuple):
    problem: str
    is_final: bool

    @classmethod
    def after(cls, error: OSError | Refusal) -> "Undelivered":
        if isinstance(error, OSError):
            return cls(f"its archive cannot be written: {error.strerror}", False)
        return cls(str(error), not isinstance(error, Unavailable))


def name_of_daemon(jobs: Path) -> str:
    """Tells this daemon's list of needed codes from that of any other daemon that uses the same host."""
    return f"{zlib.crc32(os.fsencode(f'{os.uname().nodename} {os.path.realpath(jobs)}')):08x}"


class CodeSupplier:
    """Fills and tidies a cache that the daemon's own host can reach. Its work is done in turn, on a thread."""

    def __init__(self, cache: CodeCache, jobs: Path, write_code: WriteCode) -> None:
        self._cache, self._daemon, self._write_code = cache, name_of_daemon(jobs), write_code
        self._turns = asyncio.Lock()
        self._tidyings: set[asyncio.Task[None]] = set()

    async def deliver(self, digest: str) -> Undelivered | None:
        async with self._turns:
            try:
                await asyncio.to_thread(self._deliver, digest)
            except (OSError, Refusal) as error:
                return Undelivered.after(error)
        return None

    def keep_only(self, digests: Collection[str]) -> None:
        async def tidy() -> None:
            async with self._turns:
                await asyncio.to_thread(self._cache.keep_only, self._daemon, digests)

        self._tidyings.add(task := asyncio.create_task(tidy()))
        task.add_done_callback(self._tidyings.discard)

    async def close(self) -> None:
        """Waits for the tidying, so that a command with no daemon leaves no copy behind."""
        await asyncio.gather(*self._tidyings, return_exceptions=True)

    def _deliver(self, digest: str) -> None:
        if not self._cache.has(digest):
            with closing(Delivery(self._cache, digest)) as delivery:
                self._write_code(digest, delivery.file)
                delivery.complete()
