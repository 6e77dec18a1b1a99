"""What this process was given, before Python or we changed it. Jobs get the same.

The command line imports this at its start, so it imports little.
"""

from __future__ import annotations

import os
import resource

# Read at import, which comes before a daemon or a server raises its own limit.
GIVEN_DESCRIPTOR_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _parse_environment(block: bytes) -> dict[str, str]:
    """Reads an environment in the form that /proc shows."""
    entries = (os.fsdecode(entry).partition("=") for entry in block.split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}


def restore_locale() -> None:
    """Takes back the LC_CTYPE that Python puts in the environment when it starts in the C locale."""
    try:
        with open("/proc/self/environ", "rb") as file:
            given = _parse_environment(file.read())
    except PermissionError:  # this process has changed its user, so it is no longer as it was given
        return
    if "LC_CTYPE" in given:
        os.environ["LC_CTYPE"] = given["LC_CTYPE"]
    else:
        os.environ.pop("LC_CTYPE", None)


def limit_descriptors(count: int) -> None:
    """Sets this process's soft limit, as far as its hard limit allows."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard), hard))
