"""Reads a Control-M export into entries, in today's spelling.

An entry remembers which of its attributes and children were taken. What nobody took is what the import did not carry,
so a setting that this package has never heard of is reported like any other.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePath

from lxml import etree

from wloadctl.importers.reading import Element, line_of, read_xml, refuse, require_few_jobs, tag_of
from wloadctl.importers.text import Untranslatable
from wloadctl.plan import limits

_DEEPEST = limits.MAX_DEPTH - 5  # a plan puts a few levels of its own around the folders
_TAGS = {
    **dict.fromkeys(("TABLE", "SCHED_TABLE", "SMART_FOLDER", "SMART_TABLE", "SCHED_GROUP"), "FOLDER"),
    **dict.fromkeys(("SUB_FOLDER", "SUB_TABLE"), "FOLDER"),
    **dict.fromkeys(("AUTOEDIT", "AUTOEDIT2"), "VARIABLE"),
    **dict.fromkeys(("DOAUTOEDIT", "DOAUTOEDIT2"), "DOVARIABLE"),
    **dict.fromkeys(("TAG_NAMES", "JOB_TAG"), "RULE_BASED_CALENDARS"),
    "TAG": "RULE_BASED_CALENDAR",
    "DO": "DOACTION",
}
_ATTRIBUTES = {
    "TABLE_NAME": "FOLDER_NAME",
    "TABLE_USERDAILY": "FOLDER_ORDER_METHOD",
    "PARENT_TABLE": "PARENT_FOLDER",
    "OWNER": "RUN_AS",
    "GROUP": "SUB_APPLICATION",
    "TAG_NAME": "NAME",
    "TAG_RELATIONSHIP": "RULE_BASED_CALENDAR_RELATIONSHIP",
}


@dataclass(eq=False)
class Entry:
    """An element of the export. Its attributes and children are those that have not been taken yet."""

    tag: str
    line: int
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Entry"] = field(default_factory=list)
    taken: dict[str, str] = field(default_factory=dict)
    taken_children: list["Entry"] = field(default_factory=list)

    def take(self, name: str) -> str:
        """Returns an attribute without its outer blanks, or "" if there is none, and counts it as carried."""
        if name in self.attributes:
            self.taken[name] = self.attributes.pop(name)
        return self.taken.get(name, "").strip()

    def flag(self, name: str) -> bool:
        return self.take(name).upper() in ("1", "Y", "YES", "TRUE")

    def take_children(self, *tags: str) -> list["Entry"]:
        """Returns the children that have one of these tags, and counts them as carried but for their attributes."""
        found = [child for child in self.children if child.tag in tags]
        self.children = [child for child in self.children if child.tag not in tags]
        self.taken_children += found
        return found

    def walk(self) -> Iterator["Entry"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def __str__(self) -> str:
        written = (f'{name}="{value}"' for name, value in (self.taken | self.attributes).items() if value)
        return " ".join((self.tag, *written))


def number(text: str, attribute: str) -> int:
    if not re.fullmatch(r"[0-9]{0,6}", text):
        raise Untranslatable(f'{attribute}="{text}" is not a number')
    return int(text or 0)


def read_export(path: str, encoding: str | None) -> list[Entry]:
    """Returns the top folders. Jobs that lie in no folder get the one that they name, else one named as the file."""
    root = read_xml(path, encoding)
    require_few_jobs(path, sum(tag_of(each).upper() == "JOB" for each in root.iter(etree.Element)))
    folders: list[Entry] = []
    made: dict[str, Entry] = {}
    for entry in _outermost(_entry(root, path, 0)):
        if entry.tag == "FOLDER":
            folders.append(entry)
            continue
        name = entry.take("FOLDER_NAME") or entry.take("PARENT_FOLDER") or PurePath(path).stem
        if name not in made:
            made[name] = Entry("FOLDER", entry.line, {"FOLDER_NAME": name})
            folders.append(made[name])
        made[name].children.append(entry)
    if not any(each.tag == "JOB" for folder in folders for each in folder.walk()):
        refuse(path, line_of(root), "there is no <JOB> here; give the XML export of Control-M folders, a <DEFTABLE>")
    return folders


def _entry(element: Element, path: str, depth: int) -> Entry:
    if depth > _DEEPEST:
        refuse(path, line_of(element), f"this is nested more than {_DEEPEST} levels deep; move it up")
    tag = tag_of(element).upper()
    entry = Entry(_TAGS.get(tag, tag), line_of(element))
    for written, value in element.items():
        name = _ATTRIBUTES.get(written.upper(), written.upper())
        if not name.startswith("{") and entry.attributes.get(name) != value:
            is_second_spelling = entry.attributes.get(name)
            entry.attributes[f"{written} (beside another spelling)" if is_second_spelling else name] = value
    if text := "".join((element.text or "", *(child.tail or "" for child in element))).strip():
        entry.attributes["text"] = text
    if entry.tag == "VARIABLE" and "EXP" in entry.attributes:
        entry.attributes["NAME"], _, entry.attributes["VALUE"] = entry.attributes.pop("EXP").partition("=")
    entry.children = [_entry(child, path, depth + 1) for child in element.iterchildren(etree.Element)]
    return entry


def _outermost(entry: Entry) -> Iterator[Entry]:
    if entry.tag in ("FOLDER", "JOB"):
        yield entry
    else:
        for child in entry.children:
            yield from _outermost(child)


def take_members(entry: Entry) -> list[Entry]:
    """Takes out the jobs and folders that lie in an entry, also from within elements that are not known."""
    members = []
    for child in entry.children:
        members += [child] if child.tag in ("FOLDER", "JOB") else take_members(child)
    entry.children = [child for child in entry.children if child.tag not in ("FOLDER", "JOB")]
    return members
