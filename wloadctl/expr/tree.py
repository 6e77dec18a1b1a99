"""The parsed form of an expression, and its evaluation."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

from wloadctl.errors import Refusal
from wloadctl.expr.functions import Function
from wloadctl.expr.limits import MAX_VALUE_LENGTH
from wloadctl.expr.scope import NO_USES, Scope, Uses
from wloadctl.expr.values import (
    BadValue,
    ExprError,
    Number,
    Value,
    as_number,
    as_text,
    as_truth,
    bounded,
    equal,
    order,
)

_Result = TypeVar("_Result")

_COMPARISONS: dict[str, Callable[[Value, Value], bool]] = {
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "<": lambda left, right: order(left, right) < 0,
    "<=": lambda left, right: order(left, right) <= 0,
    ">": lambda left, right: order(left, right) > 0,
    ">=": lambda left, right: order(left, right) >= 0,
}
_ARITHMETIC: dict[str, Callable[[Number, Number], Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": Fraction,
    "%": operator.mod,
}


@dataclass(frozen=True, slots=True)
class Constant:
    value: Value

    @property
    def uses(self) -> Uses:
        return NO_USES

    def evaluate(self, scope: Scope) -> Value:
        return self.value


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    uses: Uses

    @property
    def source(self) -> str:
        return f"$({self.name})"

    def evaluate(self, scope: Scope) -> Value:
        return scope.variable(self.name)


@dataclass(frozen=True, slots=True)
class Call:
    operands: tuple["Term", ...]
    uses: Uses
    function: Function
    source: str

    def evaluate(self, scope: Scope) -> Value:
        return self.function.implementation(scope, *[operand.evaluate(scope) for operand in self.operands])


@dataclass(frozen=True, slots=True)
class Joined:
    """Text with values put into it."""

    operands: tuple["Term", ...]
    uses: Uses

    def evaluate(self, scope: Scope) -> Value:
        texts = [as_text(operand.evaluate(scope)) for operand in self.operands]
        if sum(map(len, texts)) > MAX_VALUE_LENGTH:
            raise ExprError(f"the text comes to more than {MAX_VALUE_LENGTH:,} characters; keep it in a file")
        return "".join(texts)


@dataclass(frozen=True, slots=True)
class Arithmetic:
    """Operators of one precedence, kept in a row so that a long sum is not a deep tree."""

    operands: tuple["Term", ...]
    uses: Uses
    signs: tuple[str, ...]

    def evaluate(self, scope: Scope) -> Value:
        result = as_number(self.operands[0].evaluate(scope))
        for sign, operand in zip(self.signs, self.operands[1:], strict=True):
            try:
                result = bounded(_ARITHMETIC[sign](result, as_number(operand.evaluate(scope))))
            except ZeroDivisionError:
                raise ExprError("division by zero; test the divisor first, as in $(n) != 0 and …") from None
        return result


@dataclass(frozen=True, slots=True)
class Comparison:
    """True if the first operand compares so with any of the others: `in` is `==` with several."""

    operands: tuple["Term", ...]
    uses: Uses
    sign: str

    def evaluate(self, scope: Scope) -> Value:
        left, compare = self.operands[0].evaluate(scope), _COMPARISONS[self.sign]
        return any(compare(left, right.evaluate(scope)) for right in self.operands[1:])


@dataclass(frozen=True, slots=True)
class Logic:
    """`and`, `or` or `not`. Operands after the one that settles it are not evaluated."""

    operands: tuple["Term", ...]
    uses: Uses
    combine: Callable[[Iterable[bool]], bool]

    def evaluate(self, scope: Scope) -> Value:
        return self.combine(as_truth(operand.evaluate(scope)) for operand in self.operands)


Term = Constant | Variable | Call | Joined | Arithmetic | Comparison | Logic


def is_secret(term: Term) -> bool:
    return "secret" in term.uses.functions


def inputs(term: Term) -> Iterator[Variable | Call]:
    """The variables and calls in a term, in reading order."""
    if isinstance(term, Variable | Call):
        yield term
    if not isinstance(term, Variable | Constant):
        for operand in term.operands:
            yield from inputs(operand)


def evaluate(term: Term, scope: Scope, convert: Callable[[Value], _Result]) -> _Result:
    """The way in to evaluation: every complaint leaves as an ExprError, and none quotes a secret."""
    try:
        return convert(term.evaluate(scope))
    except BadValue as error:
        message = error.masked if is_secret(term) else str(error)
    except ExprError:
        raise
    except Refusal as error:
        message = str(error)
    # Raised out here, so that the unmasked error is not kept as its context.
    raise ExprError(message)
