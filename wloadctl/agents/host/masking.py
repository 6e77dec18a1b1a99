"""Hides secrets in output, in the forms in which programs print them. The keeper and the views share this."""

from __future__ import annotations

import json
import os
import re
from base64 import b64encode
from bisect import bisect_right
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

MASK = b"***"

_COLOUR_CODE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|\Z)|\Z)")  # or the start of one, at the end
_WIDEST_COLOURED = 24  # bytes for one character
_SHORTEST_LINE = 4  # of a secret of several lines; a shorter one, such as a brace, is in any output
_SHORTEST_BASE64 = 8  # of a part of an encoded secret
_BREAK_IN_BASE64 = re.compile(rb"\n(?<=[\w+/-]{60}\n)")  # programs wrap it at 60, 64 or 76 characters
_ESCAPED_IN_URLS = [re.compile(rb"[^\w.%s-]" % safe) for safe in (b"", b"*", b"~", b"~/", b"~ +", b"~!*'()")]
_URL_SAFE_BASE64 = bytes.maketrans(b"+/", b"-_")
_C_ESCAPES = {b"\n": b"\\n", b"\t": b"\\t", b"\r": b"\\r", b"\\": b"\\\\", b"'": b"\\'"}


def forms_of_all(secrets: Iterable[bytes], encoding: str = "utf-8") -> list[bytes]:
    """Lists what is to be hidden of these secrets, in the output of a job that prints in that encoding."""
    return sorted({form for secret in secrets for form in _forms_of(secret, encoding)})


def _forms_of(secret: bytes, encoding: str) -> set[bytes]:
    if not (bare := secret.strip()):
        return set()
    lines = (line.strip() for line in bare.splitlines())
    forms = {bare, *(line for line in lines if len(line) >= _SHORTEST_LINE)}
    with suppress(UnicodeError):  # then no job can print it in that encoding
        forms |= {form.decode().encode(encoding) for form in forms}
    return {*forms, *_in_urls(bare), *_in_json(bare), *_in_shells(bare), *_in_base64(bare, secret)}


def _in_urls(secret: bytes) -> Iterator[bytes]:
    for escaped in _ESCAPED_IN_URLS:
        upper = escaped.sub(lambda found: b"%%%02X" % found[0][0], secret)
        for form in (upper, re.sub(rb"%..", lambda found: found[0].lower(), upper)):
            yield from (form, form.replace(b"%20", b"+"))


def _in_json(secret: bytes) -> Iterator[bytes]:
    """Some libraries escape the slash too, and some what is special in HTML."""
    for is_ascii in (True, False):
        form = os.fsencode(json.dumps(os.fsdecode(secret), ensure_ascii=is_ascii)[1:-1])
        yield from (form, form.replace(b"/", b"\\/"), re.sub(rb"[<>&]", lambda it: b"\\u%04x" % it[0][0], form))


def _in_shells(secret: bytes) -> Iterator[bytes]:
    """Within single quotes, double quotes and bash's `$'…'`, and as `printf %q` writes it."""
    yield from (secret.replace(b"'", quote) for quote in (b"'\\''", b"'\"'\"'"))
    yield from (re.sub(special, rb"\\\g<0>", secret) for special in (rb'[$`"\\]', rb"[][ !\"$&'()*,;<>?\\^`{|}]"))
    for unprintable in (rb"[\0-\x1f\x7f'\\]", rb"[\0-\x1f\x7f-\xff'\\]"):
        yield re.sub(unprintable, lambda found: _C_ESCAPES.get(found[0], b"\\%03o" % found[0][0]), secret)


def _in_base64(bare: bytes, secret: bytes) -> Iterator[bytes]:
    """By itself, with the newline that `echo` adds, and at each of the three offsets within a longer text."""
    wholes = [b64encode(each) for each in {bare, secret, secret + b"\n"}]
    parts = (b64encode(bytes(shift) + bare)[-(-shift * 4 // 3) : (shift + len(bare)) * 4 // 3] for shift in range(3))
    for form in (*wholes, *(each for each in parts if len(each) >= _SHORTEST_BASE64)):
        yield from (form, form.translate(_URL_SAFE_BASE64))


class _Reading:
    """Output as it is, or without something that may split a secret: colour codes, or the line breaks in base64."""

    def __init__(self, output: bytes, left_out: re.Pattern[bytes] | None = None) -> None:
        self.text = left_out.sub(b"", output) if left_out else output
        self._gaps = left_out.finditer(output) if left_out else iter(())
        self._places, self._shifts = [0], [0]  # from each place in the text on, how much further on the output is

    @classmethod
    def all_of(cls, output: bytes) -> list[_Reading]:
        return [cls(output), *(cls(output, each) for each in (_COLOUR_CODE, _BREAK_IN_BASE64) if each.search(output))]

    def in_output(self, place: int) -> int:
        for gap in self._gaps:  # which are counted only once something has been found
            self._places.append(gap.start() - self._shifts[-1])
            self._shifts.append(self._shifts[-1] + len(gap[0]))
        return place + self._shifts[bisect_right(self._places, place) - 1]

    def spans(self, form: bytes) -> Iterator[tuple[int, int]]:
        found = self.text.find(form)
        while found >= 0:
            yield self.in_output(found), self.in_output(found + len(form) - 1) + 1
            found = self.text.find(form, found + 1)

    def begun(self, form: bytes) -> Iterator[int]:
        """Yields where the form begins, if the text ends in the middle of it."""
        found = self.text.find(form[:1], max(len(self.text) - len(form) + 1, 0))
        while found >= 0 and not form.startswith(self.text[found:]):
            found = self.text.find(form[:1], found + 1)
        if found >= 0:
            yield self.in_output(found)


def _spans(output: bytes, forms: Sequence[bytes]) -> list[tuple[int, int]]:
    readings = _Reading.all_of(output) if forms else []
    return sorted(span for reading in readings for form in forms for span in reading.spans(form))


def holds_any(output: bytes, forms: Sequence[bytes]) -> bool:
    return bool(_spans(output, forms))


def masked(output: bytes, forms: Sequence[bytes], start: int, stop: int) -> bytes:
    """Returns a part of the output. A form that lies partly outside it is hidden too, and marked where it begins."""
    pieces, at = [], start
    for first, last in _spans(output, forms):
        if last > at and first < stop:
            pieces += [output[at:first], MASK] if first >= at else []
            at = last
    return b"".join([*pieces, output[at:stop]])


def reach_of(forms: Sequence[bytes]) -> int:
    """How many bytes one of the forms may take up in output, with a colour code around each character."""
    return _WIDEST_COLOURED * max(map(len, forms), default=0)


def end_of_safe_part(output: bytes, forms: Sequence[bytes]) -> int:
    """Finds where the output ends, leaving out an end that more of it could make into a secret."""
    start = max(len(output) - reach_of(forms), 0)
    begun = (place for reading in _Reading.all_of(output[start:]) for form in forms for place in reading.begun(form))
    return start + min(begun, default=len(output) - start)


class Masker:
    """Masks output that comes in pieces, wherever those are cut."""

    def __init__(self, forms: Sequence[bytes]) -> None:
        self._forms, self._margin = forms, reach_of(forms)
        self._kept, self._given = b"", 0  # the latest output, and how much of that has been given out

    def feed(self, piece: bytes) -> bytes:
        if not self._forms:
            return piece
        self._kept += piece
        return self._give(end_of_safe_part(self._kept, self._forms))

    def flush(self) -> bytes:
        return self._give(len(self._kept))

    def _give(self, stop: int) -> bytes:
        stop = max(stop, self._given)
        output, cut = masked(self._kept, self._forms, self._given, stop), max(stop - self._margin, 0)
        self._kept, self._given = self._kept[cut:], stop - cut
        return output
