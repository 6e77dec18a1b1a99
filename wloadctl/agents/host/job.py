"""An attempt's processes while they run: their output, their limits, and their stopping.

A keeper has one thread, which waits here for output, for a signal, or for the next thing that is due.
"""

from __future__ import annotations

import fcntl
import math
import os
import select
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from .family import Family, descendants, newest_children, signal_group, ticks_now
from .memory import Meter
from .messages import ATTENTION, FORWARDED
from .record import read_record

if TYPE_CHECKING:
    from collections.abc import Callable

    from wloadctl.agents.interface import Launch

    from .record import Report

_USUAL_PIPE, _PIPE_FOR_A_FLOOD = 64 << 10, 1 << 20
_F_SETPIPE_SZ = 1031
_DRAIN_SECONDS = 2.0  # how long output may go on after its command has ended, and still be the attempt's
_SECOND_ROUND = 0.1
_LONGEST_WAIT = 3600.0
_SHUTDOWN = frozenset({signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT})


class LostError(Exception):
    """A command has begun, and what became of it is not known."""


class Signals:
    """The signals that a keeper gets, as something to wait for."""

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


class Job:
    def __init__(
        self,
        launch: Launch,
        record_path: str,
        signals: Signals,
        printed: Callable[[bytes], None],
        note: Callable[[str], None],
    ) -> None:
        """`printed` takes the job's output, and `note` a line for its record."""
        self.family, self.meter = Family(), Meter(launch.maxmemory)
        self.is_stopping = False
        self.limit_passed = ""  # the ending, if it is being stopped for a limit of its own
        self.remarks: list[str] = []  # for the attempt's reason
        self._launch, self._record_path = launch, record_path
        self._signals, self._printed, self._note = signals, printed, note
        self._poll = select.poll()
        self._poll.register(signals.descriptor, select.POLLIN)
        self._pipes: dict[int, int] = {}  # with how much each holds
        self._command: int | None = None  # the pid of the one that runs
        self._exit_code = 0
        self._stopped_at = 0.0  # in ticks
        self._deadline = self._kill_at = self._next_round = math.inf

    @property
    def is_printing(self) -> bool:
        return bool(self._pipes)

    def follow(self, pid: int, pipe: int | None) -> int:
        """Waits for a command to end and for its output to drain, and returns its exit code."""
        self._command = pid
        if pipe is not None:
            self._pipes[pipe] = _USUAL_PIPE
            self._poll.register(pipe, select.POLLIN)
        self.meter.add(pid)
        if self._launch.timeout:  # which counts from the first command
            self._deadline = min(self._deadline, time.monotonic() + self._launch.timeout)
        while self._command:
            self._wait(math.inf)
        # A `tee` may still be passing output on. So may a server that was left running, which is not waited for.
        until = time.monotonic() + _DRAIN_SECONDS
        while pipe in self._pipes and time.monotonic() < until:
            self._wait(until)
        if pipe in self._pipes:  # what is in it counts, however slow the log was
            self.pause(0)
        return self._exit_code

    def pause(self, seconds: float) -> None:
        """Takes in all signals and output that have come, and those that come within that time."""
        until = time.monotonic() + seconds
        self._wait(until)
        while time.monotonic() < until:
            self._wait(until)

    def wait_for_all(self) -> None:
        """Waits until the attempt has no process left."""
        self.family.reap()
        while self.family.is_alive:
            self._wait(math.inf)
        self.pause(0)

    def drain(self) -> None:
        """Reads on for as long as any process can print, so that none gets SIGPIPE unless the keeper is killed."""
        self._poll.unregister(self._signals.descriptor)
        while self._pipes:
            for pipe, _ in self._poll.poll():
                self._read(pipe)

    def close(self) -> None:
        for pipe in self._pipes:
            os.close(pipe)

    def stop(self, grace: float) -> None:
        """Sends SIGTERM now and SIGKILL after the grace. A later call can only shorten that."""
        now = time.monotonic()
        self._kill_at = min(self._kill_at, now + grace)
        self._next_round = min(self._next_round, now + _SECOND_ROUND)
        if not self.is_stopping:
            self.is_stopping, self._stopped_at = True, ticks_now()
            self._begin_stop()

    def usage(self) -> Report:
        return {
            "cpu_seconds": round(self.family.cpu_seconds, 3),
            "peak_memory": max(self.family.largest, self.meter.peak),
        }

    def excess(self) -> str:
        """Says by how much it has passed `maxmemory`."""
        used, limit = self.meter.peak / 2**20, (self._launch.maxmemory or 0) / 2**20
        return f"it used {used:,.0f} MiB of memory, and maxmemory is {limit:,.0f} MiB"

    def tidy(self) -> None:
        """Removes what it has made on the host, once its report has been gathered."""

    def _begin_stop(self) -> None:
        self.family.signal_once([self._command] if self._command else [], signal.SIGTERM, signal.SIGCONT)

    def _wait(self, until: float) -> None:
        due = self._next_round if self.is_stopping else min(self._deadline, self.meter.due) if self._command else until
        seconds = min(max(min(until, due) - time.monotonic(), 0), _LONGEST_WAIT)
        for descriptor, _ in self._poll.poll(math.ceil(seconds * 1000)):
            if descriptor in self._pipes:
                self._read(descriptor)
            else:
                self._obey_signals()
        if time.monotonic() < due:
            return
        if self.is_stopping:
            self._continue_stop()
        elif self._command:
            self._enforce_limits()

    def _read(self, pipe: int) -> None:
        if not (piece := os.read(pipe, self._pipes[pipe])):
            self._poll.unregister(pipe)
            del self._pipes[pipe]
            os.close(pipe)
            return
        if len(piece) == self._pipes[pipe] == _USUAL_PIPE:
            self._pipes[pipe] = _PIPE_FOR_A_FLOOD
            with suppress(OSError):  # a user may have only so many large pipes
                fcntl.fcntl(pipe, _F_SETPIPE_SZ, _PIPE_FOR_A_FLOOD)
        self._printed(piece)

    def _obey_signals(self) -> None:
        numbers = self._signals.take()
        codes = self.family.reap()
        if self._command and self._command in codes:
            self._exit_code, self._command = codes[self._command], None
        if ATTENTION in numbers:
            with suppress(OSError):
                if (grace := read_record(self._record_path).grace) is not None:
                    self.stop(grace)
        for number in numbers & FORWARDED:
            if self._command:
                with suppress(PermissionError):
                    os.kill(self._command, number)

    def _enforce_limits(self) -> None:
        if time.monotonic() >= self._deadline:
            self.limit_passed = "timed_out"
        else:
            self.meter.sample()
            if self._launch.maxmemory and self.meter.peak > self._launch.maxmemory:
                self.limit_passed = "out_of_memory"
        if self.limit_passed:
            with suppress(OSError):  # it is written again with the result
                self._note(self.stop_line())
            self.stop(self._launch.grace)

    def stop_line(self) -> str:
        return f"stop {self._launch.grace} {self.limit_passed}"

    def _continue_stop(self) -> None:
        """Signals the processes outside the command's own group, and everything once the grace is over."""
        began = time.monotonic()
        self._obey_signals()
        with suppress(OSError):  # /proc could not be read, and the next round may do better
            if self.family.is_alive:
                # What a signalled process starts afterwards is its cleaning up, and has the rest of the grace.
                self.family.signal_once(descendants(self._stopped_at), signal.SIGTERM, signal.SIGCONT)
            if self.family.is_alive and began >= self._kill_at:
                for find in (newest_children(), descendants(math.inf)):
                    for pid in find:
                        signal_group(pid, signal.SIGKILL)
        now = time.monotonic()
        # Rounds grow rarer while a process that cannot be killed lives on.
        self._next_round = self._kill_at if began < self._kill_at else now + min((now - self._kill_at) / 10, 5.0)
