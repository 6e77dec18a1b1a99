"""Makes a class of each result that the contract describes, and objects of those from JSON."""

from collections.abc import Callable, Iterator
from datetime import date, datetime
from enum import Enum
from functools import cache
from keyword import iskeyword
from types import NoneType, SimpleNamespace
from typing import Annotated, Any, NotRequired, get_args, get_origin, get_type_hints, is_typeddict

from wloadctl.contract.catalogue import REQUESTS
from wloadctl.contract.validation import alternatives
from wloadctl.errors import NotFound, suggest
from wloadctl.times import parse_rundate

_TELLING = ("run", "backfill", "plan", "name", "rundate", "state", "reason")  # all that is shown of what has a state
_SECRET = ("token", "url")  # of a new token and a link, which must not get into a log by way of a repr


class Result(SimpleNamespace):
    def to_dict(self) -> dict[str, Any]:
        """Returns it as plain values, which `json.dumps` takes."""
        return {name.removesuffix("_"): _plain(value) for name, value in vars(self).items()}

    def __repr__(self) -> str:
        """Is short, so that a failed assertion shows the reason."""
        fields = vars(self)
        if "state" in fields:
            parts = [*(f"{name}={fields[name]!r}" for name in _TELLING if fields.get(name)), "..."]
        else:
            parts = [f"{name}={'...' if name in _SECRET else _abridged(value)}" for name, value in fields.items()]
        return f"{type(self).__name__}({', '.join(parts)})"


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return value.to_dict() if isinstance(value, Result) else value.isoformat() if isinstance(value, datetime) else value


def _abridged(value: object) -> str:
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], Result):
        return f"[{len(value):,} items]"
    return repr(value)


def node(self: Result, name: str) -> Result:
    """Returns the node of that name."""
    by_name: dict[str, Result] = {each.name: each for each in self.nodes}
    if name not in by_name:
        raise NotFound(f"there is no node {name!r} here{suggest(name, by_name) or '; `nodes` lists those that are'}")
    return by_name[name]


def runs_of(self: Result, plan: str, rundate: date | str | None = None) -> list[Result]:
    """Returns the runs of one plan, or only those for one run date."""
    if hasattr(self, "idle_plans") and plan not in (known := {*self.idle_plans, *(each.plan for each in self.runs)}):
        raise NotFound(f"the rehearsal has no plan {plan!r}{suggest(plan, known) or '; check the name'}")
    day = parse_rundate(rundate.isoformat() if isinstance(rundate, date) else rundate)
    return [each for each in self.runs if each.plan == plan and day in (None, each.rundate)]


HELPERS: dict[str, Callable[..., Any]] = {"nodes": node, "runs": runs_of}  # by the list of results that each looks in


def attribute_name(key: str) -> str:
    return key + "_" * iskeyword(key)


@cache
def fields_of(kind: Any) -> dict[str, Any]:
    """Returns the type of each key of a result. One that the JSON may lack is optional."""
    hints = get_type_hints(kind, include_extras=True)
    return {key: get_args(hint)[0] | None if get_origin(hint) is NotRequired else hint for key, hint in hints.items()}


def helpers_of(kind: Any) -> dict[Callable[..., Any], Any]:
    """Returns the methods of a result's class, each with the type of the items among which it looks."""
    lists = {key: next(_results_in(hint), None) for key, hint in fields_of(kind).items() if key in HELPERS}
    return {HELPERS[key]: item for key, item in lists.items() if item}


def is_time(kind: Any) -> bool:
    return get_origin(kind) is Annotated and get_args(kind)[1].format == "date-time"


def _results_in(kind: Any) -> Iterator[Any]:
    """Yields each type of result that a type holds, at any depth, the outer ones first."""
    if is_typeddict(kind):
        yield kind
    for part in fields_of(kind).values() if is_typeddict(kind) else get_args(kind):
        yield from _results_in(part)


def _make_classes() -> dict[Any, type[Result]]:
    """Makes a class a subclass of the one whose keys it begins with, since a TypedDict forgets its bases."""
    public = (kind.operation.result for kind in REQUESTS.values() if not kind.is_internal)
    kinds = sorted({each for result in public for each in _results_in(result)}, key=lambda each: each.__name__)
    by_fields: dict[tuple[Any, ...], type[Result]] = {(): Result}
    classes = {}
    for kind in sorted(kinds, key=lambda each: len(fields_of(each))):
        fields = tuple(fields_of(kind).items())
        base = next(by_fields[fields[:end]] for end in reversed(range(len(fields))) if fields[:end] in by_fields)
        members = {"__doc__": kind.__doc__, "__module__": __package__} | {it.__name__: it for it in helpers_of(kind)}
        classes[kind] = by_fields[fields] = type(kind.__name__.removesuffix("Json"), (base,), members)
    return {kind: classes[kind] for kind in kinds}


CLASSES = _make_classes()


def from_json(kind: Any, value: Any) -> Any:
    """Turns an answer into objects. A state becomes its word, and a time a `datetime` with its offset."""
    return None if value is None else _reader_of(kind)(value)


@cache
def _reader_of(kind: Any) -> Callable[[Any], Any]:
    origin, parts = get_origin(kind), get_args(kind)
    if len(members := alternatives(kind)) > 1:
        return _reader_of_any([each for each in members if each is not NoneType])
    if origin is Annotated:
        return datetime.fromisoformat if is_time(kind) else _reader_of(parts[0])
    if origin is list:
        read = _reader_of(parts[0])
        return lambda items: list(map(read, items))
    if origin is dict:
        return lambda items: {str(key): from_json(parts[1], each) for key, each in items.items()}
    if is_typeddict(kind):
        made = CLASSES[kind]
        readers = [(key, attribute_name(key), _reader_of(hint)) for key, hint in fields_of(kind).items()]
        return lambda found: made(
            **{name: None if (each := found.get(key)) is None else read(each) for key, name, read in readers}
        )
    return str if isinstance(kind, type) and issubclass(kind, str | Enum) else _unchanged


def _reader_of_any(kinds: list[Any]) -> Callable[[Any], Any]:
    """Of several results, it takes the first whose keys are all there."""
    if len(kinds) == 1:
        return _reader_of(kinds[0])
    if not is_typeddict(kinds[0]):
        return _unchanged
    return lambda found: from_json(next(each for each in kinds if each.__required_keys__ <= found.keys()), found)


def _unchanged(value: object) -> object:
    return value
