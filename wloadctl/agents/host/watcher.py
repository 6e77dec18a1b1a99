"""Says when a process has ended, and reaps it if it was our child."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from .processes import Identity, is_alive

if TYPE_CHECKING:
    from collections.abc import Callable

_LONGEST_PAUSE = 0.5

# Children of watchers that were closed. They stay this process's to reap, and any later watcher does it.
_left_behind: set[int] = set()


class Watcher:
    """Waits on a pidfd. Where there is none to be had (Python 3.8, Linux before 5.3, no descriptors), it polls."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._descriptors: set[int] = set()
        self._timers: dict[object, asyncio.TimerHandle] = {}
        self._children: set[int] = set()

    def watch_child(self, pid: int, ended: Callable[[int | None], None]) -> None:
        """Calls `ended` with the wait status, or with None if something else took that."""

        def check() -> bool:
            reaped, status = _reap(pid)
            if reaped:
                self._children.discard(pid)
                ended(status)
            return reaped

        self._children.add(pid)
        self._wait(_open_pidfd(pid), check)

    def watch(self, identity: Identity, ended: Callable[[int | None], None]) -> None:
        def gone() -> bool:
            with suppress(OSError):
                return not is_alive(identity)
            return False

        def check() -> bool:
            if over := gone():
                ended(None)
            return over

        descriptor = _open_pidfd(identity.pid)
        # The pidfd is known to be this process's only if the process is seen alive after the opening.
        with suppress(OSError):
            if is_alive(identity):
                self._wait(descriptor, check)
                return
        if descriptor is not None:
            os.close(descriptor)
        self._wait(None, check)

    def close(self) -> None:
        for descriptor in list(self._descriptors):
            self._release(descriptor)
        for timer in self._timers.values():
            timer.cancel()
        _left_behind.update(self._children)
        self._children.clear()
        _reap_left_behind()

    def _wait(self, descriptor: int | None, check: Callable[[], bool], pause: float = 0.001) -> None:
        if descriptor is None:
            self._timers[check] = self._loop.call_later(pause, self._check, check, pause)
        else:
            self._descriptors.add(descriptor)
            self._loop.add_reader(descriptor, self._readable, descriptor, check, pause)

    def _readable(self, descriptor: int, check: Callable[[], bool], pause: float) -> None:
        self._release(descriptor)
        self._check(check, pause)

    def _check(self, check: Callable[[], bool], pause: float) -> None:
        self._timers.pop(check, None)
        if _left_behind:
            _reap_left_behind()
        if not check():
            self._wait(None, check, min(2 * pause, _LONGEST_PAUSE))

    def _release(self, descriptor: int) -> None:
        self._descriptors.remove(descriptor)
        self._loop.remove_reader(descriptor)
        os.close(descriptor)


def _open_pidfd(pid: int) -> int | None:
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):
        return None


def _reap(pid: int) -> tuple[bool, int | None]:
    try:
        reaped, status = os.waitpid(pid, os.WNOHANG)
    except ChildProcessError:
        return True, None
    return bool(reaped), status


def _reap_left_behind() -> None:
    _left_behind.difference_update([pid for pid in _left_behind if _reap(pid)[0]])
