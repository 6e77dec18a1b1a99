"""Checks the types and limits of a request's fields. The dispatcher does this for every request, from any source."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from wloadctl.contract.fields import About
from wloadctl.contract.request import Request
from wloadctl.errors import InvalidRequest, Refusal

_IN_WORDS = {str: "text", int: "a whole number", bool: "true or false", Sequence: "a list", Mapping: "an object"}
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")  # Python reads bytes that are not UTF-8 as lone surrogates


def validate(request: Request[Any]) -> None:
    for name, value in request.arguments().items():
        check(name, value, request.fields[name].kind)


def alternatives(kind: Any) -> tuple[Any, ...]:
    """Returns the members of a union, or else the type itself."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def without_none(kind: Any) -> Any:
    """Returns the type of an optional field's value, when there is one."""
    [other] = [each for each in alternatives(kind) if each is not NoneType]
    return other


def meaning_of(kind: Any) -> str | None:
    """Returns what the text of a field stands for, or each text in it, if its type says that."""
    parts = get_args(kind)
    if get_origin(kind) is Annotated:
        about: About = parts[1]
        return about.means or meaning_of(parts[0])
    return next(filter(None, map(meaning_of, parts)), None)


def check(name: str, value: Any, kind: Any) -> None:
    if value is None and NoneType in alternatives(kind):
        return
    kind = without_none(kind)
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        check(name, value, parts[0])
        _check_limits(name, value, parts[1])
    elif origin is Sequence and isinstance(value, list | tuple):
        for item in value:
            check(name, item, parts[0])
    elif origin is Mapping and isinstance(value, dict):
        for key, item in value.items():
            check(name, key, parts[0])
            check(name, item, parts[1])
    elif isinstance(kind, type) and issubclass(kind, Enum):
        if value not in list(kind):
            raise InvalidRequest(f"{name} must be one of {', '.join(map(str, kind))}", name)
    elif origin or not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise InvalidRequest(f"{name} must be {_IN_WORDS[origin or kind]}", name)
    elif kind is str and name != "environment" and _is_unstorable(value):  # an environment is never stored
        raise Refusal(f"{value[:60]!a} holds a NUL or bytes that are not UTF-8; write it as plain text")


def _is_unstorable(text: str) -> bool:
    """Code comes as hundreds of megabytes of ASCII, which the pattern would take seconds over."""
    return "\0" in text if text.isascii() else bool(_UNSTORABLE.search(text))


def _check_limits(name: str, value: Any, about: About) -> None:
    if about.pattern and not re.search(about.pattern, value):
        raise InvalidRequest(f"{value[:200]!r} {about.unlike}", name)
    size = value if isinstance(value, int) else len(value)
    least = about.least or 0
    if size >= least and (about.most is None or size <= about.most):
        return
    allowed = f"at least {least:,}" if about.most is None else f"from {least:,} to {about.most:,}"
    if isinstance(value, int):
        raise InvalidRequest(f"{name} is out of range; give a number {allowed}", name)
    unit = "characters" if isinstance(value, str) else "items"
    raise InvalidRequest(f"{name} has {size:,} {unit}; give {allowed}", name)
