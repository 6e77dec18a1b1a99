"""Reads a command line as /bin/sh will, just far enough to learn how each of our values is quoted there.

The line comes with a HOLE in place of each value. A value only ever reaches the shell as an environment variable,
so a misreading here could split it into words or leave it unexpanded, but could not run it. Arithmetic is the
exception, as bash evaluates what it finds in a variable there: those places take nothing but integers.

Faults in the shell's own syntax, such as an unclosed quote, are left for the shell to report.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from wloadctl.expr.tokens import check_depth
from wloadctl.expr.values import ExprError

HOLE = "\0"


class Quoting(Enum):
    BARE = auto()
    DOUBLE = auto()
    SINGLE = auto()
    DOCUMENT = auto()  # the body of a here-document
    ARITHMETIC = auto()
    COMMENT = auto()


class QuotingContext(NamedTuple):
    quoting: Quoting
    after_backslash: bool = False  # one that would escape the first character put here


_BARE = QuotingContext(Quoting.BARE)
_SPECIAL = re.compile(r"""['"\\`#<(]|\$\W""")
_WORD_ENDS = " \t\n;&|()<>"
_RESERVED = re.compile(r"(case|esac|if|then|elif|else|while|until|do|for|!|\{)(?=[ \t\n;&|()<>]|\Z)")
_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^ \t\n;&|()<>'"\\])*)""", re.DOTALL)
_QUOTED_PART = re.compile(r"""'([^']*)'|"([^"]*)"|\\(.)""", re.DOTALL)
_PARAMETER = re.compile(r"[#!]?(?:\w+|[-@*#?$!])?")
_BACKQUOTED = re.compile(r"(?:\\.|[^`\\])*", re.DOTALL)
_DOLLAR_QUOTED = re.compile(r"(?:\\.|[^'\\])*", re.DOTALL)
_BACKSLASHES = re.compile(rf"(\\+)({HOLE}?)")


class _Document(NamedTuple):
    delimiter: str
    is_quoted: bool
    strips_tabs: bool


def find_places(line: str) -> list[QuotingContext]:
    """The place of each HOLE in a command line, in order."""
    if not _SPECIAL.search(line):
        return [_BARE] * line.count(HOLE)
    places: list[QuotingContext] = []
    _Reader(line, places, 0).commands(is_nested=False)
    return places


class _Reader:
    """Each method starts just after a construct's opening mark, and stops just after its closing one."""

    def __init__(self, text: str, places: list[QuotingContext], depth: int) -> None:
        self.text = text
        self.places = places
        self.depth = depth
        self.position = 0

    def commands(self, is_nested: bool) -> None:
        """A list of commands: the whole line, or the inside of `$( … )`."""
        opened: list[str] = []  # "(" and "case": a ) inside a case ends a pattern, not the list
        documents: list[_Document] = []
        starts_word = starts_command = True
        while character := self._peek():
            if self._take("\\\n"):
                continue
            if starts_word and character == "#":
                self._mark(self._until("\n"), Quoting.COMMENT)
            elif starts_word and starts_command and (reserved := _RESERVED.match(self.text, self.position)):
                self.position = reserved.end()
                if reserved[0] == "case":
                    opened.append("case")
                elif reserved[0] == "esac" and opened[-1:] == ["case"]:
                    opened.pop()
                starts_command = reserved[0] != "case"
            elif starts_command and self._take("(("):
                self._arithmetic("(", ")", unclosed=2)
            elif self._take("<<<"):
                starts_word = True
            elif document := _DOCUMENT.match(self.text, self.position):
                documents.append(self._document_opening(document))
            elif character in _WORD_ENDS:
                self.position += 1
                starts_word, starts_command = True, starts_command or character not in " \t<>"
                if character == "\n":
                    while documents:
                        self._document_body(documents.pop(0))
                elif character == "(":
                    opened.append("(")
                elif character == ")" and opened[-1:] == ["("]:
                    opened.pop()
                elif character == ")" and is_nested and not opened:
                    return
            else:
                starts_word = starts_command = False
                self._word_part()

    def expanded(self, quoting: Quoting, closing: str) -> None:
        """Text in which only $, ` and \\ are special."""
        while self._peek() and not (closing and self._take(closing)):
            self._step(quoting, is_quoted=True)

    def _word_part(self) -> None:
        if self._take("'"):
            self._single_quotes()
        elif self._take('"'):
            self.expanded(Quoting.DOUBLE, '"')
        elif self._take("$'"):
            self._dollar_quotes()
        else:
            self._step(Quoting.BARE, is_quoted=False)

    def _step(self, quoting: Quoting, is_quoted: bool) -> None:
        """One character, escape or expansion."""
        character = self._peek()
        self.position += 1
        if character == HOLE:
            self.places.append(QuotingContext(quoting))
        elif character == "\\":
            if self._peek() == HOLE:
                self.places.append(QuotingContext(quoting, after_backslash=True))
            self.position += 1
        elif character in "`$":
            self.depth += 1
            check_depth(self.depth)
            if character == "`":
                self._backquotes(quoting, is_quoted)
            else:
                self._dollar(quoting, is_quoted)
            self.depth -= 1

    def _dollar(self, quoting: Quoting, is_quoted: bool) -> None:
        if self._take("(("):
            self._arithmetic("(", ")", unclosed=2)
        elif self._take("("):
            self.commands(is_nested=True)
        elif self._take("["):
            self._arithmetic("[", "]", unclosed=1)
        elif self._take("{"):
            self._parameter(quoting, is_quoted)
        else:
            self._take("$")

    def _single_quotes(self) -> None:
        self._mark(self._until("'"), Quoting.SINGLE)
        self.position += 1

    def _dollar_quotes(self) -> None:
        # bash reads escapes here, where dash sees a dollar sign and plain single quotes.
        body = self._match(_DOLLAR_QUOTED)
        if HOLE in body or ("'" in body and self.text.find(HOLE, self.position) >= 0):
            raise ExprError("shells disagree about $'…', so a value cannot go in or after this one; use plain quotes")
        self.position += 1

    def _backquotes(self, quoting: Quoting, is_quoted: bool) -> None:
        body = self._match(_BACKQUOTED)
        self.position += 1
        if any(hole and len(run) > 1 and len(run) % 2 for run, hole in _BACKSLASHES.findall(body)):
            raise ExprError("a value cannot follow these backslashes inside `…`; write $( … ) for the backticks")
        if quoting is Quoting.DOCUMENT and '\\"' in body and HOLE in body:
            raise ExprError('shells disagree about \\" inside `…` in a here-document; write $( … ) for the backticks')
        # The shell takes off one layer of backslashes, and then reads the rest as a command of its own.
        inner = re.sub(r'\\([$`\\"])' if is_quoted else r"\\([$`\\])", r"\1", body)
        _Reader(inner, self.places, self.depth).commands(is_nested=False)

    def _arithmetic(self, opening: str, closing: str, unclosed: int) -> None:
        while unclosed and (character := self._peek()):
            unclosed += (character == opening) - (character == closing)
            self._step(Quoting.ARITHMETIC, is_quoted=True)

    def _parameter(self, quoting: Quoting, is_quoted: bool) -> None:
        """`${name…}`. Quotes start afresh in it, so a value there counts as bare even between double quotes."""
        self._match(_PARAMETER)
        if self._peek() == HOLE:
            raise ExprError("a value cannot be part of the name in ${…}; read such a variable with printenv")
        if self._take("["):
            self._arithmetic("[", "]", unclosed=1)
        operator = self.text[self.position : self.position + 2]
        is_offset = operator.startswith(":") and operator not in (":-", ":=", ":?", ":+")
        if is_offset or quoting is Quoting.ARITHMETIC:
            self._arithmetic("{", "}", unclosed=1)
            return
        is_pattern = operator.startswith(("#", "%", "/"))
        first = len(self.places)
        while self._peek() and not self._take("}"):
            if is_quoted and not is_pattern and self._peek() != '"':
                self._step(Quoting.BARE, is_quoted=True)
            else:
                self._word_part()
        if is_pattern and quoting is Quoting.DOCUMENT and len(self.places) > first:
            # dash ignores the quotes there, and would read the value as a pattern.
            raise ExprError("a value cannot be a pattern of ${…} in a here-document; set a shell variable before it")

    def _document_opening(self, found: re.Match[str]) -> _Document:
        if HOLE in found[2]:
            raise ExprError("a value cannot mark the end of a here-document; use a fixed word such as EOF")
        self.position = found.end()
        delimiter = _QUOTED_PART.sub(lambda part: part[1] or part[2] or part[3] or "", found[2])
        return _Document(delimiter, is_quoted=delimiter != found[2], strips_tabs=bool(found[1]))

    def _document_body(self, document: _Document) -> None:
        lines: list[str] = []
        is_continued = False
        while self._peek():
            line = self._until("\n")
            self.position += 1
            if not is_continued and (line.lstrip("\t") if document.strips_tabs else line) == document.delimiter:
                break
            is_continued = not document.is_quoted and (len(line) - len(line.rstrip("\\"))) % 2 == 1
            lines.append(line)
        body = "\n".join(lines)
        if not document.is_quoted:
            _Reader(body, self.places, self.depth).expanded(Quoting.DOCUMENT, "")
        elif HOLE in body:
            raise ExprError(
                "a value cannot go into a here-document whose end word is quoted; "
                "take the quotes off that word, or write $$( for a plain $("
            )

    def _mark(self, text: str, quoting: Quoting) -> None:
        self.places += [QuotingContext(quoting)] * text.count(HOLE)

    def _peek(self) -> str:
        return self.text[self.position : self.position + 1]

    def _take(self, mark: str) -> bool:
        is_there = self.text.startswith(mark, self.position)
        if is_there:
            self.position += len(mark)
        return is_there

    def _until(self, mark: str) -> str:
        start, end = self.position, self.text.find(mark, self.position)
        self.position = len(self.text) if end < 0 else end
        return self.text[start : self.position]

    def _match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.position)
        text = found[0] if found else ""
        self.position += len(text)
        return text
