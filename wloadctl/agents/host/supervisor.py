"""Starts, adopts and stops attempts on this host.

The record on disk is the truth, and other supervisors may be at work on the same one. So every call and every event
leads to the same step: read the record, and do what is still missing. A step that fails is taken again later.
"""

from __future__ import annotations

import asyncio
import errno
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from .origin import Origin
from .processes import Identity, is_alive
from .record import LOG, RECORD, Record, age_of, append_line, read_record
from .sweeper import Sweep, Sweeper
from .watcher import Watcher
from .wrapper import spawn_wrapper

if TYPE_CHECKING:
    from collections.abc import Callable

    from wloadctl.agents.interface import Launch

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_PATIENCE = 1.0  # trouble with a record that passes sooner than this is not worth telling


@dataclass(eq=False)
class _Attempt:
    key: str
    record: str
    log: str
    launch: Launch | None = None
    origin: Origin | None = None
    grace: float | None = None  # set once a stop was asked for
    presence: tuple[str, str] | None = ("running", "")  # as last told or implied; None if an answer is owed
    watched: bool = False  # a wrapper's end will bring the next step
    observed: bool = False  # the owner was watched until it went
    ran: bool = False  # our own wrapper said so, whatever has become of the record
    sweep: Sweep | None = None
    swept: bool = False
    timer: asyncio.TimerHandle | None = None
    pause: float = _SHORTEST_PAUSE


class Supervisor:
    """Answers through `seen(key, presence, detail)` and `ended(key, ending, exit_code, age)`, never inside a call."""

    def __init__(
        self, jobs: str, seen: Callable[[str, str, str], None], ended: Callable[[str, str, int | None, float], None]
    ) -> None:
        self._jobs = os.path.realpath(jobs)  # as /proc will show it
        self.origin = Origin.here(self._jobs)
        self._seen, self._ended = seen, ended
        self._loop = asyncio.get_running_loop()
        self._env = dict(os.environ)
        self._attempts: dict[str, _Attempt] = {}
        self._watcher, self._sweeper = Watcher(), Sweeper()
        _keep_descriptors_from_jobs()

    @property
    def stopping(self) -> bool:
        return any(attempt.sweep and attempt.sweep.kill_at for attempt in self._attempts.values())

    def start(self, launch: Launch) -> None:
        attempt = self._attempt(launch.key)
        attempt.launch = launch
        self._step(attempt)

    def adopt(self, key: str, origin: str, launch: Launch | None = None) -> None:
        """With `launch`, also starts the attempt if it is known never to have started."""
        attempt = self._attempt(key)
        attempt.presence, attempt.launch = None, launch or attempt.launch
        if not attempt.watched and not attempt.sweep:
            attempt.origin = Origin.parse(origin)
        self._step(attempt)

    def stop(self, key: str, grace: float) -> None:
        attempt = self._attempt(key)
        attempt.grace = grace
        self._step(attempt)

    def forget(self, key: str) -> None:
        """Stops watching. A stop that is under way is carried through."""
        attempt = self._attempts.get(key)
        if attempt and not (attempt.sweep and attempt.sweep.kill_at):
            self._drop(attempt)

    def close(self) -> None:
        for attempt in list(self._attempts.values()):
            self._drop(attempt)
        self._watcher.close()
        self._sweeper.close()

    def _attempt(self, key: str) -> _Attempt:
        if key not in self._attempts:
            self._attempts[key] = _Attempt(key, f"{self._jobs}/{key}{RECORD}", f"{self._jobs}/{key}{LOG}")
        return self._attempts[key]

    def _drop(self, attempt: _Attempt) -> None:
        del self._attempts[attempt.key]
        if attempt.timer:
            attempt.timer.cancel()
        if attempt.sweep:
            self._sweeper.discard(attempt.sweep)

    def _step(self, attempt: _Attempt) -> None:
        if self._attempts.get(attempt.key) is not attempt:
            return
        if attempt.timer:
            attempt.timer.cancel()
        try:
            self._advance(attempt)
        except OSError as error:
            if attempt.presence is None or attempt.pause > _PATIENCE:
                self._tell(attempt, "unreachable", f"its record cannot be used: {error.strerror}")
            self._step_later(attempt)

    def _step_later(self, attempt: _Attempt) -> None:
        if attempt.timer:
            attempt.timer.cancel()
        attempt.timer = self._loop.call_later(attempt.pause, self._step, attempt)
        attempt.pause = min(2 * attempt.pause, _LONGEST_PAUSE)

    def _advance(self, attempt: _Attempt) -> None:
        record = read_record(attempt.record)
        signalled = attempt.sweep is not None and attempt.sweep.signalled
        if record.ending and not signalled:
            self._end(attempt, record)
        elif attempt.swept:
            self._conclude(attempt, "stopped" if signalled or record.grace is not None else "lost")
        elif attempt.sweep:
            self._sweep(attempt, attempt.sweep.wrapper, record)
        elif record.wrapper and record.boot == self.origin.boot and is_alive(record.wrapper):
            self._attend(attempt, record.wrapper, record)
        elif attempt.origin and (reason := attempt.origin.out_of_reach_from(self.origin)):
            self._tell(attempt, "unreachable", reason)
            self._step_later(attempt)  # its result may yet appear, if the folder is shared
        elif record.wrapper and record.boot == self.origin.boot:
            self._sweep(attempt, record.wrapper, record)
        elif record.grace is not None:
            self._conclude(attempt, "stopped")
        elif record.wrapper or self._may_have_run(attempt, record):
            self._conclude(attempt, "lost")
        elif attempt.grace is not None:
            append_line(attempt.record, f"stop {attempt.grace}")
            self._advance(attempt)  # a wrapper may have got in first
        elif attempt.watched:
            self._tell(attempt, "running")
        elif attempt.launch:
            self._spawn(attempt, attempt.launch)
        else:
            self._tell(attempt, "unstarted")
            self._drop(attempt)

    def _may_have_run(self, attempt: _Attempt, record: Record) -> bool:
        rebooted = attempt.origin is not None and attempt.origin.boot != self.origin.boot
        return rebooted or attempt.ran or (record.damaged and not attempt.watched)

    def _spawn(self, attempt: _Attempt, launch: Launch) -> None:
        try:
            if not os.path.isdir(folder := os.path.dirname(attempt.log)):
                os.makedirs(folder, 0o700, exist_ok=True)
            pid = spawn_wrapper(launch, self._env, self.origin.boot, attempt.record, attempt.log)
        except ValueError as error:
            self._refuse(attempt, str(error))
        except OSError as error:
            if error.errno == errno.E2BIG:
                self._refuse(attempt, "its command or its environment is too long")
            else:
                self._put_off(attempt, error.strerror)
        else:
            attempt.watched = True
            self._watcher.watch_child(pid, partial(self._child_ended, attempt))
            if attempt.presence and attempt.presence[0] == "queued":
                # It counts as running once this wrapper has lasted a moment.
                attempt.timer = self._loop.call_later(_SHORTEST_PAUSE, self._step, attempt)
            else:
                self._tell(attempt, "running")

    def _refuse(self, attempt: _Attempt, reason: str) -> None:
        append_line(attempt.log, f"wloadctl: cannot start the job: {reason}")
        self._conclude(attempt, "unstartable")

    def _put_off(self, attempt: _Attempt, reason: str | None) -> None:
        self._tell(attempt, "queued", f"its host cannot start it yet: {reason}")
        self._step_later(attempt)

    def _child_ended(self, attempt: _Attempt, status: int | None) -> None:
        attempt.watched = False
        if status == 0 or not os.path.isdir(os.path.dirname(attempt.log)):
            attempt.ran = True
        elif self._attempts.get(attempt.key) is attempt and attempt.grace is None:
            with suppress(OSError):
                record = read_record(attempt.record)
                if not record.wrapper and not record.ending:
                    self._put_off(attempt, "no room on the disk, or for another process")
                    return
        self._owner_ended(attempt, status)

    def _owner_ended(self, attempt: _Attempt, _status: int | None) -> None:
        attempt.watched, attempt.observed = False, True
        self._step(attempt)

    def _attend(self, attempt: _Attempt, wrapper: Identity, record: Record) -> None:
        attempt.origin = None
        if attempt.grace is not None and record.grace is None:
            # A job is stopped even if that cannot be written down first: it may be what fills the disk.
            with suppress(OSError):
                append_line(attempt.record, f"stop {attempt.grace}")
                if (record := read_record(attempt.record)).ending:
                    self._end(attempt, record)
                    return
        if attempt.grace is not None or record.grace is not None:
            attempt.observed = True
            self._sweep(attempt, wrapper, record)
            return
        if not attempt.watched:
            attempt.watched = True
            self._watcher.watch(wrapper, partial(self._owner_ended, attempt))
        self._tell(attempt, "running")

    def _sweep(self, attempt: _Attempt, wrapper: Identity, record: Record) -> None:
        """Waits until none of the attempt's processes is left, and ends them if a stop was asked for."""
        grace = record.grace if attempt.grace is None else attempt.grace
        paths = (attempt.record, attempt.log)
        sweep = attempt.sweep or Sweep(wrapper, paths, attempt.observed, partial(self._swept, attempt))
        kill_at = None if grace is None else self._loop.time() + grace
        if not attempt.sweep or (kill_at and (not sweep.kill_at or kill_at < sweep.kill_at)):
            attempt.sweep, sweep.kill_at = sweep, kill_at
            self._sweeper.add(sweep)
        self._tell(attempt, "running")

    def _swept(self, attempt: _Attempt) -> None:
        attempt.swept = True
        self._step(attempt)

    def _conclude(self, attempt: _Attempt, ending: str) -> None:
        append_line(attempt.record, ending)
        self._end(attempt, read_record(attempt.record))

    def _end(self, attempt: _Attempt, record: Record) -> None:
        age = age_of(attempt.record)
        self._drop(attempt)
        self._loop.call_soon(self._ended, attempt.key, record.ending, record.exit_code, age)

    def _tell(self, attempt: _Attempt, presence: str, detail: str = "") -> None:
        if attempt.presence != (presence, detail):
            attempt.presence = (presence, detail)
            self._loop.call_soon(self._seen, attempt.key, presence, detail)


def _keep_descriptors_from_jobs() -> None:
    """posix_spawn closes nothing, and a job that held a pipe which we inherited would keep its reader waiting."""
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 2:
            with suppress(OSError):
                os.set_inheritable(int(name), False)
