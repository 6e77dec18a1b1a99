"""A file's bytes as XML elements. lxml's own tree is let go piece by piece, as it takes several times the memory."""

import codecs
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from operator import add
from typing import NamedTuple

from lxml import etree

from wloadctl.errors import Refusal
from wloadctl.plan import limits
from wloadctl.plan.problems import Place, Problems

_SCHEMA_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"
_NO_DOCTYPE = "a DOCTYPE is not allowed; remove it, and use <var> in place of entities"


@dataclass(slots=True)
class Element:
    tag: str  # in small letters, with no namespace
    line: int
    text: str = ""  # trimmed, like the tail
    children: Sequence["Element"] = ()
    tail: str = ""  # the text between this element and the next


class Size(NamedTuple):
    bytes: int = 0
    elements: int = 0
    nodes: int = 0

    def plus(self, other: "Size") -> "Size":
        return Size(*map(add, self, other))

    @property
    def excess(self) -> str | None:
        """Says which limit it passes."""
        if self.bytes > limits.MAX_BYTES:
            return limits.TOO_LARGE
        if self.elements > limits.MAX_ELEMENTS:
            return limits.TOO_MANY_ELEMENTS
        return limits.TOO_MANY_NODES if self.nodes > limits.MAX_NODES else None


class Document(NamedTuple):
    root: Element
    size: Size
    includes: list[tuple[int, str]]  # the line and the `progname` of each


class XmlReader:
    """Reads the files of one plan, and holds them together to the limits."""

    def __init__(self, encoding: str | None, node_tags: Collection[str], problems: Problems) -> None:
        self.encoding, self.node_tags, self.problems = encoding, node_tags, problems
        self.found_encoding = "utf-8"  # of the last file that was in another one which a program might print
        self.file_encodings: dict[str, str] = {}
        self._total = Size()  # of the files before this one
        self._nodes = 0
        self._includes: list[Element] = []

    def read(self, path: str, content: bytes) -> Document:
        size = Size(len(content), content.count(b"<") - content.count(b"</"))
        if excess := self._total.plus(size).excess:
            self.problems.abort(Place(path, 1), excess)
        self._nodes, self._includes = 0, []
        root = self._root(path, content)
        size = Size(size.bytes, size.elements, self._nodes)
        self._total = self._total.plus(size)
        named = [(each.line, it.text) for each in self._includes for it in each.children if it.tag == "progname"]
        return Document(root, size, [(line, text) for line, text in named if text])

    def _root(self, path: str, content: bytes) -> Element:
        try:
            # With comments or entities left in, lxml cuts a value short at the first one.
            events = etree.iterparse(
                BytesIO(content),
                ("start", "end"),
                encoding=self.encoding,
                resolve_entities=False,
                no_network=True,
                remove_comments=True,
                remove_pis=True,
            )
        except (LookupError, ValueError):
            raise Refusal(f"--encoding {self.encoding} is not known; give a name such as GBK or windows-1252") from None
        try:
            root = self._build(path, content, events)
        except etree.XMLSyntaxError as error:
            first = events.error_log.filter_from_errors()
            line, message = (first[0].line, first[0].message) if first else (error.lineno, error.msg)
            self.problems.abort(Place(path, line or 1), _explain(message.strip(), self.encoding))
        self.file_encodings[path] = json.detect_encoding(content)  # which UTF it is, since lxml does not tell
        with suppress(LookupError):  # lxml knows a few that Python does not
            assert events.root is not None
            found = codecs.lookup(self.encoding or events.root.getroottree().docinfo.encoding).name
            if not found.startswith(("utf", "ascii")):
                self.found_encoding = self.file_encodings[path] = found
        return root

    def _build(self, path: str, content: bytes, events: Iterator[tuple[str, etree._Element]]) -> Element:
        levels: list[list[Element]] = [[]]  # for each open element, its children so far
        for event, parsed in events:
            if event == "end":
                element = levels[-2][-1]
                element.text = (parsed.text or "").strip()
                if children := levels.pop():
                    element.children = children
                    children[-1].tail = (parsed[-1].tail or "").strip()
                continue
            if len(levels) == 1 and parsed.getroottree().docinfo.doctype:
                self.problems.abort(
                    Place(path, content.count(b"\n", 0, max(content.find(b"<!DOCTYPE"), 0)) + 1), _NO_DOCTYPE
                )
            element = self._start(path, parsed)
            if (previous := parsed.getprevious()) is not None and (parent := parsed.getparent()) is not None:
                levels[-1][-1].tail = (previous.tail or "").strip()
                parent.remove(previous)
            levels[-1].append(element)
            levels.append([])
        return levels[0][0]

    def _start(self, path: str, parsed: etree._Element) -> Element:
        element = Element(_plain(str(parsed.tag)), parsed.sourceline or 1)
        self._nodes += element.tag in self.node_tags
        if self._total.nodes + self._nodes > limits.MAX_NODES:
            self.problems.abort(Place(path, element.line), limits.TOO_MANY_NODES)
        if element.tag == "include":
            self._includes.append(element)
        for key in parsed.keys():  # noqa: SIM118, as an element iterates over its children
            if not key.startswith(_SCHEMA_INSTANCE):
                tag = _plain(key)
                written = f"write <{tag}>{parsed.get(key, '')[:60]}</{tag}> inside the node"
                advice = f"remove {tag}=" if key.startswith("{") else written
                self.problems.add(Place(path, element.line), f"XML attributes are not used; {advice}")
        return element


@lru_cache(maxsize=256)  # so that all elements of a tag share one string
def _plain(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


_ESCAPE = "write &amp; for & and &lt; for <, or wrap the value in <![CDATA[ ... ]]>"
_ADVICE = {
    r"Invalid bytes|not proper UTF-8|[Ee]ncoding|Char 0x0 |conversion failed": (
        "its bytes are not in the encoding that it declares (UTF-8, if it declares none); save it as UTF-8, declare "
        'the true one as in <?xml version="1.0" encoding="GBK"?>, or pass --encoding'
    ),
    r"declaration allowed only at the start": (
        f"there is something before <?xml; remove it, blank lines too, or if a command holds the <?xml, {_ESCAPE}"
    ),
    r"Document is empty|no element found|Start tag expected": (
        "it does not start with a tag; a plan is XML such as <serial>...</serial>"
    ),
    r"Extra content": "something follows the root element; put all nodes inside one <serial> or <parallel>",
    r"[Ee]ntity amplification|entity reference loop": _NO_DOCTYPE,
    r"Double hyphen": "a comment holds two hyphens in a row, which XML forbids; part them with a space",
    r"tag mismatch|Premature end": f"a tag is not closed; close it, or if a command holds a <, {_ESCAPE}",
    r"[Ee]ntity|StartTag|attribute|Start Tag": f"this looks like a bare & or < in a value; {_ESCAPE}",
}


def _explain(message: str, encoding: str | None) -> str:
    if "Excessive depth" in message:
        return limits.TOO_DEEP
    advice = next((text for pattern, text in _ADVICE.items() if re.search(pattern, message)), "mend the XML there")
    if encoding:
        advice += f" (it was read as {encoding}, since --encoding overrides what a file declares)"
    return f"not well-formed XML ({message.splitlines()[0] if message else 'no detail'}): {advice}"
