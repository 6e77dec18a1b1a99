"""Finds out whether a command that has no dry run would be refused: its own handler goes up to its first change."""

from collections.abc import Callable
from typing import Any, NoReturn

from wloadctl import engine
from wloadctl.operations.calls import Call


class Accepted(Exception):
    """Ends a handler where it would have changed something."""


class CheckedCall(Call):
    async def apply_and_read(self, command: engine.Command[Any], conclude: Callable[..., Any]) -> NoReturn:
        from wloadctl.operations.previews import on_a_copy  # which an idle daemon need not have in memory

        await on_a_copy(self.context, lambda simulation: simulation.apply(command))
        raise Accepted

    def write(self, change: Callable[..., Any]) -> NoReturn:
        raise Accepted
