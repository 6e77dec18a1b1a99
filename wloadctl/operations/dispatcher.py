"""The one way to an operation in a daemon, for the command line, the API and the pages."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, cast
from weakref import WeakValueDictionary

from wloadctl.contract.request import Command, Query, Request, Result, Stream
from wloadctl.errors import KeyReused
from wloadctl.operations.admission import admit
from wloadctl.operations.caller import Caller
from wloadctl.operations.calls import Call, Daemon, fingerprint_of
from wloadctl.operations.checking import Accepted, CheckedCall
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handler_of
from wloadctl.operations.limits import limited, limiting_refusals
from wloadctl.operations.readers import Readers
from wloadctl.store.receipts import find_receipt


class Dispatcher:
    """Answers any request, on the daemon's event loop."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._readers = Readers()
        self._keys_in_use: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def call(self, caller: Caller, request: Request[Result]) -> Result:
        context = admit(self._daemon.context, caller, request)
        with limiting_refusals(context):
            return limited(context, await self._answer(context, caller, request))

    async def check(self, caller: Caller, request: Command[Any]) -> None:
        """Refuses a command that would be refused now, and changes nothing."""
        context = admit(self._daemon.context, caller, request)
        with limiting_refusals(context), suppress(Accepted):
            await handler_of(type(request))(CheckedCall(self._daemon, context, caller), request)

    def stream(self, caller: Caller, request: Stream[Result]) -> AsyncGenerator[Result, None]:
        context = admit(self._daemon.context, caller, request)
        return _each_limited(context, handler_of(type(request))(Call(self._daemon, context, caller), request))

    async def _answer(self, context: AppContext, caller: Caller, request: Request[Result]) -> Result:
        handler = handler_of(type(request))
        if isinstance(request, Query):
            if request.shows_expected_ends:
                await self._daemon.refresh_prediction()
            return cast(Result, await self._readers.answer(partial(handler, context, request)))
        if isinstance(request, Command):
            await self._daemon.wait_for_recovery()
            if key := request.receipt_key():
                return cast(Result, await self._once(context, caller, request, caller.own_key(key)))
        return cast(Result, await handler(Call(self._daemon, context, caller), request))

    async def _once(self, context: AppContext, caller: Caller, request: Command[Any], key: str) -> Any:
        """Carries out a command, unless its key has a receipt. Requests with the same key take turns."""
        fingerprint = _fingerprint(request)
        async with self._keys_in_use.setdefault(key, asyncio.Lock()):
            with context.store.reading() as connection:
                receipt = find_receipt(connection, key)
            if not receipt:
                return await handler_of(type(request))(Call(self._daemon, context, caller, key, fingerprint), request)
        if receipt.fingerprint != fingerprint:
            raise KeyReused(f"the key {request.request_key} has been used for another request; choose a new key")
        if receipt.result is None:
            raise KeyReused(
                f"the request with the key {request.request_key} has been carried out, and its answer held a secret "
                "that is shown only once; if that was lost, revoke the token and make another"
            )
        return receipt.result["answer"]


async def _each_limited(context: AppContext, answers: AsyncGenerator[Result, None]) -> AsyncGenerator[Result, None]:
    with limiting_refusals(context):
        async with aclosing(answers):
            async for answer in answers:
                yield limited(context, answer)


def _fingerprint(request: Command[Any]) -> str:
    """Digests what the request asks for. A retry from another shell has another environment, and is the same."""
    arguments = {name: value for name, value in request.arguments().items() if name != "environment"}
    return fingerprint_of([request.operation.name, arguments])
