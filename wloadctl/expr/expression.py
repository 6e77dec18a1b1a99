"""Expressions, and the conditions that decide whether a node runs."""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from wloadctl.expr.parser import parse_term, parse_tests
from wloadctl.expr.scope import Scope, Uses, uses_of
from wloadctl.expr.tree import Term, evaluate, inputs, is_secret
from wloadctl.expr.values import MASK, ExprError, SecretText, Value, as_text, as_truth, quoted
from wloadctl.wording import clipped


class Action(StrEnum):
    RUN = "run"
    SKIP = "skip"
    WAIT = "wait"


_ACTIONS = {"CTL_DOIT": Action.RUN, "CTL_IGN": Action.SKIP, "CTL_ING": Action.SKIP, "CTL_WAIT": Action.WAIT}


@dataclass(frozen=True, slots=True)
class Expression:
    _term: Term

    @property
    def uses(self) -> Uses:
        return self._term.uses

    def evaluate(self, scope: Scope) -> Value:
        value = evaluate(self._term, scope, lambda result: result)
        return SecretText(as_text(value)) if is_secret(self._term) and not isinstance(value, bool) else value


@dataclass(frozen=True, slots=True)
class Condition:
    _branches: tuple[tuple[Term, Action], ...]  # the first whose test is true decides
    _otherwise: Action

    @property
    def uses(self) -> Uses:
        return uses_of(test for test, _ in self._branches)

    def decide(self, scope: Scope) -> Action:
        return next((action for test, action in self._branches if evaluate(test, scope, as_truth)), self._otherwise)

    def explain(self, scope: Scope) -> str:
        """The present value of each variable and call, with ? for one that has none."""
        terms = {term.source: term for test, _ in self._branches for term in inputs(test)}
        return ", ".join(f"{source} = {_shown(term, scope)}" for source, term in terms.items())


@lru_cache(1024)
def parse_expression(text: str) -> Expression:
    return Expression(parse_term(text))


@lru_cache(1024)
def parse_condition(text: str) -> Condition:
    tests, words = parse_tests(text, "condition")
    *actions, otherwise = map(_action, words) if words else (Action.RUN, Action.SKIP)
    return Condition(tuple(zip(tests, actions, strict=True)), otherwise)


def _action(word: str) -> Action:
    if word.upper() not in _ACTIONS:
        raise ExprError(f"{quoted(word)} is not an action; use CTL_DOIT, CTL_IGN or CTL_WAIT")
    return _ACTIONS[word.upper()]


def _shown(term: Term, scope: Scope) -> str:
    if is_secret(term):
        return MASK
    try:
        text = evaluate(term, scope, lambda value: quoted(value) if isinstance(value, tuple) else as_text(value))
    except ExprError:
        return "?"
    return clipped(text) if text and text.isprintable() and text == text.strip() else quoted(text)
