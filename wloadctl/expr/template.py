"""Text with `$(name)` and `$(fn(…))` in it, for everything but commands."""

from dataclasses import dataclass

from wloadctl.expr.parser import parse_text, refuse_nul
from wloadctl.expr.scope import NO_USES, Scope, Uses
from wloadctl.expr.tree import Constant, Joined, evaluate
from wloadctl.expr.values import as_text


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

    def render(self, scope: Scope) -> str:
        return self._body if isinstance(self._body, str) else evaluate(self._body, scope, as_text)


def parse_template(text: str) -> Template:
    if "$(" not in text:
        refuse_nul(text)
        return Template(text)
    term = parse_text(text)
    return Template(as_text(term.value) if isinstance(term, Constant) else term)
