"""Looks for texts and for the job's message in its output, piece by piece."""

from __future__ import annotations

import binascii
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from .masking import holds_any

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from wloadctl.agents.interface import Search

    from .record import Report

MOST_DATA = 1 << 20  # bytes of a message, and of outputs
_MESSAGE = re.compile(rb"\n(?:TASKCTL|WLOADCTL)_JOB_RETMSG=")
_LONGEST_PREFIX = len("\nWLOADCTL_JOB_RETMSG=")


def report_data(name: str, data: bytes | bytearray | None, secrets: Sequence[bytes]) -> Report:
    """Puts a message or outputs in a report, whole or not at all. `secrets` are the forms that it must not hold."""
    if data is not None and len(data) > MOST_DATA:
        return {name: None, f"{name}_too_large": True}
    if data and holds_any(bytes(data), secrets):
        return {name: None, f"{name}_has_secret": True}
    return {name: None if data is None else binascii.b2a_base64(data, newline=False).decode()}


class Finder:
    def __init__(
        self, texts: Iterable[str], encodings: Sequence[str], wants_message: bool, secrets: Sequence[bytes] = ()
    ) -> None:
        self._secrets = secrets
        self.printed = dict.fromkeys(texts, False)
        self._missing = {text: _spellings(text, encodings) for text in self.printed}
        lengths = [len(spelling) for spellings in self._missing.values() for spelling in spellings]
        self._overlap = max([_LONGEST_PREFIX, *lengths])
        self._behind = b"\n"
        self._wants_message = self._lacks_message = wants_message
        self._message: bytearray | None = None

    @property
    def is_done(self) -> bool:
        return not self._missing and not self._lacks_message

    def feed(self, piece: bytes) -> None:
        if self.is_done:
            return
        seam = self._behind + piece[: self._overlap]  # joining whole pieces would copy all output once more
        self._behind = (self._behind + piece[-self._overlap :])[-self._overlap :]
        for text, spellings in list(self._missing.items()):
            if any(_holds(part, spelling) for part in (seam, piece) for spelling in spellings):
                self.printed[text] = True
                del self._missing[text]
        if not self._lacks_message:
            return
        if self._message is None:
            # Looking for plain bytes first is many times faster than the pattern.
            if not any(_holds(part, b"_JOB_RETMSG=") for part in (seam, piece)):
                return
            window = seam + piece[self._overlap :]
            if not (match := _MESSAGE.search(window)):
                return
            self._message, piece = bytearray(), window[match.end() :]
        line, newline, _ = piece.partition(b"\n")
        self._message += line
        if newline and self._message.endswith(b"\r"):
            del self._message[-1]
        self._lacks_message = not newline and len(self._message) <= MOST_DATA + len(b"\r")

    def report(self) -> Report:
        found: Report = {"texts": self.printed} if self.printed else {}
        if self._wants_message:
            found.update(report_data("message", self._message, self._secrets))
        return found


def _holds(output: bytes, text: bytes) -> bool:
    return output.rfind(text) >= 0  # which is twice as fast as `in`


def _spellings(text: str, encodings: Sequence[str]) -> set[bytes]:
    spellings = {text.encode("utf-8", "surrogateescape")}
    for encoding in encodings:
        with suppress(UnicodeError):  # then no job can have printed it in that encoding
            spellings.add(text.encode(encoding))
    return spellings


def is_answered(search: Search, report: Report) -> bool:
    """Says whether the report tells of all that is looked for. That of a job which release 1.0.0 started does not."""
    return set(search.texts) <= set(report.get("texts", ())) and (not search.message or "message" in report)


def search_log(search: Search, report: Report, log: str) -> tuple[str, Report]:
    """Completes the report of a command that exited, from its log. Returns it with the attempt's ending."""
    finder = Finder(search.texts, search.encodings, search.message)
    try:
        with open(log, "rb") as file:
            while not finder.is_done and (piece := file.read(1 << 20)):
                finder.feed(piece)
    except FileNotFoundError:
        return "lost", {**report, "detail": "its log was deleted before it could be searched"}
    return "exited", {**finder.report(), **report, "texts": {**finder.printed, **report.get("texts", {})}}
