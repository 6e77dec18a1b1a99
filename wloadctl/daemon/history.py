"""The store as the engine sees it."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from wloadctl.engine import EndedRun, Run
from wloadctl.store.database import StoreError
from wloadctl.store.store import Store

_Answer = TypeVar("_Answer")


class ReadFailed(Exception):
    """Not a Refusal, which the engine takes for a node's own fault: a store that falters must fail no job."""


class StoreHistory:
    """Hands each of the engine's questions to the store, and turns a failure of the store into `ReadFailed`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __getattr__(self, question: str) -> Callable[..., Any]:
        return partial(_ask, getattr(self._store, question))

    def run(self, number: int) -> Run | None:
        def read_whole() -> Run:
            if not (run := _ask(self._store.run, number)):
                raise ReadFailed(f"run {number} was pruned while it was being read")
            return run

        ended = _ask(self._store.ended_run, number)
        return EndedRun(*ended, read_whole) if ended else _ask(self._store.run, number)


def _ask(question: Callable[..., _Answer], *arguments: object, **named: object) -> _Answer:
    try:
        return question(*arguments, **named)
    except StoreError as problem:
        raise ReadFailed(problem) from problem
