"""A plan that has been read and checked."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from wloadctl.expr import JOB_FUNCTIONS, Uses
from wloadctl.plan import attributes as attr
from wloadctl.plan import limits
from wloadctl.plan.attributes import Form
from wloadctl.plan.files import included_path
from wloadctl.plan.host_paths import CODE, idle_mounts, misuses_of_code
from wloadctl.plan.node import Node
from wloadctl.plan.options import Options
from wloadctl.plan.setting import Setting
from wloadctl.plan.source import Source
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Tree, variables_set_by
from wloadctl.plan.variables import (
    UnseenChange,
    mixed_copy_values,
    never_read,
    unfit_to_store,
    unread_parameters,
    unseen_changes,
)

BUILT_IN = ("rundate", "runid", "plan", "job", "attempt", "cycle", "split", "splitcount", "item")
_OF_THE_CLOCK = {"systime", "dayofweek"}
_OF_A_COPY = frozenset({"job", "split", "splitcount", "item"})

# For each node that has variables in attributes of the form SHAPE, the text that they stood for when a run started.
Shape = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True, eq=False)
class Plan:
    source: Source
    options: Options
    tree: Tree
    written: Sequence[Node]  # each node of the text once: a fan-out and its template, but none of its copies
    variables: Mapping[str, str]  # each variable that is read, and the first place that reads it
    calendars: Mapping[str, str]  # likewise
    functions: Mapping[str, str]
    encoding: str = "utf-8"  # that of its text, and so perhaps of what its jobs print
    file_encodings: Mapping[str, str] = field(default_factory=dict)  # that of each of its files, by path
    secrets: Mapping[str, str] = field(default_factory=dict)  # each that is named outright, with the first place
    problem: str | None = None  # set on a placeholder: why the stored plan cannot be read

    @property
    def name(self) -> str:
        return self.options.name

    @property
    def code_folder(self) -> str | None:
        """Where its code is read from."""
        return included_path(self.source.path, self.options.code) if self.options.code else None

    @property
    def built_in_variables(self) -> tuple[str, ...]:
        return (*BUILT_IN, CODE) if self.options.code else BUILT_IN

    @property
    def nodes(self) -> list[Node]:
        """The nodes that a run starts with, in plan order."""
        return list(self.tree)

    def outline(self) -> Iterator[Node]:
        """Its nodes, and below each group that fans out at run time the nodes that each copy will have."""
        tree, todo = self.tree, [self.tree.root]
        while todo:
            yield (node := todo.pop())
            todo.extend(reversed(tree.children(tree.template(node) if tree.is_unexpanded(node) else node)))

    def node(self, name: str) -> Node:
        return self.tree.node(name, self.name)

    @property
    def job_count(self) -> int:
        """How many jobs it has. A fan-out whose items are not known yet counts as one copy."""
        tree = self.tree
        return sum((tree.template(node) if tree.is_unexpanded(node) else node).is_job for node in self.outline())

    def of_kind(self, kind: Kind) -> Sequence[Node]:
        """The nodes of one kind, as written."""
        return self._by_kind.get(kind, ())

    @cached_property
    def top_priority(self) -> int:
        """The highest priority of its jobs, as far as the plan alone gives it."""
        return max((node.constant(attr.PRIORITY) or 0 for node in self.written if node.is_job), default=0)

    @cached_property
    def _by_kind(self) -> Mapping[Kind, list[Node]]:
        found: dict[Kind, list[Node]] = {}
        for node in self.written:
            found.setdefault(node.kind, []).append(node)
        return found

    @property
    def waits_for_runs(self) -> bool:
        """Whether a node of it may wait for a run of a plan."""
        return bool(self.of_kind(Kind.WAITFOR) or self.of_kind(Kind.FLOW))

    @cached_property
    def reads_its_window(self) -> bool:
        """Whether its text asks where a run's window begins, so that no other run does a window's work."""
        in_the_shell = any(b"WLOADCTL_PREVDUETIME" in text for text in self.source.files.values())
        return in_the_shell or "prevduetime" in self.functions

    @cached_property
    def called_plans(self) -> Mapping[str, Node]:
        """The plans that its flows name outright, each with a flow that does."""
        return {name: node for node in self.of_kind(Kind.FLOW) if (name := node.constant(attr.PROGNAME))}

    @cached_property
    def guards(self) -> Mapping[str, Node]:
        """The nodes that have `approvers`, as written."""
        return {node.name: node for node in self.written if node.has(attr.APPROVERS)}

    @cached_property
    def events_sent(self) -> set[str]:
        return {node.text(attr.PROGNAME) for node in self.of_kind(Kind.SENDEVENT)}

    @property
    def all_calendars(self) -> Mapping[str, str]:
        own = {self.options.calendar: f"{self.source.path}:1"} if self.options.calendar else {}
        asked = self.options.dueif.expression.uses.calendars if self.options.dueif else ()
        return {**self.calendars, **dict.fromkeys(asked, f"{self.source.path}:1"), **own}

    @cached_property
    def channels(self) -> Mapping[str, str]:
        """Each alert channel that is named, and a place that names it."""
        found = dict.fromkeys(self.options.notify or (), f"{self.source.path}:1")
        seen = set()  # settings, of which many nodes inherit one
        for node in self.written:
            if (setting := node.setting(attr.NOTIFY)) and setting not in seen:
                seen.add(setting)
                for name in setting.parsed.value or ():
                    found.setdefault(name, node.place)
        return found

    @cached_property
    def placements(self) -> list[Node]:
        """One node for each different choice of agent, queue, slots and image: all that a site must be checked for."""
        found: dict[tuple[object, ...], Node] = {}
        for kind in attr.HOSTED:
            for node in self.of_kind(kind):
                settings = (node.inherited.get(each.name) for each in (*attr.PLACEMENT, attr.IMAGE))
                choice = (
                    setting and ((setting, node.prefix) if setting.blank else setting.text) for setting in settings
                )
                found.setdefault((kind, *choice), node)
        return sorted(found.values(), key=lambda node: node.number)

    @cached_property
    def unshaped(self) -> list[tuple[Node, Setting[Any]]]:
        """The settings that must be resolved, when a run starts, before the tree has its shape."""
        return [
            (node, setting)
            for node in self.written
            for setting in node.own.values()
            if setting.parsed.template and setting.attribute.form is Form.SHAPE
            if not (setting.attribute in (attr.FOREACH, attr.SPLITCOUNT) and _comes_later(node, setting))
        ]

    def flaws(self, stored: Container[str]) -> Iterator[tuple[Node, str]]:
        """Each node that cannot do what it says, with what is wrong. `stored` has the variables that a run stores."""
        for node, setting in self.unshaped:
            if what := _comes_later(node, setting):
                yield (
                    node,
                    f"{setting.attribute.name} is fixed when the run starts, before {what} has a value; "
                    "give it a constant or a variable",
                )
        yield from self._slips_of_copies
        yield from self._unusable_on_hosts
        for node in (*self.of_kind(Kind.SENDEVENT), *self.of_kind(Kind.RECVEVENT)):
            event = node.own[attr.PROGNAME.name].parsed
            if (event.template.least_length if event.template else len(event.value or "")) > limits.MAX_EVENT_NAME:
                yield node, limits.TOO_LONG_EVENT
        for name, (node, why) in self._unfit_to_store.items():
            if name in stored:
                yield node, f"{why}; store it once after them, or use a variable that has no <var> and is not stored"

    def unread_among(self, name: str, parameters: Collection[str]) -> str | None:
        """Says what is wrong with the first of a flow's parameters that this plan, loaded by that name, never reads."""
        unread = next((each for each in parameters if each not in self.variables), None)
        return unread and never_read(f"plan {name}", unread, self.variables.keys() - set(parameters))

    @cached_property
    def _slips_of_copies(self) -> list[tuple[Node, str]]:
        return [*unread_parameters(self.written), *mixed_copy_values(self.written)]

    @cached_property
    def _unusable_on_hosts(self) -> list[tuple[Node, str]]:
        of_code = misuses_of_code(self.written) if self.options.code else ()
        return [*of_code, *idle_mounts(self.written)]

    @cached_property
    def _unfit_to_store(self) -> Mapping[str, tuple[Node, str]]:
        return unfit_to_store(self.tree, self.written)

    @cached_property
    def unseen_changes(self) -> Mapping[str, UnseenChange]:
        return unseen_changes(self.written) if self.changed_variables else {}

    @cached_property
    def shaping_variables(self) -> Mapping[str, Node]:
        """The variables that those settings read, before any modivarv can run, with a node that reads each."""
        return {
            name: node
            for node, setting in self.unshaped
            for name in sorted(node.through_parameters(setting.parsed.uses).variables)
        }

    @cached_property
    def changed_variables(self) -> set[str]:
        """The variables that a modivarv sets."""
        return {name for node in self.of_kind(Kind.MODIVARV) for name in variables_set_by(node)}

    def is_steady(self, node: Node, uses: Uses) -> bool:
        """Whether a text of the node keeps its value for as long as nobody sets a variable or runs a job again."""
        uses = node.through_parameters(uses)
        return not uses.functions & _OF_THE_CLOCK and not uses.variables & {"attempt", *self.changed_variables}

    @cached_property
    def open_variables(self) -> Mapping[str, str]:
        """The variables that something outside the plan has to give, with a place that reads each."""
        unseen = {name for name, change in self.unseen_changes.items() if not change.for_the_run}
        set_in_time = self.changed_variables - self.shaping_variables.keys() - unseen
        given = {*self.built_in_variables, *self.options.variables, *set_in_time}
        return {name: place for name, place in self.variables.items() if name not in given}


def _comes_later(node: Node, setting: Setting[Any]) -> str | None:
    """Names something that the setting reads and that has no value when a run starts."""
    uses = node.through_parameters(setting.parsed.uses)
    if functions := uses.functions & JOB_FUNCTIONS:
        return f"{min(functions)}()"
    if (variables := uses.variables & _OF_A_COPY) and any(each.is_copy for each in node.lineage()):
        return f"$({min(variables)})"
    return None
