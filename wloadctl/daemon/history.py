"""The store as the engine sees it."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from wloadctl.store.database import StoreError
from wloadctl.store.store import Store

_P = ParamSpec("_P")
_Answer = TypeVar("_Answer")


class ReadFailed(Exception):
    """Not a Refusal, which the engine takes for a node's own fault: a store that falters must fail no job."""


def _raising_read_failed(read: Callable[_P, _Answer]) -> Callable[_P, _Answer]:
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _Answer:
        try:
            return read(*args, **kwargs)
        except StoreError as problem:
            raise ReadFailed(problem) from problem

    return guarded


class StoreHistory:
    def __init__(self, store: Store) -> None:
        self.plan = _raising_read_failed(store.plan)
        self.run = _raising_read_failed(store.run)
        self.partitions = _raising_read_failed(store.partitions)
        self.period_beside = _raising_read_failed(store.period_beside)
        self.pruned = _raising_read_failed(store.pruned)
        self.ad_hoc_before = _raising_read_failed(store.ad_hoc_before)
        self.side_failures = _raising_read_failed(store.side_failures)
        self.children = _raising_read_failed(store.children)
        self.odd_nodes = _raising_read_failed(store.odd_nodes)
        self.entry = _raising_read_failed(store.entry)
        self.last_duetime = _raising_read_failed(store.last_duetime)
        self.fire = _raising_read_failed(store.fire)
        self.links_from = _raising_read_failed(store.links_from)
        self.arrivals = _raising_read_failed(store.arrivals)
        self.arrival_runs = _raising_read_failed(store.arrival_runs)
        self.maintenance = _raising_read_failed(store.maintenance)
        self.first_active = _raising_read_failed(store.first_active)
        self.scheduled_run = _raising_read_failed(store.scheduled_run)
        self.last_outputs = _raising_read_failed(store.last_outputs)
        self.holders = _raising_read_failed(store.holders)
        self.event = _raising_read_failed(store.event)
        self.durations = _raising_read_failed(store.durations)
