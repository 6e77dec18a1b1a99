"""Samples the resident memory of all a keeper's descendants together.

Thousands of keepers cannot each read all of /proc. So a meter remembers its processes, looks for new ones only among
the pids that were given out since its last sample, and does not even do that while none of its own has run.
"""

from __future__ import annotations

import math
import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from .family import newest_pid
from .processes import read_bytes, stat_fields

if TYPE_CHECKING:
    from collections.abc import Callable

_PAGE = os.sysconf("SC_PAGE_SIZE")
_FIRST_PAUSE, _PAUSE_WITH_LIMIT, _PAUSE_WHILE_BUSY, _PAUSE_WHILE_IDLE = 0.05, 0.2, 1.0, 10.0
_MOST_PIDS_TO_TRY = 4096  # beyond this, listing /proc is cheaper
# Places among the fields that follow the name in /proc/PID/stat.
_PARENT, _SESSION, _FAULTS_AND_TIMES, _RESIDENT, _EXIT_SIGNAL = 1, 3, slice(7, 15), 21, 35


class Meter:
    def __init__(self, limit: int | None) -> None:
        self.peak = 0
        self.due = math.inf
        self._limit, self._top = limit, os.getpid()
        self._pause = _FIRST_PAUSE
        self._members: dict[int, list[bytes]] = {}  # with the fields last read
        self._tried_up_to = self._newest = 0

    def add(self, pid: int) -> None:
        """Takes note of a command that the keeper has started."""
        self._members[pid] = []
        self.due = min(self.due, time.monotonic() + _FIRST_PAUSE)
        if len(self._members) == 1:
            self._tried_up_to = self._newest = pid

    def sample(self) -> None:
        worked = time.process_time()
        has_run = True
        with suppress(OSError):  # a sample that cannot be taken is made up for by the next
            has_run = self._update_members()
            resident = sum(int(fields[_RESIDENT]) for fields in self._members.values()) * _PAGE
            if has_run and resident > self.peak:
                # Processes that were forked share most of their pages, which must count once.
                self.peak = max(self.peak, sum(map(_share_of, self._members)) if len(self._members) > 1 else resident)
        cost = time.process_time() - worked
        if self._limit:
            self._pause = max(_PAUSE_WITH_LIMIT, 20 * cost)
        else:
            self._pause = max(min(2 * self._pause, _PAUSE_WHILE_BUSY if has_run else _PAUSE_WHILE_IDLE), 200 * cost)
        self.due = time.monotonic() + self._pause

    def _update_members(self) -> bool:
        """Reads the members again and adds new ones. Returns whether any has run since the last sample."""
        before = self._members
        found = {pid: fields for pid in before if (fields := stat_fields(pid))}
        has_run = bool(self._limit) or _activity(found) != _activity(before)
        newest = 0  # with no room for another process, all are looked at
        with suppress(OSError):
            newest = newest_pid()
        if has_run:
            found.update((pid, fields) for pid in self._new_pids(newest) if (fields := stat_fields(pid)))
        # One sample behind, because a fork may show in its parent's figures only at the next.
        self._tried_up_to, self._newest = self._newest, newest
        members: dict[int, list[bytes]] = {}
        while joining := {
            pid: fields
            for pid, fields in found.items()
            if pid not in members
            and (int(fields[_PARENT]) in members or self._is_top(pid, fields))
            and fields[_EXIT_SIGNAL] != b"-1"  # a thread
        }:
            members.update(joining)
        self._members = members
        return has_run

    def _is_top(self, pid: int, fields: list[bytes]) -> bool:
        """Whether the process counts, whoever its parent is."""
        return pid != self._top and self._top in (int(fields[_PARENT]), int(fields[_SESSION]))

    def _new_pids(self, newest: int) -> list[int] | range:
        if newest and 0 <= newest - self._tried_up_to <= _MOST_PIDS_TO_TRY:
            return range(self._tried_up_to + 1, newest)
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]


class ContainerMeter(Meter):
    """Samples a container's first process and its descendants, which need not be the keeper's."""

    def __init__(self, limit: int | None, find_first: Callable[[], int]) -> None:
        """`find_first` gives that process's pid, or 0 if there is none yet."""
        super().__init__(limit)
        self._find_first, self._top = find_first, 0

    def add(self, pid: int) -> None:
        """Takes note that the runtime's client has started. That does not count itself."""
        self._members, self._top, self._pause = {}, 0, _FIRST_PAUSE
        self.due = time.monotonic() + _FIRST_PAUSE

    def sample(self) -> None:
        if not self._top and (first := self._find_first()):
            self._top = first
            super().add(first)
        if self._top:
            super().sample()
        else:
            self.due = time.monotonic() + _PAUSE_WITH_LIMIT

    def _is_top(self, pid: int, fields: list[bytes]) -> bool:
        return pid == self._top


def _activity(members: dict[int, list[bytes]]) -> dict[int, list[bytes]]:
    return {pid: fields[_FAULTS_AND_TIMES] for pid, fields in members.items()}


def _share_of(pid: int) -> int:
    """Returns a process's proportional set size in bytes, or its whole resident size if the kernel will not tell."""
    with suppress(OSError, IndexError):
        return int(read_bytes(f"/proc/{pid}/smaps_rollup").split(b"\nPss:")[1].split()[0]) << 10
    fields = stat_fields(pid)
    return int(fields[_RESIDENT]) * _PAGE if fields else 0
