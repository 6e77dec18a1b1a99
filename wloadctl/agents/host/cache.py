"""The code that a host holds, in the folder `.code` of its jobs folder: how it arrives, and when it goes.

Each code has a folder named by its digest. The daemon delivers an archive there, and keepers make `copies` of that.
Each daemon that uses the host keeps a list of the codes that it needs. A code goes when it is on no list and no attempt
is using it, and whoever then wants it after all has it delivered again.
"""

from __future__ import annotations

import fcntl
import os
import shutil
from contextlib import suppress
from typing import TYPE_CHECKING

from .processes import read_bytes
from .record import DAY, age_of

if TYPE_CHECKING:
    from collections.abc import Collection

ARCHIVE = "archive"
_LIST = "needed-by-"
_LIST_LASTS = 30 * DAY  # unless its daemon writes it again


class CodeCache:
    def __init__(self, jobs: str) -> None:
        self._top = f"{jobs}/.code"

    def folder(self, digest: str) -> str:
        return f"{self._top}/{digest}"

    def has(self, digest: str) -> bool:
        return os.path.exists(f"{self.folder(digest)}/{ARCHIVE}")

    def keep_only(self, daemon: str, digests: Collection[str]) -> None:
        """Notes what one daemon needs, and removes what none does. What cannot be removed is left to the next call."""
        if not digests and not os.path.isdir(self._top):
            return
        with suppress(OSError):  # on a full disk, the old list stays
            self._write_list(daemon, digests)
        with suppress(OSError):
            names, needed = os.listdir(self._top), set(digests)
            for name in [each for each in names if each.startswith(_LIST) and each != _LIST + daemon]:
                if age_of(f"{self._top}/{name}") > _LIST_LASTS:
                    os.unlink(f"{self._top}/{name}")
                else:
                    needed.update(read_bytes(f"{self._top}/{name}").decode("ascii", "replace").split())
            for name in names:
                if name not in needed and not name.startswith(_LIST):
                    with suppress(OSError):
                        self._remove_unless_used(name)

    def _write_list(self, daemon: str, digests: Collection[str]) -> None:
        os.makedirs(self._top, 0o700, exist_ok=True)
        draft = f"{self._top}/{_LIST}{daemon}.{os.urandom(4).hex()}"
        try:
            with open(draft, "w") as file:
                file.write("\n".join(sorted(digests)))
            os.replace(draft, f"{self._top}/{_LIST}{daemon}")
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)

    def _remove_unless_used(self, name: str) -> None:
        folder, aside = self.folder(name), self.folder(f"removed-{os.urandom(8).hex()}")
        with Lock(folder, "making") as making, Lock(folder, "using") as using:
            if making.take_if_free() is False or using.take_if_free() is False:
                return
            os.rename(folder, aside)  # so that it is never found in part
        for each in os.listdir(aside):
            remove(f"{aside}/{each}")
        os.rmdir(aside)


class Delivery:
    """An archive on its way to a cache. It appears there whole or not at all."""

    def __init__(self, cache: CodeCache, digest: str) -> None:
        folder = cache.folder(digest)
        for each in (os.path.dirname(folder), folder):
            os.makedirs(each, 0o700, exist_ok=True)
        self._path, self._draft = f"{folder}/{ARCHIVE}", f"{folder}/{ARCHIVE}.{os.urandom(8).hex()}"
        self.file = open(self._draft, "wb")  # noqa: SIM115

    def complete(self) -> None:
        self.file.close()
        os.replace(self._draft, self._path)

    def close(self) -> None:
        """Drops it, unless it is complete."""
        with suppress(OSError):
            self.file.close()
        with suppress(OSError):
            os.unlink(self._draft)


class Lock:
    """A lock on a file, which ends with its holder. Where the file system has no locks, nobody is kept out."""

    def __init__(self, folder: str, name: str) -> None:
        self._descriptor = os.open(f"{folder}/{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def take(self, kind: int) -> None:
        with suppress(OSError):
            fcntl.flock(self._descriptor, kind)

    def take_if_free(self) -> bool | None:
        """Says whether nobody else holds it, or gives None if that cannot be told."""
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return False if isinstance(error, BlockingIOError) else None
        return True

    def close(self) -> None:
        os.close(self._descriptor)


def remove(path: str) -> None:
    """Removes a file or a read-only folder from a cache. A link there stands for a folder that is elsewhere."""
    if os.path.islink(path):
        with suppress(FileNotFoundError):
            shutil.rmtree(os.readlink(path))
    elif os.path.isdir(path):
        todo = [path]
        for folder in todo:
            os.chmod(folder, 0o700)
            with os.scandir(folder) as entries:
                todo += [each.path for each in entries if each.is_dir(follow_symlinks=False)]
        shutil.rmtree(path)
        return
    os.unlink(path)
