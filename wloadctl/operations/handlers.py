"""The decorators that tie a handler to its request. They let mypy check that it gives that request's result."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from wloadctl.contract.request import Query, Request, Result, Stream
from wloadctl.operations.context import AppContext

if TYPE_CHECKING:
    from wloadctl.operations.calls import Call

_Kind = TypeVar("_Kind")
_Function = TypeVar("_Function", bound=Callable[..., Any])

QueryHandler: TypeAlias = Callable[[AppContext, _Kind], Result]
Handler: TypeAlias = Callable[["Call", _Kind], Coroutine[Any, Any, Result]]
StreamHandler: TypeAlias = Callable[["Call", _Kind], AsyncGenerator[Result, None]]

_HANDLERS: dict[type[Request[Any]], Callable[..., Any]] = {}


def answers(kind: type[Query[Result]]) -> Callable[[QueryHandler[_Kind, Result]], QueryHandler[_Kind, Result]]:
    """Marks the function that answers a query."""
    return lambda function: _register(kind, function)


def handles(kind: type[Request[Result]]) -> Callable[[Handler[_Kind, Result]], Handler[_Kind, Result]]:
    """Marks the coroutine that carries out a command, or another request that needs the daemon."""
    return lambda function: _register(kind, function)


def streams(kind: type[Stream[Result]]) -> Callable[[StreamHandler[_Kind, Result]], StreamHandler[_Kind, Result]]:
    """Marks the generator that answers a stream."""
    return lambda function: _register(kind, function)


def _register(kind: type[Request[Any]], function: _Function) -> _Function:
    assert function.__annotations__["request"] is kind, f"{function.__name__} must take a {kind.__name__}"
    _HANDLERS[kind] = function
    return function


def handler_of(kind: type[Request[Any]]) -> Callable[..., Any]:
    """Returns a request's handler. Its module is imported only now, so that a command pays for what it uses."""
    import_module(kind.__module__.replace(".contract.", ".operations."))
    return _HANDLERS[kind]
