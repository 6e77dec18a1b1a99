"""Texts that tell of a plan which a limited token may not see. `operations/limits.py` decides how each is shown."""

from collections.abc import Callable, Iterable

Sees = Callable[[str], bool]  # whether the caller may see the plan of that name


class Guarded(str):
    """A text in full, that also knows what to show a caller who sees only some plans. Join it only with `joined`."""

    shown_to: Callable[[Sees], str]


def of_plan(plan: str, text: str, otherwise: str) -> Guarded:
    guarded = Guarded(text)
    guarded.shown_to = lambda sees: shown(text, sees) if sees(plan) else otherwise
    return guarded


def joined(texts: Iterable[str], between: str = "") -> Guarded:
    parts = list(texts)
    guarded = Guarded(between.join(parts))
    guarded.shown_to = lambda sees: between.join(dict.fromkeys(shown(part, sees) for part in parts))
    return guarded


def shown(text: str, sees: Sees) -> str:
    return text.shown_to(sees) if isinstance(text, Guarded) else text
