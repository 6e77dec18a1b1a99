"""Makes this process the daemon."""

import asyncio
import ctypes
import logging
import os
import signal
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from logging.handlers import RotatingFileHandler
from typing import IO

from wloadctl.client import Transport
from wloadctl.client.transport import LOCK_WAIT
from wloadctl.config.reader import read_config
from wloadctl.contract.daemon import Reload, Stop
from wloadctl.daemon.control import listening
from wloadctl.daemon.service import Service
from wloadctl.errors import Disconnected, Refusal, Unavailable
from wloadctl.operations.caller import Caller
from wloadctl.operations.context import AppContext

log = logging.getLogger("wloadctl")

LOG_BYTES, OLD_LOGS = 10 << 20, 5
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def serve(transport: Transport, quiet: bool) -> None:
    context = AppContext(transport.home, read_config(transport.home), is_owner=True)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until it can be served
    with _take_lock(transport):
        handlers: list[logging.Handler] = [RotatingFileHandler(transport.home.log, "a", LOG_BYTES, OLD_LOGS, "utf-8")]
        handlers += [] if quiet else [logging.StreamHandler()]
        logging.basicConfig(handlers=handlers, format="%(asctime)s %(levelname)s %(message)s")
        logging.raiseExceptions = False  # a full disk is told of elsewhere
        log.setLevel(logging.INFO)
        _migrate_apart(context)
        _keep_heap_small()
        asyncio.run(_serve(context))


def _migrate_apart(context: AppContext) -> None:
    """Opens the store in a child, or Alembic would stay as a tenth of our memory. A failure recurs here."""
    if not (child := os.fork()):
        try:
            context.store.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)


def _keep_heap_small() -> None:
    """Has glibc give all threads one heap, and hand each large block back when it is freed.

    Left alone, it would keep what the largest run once needed, and do so for each thread.
    """
    with suppress(AttributeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 512 << 10)  # above the 256 KiB that asyncio takes for each read


def _take_lock(transport: Transport) -> IO[bytes]:
    """Takes the home's lock. An embedded daemon that holds it is asked to hand its runs over."""
    deadline = time.monotonic() + LOCK_WAIT
    while not (lock := transport.home.try_lock()):
        connection = transport.connect_locally()
        if connection and not connection.is_embedded:
            connection.require_same_release()
            raise Unavailable(f"a daemon is already running in {transport.home.path}, as process {connection.pid}")
        if time.monotonic() > deadline:
            raise Unavailable(f"some process holds {transport.home.path}/daemon.lock and does not answer; end it")
        if connection:
            with suppress(Disconnected):
                connection.call(Stop())
        time.sleep(0.05)
    return lock


async def _serve(context: AppContext) -> None:
    service, loop = Service(context, is_embedded=False), asyncio.get_running_loop()
    reloads: set[asyncio.Task[None]] = set()

    async def reload() -> None:
        with suppress(Refusal):  # it has been logged, and sent as an alert
            await service.dispatcher.call(Caller.local("SIGHUP"), Reload())

    def begin_reload() -> None:
        reloads.add(task := asyncio.create_task(reload()))
        task.add_done_callback(reloads.discard)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, service.stopping.set)
    async with AsyncExitStack() as parts:
        await parts.enter_async_context(_running(service))
        await parts.enter_async_context(listening(service))
        loop.add_signal_handler(signal.SIGHUP, begin_reload)
        log.info("started in %s", context.home.path)
        await service.stopping.wait()
    log.info("stopped")


@asynccontextmanager
async def _running(service: Service) -> AsyncIterator[None]:
    """Runs the service, with its web listener if it has one."""
    if not (web := service.context.config.web):
        async with service.running():
            yield
        return
    from wloadctl.web.listener import claim_port, serving

    with claim_port(web) as port:
        async with service.running(), serving(service, web, port):
            log.info("serving %s", web.url)
            yield
