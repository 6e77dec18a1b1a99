"""The far end of an SSH stream: a supervisor that is driven through standard input and output.

It remembers nothing that matters. Each `follow` message says all that the daemon wants of one attempt, and how much
of its log the daemon has, so a message may be repeated, or sent to this server's successor.
"""

from __future__ import annotations

import asyncio
import base64
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from .cache import Delivery
from .environment import GIVEN_DESCRIPTOR_LIMIT, limit_descriptors, restore_locale
from .folders import matching_files
from .logfile import rest_without_room
from .messages import decode, encode, unpack_search
from .record import DAY, LOG, RECORD, read_record, remove_old_claims
from .runtime import problem_of_runtime
from .supervisor import Supervisor

if TYPE_CHECKING:
    from collections.abc import Callable

    from .messages import Message
    from .record import Report

_CHUNK = 48 * 1024
_LOG_PAUSE = 0.25
_ORPHAN_GRACE = 10.0


@dataclass
class _Followed:
    offset: int  # of the first byte of the log that the daemon lacks
    is_cramped: bool  # the daemon's disk has room only for the log's end
    end: Message | None = None
    ended_at: float = 0.0
    size: int | None = None  # of the log at the end: a background child may write on for ever


class _Server:
    def __init__(self, jobs: str, nursery_program: bytes) -> None:
        self._jobs, self._home = jobs, os.path.expanduser("~")
        self._loop = asyncio.get_running_loop()
        self._supervisor = Supervisor(jobs, self, nursery_program)
        self._followed: dict[str, _Followed] = {}
        self._behind: dict[str, None] = {}  # keys whose logs may hold news, in the order of their turns
        self._log_timer: asyncio.TimerHandle | None = None
        self._received, self._unsent = bytearray(), bytearray()
        self._hung_up = asyncio.Event()
        self._deliveries: dict[str, Delivery | str] = {}  # by digest; a text says why the rest of one is dropped
        self._tidier = ThreadPoolExecutor(1)  # one, so that the newest list of codes is written last

    async def serve(self) -> None:
        os.set_blocking(1, False)
        self._loop.add_reader(0, self._read)
        self.origin_changed()
        self._age()
        await self._hung_up.wait()
        while self._supervisor.stopping:
            await asyncio.sleep(_LOG_PAUSE)
        self._supervisor.close()
        for delivery in self._deliveries.values():
            if isinstance(delivery, Delivery):
                delivery.close()
        self._tidier.shutdown()

    def _age(self) -> None:
        self._loop.run_in_executor(None, remove_old_claims, self._jobs)
        self._loop.call_later(DAY, self._age)

    def _hang_up(self) -> None:
        self._loop.remove_reader(0)
        self._loop.remove_writer(1)
        self._followed.clear()
        self._hung_up.set()

    def _read(self) -> None:
        try:
            data = os.read(0, 65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._hang_up()
        *lines, self._received = (self._received + data).split(b"\n")
        for line in lines:
            if message := decode(bytes(line)):
                self._obey(message)

    def _obey(self, message: Message) -> None:
        if message["kind"] == "follow":
            self._follow(message)
        elif message["kind"] == "forget":
            self._forget(message["key"])
        elif message["kind"] == "look":
            self._answer(message, partial(self._look, message["globs"]))
        elif message["kind"] == "check_runtime":
            self._answer(message, partial(problem_of_runtime, message["command"], ""))
        elif message["kind"] == "keep_code":
            self._tidier.submit(self._supervisor.cache.keep_only, message["daemon"], message["digests"])
        elif message["kind"] == "code":
            self._receive_code(message["digest"], base64.b64decode(message["data"]))
            self._send("pong")  # since a ping would wait behind the rest
        elif message["kind"] == "no_code":
            self._supervisor.code_delivered(message["digest"], message["problem"], message["is_final"])
        elif message["kind"] == "ping":
            self._send("pong")

    def _answer(self, question: Message, work: Callable[[], object]) -> None:
        found = self._loop.run_in_executor(None, work)
        found.add_done_callback(lambda _: self._send("answer", number=question["number"], answer=found.result()))

    def _receive_code(self, digest: str, piece: bytes) -> None:
        """Takes the next piece of an archive. An empty one is its end."""
        delivery = self._deliveries.pop(digest, None)
        try:
            delivery = delivery or Delivery(self._supervisor.cache, digest)
            if isinstance(delivery, Delivery):
                delivery.file.write(piece) if piece else delivery.complete()
        except OSError as error:
            if isinstance(delivery, Delivery):
                delivery.close()
            delivery = f"this host cannot store it: {error.strerror}"
        if piece:
            self._deliveries[digest] = delivery
        else:
            self._supervisor.code_delivered(digest, delivery if isinstance(delivery, str) else "")

    def _follow(self, message: Message) -> None:
        key = message["key"]
        self._followed[key] = _Followed(message["offset"], message["cramped"])
        launch = message["launch"] and {**message["launch"], "folder": self._home}
        if message["origin"] is not None:
            self._supervisor.adopt(key, message["origin"], unpack_search(message["search"]), launch)
        elif launch:
            self._supervisor.start(launch)
        if message["grace"] is not None:
            self._supervisor.stop(key, message["grace"])
        if self._log_timer is None:
            self._log_timer = self._loop.call_later(_LOG_PAUSE, self._check_logs)

    def _forget(self, key: str) -> None:
        self._followed.pop(key, None)
        with suppress(OSError):
            record = read_record(f"{self._jobs}/{key}{RECORD}")
            if not record.owner and not record.ending:
                self._supervisor.stop(key, _ORPHAN_GRACE)  # a start may still be on its way over an older stream
            os.unlink(f"{self._jobs}/{key}{LOG}")
        self._supervisor.forget(key)
        self._send("forgotten", key=key)

    def _look(self, globs: list[tuple[str, str, bool]]) -> list[dict[str, tuple[int, int, int, int]]]:
        return [
            matching_files(pattern, self._home, workdir, self._home, folders) for pattern, workdir, folders in globs
        ]

    def origin_changed(self) -> None:
        self._send("hello", origin=str(self._supervisor.origin))

    def code_wanted(self, digest: str) -> None:
        self._send("code_wanted", digest=digest)

    def seen(self, key: str, presence: str, detail: str) -> None:
        self._send("seen", key=key, presence=presence, detail=detail)

    def ended(self, key: str, ending: str, exit_code: int | None, age: float, report: Report) -> None:
        if followed := self._followed.get(key):
            followed.end = {"ending": ending, "exit_code": exit_code, "report": report}
            followed.ended_at = self._loop.time() - age
            self._behind[key] = None
            self._write()

    def _check_logs(self) -> None:
        self._log_timer = self._loop.call_later(_LOG_PAUSE, self._check_logs) if self._followed else None
        self._behind.update(dict.fromkeys(self._followed))
        self._write()

    def _send(self, kind: str, **fields: object) -> None:
        self._unsent += encode(kind, **fields)
        self._write()

    def _write(self) -> None:
        """Logs are read only as fast as the stream takes them, a chunk of each in turn."""
        if self._hung_up.is_set():
            return
        while self._behind and len(self._unsent) < _CHUNK:
            key = next(iter(self._behind))
            del self._behind[key]
            if key in self._followed:
                with suppress(OSError):  # tried again at the next check
                    self._queue_news(key, self._followed[key])
        try:
            if self._unsent:
                del self._unsent[: os.write(1, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._hang_up()
            return
        if self._unsent or self._behind:
            self._loop.add_writer(1, self._write)
        else:
            self._loop.remove_writer(1)

    def _queue_news(self, key: str, followed: _Followed) -> None:
        path = f"{self._jobs}/{key}{LOG}"
        try:
            size = os.stat(path).st_size
        except FileNotFoundError:
            size = followed.offset
        if size < followed.offset:  # truncated, as a job that release 1.0.0 started can do
            followed.offset, followed.size = 0, None
            self._unsent += encode("truncated", key=key)
        if followed.end:
            size = followed.size = size if followed.size is None else min(size, followed.size)
        if followed.offset < size and followed.is_cramped:
            if not followed.end:
                return
            with open(path, "rb") as log:
                rest = rest_without_room(log.fileno(), followed.offset, size)
            data, whole = base64.b64encode(rest).decode(), size - followed.offset
            self._unsent += encode("rest", key=key, offset=followed.offset, data=data, stands_for=whole)
            followed.offset = size = followed.offset + len(rest)
        if followed.offset < size:
            with open(path, "rb") as log:
                chunk = os.pread(log.fileno(), min(_CHUNK, size - followed.offset), followed.offset)
            self._unsent += encode("log", key=key, offset=followed.offset, data=base64.b64encode(chunk).decode())
            followed.offset += len(chunk)
            self._behind[key] = None
        elif followed.end:
            age = self._loop.time() - followed.ended_at
            self._unsent += encode("ended", key=key, age=age, size=size, **followed.end)
            del self._followed[key]


async def _serve(nursery_program: bytes) -> None:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    # Apart from `wloadctl`, which may be the home of a daemon that runs on this host.
    jobs = f"{state}/wloadctl-agent"
    with suppress(OSError):  # a start will say what is wrong
        os.makedirs(jobs, 0o700, exist_ok=True)
    await _Server(jobs, nursery_program).serve()


def main(nursery_program: bytes) -> None:
    restore_locale()
    with suppress(ValueError, OSError):
        limit_descriptors(max(GIVEN_DESCRIPTOR_LIMIT, 8192))
    asyncio.run(_serve(nursery_program))
