"""A job or folder on its way to being a node: what has been learnt of it, and its draft."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from wloadctl.importers.controlm.export import Entry
from wloadctl.importers.controlm.logic import ALWAYS, Test, all_of, among, parts_of
from wloadctl.importers.draft import Draft
from wloadctl.importers.text import Names


class Result(Enum):
    OK = auto()
    NOT_OK = auto()
    OTHER = auto()  # an exit code, or something that the job printed


class Outcome(NamedTuple):
    """A way in which a job may end, and the test for it."""

    result: Result
    test: Test


class Condition(NamedTuple):
    name: str
    date: str  # as ODATE has it
    line: int


@dataclass(eq=False)
class Folder:
    """A top folder, which becomes a plan."""

    plan: Draft
    names: Names = field(default_factory=Names)
    nodes: list["Node"] = field(default_factory=list)  # in the order of the export, and so the folder itself first
    due: Test | None = None  # the run dates on which it is due, if it has a schedule
    jobs: list["Node"] = field(default_factory=list)  # those of the export. One with set times has become a group.


@dataclass(eq=False)
class Node:
    entry: Entry
    title: str  # its name in Control-M
    folder: Folder
    parent: "Node | None"
    draft: Draft
    children: list["Node"] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # why it cannot be translated
    set_time: range = range(0)  # the minutes since New Day in which it may start, if it is one time of a cyclic job
    before: list[Draft] = field(default_factory=list)  # nodes that are made for its sake, and stand beside it
    after: list[Draft] = field(default_factory=list)
    days: Test = ALWAYS  # its own rule
    has_days: bool = False  # whether that rule asks for any days, and does not only limit them
    window: Test = ALWAYS  # the times at which it may start
    awaits: list[Condition] = field(default_factory=list)
    formula: Test = ALWAYS  # of what it awaits. Each string is an index into that list.
    adds: list[tuple[Condition, Outcome]] = field(default_factory=list)
    deletes: list[Condition] = field(default_factory=list)
    forces: list[tuple[Entry, Entry, Outcome]] = field(default_factory=list)  # each ON, and a DOFORCEJOB in it
    scans: list[tuple[str, str]] = field(default_factory=list)  # each label, and a pattern to find in its output
    stops: list[Outcome] = field(default_factory=list)  # those that end its cycle
    is_forced: bool = False  # whether it runs only when another job forces it
    is_conditional: bool = False  # whether it is skipped when what it awaits does not come

    @property
    def name(self) -> str:
        return self.draft.name

    @property
    def is_job(self) -> bool:
        return self.entry.tag == "JOB"

    @property
    def is_process(self) -> bool:
        return self.is_job and self.entry.take("TASKTYPE").lower() != "dummy"

    @property
    def set_times(self) -> list["Node"]:
        """The job for each time, if this is the group that stands for a job with set times."""
        return [each for each in self.children if each.set_time]

    @property
    def used_up(self) -> list[str]:
        """The conditions that it awaits and deletes, and does not add again."""
        adders = [self, *self.children] if self.set_times else [self]
        kept = {condition.name for each in adders for condition, _ in each.adds}
        return sorted({each.name for each in self.deletes} & {each.name for each in self.awaits} - kept)

    @property
    def all_days(self) -> Test:
        """The run dates on which it runs, if its plan does."""
        return all_of(self.parent.all_days, self.days) if self.parent else self.days

    @property
    def ok(self) -> Outcome:
        return Outcome(Result.OK, has_passed(self.name))

    def lineage(self) -> Iterator["Node"]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def inherited(self, attribute: str) -> str:
        """Returns the node's value of an attribute, else that of the nearest folder."""
        return next(filter(None, [each.entry.take(attribute) for each in self.lineage()]), "")

    def note(self, text: str, line: int | None = None) -> None:
        self.draft.note(line or self.entry.line, text)

    def also_await(self, condition: Condition) -> None:
        self.formula = all_of(self.formula, str(len(self.awaits)))
        self.awaits.append(condition)

    def requires(self, index: int) -> bool:
        """Tells whether the condition with this index has no alternative."""
        return str(index) in parts_of(self.formula, "and")


def state_in(name: str, *states: str) -> Test:
    return among(f"jobstate('{name}')", states)


def has_ended(name: str) -> Test:
    return state_in(name, "succeeded", "warning", "forced", "skipped", "failed", "blocked", "cancelled")


def has_passed(name: str) -> Test:
    """Returns the test that a node has passed, and was not skipped."""
    return state_in(name, "succeeded", "warning", "forced")
