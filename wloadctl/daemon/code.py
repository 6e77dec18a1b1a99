"""Gives the agents the code of plans, and tells them which of it they should keep."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from wloadctl.daemon.fleet import Fleet
from wloadctl.engine import Changes
from wloadctl.errors import Unavailable
from wloadctl.operations.context import AppContext
from wloadctl.store import code

BETWEEN_LOOKS = 1.0  # at the least
BETWEEN_REMINDERS = 3600.0  # which keep a host's list fresh, and have it try again what it could not remove


def write_code(context: AppContext, digest: str, output: IO[bytes]) -> None:
    from wloadctl.code.archives import write_archive

    with context.store.reading() as connection:
        write_archive(lambda each: code.read_object(connection, each), digest, output)


class CodeInUse:
    """Follows which code the loaded plans and the active runs have."""

    def __init__(self, context: AppContext, fleet: Fleet, leads: Callable[[], bool]) -> None:
        self._context, self._fleet, self._leads = context, fleet, leads
        self._may_differ = asyncio.Event()
        self._reminded_at = -math.inf

    def observe(self, changes: Changes) -> None:
        if changes.plans or changes.runs:
            self.look_again()

    def look_again(self) -> None:
        self._may_differ.set()

    async def keep_telling(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BETWEEN_REMINDERS):
                    await self._may_differ.wait()
            await asyncio.sleep(BETWEEN_LOOKS)
            await self.tell()

    async def tell(self) -> None:
        def find() -> frozenset[str]:
            with self._context.store.reading() as connection:
                return code.codes_in_use(connection)

        self._may_differ.clear()
        if not self._leads():
            return
        with suppress(Unavailable):  # the next engine has it look again
            needed, now = await asyncio.to_thread(find), time.monotonic()
            if is_reminder := now - self._reminded_at >= BETWEEN_REMINDERS:
                self._reminded_at = now
            self._fleet.keep_code(needed, is_reminder)
