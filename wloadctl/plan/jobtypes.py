"""Kinds of job: the built-in ones, and those that a site defines in its configuration."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from wloadctl.errors import Refusal, suggest
from wloadctl.expr import parse_command
from wloadctl.plan import rules
from wloadctl.plan.attributes import ALIASES, ATTRIBUTES, ENTRY_KEYS
from wloadctl.plan.language import RESERVED
from wloadctl.plan.setting import JOB_TYPE_DEPTH, Setting, Settings, merge_entries, read_setting
from wloadctl.plan.tags import TAGS, Kind

_PLACEHOLDER = re.compile(r"(?<!\$)\{(progname|para|exppara)\}")


@dataclass(frozen=True)
class JobType:
    command: str
    defaults: Settings

    @cached_property
    def _pieces(self) -> list[str]:
        """Text and the names of placeholders, in turn."""
        return _PLACEHOLDER.split(self.command)

    def command_line(self, settings: Settings) -> str:
        pieces = self._pieces.copy()
        pieces[1::2] = [settings[name].text if name in settings else "" for name in pieces[1::2]]
        return "".join(pieces).strip()


BUILT_IN_TYPES = {name: JobType(tag.command, {}) for name, tag in TAGS.items() if tag.kind is Kind.JOB}


def with_site_types(definitions: Mapping[str, Mapping[str, str]]) -> Mapping[str, JobType]:
    """The built-in types and those of a site, by tag."""
    return _with_site_types(tuple((name, tuple(each.items())) for name, each in definitions.items()))


@lru_cache(maxsize=256)  # so that they are not read again for each plan
def _with_site_types(definitions: tuple[tuple[str, tuple[tuple[str, str], ...]], ...]) -> Mapping[str, JobType]:
    return BUILT_IN_TYPES | {name: site_job_type(name, dict(entries)) for name, entries in definitions}


def site_job_type(name: str, definition: Mapping[str, str]) -> JobType:
    if not re.fullmatch(r"[^\W\d][\w.-]*", name) or name != name.lower():
        raise Refusal("that cannot be a tag; name it in small letters, digits, dots and dashes")
    if name in RESERVED:
        raise Refusal(f"<{name}> is already part of the plan language; choose another name")
    if not definition.get("command"):
        raise Refusal('it has no command; add command = "program {progname} {para}"')
    parse_command(definition["command"])
    defaults: dict[str, Setting[Any]] = {}
    inheritable = [each for each, attribute in ATTRIBUTES.items() if attribute.inherited]
    for written, text in definition.items():
        if written == "command":
            continue
        if (key := ALIASES.get(written, written)) not in inheritable:
            raise Refusal(f"{written} is not an inherited attribute{suggest(key, inheritable) or '; remove it'}")
        if key != written and key in definition:
            raise Refusal(f"{written} is another name for {key}, and both are set; keep one")
        if key == "exppara" and "{exppara}" not in definition["command"]:
            raise Refusal("its command has no place for exppara; add {exppara} to it")
        entries = text.splitlines() if key in ENTRY_KEYS else [text]
        for entry in entries:
            try:
                setting = read_setting(key, Kind.JOB, entry, f"jobtype {name}", JOB_TYPE_DEPTH)
            except Refusal as problem:
                raise Refusal(f"{written}: {problem}") from None
            defaults[key] = merge_entries(defaults[key], setting) if key in ENTRY_KEYS and key in defaults else setting
    for _, clash in rules.clashes(defaults):
        raise Refusal(clash)
    return JobType(definition["command"], defaults)
