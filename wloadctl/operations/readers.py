"""Answers queries on threads beside the event loop.

A thread gives up Python's lock for each row and file that it reads, and beside a busy event loop it takes hundreds of
times longer to get it back than to read the next. So the loop stands still for the first moments of a query.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent import futures
from contextvars import copy_context
from typing import TypeVar

LONGEST_PAUSE = 0.25
REST = 3  # the loop then goes on for this many times as long, whatever is asked

_Answer = TypeVar("_Answer")


class Readers:
    def __init__(self) -> None:
        self._threads = futures.ThreadPoolExecutor(thread_name_prefix="query")
        self._rested_at = 0.0

    async def answer(self, query: Callable[[], _Answer]) -> _Answer:
        work = self._threads.submit(copy_context().run, query)
        if (began := time.monotonic()) >= self._rested_at:
            futures.wait([work], LONGEST_PAUSE)
            self._rested_at = began + (time.monotonic() - began) * (1 + REST)
        return work.result() if work.done() else await asyncio.wrap_future(work)
