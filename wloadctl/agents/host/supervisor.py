"""Starts, adopts and stops attempts on this host.

The record on disk is the truth, and other supervisors may be at work on the same one. So every call and every event
leads to the same step: read the record, and do what is still missing. A step that fails is taken again later. The
usual attempt is spared the reading: a new one goes straight to a keeper, whose answer brings the result.
"""

from __future__ import annotations

import asyncio
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from .cache import CodeCache
from .messages import ATTENTION
from .origin import Ledger, Origin
from .pool import KeeperPool
from .processes import Identity, is_alive, send
from .record import LOG, OUTPUTS, RECORD, Record, age_of, append_lines, read_record, report_line
from .report import is_answered, remove_outputs, search_log
from .watching import Sweep, Sweeper, Watch

if TYPE_CHECKING:
    from wloadctl.agents.interface import Search

    from .messages import Message
    from .record import Report

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_QUIET_RETRIES = 1.0  # trouble with a record that passes sooner than this is not worth telling


class Observer(Protocol):
    """Gets a supervisor's answers, never from inside a call."""

    def seen(self, key: str, presence: str, detail: str) -> None: ...

    def ended(self, key: str, ending: str, exit_code: int | None, age: float, report: Report) -> None: ...

    def origin_changed(self) -> None: ...

    def code_wanted(self, digest: str) -> None:
        """Asks for a code's archive to be put in the cache, and then for a call of `code_delivered`."""


@dataclass(eq=False)
class _Attempt:
    key: str
    stem: str
    launch: Message | None = None
    search: Search | None = None  # set by an adoption
    origin: Origin | None = None  # where it may have been started
    grace: float | None = None  # set once a stop was asked for
    presence: tuple[str, str] | None = ("running", "")  # as last told or implied; None if an answer is owed
    is_handed_over: bool = False  # to one of our keepers, whose answer will bring the next step
    was_claimed: bool = False  # we have seen it, whatever has become of the record
    watch: Watch | None = None  # on an owner that is not ours
    was_observed: bool = False  # the owner was watched until it went
    sweep: Sweep | None = None
    is_swept: bool = False
    orphan: asyncio.Task[None] | None = None  # which outlasts a container that has no keeper
    log_search: asyncio.Future[tuple[str, Report]] | None = None
    timer: asyncio.TimerHandle | None = None
    pause: float = _SHORTEST_PAUSE

    @property
    def record(self) -> str:
        return self.stem + RECORD

    @property
    def is_being_stopped_here(self) -> bool:
        """Whether a stop is under way that no keeper would finish."""
        return bool(self.sweep and self.sweep.kill_at) or (self.orphan is not None and self.grace is not None)

    def grace_by(self, record: Record) -> float | None:
        """The grace of a stop that was asked for here, or else of one in the record."""
        return record.grace if self.grace is None else self.grace


class Supervisor:
    def __init__(self, jobs: str, observer: Observer, nursery_program: bytes, user: str = "") -> None:
        self._jobs = os.path.realpath(jobs)  # as /proc will show it
        self._ledger = Ledger(self._jobs, os.uname().nodename)
        self.origin = Origin.here(self._jobs, self._ledger.name())
        self._observer, self._user = observer, user
        self._loop = asyncio.get_running_loop()
        self._attempts: dict[str, _Attempt] = {}
        self._keepers, self._sweeper = KeeperPool(self._jobs, nursery_program), Sweeper()
        self.cache = CodeCache(self._jobs)
        self._awaited_codes: set[str] = set()
        self._code_problems: dict[str, str] = {}  # why the last delivery of each failed

    @property
    def stopping(self) -> bool:
        """Whether a stop is under way that no keeper would finish."""
        return any(attempt.is_being_stopped_here for attempt in self._attempts.values())

    def foretell(self, launch: Message) -> None:
        """Lets a keeper make ready for a start that is likely to follow."""
        self._keepers.foretell({"launch": launch, "user": self._user})

    def start(self, launch: Message) -> None:
        is_new = launch["key"] not in self._attempts
        attempt = self._attempt(launch["key"])
        attempt.launch = launch
        if is_new:  # if it has a record after all, the keeper's claim settles who runs it
            self._hand_over(attempt, launch)
        else:
            self._step(attempt)

    def adopt(self, key: str, origin: str, search: Search, launch: Message | None = None) -> None:
        """Takes up an attempt. With `launch`, also starts it if it is known never to have started."""
        attempt = self._attempt(key)
        if not attempt.launch and not attempt.was_claimed:  # otherwise we know better
            attempt.origin = Origin.parse(origin)
        attempt.presence, attempt.search, attempt.launch = None, search, launch or attempt.launch
        self._step(attempt)

    def stop(self, key: str, grace: float) -> None:
        attempt = self._attempt(key)
        attempt.grace = grace
        self._step(attempt)

    def code_delivered(self, digest: str, problem: str = "", is_final: bool = False) -> None:
        """Takes the answer to `code_wanted`. After a problem it asks again, or if that is final fails the attempts."""
        self._awaited_codes.discard(digest)
        self._code_problems.pop(digest, None)
        if problem and not is_final:
            self._code_problems[digest] = problem
            return
        for attempt in list(self._attempts.values()):
            if attempt.launch and attempt.launch["code"] == digest:
                if problem:
                    attempt.launch = {**attempt.launch, "code": None, "refusal": problem}
                attempt.pause = _SHORTEST_PAUSE
                self._step(attempt)

    def forward(self, key: str, number: int) -> None:
        """Passes a signal on to the attempt's keeper, and so to its command."""
        with suppress(OSError):
            record = read_record(f"{self._jobs}/{key}{RECORD}")
            if record.owner and not record.ending:
                send(record.owner, number)

    def forget(self, key: str) -> None:
        """Stops watching. A stop that is under way is carried through."""
        attempt = self._attempts.get(key)
        if attempt and not attempt.is_being_stopped_here:
            self._drop(attempt)

    def close(self) -> None:
        for attempt in list(self._attempts.values()):
            self._drop(attempt)
        self._keepers.close()
        self._sweeper.close()

    def _attempt(self, key: str) -> _Attempt:
        if key not in self._attempts:
            self._attempts[key] = _Attempt(key, f"{self._jobs}/{key}")
        return self._attempts[key]

    def _drop(self, attempt: _Attempt) -> None:
        del self._attempts[attempt.key]
        for pending in (attempt.timer, attempt.watch, attempt.log_search, attempt.orphan):
            if pending:
                pending.cancel()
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
            if attempt.presence is None or attempt.pause > _QUIET_RETRIES:
                self._tell(attempt, "unreachable", f"its record or log cannot be used: {error.strerror}")
            self._step_later(attempt)

    def _step_later(self, attempt: _Attempt) -> None:
        if attempt.timer:
            attempt.timer.cancel()
        attempt.timer = self._loop.call_later(attempt.pause, self._step, attempt)
        attempt.pause = min(2 * attempt.pause, _LONGEST_PAUSE)

    def _advance(self, attempt: _Attempt) -> None:
        record = read_record(attempt.record)
        is_signalled = attempt.sweep is not None and attempt.sweep.signalled
        is_from_this_boot = record.boot == self.origin.boot
        if record.ending and not is_signalled:
            self._end(attempt, record)
        elif attempt.is_swept:
            self._conclude(attempt, record, "stopped" if is_signalled or record.grace is not None else "lost")
        elif attempt.sweep:
            self._sweep(attempt, attempt.sweep.owner, record)
        elif record.owner and is_from_this_boot and is_alive(record.owner):
            self._attend(attempt, record.owner, record)
        elif attempt.origin and (reason := attempt.origin.out_of_reach_from(self.origin)):
            self._tell(attempt, "unreachable", reason)
            self._step_later(attempt)  # its result may yet appear, if the folder is shared
        elif record.owner and not is_from_this_boot:
            self._conclude(attempt, record, "lost" if record.grace is None else "stopped")
        elif record.owner or record.damaged:
            self._sweep(attempt, record.owner, record)
        else:
            self._advance_unclaimed(attempt, record)

    def _advance_unclaimed(self, attempt: _Attempt, record: Record) -> None:
        if attempt.is_handed_over and attempt.grace is None:
            self._tell(attempt, "running")
        elif record.grace is not None and not attempt.was_claimed:
            self._conclude(attempt, record, "stopped")
        elif self._may_have_run(attempt, record):
            append_lines(attempt.record, "missing")
            self._advance(attempt)  # a keeper may have got in first
        elif attempt.grace is not None:
            append_lines(attempt.record, f"stop {attempt.grace}")
            self._advance(attempt)
        elif attempt.launch:
            self._hand_over(attempt, attempt.launch)
        else:
            self._tell(attempt, "unstarted")
            self._drop(attempt)

    def _may_have_run(self, attempt: _Attempt, record: Record) -> bool:
        origin = attempt.origin
        if origin and origin.boot != self.origin.boot:
            return True  # its claim may not have reached the disk
        if record.is_given_back:
            return False
        return attempt.was_claimed or (origin is not None and not self._ledger.rules_out(attempt.key, origin.ledger))

    def _hand_over(self, attempt: _Attempt, launch: Message) -> None:
        if launch["code"] and not self.cache.has(launch["code"]):
            self._await_code(attempt, launch["code"])
            return
        try:
            self._keepers.hand_over({"launch": launch, "user": self._user}, partial(self._answered, attempt))
        except OSError as error:
            self._put_off(attempt, error.strerror)
            return
        attempt.is_handed_over, attempt.origin = True, self.origin
        if (ledger := self._ledger.name()) != self.origin.ledger:
            self.origin = self.origin._replace(ledger=ledger)
            self._loop.call_soon(self._observer.origin_changed)
        if attempt.presence and attempt.presence[0] == "queued":
            self._step_later(attempt)  # it counts as running once this keeper has lasted a while
        else:
            self._tell(attempt, "running")

    def _await_code(self, attempt: _Attempt, digest: str) -> None:
        if digest not in self._awaited_codes:
            self._awaited_codes.add(digest)
            self._loop.call_soon(self._observer.code_wanted, digest)
        problem = self._code_problems.get(digest)
        self._tell(
            attempt, "queued", f"its code cannot be delivered yet: {problem}" if problem else "its code is on its way"
        )
        self._step_later(attempt)

    def _answered(self, attempt: _Attempt, answer: Message) -> None:
        attempt.is_handed_over = False
        attempt.was_observed |= answer["kind"] == "gone"
        if self._attempts.get(attempt.key) is not attempt:
            return
        if answer.get("result") and not attempt.sweep:
            ending, exit_code, ended_at, report = answer["result"]
            self._drop(attempt)
            self._observer.ended(attempt.key, ending, exit_code, time.monotonic() - ended_at, report)
            return
        with suppress(OSError):  # the step will meet it again
            record, refusal = read_record(attempt.record), answer.get("reason")
            is_untouched = not (record.owner or record.damaged or record.ending) and attempt.grace is None
            if is_untouched and (refusal or not self._may_have_run(attempt, record)):
                attempt.origin, attempt.was_claimed = None, False
                self._put_off(attempt, refusal or "no keeper could be started")
                return
        self._step(attempt)

    def _put_off(self, attempt: _Attempt, reason: str | None) -> None:
        self._tell(attempt, "queued", f"its host cannot start it yet: {reason}")
        self._step_later(attempt)

    def _attend(self, attempt: _Attempt, owner: Identity, record: Record) -> None:
        """Waits for a living owner to end, and sees to it that a stop is carried out."""
        attempt.origin, attempt.was_claimed, attempt.was_observed = None, True, True
        if attempt.grace is not None and (record.grace is None or attempt.grace < record.grace):
            try:
                append_lines(attempt.record, f"stop {attempt.grace}")
            except OSError:
                # A job is stopped even if that cannot be written down: it may be what fills the disk. A keeper gets
                # the SIGTERM too, so that it takes no result of the job's for its own.
                self._sweep(attempt, None if record.has_keeper else owner, record, known=owner)
                return
        is_stopping = attempt.grace is not None or record.grace is not None
        if record.has_keeper and (is_stopping or not (attempt.is_handed_over or attempt.watch)):
            send(owner, ATTENTION, signal.SIGCONT)
        if (record := read_record(attempt.record)).ending:  # then the keeper may have gone on to another attempt
            self._end(attempt, record)
        elif is_stopping and not record.has_keeper:
            self._sweep(attempt, owner, record)
        else:
            if not attempt.is_handed_over and not attempt.watch:
                attempt.watch = Watch(owner, partial(self._owner_ended, attempt))
            self._tell(attempt, "running")

    def _owner_ended(self, attempt: _Attempt) -> None:
        attempt.watch = None
        self._step(attempt)

    def _sweep(self, attempt: _Attempt, owner: Identity | None, record: Record, known: Identity | None = None) -> None:
        """Waits until none of the attempt's processes is left, and ends them if a stop was asked for."""
        grace = attempt.grace_by(record)
        paths = (attempt.record, attempt.stem + LOG)
        sweep = attempt.sweep or Sweep(owner, paths, attempt.was_observed, partial(self._swept, attempt))
        if known:
            sweep.known.add(known)
        kill_at = None if grace is None else self._loop.time() + grace
        if not attempt.sweep or (kill_at and (not sweep.kill_at or kill_at < sweep.kill_at)):
            attempt.sweep, sweep.kill_at = sweep, kill_at
            self._sweeper.add(sweep)
        self._tell(attempt, "running")

    def _swept(self, attempt: _Attempt) -> None:
        attempt.is_swept = True
        self._step(attempt)

    def _conclude(self, attempt: _Attempt, record: Record, ending: str) -> None:
        """Ends an attempt that has no process left, and no owner that could have said so."""
        if record.container:
            attempt.orphan = attempt.orphan or self._outlast_container(attempt, record)
            if not attempt.orphan.done():
                return
            attempt.orphan.result()
            ending = ending if attempt.grace is None else "stopped"
        remove_outputs(record.outputs_path or attempt.stem + OUTPUTS)
        lines = [ending]
        if ending == "lost" and not record.owner:
            lines.insert(0, report_line({"detail": "its record was deleted, or did not reach the disk"}))
        append_lines(attempt.record, *lines)
        self._end(attempt, read_record(attempt.record))

    def _outlast_container(self, attempt: _Attempt, record: Record) -> asyncio.Task[None]:
        from .orphan import outlast

        assert record.container
        grace, tell = partial(attempt.grace_by, record), partial(self._tell, attempt)
        task = self._loop.create_task(outlast(record.container, grace, tell))
        task.add_done_callback(lambda _: self._step(attempt))
        return task

    def _end(self, attempt: _Attempt, record: Record) -> None:
        ending, report = record.ending, record.report
        if ending == "exited" and attempt.search and not is_answered(attempt.search, report):
            if not attempt.log_search:
                log = attempt.stem + LOG
                attempt.log_search = self._loop.run_in_executor(None, search_log, attempt.search, report, log)
                attempt.log_search.add_done_callback(lambda _: self._step(attempt))
            if not attempt.log_search.done():
                return
            search, attempt.log_search = attempt.log_search, None
            ending, report = search.result()
        age = age_of(attempt.record)
        self._drop(attempt)
        self._loop.call_soon(self._observer.ended, attempt.key, ending, record.exit_code, age, report)

    def _tell(self, attempt: _Attempt, presence: str, detail: str = "") -> None:
        if attempt.presence != (presence, detail):
            attempt.presence = (presence, detail)
            self._loop.call_soon(self._observer.seen, attempt.key, presence, detail)
