"""Naming files in a request: by their paths for a daemon on this host, and with their texts for any other."""

import os
from typing import Any, TypeVar

from wloadctl.client.paths import absolute
from wloadctl.client.transport import Transport
from wloadctl.contract.request import Request
from wloadctl.contract.validation import meaning_of
from wloadctl.errors import InvalidRequest

_Request = TypeVar("_Request", bound=Request[Any])


def with_files(transport: Transport, request: _Request, folder: str | None = None) -> _Request:
    """Makes each path in a request absolute, and adds the texts of the files if the daemon is to go by those.

    A target is a path if it is absolute. With a `folder`, the files are sent as if they lay in it.
    """
    kind, arguments = type(request), request.arguments()
    local: dict[str, list[str]] = {}
    for name, value in arguments.items():
        meaning = meaning_of(kind.fields[name].kind)
        if meaning == "path" or (meaning == "target" and value.startswith("/")):
            local[name] = list(map(absolute, [value] if isinstance(value, str) else value))
    paths = [path for each in local.values() for path in each]
    if folder is not None and not paths:
        raise InvalidRequest("--folder goes with a file; a loaded plan has its own")
    if folder is not None and not os.path.isabs(folder):
        raise InvalidRequest(f"--folder {folder} is not an absolute path; give the whole path on the daemon's host")
    if paths and "texts" in kind.fields and (transport.is_remote or folder is not None):
        from wloadctl.plan.files import to_send

        paths, arguments["texts"] = to_send(paths, folder, arguments.get("encoding"))
    for name, each in local.items():
        own, paths = paths[: len(each)], paths[len(each) :]
        arguments[name] = own[0] if isinstance(arguments[name], str) else own
    return kind(**arguments)
