"""How two codes differ: in which files, and in which of their lines."""

import difflib
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from wloadctl.code.objects import PIECE, Code, Entry, Kind, ReadObject, listing
from wloadctl.contract.loading import ChangedFileJson
from wloadctl.operations.context import AppContext
from wloadctl.store import code as stored_code
from wloadctl.wording import one_line

MOST_LINES = 10_000
_NOTHING = "/dev/null"


class CodeDifference(NamedTuple):
    files: list[ChangedFileJson]
    lines: list[str]


class _Pair(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


class CodeComparer:
    """Compares codes that are stored or have just been read, each two once however many plans share them."""

    def __init__(self, context: AppContext, fresh: Sequence[Code] = ()) -> None:
        self._context, self._fresh = context, fresh
        self.compare = cache(self._compare)

    def _compare(self, old: str | None, new: str | None) -> CodeDifference:
        """Where only one side has code, it gives the names of the files and none of their lines."""
        if old == new:
            return CodeDifference([], [])
        wanted = {each for each in (old, new) if each} - {code.digest for code in self._fresh}
        with self._context.store.reading() as connection:
            if wanted - stored_code.kept_codes(connection, wanted):
                return CodeDifference([], ["the code differs, and cannot be compared since one side's has been pruned"])
        pairs = list(self._pairs(old, new, ""))
        files: list[ChangedFileJson] = [
            {"path": path, "change": "changed" if before and after else "added" if after else "removed"}
            for path, before, after in pairs
        ]
        if not (old and new):
            return CodeDifference(files, [f"the code is {'added' if new else 'removed'} as a whole"])
        lines = list(islice((line for pair in pairs for line in self._lines(pair)), MOST_LINES + 1))
        if len(lines) > MOST_LINES:
            lines[-1] = f"the difference of the code is cut here, at {MOST_LINES:,} lines"
        return CodeDifference(files, lines)

    def _read(self, digest: str) -> bytes:
        if code := next((each for each in self._fresh if digest in each.objects), None):
            return code.read(digest)
        with self._context.store.reading() as connection:
            return stored_code.read_object(connection, digest)

    def _pairs(self, old: str | None, new: str | None, above: str) -> Iterator[_Pair]:
        """Yields the files and links that differ, and each empty folder that only one side has."""
        before, after = (listing(self._read, digest) if digest else {} for digest in (old, new))
        if above and not before and not after:
            yield _Pair(above, *(Entry(Kind.FOLDER, 0, []) if digest else None for digest in (old, new)))
        for name in sorted(before.keys() | after.keys()):
            sides, path = (before.get(name), after.get(name)), above + one_line(name)
            if sides[0] == sides[1]:
                continue
            files = [each if each and each.kind is not Kind.FOLDER else None for each in sides]
            if any(files):
                yield _Pair(path, *files)
            was, now = (each.parts[0] if each and each.kind is Kind.FOLDER else None for each in sides)
            if was or now:
                yield from self._pairs(was, now, f"{path}/")

    def _lines(self, pair: _Pair) -> Iterator[str]:
        old, new, name = pair.old, pair.new, f"$(code)/{pair.path}"
        if old and new and old.kind is not new.kind:
            yield f"{name} was a {_IN_WORDS[old.kind]}, and is a {_IN_WORDS[new.kind]}"
        if old and new and old.parts == new.parts:
            return
        before, after = text_of(self._read, old), text_of(self._read, new)
        if before is None or after is None:
            yield f"{name} differs, and is not shown: it is no UTF-8 text, or has more than {PIECE >> 20} MiB"
            return
        was, now = (name if each else _NOTHING for each in (old, new))
        if lines := list(difflib.unified_diff(before.splitlines(), after.splitlines(), was, now, lineterm="")):
            yield from lines
        else:
            yield f"{name} differs only in its line ends" if old and new else f"{name} is empty, and on one side only"


def text_of(read: ReadObject, entry: Entry | None) -> str | None:
    """Gives a file as it is shown, unless it is large or no text."""
    if not entry or not entry.parts:
        return ""
    if entry.kind is Kind.LINK:
        return f"a link to {one_line(entry.parts[0])}"
    if entry.size > PIECE or b"\0" in (content := read(entry.parts[0])):
        return None
    try:
        return content.decode()
    except UnicodeDecodeError:
        return None


_IN_WORDS = {Kind.FILE: "file with no run bit", Kind.PROGRAM: "file with a run bit", Kind.LINK: "link"}
