"""Writes drafts as XML, and tables as TOML, laid out for a person to read and to keep."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from xml.sax.saxutils import escape

from wloadctl.importers.draft import Draft, Table
from wloadctl.importers.text import printable
from wloadctl.plan.plan import Plan
from wloadctl.plan.reader import reread_plan
from wloadctl.plan.source import JobTypes, Source, read_file

_WIDTH = 120
_INDENT = "  "


class _Files(dict[str, bytes]):
    """The text of a plan, and on demand that of the files which it includes."""

    def __missing__(self, path: str) -> bytes:
        return read_file(path)


def as_xml(plan: Draft) -> str:
    return "".join(f"{line}\n" for line in _lines(plan, ""))


def read_back(plan: Draft, job_types: JobTypes, path: str) -> Plan:
    """Reads a draft as `load` would read it from the path. It raises a Refusal if `load` would."""
    return reread_plan(Source(path, files=_Files({path: as_xml(plan).encode()}), job_types=job_types), {})


def _lines(draft: Draft, indent: str) -> Iterator[str]:
    for text in draft.comments:
        yield comment(text, indent)
    for text in dict.fromkeys(note.text for note in draft.notes):
        yield comment(textwrap.fill(f"NOTE: {text}.", _WIDTH - len(indent) - 9, break_long_words=False), indent)
    if draft.text:
        yield indent + _field(draft.tag, draft.text)
        return
    fields = [_field(tag, value) for tag, value in draft.fields.items() if value]
    one_line = f"{indent}<{draft.tag}>{''.join(fields)}</{draft.tag}>"
    if not draft.children and len(one_line) <= _WIDTH and "\n" not in one_line:
        yield one_line
        return
    yield f"{indent}<{draft.tag}>"
    yield from (indent + _INDENT + each for each in fields)
    for child in draft.children:
        yield from _lines(child, indent + _INDENT)
    yield f"{indent}</{draft.tag}>"


def _field(tag: str, value: str) -> str:
    if "]]>" in value or "\r" in value:
        value = escape(value, {"\r": "&#13;"})
    elif "&" in value or "<" in value:
        value = f"<![CDATA[{value}]]>"
    return f"<{tag}>{value}</{tag}>"


def comment(text: str, indent: str = "") -> str:
    """Returns an XML comment. Two hyphens in a row, which one cannot hold, are parted by a space."""
    body = re.sub(r"-(?=-)", "- ", printable(text)).replace("\n", f"\n{indent}     ")
    return f"{indent}<!-- {body} -->"


def as_toml(tables: Mapping[tuple[str, str], Table]) -> str:
    blocks = []
    for (section, name), table in sorted(tables.items()):
        remark = f"NOTE: {table.note.text}." if table.note else table.comment
        lines = [f"# {line}" for line in textwrap.wrap(printable(remark), _WIDTH - 2)]
        key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml_value(name)
        settings = [f"[{section}.{key}]", *(f"{key} = {_toml_value(value)}" for key, value in table.values.items())]
        lines += [f"# {line}" for line in settings] if table.is_commented_out else settings
        blocks.append("\n".join(lines) + "\n")
    return "\n".join(blocks)


def _toml_value(value: object) -> str:
    """Returns a string, number or list as JSON writes it, which TOML reads alike. A script keeps its lines."""
    if isinstance(value, str) and "\n" in value and "'''" not in value:
        return f"'''\n{value}'''"
    return json.dumps(value, ensure_ascii=False)
