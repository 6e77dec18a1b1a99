"""Naming plan files in a request: by their paths for a daemon on this host, and with their texts for any other."""

import os
from collections.abc import Mapping, Sequence

from wloadctl.client import Transport
from wloadctl.client.paths import absolute, target_of
from wloadctl.errors import InvalidRequest


def files_for(
    transport: Transport, files: Sequence[str], encoding: str | None, folder: str | None = None
) -> tuple[list[str], Mapping[str, str]]:
    """Returns the paths and the texts for a request. With a `folder`, the files are sent as if they lay in it."""
    paths = list(map(absolute, files))
    if not transport.is_remote and folder is None:
        return paths, {}
    if folder is not None and not os.path.isabs(folder):
        raise InvalidRequest(f"--folder {folder} is not an absolute path; give the whole path on the daemon's host")
    from wloadctl.plan.files import to_send

    return to_send(paths, folder, encoding)


def target_for(
    transport: Transport, text: str, encoding: str | None, folder: str | None = None
) -> tuple[str, Mapping[str, str]]:
    """Does the same for FILE|PLAN."""
    if not (target := target_of(text)).startswith("/"):
        if folder is not None:
            raise InvalidRequest("--folder goes with a file; a loaded plan has its own")
        return target, {}
    paths, texts = files_for(transport, [target], encoding, folder)
    return paths[0], texts
