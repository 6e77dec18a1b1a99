"""Writes a job's output to its log, within `maxlog` and without taking the disk's last room from the store.

A log is only ever appended to, so that it can be followed and copied. What does not fit is held back, the end of it
is written when the job ends or room returns, and a note says how much was left out.
"""

from __future__ import annotations

import os
import sys

ALLOWANCE = 64 << 10  # a log gets this much of its start, and of its end, however little room there is
_RESERVE = 256 << 20
_LONGEST_END = 1 << 20  # it waits in memory
_ROOM_FOR_NOTES = 256
NO_ROOM = "the disk was nearly full"


def has_room(descriptor: int, size: int) -> bool:
    """Says whether the file's disk keeps its reserve if the file grows by `size`."""
    disk = os.fstatvfs(descriptor)
    reserve = min(_RESERVE, disk.f_blocks * disk.f_frsize // 2)
    return not disk.f_blocks or disk.f_bavail * disk.f_frsize - size >= reserve


def end_after_gap(gap: int, cause: str, end: bytes) -> bytes:
    """Puts a note about the bytes that were left out before the end of a log, which then begins with a whole line."""
    if not gap:
        return end
    partial = end.find(b"\n", 0, len(end) - 1) + 1
    return (
        f"\nwloadctl: {gap + partial:,} bytes of output were dropped here, because {cause}\n".encode() + end[partial:]
    )


def rest_without_room(descriptor: int, offset: int, size: int) -> bytes:
    """Returns what stands for a log from `offset` to `size`, in a copy that has no room for all of that."""
    start = max(offset, size - ALLOWANCE)
    return end_after_gap(start - offset, NO_ROOM, os.pread(descriptor, size - start, start))


class LogWriter:
    def __init__(self, descriptor: int, maxlog: int | None) -> None:
        self._descriptor = descriptor
        self._end_size = min(maxlog // 2, _LONGEST_END) if maxlog else ALLOWANCE
        self._left = max(maxlog - self._end_size - _ROOM_FOR_NOTES, 0) if maxlog else sys.maxsize
        self._unchecked = ALLOWANCE  # how much may be written before the disk is looked at again
        self._held = bytearray()
        self._dropped = 0
        self.unwritten = 0  # bytes that are not in the log, and that no note there tells of

    def write(self, output: bytes) -> None:
        if self._held and len(self._held) + _ROOM_FOR_NOTES > self._left:
            self._left = 0
        if self._left and self._may_grow(len(output)):
            self._write_held()
            fitting = output
            if len(output) > self._left:
                fitting = output[: output.rfind(b"\n", 0, self._left) + 1 or self._left]
                self._left = 0
            output = output[self._append(fitting) :]
        if output:
            self._hold(output)

    def finish(self) -> None:
        """Writes the log's end. Once it has reached maxlog, what a background process prints later is only counted."""
        self._write_held()
        if not self._left:
            self._end_size = 0

    def _write_held(self) -> None:
        if not self._held and not self._dropped:
            return
        if not self._may_grow(len(self._held)):
            self._drop_all_but(ALLOWANCE)
        end = end_after_gap(self._dropped, self._cause(), bytes(self._held))
        if self._append(end) < len(end):
            self.unwritten += self._dropped + len(self._held)
        self._held, self._dropped = bytearray(), 0

    def _may_grow(self, size: int) -> bool:
        self._unchecked -= size
        if self._unchecked < 0 and has_room(self._descriptor, size):
            self._unchecked = ALLOWANCE
        return self._unchecked >= 0

    def _cause(self) -> str:
        return NO_ROOM if self._left or self._unchecked < 0 else "of maxlog"

    def _hold(self, output: bytes) -> None:
        self._held += output
        if len(self._held) > self._end_size and not self._dropped:
            self._append(b"\nwloadctl: the log has no more room; its end follows when the job ends")
        self._drop_all_but(self._end_size)

    def _drop_all_but(self, size: int) -> None:
        excess = max(len(self._held) - size, 0)
        self._dropped += excess
        del self._held[:excess]

    def _append(self, data: bytes) -> int:
        try:
            written = os.write(self._descriptor, data)
        except OSError:
            written = 0
        self._left = max(self._left - written, 0)
        return written
