"""The messages and signals that travel between the daemon, a host and its keepers.

Messages pass only within one release, so they are no stored format. The signals also go to keepers of older releases.
"""

from __future__ import annotations

import json
import shlex
import signal
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from wloadctl.agents.interface import Launch, Search

    Message = dict[str, Any]

# Sets our lines apart from whatever the login's start-up files print.
_PREFIX = b"wloadctl:"
GO = b"go\n"  # has a keeper run the last launch that it was sent
LONGEST_ANSWER = 4096  # a keeper's, in bytes, so that it is written and read in one piece
# "Read your record, and end after this attempt, because a supervisor waits for that." It carries no meaning itself, so
# it does no harm if it comes late, twice or from somebody else.
ATTENTION = signal.SIGURG
FORWARDED = frozenset({signal.SIGUSR1, signal.SIGUSR2})  # to the job's command


def encode(kind: str, **fields: object) -> bytes:
    return _PREFIX + json.dumps({"kind": kind, **fields}).encode() + b"\n"


def decode(line: bytes) -> Message | None:
    with suppress(ValueError):
        message = json.loads(line[line.index(_PREFIX) + len(_PREFIX) :].decode())
        if isinstance(message, dict) and "kind" in message:
            return message
    return None


def pack_search(search: Search) -> Message:
    return search._asdict()


def unpack_search(packed: Message) -> Search:
    return cast("Search", SimpleNamespace(**packed))


def pack_launch(launch: Launch) -> Message:
    packed = launch._asdict()
    packed["env"] = dict(launch.env)
    packed["base_env"] = None if launch.base_env is None else dict(launch.base_env)
    packed["after"] = launch.after and {**launch.after._asdict(), "codes": sorted(launch.after.codes)}
    if container := launch.container:
        mounts = [each._asdict() for each in container.mounts]
        packed["container"] = {"image": container.image, "mounts": mounts, "runtime": container.runtime._asdict()}
    packed["search"] = pack_search(launch.search)
    return packed


def pack_for_another_host(launch: Launch) -> Message:
    """Leaves out the folder and the environment that are the daemon's host's. The other host fills in its folder."""
    return {**pack_launch(launch), "folder": None, "base_env": None}


def unpack_launch(packed: Message) -> Launch:
    after = packed["after"] and SimpleNamespace(**packed["after"])
    container = packed["container"] and SimpleNamespace(
        image=packed["container"]["image"],
        mounts=[SimpleNamespace(**each) for each in packed["container"]["mounts"]],
        runtime=SimpleNamespace(**packed["container"]["runtime"]),
    )
    unpacked = {"after": after, "container": container, "search": unpack_search(packed["search"])}
    return cast("Launch", SimpleNamespace(**{**packed, **unpacked}))


def with_code_at(launch: Launch, stand_in: str, path: str) -> Launch:
    """Puts the path of a code's copy in place of the one that stands for it. A command has its values in `env`."""
    fields = {name: getattr(launch, name).replace(stand_in, path) for name in ("workdir", "script", "envfile")}
    env = {name: value.replace(stand_in, path) for name, value in launch.env.items()}
    shell = launch.shell
    if stand_in in shell:
        with suppress(ValueError):  # the start refuses such a shell
            shell = shlex.join(word.replace(stand_in, path) for word in shlex.split(shell))
    return cast("Launch", SimpleNamespace(**{**vars(launch), **fields, "env": env, "shell": shell}))
