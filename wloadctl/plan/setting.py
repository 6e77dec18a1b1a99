"""One attribute's value on one node, and how values combine down the tree."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from wloadctl.errors import Refusal
from wloadctl.expr import NO_USES, Scope, Template, Uses, parse_command, parse_template
from wloadctl.plan import values
from wloadctl.plan.attributes import ATTRIBUTES, SECRETS_ALLOWED, Attribute, Form
from wloadctl.plan.tags import Kind

DEFAULT_DEPTH, JOB_TYPE_DEPTH = -2, -1
ITSELF = ""  # as a source: the node that has the setting, which lets like nodes share one


class Parsed(NamedTuple):
    value: Any
    template: Template | None = None  # in place of the value, if the text has something to resolve first
    uses: Uses = NO_USES


@dataclass(frozen=True, slots=True, eq=False)
class Setting:
    attribute: Attribute
    text: str
    parsed: Parsed
    source: str | None  # the node or job type that set it; None for a default
    depth: int  # of that node, so the greater is the nearer

    def resolve(self, scope: Scope) -> Any:
        value, template, _ = self.parsed
        if template is None:
            return value
        try:
            text = template.render(scope).strip()
            return self.attribute.parse(text) if text else _unset(self.attribute)
        except Refusal as problem:
            raise Refusal(f"{self.attribute.name} {self.text}: {problem}") from None


Settings = Mapping[str, Setting]


def _unset(attribute: Attribute) -> Any:
    """A variable with no text leaves an attribute at its default, as an empty element does."""
    return attribute.parse(attribute.default) if attribute.default else None


@lru_cache(maxsize=1024)
def read_setting(name: str, kind: Kind, text: str, source: str | None, depth: int) -> Setting:
    return Setting(ATTRIBUTES[name], text, _parse_checked(name, kind, text), source, depth)


@lru_cache(maxsize=1024)
def _parse_checked(name: str, kind: Kind, text: str) -> Parsed:
    if kind is Kind.JOB and name in ("progname", "para"):
        return Parsed(text)  # quotes may span the two, so they are parsed together as the job's command
    parsed = _parse(ATTRIBUTES[name], kind, text)
    if "secret" in parsed.uses.functions and name not in SECRETS_ALLOWED:
        raise Refusal(
            "secret() would be stored or shown from here; use it only in a job's command, prevshell, nextshell or env"
        )
    return parsed


def _parse(attribute: Attribute, kind: Kind, text: str) -> Parsed:
    if attribute.form is Form.LITERAL:
        return Parsed(attribute.parse(text))
    if attribute.form is not Form.CODE:
        is_bare_call = attribute.name == "errdelay" and text.startswith("backoff(")
        template = parse_template(f"$({text})" if is_bare_call else text)
        if template.constant is None:
            return Parsed(None, template, template.uses)
        return Parsed(attribute.parse(template.constant))
    if attribute.name == "para":
        code: Any = values.variable_change(text) if kind is Kind.MODIVARV else values.arguments(text)
    else:
        code = parse_command(text) if attribute.parse is str else attribute.parse(text)
    uses = NO_USES
    for part in code.values() if isinstance(code, dict) else [code]:
        uses |= part.uses
    return Parsed(code, None, uses)


DEFAULTS: Settings = {
    name: read_setting(name, Kind.JOB, attribute.default, None, DEFAULT_DEPTH)
    for name, attribute in ATTRIBUTES.items()
    if attribute.default
}


def merge_env(far: Setting, near: Setting) -> Setting:
    entries = {**far.parsed.value, **near.parsed.value}
    lines = {line.partition("=")[0].strip(): line for line in f"{far.text}\n{near.text}".splitlines()}
    parsed = Parsed(entries, None, far.parsed.uses | near.parsed.uses)
    return Setting(near.attribute, "\n".join(lines.values()), parsed, near.source, near.depth)


def override(far: Settings, near: Settings) -> Settings:
    """The nearer value wins. With nothing nearer the mapping is shared, which keeps a large plan small."""
    if not near:
        return far
    merged = {**far, **near}
    if "env" in far and "env" in near:
        merged["env"] = merge_env(far["env"], near["env"])
    for chosen, other in (("agentid", "hostuser"), ("hostuser", "agentid")):
        if chosen in near:
            merged.pop(other, None)
    return merged
