"""The parameters of pages, as their forms send them: a field that is left empty is still there."""

from collections.abc import Awaitable, Sequence
from typing import Annotated, TypeVar

from fastapi import Query
from pydantic import BeforeValidator

from wloadctl.contract.states import RunState, State
from wloadctl.errors import Refusal, Unavailable

PAGE = 50

_Item = TypeVar("_Item")
_OR_NONE = BeforeValidator(lambda text: text or None)

Text = Annotated[str | None, _OR_NONE]
Number = Annotated[int | None, _OR_NONE]
NodeState = Annotated[State | None, _OR_NONE]
StateOfRun = Annotated[RunState | None, _OR_NONE]
Offset = Annotated[int, Query(ge=0)]
Names = Annotated[list[str], Query(default_factory=list, max_length=200)]


async def filtered(query: Awaitable[Sequence[_Item]]) -> tuple[Sequence[_Item], str | None]:
    """Returns a list, or else why its filters are refused, so that the page can say so where they can be mended."""
    try:
        return await query, None
    except Unavailable:
        raise
    except Refusal as problem:
        return [], str(problem)
