"""A plan that has been read. Nodes are numbered in plan order, so a subtree is a range of positions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from wloadctl.errors import NotFound, suggest
from wloadctl.expr import Command
from wloadctl.plan.attributes import ATTRIBUTES, Form
from wloadctl.plan.options import Options
from wloadctl.plan.setting import DEFAULTS, ITSELF, Setting, Settings
from wloadctl.plan.source import Source
from wloadctl.plan.tags import GROUPS, Kind

BUILT_IN = ("rundate", "runid", "plan", "job", "attempt", "cycle", "split", "splitcount", "item")

# For each node that has variables in attributes of the form SHAPE, the text that they stood for when a run started.
Shape = Mapping[str, Mapping[str, str]]


class Shard(NamedTuple):
    number: int
    of: int
    item: str


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    position: int
    end: int  # one past its last descendant
    parent: int | None
    children: tuple[int, ...]
    name: str
    tag: str
    kind: Kind
    file: str
    line: int
    own: Settings
    inherited: Settings  # with this node's overrides
    command: Command | None = None
    shard: Shard | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def is_group(self) -> bool:
        return self.kind in GROUPS

    @property
    def is_async(self) -> bool:
        return "async" in self.own and bool(self.own["async"].parsed.value)

    @property
    def repeats(self) -> bool:
        """Whether it is a loop or a gang, or variables may make it one."""
        once = {"cyclecount": 1, "restartall": False}
        return any(name in self.own and self.own[name].parsed.value != value for name, value in once.items())

    def setting(self, name: str) -> Setting | None:
        return self.own.get(name) or self.inherited.get(name) or DEFAULTS.get(name)

    def effective(self) -> dict[str, Setting]:
        """Every attribute that has a value and a meaning here, in the table's order."""
        unused = "agentid" if "hostuser" in self.inherited else None
        return {
            name: replace(setting, source=self.name) if setting.source == ITSELF else setting
            for name, attribute in ATTRIBUTES.items()
            if self.kind in attribute.on and name != unused
            if (setting := self.setting(name) if attribute.inherited else self.own.get(name))
        }


@dataclass(frozen=True, eq=False)
class Plan:
    source: Source
    options: Options
    nodes: tuple[Node, ...]
    by_name: Mapping[str, Node]
    needs: tuple[tuple[int, ...], ...]  # by position: what must have ended before the node's turn
    variables: Mapping[str, str]  # each variable that is read, and the first place that reads it
    calendars: Mapping[str, str]  # likewise
    functions: Mapping[str, str]

    @property
    def name(self) -> str:
        return self.options.name

    def node(self, name: str) -> Node:
        if name not in self.by_name:
            hint = suggest(name, list(self.by_name)[:5000]) or "; `wloadctl show` lists them"
            raise NotFound(f"plan {self.name} has no node {name!r}{hint}")
        return self.by_name[name]

    def lineage(self, node: Node) -> Iterator[Node]:
        """The node, then each of its ancestors."""
        yield node
        while node.parent is not None:
            node = self.nodes[node.parent]
            yield node

    def subtree(self, node: Node) -> tuple[Node, ...]:
        return self.nodes[node.position : node.end]

    def downstream(self, origins: list[Node]) -> list[Node]:
        """Everything that needs one of these nodes, however indirectly, in plan order."""
        found: set[int] = set()
        ends: set[int] = set()  # nodes whose end is at stake
        todo = [below for origin in origins for below in self.subtree(origin)]
        while todo:
            for node in self.lineage(todo.pop()):
                if node.position in ends:
                    break
                ends.add(node.position)
                for dependent in self.dependents.get(node.position, ()):
                    if dependent not in found:
                        below = self.subtree(self.nodes[dependent])
                        found.update(each.position for each in below)
                        todo.extend(below)
        return [self.nodes[position] for position in sorted(found)]

    @cached_property
    def dependents(self) -> Mapping[int, list[int]]:
        dependents: dict[int, list[int]] = {}
        for position, needs in enumerate(self.needs):
            for need in needs:
                dependents.setdefault(need, []).append(position)
        return dependents

    @cached_property
    def _setters(self) -> Mapping[str, list[Node]]:
        setters: dict[str, list[Node]] = {}
        for node in self.nodes:
            for name in node.own:
                if name not in ("progname", "para"):
                    setters.setdefault(name, []).append(node)
        return setters

    def having(self, attribute: str) -> list[Node]:
        """The nodes that set an attribute which is not inherited."""
        return self._setters.get(attribute, [])

    @cached_property
    def flows(self) -> list[Node]:
        return [node for node in self.nodes if node.kind is Kind.FLOW]

    @property
    def all_calendars(self) -> Mapping[str, str]:
        own = {self.options.calendar: f"{self.source.path}:1"} if self.options.calendar else {}
        return {**self.calendars, **own}

    @cached_property
    def events_sent(self) -> set[str]:
        return {node.own["progname"].text for node in self.nodes if node.kind is Kind.SENDEVENT}

    @cached_property
    def placements(self) -> list[Node]:
        """One node for each different choice of agent, queue and slots: all that a site must be checked for."""
        found: dict[tuple[object, ...], Node] = {}
        for node in self.nodes:
            if node.kind in (Kind.JOB, Kind.FILEWATCH):
                choice = (node.inherited.get(name) for name in ("agentid", "hostuser", "queue", "virresource"))
                found.setdefault((node.kind, *(setting and setting.text for setting in choice)), node)
        return list(found.values())

    @cached_property
    def unshaped(self) -> list[tuple[Node, Setting]]:
        """The settings that must be resolved before the tree has its final shape."""
        names = [name for name, attribute in ATTRIBUTES.items() if attribute.form is Form.SHAPE]
        return [
            (node, node.own[name]) for name in names for node in self.having(name) if node.own[name].parsed.template
        ]

    @cached_property
    def shaping_variables(self) -> Mapping[str, Node]:
        """The variables that those settings read, before any modivarv can run, with a node that reads each."""
        return {name: node for node, setting in self.unshaped for name in sorted(setting.parsed.uses.variables)}

    @cached_property
    def changers(self) -> Mapping[str, list[Node]]:
        """By variable, the modivarv nodes that set it."""
        found: dict[str, list[Node]] = {}
        for node in self.nodes:
            for name in node.own["para"].parsed.value if node.kind is Kind.MODIVARV else ():
                found.setdefault(name, []).append(node)
        return found

    @cached_property
    def open_variables(self) -> Mapping[str, str]:
        """The variables that something outside the plan has to give, with a place that reads each."""
        given = {*BUILT_IN, *self.options.variables, *(self.changers.keys() - self.shaping_variables.keys())}
        return {name: place for name, place in self.variables.items() if name not in given}
