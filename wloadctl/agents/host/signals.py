"""The signals that a keeper gets, as something to wait for."""

from __future__ import annotations

import os
import signal
from contextlib import suppress

# "Read your record, and end after this attempt, because a supervisor waits for that." It carries no meaning itself, so
# it does no harm if it comes late, twice or from somebody else.
ATTENTION = signal.SIGURG
FORWARDED = frozenset({signal.SIGUSR1, signal.SIGUSR2})  # to the job's command
_SHUTDOWN = frozenset({signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT})


class Signals:
    def __init__(self) -> None:
        self.descriptor, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self.is_watched = False
        self.is_shutting_down = False
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, ATTENTION, *FORWARDED, *_SHUTDOWN):
            signal.signal(number, self._note)

    def take(self) -> frozenset[int]:
        """Returns the signals that have come since the last call."""
        with suppress(BlockingIOError):
            return frozenset(os.read(self.descriptor, 4096))
        return frozenset()

    def restore_shutdown(self) -> None:
        """Lets a signal end this process, as it would any other."""
        for number in _SHUTDOWN:
            signal.signal(number, signal.SIG_DFL)

    def _note(self, number: int, _frame: object) -> None:
        if number == ATTENTION:
            self.is_watched = True
        elif number in _SHUTDOWN:
            self.is_shutting_down = True
