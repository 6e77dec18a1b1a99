"""Reads a plan's files into a tree: one pass that names nodes, resolves inheritance and expands includes and shards."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import PurePath
from typing import cast

from wloadctl.errors import Refusal, suggest
from wloadctl.expr import Command, parse_command
from wloadctl.plan import limits, rules, values
from wloadctl.plan.declarations import Context, Declarations
from wloadctl.plan.elements import Element, XmlReader
from wloadctl.plan.fields import Fields
from wloadctl.plan.jobtypes import BUILT_IN_TYPES, site_job_type
from wloadctl.plan.options import Options
from wloadctl.plan.order import find_needs
from wloadctl.plan.problems import Problems
from wloadctl.plan.setting import Settings, override
from wloadctl.plan.source import JobTypes, Source, read_file
from wloadctl.plan.tags import GROUPS, TAGS, Kind
from wloadctl.plan.tree import Node, Plan, Shape, Shard

_HINTS = 10  # for mistyped names, as each is a search
_ENTRY_BYTES = 50  # what one more variable adds to a merged environment, besides its text
_SHARDS_OWN = ("progname", "para", "jobdesc")  # the other attributes of a split job act on the shards as a group
_parse_command = lru_cache(maxsize=1024)(parse_command)


def read_plan(path: str, job_types: JobTypes, encoding: str | None = None) -> Plan:
    return _Reader(Source(os.path.abspath(path), encoding, job_types=job_types), read_file, {}).plan()


def reread_plan(source: Source, shape: Shape) -> Plan:
    """From stored bytes. It touches no file."""
    return _Reader(source, source.files.__getitem__, shape).plan()


class _Reader:
    def __init__(self, source: Source, fetch: Callable[[str], bytes], shape: Shape) -> None:
        self.source, self.fetch = source, fetch
        self.types = BUILT_IN_TYPES | {name: site_job_type(name, each) for name, each in source.job_types.items()}
        self.tags = {*TAGS, *self.types}
        self.problems = Problems()
        self.xml = XmlReader(source.encoding, self.tags, self.problems)
        self.declarations = Declarations(shape)
        self.files: dict[str, bytes] = {}
        self.expansion = 0
        self.nodes: list[Node | None] = []
        self.unnamed: Counter[tuple[str, str]] = Counter()

    def plan(self) -> Plan:
        path = self.source.path
        fields = Fields(path, self.problems, self.tags)
        root = self.xml.root(path, self._content(path))
        if root.tag == "plan":
            root = fields.of_plan(root)
        elif root.tag not in self.tags:
            fields.unknown(root, ["plan", *self.tags])
            self.problems.raise_any()
        self._node(root, Context(fields, (path,), {}))
        if "name" not in fields.options:
            try:
                fields.options["name"] = values.name(PurePath(path).stem)
            except Refusal as problem:
                self.problems.add(path, 1, f"the file's name cannot be the plan's: {problem}, or add <plan><name>")
        nodes = cast(tuple[Node, ...], tuple(self.nodes))
        by_name = self._index(nodes)
        needs = find_needs(nodes, by_name, self.problems)
        self.problems.raise_any()
        used = {node.tag for node in nodes}
        job_types = {name: each for name, each in self.source.job_types.items() if name in used}
        source = replace(self.source, files=self.files, job_types=job_types)
        places = map(self._first_places, ("variables", "calendars", "functions"))
        return Plan(source, Options(**fields.options), nodes, by_name, needs, *places)

    def _content(self, path: str) -> bytes:
        if path not in self.files:
            self.files[path] = self.fetch(path)
        return self.files[path]

    def _reserve(self, count: int, file: str, line: int) -> int:
        if len(self.nodes) + count > limits.MAX_NODES:
            self.problems.abort(file, line, limits.TOO_MANY_NODES)
        self.nodes.extend([None] * count)
        return len(self.nodes) - count

    def _expand(self, size: int, file: str, line: int) -> None:
        self.expansion += size
        if self.expansion > limits.MAX_EXPANSION:
            self.problems.abort(file, line, limits.TOO_EXPANDED)

    def _node(self, element: Element, context: Context) -> int:
        fields, tag = context.fields, element.tag
        place = fields.file, element.line
        if context.depth >= limits.MAX_DEPTH:
            self.problems.abort(*place, limits.TOO_DEEP)
        position = self._reserve(1, *place)
        kind, template = (Kind.JOB, self.types[tag].command) if tag in self.types else (TAGS[tag].kind, "")
        attributes, elements = fields.of_node(element, is_root=context.parent is None)
        element.children = ()  # so that the nodes to come can have this memory
        written = next((child.text for name, child in attributes if name == "name"), "")
        name = written or self._generated_name(context.named, tag)
        own, overrides = self.declarations.read(element, kind, template, name, attributes, context)
        inherited = self._inherited(element, overrides, context)
        if elements and (kind not in GROUPS or kind is Kind.INCLUDE):
            fields.complain(elements[0], f"<{tag}> cannot hold other nodes; close it first, or use a <serial>")
        command = self._command(element, name, {**inherited, **own}, fields) if kind is Kind.JOB else None
        node = Node(position, position + 1, context.parent, (), name, tag, kind, *place, own, inherited, command)
        if kind in GROUPS:
            named = written[: values.MAX_NAME] or context.named
            inner = Context(fields, context.including, inherited, position, kind, context.depth + 1, named)
            children = self._include(node, inner) if kind is Kind.INCLUDE else [self._node(e, inner) for e in elements]
            node = replace(node, children=tuple(children), end=len(self.nodes))
        elif (shards := _shard_items(own)) is not None:
            node = self._split(node, shards)
        self.nodes[position] = node
        return position

    def _generated_name(self, named: str, tag: str) -> str:
        """Counted within the nearest named ancestor, so that an edit elsewhere leaves it alone."""
        self.unnamed[named, tag] += 1
        return f"{named}{'.' if named else ''}{tag}#{self.unnamed[named, tag]}"

    def _inherited(self, element: Element, overrides: Settings, context: Context) -> Settings:
        key = (element.tag, *overrides.values())
        if key not in context.overridden:
            inherited = override(context.inherited, overrides)
            defaults = self.types[element.tag].defaults if element.tag in self.types else {}
            if defaults:
                inherited = override(defaults, inherited)
            for name in sorted(defaults.keys() & inherited.keys()):
                self.declarations.note(inherited[name].parsed.uses, context.fields.file, element.line)
            if (env := inherited.get("env")) is not context.inherited.get("env") and env:
                self._expand(len(env.text) + _ENTRY_BYTES * len(env.parsed.value), context.fields.file, element.line)
            context.overridden[key] = inherited
        return context.overridden[key]

    def _command(self, element: Element, name: str, settings: Settings, fields: Fields) -> Command | None:
        line = self.types[element.tag].command_line(settings)
        self._expand(len(line), fields.file, element.line)
        try:
            command = _parse_command(line)
        except Refusal as problem:
            fields.complain(element, f"the command of {name}: {problem}")
            return None
        self.declarations.note(command.uses, fields.file, element.line)
        return command

    def _split(self, job: Node, items: tuple[str, ...]) -> Node:
        """A split job is a parallel group of its shards."""
        first = self._reserve(len(items), job.file, job.line)
        own = {name: setting for name, setting in job.own.items() if name in _SHARDS_OWN}
        for position, item in enumerate(items, first):
            shard = Shard(position - first + 1, len(items), item)
            name = f"{job.name}[{values.shard_label(item)}]"
            self.nodes[position] = replace(
                job, position=position, end=position + 1, parent=job.position, name=name, own=own, shard=shard
            )
        end = first + len(items)
        return replace(job, kind=Kind.PARALLEL, children=tuple(range(first, end)), end=end, command=None)

    def _include(self, node: Node, context: Context) -> list[int]:
        if "progname" not in node.own:
            return []
        try:
            if (target := node.own["progname"].parsed.value) is None:
                raise Refusal("an include is read with the plan, before variables have values; write the path itself")
            path = os.path.normpath(os.path.join(os.path.dirname(node.file), target))
            if path in context.including:
                raise Refusal(f"{path} would include itself; remove this <include>")
            content = self._content(path)
        except Refusal as problem:
            self.problems.add(node.file, node.line, f"include: {problem}")
            return []
        root = self.xml.root(path, content)
        if root.tag not in self.tags:
            advice = f"the root of {path} is <{root.tag}>, not a node; a whole <plan> is run by <flow>"
            self.problems.add(node.file, node.line, f"include: {advice}")
            return []
        fields = Fields(path, self.problems, self.tags)
        return [self._node(root, replace(context, fields=fields, including=(*context.including, path)))]

    def _index(self, nodes: tuple[Node, ...]) -> dict[str, Node]:
        """Nodes by name. Checks all that needs the whole tree."""
        by_name: dict[str, Node] = {}
        for node in nodes:
            if (first := by_name.setdefault(node.name, node)) is not node:
                self.problems.add(node.file, node.line, f"the name {node.name} is taken, at {first.place}; rename one")
            if node.kind is Kind.TRY:
                for child in rules.misplaced([nodes[position] for position in node.children]):
                    advice = "a <try> holds its body, then at most one <catch>, then at most one <finally>"
                    self.problems.add(child.file, child.line, f"<{child.tag}> is out of place; {advice}")
        mentions = [(name, *place) for uses, place in self.declarations.uses.items() for name in uses.jobs]
        mentions += [(name, n.file, n.line) for n in nodes if "lean" in n.own for name in n.own["lean"].parsed.value]
        for number, (name, file, line) in enumerate(each for each in mentions if each[0] not in by_name):
            hint = suggest(name, islice(by_name, 5000)) if number < _HINTS else ""
            self.problems.add(file, line, f"there is no node named {name}{hint or '; name a node of this plan'}")
        return by_name

    def _first_places(self, what: str) -> dict[str, str]:
        places: dict[str, str] = {}
        for uses, (file, line) in self.declarations.uses.items():
            for name in sorted(getattr(uses, what)):
                places.setdefault(name, f"{file}:{line}")
        return places


def _shard_items(own: Settings) -> tuple[str, ...] | None:
    """None if the job is not split, or if variables decide that and have no values yet."""
    if "issplit" in own and not own["issplit"].parsed.value:
        return None
    if "foreach" in own:
        return cast(tuple[str, ...] | None, own["foreach"].parsed.value)
    count = own["splitcount"].parsed.value if "splitcount" in own else None
    return None if count is None else tuple(str(number) for number in range(1, count + 1))
