"""Paths as a plan writes them, resolved on this host."""

from __future__ import annotations

import glob
import os
import stat
from contextlib import suppress
from functools import lru_cache


def home_of(env: dict[str, str]) -> str:
    return env.get("HOME") or os.path.expanduser("~")


def expand_home(path: str, home: str) -> str:
    first, slash, rest = path.partition("/")
    return home + slash + rest if first in ("~", "$HOME", "${HOME}") else path


def working_folder(base: str, workdir: str, home: str) -> str:
    return os.path.join(base, expand_home(workdir, home)) if workdir else base


def matching_files(
    pattern: str, base: str, workdir: str, home: str, with_folders: bool = True
) -> dict[str, tuple[int, int, int, int]]:
    """Returns the size, mtime, ctime and inode of each file that matches, by path.

    Without folders it lists an inbox, whose files are named by the real path of their folder.
    """
    folder = glob.escape(working_folder(base, workdir, home))
    matches, real = {}, lru_cache(None)(os.path.realpath)
    with suppress(ValueError):  # a NUL in the pattern
        for path in glob.iglob(os.path.join(folder, expand_home(pattern, glob.escape(home)))):
            with suppress(OSError):
                status = os.stat(path)
                if with_folders or not stat.S_ISDIR(status.st_mode):
                    above, name = os.path.split(path)
                    matches[path if with_folders else os.path.join(real(above), name)] = (
                        status.st_size,
                        status.st_mtime_ns,
                        status.st_ctime_ns,
                        status.st_ino,
                    )
    return matches
