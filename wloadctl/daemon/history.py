"""The store as the engine sees it."""

from collections.abc import Callable
from typing import Any

from wloadctl.engine import History
from wloadctl.store.database import StoreError


class ReadFailed(Exception):
    """Not a Refusal, which the engine takes for a node's own fault: a store that falters must fail no job."""


class StoreHistory:
    """Hands each of the engine's questions to the store, and turns a failure of the store into `ReadFailed`."""

    def __init__(self, store: History) -> None:
        self._store = store

    def __getattr__(self, question: str) -> Callable[..., Any]:
        def ask(*arguments: Any, **named: Any) -> Any:
            try:
                return getattr(self._store, question)(*arguments, **named)
            except StoreError as problem:
                raise ReadFailed(problem) from problem

        return ask
