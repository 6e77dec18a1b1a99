"""Takes out of an answer what a limited token may not see. Every answer and refusal passes through here.

Lists are narrowed where they are read, so that their pages and counts are right. This is for what is left: the plans
that an answer comes to speak of because they are linked to the caller's own, or are in their way.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from wloadctl.contract.visibility import Guarded, Sees, shown
from wloadctl.errors import Refusal
from wloadctl.operations.context import AppContext

_OF_ANY_PLAN = ("plan", "slots", "since")  # all that is told of one that is not the caller's

_Answer = TypeVar("_Answer")


def limited(context: AppContext, answer: _Answer) -> _Answer:
    return answer if context.visible is None else cast(_Answer, _limited(answer, context.may_load))


@contextmanager
def limiting_refusals(context: AppContext) -> Iterator[None]:
    try:
        yield
    except Refusal as problem:
        problem.args = tuple(limited(context, each) for each in problem.args)
        raise


def _limited(value: Any, sees: Sees) -> Any:
    if isinstance(value, Guarded):
        return shown(value, sees)
    if isinstance(value, list | tuple):
        items = [(each, _limited(each, sees)) for each in value]
        stand_ins = {repr(new): index for index, (old, new) in enumerate(items) if _has_stand_in(old, new)}
        return [
            new for index, (_, new) in enumerate(items) if not stand_ins or stand_ins.get(repr(new), index) == index
        ]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("plan"), str) and value.keys() & {"run", "job", "node"} and not sees(value["plan"]):
        return {key: each if key in _OF_ANY_PLAN else None for key, each in value.items()}
    return {key: _limited(each, sees) for key, each in value.items()}


def _has_stand_in(old: Any, new: Any) -> bool:
    """Whether a text, or an entry's name, has been replaced. Those that then read the same are listed once."""
    old, new = (each.get("name") if isinstance(each, dict) else each for each in (old, new))
    return isinstance(old, Guarded) and old != new
