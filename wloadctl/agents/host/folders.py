"""Paths as a plan writes them, resolved on this host."""

from __future__ import annotations

import binascii
import glob
import os
import stat
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator

    from wloadctl.agents.interface import Matches, Signature

OWN_MOUNTS = "/wloadctl"  # in a container


def code_path(digest: str) -> str:
    """Stands for a code's folder in a launch. The host puts the path of its copy in its place, or mounts that there."""
    return f"{OWN_MOUNTS}/code/{digest}"


def home_of(env: dict[str, str]) -> str:
    return env.get("HOME") or os.path.expanduser("~")


def expand_home(path: str, home: str) -> str:
    first, slash, rest = path.partition("/")
    return home + slash + rest if first in ("~", "$HOME", "${HOME}") else path


def working_folder(base: str, workdir: str, home: str) -> str:
    return os.path.join(base, expand_home(workdir, home)) if workdir else base


def matching_files(pattern: str, base: str, workdir: str, home: str, with_folders: bool = True) -> Matches:
    """Returns the signature of each file that matches, by path.

    Without folders it lists an inbox, whose files are named by the real path of their folder.
    """
    folder = glob.escape(working_folder(base, workdir, home))
    matches, real = {}, lru_cache(None)(os.path.realpath)
    with suppress(ValueError):  # a NUL in the pattern
        for path in _paths(os.path.join(folder, expand_home(pattern, glob.escape(home)))):
            with suppress(OSError):
                status = os.stat(path)
                if not stat.S_ISDIR(status.st_mode):
                    above, name = os.path.split(path)
                    matches[path if with_folders else os.path.join(real(above), name)] = _signature(status)
                elif with_folders:
                    matches[path] = _signature_of_folder(path, status)
    return matches


def _paths(pattern: str) -> Iterator[str]:
    """Expands a glob. As in bash, `**` enters no hidden folder and no link, so no file is found twice."""
    top, stars, rest = f"{pattern}/*".partition("/**/") if pattern.endswith("/**") else pattern.partition("/**/")
    if not stars:
        yield from glob.iglob(pattern)
        return
    for start in glob.iglob(f"{top}/"):
        for folder, inner, _ in os.walk(start):
            inner[:] = [name for name in inner if not name.startswith(".")]
            yield from _paths(os.path.join(glob.escape(folder), rest))


def _signature(status: os.stat_result) -> Signature:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _signature_of_folder(path: str, status: os.stat_result) -> Signature:
    """Has a checksum of all that is in the folder, at any depth, in place of its size."""
    checksum = 0
    for folder, inner, files in os.walk(path):
        for name in (*inner, *files):
            with suppress(OSError):
                inside = os.path.join(folder, name)
                checksum += binascii.crc32(ascii((inside, _signature(os.stat(inside)))).encode())
    return checksum, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
