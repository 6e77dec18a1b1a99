"""Turns the arguments of a method into the JSON values of a request. What it does not know, validation refuses."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, get_args, get_origin

from wloadctl import results
from wloadctl.client.paths import absolute, is_spelt_as_file
from wloadctl.contract.validation import without_none
from wloadctl.errors import InvalidRequest


def to_json(kind: Any, value: Any) -> Any:
    """Converts a value for a field of that type. One item stands for a list of it."""
    if value is None:
        return None
    kind = without_none(kind)
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _CONVERTERS[means](value) if (means := parts[1].means) else to_json(parts[0], value)
    if origin is Sequence and not isinstance(value, Mapping):
        return [to_json(parts[0], each) for each in _items(value)]
    if origin is Mapping and isinstance(value, Mapping):
        return {key: to_json(parts[1], each) for key, each in value.items()}
    return value.value if isinstance(value, Enum) else value


def _items(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _run(value: Any) -> Any:
    if isinstance(value, results.SimulatedRun | results.ForecastRun):
        raise InvalidRequest(f"run {value.run} of {value.plan} is only simulated; give a real run, or its number")
    if isinstance(value, results.Run):
        return str(value.run)
    return str(value) if type(value) is int else value


def _backfill(value: Any) -> Any:
    """Takes what `backfill` returns, and also what the other methods on a backfill do."""
    if isinstance(value, list) and all(isinstance(each, results.QueuedRun) for each in value):
        if not value:
            raise InvalidRequest("there is no such backfill, since no run was needed; test the list for being empty")
        return value[0].backfill
    return value.backfill if isinstance(value, results.ListedBackfill) else value


def _nodes(value: Any) -> list[Any]:
    if not (nodes := list(_items(value))):
        raise InvalidRequest("`only` is empty; name some nodes, or leave it out to run all of them", "only")
    return nodes


def _date(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date | time) else value


def _number(value: Any) -> Any:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    return f"{Decimal(repr(seconds)):f}" if type(seconds) in (int, float) else value


def _path(value: Any) -> Any:
    return absolute(os.fsdecode(value)) if isinstance(value, str | os.PathLike) else value


def _target(value: Any) -> Any:
    """A bare name is always a plan's, so that no file in the current folder can take its place."""
    return value if isinstance(value, str) and not is_spelt_as_file(value) else _path(value)


def _pairs(value: Any) -> list[Any]:
    return list(_pairs_in(value) if isinstance(value, Mapping) else _items(value))


def _lists(value: Any) -> list[Any]:
    """Does the same where a key with no value stands for an empty list."""
    if not isinstance(value, Mapping):
        return _pairs(value)
    return [pair for key, each in value.items() for pair in _pairs(key if each in ([], ()) else {key: each})]


def _pairs_in(values: Mapping[Any, Any]) -> Iterator[str]:
    for key, each in values.items():
        texts = [_number(_date(it)) for it in _items(each)]
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InvalidRequest(f"{key} is given {each!r:.200}; give text, a number or a time, or a list of some")
        yield from (f"{key}={text}" for text in texts)


_CONVERTERS: Mapping[str, Callable[[Any], Any]] = {
    "run": _run,
    "backfill": _backfill,
    "nodes": _nodes,
    "lists": _lists,
    "date": _date,
    "number": _number,
    "path": _path,
    "target": _target,
    "pairs": _pairs,
}
