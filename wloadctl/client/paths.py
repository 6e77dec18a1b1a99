"""Paths as the user's shell has them.

A shell remembers the links by which it came to a folder. Keeping them lets a plan that was loaded from inside
`current` follow that link to the next release.
"""

import os
from contextlib import suppress

from wloadctl.errors import Refusal


def _names_of_this_folder() -> list[str]:
    """Returns $PWD, if it names the current folder, and then that folder's real path, if it still has one."""
    names = []
    shell = os.environ.get("PWD", "")
    with suppress(OSError):
        if os.path.isabs(shell) and os.path.samefile(shell, "."):
            names.append(shell)
    with suppress(FileNotFoundError):
        names.append(os.getcwd())
    return names


def absolute(path: str) -> str:
    """Makes a path absolute, and keeps its links unless a `..` leaves one, which would name another file."""
    folders = ["/"] if os.path.isabs(path) else _names_of_this_folder()
    if not folders:
        raise Refusal(f"cannot find {path}, because the current folder has been removed; change to another")
    real = os.path.realpath(path)
    names = (os.path.normpath(os.path.join(folder, path)) for folder in folders)
    return next((name for name in names if os.path.realpath(name) == real), real)


def target_of(text: str) -> str:
    """Returns FILE|PLAN as operations take it: a file by its absolute path, and a plan by its name."""
    return absolute(text) if is_spelt_as_file(text) or os.path.isfile(text) else text


def is_spelt_as_file(text: str) -> bool:
    return "/" in text or text.lower().endswith(".xml")


def shortened(text: str) -> str:
    """Makes the path at the start of each line relative, if it lies below this folder."""
    lines = text.split("\n")
    for folder in _names_of_this_folder():
        lines = [line.removeprefix(f"{folder}/") for line in lines]
    return "\n".join(lines)
