"""Stores the code that a request has read, and says when a folder no longer holds a plan's code."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

from wloadctl.code.objects import PIECE, Code
from wloadctl.errors import Refusal
from wloadctl.operations.calls import Daemon
from wloadctl.plan.files import Files
from wloadctl.plan.plan import Plan
from wloadctl.store import code as stored_code

_BATCH_BYTES, _BATCH_OBJECTS = 4 * PIECE, 1000  # in one transaction, during which no job starts


@asynccontextmanager
async def storing(daemon: Daemon, codes: Sequence[Code]) -> AsyncIterator[None]:
    """Stores the codes, and keeps a prune from them until the block has stored what refers to them.

    If the block does not get that far, the next prune removes them.
    """
    if not codes:
        yield
        return
    async with daemon.code_lock:
        for code in codes:
            await _store(daemon, code)
        yield


async def _store(daemon: Daemon, code: Code) -> None:
    def find_missing() -> list[str] | None:
        with daemon.context.store.reading() as connection:
            is_stored = stored_code.kept_codes(connection, [code.digest])
            return None if is_stored else stored_code.missing_objects(connection, code.objects)

    if (missing := await asyncio.to_thread(find_missing)) is None:
        return
    unstored = iter(missing)
    while batch := await asyncio.to_thread(_next_batch, code, unstored):
        with daemon.transaction() as connection:
            stored_code.add_objects(connection, batch)
    with daemon.transaction() as connection:
        stored_code.add_code(connection, code.digest)


def _next_batch(code: Code, digests: Iterator[str]) -> dict[str, bytes]:
    batch, size = {}, 0
    for digest in digests:
        batch[digest] = code.read(digest)
        size += len(batch[digest])
        if size >= _BATCH_BYTES or len(batch) == _BATCH_OBJECTS:
            break
    return batch


def changed_code(plan: Plan, disk: Files) -> list[str]:
    """Names the plan's folder of code if that is gone, or differs from what was read. It reads all of it."""
    if not plan.code_folder or plan.source.is_sent:
        return []
    with suppress(Refusal):
        if disk.code_in(plan.code_folder).digest == plan.source.code:
            return []
    return [plan.code_folder]
