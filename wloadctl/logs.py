"""Reads a job's output in pieces of bounded size, with secrets masked. A log that is not there yet is empty."""

import heapq
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

from wloadctl.agents.host.masking import end_of_safe_part, forms_of_all, masked, reach_of
from wloadctl.wording import printable

CHUNK = 1 << 20
_OVERLAP = 4096  # bytes, which hold any text that may be searched for
_TAIL_REACH = 16 << 20  # how far back a tail looks for its lines, which a progress bar can make very long
_TAIL_WIDTH = 300  # characters of each line
_LINE_WIDTH = 8192  # bytes that `lines` gives of one line
_BEGUN_ESCAPE = re.compile(rb"\x1b(\[[0-?]*[ -/]*)?\Z")


def unfinished_escape(output: bytes) -> int:
    """Counts the bytes at the end that begin a colour code, and so belong to the next piece."""
    begun = _BEGUN_ESCAPE.search(output[-100:])
    return len(begun[0]) if begun else 0


def largest_logs(jobs: Path, count: int) -> list[tuple[Path, int]]:
    """Lists the largest logs in the jobs folder with their sizes, largest first."""
    sizes = []
    for folder, _, names in os.walk(jobs):
        for path in (f"{folder}/{name}" for name in names if name.endswith(".log")):
            with suppress(OSError):  # pruned meanwhile
                sizes.append((os.stat(path).st_size, path))
    return [(Path(path), size) for size, path in heapq.nlargest(count, sizes)]


def as_utf8(output: bytes, encoding: str) -> bytes:
    """For a terminal or a pipe. What was printed in UTF-8 is handed on as it is, whatever bytes it holds."""
    return output if encoding == "utf-8" else output.decode(encoding, "replace").encode()


class Log:
    def __init__(self, path: Path, secrets: Sequence[bytes], encoding: str = "utf-8") -> None:
        self._path, self._secrets, self._encoding = path, forms_of_all(secrets, encoding), encoding

    def _open(self) -> BinaryIO:
        try:
            return open(self._path, "rb")
        except FileNotFoundError:
            return io.BytesIO()

    def shown(self, output: bytes) -> str:
        """Makes text of output that has been read."""
        return printable(output.decode(self._encoding, "replace"))

    def read(self, offset: int, *, growing: bool, most: int = CHUNK) -> tuple[bytes, int]:
        """The output from `offset` on, and the offset to ask for next.

        It looks a little to both sides, so a secret is masked wherever the pieces are cut. While the log is
        `growing`, an end that could be the start of a secret is held back.
        """
        margin = reach_of(self._secrets)
        begin = max(offset - margin, 0)
        with self._open() as file:
            file.seek(begin)
            data = file.read(offset - begin + most + margin)
        start = offset - begin
        stop = min(start + most, len(data))
        if self._encoding != "utf-8" and (growing or stop - start == most):
            # Only the start of a line is sure to be the start of a character.
            stop = data.rfind(b"\n", start, stop) + 1 or stop
        if growing:
            stop = min(stop, end_of_safe_part(data, self._secrets))
        return masked(data, self._secrets, start, stop), begin + max(stop, start)

    def blocks(self, *, growing: bool) -> Iterator[tuple[int, bytes]]:
        """Yields the output in blocks of whole lines, each with the number of its first line, counted from 1.

        A line that is longer than a block comes in pieces that overlap, so that a text is found wherever it stands.
        """
        offset, line, rest = 0, 1, b""
        while (read := self.read(offset, growing=growing))[1] > offset:
            piece, offset = read
            block, newline, rest = (rest + piece).rpartition(b"\n")
            if newline:
                yield line, block + newline
                line += block.count(b"\n") + 1
            elif len(rest) > CHUNK:
                yield line, rest
                rest = rest[-_OVERLAP:]
        if rest:
            yield line, rest

    def lines(self, start: int | None, most: int, *, growing: bool) -> tuple[list[tuple[int, str]], int]:
        """Returns numbered lines from `start` on, or else the last ones, and how many lines there are in all.

        A very long line loses its middle, and says so there.
        """
        places, is_unended = [(0, 1)], False  # where each piece begins, and in which line
        while (read := self.read(places[-1][0], growing=growing))[1] > places[-1][0]:
            places.append((read[1], places[-1][1] + read[0].count(b"\n")))
            is_unended = not read[0].endswith(b"\n")
        count = places[-1][1] - 1 + is_unended
        start = start or max(count - most + 1, 1)
        wanted = range(start, min(start + most, count + 1))
        kept, cut = dict.fromkeys(wanted, b""), dict.fromkeys(wanted, 0)
        for (offset, first), (end, last) in pairwise(places):
            if first < wanted.stop and last >= start:
                piece, _ = self.read(offset, growing=growing, most=end - offset)
                for number, part in enumerate(piece.split(b"\n"), first):
                    if number in kept:
                        kept[number], cut[number] = _without_middle(kept[number] + part, cut[number])
        return [(number, self._line_shown(kept[number], cut[number])) for number in wanted], count

    def _line_shown(self, line: bytes, cut: int) -> str:
        if cut:
            line = line[: _LINE_WIDTH // 2] + f" [{cut:,} bytes are left out here] ".encode() + line[_LINE_WIDTH // 2 :]
        return self.shown(line).rstrip("\n")

    def find(self, text: str, first_line: int, block: bytes) -> Iterator[tuple[int, str]]:
        """Yields each line of a block that shows the text, with its number. A long line is cut around the text."""
        if text not in (shown := self.shown(block)):
            return
        middle = len(block) // 2
        if cut := block.find(b"\n", middle, -1) + 1 or block.rfind(b"\n", 0, middle) + 1:
            # Halving is many times faster than showing each line by itself.
            yield from self.find(text, first_line, block[:cut])
            yield from self.find(text, first_line + block.count(b"\n", 0, cut), block[cut:])
            return
        drawings = shown.split("\n")  # several, if a progress bar has redrawn the line
        if found := next((each for each in reversed(drawings) if text in each), None):
            start = max(min(found.index(text) - _TAIL_WIDTH // 2, len(found) - _TAIL_WIDTH), 0)
            end = start + _TAIL_WIDTH + len(text)
            yield first_line, "…" * (start > 0) + found[start:end] + "…" * (end < len(found))

    def start_of_tail(self, lines: int, most: int | None = None) -> int:
        """Finds the offset of the last lines. It looks back `most` bytes at most, however long those lines are."""
        with self._open() as file:
            start = file.seek(0, io.SEEK_END)
            for span in islice(_lines_backwards(file, most or max(_TAIL_REACH, lines * 4096)), lines):
                start = span[0]
        return start

    def tail(self, lines: int, *, growing: bool = False) -> list[str]:
        """Returns the last lines for a report. Of a line that a progress bar redrew, it gives the last drawing."""
        found = []
        with self._open() as file:
            spans = list(islice(_lines_backwards(file, _TAIL_REACH), lines))
        for start, end in reversed(spans):
            start = max(start, end - 8 * _TAIL_WIDTH)
            output, _ = self.read(start, growing=growing, most=end - start)
            drawings = self.shown(output).rstrip("\n")
            line = drawings.rpartition("\n")[2]
            found.append(line if len(line) <= _TAIL_WIDTH else f"...{line[-_TAIL_WIDTH:]}")
        return found


def _without_middle(line: bytes, cut: int) -> tuple[bytes, int]:
    """Shortens a line that is too long, and adds what that takes out to `cut`."""
    excess, half = max(len(line) - _LINE_WIDTH, 0), _LINE_WIDTH // 2
    return line[:half] + line[half + excess :], cut + excess


def _lines_backwards(file: BinaryIO, reach: int) -> Iterator[tuple[int, int]]:
    """Yields where each line starts and ends, from the last one back, within the file's last `reach` bytes."""
    end = file.seek(0, io.SEEK_END)
    floor = max(end - reach, 0)
    unread = end - 1  # a newline at the very end begins no line
    while unread > floor:
        begin = max(unread - 65536, floor)
        file.seek(begin)
        block = file.read(unread - begin)
        newline = len(block)
        while (newline := block.rfind(b"\n", 0, newline)) >= 0:
            yield begin + newline + 1, end
            end = begin + newline + 1
        unread = begin
    if end > floor:
        yield floor, end
