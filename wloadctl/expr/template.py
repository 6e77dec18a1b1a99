"""Text with `$(name)` and `$(fn(…))` in it, for everything but commands."""

from dataclasses import dataclass

from wloadctl.expr.parser import parse_text, refuse_nul
from wloadctl.expr.scope import NO_USES, Scope, Uses
from wloadctl.expr.tree import Constant, Joined, evaluate
from wloadctl.expr.values import ExprError, as_text

_LIST = "\0"  # stands for a list, as no text holds it


@dataclass(frozen=True, slots=True)
class Template:
    _body: str | Joined

    @property
    def uses(self) -> Uses:
        return NO_USES if isinstance(self._body, str) else self._body.uses

    @property
    def constant(self) -> str | None:
        """The text, if nothing is put into it."""
        return self._body if isinstance(self._body, str) else None

    @property
    def least_length(self) -> int:
        """The length of the text, if all that is put into it is empty."""
        if isinstance(self._body, str):
            return len(self._body)
        return sum(len(as_text(each.value)) for each in self._body.operands if isinstance(each, Constant))

    def render(self, scope: Scope) -> str:
        return self._body if isinstance(self._body, str) else evaluate(self._body, scope, as_text)

    def render_list(self, scope: Scope) -> list[str]:
        """The comma-separated items of the text. A list between two commas gives its items as they are."""
        operands = (Constant(self._body),) if isinstance(self._body, str) else self._body.operands
        values = [evaluate(operand, scope, lambda value: value) for operand in operands]
        lists = (value for value in values if isinstance(value, tuple))
        text = "".join(_LIST if isinstance(value, tuple) else as_text(value) for value in values)
        items: list[str] = []
        for part in filter(None, map(str.strip, text.split(","))):
            if _LIST in part and part != _LIST:
                raise ExprError("a list must stand alone between commas; add any text to $(item) where it is used")
            items += next(lists) if part == _LIST else [part]
        return items


def parse_template(text: str) -> Template:
    if "$(" not in text:
        refuse_nul(text)
        return Template(text)
    term = parse_text(text)
    return Template(as_text(term.value) if isinstance(term, Constant) else term)
