"""Finding plan files and their code, on this host's disk or among texts that were sent from another."""

import base64
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from wloadctl.code.objects import Code
from wloadctl.errors import InvalidRequest, Refusal
from wloadctl.plan.elements import XmlReader
from wloadctl.plan.problems import Problems
from wloadctl.plan.source import read_file
from wloadctl.plan.tags import TAGS

if TYPE_CHECKING:
    from wloadctl.code.gathering import Folder

_COMMENT_OR_TAG = re.compile(rb"<!--.*?(?:-->|\Z)|<(\w+)", re.DOTALL)


class _Outline(NamedTuple):
    """What a file names, as written."""

    root: str = ""  # its tag
    includes: Sequence[str] = ()
    code: str | None = None


class Files:
    """The files of this host, for one request. It reads each folder of code once, however many plans share it."""

    is_sent = False

    def __init__(self) -> None:
        self._codes: dict[str, Code | Refusal] = {}

    @property
    def codes(self) -> list[Code]:
        """All the code that has been read."""
        return [each for each in self._codes.values() if isinstance(each, Code)]

    def read(self, path: str) -> bytes:
        return read_file(path)

    def code_in(self, folder: str) -> Code:
        from wloadctl.code.gathering import gather  # only here, since it takes memory that most daemons can do without

        if folder not in self._codes:
            try:
                self._codes[folder] = gather(self._folder(folder))
            except Refusal as problem:
                self._codes[folder] = problem
        if isinstance(code := self._codes[folder], Refusal):
            raise Refusal(f"the code in {folder}: {code}")
        return code

    def _folder(self, path: str) -> "Folder":
        from wloadctl.code.gathering import DiskFolder

        if not os.path.isdir(path):
            raise Refusal("there is no such folder; give <code> a path from the plan's file")
        return DiskFolder(path)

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
        """Puts in place of each folder the plans below it."""
        found = []
        for path in paths:
            if not (plans := self._plans_below(path, encoding) if self.is_folder(path) else [path]):
                raise Refusal(f"there is no plan in {path}; give a folder that has XML files")
            found += plans
        return found

    def _plans_below(self, folder: str, encoding: str | None) -> list[str]:
        """Lists the XML files, but for those that another includes and the other XML in a folder of code alone."""
        outlines = {path: self.outline(path, encoding) for path in self.xml_below(folder)}
        included = {included_path(path, target) for path, each in outlines.items() for target in each.includes}
        named = ((path, included_path(path, each.code)) for path, each in outlines.items() if each.code)
        of_code = {code for path, code in named if not is_below(path, code)}
        return [
            path
            for path, each in outlines.items()
            if path not in included
            if each.root in ("plan", *TAGS) or not any(is_below(path, code) for code in of_code)
        ]

    def outline(self, path: str, encoding: str | None) -> _Outline:
        """A bad file has only its first tag, since reading it as a plan will report what is wrong."""
        content = b""
        try:
            root, _, includes = XmlReader(encoding, (), Problems()).read(path, content := self.read(path))
        except Refusal:
            tags = (found[1] for found in _COMMENT_OR_TAG.finditer(content) if found[1])
            return _Outline(next(tags, b"").decode().lower())
        code = next((each.text for each in root.children if root.tag == "plan" and each.tag == "code"), None)
        return _Outline(root.tag, [text for _, text in includes], code)


class _SentFiles(Files):
    is_sent = True

    def __init__(self, texts: Mapping[str, str]) -> None:
        super().__init__()
        self._texts = texts

    def read(self, path: str) -> bytes:
        if path not in self._texts:
            raise Refusal(f"cannot read {path}: no such file was sent; check the path")
        try:
            return base64.b64decode(self._texts[path], validate=True)
        except ValueError:
            raise InvalidRequest(f"the text of {path} is not in base64; encode it so", "texts") from None

    def _folder(self, path: str) -> "Folder":
        from wloadctl.code.archives import SentFolder

        if (name := os.path.join(path, "")) not in self._texts:
            raise Refusal(f"it was not sent; add its archive to the texts, as {name}")
        return SentFolder(self.read(name))

    def is_folder(self, path: str) -> bool:
        return path not in self._texts

    def below(self, folder: str) -> Iterator[str]:
        return (path for path in self._texts if is_below(path, folder))


def files_in(texts: Mapping[str, str]) -> Files:
    """Returns the files that a request has sent, or this host's if it has sent none."""
    return _SentFiles(texts) if texts else Files()


def to_send(paths: Sequence[str], folder: str | None, encoding: str | None) -> tuple[list[str], dict[str, str]]:
    """Reads plan files and folders, with their includes and their code. Returns their paths and texts for another host.

    There, `folder` takes the place of the deepest folder that holds them all here.
    """
    disk = Files()
    base = os.path.commonpath([path if disk.is_folder(path) else os.path.dirname(path) for path in paths])

    def moved(path: str) -> str:
        return os.path.normpath(os.path.join(folder or base, os.path.relpath(path, base)))

    plans = disk.plans_at(paths, encoding)
    texts = {moved(path): disk.read(path) for path in plans}
    todo = [(path, moved(path)) for path in plans]
    for here, there in todo:
        _, includes, code = disk.outline(here, encoding)
        if code and (name := os.path.join(included_path(there, code), "")) not in texts:
            texts[name] = _archive_of(disk.code_in(included_path(here, code)))
        for target in includes:
            own, sent = included_path(here, target), included_path(there, target)
            if sent not in texts and os.path.exists(own):
                texts[sent] = disk.read(own)
                todo.append((own, sent))
    return list(map(moved, paths)), {path: base64.b64encode(text).decode() for path, text in texts.items()}


def _archive_of(code: Code) -> bytes:
    from wloadctl.code.archives import write_archive

    write_archive(code.read, code.digest, archive := io.BytesIO())
    return archive.getvalue()


def included_path(including: str, target: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(including), target))


def is_below(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


def _refuse_unreadable(error: OSError) -> NoReturn:
    raise Refusal(f"cannot read {error.filename}: {error.strerror}; check the path")
