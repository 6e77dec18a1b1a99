"""Says which of a scenario's files a glob would find. It asks no disk."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from wloadctl.agents.host.folders import expand_home, working_folder
from wloadctl.agents.interface import Glob
from wloadctl.engine.analysis.scenario import Delivery

_HOME = "/~"  # stands for that of any host


def found_by(watched: Glob, deliveries: Iterable[Delivery], rundate: str) -> Iterator[tuple[Delivery, str]]:
    """Yields those that match on that run date, each with its absolute path. That starts where the pattern does."""
    folder = working_folder(watched.folder, watched.workdir, _HOME)
    pattern = os.path.normpath(os.path.join(glob.escape(folder), expand_home(watched.pattern, _HOME))).split("/")
    for each in deliveries:
        path = os.path.normpath(os.path.join(folder, expand_home(each.path.replace("$(rundate)", rundate), _HOME)))
        if _matches(path.split("/"), [*pattern, "*"] if pattern[-1] == "**" else pattern):
            yield each, path[1:] if path.startswith(f"{_HOME}/") else path


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """As on a host, a wildcard takes no hidden name, and `**` takes any number of folders."""
    if not names or not pattern:
        return not names and not pattern
    is_visible = not names[0].startswith(".")
    if pattern[0] == "**":
        return _matches(names, pattern[1:]) or (is_visible and _matches(names[1:], pattern))
    is_taken = fnmatchcase(names[0], pattern[0]) and (is_visible or pattern[0].startswith("."))
    return is_taken and _matches(names[1:], pattern[1:])
