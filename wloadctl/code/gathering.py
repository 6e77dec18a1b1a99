"""Reads a folder as code. It decides what is left out and what is refused, before it reads any other file's bytes."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from pathspec import GitIgnoreSpec

from wloadctl.code.objects import PIECE, Code, Entry, Kind, digest_of, encode_listing
from wloadctl.errors import Refusal
from wloadctl.wording import one_line

IGNORE_FILE = ".wloadctlignore"
MAX_BYTES = 256 << 20
MAX_FILES = 50_000  # with links, and as many folders
MAX_DEPTH = 100
_MOST_LINKS = 40  # that Linux follows in one path
_LEAVE_OUT = f"list what the jobs do not need in {IGNORE_FILE}"
_OF_A_HOME = {"daemon.lock", "jobs"}


class Found(NamedTuple):
    path: str  # relative to the top
    kind: Kind | None  # None for a socket, a pipe or a device
    size: int = 0
    target: str = ""  # of a link


class _IgnoreFile:
    def __init__(self, folder: str, lines: Sequence[str]) -> None:
        self._folder, self._of_files = folder, GitIgnoreSpec.from_lines(lines)
        # The library judges files alone. So a folder is put to it as a file, with patterns that fit files too.
        self._of_folders = GitIgnoreSpec.from_lines(re.sub(r"/ *$", "", line) for line in lines if line.strip("!/ "))

    def lists(self, found: Found) -> bool:
        patterns = self._of_folders if found.kind is Kind.FOLDER else self._of_files
        return patterns.match_file(found.path.removeprefix(self._folder))


class Folder(Protocol):
    """Where the files are. The path of a folder is empty or ends with a slash."""

    def found_in(self, folder: str) -> Iterable[Found]: ...

    def read(self, path: str, offset: int) -> bytes:
        """Reads one piece of a file."""


class DiskFolder:
    def __init__(self, path: str) -> None:
        self._top = os.path.realpath(path)  # once, so that a link which moves meanwhile mixes nothing

    def found_in(self, folder: str) -> Iterator[Found]:
        with os.scandir(os.path.join(self._top, folder)) as entries:
            for entry in entries:
                path, status = folder + entry.name, entry.stat(follow_symlinks=False)
                if entry.is_symlink():
                    yield Found(path, Kind.LINK, target=os.readlink(entry))
                elif stat.S_ISREG(status.st_mode):
                    yield Found(path, kind_of_file(status.st_mode), status.st_size)
                else:
                    yield Found(path, Kind.FOLDER if entry.is_dir() else None)

    def read(self, path: str, offset: int) -> bytes:
        with open(os.path.join(self._top, path), "rb") as file:
            file.seek(offset)
            return file.read(PIECE)


def kind_of_file(mode: int) -> Kind:
    return Kind.PROGRAM if mode & 0o111 else Kind.FILE


def too_much(what: str) -> Refusal:
    return Refusal(f"it has more than {what}; {_LEAVE_OUT}")


def gather(folder: Folder) -> Code:
    try:
        kept = _choose(folder)
        _refuse_leaving({each.path: each.target for each in kept if each.kind is Kind.LINK})
        return _as_objects(folder, kept)
    except OSError as error:
        raise _unreadable(error) from None


def _choose(folder: Folder) -> list[Found]:
    """Lists what is kept, a folder before what is in it."""
    kept: list[Found] = []
    counts, size = Counter[str](), 0
    todo: list[tuple[str, list[_IgnoreFile]]] = [("", [])]  # with the ignore files above it
    for above, outer_rules in todo:
        inside = list(folder.found_in(above))
        names = {each.path.removeprefix(above) for each in inside}
        if names >= _OF_A_HOME:
            raise Refusal(f"{one_line(above) or 'it'} is a home of wloadctl, which has secrets; {_LEAVE_OUT}")
        rules = [_read_rules(folder, above), *outer_rules] if IGNORE_FILE in names else outer_rules
        for each in inside:
            if os.path.basename(each.path) == ".git" or any(rule.lists(each) for rule in rules):
                continue
            if each.kind is None:
                raise Refusal(f"{one_line(each.path)} is no file, folder or link; {_LEAVE_OUT}")
            kept.append(each)
            counts[noun := "folders" if each.kind is Kind.FOLDER else "files"] += 1
            if counts[noun] > MAX_FILES:
                raise too_much(f"{MAX_FILES:,} {noun}")
            if (size := size + each.size) > MAX_BYTES:
                raise too_much(f"{MAX_BYTES >> 20} MiB")
            if each.path.count("/") > MAX_DEPTH:
                raise too_much(f"{MAX_DEPTH} levels of folders")
            if each.kind is Kind.FOLDER:
                todo.append((f"{each.path}/", rules))
    return kept


def _read_rules(folder: Folder, above: str) -> _IgnoreFile:
    content = folder.read(path := above + IGNORE_FILE, 0)
    if len(content) == PIECE:
        raise Refusal(f"{one_line(path)} has 1 MiB or more; list whole folders in it")
    if b"\0" in content:
        raise Refusal(f"{one_line(path)} is not in UTF-8, and may be in UTF-16; save it as UTF-8")
    try:
        return _IgnoreFile(above, content.decode("utf-8-sig").splitlines())
    except UnicodeDecodeError:
        raise Refusal(f"{one_line(path)} is not in UTF-8; save it so") from None
    except (ValueError, re.error) as error:
        raise Refusal(f"{one_line(path)} has a bad pattern ({error}); write it as for .gitignore") from None


def _refuse_leaving(links: Mapping[str, str]) -> None:
    """Follows each link as the kernel would in a copy, through any other links."""
    for path, target in links.items():
        link, followed = f"the link {one_line(path)}, to {one_line(target)},", 0
        reached: list[str] = []
        ahead = path.split("/")
        while ahead:
            if (name := ahead.pop(0)) == ".." and reached:
                reached.pop()
            elif name == ".." or (onward := links.get("/".join([*reached, name]), "")).startswith("/"):
                raise Refusal(
                    f"{link} leaves the folder; put a copy or a relative link inside the folder in its place, "
                    f"or list it in {IGNORE_FILE}"
                )
            elif onward:
                if (followed := followed + 1) > _MOST_LINKS:
                    raise Refusal(f"{link} leads in a circle; remove it")
                ahead[:0] = onward.split("/")
            elif name not in ("", "."):
                reached.append(name)


def _as_objects(folder: Folder, kept: Sequence[Found]) -> Code:
    objects: dict[str, Callable[[], bytes]] = {}
    listings: dict[str, dict[str, Entry]] = {}

    def add_listing(path: str) -> str:
        content = encode_listing(listings.pop(path, {}))
        objects[digest := digest_of(content)] = lambda: content
        return digest

    def add_pieces(file: Found) -> Iterator[str]:
        for offset in range(0, file.size, PIECE):
            if len(piece := folder.read(file.path, offset)) != min(PIECE, file.size - offset):
                raise _changed(file.path)
            digest = digest_of(piece)
            objects[digest] = partial(_read_again, folder, file.path, offset, digest)
            yield digest

    for each in reversed(kept):
        assert each.kind
        if each.kind is Kind.FOLDER:
            parts = [add_listing(each.path)]
        else:
            parts = [each.target] if each.kind is Kind.LINK else list(add_pieces(each))
        above, name = os.path.split(each.path)
        listings.setdefault(above, {})[name] = Entry(each.kind, each.size, parts)
    return Code(add_listing(""), objects)


def _read_again(folder: Folder, path: str, offset: int, digest: str) -> bytes:
    try:
        piece = folder.read(path, offset)
    except OSError as error:
        raise _unreadable(error) from None
    if digest_of(piece) != digest:
        raise _changed(path)
    return piece


def _changed(path: str) -> Refusal:
    return Refusal(f"{one_line(path)} changed while the code was being read; try again, or list it in {IGNORE_FILE}")


def _unreadable(error: OSError) -> Refusal:
    return Refusal(f"cannot read {one_line(str(error.filename))}: {error.strerror}; check the path and its rights")
