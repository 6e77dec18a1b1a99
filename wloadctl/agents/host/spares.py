"""What a keeper makes ready while it is idle, so that a job in a chain need not wait for it."""

from __future__ import annotations

import os
from contextlib import suppress

from .family import new_process_group
from .record import write_lines


class Spares:
    def __init__(self, jobs: str, claim: str) -> None:
        self._jobs, self._claim = jobs, claim
        self._record: int | None = None
        self._group: int | None = None

    def fill(self) -> None:
        with suppress(OSError):  # some file systems cannot make a file with no name
            self._group = self._group or new_process_group()
            if self._record is None:
                self._record = os.open(self._jobs, os.O_TMPFILE | os.O_RDWR | os.O_APPEND, 0o600)
                try:
                    write_lines(self._record, self._claim)
                except OSError:
                    self._discard_record()

    def take_record(self, path: str) -> int | None:
        """Creates the record with this keeper's claim as its first line, and returns its descriptor.

        Returns None if that cannot be done in one step, as when the record exists.
        """
        record = self._record
        if record is not None:
            try:
                # Only with a folder's descriptor does Python follow the link. An absolute path then ignores it.
                os.link(f"/proc/self/fd/{record}", path, src_dir_fd=record)
            except OSError:
                self._discard_record()
                return None
        self._record = None
        return record

    def take_group(self) -> int:
        """Returns a new process group, whose leader the caller must reap."""
        group, self._group = self._group or new_process_group(), None
        return group

    def reap_group(self) -> None:
        if self._group:
            os.waitpid(self.take_group(), 0)

    def _discard_record(self) -> None:
        if self._record is not None:
            os.close(self._record)
            self._record = None
