"""Reads the file to be imported, and holds it to the limits of a plan."""

from io import BytesIO
from typing import NoReturn

from lxml import etree

from wloadctl.errors import Refusal
from wloadctl.plan import limits
from wloadctl.plan.source import read_file

Element = etree._Element

_SPLIT = "export it in parts, and import each"


def refuse(path: str, line: int, problem: str) -> NoReturn:
    raise Refusal(f"{path}:{line}: {problem}")


def read_bytes(path: str) -> bytes:
    content = read_file(path)
    if len(content) > limits.MAX_BYTES:
        refuse(path, 1, f"the file is larger than {limits.MAX_BYTES >> 20} MiB; {_SPLIT}")
    return content


def require_few_jobs(path: str, count: int) -> None:
    if count > limits.MAX_NODES:
        refuse(path, 1, f"the file has more than {limits.MAX_NODES:,} jobs; {_SPLIT}")


def _unknown_encoding(encoding: str | None) -> Refusal:
    return Refusal(f"--encoding {encoding} is not known; give a name such as GBK or windows-1252")


def read_text(path: str, encoding: str | None) -> str:
    content = read_bytes(path)
    advice = "save it as UTF-8, or name its encoding with --encoding"
    try:
        text = content.decode(encoding or "utf-8")
    except LookupError:
        raise _unknown_encoding(encoding) from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        refuse(path, line, f"this is not {encoding or 'UTF-8'} text; {advice}")
    if "\0" in text:
        refuse(path, text.count("\n", 0, text.index("\0")) + 1, f"this holds a NUL, so it is not text; {advice}")
    return text.removeprefix("\ufeff")


def read_xml(path: str, encoding: str | None) -> Element:
    """Returns the root element, with its comments."""
    content = read_bytes(path)
    if content.count(b"<") - content.count(b"</") > limits.MAX_ELEMENTS:
        refuse(path, 1, f"the file has more than {limits.MAX_ELEMENTS:,} elements; {_SPLIT}")
    try:
        events = etree.iterparse(
            BytesIO(content), ("start",), encoding=encoding, resolve_entities=False, no_network=True, remove_pis=True
        )
    except (LookupError, ValueError):
        raise _unknown_encoding(encoding) from None
    try:
        root: Element = next(events)[1]
        if root.getroottree().docinfo.doctype:
            line = content.count(b"\n", 0, max(content.find(b"<!DOCTYPE"), 0)) + 1
            refuse(path, line, "a DOCTYPE is not allowed; remove it")
        for _ in events:
            pass
    except etree.XMLSyntaxError as error:
        if error.code == etree.ErrorTypes.ERR_NO_MEMORY:
            raise MemoryError from None
        first = events.error_log.filter_from_errors()
        line, message = (first[0].line, first[0].message) if first else (error.lineno or 1, error.msg)
        advice = "mend the XML there, or if the file is not in the encoding that it declares, pass --encoding"
        refuse(path, line or 1, f"not well-formed XML ({' '.join(message.split())}): {advice}")
    return root


def tag_of(element: Element) -> str:
    """Returns the element's tag, with no namespace."""
    return str(element.tag).rpartition("}")[2]


def line_of(element: Element) -> int:
    return element.sourceline or 1
