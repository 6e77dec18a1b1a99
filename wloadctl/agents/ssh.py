"""Runs attempts on another host, by driving the same supervisor there that the local agent uses here.

The agent holds what is wanted of each attempt, and says all of it again on every new stream. So a broken link
loses nothing, and the claim on the host makes the repetition harmless.
"""

import asyncio
import base64
import itertools
import os
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wloadctl.agents.host.logfile import ALLOWANCE, has_room
from wloadctl.agents.host.messages import pack_for_another_host, pack_search
from wloadctl.agents.interface import (
    NO_SEARCH,
    Glob,
    Launch,
    Listener,
    Matches,
    Presence,
    Runtime,
    Search,
    WriteCode,
    log_path,
)
from wloadctl.agents.link import Link
from wloadctl.agents.results import result_of
from wloadctl.agents.supplier import Undelivered, name_of_daemon
from wloadctl.errors import Refusal

_LOOK_TIMEOUT, _RUNTIME_TIMEOUT = 20.0, 70.0
_CHUNK = 48 << 10  # of an archive
_REFETCH_PAUSE = 2.0


@dataclass(slots=True)
class _Wanted:
    launch: Launch | None = None
    search: Search = NO_SEARCH
    origin: str | None = None  # where it may have been started; None while no host has heard of it
    grace: float | None = None
    forgotten: bool = False
    is_cramped: bool = False  # the disk here has no room for more of the log
    refetch: asyncio.TimerHandle | None = None  # set while a piece of the log is missing here


class SshAgent:
    def __init__(
        self, name: str, jobs: Path, listener: Listener, write_code: WriteCode, host: str, options: Sequence[str]
    ) -> None:
        self._name, self._jobs, self._listener = name, jobs, listener
        self._loop = asyncio.get_running_loop()
        self._link = Link(host, options, self._received, self._broken)
        self._origin: str | None = None  # set while the link is up
        self._trouble: str | None = None  # set while it is known to be down
        self._wanted: dict[str, _Wanted] = {}
        self._questions: dict[int, asyncio.Future[Any]] = {}
        self._question_numbers = itertools.count()
        self._write_code = write_code
        self._deliveries: set[asyncio.Task[None]] = set()  # of code, on the present stream

    def connect(self) -> None:
        self._link.open()
        if self._origin is not None:
            self._loop.call_soon(self._listener.agent_up, self._name, self._origin)
        elif self._trouble is not None:
            self._loop.call_soon(self._listener.agent_down, self._name, self._trouble)

    def start(self, launch: Launch) -> None:
        wanted = self._want(launch.key)
        wanted.launch, wanted.search = launch, launch.search
        self._ask(launch.key, wanted)

    def adopt(self, key: str, origin: str, search: Search = NO_SEARCH) -> None:
        wanted = self._want(key)
        wanted.origin, wanted.search, wanted.forgotten = origin, search, False
        self._ask(key, wanted)

    def stop(self, key: str, grace: float) -> None:
        wanted = self._want(key)
        wanted.grace = grace
        self._ask(key, wanted)

    def forget(self, key: str) -> None:
        wanted = self._want(key)
        wanted.launch, wanted.forgotten = None, True
        self._ask(key, wanted)

    async def list_files(self, globs: Sequence[Glob]) -> list[Matches] | None:
        asked = [(glob.pattern, glob.workdir, glob.with_folders) for glob in globs]
        found = await self._question("look", _LOOK_TIMEOUT, globs=asked)
        return None if found is None else [{path: tuple(each[path]) for path in each} for each in found]

    def keep_code(self, digests: Collection[str]) -> None:
        self._link.send("keep_code", daemon=name_of_daemon(self._jobs), digests=sorted(digests))

    async def check_runtime(self, runtime: Runtime) -> str | None:
        problem = await self._question("check_runtime", _RUNTIME_TIMEOUT, command=runtime.command)
        return "the host does not answer" if problem is None else problem or None

    async def close(self) -> None:
        self._wanted.clear()
        self._origin = None
        self._abandon_stream()
        await self._link.close()

    async def _question(self, kind: str, patience: float, **fields: object) -> Any:
        """Returns the host's answer, or None if it gives none."""
        if self._origin is None:
            return None
        number = next(self._question_numbers)
        self._questions[number] = self._loop.create_future()
        self._link.send(kind, number=number, **fields)
        try:
            return await asyncio.wait_for(self._questions[number], patience)
        except TimeoutError:
            return None
        finally:
            del self._questions[number]

    async def _deliver(self, digest: str) -> None:
        """Sends a code's archive piece by piece, so that other messages pass meanwhile."""
        try:
            self._jobs.mkdir(0o700, exist_ok=True)
            with tempfile.TemporaryFile(dir=self._jobs) as archive:
                await asyncio.to_thread(self._write_code, digest, archive)
                archive.seek(0)
                while piece := archive.read(_CHUNK):
                    self._link.send("code", digest=digest, data=base64.b64encode(piece).decode())
                    await self._link.drain()
                    await asyncio.sleep(0)
            self._link.send("code", digest=digest, data="")
        except (OSError, Refusal) as error:
            self._link.send("no_code", digest=digest, **Undelivered.after(error)._asdict())

    def _want(self, key: str) -> _Wanted:
        return self._wanted.setdefault(key, _Wanted())

    def _ask(self, key: str, wanted: _Wanted) -> None:
        self._link.open()
        if wanted.refetch:
            wanted.refetch.cancel()
            wanted.refetch = None
        if self._origin is None:
            if self._trouble is not None and not wanted.forgotten:
                self._loop.call_soon(self._listener.attempt_seen, key, Presence.UNREACHABLE, self._trouble)
            return
        if wanted.grace is not None or not wanted.forgotten:
            launch = pack_for_another_host(wanted.launch) if wanted.launch and wanted.grace is None else None
            self._link.send(
                "follow",
                key=key,
                launch=launch,
                search=pack_search(wanted.search),
                origin=wanted.origin,
                grace=wanted.grace,
                offset=self._log_size(key),
                cramped=wanted.is_cramped,
            )
            if wanted.origin is None:
                wanted.origin = self._origin
        if wanted.forgotten:
            self._link.send("forget", key=key)

    def _broken(self, reason: str) -> None:
        first, changed = self._trouble is None, self._trouble != reason
        self._origin, self._trouble = None, reason
        self._abandon_stream()
        if changed:
            self._loop.call_soon(self._listener.agent_down, self._name, reason)
        if first:
            for key, wanted in self._wanted.items():
                self._ask(key, wanted)

    def _abandon_stream(self) -> None:
        for delivery in self._deliveries:
            delivery.cancel()
        for question in self._questions.values():
            if not question.done():
                question.set_result(None)

    def _received(self, message: dict[str, Any]) -> None:
        if message["kind"] == "hello":
            self._greet(message["origin"])
        elif message["kind"] == "answer":
            if (question := self._questions.get(message["number"])) and not question.done():
                question.set_result(message["answer"])
        elif message["kind"] == "code_wanted":
            self._deliveries.add(task := asyncio.create_task(self._deliver(message["digest"])))
            task.add_done_callback(self._deliveries.discard)
        elif wanted := self._wanted.get(message.get("key", "")):
            if not wanted.forgotten:
                self._take_news(message["key"], wanted, message)
            elif message["kind"] == "forgotten":
                del self._wanted[message["key"]]

    def _greet(self, origin: str) -> None:
        was_down = self._trouble is not None
        self._origin, self._trouble = origin, None
        self._loop.call_soon(self._listener.agent_up, self._name, origin)
        for key, wanted in self._wanted.items():
            if was_down and wanted.origin is None:
                wanted.origin = origin  # it was called unreachable, and an adoption is always answered
            self._ask(key, wanted)

    def _take_news(self, key: str, wanted: _Wanted, message: dict[str, Any]) -> None:
        if message["kind"] == "seen":
            presence = Presence(message["presence"])
            if presence is Presence.UNSTARTED:
                if wanted.launch or wanted.grace is not None:
                    return  # overtaken by a later call
                del self._wanted[key]
            self._loop.call_soon(self._listener.attempt_seen, key, presence, message["detail"])
        elif not wanted.refetch:
            try:
                whole = self._keep_log(key, wanted, message)
            except OSError:
                whole = False
            if not whole:
                wanted.refetch = self._loop.call_later(_REFETCH_PAUSE, self._refetch, key, wanted)
            elif message["kind"] == "ended":
                del self._wanted[key]
                result = result_of(message["ending"], message["exit_code"], message["age"], message["report"])
                self._loop.call_soon(self._listener.attempt_ended, key, result)

    def _refetch(self, key: str, wanted: _Wanted) -> None:
        if self._wanted.get(key) is wanted:
            self._ask(key, wanted)

    def _keep_log(self, key: str, wanted: _Wanted, message: dict[str, Any]) -> bool:
        """Applies a message to the copy of the log. False if it has to be asked for again."""
        path = log_path(self._jobs, key)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            size = os.fstat(descriptor).st_size
            if message["kind"] == "truncated":
                os.ftruncate(descriptor, 0)
            elif message["kind"] in ("log", "rest"):
                chunk = base64.b64decode(message["data"])
                growth = message.get("stands_for", len(chunk))
                fits = message["offset"] + growth <= ALLOWANCE or has_room(descriptor, growth)
                wanted.is_cramped = not fits
                if fits == (message["kind"] == "rest"):  # the room is not what the host took it to be
                    return False
                return bool(message["offset"] <= size and os.pwrite(descriptor, chunk, message["offset"]) == len(chunk))
            return bool(size >= message.get("size", 0))
        finally:
            os.close(descriptor)

    def _log_size(self, key: str) -> int:
        try:
            return log_path(self._jobs, key).stat().st_size
        except OSError:
            return 0
