"""One node of a plan. A node is its own id: it stays the same object however the tree around it grows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from wloadctl.expr import Command, Template, Uses, uses_of
from wloadctl.plan import attributes as attr
from wloadctl.plan.attributes import ATTRIBUTES, Attribute
from wloadctl.plan.problems import Place
from wloadctl.plan.setting import DEFAULTS, ITSELF, Setting, Settings
from wloadctl.plan.tags import GROUPS, WATCHES, Kind
from wloadctl.plan.values import NO_IMAGE

_Value = TypeVar("_Value")

_OF_A_LIST, _OF_SHARDS = frozenset({"item"}), frozenset({"split", "splitcount"})


class Copy(NamedTuple):
    """One of the copies that a fan-out makes of its template."""

    number: int
    of: int
    item: str
    suffix: str  # of every name in it, such as `[orders]`
    order: tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Node:
    number: int  # its place in the plan's text, which the copies of a node share
    parent: "Node | None"
    name: str
    tag: str
    kind: Kind
    file: str
    line: int
    own: Settings
    inherited: Settings  # with this node's overrides
    commands: tuple[Command, ...] = ()  # of a job: one for its `exppara`, and one for each that this may fall back on
    fans_out: bool = False  # it is a parallel group of the copies of a template
    copy: Copy | None = None  # the innermost that it is, or is inside
    prefix: str = ""  # of the names below it, such as `orders.` in or at an instance

    def __repr__(self) -> str:
        return f"<{self.tag} {self.name}>"

    @property
    def place(self) -> str:
        """Where it is written, for a message."""
        return str(self.location)

    @property
    def location(self) -> Place:
        instance = next(self.instances(), None)
        return Place(self.file, self.line, f"{instance.name} at {instance.place}" if instance else "")

    @property
    def order(self) -> tuple[int, ...]:
        """A key that sorts the nodes of one tree into plan order."""
        return (*self.copy.order, self.number) if self.copy else (self.number,)

    @property
    def names(self) -> list[str]:
        """The names that it answers to: for a copy first that of its original, and then its own."""
        return [self.name.removesuffix(self.copy.suffix), self.name] if self.copy else [self.name]

    @property
    def is_group(self) -> bool:
        return self.kind in GROUPS

    @property
    def is_job(self) -> bool:
        """Whether it runs a command, and so has a log."""
        return self.kind is Kind.JOB

    @property
    def has_image(self) -> bool:
        """Whether it is a job that the plan puts in a container."""
        return self.is_job and self.text(attr.IMAGE) not in ("", NO_IMAGE)

    @property
    def is_watch(self) -> bool:
        """Whether its attempts only wait, so that ending one leaves nothing half done."""
        return self.kind in WATCHES

    @property
    def is_copy(self) -> bool:
        return self.parent is not None and self.parent.fans_out

    @property
    def is_instance(self) -> bool:
        """Whether it includes a template, and gives it parameters."""
        return self.kind is Kind.INCLUDE and self.has(attr.PARA)

    @property
    def is_async(self) -> bool:
        return bool(self.constant(attr.ASYNC))

    @property
    def repeats(self) -> bool:
        """Whether it is a loop or a gang, or variables may make it one."""
        return self.constant(attr.CYCLECOUNT) != 1 or self.constant(attr.RESTARTALL) is not False

    def lineage(self) -> Iterator["Node"]:
        """The node, then each of its ancestors."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def guards(self) -> list["Node"]:
        """Those of its lineage that have approvers, the innermost first."""
        return [each for each in self.lineage() if each.has(attr.APPROVERS)]

    def instances(self) -> Iterator["Node"]:
        """The instances that the node is below, the innermost first."""
        if self.parent and self.parent.prefix:
            yield from (each for each in self.parent.lineage() if each.is_instance)

    def owners(self) -> Iterator["Node"]:
        """The copies and instances that the node is, or is below, the innermost first. Each has its own variables."""
        return (each for each in self.lineage() if each.is_copy or each.is_instance)

    @property
    def owner(self) -> "Node | None":
        """Whose variable it is that a modivarv here sets. None stands for the run."""
        return next(self.owners(), None)

    def is_for_each_copy(self, setting: Setting[Any]) -> bool:
        """Whether a setting of this fan-out reads what tells its copies apart."""
        return bool(setting.parsed.uses.variables & (_OF_A_LIST | _OF_SHARDS) - self.left_to_outer_copies)

    @property
    def left_to_outer_copies(self) -> frozenset[str]:
        """For shards inside the copy of a `foreach` that is `item`, and for a `foreach` inside shards `split`."""
        around = frozenset(word for each in self.lineage() if each.fans_out for word in each._copy_variables)
        return around - self._copy_variables

    @property
    def _copy_variables(self) -> frozenset[str]:
        return _OF_A_LIST if self.has(attr.FOREACH) else _OF_SHARDS

    def parameter(self, name: str) -> "tuple[Node, Template] | None":
        """The nearest instance around the node that has a parameter of that name, with its value."""
        for instance in self.instances():
            if template := (instance.constant(attr.PARA) or {}).get(name):
                return instance, template
        return None

    def through_parameters(self, uses: Uses) -> Uses:
        """What a text of this node comes to read, once each parameter in it stands for its value."""
        for instance in self.instances():
            given = instance.constant(attr.PARA) or {}
            if names := {name for name in uses.variables if name in given}:
                uses = replace(uses, variables=uses.variables - names) | uses_of(given[name] for name in names)
        return uses

    def contains(self, other: "Node") -> bool:
        """Whether the other is this node, or is below it."""
        return self in other.lineage()

    def has(self, attribute: Attribute[Any]) -> bool:
        """Whether the plan gives the node this attribute, so that it is not left at its default."""
        return attribute.name in (self.inherited if attribute.inherited else self.own)

    def setting(self, attribute: Attribute[_Value]) -> Setting[_Value] | None:
        name = attribute.name
        return self.own.get(name) or self.inherited.get(name) or DEFAULTS.get(name)

    def constant(self, attribute: Attribute[_Value]) -> _Value | None:
        """The attribute's value as far as the plan alone gives it. None if it has none, or if it has variables."""
        setting = self.setting(attribute)
        return setting.parsed.value if setting else None

    def text(self, attribute: Attribute[Any]) -> str:
        """The attribute as it was written."""
        setting = self.setting(attribute)
        return setting.text if setting else ""

    def effective(self) -> dict[str, Setting[Any]]:
        """Every attribute that has a value and a meaning here, in the table's order."""
        found = {}
        for name, attribute in ATTRIBUTES.items():
            setting = self.setting(attribute) if attribute.inherited else self.own.get(name)
            if setting and (self.kind in attribute.on or not attribute.inherited):
                found[name] = replace(setting, source=self.name) if setting.source == ITSELF else setting
        if "hostuser" in found:
            del found["agentid" if found["hostuser"].depth > found["agentid"].depth else "hostuser"]
        return found

    def uses(self) -> Iterator[tuple[Attribute[Any], Uses]]:
        """What each of the node's attributes reads, its command as `progname`. What it only hands down is left out."""
        for setting in self.own.values():
            yield setting.attribute, setting.parsed.uses
        if not self.is_group:
            for setting in self.inherited.values():
                if self.kind in setting.attribute.on:
                    yield from ((each.attribute, each.parsed.uses) for each in setting.choices())
        for command in self.commands:
            yield attr.PROGNAME, command.uses
