"""Sees to the end of a container whose keeper is gone. If its record is gone too, nothing can find it."""

from __future__ import annotations

import asyncio
import math
from typing import TYPE_CHECKING, Any

from .commands import UnstartableError
from .runtime import Container, RuntimeFailure

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

_BETWEEN_LOOKS = 1.0


async def outlast(
    written: Mapping[str, Any], grace: Callable[[], float | None], tell: Callable[[str, str], None]
) -> None:
    """Returns when the container that a record names is gone. It stops it as soon as there is a `grace`.

    `tell` takes the attempt's presence meanwhile, with a detail.
    """
    loop, kill_at = asyncio.get_running_loop(), math.inf
    while True:
        if (seconds := grace()) is not None:
            kill_at = min(kill_at, loop.time() + seconds)
        try:
            if await loop.run_in_executor(None, _is_gone, written, seconds is not None, loop.time() >= kill_at):
                return
            tell("running", "")
        except (RuntimeFailure, UnstartableError) as problem:
            tell("unreachable", f"its keeper is gone, and its container may still run: {problem}")
        await asyncio.sleep(_BETWEEN_LOOKS)


def _is_gone(written: Mapping[str, Any], is_stopping: bool, must_kill: bool) -> bool:
    """Takes the next step towards that. A container whose command has not begun would wait for its script for ever."""
    container = Container.from_record(written)
    if must_kill or not container.status().has_begun or not container.pid():
        container.remove()
        container.remove_folder()
        return True
    if is_stopping and not container.status().was_interrupted:
        container.terminate()
    return False
