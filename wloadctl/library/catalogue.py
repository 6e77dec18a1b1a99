"""The methods that the contract gives `Client`: one for each operation, and one for each route that fixes a field."""

import re
from collections.abc import Iterator, Mapping
from inspect import Parameter, Signature, cleandoc
from textwrap import fill
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from wloadctl.contract.catalogue import REQUESTS
from wloadctl.contract.fields import About
from wloadctl.contract.request import REQUIRED, Command, Field, Request
from wloadctl.contract.routes import Route
from wloadctl.contract.validation import alternatives, meaning_of, without_none
from wloadctl.library.paging import Pager, pager_of
from wloadctl.results.classes import attribute_name

_NOT_GIVEN = ("texts", "environment", "request_key")  # the first two are the transport's, and the last is `key`
_SUBJECTS = ("plan", "node")  # which may follow the required arguments without their names
_FOLDER = Field(
    Annotated[str, About("Send the text, as if it lay in this folder of the daemon's host, where its jobs run.")]
    | None,
    None,
)
_IN_PYTHON = {  # the help of a field that Python takes in more forms than JSON has, around the contract's own
    "run": "{} Or the run itself.",
    "path": "On this machine.",
    "target": "A loaded plan's name or, for an admin, a file of this machine.",
    "backfill": "Its number, or what `backfill` has returned.",
    **dict.fromkeys(("pairs", "lists"), "{} Or a dict of the same."),
}
_WIDTH = 104


class Method(NamedTuple):
    name: str
    kind: type[Request[Any]]
    help: str
    fields: Mapping[str, Field]  # by the name of its parameter
    fixed: Mapping[str, object]
    pager: Pager | None

    @property
    def takes_folder(self) -> bool:
        return self.fields.get("folder") is _FOLDER

    @property
    def signature(self) -> Signature:
        """Has what the method acts on first. All else goes by name."""
        first = [name for name, field in self.fields.items() if field.default is REQUIRED and name != "reason"]
        others = [name for name in self.fields if name not in first]
        if others and others[0] in _SUBJECTS:
            first.append(others.pop(0))
        kinds = dict.fromkeys(first, Parameter.POSITIONAL_OR_KEYWORD) | dict.fromkeys(others, Parameter.KEYWORD_ONLY)
        return Signature([Parameter(name, kind, default=self._default(name)) for name, kind in kinds.items()])

    def _default(self, name: str) -> object:
        default = self.fields[name].default
        return Parameter.empty if default is REQUIRED else {} if isinstance(default, Mapping) else default

    @property
    def docstring(self) -> str:
        parts = [fill(self.help, _WIDTH), *([self.pager.help] if self.pager else [])]
        helps = ((name, _help_in_python(self.fields[name].kind)) for name in self.signature.parameters)
        lines = [
            fill(f"{name}: {text}", _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for name, text in helps
            if text
        ]
        return "\n\n".join([*parts, *(["\n".join(["Args:", *lines])] if lines else [])])


def help_of(kind: Any) -> str | None:
    """Returns what the contract says of a field of this type."""
    abouts = (about for each in alternatives(kind) if get_origin(each) is Annotated for about in get_args(each)[:0:-1])
    return next((about.help for about in abouts if about.help), None)


def _help_in_python(kind: Any) -> str | None:
    return _IN_PYTHON.get(meaning_of(kind) or "", "{}").format(help_of(kind) or "")


def _methods_of(kind: type[Request[Any]]) -> Iterator[Method]:
    pager = pager_of(kind)
    hidden = (*_NOT_GIVEN, *(pager.cursor_fields if pager else ()))
    fields = {name: field for name, field in kind.fields.items() if name not in hidden}
    if pager:
        fields["limit"] = Field(fields["limit"].kind | None, None)
    if issubclass(kind, Command) and "texts" in kind.fields:
        fields["folder"] = _FOLDER
    key = {"key": kind.fields["request_key"]} if "request_key" in kind.fields else {}
    help = " ".join(cleandoc(kind.operation.help).split())
    yield Method(kind.operation.name, kind, help, fields | key, {}, pager)
    for route in (each for each in kind.routes if each.fixed):
        yield Method(
            attribute_name(route.id), kind, route.help or help, _fields_of(route, fields) | key, route.fixed, pager
        )


def _fields_of(route: Route, fields: Mapping[str, Field]) -> dict[str, Field]:
    required = [route.aliases.get(name, name) for name in (*re.findall(r"\{(\w+)\}", route.path), *route.requires)]
    taken = {route.aliases.get(name, name) for name in route.takes}
    found = {name: Field(without_none(fields[name].kind), REQUIRED) for name in required}
    found |= {name: field for name, field in fields.items() if name in taken and name not in found}
    for name in found.keys() & route.field_help.keys():
        found[name] = found[name]._replace(kind=Annotated[found[name].kind, About(route.field_help[name])])
    return found


METHODS = {each.name: each for kind in REQUESTS.values() if not kind.is_internal for each in _methods_of(kind)}
