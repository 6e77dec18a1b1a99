"""Reads a job's output in pieces of bounded size, with secrets masked. A log that is not there yet is empty."""

import io
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import BinaryIO

CHUNK = 1 << 20
MAX_MESSAGE = 4096
_MESSAGE = re.compile(rb"\n(?:TASKCTL|WLOADCTL)_JOB_RETMSG=")
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\r(?=\n)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(output: bytes) -> str:
    """For a report, a page or an alert: colour codes go, and nothing is left that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", _ESCAPES.sub("", output.decode(errors="replace")).replace("\r", "\n"))


class Log:
    def __init__(self, path: Path, secrets: Sequence[bytes]) -> None:
        self._path, self._secrets = path, secrets

    def _open(self) -> BinaryIO:
        try:
            return open(self._path, "rb")
        except FileNotFoundError:
            return io.BytesIO()

    def shown(self, output: bytes) -> str:
        """Masks once more: `grep --color` may have split a secret with the very codes that go here."""
        text = printable(output)
        for secret in self._secrets:
            text = text.replace(secret.decode(errors="replace"), "***")
        return text

    def read(self, offset: int, *, growing: bool, most: int = CHUNK) -> tuple[bytes, int]:
        """The output from `offset` on, and the offset to ask for next.

        It looks a little to both sides, so a secret is masked wherever the pieces are cut. While the log is
        `growing`, an end that could be the start of a secret is held back.
        """
        margin = max(map(len, self._secrets), default=0)
        begin = max(offset - margin, 0)
        with self._open() as file:
            file.seek(begin)
            data = file.read(offset - begin + most + margin)
        start = offset - begin
        stop = min(start + most, len(data))
        hidden = []
        for secret in self._secrets:
            found = data.find(secret)
            while found >= 0:
                hidden.append((found, found + len(secret)))
                found = data.find(secret, found + 1)
            if growing:
                begun = next((size for size in range(len(secret) - 1, 0, -1) if data.endswith(secret[:size])), 0)
                stop = min(stop, len(data) - begun)
        pieces, at = [], start
        for first, last in sorted(hidden):
            if last > at and first < stop:
                pieces += [data[at:first], b"***"] if first >= at else []
                at = last
        return b"".join([*pieces, data[at:stop]]), begin + max(stop, start)

    def start_of_tail(self, lines: int, most: int | None = None) -> int:
        """The offset of the last lines. It looks back `most` bytes at most, however long those lines are."""
        with self._open() as file:
            size = file.seek(0, io.SEEK_END)
            floor = max(size - (most or max(CHUNK, lines * 4096)), 0)
            end = size - 1  # a newline at the very end begins no line
            while lines and end > floor:
                begin = max(end - 65536, floor)
                file.seek(begin)
                block = file.read(end - begin)
                if (count := block.count(b"\n")) >= lines:
                    return begin + len(block.rsplit(b"\n", lines)[0]) + 1
                lines, end = lines - count, begin
        return floor if lines else size

    def tail(self, lines: int, *, growing: bool = False) -> list[str]:
        output, _ = self.read(self.start_of_tail(lines, 16384), growing=growing, most=16384)
        return [line if len(line) <= 300 else f"...{line[-300:]}" for line in self.shown(output).splitlines()[-lines:]]

    def scan(self, texts: Collection[str], wants_message: bool) -> tuple[set[str], str]:
        """Which of the texts were printed, and the text of the first RETMSG line."""
        missing = {text: text.encode() for text in texts}
        overlap = max([32, *map(len, missing.values())])
        message, window = "", b"\n"
        with self._open() as file:
            while (missing or wants_message) and (chunk := file.read(CHUNK)):
                window = window[-overlap:] + chunk
                missing = {text: wanted for text, wanted in missing.items() if wanted not in window}
                if wants_message and (match := _MESSAGE.search(window)):
                    line, _ = self.read(file.tell() - len(window) + match.end(), growing=False, most=MAX_MESSAGE)
                    message, wants_message = self.shown(line).partition("\n")[0], False
        return set(texts) - missing.keys(), message
