"""One attribute's value on one node, and how values combine down the tree."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar, cast

from wloadctl.errors import Refusal
from wloadctl.expr import NO_USES, Scope, Template, Uses, parse_template, uses_of
from wloadctl.plan import values
from wloadctl.plan.attributes import ATTRIBUTES, ENTRY_KEYS, PARA, SECRETS_ALLOWED, Attribute, Form
from wloadctl.plan.tags import Kind

DEFAULT_DEPTH, JOB_TYPE_DEPTH = -2, -1
ITSELF = ""  # as a source: the node that has the setting, which lets like nodes share one
_ONLY_VARIABLES = re.compile(r"(?:\$\(\w+\)\s*)+")

_Value = TypeVar("_Value", covariant=True)


class Parsed(NamedTuple, Generic[_Value]):
    value: _Value | None
    template: Template | None = None  # in place of the value, if the text has something to resolve first
    uses: Uses = NO_USES


class Chosen(NamedTuple, Generic[_Value]):
    """The setting that holds for a node at some moment, and what its text comes to if it has variables."""

    setting: "Setting[_Value]"
    text: str | None

    @property
    def value(self) -> _Value:
        setting = self.setting
        if self.text is None:
            return cast(_Value, setting.parsed.value)
        with setting.named_in_refusals():
            return setting.attribute.parse(self.text)


@dataclass(frozen=True, slots=True, eq=False)
class Setting(Generic[_Value]):
    attribute: Attribute[_Value]
    text: str
    parsed: Parsed[_Value]
    source: str | None  # the node or job type that set it; None for a default
    depth: int  # of that node, so the greater is the nearer
    blank: Template | None = None  # its text, if that could come to nothing
    fallback: "Setting[_Value] | None" = None  # the one that it overrides, which holds if its text does

    def choices(self) -> Iterator["Setting[_Value]"]:
        """This setting, and each that it may fall back on."""
        setting: Setting[_Value] | None = self
        while setting:
            yield setting
            setting = setting.fallback

    def choose(self, scope: Scope) -> Chosen[_Value] | None:
        """The nearest setting that is not empty, else the default. An empty variable acts as an empty element does."""
        for setting in self.choices():
            if not setting.blank:
                return Chosen(setting, None)
            with setting.named_in_refusals():
                text = setting.blank.render(scope).strip()
            if text:
                return Chosen(setting, text if setting.parsed.template else None)
        default = DEFAULTS.get(self.attribute.name)
        return Chosen(default, None) if default else None

    @contextmanager
    def named_in_refusals(self) -> Iterator[None]:
        try:
            yield
        except Refusal as problem:
            raise Refusal(f"{self.attribute.name} {self.text}: {problem}") from None


Settings = Mapping[str, Setting[Any]]


@lru_cache(maxsize=1024)
def read_setting(name: str, kind: Kind, text: str, source: str | None, depth: int) -> Setting[Any]:
    attribute, parsed = ATTRIBUTES[name], _parse_checked(name, kind, text)
    blank = parsed.template
    if (
        attribute.inherited
        and attribute.form is Form.CODE
        and name not in ENTRY_KEYS
        and _ONLY_VARIABLES.fullmatch(text)
    ):
        blank = parse_template(text)
    return Setting(attribute, text, parsed, source, depth, blank)


@lru_cache(maxsize=1024)
def _parse_checked(name: str, kind: Kind, text: str) -> Parsed[Any]:
    if kind is Kind.JOB and name in ("progname", "para"):
        return Parsed(text)  # quotes may span the two, so they are parsed together as the job's command
    parsed = _parse(ATTRIBUTES[name], kind, text)
    if "secret" in parsed.uses.functions and name not in SECRETS_ALLOWED:
        raise Refusal(
            "secret() would be stored or shown from here; use it only in a job's command, prevshell, nextshell or env"
        )
    return parsed


def _parse(attribute: Attribute[Any], kind: Kind, text: str) -> Parsed[Any]:
    if attribute.form is Form.LITERAL:
        return Parsed(attribute.parse(text))
    if attribute.form is not Form.CODE:
        is_bare_call = attribute.name == "errdelay" and text.startswith("backoff(")
        template = parse_template(f"$({text})" if is_bare_call else text)
        if template.constant is None:
            return Parsed(None, template, template.uses)
        return Parsed(attribute.parse(template.constant))
    code = values.variable_change(text) if attribute is PARA and kind is Kind.MODIVARV else attribute.parse(text)
    return Parsed(code, None, uses_of(code.values()) if isinstance(code, dict) else code.uses)


DEFAULTS: Settings = {
    name: read_setting(name, Kind.JOB, attribute.default, None, DEFAULT_DEPTH)
    for name, attribute in ATTRIBUTES.items()
    if attribute.default
}


def merge_entries(*settings: Setting[Any]) -> Setting[Any]:
    """Joins settings of a repeatable attribute, the farthest first. Of those with one key, the nearest wins."""
    near, entries = settings[-1], dict[str, Template]()
    for key, value in (entry for each in settings for entry in (each.parsed.value or {}).items()):
        entries.pop(key, None)  # so that they stay in order of nearness
        entries[key] = value
    texts = "\n".join(each.text for each in settings)
    lines = {ENTRY_KEYS[near.attribute.name](line): line for line in texts.splitlines()}
    parsed = Parsed(entries, None, uses_of(each.parsed for each in settings))
    return Setting(near.attribute, "\n".join(lines.values()), parsed, near.source, near.depth)


def override(far: Settings, near: Settings) -> Settings:
    """The nearer value wins. With nothing nearer the mapping is shared, which keeps a large plan small."""
    if not near:
        return far
    merged = {**far, **near}
    for name in far.keys() & near.keys():
        merged[name] = (merge_entries if name in ENTRY_KEYS else _on_top_of)(far[name], near[name])
    for chosen, other in (("agentid", "hostuser"), ("hostuser", "agentid")):
        if chosen in near and other not in near and not near[chosen].blank:
            merged.pop(other, None)
    return merged


def _on_top_of(far: Setting[Any], near: Setting[Any]) -> Setting[Any]:
    if not near.blank:
        return near
    return replace(near, fallback=_on_top_of(far, near.fallback) if near.fallback else far)
