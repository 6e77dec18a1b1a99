"""The read-only copy of a code that an attempt is given.

Modes stop neither root nor a copy's owner. So each copy has a manifest, and is compared with it before and after every
attempt. A file is read for that only if its status leaves doubt. A copy that differs is never mended, since other
attempts may be using it: a new one is made beside it. A copy counts from the moment that its manifest is in place.
"""

from __future__ import annotations

import fcntl
import gzip
import hashlib
import json
import os
import stat
import tarfile
import time
import zlib
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from .cache import ARCHIVE, CodeCache, Lock, remove
from .processes import read_bytes

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .commands import Account

    Manifest = dict[str, list[Any]]  # by path: what it is, its mode, and the rest of its status

_PIECE = 1 << 20
_FOLDER = "folder"
_WRITTEN = slice(1, 3)  # of a status: size and mtime, which show a write even if the old content has been put back
_CACHE = "__pycache__"  # Python writes it where it may, and checks it against the sources itself
_ELSEWHERE = "/var/tmp"  # for another user's copy, since they may not enter the jobs folder


class Change(NamedTuple):
    path: str
    what: str
    is_damage: bool  # the stored code is no longer all there


class CodeCopy:
    def __init__(self, cache: CodeCache, digest: str, account: Account) -> None:
        """Finds a sound copy or makes one, and keeps it from being removed. Raises OSError if that cannot be done."""
        self._folder, self._account = cache.folder(digest), account
        self._manifest_path = f"{self._folder}/{account.id}.json"
        self._name, self.path = "", ""
        self._manifest: Manifest = {}
        with Lock(self._folder, "making") as making:
            making.take(fcntl.LOCK_EX)
            self._using = Lock(self._folder, "using")
            self._read_manifest()
            if self._using.take_if_free():
                self._remove_others()
            self._using.take(fcntl.LOCK_SH)
        try:
            self._make_unless_sound()
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self._using.close()

    def damage(self) -> str:
        """Says how the stored code in the copy has been altered, if it has.

        A change that was undone, along with the file's modification time, is not noticed.
        """
        with self._account.acting():
            return next((f"{each.path} was {each.what}" for each in self._changes() if each.is_damage), "")

    def _make_unless_sound(self) -> None:
        with self._account.acting():
            if self._name and not any(self._changes()):
                return
        with Lock(self._folder, "making") as making:
            making.take(fcntl.LOCK_EX)
            unsound = self._name
            self._read_manifest()
            with self._account.acting():
                if self._name not in ("", unsound) and not any(self._changes()):
                    return  # another attempt has just made it
            self._make()

    def _read_manifest(self) -> None:
        with suppress(FileNotFoundError, ValueError):
            self._name, self._manifest = json.loads(read_bytes(self._manifest_path))
            self.path = self._path_of(self._name)

    def _path_of(self, name: str) -> str:
        return f"{_ELSEWHERE}/wloadctl-{name}/code" if self._account.is_other else f"{self._folder}/{name}"

    def _remove_others(self) -> None:
        for name in os.listdir(self._folder):
            if name.startswith(f"{self._account.id}-") and name != self._name:
                with suppress(OSError):
                    remove(f"{self._folder}/{name}")

    def _make(self) -> None:
        name = f"{self._account.id}-{os.urandom(8).hex()}"
        path, archive_path = self._path_of(name), f"{self._folder}/{ARCHIVE}"
        try:
            with gzip.open(archive_path) as archive:
                if self._account.is_other:
                    os.symlink(os.path.dirname(path), f"{self._folder}/{name}")
                with self._account.acting():
                    if self._account.is_other:
                        os.mkdir(os.path.dirname(path), 0o700)
                    manifest = _unpack(archive, path)
            with open(f"{self._manifest_path}.new", "w") as draft:
                json.dump([name, manifest], draft)
            os.replace(draft.name, self._manifest_path)
        except (OSError, tarfile.TarError, EOFError, zlib.error) as error:
            with suppress(OSError):
                remove(f"{self._folder}/{name}")
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, f"its code cannot be unpacked: {error.strerror}") from None
            os.unlink(archive_path)  # so that it is delivered again
            raise OSError(0, f"the archive of its code was damaged: {error}") from None
        self._name, self.path, self._manifest = name, path, manifest

    def _changes(self) -> Iterator[Change]:
        for path, (content, *then) in self._manifest.items():
            if _CACHE in path.split("/"):
                continue
            whole = os.path.join(self.path, path)
            try:
                now = _status(whole)
                if content == _FOLDER and stat.S_ISDIR(now[0]):
                    for name in os.listdir(whole):
                        if os.path.normpath(f"{path}/{name}") not in self._manifest and name != _CACHE:
                            yield Change(f"{path}/{name}", "added", False)
                elif now[_WRITTEN] != then[_WRITTEN] or (now != then and _content(whole, now[0]) != content):
                    yield Change(path, "changed", True)
                if now[0] != then[0]:
                    yield Change(path, "given another mode", False)
            except OSError as error:
                yield Change(path, "removed" if isinstance(error, FileNotFoundError) else "made unreadable", True)


def _unpack(archive: gzip.GzipFile, top: str) -> Manifest:
    """Writes only new names, and only into folders that it has made itself, so never outside `top`."""
    os.mkdir(top, 0o700)
    contents, past = {".": _FOLDER}, int(time.time()) - 60  # so that a write shows, however soon it comes
    with tarfile.open(fileobj=archive, mode="r|") as members:
        for member in members:
            above, name = os.path.split(member.name)
            path = os.path.join(top, member.name)
            if contents.get(above or ".") != _FOLDER or name in ("", ".", "..") or member.name in contents:
                raise tarfile.TarError(f"{member.name!a} is no new path in its folder")
            if member.isdir():
                os.mkdir(path, 0o700)
                contents[member.name] = _FOLDER
            elif member.issym():
                os.symlink(member.linkname, path)
                contents[member.name] = _content(path, stat.S_IFLNK)
            elif member.isreg() and (source := members.extractfile(member)):
                with open(path, "xb") as file:
                    contents[member.name] = _digest(source, file)
                os.chmod(path, 0o555 if member.mode & 0o111 else 0o444)
                os.utime(path, (past, past))
            else:
                raise tarfile.TarError(f"{member.name!a} is no file, folder or link")
    while archive.read(_PIECE):  # the checksum is at the end
        pass
    for path in [path for path, content in contents.items() if content == _FOLDER]:
        os.chmod(os.path.join(top, path), 0o555)
    return {path: [content, *_status(os.path.join(top, path))] for path, content in contents.items()}


def _status(path: str) -> list[int]:
    status = os.lstat(path)
    return [status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _content(path: str, mode: int) -> str:
    if stat.S_ISLNK(mode):
        return f"link to {os.readlink(path)}"
    if not stat.S_ISREG(mode):
        return ""
    with open(path, "rb") as file:
        return _digest(file)


def _digest(source: IO[bytes], copy: IO[bytes] | None = None) -> str:
    digest = hashlib.sha256()
    while piece := source.read(_PIECE):
        digest.update(piece)
        if copy:
            copy.write(piece)
    return digest.hexdigest()
