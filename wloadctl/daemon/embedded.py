"""With no daemon, a command runs the same service on a thread of its own, and talks to it as it would to a daemon."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from wloadctl.config.reader import read_config
from wloadctl.daemon.control import listening
from wloadctl.daemon.service import Service
from wloadctl.home import Home
from wloadctl.operations.context import AppContext


class _Log(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Says nothing, since a full disk is told of elsewhere."""


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Leaves the logging of the process as it was, since that may be a user's program."""
    handler, loggers = _Log(path, delay=True), [logging.getLogger(name) for name in ("wloadctl", "asyncio")]
    handler.setLevel(logging.WARNING)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()


class EmbeddedDaemon:
    def __init__(self, home: Home, lock: IO[bytes]) -> None:
        """Starts the service, which keeps the lock until it ends: by `stop`, or because a daemon asks it to."""
        self._ready: Future[tuple[asyncio.AbstractEventLoop, Service]] = Future()
        self._thread = threading.Thread(target=self._run, args=(home, lock), name="embedded daemon", daemon=True)
        self._thread.start()
        self._ready.result()

    def _run(self, home: Home, lock: IO[bytes]) -> None:
        async def serve() -> None:
            service = Service(AppContext(home, read_config(home), is_owner=True), is_embedded=True)
            async with service.running(), listening(service):
                self._ready.set_result((asyncio.get_running_loop(), service))
                await service.stopping.wait()

        try:
            with lock, _logging_to(home.log):
                asyncio.run(serve())
        except Exception as problem:
            if self._ready.done():
                raise
            self._ready.set_exception(problem)

    def stop(self) -> None:
        loop, service = self._ready.result()
        with suppress(RuntimeError):  # it has ended already
            loop.call_soon_threadsafe(service.stopping.set)
        self._thread.join()
