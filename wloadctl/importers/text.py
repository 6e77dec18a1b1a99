"""Makes names and values of a plan out of another scheduler's text."""

import hashlib
import re

from wloadctl.errors import Refusal
from wloadctl.expr import parse_template

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# What a name cannot hold, and what would be misread in an expression, a copy's name or PLAN@DATE.
_NOT_IN_A_NAME = re.compile(r"""[,/\\'"\[\]():\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]""")
_LONGEST_NAME = 180  # in bytes, which leaves room for a suffix in both a name and a file's name


class Untranslatable(Exception):
    """Part of a job has no counterpart in a plan. The message says which."""


def printable(text: str) -> str:
    """Shows the characters that XML cannot hold as escapes. It is for comments and messages, never for commands."""
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text)


def literal(text: str) -> str:
    """Returns the value that stands for exactly this text, so that a shell's `$(…)` is not taken for a variable."""
    if found := _NOT_IN_XML.search(text):
        raise Untranslatable(f"it holds the control character {found[0]!a}, which a plan cannot")
    escaped = text.replace("$(", "$$(")
    try:
        is_exact = parse_template(escaped).constant == text
    except Refusal as problem:
        raise Untranslatable(str(problem)) from None
    if not is_exact:
        raise Untranslatable("it holds $$(, which a plan would read as a variable")
    return escaped


def folder_path(path: str) -> str:
    """Returns the value that stands for a folder of this host."""
    try:
        return literal(path)
    except Untranslatable as problem:
        raise Refusal(f"jobs cannot run in {printable(path)}: {problem}; rename that folder") from None


def description(text: str) -> str:
    return printable(text).replace("$(", "$ (")


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def node_name(text: str) -> str:
    """Returns the text as a legal name. One that is too long keeps its start, and a fingerprint of the whole."""
    name = _NOT_IN_A_NAME.sub("_", text).strip() or "unnamed"
    if len(name.encode()) > _LONGEST_NAME:
        return f"{name.encode()[: _LONGEST_NAME - 7].decode(errors='ignore')}-{fingerprint(text)}"
    return name


def plan_name(text: str) -> str:
    """Returns a name that can also be a file's, and that a command does not take for a run or an option."""
    name = node_name(text.replace("@", "_").lstrip(".- "))
    return f"plan-{name}" if name.isdigit() else name


class Names:
    """Hands out names that differ from one another."""

    def __init__(self) -> None:
        self._last_suffix: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._last_suffix:
            self._last_suffix[wanted] += 1
            name = f"{wanted}-{self._last_suffix[wanted]}"
        self._last_suffix[name] = 1
        return name
