"""Serves the API and the pages on the daemon's own event loop."""

import asyncio
import logging
import socket
import ssl
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import uvicorn
from pydantic import BaseModel

from wloadctl.config.web import Web
from wloadctl.daemon.service import Service
from wloadctl.errors import Refusal
from wloadctl.web.connections import MOST_CONNECTIONS, Port

LAST_REQUESTS = 2
MAX_HEAD = 64 << 10  # the request line and the headers


def claim_port(web: Web) -> Port:
    """Done before the engine starts, so that a daemon which is refused has begun nothing."""
    host, port = web.address
    if web.oidc and not find_spec("authlib"):
        raise Refusal("[web.oidc] needs Authlib; install wloadctl with its extra `oidc`, as in pip install '.[oidc]'")
    if web.certificate:
        _check_certificate(web.certificate, web.key)
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        problem = (error.strerror or "").partition(" (")[0]
        advice = "stop what is using that port, or give [web] listen another address or port"
        raise Refusal(f"cannot listen on {web.listen}: {problem}; {advice}") from None
    return Port(fileno=listening.detach())


def _check_certificate(certificate: str, key: str | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=lambda: "")
    except OSError as error:
        raise Refusal(
            f"cannot use the [web] certificate {certificate} with the key {key}: {error.strerror}; "
            "give readable PEM files that belong together, and a key with no passphrase"
        ) from None


def _import_fastapi() -> None:
    """Imports FastAPI without 3 MiB that no request needs.

    It loads pydantic 1, where there is one, only to refuse its models. Its own models are for /openapi.json alone, so
    they can be built when that is asked for.
    """
    sys.modules.setdefault("pydantic.v1", None)  # type: ignore[arg-type]
    BaseModel.model_config["defer_build"] = True
    try:
        import_module("fastapi")
    finally:
        del BaseModel.model_config["defer_build"]


class _LateApp:
    """Builds the application for the first request, so that a daemon which nobody looks at stays small."""

    def __init__(self, service: Service, web: Web) -> None:
        self._service, self._web = service, web
        self._app: asyncio.Future[Any] | None = None

    def _build(self) -> Any:
        _import_fastapi()
        from wloadctl.web.app import create_monitor

        return create_monitor(self._service, self._web)

    async def finish_building(self) -> None:
        """Waits for a build that is under way, since only the application can tell a request of the stop."""
        if self._app:
            await asyncio.wait([self._app])

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._app = self._app or asyncio.ensure_future(asyncio.to_thread(self._build))
        await (await asyncio.shield(self._app))(scope, receive, send)


class _Server(uvicorn.Server):
    """uvicorn's own main loop wakes ten times a second, and it would take the daemon's signals for itself."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.closing = asyncio.Event()

    async def main_loop(self) -> None:
        await self.closing.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def serving(service: Service, web: Web, port: Port) -> AsyncIterator[None]:
    config = uvicorn.Config(
        port.watching(app := _LateApp(service, web)),
        backlog=MOST_CONNECTIONS,
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level=logging.ERROR,  # else any stranger could fill the daemon's log with bad requests
        access_log=False,
        proxy_headers=False,
        ssl_certfile=web.certificate,
        ssl_keyfile=web.key,
        h11_max_incomplete_event_size=MAX_HEAD,
        timeout_graceful_shutdown=LAST_REQUESTS,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([port]))
    try:
        yield
    finally:
        await app.finish_building()
        server.closing.set()
        await task
