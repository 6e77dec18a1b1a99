"""What travels between the daemon, a host and its keepers. All come from one release, so this is no stored format."""

from __future__ import annotations

import json
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from wloadctl.agents.interface import Launch, Search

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


def pack_search(search: Search) -> Message:
    return {"texts": search.texts, "encoding": search.encoding, "message": search.message}


def unpack_search(packed: Message) -> Search:
    return cast("Search", SimpleNamespace(**packed))


def pack_launch(launch: Launch) -> Message:
    packed = _fields(launch)
    packed["env"] = dict(launch.env)
    packed["base_env"] = None if launch.base_env is None else dict(launch.base_env)
    packed["after"] = launch.after and {**_fields(launch.after), "codes": sorted(launch.after.codes)}
    packed["search"] = pack_search(launch.search)
    return packed


def pack_for_another_host(launch: Launch) -> Message:
    """Leaves out the folder and the environment that are the daemon's host's. The other host fills in its folder."""
    return {**pack_launch(launch), "folder": None, "base_env": None}


def unpack_launch(packed: Message) -> Launch:
    after = packed["after"] and SimpleNamespace(**packed["after"])
    return cast("Launch", SimpleNamespace(**{**packed, "after": after, "search": unpack_search(packed["search"])}))


def _fields(instance: Any) -> Message:
    return {name: getattr(instance, name) for name in instance.__dataclass_fields__}
