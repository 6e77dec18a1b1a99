"""With no daemon, a command runs the same service on a thread of its own, and talks to it as it would to a daemon."""

import asyncio
import logging
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import IO

from wloadctl.config.reader import read_config
from wloadctl.daemon.control import listening
from wloadctl.daemon.service import Service
from wloadctl.home import Home
from wloadctl.operations.context import AppContext


class EmbeddedDaemon:
    def __init__(self, home: Home, lock: IO[bytes]) -> None:
        """Starts the service, which keeps the lock until it ends: by `stop`, or because a daemon asks it to."""
        self._ready: Future[tuple[asyncio.AbstractEventLoop, Service]] = Future()
        handler = logging.FileHandler(home.log, delay=True)
        logging.basicConfig(handlers=[handler], level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
        logging.raiseExceptions = False  # a full disk is told of elsewhere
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
            with lock:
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
