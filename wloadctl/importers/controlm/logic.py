"""Tests joined by `and` and `or`, kept as a tree so that repeats fall away and parentheses stand only where needed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from wloadctl.errors import Refusal
from wloadctl.expr import parse_expression
from wloadctl.importers.text import Untranslatable


@dataclass(frozen=True)
class Junction:
    word: str
    parts: tuple["Test", ...]

    def __str__(self) -> str:
        if not self.parts:
            return "Y" if self.word == "and" else "N"
        return f" {self.word} ".join(map(_enclosed, self.parts))


Test = str | Junction  # a string is a comparison or a call, in the language of plans

ALWAYS, NEVER = Junction("and", ()), Junction("or", ())


def _enclosed(test: Test) -> str:
    return f"({test})" if isinstance(test, Junction) else test


def parts_of(test: Test, word: str) -> tuple[Test, ...]:
    return test.parts if isinstance(test, Junction) and test.word == word else (test,)


def _joined(word: str, other: str, tests: Iterable[Test]) -> Test:
    parts = dict.fromkeys(part for test in tests for part in parts_of(test, word))
    if Junction(other, ()) in parts:
        return Junction(other, ())
    # `a or (a and b)` is `a`, and so is `a and (a or b)`.
    kept = [part for part in parts if isinstance(part, str) or not any(each in parts for each in part.parts)]
    return kept[0] if len(kept) == 1 else Junction(word, tuple(kept))


def all_of(*tests: Test) -> Test:
    return _joined("and", "or", tests)


def any_of(*tests: Test) -> Test:
    return _joined("or", "and", tests)


def opposite(test: Test) -> Test:
    if test in (ALWAYS, NEVER):
        return NEVER if test == ALWAYS else ALWAYS
    if isinstance(test, str) and test.startswith("not "):
        return test.removeprefix("not ")
    return f"not {_enclosed(test)}"


def among(value: str, choices: Iterable[int | str]) -> Test:
    listed = [repr(each) for each in dict.fromkeys(choices)]
    if len(listed) > 1:
        return f"{value} in ({', '.join(listed)})"
    return f"{value} == {listed[0]}" if listed else NEVER


def substituted(test: Test, replace: Callable[[str], Test]) -> Test:
    if isinstance(test, str):
        return replace(test)
    return (all_of if test.word == "and" else any_of)(*(substituted(part, replace) for part in test.parts))


@lru_cache(maxsize=1024)
def require_expression(test: Test, what: str) -> None:
    """Raises Untranslatable if the test is longer or deeper than a plan allows."""
    try:
        parse_expression(str(test))
    except Refusal as problem:
        raise Untranslatable(f"{what} cannot be written as one expression ({problem})") from None
