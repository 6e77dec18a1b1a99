"""Counts what a plan comes to with its includes written out, before any of them is. Each file is looked at once."""

from collections.abc import Callable

from wloadctl.errors import Refusal
from wloadctl.expr import parse_template
from wloadctl.plan import limits
from wloadctl.plan.elements import Document, Size, XmlReader
from wloadctl.plan.files import included_path
from wloadctl.plan.problems import Place


class Includes:
    def __init__(self, xml: XmlReader, content: Callable[[str], bytes]) -> None:
        self._xml, self._content = xml, content
        self._sizes: dict[str, Size] = {}  # of each file that has been counted, with its includes
        self.cycles: set[tuple[str, str]] = set()  # each file that includes one around it, with that one

    def count(self, path: str, document: Document, around: tuple[str, ...] = ()) -> Size:
        """Refuses the include with which a file passes a limit."""
        size, chain = document.size, (*around, path)
        for line, text in document.includes:
            if not (included := self._readable(path, text)):
                continue
            if included in chain:
                self.cycles.add((path, included))
                continue
            if len(chain) >= limits.MAX_DEPTH:
                self._xml.problems.abort(Place(path, line), limits.TOO_DEEP)
            if included not in self._sizes:
                self._sizes[included] = self.count(included, self._xml.read(included, self._content(included)), chain)
            size = size.plus(self._sizes[included])
            if excess := size.excess:
                self._xml.problems.abort(Place(path, line), f"with this include written out, {excess}")
        return size

    def _readable(self, including: str, text: str) -> str | None:
        """The path that an include names. If it is of no use, the reader will say why."""
        try:
            if target := parse_template(text).constant:
                self._content(path := included_path(including, target))
                return path
        except Refusal:
            pass
        return None
