"""Gathers what a job hands back for its report: the texts and the message that it printed, and $WLOADCTL_OUTPUT."""

from __future__ import annotations

import base64
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from .masking import holds_any
from .record import OUTPUTS, write_lines

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from wloadctl.agents.interface import Search

    from .commands import Account
    from .record import Report

_MOST_DATA = 1 << 20  # bytes of a message, and of outputs
_MESSAGE = re.compile(rb"\n(?:TASKCTL|WLOADCTL)_JOB_RETMSG=")
_LONGEST_PREFIX = len("\nWLOADCTL_JOB_RETMSG=")


def _report_data(name: str, data: bytes | None, secrets: Sequence[bytes]) -> Report:
    """Puts a message or outputs in a report, whole or not at all. `secrets` are the forms that it must not hold."""
    if data is not None and len(data) > _MOST_DATA:
        return {name: None, f"{name}_too_large": True}
    if data and holds_any(data, secrets):
        return {name: None, f"{name}_has_secret": True}
    return {name: None if data is None else base64.b64encode(data).decode()}


class Finder:
    """Looks for texts and for the job's message in its output, piece by piece."""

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

    @property
    def message(self) -> bytes | None:
        return None if self._message is None else bytes(self._message)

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
        self._lacks_message = not newline and len(self._message) <= _MOST_DATA + len(b"\r")

    def report(self) -> Report:
        found: Report = {"texts": self.printed} if self.printed else {}
        if self._wants_message:
            found.update(_report_data("message", self.message, self._secrets))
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


def prepare_outputs(stem: str, record: int, account: Account) -> str:
    """Returns the path for $WLOADCTL_OUTPUT. For the keeper's own user, the job creates the file by appending."""
    if not account.is_other:
        return stem + OUTPUTS
    path = f"/tmp/wloadctl-{os.urandom(12).hex()}{OUTPUTS}"  # no other user may enter the jobs folder
    write_lines(record, f"outputs {path}")
    with account.acting():
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    return path


def take_outputs(path: str, account: Account, secrets: Sequence[bytes]) -> Report:
    """Reads $WLOADCTL_OUTPUT, with no more rights than the job had, and deletes it."""
    try:
        with account.acting():
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return {}
    except OSError:
        remove_outputs(path)
        raise
    remove_outputs(path)
    try:
        content = os.pread(descriptor, _MOST_DATA + 1, 0)
    finally:
        os.close(descriptor)
    return _report_data("outputs", content, secrets) if content else {}


def remove_outputs(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
