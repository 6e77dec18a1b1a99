"""What travels between the daemon and a host. Both ends come from one release, so none of it is a stored format."""

from __future__ import annotations

import dataclasses
import json
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from wloadctl.agents.interface import Launch

    Message = dict[str, Any]

# Sets our lines apart from whatever the login's start-up files print.
_PREFIX = b"wloadctl:"


def encode(kind: str, **fields: object) -> bytes:
    return _PREFIX + json.dumps({"kind": kind, **fields}).encode() + b"\n"


def decode(line: bytes) -> Message | None:
    with suppress(ValueError):
        message = json.loads(line[line.index(_PREFIX) + len(_PREFIX) :])
        if isinstance(message, dict) and "kind" in message:
            return message
    return None


def pack_launch(launch: Launch) -> Message:
    """Leaves out the folder and the environment that are the daemon's host's."""
    after = launch.after and {**dataclasses.asdict(launch.after), "codes": sorted(launch.after.codes)}
    texts = {name: getattr(launch, name) for name in ("key", "command", "workdir", "script", "before")}
    return {**texts, "env": dict(launch.env), "after": after}


def unpack_launch(packed: Message, folder: str) -> Launch:
    after = packed["after"] and SimpleNamespace(**packed["after"])
    return cast("Launch", SimpleNamespace(**{**packed, "after": after}, folder=folder, base_env=None))
