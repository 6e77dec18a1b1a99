"""Turns the contract's types into pydantic's, from which FastAPI reads requests and writes the description.

Pydantic only turns JSON and queries into Python's types. Limits are described here, and checked by the dispatcher.
"""

from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, NotRequired, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import BaseModel, Field, create_model

from wloadctl.contract.fields import About
from wloadctl.contract.validation import alternatives

# A result's schema is named after its type, less the `Json`. These had another name first, and keep it.
_PINNED_NAMES = {"AuditEntryJson": "Deed"}
_BOUNDS = {int: ("minimum", "maximum"), str: ("minLength", "maxLength"), Sequence: ("minItems", "maxItems")}


def annotation_for(kind: Any) -> Any:
    """Returns a type of the contract as pydantic needs it."""
    origin, parts = get_origin(kind), get_args(kind)
    if len(members := alternatives(kind)) > 1:
        return reduce(or_, map(annotation_for, members))
    if origin is Annotated:
        return Annotated[annotation_for(parts[0]), _described(*parts)]
    if origin in (list, Sequence):
        return list[annotation_for(parts[0])]  # type: ignore[misc]
    if origin in (dict, Mapping):
        return dict[parts[0], annotation_for(parts[1])]  # type: ignore[misc,valid-type]
    if is_typeddict(kind):
        return _result_model(kind)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return Annotated[kind, Field(strict=False)]  # JSON has only its value
    return kind


def _described(kind: Any, about: About) -> Any:
    least, most = _BOUNDS.get(get_origin(kind) or kind, ("", ""))
    keywords = {least: about.least, most: about.most, "pattern": about.pattern, "format": about.format}
    extra: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    return Field(description=about.help, json_schema_extra=extra)


@cache
def _result_model(kind: Any) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for key, hint in get_type_hints(kind, include_extras=True).items():
        is_optional = get_origin(hint) is NotRequired
        fields[key] = (annotation_for(get_args(hint)[0]), None) if is_optional else (annotation_for(hint), ...)
    name = _PINNED_NAMES.get(kind.__name__, kind.__name__.removesuffix("Json"))
    return create_model(name, __doc__=kind.__doc__, **fields)
