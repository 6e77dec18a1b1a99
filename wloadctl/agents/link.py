"""One long-lived stream to a host through the system's OpenSSH, opened again whenever it breaks."""

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from wloadctl.agents.bundle import PYTHON, program
from wloadctl.agents.host.messages import decode, encode

# ssh keeps the first value that it is given for a setting: an agent's options come between these two lists.
_FIXED = ("BatchMode=yes", "RemoteCommand=none", "ClearAllForwardings=yes")
_DEFAULTS = (
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=2",
    "ServerAliveCountMax=4",
    "ControlPath=none",  # a shared connection would have its master's keep-alives, not these
)
# It asks for the program first, so that a start-up file which reads its input cannot eat any of it.
_READY = "wloadctl-ready"
_LOADER = f'import sys; print("{_READY}", flush=True); pipe = sys.stdin.buffer; exec(pipe.read(int(pipe.readline())))'

_BUFFER = 1 << 20
_LONGEST_LINE = 256 << 20
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0
_LOGIN_PATIENCE = 60.0
_PING_PAUSE = 5.0
_UNANSWERED_PINGS = 3


class Link:
    """Calls `received` with each message, of which a stream's first is `hello`, and `broken` with each failure."""

    def __init__(
        self,
        host: str,
        options: Sequence[str],
        received: Callable[[dict[str, Any]], None],
        broken: Callable[[str], None],
    ) -> None:
        fixed, defaults = ([f"-o{setting}" for setting in settings] for settings in (_FIXED, _DEFAULTS))
        self._command = ["ssh", *fixed, *options, *defaults, "-T", "--", host, f"exec {PYTHON} -c '{_LOADER}'"]
        self._received, self._broken = received, broken
        self._task: asyncio.Task[None] | None = None
        self._input: asyncio.StreamWriter | None = None
        self._pings = 0  # sent since anything was heard
        self._complaint = ""
        self._closed = False

    def open(self) -> None:
        if self._task is None and not self._closed:
            self._task = asyncio.create_task(self._keep_open())

    def send(self, kind: str, **fields: object) -> None:
        if self._input and not self._input.is_closing():
            self._input.write(encode(kind, **fields))

    async def drain(self) -> None:
        """Waits until the stream has room for more."""
        if self._input:
            with suppress(ConnectionError):  # `broken` will tell
                await self._input.drain()

    async def close(self) -> None:
        self._closed = True
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _keep_open(self) -> None:
        loop, pause = asyncio.get_running_loop(), _SHORTEST_PAUSE
        while True:
            began = loop.time()
            try:
                reason = await self._run_ssh()
            except (OSError, ValueError, RuntimeError) as error:
                reason = f"ssh cannot be run: {error}"
            loop.call_soon(self._broken, reason)
            if loop.time() - began > _LONGEST_PAUSE:
                pause = _SHORTEST_PAUSE
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _run_ssh(self) -> str:
        """Lasts as long as one stream does, and says why it ended."""
        pipe = asyncio.subprocess.PIPE
        ssh = await asyncio.create_subprocess_exec(
            *self._command, stdin=pipe, stdout=pipe, stderr=pipe, limit=_BUFFER, start_new_session=True
        )
        assert ssh.stdin and ssh.stdout and ssh.stderr
        self._complaint, self._pings = "", 0
        listening = asyncio.create_task(self._listen(ssh.stdout, ssh.stdin))
        complaining = asyncio.create_task(self._note_complaints(ssh.stderr))
        pinging = asyncio.create_task(self._ping())
        try:
            await asyncio.wait([listening, pinging], return_when=asyncio.FIRST_COMPLETED)
        finally:
            silent, self._input = pinging.done(), None
            pinging.cancel()
            listening.cancel()
            ssh.stdin.close()
            draining = asyncio.create_task(_discard(ssh.stdout, after=listening))
            exiting = asyncio.create_task(ssh.wait())
            try:
                # A moment for our last messages to leave, and for ssh's last words to arrive.
                await asyncio.wait([complaining, draining, exiting], timeout=0 if silent else 1)
            finally:
                if ssh.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(ssh.pid, signal.SIGKILL)  # the group holds any ProxyCommand too
                await asyncio.wait([complaining, draining, exiting], timeout=5)
        return "the host does not answer" if silent else self._complaint or "the connection was closed"

    async def _listen(self, output: asyncio.StreamReader, stream: asyncio.StreamWriter) -> None:
        while _READY.encode() not in (line := await _next_line(output)):
            if not line:
                return
        stream.write(b"%d\n%s" % (len(program("server")), program("server")))
        while line := await _next_line(output):
            if message := decode(line):
                if message["kind"] == "hello":
                    self._input, self._complaint = stream, ""  # what came before was a banner
                self._pings = 0
                self._received(message)
                if message["kind"] == "log":
                    await asyncio.sleep(0)  # a flood of output must not keep the loop to itself

    async def _note_complaints(self, errors: asyncio.StreamReader) -> None:
        while line := await _next_line(errors):
            self._complaint = line.decode(errors="replace").strip()[:300] or self._complaint

    async def _ping(self) -> None:
        """Returns if the server falls silent. ssh's keep-alives reach only sshd, which may answer for a stuck one."""
        while self._pings < (_UNANSWERED_PINGS if self._input else _LOGIN_PATIENCE / _PING_PAUSE):
            self._pings += 1
            self.send("ping")
            await asyncio.sleep(_PING_PAUSE)


async def _next_line(reader: asyncio.StreamReader) -> bytes:
    """Reads a line, which may be far longer than the reader's buffer. Returns nothing at the end of the stream."""
    line = bytearray()
    while True:
        try:
            return bytes(line + await reader.readuntil())
        except asyncio.IncompleteReadError as error:
            return bytes(line + error.partial)
        except asyncio.LimitOverrunError as error:
            line += await reader.readexactly(error.consumed)
            if len(line) > _LONGEST_LINE:  # too long to be ours
                line.clear()


async def _discard(reader: asyncio.StreamReader, after: asyncio.Task[None]) -> None:
    """asyncio lets go of a process only when its output has been read to the end."""
    await asyncio.wait([after])
    while await reader.read(_BUFFER):
        pass
