"""Finds our `$(…)` references in text, and cuts expressions into tokens.

This is not left to lark's lexer because quotes nest: '$(systime('hh'))' is one string.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wloadctl.expr.functions import FUNCTIONS
from wloadctl.expr.limits import MAX_DEPTH
from wloadctl.expr.values import YES_NO, ExprError, quoted

# Wider than a name, since \w leaves out the vowel signs of many scripts. is_variable_name has the last word.
_NAME = r"[^\s\x00-/:-@\[-^`{-\x7f]+"
_DOLLAR = re.compile(rf"\$\$\(?|\$\((?P<variable>{_NAME})\)|\$\((?P<before>\s*)(?P<function>{_NAME})(?P<after>\s*)\(")
_CALL_MARK = re.compile(r"""[()'"]""")
_STRING_MARK = {quote: re.compile(rf"{quote}|\$") for quote in "'\""}
_TOKEN = re.compile(
    rf"""(?P<NUMBER>[0-9]+(?:\.[0-9]+)?)
    |\$\((?P<VARIABLE>{_NAME})\)
    |(?P<_OPEN>\(|\$\((?=\s*{_NAME}\s*\())
    |(?P<CLOSE>\))
    |(?P<_COMMA>,)
    |(?P<COMPARE>[=!<>]=|[<>])
    |(?P<ADD>[-+])
    |(?P<MULTIPLY>[*/%])
    |(?P<STRING>['"])
    |(?P<NAME>\$?[A-Za-z_][A-Za-z0-9_]*)""",
    re.VERBOSE,
)
_BLANKS = re.compile(r"\s*")
_KEYWORDS = {word: f"_{word.upper()}" for word in ("and", "or", "not", "in", "nin", "if", "else")}
_ADVICE = {
    "=": "write == to compare",
    "&": "write and",
    "|": "write or",
    "!": "write not, or !=",
    "$": "write a variable as $(name) and a call as fn(…)",
}


class Token(NamedTuple):
    kind: str
    text: str
    start: int


class Reference(NamedTuple):
    """What stands between `$(` and `)`: a variable's name, or an expression that starts with a call."""

    source: str


def is_variable_name(text: str) -> bool:
    """Letters of any script, digits and underscores, with no digit first."""
    return text.isidentifier()


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ExprError(f"this is nested more than {MAX_DEPTH} levels deep; simplify it")


def split_references(text: str) -> Iterator[str | Reference]:
    """Plain text and references in turn, starting and ending with text. `$$(` becomes `$(`."""
    plain, position = "", 0
    while found := _DOLLAR.search(text, position):
        plain += text[position : found.start()]
        end = _reference_end(text, found, 0)
        if end is None:
            plain += "$(" if found[0] == "$$(" else found[0]
        else:
            yield plain
            yield Reference(text[found.start() + 2 : end - 1])
            plain = ""
        position = end or found.end()
    yield plain + text[position:]


def tokenize(text: str) -> Iterator[Token]:
    position = depth = 0
    while (position := _skip_blanks(text, position)) < len(text):
        found = _TOKEN.match(text, position)
        if found is None or found.lastgroup is None:
            advice = _ADVICE.get(text[position], "put text in plain quotes, and write numbers with 0 to 9")
            raise ExprError(f"unexpected {text[position]!r} in {quoted(text)}; {advice}")
        kind, word, end = found.lastgroup, found[found.lastgroup], found.end()
        if kind == "STRING":
            end = _string_end(text, position, 0)
            word = text[position + 1 : end - 1]
        elif kind == "NAME":
            kind, word = _word_kind(word, text.startswith("(", _skip_blanks(text, end))), word.removeprefix("$")
        elif kind == "VARIABLE" and not is_variable_name(word):
            raise ExprError(f"{quoted(word)} is not a variable's name; use letters, digits and _, with no digit first")
        depth += (kind == "_OPEN") - (kind == "CLOSE")
        check_depth(depth)
        yield Token(kind, word, position)
        position = end


def _skip_blanks(text: str, position: int) -> int:
    blanks = _BLANKS.match(text, position)
    return blanks.end() if blanks else position


def _word_kind(word: str, is_called: bool) -> str:
    name = word.removeprefix("$")
    if word.lower() in _KEYWORDS:
        return _KEYWORDS[word.lower()]
    if is_called:
        return "NAME"
    if word.lower() in YES_NO:
        return "TRUTH"
    if word.upper().startswith("CTL_"):
        return "ACTION"
    if name in FUNCTIONS:
        raise ExprError(f"{name} is a function; write {FUNCTIONS[name].signature}, or $({name}) for a variable")
    raise ExprError(
        f"{quoted(word)} means nothing by itself; write a variable as $(name), text in quotes, yes or no as Y or N, "
        "and a duration as a number of seconds"
    )


def _reference_end(text: str, found: re.Match[str], depth: int) -> int | None:
    """Where the reference that starts at a match of _DOLLAR ends, or None if it is not one of ours."""
    if found["variable"]:
        return found.end() if is_variable_name(found["variable"]) else None
    name = found["function"]
    if not name or not is_variable_name(name):
        return None
    if (found["before"] or found["after"]) and name not in FUNCTIONS:
        return None  # the shell's, as in $(if (cd x); then …)
    check_depth(depth)
    position, unclosed = found.end(), 2
    while mark := _CALL_MARK.search(text, position):
        if mark[0] in "()":
            position, unclosed = mark.end(), unclosed + (1 if mark[0] == "(" else -1)
            if not unclosed:
                return position
        else:
            position = _string_end(text, mark.start(), depth + 1)
    raise ExprError(f"{quoted(text[found.start() :])} is not closed; add the missing )")


def _string_end(text: str, start: int, depth: int) -> int:
    quote, position = text[start], start + 1
    while mark := _STRING_MARK[quote].search(text, position):
        if mark[0] == quote:
            return mark.end()
        found = _DOLLAR.match(text, mark.start())
        position = (_reference_end(text, found, depth) or found.end()) if found else mark.end()
    raise ExprError(f"the string {quoted(text[start + 1 :])} is not closed; add the missing {quote}")
