"""The far end of an SSH stream: a supervisor that is driven through standard input and output.

It remembers nothing that matters. Each `follow` message says all that the daemon wants of one attempt, and how much
of its log the daemon has, so a message may be repeated, or sent to this server's successor.
"""

from __future__ import annotations

import asyncio
import base64
import os
import resource
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .ageing import DAY, remove_old_claims
from .folders import matching_files
from .messages import decode, encode, unpack_launch
from .record import LOG, RECORD, read_record
from .supervisor import Supervisor

if TYPE_CHECKING:
    from .messages import Message

_CHUNK = 48 * 1024
_LOG_PAUSE = 0.25
_ORPHAN_GRACE = 10.0


@dataclass
class _Followed:
    offset: int  # of the first byte of the log that the daemon lacks
    ending: tuple[str, int | None] | None = None
    ended_at: float = 0.0
    size: int | None = None  # of the log at the end: a background child may write on for ever


class _Server:
    def __init__(self, jobs: str) -> None:
        self._jobs, self._home = jobs, os.path.expanduser("~")
        self._loop = asyncio.get_running_loop()
        self._supervisor = Supervisor(jobs, self._seen, self._ended)
        self._followed: dict[str, _Followed] = {}
        self._behind: dict[str, None] = {}  # keys whose logs may hold news, in the order of their turns
        self._log_timer: asyncio.TimerHandle | None = None
        self._received, self._unsent = bytearray(), bytearray()
        self._hung_up = asyncio.Event()

    async def serve(self) -> None:
        os.set_blocking(1, False)
        self._loop.add_reader(0, self._read)
        self._send("hello", origin=str(self._supervisor.origin))
        self._age()
        await self._hung_up.wait()
        while self._supervisor.stopping:
            await asyncio.sleep(_LOG_PAUSE)
        self._supervisor.close()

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
            found = self._loop.run_in_executor(None, self._look, message["globs"])
            found.add_done_callback(lambda _: self._send("looked", number=message["number"], files=found.result()))
        elif message["kind"] == "ping":
            self._send("pong")

    def _follow(self, message: Message) -> None:
        key = message["key"]
        self._followed[key] = _Followed(message["offset"])
        launch = message["launch"] and unpack_launch(message["launch"], self._home)
        if message["origin"] is not None:
            self._supervisor.adopt(key, message["origin"], launch)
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
            if not record.wrapper and not record.ending:
                self._supervisor.stop(key, _ORPHAN_GRACE)  # a start may still be on its way over an older stream
            os.unlink(f"{self._jobs}/{key}{LOG}")
        self._supervisor.forget(key)
        self._send("forgotten", key=key)

    def _look(self, globs: list[list[str]]) -> list[dict[str, tuple[int, int, int, int]]]:
        return [matching_files(pattern, self._home, workdir, self._home) for pattern, workdir in globs]

    def _seen(self, key: str, presence: str, detail: str) -> None:
        self._send("seen", key=key, presence=presence, detail=detail)

    def _ended(self, key: str, ending: str, exit_code: int | None, age: float) -> None:
        if followed := self._followed.get(key):
            followed.ending, followed.ended_at = (ending, exit_code), self._loop.time() - age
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
        if size < followed.offset:  # the job truncated it, as `> /dev/stdout` does
            followed.offset, followed.size = 0, None
            self._unsent += encode("truncated", key=key)
        if followed.ending:
            size = followed.size = size if followed.size is None else min(size, followed.size)
        if followed.offset < size:
            with open(path, "rb") as log:
                chunk = os.pread(log.fileno(), min(_CHUNK, size - followed.offset), followed.offset)
            self._unsent += encode("log", key=key, offset=followed.offset, data=base64.b64encode(chunk).decode())
            followed.offset += len(chunk)
            self._behind[key] = None
        elif followed.ending:
            (ending, exit_code), age = followed.ending, self._loop.time() - followed.ended_at
            self._unsent += encode("ended", key=key, ending=ending, exit_code=exit_code, age=age, size=size)
            del self._followed[key]


async def _serve() -> None:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    # Apart from `wloadctl`, which may be the home of a daemon that runs on this host.
    jobs = f"{state}/wloadctl-agent"
    with suppress(OSError):  # a start will say what is wrong
        os.makedirs(jobs, 0o700, exist_ok=True)
    await _Server(jobs).serve()


def main() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    asyncio.run(_serve())
