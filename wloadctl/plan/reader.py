"""Reads a plan's files into a tree: one pass that names nodes, resolves inheritance and expands includes and shards."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePath
from typing import cast

from wloadctl.errors import Refusal, suggest
from wloadctl.expr import NO_USES, Command, Uses, parse_command
from wloadctl.plan import rules, values
from wloadctl.plan.attributes import ATTRIBUTES, MAX_NODES
from wloadctl.plan.fields import Fields, Problems, tag_of
from wloadctl.plan.jobtypes import BUILT_IN_TYPES, site_job_type
from wloadctl.plan.options import Options
from wloadctl.plan.order import find_needs
from wloadctl.plan.setting import Parsed, Setting, Settings, merge_env, override, parse
from wloadctl.plan.source import MAX_BYTES, MAX_DEPTH, TOO_DEEP, Element, JobTypes, Source, parse_xml, read_file
from wloadctl.plan.tags import GROUPS, TAGS, Kind
from wloadctl.plan.tree import Node, Plan, Shape, Shard

_SHARDS_OWN = ("progname", "para", "jobdesc")  # the other attributes of a split job act on the shards as a group
_parse_command = lru_cache(maxsize=1024)(parse_command)


def read_plan(path: str, job_types: JobTypes, encoding: str | None = None) -> Plan:
    return _Reader(Source(os.path.abspath(path), encoding, job_types=job_types), read_file, {}).plan()


def reread_plan(source: Source, shape: Shape) -> Plan:
    """From stored bytes. It touches no file."""
    return _Reader(source, source.files.__getitem__, shape).plan()


@dataclass(frozen=True)
class _Context:
    """What a node takes from its parent."""

    fields: Fields
    including: tuple[str, ...]
    inherited: Settings
    parent: int | None = None
    kind: Kind | None = None
    depth: int = 0
    named: str = ""  # the nearest ancestor that has a name of its own


class _Reader:
    def __init__(self, source: Source, fetch: Callable[[str], bytes], shape: Shape) -> None:
        self.source, self.fetch, self.shape = source, fetch, shape
        self.types = BUILT_IN_TYPES | {name: site_job_type(name, each) for name, each in source.job_types.items()}
        self.tags = {*TAGS, *self.types}
        self.problems = Problems()
        self.files: dict[str, bytes] = {}
        self.size = 0
        self.nodes: list[Node | None] = []
        self.unnamed: Counter[tuple[str, str]] = Counter()
        self.uses: dict[Uses, tuple[str, int]] = {}  # with the first place of each

    def plan(self) -> Plan:
        path = self.source.path
        fields = Fields(path, self.problems, self.tags)
        root = self._open(path)
        if tag_of(root) == "plan":
            root = fields.of_plan(root)
        elif tag_of(root) not in self.tags:
            fields.unknown(root, ["plan", *self.tags])
            self.problems.raise_any()
        self._node(root, _Context(fields, (path,), {}))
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

    def _open(self, path: str) -> Element:
        content = self.files[path] = self.fetch(path)
        self.size += len(content)
        if self.size > MAX_BYTES:
            self.problems.abort(path, 1, f"the plan is larger than {MAX_BYTES >> 20} MiB; split it, and use <flow>")
        return parse_xml(path, content, self.source.encoding)

    def _reserve(self, count: int, file: str, line: int) -> int:
        if len(self.nodes) + count > MAX_NODES:
            self.problems.abort(file, line, f"the plan has more than {MAX_NODES:,} nodes; split it, and use <flow>")
        self.nodes.extend([None] * count)
        return len(self.nodes) - count

    def _node(self, element: Element, context: _Context) -> int:
        fields, tag, line = context.fields, tag_of(element), element.sourceline or 1
        if context.depth >= MAX_DEPTH:
            self.problems.abort(fields.file, line, TOO_DEEP)
        position = self._reserve(1, fields.file, line)
        kind = Kind.JOB if tag in self.types else TAGS[tag].kind
        attributes, elements = fields.of_node(element, is_root=context.parent is None)
        written = next((text for name, text, _ in attributes if name == "name"), "")
        name = written or self._generated_name(context.named, tag)
        own, overrides = self._settings(element, kind, name, attributes, context)
        inherited = override(context.inherited, overrides)
        if elements and (kind not in GROUPS or kind is Kind.INCLUDE):
            fields.complain(elements[0], f"<{tag}> cannot hold other nodes; close it first, or use a <serial>")
        node = Node(position, position + 1, context.parent, (), name, tag, kind, fields.file, line, own, inherited)
        if kind is Kind.JOB:
            node = self._job(node)
        elif kind in GROUPS:
            inner = _Context(
                fields, context.including, inherited, position, kind, context.depth + 1, written or context.named
            )
            children = self._include(node, inner) if kind is Kind.INCLUDE else [self._node(e, inner) for e in elements]
            node = replace(node, children=tuple(children), end=len(self.nodes))
        self.nodes[position] = node
        return position

    def _generated_name(self, named: str, tag: str) -> str:
        """Counted within the nearest named ancestor, so that an edit elsewhere leaves it alone."""
        self.unnamed[named, tag] += 1
        return f"{named}{'.' if named else ''}{tag}#{self.unnamed[named, tag]}"

    def _settings(
        self, element: Element, kind: Kind, node: str, attributes: list[tuple[str, str, Element]], context: _Context
    ) -> tuple[Settings, Settings]:
        """Those that act on the node itself, and those that are inherited."""
        fields, tag = context.fields, tag_of(element)
        own: dict[str, Setting] = {}
        overrides: dict[str, Setting] = {}
        for name, text, child in attributes:
            attribute = ATTRIBUTES[name]
            if kind not in attribute.on:
                fields.complain(child, f"<{name}> has no meaning on <{tag}>; remove it, or move it to where it acts")
                continue
            try:
                if name == "name":
                    values.name(text)
                    continue
                if (fixed := self.shape.get(node, {}).get(name)) is None:
                    parsed = parse(name, kind, text)
                else:
                    parsed = Parsed(attribute.parse(fixed))
            except Refusal as problem:
                fields.complain(child, f"{name}: {problem}")
                continue
            self._note(parsed.uses, fields.file, child.sourceline or 1)
            setting = Setting(attribute, text, parsed, node, context.depth)
            into = overrides if attribute.inherited else own
            into[name] = merge_env(into[name], setting) if name in into else setting
        places = {name: child for name, _, child in attributes}
        command = self.types[tag].command if kind is Kind.JOB else ""
        for name, message in (
            *rules.gaps(tag, kind, context.kind, set(places), command),
            *rules.clashes(own | overrides),
        ):
            fields.complain(places.get(name, element), message)
        return own, overrides

    def _note(self, uses: Uses, file: str, line: int) -> None:
        if uses is not NO_USES:
            self.uses.setdefault(uses, (file, line))

    def _job(self, node: Node) -> Node:
        job_type = self.types[node.tag]
        inherited = override(job_type.defaults, node.inherited) if job_type.defaults else node.inherited
        for default in job_type.defaults.values():
            self._note(default.parsed.uses, node.file, node.line)
        command: Command | None = None
        try:
            command = _parse_command(job_type.command_line({**inherited, **node.own}))
            self._note(command.uses, node.file, node.line)
        except Refusal as problem:
            self.problems.add(node.file, node.line, f"the command of {node.name}: {problem}")
        node = replace(node, inherited=inherited, command=command)
        shards = _shard_items(node.own)
        return node if shards is None else self._split(node, shards)

    def _split(self, job: Node, items: tuple[str, ...]) -> Node:
        """A split job is a parallel group of its shards."""
        first = self._reserve(len(items), job.file, job.line)
        own = {name: setting for name, setting in job.own.items() if name in _SHARDS_OWN}
        for position, item in enumerate(items, first):
            shard = Shard(position - first + 1, len(items), item)
            name = f"{job.name}[{item}]"
            self.nodes[position] = replace(
                job, position=position, end=position + 1, parent=job.position, name=name, own=own, shard=shard
            )
        end = first + len(items)
        return replace(job, kind=Kind.PARALLEL, children=tuple(range(first, end)), end=end, command=None)

    def _include(self, node: Node, context: _Context) -> list[int]:
        if "progname" not in node.own:
            return []
        try:
            if (target := node.own["progname"].parsed.value) is None:
                raise Refusal("an include is read with the plan, before variables have values; write the path itself")
            path = os.path.normpath(os.path.join(os.path.dirname(node.file), target))
            if path in context.including:
                raise Refusal(f"{path} would include itself; remove this <include>")
            root = self._open(path)
            if tag_of(root) not in self.tags:
                raise Refusal(f"the root of {path} is <{tag_of(root)}>, not a node; a whole <plan> is run by <flow>")
        except Refusal as problem:
            self.problems.add(node.file, node.line, f"include: {problem}")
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
        mentions = [(name, *place) for uses, place in self.uses.items() for name in uses.jobs]
        mentions += [(name, n.file, n.line) for n in nodes if "lean" in n.own for name in n.own["lean"].parsed.value]
        for name, file, line in mentions:
            if name not in by_name:
                hint = suggest(name, list(by_name)[:1000]) or "; name a node of this plan"
                self.problems.add(file, line, f"there is no node named {name}{hint}")
        return by_name

    def _first_places(self, what: str) -> dict[str, str]:
        places: dict[str, str] = {}
        for uses, (file, line) in self.uses.items():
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
