"""Finding plan files, on this host's disk or among texts that were sent from another."""

import base64
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from wloadctl.errors import InvalidRequest, Refusal
from wloadctl.plan.elements import XmlReader
from wloadctl.plan.problems import Problems
from wloadctl.plan.source import read_file


class Files:
    """The files of this host."""

    def read(self, path: str) -> bytes:
        return read_file(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def below(self, folder: str) -> Iterator[str]:
        """Yields the path of each file in a folder, at any depth."""
        for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith(".")]
            yield from (os.path.join(parent, name) for name in names)

    def xml_below(self, folder: str) -> list[str]:
        """Lists the XML files in a folder, but for those that are hidden."""
        found = (path for path in self.below(folder) if path.lower().endswith(".xml"))
        return sorted(path for path in found if "/." not in path.removeprefix(folder))

    def plans_at(self, paths: Iterable[str], encoding: str | None) -> list[str]:
        """Puts in place of each folder the XML files below it that none of the others includes."""
        found = []
        for path in paths:
            if not self.is_folder(path):
                found.append(path)
                continue
            files = self.xml_below(path)
            included = {included_path(each, target) for each in files for target in self.includes_of(each, encoding)}
            if not (plans := [each for each in files if each not in included]):
                raise Refusal(f"there is no plan in {path}; give a folder that has XML files")
            found += plans
        return found

    def includes_of(self, path: str, encoding: str | None) -> Iterator[str]:
        """Yields what a file's includes name, and nothing if it is bad, which reading it as a plan will report."""
        with suppress(Refusal):
            yield from (text for _, text in XmlReader(encoding, (), Problems()).read(path, self.read(path)).includes)


DISK = Files()


class _SentFiles(Files):
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    def read(self, path: str) -> bytes:
        if path not in self._texts:
            raise Refusal(f"cannot read {path}: no such file was sent; check the path")
        try:
            return base64.b64decode(self._texts[path], validate=True)
        except ValueError:
            raise InvalidRequest(f"the text of {path} is not in base64; encode it so", "texts") from None

    def is_folder(self, path: str) -> bool:
        return path not in self._texts

    def below(self, folder: str) -> Iterator[str]:
        return (path for path in self._texts if is_below(path, folder))


def files_in(texts: Mapping[str, str]) -> Files:
    """Returns the files that a request has sent, or this host's if it has sent none."""
    return _SentFiles(texts) if texts else DISK


def to_send(paths: Sequence[str], folder: str | None, encoding: str | None) -> tuple[list[str], dict[str, str]]:
    """Reads plan files and folders with all that they include. Returns their paths and texts for another host.

    There, `folder` takes the place of the deepest folder that holds them all here.
    """
    base = os.path.commonpath([path if DISK.is_folder(path) else os.path.dirname(path) for path in paths])

    def moved(path: str) -> str:
        return os.path.normpath(os.path.join(folder or base, os.path.relpath(path, base)))

    plans = DISK.plans_at(paths, encoding)
    texts = {moved(path): DISK.read(path) for path in plans}
    todo = [(path, moved(path)) for path in plans]
    for here, there in todo:
        for target in DISK.includes_of(here, encoding):
            own, sent = included_path(here, target), included_path(there, target)
            if sent not in texts and os.path.exists(own):
                texts[sent] = DISK.read(own)
                todo.append((own, sent))
    return list(map(moved, paths)), {path: base64.b64encode(text).decode() for path, text in texts.items()}


def included_path(including: str, target: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(including), target))


def is_below(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


def _refuse_unreadable(error: OSError) -> NoReturn:
    raise Refusal(f"cannot read {error.filename}: {error.strerror}; check the path")
