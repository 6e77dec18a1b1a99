"""The children of one element, sorted into attributes, plan settings and nodes, with every problem noted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from wloadctl.errors import Refusal, suggest
from wloadctl.plan import values
from wloadctl.plan.attributes import ALIASES, APPROVERS, ATTRIBUTES, ENTRY_KEYS, REFUSED
from wloadctl.plan.elements import Element
from wloadctl.plan.options import OPTIONS, clashes
from wloadctl.plan.problems import Place, Problems
from wloadctl.wording import quoted

# What other schedulers call things, which no likeness of spelling would lead from.
_OTHER_WORDS = {
    word: ours
    for ours, words in {
        "attempts": "retry retries",
        "errdelay": "retrydelay retry_delay delay",
        "command": "cmd script program",
        "para": "args arguments",
        "locks": "lock mutex",
        "needs": "depends dependson depends_on after",
        "sh": "job task bash",
        "agentid": "host",
        "condition": "if when",
    }.items()
    for word in words.split()
}


@dataclass
class Fields:
    """Reads the elements of one file."""

    file: str
    problems: Problems
    node_tags: Collection[str]
    within: str = ""  # the instance for which the file is read
    options: dict[str, Any] = field(default_factory=dict)

    def place(self, element: Element) -> Place:
        return Place(self.file, element.line, self.within)

    def complain(self, element: Element, message: str) -> None:
        self.problems.add(self.place(element), message)

    def children(self, element: Element) -> Sequence[Element]:
        """Of an element that holds only elements."""
        if element.text:
            self._stray(element, element.text, "in")
        for child in element.children:
            if child.tail:
                self._stray(child, child.tail, "after the end of")
        return element.children

    def _stray(self, near: Element, text: str, where: str) -> None:
        self.complain(
            near, f"stray text {quoted(text)} {where} this <{near.tag}>; put it in a tag or a <!-- comment -->"
        )

    def text(self, element: Element) -> str:
        """Of an element that holds only text."""
        if element.children:
            advice = "close it first, or write &lt; for < or use <![CDATA[ ]]>"
            self.complain(element.children[0], f"<{element.tag}> holds a tag; {advice}")
        return element.text

    def of_node(self, element: Element, is_root: bool) -> tuple[list[tuple[str, Element]], list[Element]]:
        """A node's attributes that are set, each with its true name, and its child nodes."""
        attributes: list[tuple[str, Element]] = []
        nodes: list[Element] = []
        seen: dict[str, Element] = {}
        for child in self.children(element):
            tag = child.tag
            name = ALIASES.get(tag, tag)
            if tag in self.node_tags:  # first, since a site's job type wins over an attribute of a later release
                nodes.append(child)
            elif name in ATTRIBUTES:
                if not self.text(child) and name != APPROVERS.name:  # which must not be lost with its text
                    continue
                key = f"{name} {ENTRY_KEYS[name](child.text)}" if name in ENTRY_KEYS else name
                if seen.setdefault(key, child) is child:
                    attributes.append((name, child))
                else:
                    first = f"line {seen[key].line}" + (f" as <{seen[key].tag}>" if seen[key].tag != tag else "")
                    self.complain(child, f"<{key.replace(name, tag, 1)[:80]}> is set twice, first on {first}; keep one")
            elif tag == "timingplan" and is_root:
                self._option("schedule", child)
            elif tag in REFUSED:
                if self.text(child):
                    self.complain(child, f"<{tag}> {REFUSED[tag]}")
            elif tag in OPTIONS or tag == "var":
                self.complain(child, f"<{tag}> is a setting of the whole plan; put it in a <plan> around the root node")
            elif tag == "plan":
                self.complain(child, "<plan> is only ever the root of a file; run another plan with <flow>")
            else:
                self.unknown(child, [*ATTRIBUTES, *ALIASES, *self.node_tags])
        return attributes, nodes

    def of_plan(self, element: Element) -> Element:
        """Takes the settings out of <plan>, and returns its one node."""
        nodes = []
        for child in self.children(element):
            if (tag := child.tag) in self.node_tags:
                nodes.append(child)
            elif tag == "var":
                self._variable(child)
            elif tag in OPTIONS or tag == "timingplan":
                self._option("schedule" if tag == "timingplan" else tag, child)
            elif tag in ATTRIBUTES or tag in ALIASES:
                self.complain(child, f"<{tag}> has no meaning on <plan>; move it into the root node")
            else:
                self.unknown(child, [*OPTIONS, "var", *self.node_tags])
        for name, message in clashes(self.options):
            self.complain(next((child for child in element.children if child.tag == name), element), message)
        if not nodes:
            self.problems.abort(self.place(element), "<plan> holds no node; add a <serial> or a job")
        for extra in nodes[1:]:
            self.complain(extra, "<plan> holds exactly one node; put them all inside one <serial> or <parallel>")
        return nodes[0]

    def unknown(self, element: Element, known: list[str]) -> None:
        tag = element.tag[: values.MAX_NAME]
        meant = _OTHER_WORDS.get(tag, tag)
        hint = suggest(meant, known) or f"; if it is a job type of your own, add [jobtype.{tag}] to wloadctl.toml"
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
            self.options.setdefault(name, []).append(value)
            return
        if name in self.options:
            self.complain(element, f"<{name}> is set twice; keep one")
        self.options[name] = value

    def _variable(self, element: Element) -> None:
        if element.text:
            self.complain(element, "a <var> holds no text of its own; write <name>NAME</name><value>VALUE</value>")
            return
        parts: dict[str, str] = {}
        for child in self.children(element):
            if (tag := child.tag) not in ("name", "value") or tag in parts:
                self.complain(child, f"<{tag}> does not belong here; a <var> holds one <name> and one <value>")
            parts[tag] = self.text(child)
        if not any(parts.values()):
            return
        variables = self.options.setdefault("variables", {})
        try:
            name = values.variable_name(parts.get("name", ""))
        except Refusal as problem:
            self.complain(element, f"var: {problem}")
            return
        if name in variables:
            self.complain(element, f"the variable {name} is set twice; keep one")
        variables[name] = parts.get("value", "")
