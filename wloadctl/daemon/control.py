"""The control socket. It speaks lines of JSON.

The server greets with its role and protocol; a client that got no greeting knows that nothing was done, and may try
again. The client sends one request, with its own protocol. The answer is any number of `part` lines, then a `result` or
an `error`. Between releases only the greeting, `Stop` and the refusal of all else are understood.
"""

import asyncio
import json
import logging
import os
import socket
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from wloadctl.contract.catalogue import decode
from wloadctl.contract.daemon import Stop
from wloadctl.contract.request import PROTOCOL, Stream
from wloadctl.contract.runs import ReadRun
from wloadctl.daemon.service import Service
from wloadctl.errors import OutdatedDaemon, Refusal, Unavailable
from wloadctl.operations.caller import Caller

log = logging.getLogger(__name__)

MAX_REQUEST = 384 << 20  # plans and their code may come with it
LAST_REQUESTS = 5.0
PIECE = 2000  # nodes in one line: the whole of a huge run is never one string


@asynccontextmanager
async def listening(service: Service) -> AsyncIterator[None]:
    """Serves the socket. The caller holds the home's lock, so any socket that is there already is stale."""
    home = service.context.home
    path = home.path / "control.sock"
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with home.socket_address() as address:
        listener.bind(address)
    path.chmod(0o600)  # nobody can connect until it listens
    tasks: set[asyncio.Task[Any]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(task := asyncio.create_task(_serve(service, reader, writer)))
        task.add_done_callback(tasks.discard)

    server = await asyncio.start_unix_server(accept, sock=listener, limit=MAX_REQUEST, backlog=1024)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        server.close()
        service.stopping.set()
        if tasks:
            _, late = await asyncio.wait(tasks, timeout=LAST_REQUESTS)
            for task in late:
                task.cancel()


async def _serve(service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    context = service.context
    try:
        with suppress(ConnectionError):
            config = str(context.home.config)
            await _send(writer, role=context.daemon.role, pid=os.getpid(), config=config, protocol=PROTOCOL)
            if not (line := await reader.readline()):
                return
            try:
                await _answer(service, json.loads(line), reader, writer)
            except Refusal as problem:
                await _refuse(writer, problem)
            except ConnectionError:
                raise
            except Exception as fault:
                log.exception("a fault in a request")
                await _refuse(writer, Unavailable(f"a fault in wloadctl ({fault!r}); see {context.home.log}"))
    finally:
        writer.close()


async def _answer(
    service: Service, message: dict[str, Any], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    if message.get("protocol") != PROTOCOL and message["operation"] != Stop.operation.name:
        # Without a `kind`, a command of release 1.0.0 would print a traceback in place of the advice.
        await _send(writer, error=str(OutdatedDaemon()), code=OutdatedDaemon.code, kind="Unavailable")
        return
    caller, request = Caller.local(message["actor"]), decode(message["operation"], message["arguments"])

    async def stream(request: Stream[object]) -> None:
        async with aclosing(service.dispatcher.stream(caller, request)) as parts:
            async for part in parts:
                await _send(writer, part=part)
        await _send(writer, result=None)

    if isinstance(request, Stream):
        await _first(stream(request), reader.read(1), service.stopping.wait())
    elif isinstance(request, ReadRun):
        run = await service.dispatcher.call(caller, request)
        while run["nodes"]:
            await _send(writer, part=run["nodes"][:PIECE])
            del run["nodes"][:PIECE]
        await _send(writer, result=run)
    else:
        await _send(writer, result=await service.dispatcher.call(caller, request))


async def _send(writer: asyncio.StreamWriter, **message: object) -> None:
    writer.write(json.dumps(message).encode() + b"\n")
    await writer.drain()


async def _refuse(writer: asyncio.StreamWriter, problem: Refusal) -> None:
    await _send(writer, error=str(problem), code=problem.code)


async def _first(*works: Awaitable[object]) -> None:
    """Runs them all until one ends."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
