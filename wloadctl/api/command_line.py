"""The address to which a command on another machine sends its requests.

The body has the command's protocol and the request's arguments, and the answer is in the lines of the control socket.
So a command gets whole, typed results with no paging, and the same refusals. It reaches what has a route, and whatever
a viewer may ask.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response, StreamingResponse

from wloadctl.api.callers import ApiCaller, Viewer
from wloadctl.contract import request as contract
from wloadctl.contract.catalogue import decode
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import OF_COMMANDS
from wloadctl.errors import Forbidden, InvalidRequest, OutdatedDaemon, Refusal

router = APIRouter(include_in_schema=False)

_LINES = "application/jsonl"
_UNBUFFERED = {"x-accel-buffering": "no"}  # or nginx holds lines back until it has some kilobytes
_LONGEST_SILENCE = 20.0  # seconds, since a proxy cuts a connection that is quiet for long
_RECHECK = 1.0  # seconds after which a quiet stream sees that its rights have changed, or that the daemon is stopping


@router.post(OF_COMMANDS + "/{name}")
async def answer(name: str, http: Request, caller: Viewer) -> Response:
    try:
        request = _request_of(name, await http.body())
        if isinstance(request, contract.Stream):
            return StreamingResponse(_stream(http, caller, request), media_type=_LINES, headers=_UNBUFFERED)
        line = await asyncio.to_thread(_line, result=await caller.call(request))
    except Refusal as problem:
        line = _refusal(problem)
    return Response(line, media_type=_LINES)


def _request_of(name: str, body: bytes) -> contract.Request[Any]:
    try:
        message = json.loads(body)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise InvalidRequest("the body must be a JSON object")
    if message.get("protocol") != contract.PROTOCOL:
        raise OutdatedDaemon
    if not isinstance(arguments := message.get("arguments"), dict) or "environment" in arguments:
        raise InvalidRequest("the arguments must be a JSON object, with no environment")
    request = decode(name, arguments)
    if not request.routes and request.operation.role is not Role.VIEWER:
        raise Forbidden("this command works only on the daemon's host; run it there, with no --url")
    return request


async def _stream(http: Request, caller: ApiCaller, request: contract.Stream[Any]) -> AsyncIterator[bytes]:
    """Yields a stream's lines. If it ends with no last line, the command connects again."""
    service, lines = caller.context.service, asyncio.Queue[bytes](1)

    async def produce() -> None:
        try:
            async with aclosing(service.dispatcher.stream(caller.identity, request)) as parts:
                async for part in parts:
                    await lines.put(_line(part=part))
            await lines.put(_line(result=None))
        except Refusal as problem:
            await lines.put(_refusal(problem))

    producer, last_line_at = asyncio.create_task(produce()), time.monotonic()
    try:
        while not (producer.done() and lines.empty()) and not service.stopping.is_set():
            if lines.empty() and time.monotonic() - last_line_at > _LONGEST_SILENCE:
                lines.put_nowait(_line(part=None))
            with suppress(TimeoutError):
                yield await asyncio.wait_for(lines.get(), _RECHECK)
                last_line_at = time.monotonic()
            if await caller.context.identify(http) != caller:
                return
    finally:
        producer.cancel()


def _line(**message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


def _refusal(problem: Refusal) -> bytes:
    return _line(error=str(problem), code=problem.code)
