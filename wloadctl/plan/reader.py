"""Reads a plan's files into a tree: one pass that names nodes, resolves inheritance and reads includes."""

import os
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath

from wloadctl.errors import Refusal
from wloadctl.expr import Command, parse_command
from wloadctl.plan import attributes as attr
from wloadctl.plan import checks, limits, values
from wloadctl.plan.declarations import Context, Declarations
from wloadctl.plan.elements import Element, XmlReader
from wloadctl.plan.fields import Fields
from wloadctl.plan.files import Files, included_path
from wloadctl.plan.includes import Includes
from wloadctl.plan.jobtypes import with_site_types
from wloadctl.plan.language import LANGUAGE
from wloadctl.plan.node import Node
from wloadctl.plan.options import Options
from wloadctl.plan.plan import Plan, Shape
from wloadctl.plan.problems import Place, PlanError, Problems
from wloadctl.plan.setting import Settings, override
from wloadctl.plan.source import JobTypes, Source
from wloadctl.plan.tags import GROUPS, TAG_ALIASES, TAGS, Kind
from wloadctl.plan.tree import Tree, constant_items

_ENTRY_BYTES = 50  # what one more variable adds to a merged environment, besides its text
# The attributes of a fan-out act on its copies as a group, except for these.
_ALSO_OF_EACH_COPY = ("progname", "para", "jobdesc", "monititle")
OF_EACH_COPY_THAT_IS_READ = (  # each set goes to the copies instead, if one of it reads a copy's values
    ("cyclecount", "cycleinterval", "cyclebreak"),
    *((name,) for name in ("condition", "autorun", "notbefore", "until", "deadline", "restartall")),
)
_parse_command = lru_cache(maxsize=1024)(parse_command)


def read_plan(path: str, job_types: JobTypes, encoding: str | None = None, files: Files | None = None) -> Plan:
    files = files or Files()
    source = Source(os.path.abspath(path), encoding, job_types=job_types, is_sent=files.is_sent)
    plan = _Reader(source, files.read, {}).plan()
    if not plan.code_folder:
        return plan
    try:
        return replace(plan, source=replace(plan.source, code=files.code_in(plan.code_folder).digest))
    except Refusal as problem:
        raise PlanError(f"{source.path}:1: {problem}") from None


def reread_plan(source: Source, shape: Shape) -> Plan:
    """From stored bytes. It touches no file."""
    return _Reader(source, source.files.__getitem__, shape).plan()


class _Reader:
    def __init__(self, source: Source, fetch: Callable[[str], bytes], shape: Shape) -> None:
        self.source, self.fetch = source, fetch
        self.types = with_site_types(source.job_types)
        self.tags = {*TAGS, *TAG_ALIASES, *self.types}
        self.problems = Problems()
        self.xml = XmlReader(source.encoding, self.tags, self.problems)
        self.cycles: Container[tuple[str, str]] = ()
        self.declarations = Declarations(shape)
        self.files: dict[str, bytes] = {}
        self.expansion = 0
        self.written: list[Node] = []
        self.children: dict[Node, list[Node]] = {}
        self.templates: dict[Node, Node] = {}
        self.unnamed: Counter[tuple[str, str]] = Counter()

    def plan(self) -> Plan:
        path = self.source.path
        fields = Fields(path, self.problems, self.tags)
        root = (document := self.xml.read(path, self._content(path))).root
        if root.tag == "plan":
            root = fields.of_plan(root)
        elif root.tag not in self.tags:
            fields.unknown(root, ["plan", *self.tags])
            self.problems.raise_any()
        includes = Includes(XmlReader(self.source.encoding, self.tags, self.problems), self._content)
        includes.count(path, document)
        self.cycles = includes.cycles
        top = self._node(root, Context(fields, {}))
        if "name" not in fields.options:
            try:
                fields.options["name"] = values.name(PurePath(path).stem)
            except Refusal as problem:
                self.problems.add(
                    Place(path, 1), f"the file's name cannot be the plan's: {problem}, or add <plan><name>"
                )
        tree = self._tree(top)
        used = {node.tag for node in self.written}
        job_types = {name: each for name, each in self.source.job_types.items() if name in used}
        source = replace(self.source, files=self.files, job_types=job_types)
        variables, calendars, functions = map(self._first_places, ("variables", "calendars", "functions"))
        options = Options(**{"name": "", **fields.options})
        encodings = self.xml.found_encoding, self.xml.file_encodings
        secrets = self._first_places("secrets")
        plan = Plan(source, options, tree, self.written, variables, calendars, functions, *encodings, secrets)
        self.problems.raise_any()
        if source.language == LANGUAGE:
            for node, message in plan.flaws(options.variables):
                self.problems.add(node.location, message)
        self.problems.raise_any()
        return plan

    def _tree(self, top: Node) -> Tree:
        """Puts the nodes in their places, with the copies of each fan-out whose items are known."""
        tree = Tree(top, self.children, self.templates)
        checks.check_written(tree, self.written, self.problems)
        for node in self.templates:
            if node in tree and (items := constant_items(node)) is not None:
                try:
                    tree.expand(node, items)
                except Refusal as problem:
                    self.problems.abort(node.location, str(problem))
        tree.link(list(tree))
        try:
            sample = tree.sample()
        except Refusal as problem:
            self.problems.abort(top.location, str(problem))
        checks.check_references(sample, self.declarations.uses, self.problems)
        if self.source.language > 1 and any(uses.jobs for uses in self.declarations.uses):
            checks.check_readers(sample, self.problems)
        return tree

    def _content(self, path: str) -> bytes:
        if path not in self.files:
            self.files[path] = self.fetch(path)
        return self.files[path]

    def _add(self, node: Node) -> Node:
        if len(self.written) - len(self.templates) >= limits.MAX_NODES:
            self.problems.abort(node.location, limits.TOO_MANY_NODES)
        self.written.append(node)
        return node

    def _expand(self, size: int, place: Place) -> None:
        self.expansion += size
        if self.expansion > limits.MAX_EXPANSION:
            self.problems.abort(place, limits.TOO_EXPANDED)

    def _node(self, element: Element, context: Context) -> Node:
        fields = context.fields
        tag = element.tag if element.tag in self.types else TAG_ALIASES.get(element.tag, element.tag)
        place = fields.place(element)
        if context.depth >= limits.MAX_DEPTH:
            self.problems.abort(place, limits.TOO_DEEP)
        kind, template = (Kind.JOB, self.types[tag].command) if tag in self.types else (TAGS[tag].kind, "")
        attributes, elements = fields.of_node(element, is_root=context.parent is None)
        element.children = ()  # so that the nodes to come can have this memory
        written = next((child.text for name, child in attributes if name == "name"), "")
        name = context.prefix + written if written else self._generated_name(context.named, tag)
        own, overrides = self.declarations.read(element, kind, template, name, attributes, context)
        inherited = self._inherited(element, overrides, context)
        if elements and (kind not in GROUPS or kind is Kind.INCLUDE):
            fields.complain(elements[0], f"<{element.tag}> cannot hold other nodes; close it first, or use a <serial>")
        commands = self._commands(element, name, {**inherited, **own}, context) if kind is Kind.JOB else ()
        node = Node(
            len(self.written),
            context.parent,
            name,
            tag,
            kind,
            place.file,
            place.line,
            own,
            inherited,
            commands,
            prefix=context.prefix,
        )
        fan_out = None
        if _fans_out(node):
            of_whole, own = _shared_out(node)
            fan_out = self._add(replace(node, kind=Kind.PARALLEL, own=of_whole, commands=(), fans_out=True))
            node = replace(node, number=len(self.written), parent=fan_out, own=own)
        node = self._add(replace(node, prefix=f"{name}.") if node.is_instance else node)
        if fan_out:
            self.templates[fan_out] = node
        if kind in GROUPS:
            named = name[: values.MAX_NAME] if written else context.named
            given = node.constant(attr.PARA) if node.is_instance else None
            parameters = context.parameters.union(given) if given else context.parameters
            inner = Context(fields, inherited, node, context.depth + 1, named, node.prefix, parameters)
            children = self._include(node, inner) if kind is Kind.INCLUDE else [self._node(e, inner) for e in elements]
            self.children[node] = children
        return fan_out or node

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
                self.declarations.note(inherited[name].parsed.uses, element, context)
            for name in attr.ENTRY_KEYS:
                if (merged := inherited.get(name)) is not context.inherited.get(name) and merged:
                    size = len(merged.text) + _ENTRY_BYTES * len(merged.parsed.value or ())
                    self._expand(size, context.fields.place(element))
            context.overridden[key] = inherited
        return context.overridden[key]

    def _commands(self, element: Element, name: str, settings: Settings, context: Context) -> tuple[Command, ...]:
        """A job's command with its `exppara`, and with each `exppara` that holds if a nearer one is empty."""
        extra = settings.get("exppara")
        choices = [{**settings, "exppara": each} for each in extra.choices()] if extra else [settings]
        commands = []
        for choice in choices:
            line = self.types[element.tag].command_line(choice)
            self._expand(len(line), context.fields.place(element))
            try:
                commands.append(_parse_command(line))
            except Refusal as problem:
                context.fields.complain(element, f"the command of {name}: {problem}")
                return ()
            self.declarations.note(commands[-1].uses, element, context)
        return tuple(commands)

    def _include(self, node: Node, context: Context) -> list[Node]:
        if not node.has(attr.PROGNAME):
            return []
        try:
            if (target := node.constant(attr.PROGNAME)) is None:
                raise Refusal("an include is read with the plan, before variables have values; write the path itself")
            path = included_path(node.file, target)
            if (node.file, path) in self.cycles:
                raise Refusal(f"{path} would include itself; remove this <include>")
            content = self._content(path)
        except Refusal as problem:
            self.problems.add(node.location, f"include: {problem}")
            return []
        root = self.xml.read(path, content).root
        if root.tag not in self.tags:
            advice = f"the root of {path} is <{root.tag}>, not a node; a whole <plan> is run by <flow>"
            self.problems.add(node.location, f"include: {advice}")
            return []
        fields = Fields(
            path,
            self.problems,
            self.tags,
            f"{node.name} at {node.place}" if node.is_instance else context.fields.within,
        )
        return [self._node(root, replace(context, fields=fields))]

    def _first_places(self, what: str) -> dict[str, str]:
        places: dict[str, str] = {}
        for uses, place in self.declarations.uses.items():
            for name in sorted(getattr(uses, what)):
                places.setdefault(name, str(place))
        return places


def _fans_out(node: Node) -> bool:
    return (node.has(attr.FOREACH) or node.has(attr.SPLITCOUNT)) and node.constant(attr.ISSPLIT) is not False


def _shared_out(node: Node) -> tuple[Settings, Settings]:
    """Splits the settings of a node that fans out into those of the whole, and those of each copy."""
    moved = {
        name
        for names in OF_EACH_COPY_THAT_IS_READ
        if any(node.is_for_each_copy(node.own[name]) for name in names if name in node.own)
        for name in names
    }
    return (
        {name: setting for name, setting in node.own.items() if name not in moved},
        {name: setting for name, setting in node.own.items() if name in moved or name in _ALSO_OF_EACH_COPY},
    )
