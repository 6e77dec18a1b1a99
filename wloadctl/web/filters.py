"""The parameters of pages, as their forms send them: a field that is left empty is still there."""

from collections.abc import Awaitable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query
from pydantic import BeforeValidator

from wloadctl.api.callers import Viewer
from wloadctl.contract.plans import ListNames
from wloadctl.contract.states import State
from wloadctl.errors import Refusal, Unavailable

PAGE = 50

_Found = TypeVar("_Found")
_OR_NONE = BeforeValidator(lambda text: (text or "").strip() or None)

Text = Annotated[str | None, _OR_NONE]
Part = Annotated[str, BeforeValidator(str.strip)]  # of a name
Number = Annotated[int | None, _OR_NONE]
NodeState = Annotated[State | None, _OR_NONE]
Offset = Annotated[int, Query(ge=0)]
Names = Annotated[list[str], Query(default_factory=list, max_length=200)]


async def _plan_meant(caller: Viewer, plan: Text = None) -> str | None:
    """Takes a plan's name in any case, unless two plans differ in nothing else."""
    names = (await caller.call(ListNames()))["plans"] if plan else []
    alike = [name for name in names if name.casefold() == (plan or "").casefold()]
    return alike[0] if len(alike) == 1 else plan


PlanName = Annotated[str | None, Depends(_plan_meant)]


def by_state(word: str | None, *marks: str) -> dict[str, Any]:
    """Gives a query's arguments for what is chosen under State, which is one or else a mark beside one."""
    return {word: True} if word and word in marks else {"state": word or None}


async def filtered(query: Awaitable[_Found]) -> tuple[_Found | None, str | None]:
    """Returns an answer, or else why its filters are refused, so that the page can say so where they can be mended."""
    try:
        return await query, None
    except Unavailable:
        raise
    except Refusal as problem:
        return None, str(problem)
