"""The four kinds of value (truth, number, text, list), and how one is read as another."""

import re
from collections.abc import Mapping
from fractions import Fraction
from types import MappingProxyType

from wloadctl.errors import Refusal
from wloadctl.expr.limits import MAX_DIGITS
from wloadctl.wording import LONGEST_QUOTE, clipped

Number = int | Fraction
Items = tuple[str, ...]
Value = bool | Number | str | Items

MASK = "***"
YES_NO: Mapping[str, bool] = MappingProxyType(
    {"y": True, "yes": True, "true": True, "1": True, "n": False, "no": False, "false": False, "0": False}
)

_NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]+)?")
_TOO_BIG = 10**MAX_DIGITS
_ROUNDED_PLACES = 15


class ExprError(Refusal):
    """A text cannot be parsed or evaluated. The message is "what is wrong; how to fix it"."""


class BadValue(ExprError):
    """An error that quotes values. They are kept apart from the wording so that secrets can be left out."""

    def __init__(self, wording: str, *values: Value) -> None:
        super().__init__(wording.format(*map(quoted, values)))
        self.masked = wording.format(*[MASK] * len(values))


class SecretText(str):
    """A result computed from secret(), marked so that a later complaint about it does not print it."""

    __slots__ = ()


def quoted(value: Value) -> str:
    """A value as a message shows it."""
    if isinstance(value, SecretText):
        return MASK
    if isinstance(value, tuple):
        return f"the list ({clipped(', '.join(value[:LONGEST_QUOTE]))})"
    return repr(clipped(value)) if isinstance(value, str) else clipped(as_text(value))


def as_text(value: Value) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, tuple):
        raise BadValue(
            "{} cannot stand for one value; put it in a command, a foreach, count() or sum(), or use output()", value
        )
    if value.denominator == 1:
        return str(value.numerator)
    # A fraction that has a last decimal place reaches it within as many places as its denominator has bits.
    places = value.denominator.bit_length()
    if 10**places % value.denominator:
        places = _ROUNDED_PLACES
    scaled = round(value * 10**places)
    whole, rest = divmod(abs(scaled), 10**places)
    return f"{'-' if scaled < 0 else ''}{whole}.{rest:0{places}}".rstrip("0").rstrip(".")


def as_truth(value: Value) -> bool:
    truth = _truth_in(value)
    if truth is None:
        raise BadValue("{} is neither yes nor no; use Y, N or a comparison", value)
    return truth


def as_number(value: Value) -> Number:
    number = _number_in(value)
    if number is None:
        raise BadValue("{} is not a number; write one like 7 or 0.5", value)
    return number


def as_integer(value: Value) -> int:
    number = _number_in(value)
    if number is None or number.denominator != 1:
        raise BadValue("{} is not a whole number; write one like 7 or -1", value)
    return number.numerator


def as_items(value: Value) -> Items:
    if not isinstance(value, tuple):
        raise BadValue("{} is not a list; give one from outputs()", value)
    return value


def bounded(number: Number) -> Number:
    if abs(number.numerator) >= _TOO_BIG or number.denominator >= _TOO_BIG:
        raise ExprError(f"a result has more than {MAX_DIGITS} digits; use smaller numbers")
    return number.numerator if number.denominator == 1 else number


def equal(left: Value, right: Value) -> bool:
    if isinstance(left, bool) or isinstance(right, bool):
        return _truth_in(left) == _truth_in(right)
    first, second = _number_in(left), _number_in(right)
    return left == right if first is None or second is None else first == second


def order(left: Value, right: Value) -> int:
    """-1, 0 or 1: by size if both are numbers or strings of digits, and by character if both are text."""
    first, second = _number_in(left), _number_in(right)
    if first is not None and second is not None:
        return (first > second) - (first < second)
    if isinstance(left, str) and isinstance(right, str):
        return (left > right) - (left < right)
    raise BadValue("{} and {} have no order; compare two numbers or two strings", left, right)


def _truth_in(value: Value) -> bool | None:
    return YES_NO.get(as_text(value).strip().lower())


def _number_in(value: Value) -> Number | None:
    if isinstance(value, bool):
        return None
    if not isinstance(value, str | tuple):
        return value
    text = as_text(value).strip()
    if not _NUMBER.fullmatch(text):
        return None
    if len(text.lstrip("+-").replace(".", "")) > MAX_DIGITS:
        raise BadValue(f"{{}} has more than {MAX_DIGITS} digits; use a shorter number, or strcmp() for text", value)
    return Fraction(text) if "." in text else int(text)
