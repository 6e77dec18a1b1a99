"""The control socket. It speaks lines of JSON.

The server greets with its role; a client that got no greeting knows that nothing was done, and may try again. The
client sends one request. The answer is any number of `part` lines, then a `result` or an `error`.
"""

import asyncio
import json
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from wloadctl.daemon.service import Service
from wloadctl.errors import NoDaemon, Refusal, Unavailable

log = logging.getLogger(__name__)

MAX_REQUEST = 16 << 20
LAST_REQUESTS = 5.0
PIECE = 2000  # nodes in one line: the whole of a huge run is never one string
_STREAMS = ("follow", "wait")


@asynccontextmanager
async def listening(service: Service) -> AsyncIterator[None]:
    """The caller holds the home's lock, so any socket that is there already is stale."""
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
    async def send(**message: Any) -> None:
        writer.write(json.dumps(message).encode() + b"\n")
        await writer.drain()

    async def stream(operation: str, arguments: dict[str, Any]) -> None:
        async with aclosing(getattr(service.feed, operation)(**arguments)) as parts:
            async for part in parts:
                await send(part=part)
        await send(result=None)

    try:
        with suppress(ConnectionError):
            await send(role=service.context.daemon.role, pid=os.getpid(), config=str(service.context.home.config))
            if not (line := await reader.readline()):
                return
            try:
                request = json.loads(line)
                operation, arguments = request["operation"], request["arguments"]
                if operation in _STREAMS:
                    await _first(stream(operation, arguments), reader.read(1), service.stopping.wait())
                    return
                result = await service.call(operation, request["actor"], **arguments)
                if operation == "status":
                    nodes, result["nodes"] = result["nodes"], []
                    while nodes:
                        await send(part=nodes[:PIECE])
                        del nodes[:PIECE]
                await send(result=result)
            except Refusal as problem:
                kind = next(kind for kind in (NoDaemon, Unavailable, Refusal) if isinstance(problem, kind))
                await send(error=str(problem), kind=kind.__name__)
            except ConnectionError:
                raise
            except Exception as fault:
                log.exception("a fault in a request")
                await send(error=f"a fault in wloadctl ({fault!r}); see {service.context.home.log}", kind="Unavailable")
    finally:
        writer.close()


async def _first(*works: Any) -> None:
    """Until one of them ends."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
