"""The files of a plan as bytes, and those bytes as XML."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from lxml import etree

from wloadctl.errors import Refusal

MAX_BYTES = 64 * 2**20
MAX_ELEMENTS = 2_000_000  # lxml needs some 30 times the bytes of a short element, so size alone bounds too little
MAX_DEPTH = 100
TOO_DEEP = f"nodes are nested more than {MAX_DEPTH} levels deep; flatten the plan"

Element = etree._Element
JobTypes = Mapping[str, Mapping[str, str]]  # for each type its `command` and its attribute defaults


class PlanError(Refusal):
    """One line for each problem: `file:line: what is wrong; how to fix it`."""


@dataclass(frozen=True)
class Source:
    """All that is needed to read a plan again, whatever has happened to its files."""

    path: str
    encoding: str | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    job_types: JobTypes = field(default_factory=dict)

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()}

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.path, self.encoding, self.hashes]).encode()).hexdigest()


def changed_files(hashes: Mapping[str, str]) -> list[str]:
    """Those that are gone, or differ from what was read."""

    def is_same(path: str) -> bool:
        try:
            return hashlib.sha256(read_file(path)).hexdigest() == hashes[path]
        except Refusal:
            return False

    return [path for path in hashes if not is_same(path)]


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}; check the path") from None


def parse_xml(path: str, content: bytes, encoding: str | None) -> Element:
    if content.count(b"<") - content.count(b"</") > MAX_ELEMENTS:
        raise PlanError(f"{path}:1: it has more than {MAX_ELEMENTS:,} elements; split it into plans joined by <flow>")
    try:
        # With comments or entities left in, lxml cuts a value short at the first one.
        parser = etree.XMLParser(
            encoding=encoding, resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
        )
    except (LookupError, ValueError):
        raise Refusal(f"--encoding {encoding} is not known; give a name such as GBK or windows-1252") from None
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        first = parser.error_log.filter_from_errors()
        line, message = (first[0].line, first[0].message) if first else (error.lineno, error.msg)
        raise PlanError(f"{path}:{line or 1}: {_explain(message.strip())}") from None
    if root.getroottree().docinfo.doctype:
        line = content.count(b"\n", 0, max(content.find(b"<!DOCTYPE"), 0)) + 1
        raise PlanError(f"{path}:{line}: a DOCTYPE is not allowed; remove it, and use <var> in place of entities")
    return root


_ESCAPE = "write &amp; for & and &lt; for <, or wrap the value in <![CDATA[ ... ]]>"
_ADVICE = {
    r"Invalid bytes|not proper UTF-8|[Ee]ncoding|Char 0x0 |conversion failed": (
        "its bytes are not in the encoding that it declares (UTF-8, if it declares none); save it as UTF-8, declare "
        'the true one as in <?xml version="1.0" encoding="GBK"?>, or pass --encoding'
    ),
    r"declaration allowed only at the start": "there is something before <?xml; remove it, blank lines too",
    r"Document is empty|Start tag expected": "it does not start with a tag; a plan is XML such as <serial>...</serial>",
    r"Extra content": "something follows the root element; put all nodes inside one <serial> or <parallel>",
    r"Excessive depth": TOO_DEEP,
    r"[Ee]ntity amplification|entity reference loop": "a DOCTYPE is not allowed; remove it",
    r"Double hyphen": "a comment holds two hyphens in a row, which XML forbids; part them with a space",
    r"tag mismatch|Premature end": f"a tag is not closed; close it, or if a command holds a <, {_ESCAPE}",
    r"[Ee]ntity|StartTag|attribute|Start Tag": f"this looks like a bare & or < in a value; {_ESCAPE}",
}


def _explain(message: str) -> str:
    advice = next((text for pattern, text in _ADVICE.items() if re.search(pattern, message)), "mend the XML there")
    return f"not well-formed XML ({message.splitlines()[0] if message else 'no detail'}): {advice}"
