"""A past in which nothing has happened, for a simulation that is to start from nothing."""

from collections.abc import Mapping, Sequence
from typing import Any, get_origin, get_type_hints

from wloadctl.engine.site import History

_NOTHING: Mapping[object, object] = {Sequence: (), Mapping: {}, dict: {}}  # by the type of an answer; or else None
_KEPT = ("plan", "durations", "last_outputs")


class BlankPast:
    def __init__(self, real: History | None = None) -> None:
        """Of a real past it keeps the texts of the plans, how long their jobs took, and what those gave."""
        if real:
            vars(self).update((question, getattr(real, question)) for question in _KEPT)

    def __getattr__(self, question: str) -> Any:
        answer = _NOTHING.get(get_origin(get_type_hints(getattr(History, question))["return"]))
        return vars(self).setdefault(question, lambda *arguments, **named: answer)
