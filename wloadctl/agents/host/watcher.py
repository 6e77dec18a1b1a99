"""Says when a process that is not our child has ended."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from .processes import Identity, is_alive

if TYPE_CHECKING:
    from collections.abc import Callable

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.5


class Watch:
    """Waits on a pidfd. Where there is none to be had (conda's Python, Linux before 5.3, no descriptors), it polls."""

    def __init__(self, identity: Identity, ended: Callable[[], None]) -> None:
        self._identity, self._ended = identity, ended
        self._loop = asyncio.get_running_loop()
        self._descriptor: int | None = None
        self._timer: asyncio.TimerHandle | None = None
        with suppress(AttributeError, OSError):
            self._descriptor = os.pidfd_open(identity.pid)
            # The pidfd is known to be this process's only if the process is seen alive after the opening.
            if is_alive(identity):
                self._loop.add_reader(self._descriptor, self._check, _SHORTEST_PAUSE)
                return
        self._timer = self._loop.call_later(0, self._check, _SHORTEST_PAUSE)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._descriptor is not None:
            self._loop.remove_reader(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None

    def _check(self, pause: float) -> None:
        self.cancel()
        is_gone = False
        with suppress(OSError):
            is_gone = not is_alive(self._identity)
        if is_gone:
            self._ended()
        else:
            self._timer = self._loop.call_later(pause, self._check, min(2 * pause, _LONGEST_PAUSE))
