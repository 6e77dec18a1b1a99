"""The store as the engine sees it."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from wloadctl.store.database import StoreError
from wloadctl.store.store import Store

_P = ParamSpec("_P")
_Answer = TypeVar("_Answer")


class ReadFailed(Exception):
    """Not a Refusal, which the engine takes for a node's own fault: a store that falters must fail no job."""


def _insisting(read: Callable[_P, _Answer]) -> Callable[_P, _Answer]:
    def insist(*args: _P.args, **kwargs: _P.kwargs) -> _Answer:
        try:
            return read(*args, **kwargs)
        except StoreError as problem:
            raise ReadFailed(problem) from problem

    return insist


class StoreHistory:
    def __init__(self, store: Store) -> None:
        self.plan = _insisting(store.plan)
        self.run = _insisting(store.run)
        self.previous = _insisting(store.previous)
        self.entry = _insisting(store.entry)
        self.last_duetime = _insisting(store.last_duetime)
        self.standing = _insisting(store.standing)
        self.fire = _insisting(store.fire)
        self.links_from = _insisting(store.links_from)
        self.arrivals = _insisting(store.arrivals)
        self.arrival_runs = _insisting(store.arrival_runs)
        self.maintenance = _insisting(store.maintenance)
        self.first_active = _insisting(store.first_active)
        self.scheduled_run = _insisting(store.scheduled_run)
        self.last_outputs = _insisting(store.last_outputs)
        self.holders = _insisting(store.holders)
        self.event = _insisting(store.event)
        self.durations = _insisting(store.durations)
