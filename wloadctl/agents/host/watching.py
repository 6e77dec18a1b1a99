"""Follows the processes of an attempt that none of this supervisor's keepers answers for, until they are gone.

A `Watch` waits for an owner that another supervisor started. A `Sweep` is for an attempt that has lost its keeper or
its record, or whose owner is the shell wrapper of release 1.0.0: it finds all the attempt's processes, and signals them
if it is being stopped. A process is an attempt's if it is in the owner's session, carries the attempt's marker in its
environment, has the attempt's log for its output, or descends from one that does. Once found it stays known, whatever
it sheds later. One that has shed all of these before the first scan is overlooked.
"""

from __future__ import annotations

import asyncio
import os
import signal
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .processes import Identity, Process, all_living, is_alive, send, traces

if TYPE_CHECKING:
    from collections.abc import Callable

_SHORTEST_PAUSE = 0.005
_LONGEST_PAUSE = 1.0  # between scans
_LONGEST_POLL = 0.5  # between looks at one process
_WRAPPER_GRACE = 2.0  # the wrapper outlasts the others by this much, to write down how the command ended


class Watch:
    """Says when a process has ended.

    It waits on a pidfd. Where there is none to be had (conda's Python, Linux before 5.3, no descriptors), it polls.
    """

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
            self._timer = self._loop.call_later(pause, self._check, min(2 * pause, _LONGEST_POLL))


@dataclass(eq=False)
class Sweep:
    owner: Identity | None  # None if the record does not say
    paths: tuple[str, ...]  # the record and the log
    owns_session: bool  # false if the owner went unobserved: its pid may have named a stranger's session since
    finished: Callable[[], None]
    kill_at: float | None = None  # on the loop's clock; None only waits
    signalled: bool = False
    known: set[Identity] = field(default_factory=set)
    empty_scans: int = 0

    @property
    def began(self) -> int:
        return self.owner.started if self.owner else 0

    @property
    def session(self) -> int:
        return self.owner.pid if self.owner else -1


class _Scan:
    def __init__(self, since: int, earlier: dict[Identity, frozenset[str]]) -> None:
        self.processes: dict[Identity, Process] = {}
        self.traces: dict[Identity, frozenset[str]] = {}
        self._children: dict[int, list[Process]] = defaultdict(list)
        self._sessions: dict[int, list[Process]] = defaultdict(list)
        self._traced: dict[str, list[Process]] = defaultdict(list)
        everyone = all_living()
        parents = {process.identity.pid: process.parent for process in everyone}
        ours = [os.getpid()]  # and our ancestors, such as Slurm's, which writes to the job's log too
        while ours[-1] in parents:
            ours.append(parents.pop(ours[-1]))
        for process in everyone:
            identity = process.identity
            if identity.started < since or identity.pid in ours:
                continue
            self.processes[identity] = process
            self.traces[identity] = earlier.get(identity) or traces(identity.pid)
            self._children[process.parent].append(process)
            self._sessions[process.session].append(process)
            for path in self.traces[identity]:
                self._traced[path].append(process)

    def members(self, sweep: Sweep) -> list[Process]:
        pending = [
            self.processes[identity]
            for identity in (sweep.owner, *sweep.known)
            if identity and identity in self.processes
        ]
        pending += [p for path in sweep.paths for p in self._traced[path] if p.identity.started >= sweep.began]
        if sweep.owns_session or any(process.session == sweep.session for process in pending):
            pending += self._sessions[sweep.session]
        found = {}
        while pending:
            process = pending.pop()
            if process.identity not in found:
                found[process.identity] = process
                pending += self._children[process.identity.pid]
        # Oldest first, so that a script is signalled before its child is, and does not go on to its next line.
        return sorted(found.values(), key=lambda process: (process.identity.started, process.identity.pid))


class Sweeper:
    """Carries out sweeps. One scan of /proc serves all that are in progress."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._sweeps: set[Sweep] = set()
        self._traces: dict[Identity, frozenset[str]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._pause = _SHORTEST_PAUSE

    def add(self, sweep: Sweep) -> None:
        """Takes up a sweep, or takes note that its time to kill has changed."""
        self._sweeps.add(sweep)
        self._pause = _SHORTEST_PAUSE
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(0, self._turn)

    def discard(self, sweep: Sweep) -> None:
        self._sweeps.discard(sweep)

    def close(self) -> None:
        self._sweeps.clear()
        if self._timer:
            self._timer.cancel()

    def _turn(self) -> None:
        began, self._timer = self._loop.time(), None
        if self._sweeps:
            with suppress(OSError):  # a scan that fails proves nothing, and the next may work
                self._sweep_all(began)
        if not self._sweeps:
            self._traces = {}
        elif self._timer is None:
            now = self._loop.time()
            kills = [sweep.kill_at - now for sweep in self._sweeps if sweep.kill_at and sweep.kill_at > began]
            # On a crowded host, scanning must leave the loop most of its time.
            self._timer = self._loop.call_later(max(min([self._pause, *kills]), 2 * (now - began)), self._turn)
            self._pause = min(1.5 * self._pause, _LONGEST_PAUSE)

    def _sweep_all(self, now: float) -> None:
        scan = _Scan(min(sweep.began for sweep in self._sweeps), self._traces)
        self._traces = scan.traces
        for sweep in list(self._sweeps):
            members = scan.members(sweep)
            _signal(sweep, members, now)
            known = {process.identity for process in members}
            if known != sweep.known and (sweep.kill_at or not known):
                self._pause = min(self._pause, 10 * _SHORTEST_PAUSE if known else _SHORTEST_PAUSE)
            sweep.known = known
            sweep.owns_session = any(process.session == sweep.session for process in members)
            # One scan can miss a process that forks and exits while it is under way.
            sweep.empty_scans = 0 if members else sweep.empty_scans + 1
            if sweep.empty_scans == 2:
                self._sweeps.discard(sweep)
                self._loop.call_soon(sweep.finished)


def _signal(sweep: Sweep, members: list[Process], now: float) -> None:
    if sweep.kill_at is None:
        return
    first_round = not sweep.signalled
    job_pids = {process.identity.pid for process in members} - {sweep.session}
    for process in members:
        if process.identity == sweep.owner:
            send(process.identity, signal.SIGKILL if now >= sweep.kill_at + _WRAPPER_GRACE else signal.SIGCONT)
            continue
        if process.parent == sweep.session and process.before_exec and now < sweep.kill_at:
            continue  # it still has the wrapper's trap, which would swallow the signal
        if now >= sweep.kill_at and not first_round:
            _kill(sweep, process)
        # What a signalled process starts afterwards is its cleaning up, and has the rest of the grace.
        elif first_round or (process.identity not in sweep.known and process.parent not in job_pids):
            send(process.identity, signal.SIGTERM, signal.SIGCONT)
        sweep.signalled = True


def _kill(sweep: Sweep, process: Process) -> None:
    """Kills a process, with its whole group if the owner is not in that, so that it cannot escape by forking."""
    with suppress(OSError):
        if process.session == sweep.session and (group := os.getpgid(process.identity.pid)) != sweep.session:
            os.killpg(group, signal.SIGKILL)
    send(process.identity, signal.SIGKILL)
