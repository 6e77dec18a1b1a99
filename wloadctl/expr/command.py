"""Command lines for /bin/sh. Values travel in the environment, and the line only refers to them."""

import re
import shlex
from dataclasses import dataclass

from wloadctl.expr.parser import parse_pieces, refuse_nul
from wloadctl.expr.scope import NO_USES, Scope, Uses, uses_of
from wloadctl.expr.shell import HOLE, Quoting, QuotingContext, find_places
from wloadctl.expr.tree import Call, Term, evaluate, is_secret
from wloadctl.expr.values import MASK, BadValue, Value, as_text

# The quotes that go before and after `${NAME}` to put it between double quotes, and then back as things were.
_AROUND = {Quoting.BARE: ('"', '"'), Quoting.SINGLE: ("'\"", "\"'")}
_QUOTES = {Quoting.DOUBLE: '"', Quoting.SINGLE: "'"}
_ESCAPED = {Quoting.DOUBLE: re.compile(r'[$`\\"]'), Quoting.DOCUMENT: re.compile(r"[$`\\]")}
_INTEGER = re.compile(r"([+-]?)([0-9]+)")
_HOME = re.compile(r'~(?=/)|"?\$(?:HOME(?!\w)|\{HOME\})')
_PLAIN_WORD = re.compile(
    r"""((?:'[^']*'|"(?:\\.|[^"\\$`])*"|\\.|[^ \t\n;&|()<>'"\\$`*?\[])*+)(?:[ \t\n;&|<>]|\Z)""", re.DOTALL
)
_QUOTED_PART = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\\n|\\(.)""", re.DOTALL)
_NOT_A_PROGRAM = re.compile(r"[#~]|\w+=")


@dataclass(frozen=True, slots=True)
class _Insertion:
    term: Term
    place: QuotingContext
    follows_digits: bool  # only asked in arithmetic, where it tells 1$(mm) and 10#$(mm) from $(mm)

    @property
    def is_split(self) -> bool:
        return _is_several(self.term)

    def texts(self, scope: Scope) -> list[str]:
        return evaluate(self.term, scope, self._words)

    def _words(self, value: Value) -> list[str]:
        is_document = self.place.quoting is Quoting.DOCUMENT
        if isinstance(value, tuple) and self.place.quoting is not Quoting.ARITHMETIC:
            items = [self._checked(item) for item in value]
            return ["\n".join(items)] if is_document else items
        text = self._checked(value)
        if self.is_split and not is_document:
            return text.split(" ") if text else []
        return [text]

    def render(self, scope: Scope, values: dict[str, str]) -> str:
        quoting, texts = self.place.quoting, self.texts(scope)
        start = ""
        if self.place.after_backslash:
            # A newline uses the backslash up at any depth of backticks. Between quotes the shell would have kept it.
            start = "\n"
            if quoting in _ESCAPED:
                start += _refer("\\", values)
        before, after = _AROUND.get(quoting, ("", ""))
        if not texts and quoting is Quoting.BARE:
            return start + _refer("", values)  # unquoted, so it is no word, yet it keeps its neighbours apart
        return start + before + '" "'.join(_refer(text, values) for text in texts or [""]) + after

    def describe(self, scope: Scope) -> str:
        if is_secret(self.term):
            return MASK
        quoting, texts = self.place.quoting, self.texts(scope)
        if quoting is Quoting.SINGLE:
            return "' '".join(text.replace("'", "'\\''") for text in texts)
        if quoting in _ESCAPED:
            return '" "'.join(_ESCAPED[quoting].sub(r"\\\g<0>", text) for text in texts)
        return " ".join(map(shlex.quote, texts))

    def _checked(self, value: Value) -> str:
        text = as_text(value)
        if "\0" in text:
            raise BadValue("{} holds a NUL character, which no command can be given; remove it", value)
        if self.place.quoting is not Quoting.ARITHMETIC:
            return text
        integer = _INTEGER.fullmatch(text)
        if integer is None:
            raise BadValue("{} is not an integer, so it cannot go into the shell's (( )); move it out of there", value)
        # The shell would read the month 08 as a faulty octal number.
        return text if self.follows_digits else integer[1] + (integer[2].lstrip("0") or "0")


@dataclass(frozen=True, slots=True)
class Command:
    _body: str | tuple[str | _Insertion, ...]
    uses: Uses

    def render(self, scope: Scope, values: dict[str, str]) -> str:
        """The line for the shell. The environment variables that it refers to are added to `values`."""
        return "".join(piece if isinstance(piece, str) else piece.render(scope, values) for piece in self._pieces)

    def describe(self, scope: Scope) -> str:
        """The line for a person, with values in place and secrets masked."""
        return "".join(piece if isinstance(piece, str) else piece.describe(scope) for piece in self._pieces)

    @property
    def outline(self) -> str:
        """The line as the shell will parse it, with `…` for each value."""
        return "".join(piece if isinstance(piece, str) else "…" for piece in self._pieces)

    def first_word(self, scope: Scope) -> str:
        """The program that the line names, or "" if only the shell can tell. A leading $HOME or ~ is left as it is."""
        line = "".join(piece if isinstance(piece, str) else HOLE for piece in self._pieces).lstrip(" \t\n")
        home = ""
        if found := _HOME.match(line):
            home = found[0].lstrip('"')
            line = line.replace(home, "", 1)
        word = _PLAIN_WORD.match(line)
        if word is None or (not home and _NOT_A_PROGRAM.match(line)):
            return ""
        text, *rest = _QUOTED_PART.sub(_unquoted, word[1]).split(HOLE)
        insertions = (piece for piece in self._pieces if not isinstance(piece, str))
        for following, insertion in zip(rest, insertions, strict=False):
            if insertion.is_split or is_secret(insertion.term):
                return ""
            text += "".join(insertion.texts(scope)[:1]) + following
        if home:
            return home + text if text.startswith("/") else ""
        # A ~ or $HOME that was quoted, or came in a value, must not be taken for the shell's.
        return "" if text.startswith(("~", "$")) else text

    @property
    def _pieces(self) -> tuple[str | _Insertion, ...]:
        return (self._body,) if isinstance(self._body, str) else self._body


def parse_command(text: str) -> Command:
    if "$(" not in text:
        refuse_nul(text)
        return Command(text, NO_USES)
    pieces = parse_pieces(text)
    texts = [piece for piece in pieces if isinstance(piece, str)]
    terms = [piece for piece in pieces if not isinstance(piece, str)]
    if not terms:
        return Command(texts[0], NO_USES)
    body: list[str | _Insertion] = []
    for index, (term, place) in enumerate(zip(terms, find_places(HOLE.join(texts)), strict=True)):
        before, after = texts[index : index + 2]
        quote = _QUOTES.get(place.quoting)
        if quote and _is_several(term) and before[-2:] == " " + quote and after.startswith(quote):
            # Quotes around nothing else would turn "no words" into one empty word.
            before, texts[index + 1], place = before[:-1], after[1:], QuotingContext(Quoting.BARE)
        body.append(before)
        if place.quoting is Quoting.COMMENT:
            body.append("$(...)")
        else:
            body.append(_Insertion(term, place, follows_digits=not before or before[-1].isalnum() or before[-1] == "#"))
    body.append(texts[-1])
    uses = uses_of(piece.term for piece in body if not isinstance(piece, str))
    return Command(tuple(piece for piece in body if piece != ""), uses)


def _is_several(term: Term) -> bool:
    return isinstance(term, Call) and term.function.name in ("words", "outputs")


def _refer(text: str, values: dict[str, str]) -> str:
    name = f"WLOADCTL_VALUE_{len(values) + 1}"
    values[name] = text
    return f"${{{name}}}"


def _unquoted(part: re.Match[str]) -> str:
    if part[2] is not None:
        return re.sub(r'\\\n|\\([$`\\"])', r"\1", part[2])
    return part[1] or part[3] or ""
