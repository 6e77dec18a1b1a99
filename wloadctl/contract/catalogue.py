"""All requests, by wire name, and how one is read from the wire."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from wloadctl import contract
from wloadctl.contract.request import REQUIRED, Request
from wloadctl.errors import InvalidRequest, OutdatedDaemon


def _declared() -> Iterator[type[Request[Any]]]:
    for found in iter_modules(contract.__path__, f"{contract.__name__}."):
        for each in list(vars(import_module(found.name)).values()):
            if isinstance(each, type) and issubclass(each, Request) and "operation" in vars(each):
                yield each


REQUESTS = {kind.operation.name: kind for kind in _declared()}


def decode(name: str, arguments: Mapping[str, object]) -> Request[Any]:
    """Makes the request that a client has sent. The dispatcher checks its values."""
    if not (kind := REQUESTS.get(name)) or not arguments.keys() <= kind.fields.keys():
        raise OutdatedDaemon
    for key, field in kind.fields.items():
        if field.default is REQUIRED and key not in arguments:
            raise InvalidRequest(f"{name} needs a {key}", key)
    return kind(**arguments)
