"""The children of one element, sorted into attributes, plan settings and nodes, with every problem noted."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NoReturn

from wloadctl.errors import Refusal, suggest
from wloadctl.plan import values
from wloadctl.plan.attributes import ALIASES, ATTRIBUTES, REFUSED
from wloadctl.plan.options import OPTIONS
from wloadctl.plan.source import Element, PlanError

MAX_PROBLEMS = 500
_SCHEMA_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"


class Problems:
    def __init__(self) -> None:
        self._found: dict[tuple[str, int, str], None] = {}

    def add(self, file: str, line: int | None, message: str) -> None:
        self._found[file, line or 1, message] = None
        if len(self._found) >= MAX_PROBLEMS:
            self.abort(file, line, f"stopped reading after {MAX_PROBLEMS} problems; mend these first")

    def abort(self, file: str, line: int | None, message: str) -> NoReturn:
        self._found[file, line or 1, message] = None
        raise self._error()

    def raise_any(self) -> None:
        if self._found:
            raise self._error()

    def _error(self) -> PlanError:
        found = sorted(self._found, key=lambda problem: problem[:2])
        return PlanError("\n".join(f"{file}:{line}: {message}" for file, line, message in found))


def tag_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2].lower()


@dataclass
class Fields:
    """Reads the elements of one file."""

    file: str
    problems: Problems
    node_tags: Collection[str]
    options: dict[str, Any] = field(default_factory=dict)

    def complain(self, element: Element, message: str) -> None:
        self.problems.add(self.file, element.sourceline, message)

    def children(self, element: Element) -> list[tuple[str, Element]]:
        """Of an element that holds only elements."""
        self._refuse_xml_attributes(element)
        found = [(tag_of(child), child) for child in element]
        for holder, text in ((element, element.text), *((child, child.tail) for _, child in found)):
            if text and not text.isspace():
                stray = values.quoted(text.strip())
                self.complain(
                    holder, f"stray text {stray} in <{tag_of(element)}>; put it in a tag or a <!-- comment -->"
                )
        return found

    def text(self, element: Element) -> str:
        """Of an element that holds only text."""
        self._refuse_xml_attributes(element)
        if len(element):
            self.complain(
                element[0], f"<{tag_of(element)}> holds a tag; close it first, or write &lt; for < or use <![CDATA[ ]]>"
            )
        return (element.text or "").strip()

    def _refuse_xml_attributes(self, element: Element) -> None:
        for key, value in element.items():
            if not key.startswith(_SCHEMA_INSTANCE):
                self.complain(
                    element, f"XML attributes are not used; write <{key}>{value[:60]}</{key}> inside the node"
                )

    def of_node(self, element: Element, is_root: bool) -> tuple[list[tuple[str, str, Element]], list[Element]]:
        """A node's attributes that are set, as (name, text, element), and its child nodes."""
        attributes: list[tuple[str, str, Element]] = []
        nodes: list[Element] = []
        seen: dict[str, Element] = {}
        for tag, child in self.children(element):
            name = ALIASES.get(tag, tag)
            if name in ATTRIBUTES:
                if not (text := self.text(child)):
                    continue
                if name != "env" and seen.setdefault(name, child) is not child:
                    self.complain(child, f"<{name}> is set twice, first on line {seen[name].sourceline}; keep one")
                else:
                    attributes.append((name, text, child))
            elif tag in self.node_tags:
                nodes.append(child)
            elif tag == "timingplan" and is_root:
                self._option("schedule", child)
            elif tag in REFUSED:
                if self.text(child):
                    self.complain(child, f"<{tag}> {REFUSED[tag]}")
            elif tag in OPTIONS or tag == "var":
                self.complain(child, f"<{tag}> is a setting of the whole plan; put it in a <plan> around the root node")
            else:
                self.unknown(child, [*ATTRIBUTES, *self.node_tags])
        return attributes, nodes

    def of_plan(self, element: Element) -> Element:
        """Takes the settings out of <plan>, and returns its one node."""
        nodes = []
        for tag, child in self.children(element):
            if tag in self.node_tags:
                nodes.append(child)
            elif tag == "var":
                self._variable(child)
            elif tag in OPTIONS or tag == "timingplan":
                self._option("schedule" if tag == "timingplan" else tag, child)
            elif tag in ATTRIBUTES or tag in ALIASES:
                self.complain(child, f"<{tag}> has no meaning on <plan>; move it into the root node")
            else:
                self.unknown(child, [*OPTIONS, "var", *self.node_tags])
        if not nodes:
            self.problems.abort(self.file, element.sourceline, "<plan> holds no node; add a <serial> or a job")
        for extra in nodes[1:]:
            self.complain(extra, "<plan> holds exactly one node; put them all inside one <serial> or <parallel>")
        return nodes[0]

    def unknown(self, element: Element, known: list[str]) -> None:
        tag = tag_of(element)
        hint = suggest(tag, known) or f"; if it is a job type of your own, add [jobtype.{tag}] to wloadctl.toml"
        self.complain(element, f"unknown tag <{tag}>{hint}")

    def _option(self, name: str, element: Element) -> None:
        if not (text := self.text(element)):
            return
        try:
            value = OPTIONS[name].parse(text)
        except Refusal as problem:
            self.complain(element, f"{name}: {problem}")
            return
        if name == "schedule":
            value = (*self.options.get(name, ()), value)
        elif name in self.options:
            self.complain(element, f"<{name}> is set twice; keep one")
        self.options[name] = value

    def _variable(self, element: Element) -> None:
        parts: dict[str, str] = {}
        for tag, child in self.children(element):
            if tag not in ("name", "value") or tag in parts:
                self.complain(child, f"<{tag}> does not belong here; a <var> holds one <name> and one <value>")
            parts[tag] = self.text(child)
        variables = self.options.setdefault("variables", {})
        try:
            name = values.variable_name(parts.get("name", ""))
        except Refusal as problem:
            self.complain(element, f"var: {problem}")
            return
        if name in variables:
            self.complain(element, f"the variable {name} is set twice; keep one")
        variables[name] = parts.get("value", "")
