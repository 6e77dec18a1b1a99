"""What an importer makes: drafts of plans, the configuration that they need, and notes on what did not carry over."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from wloadctl.importers.text import literal, printable
from wloadctl.plan import attributes as attr
from wloadctl.schedule.published import is_published

_OF_THE_COMMAND = {
    each.name for each in (*attr.OUTCOME_LISTS, attr.EXPPARA, attr.SHELL, attr.PREVSHELL, attr.NEXTSHELL, attr.MAXNUM)
}
_UNTIL_CONFIGURED = "so no run that needs it starts until you take its table in wloadctl.toml out of the comment"


class Note(NamedTuple):
    """Something that was not carried over, or that rests on a guess."""

    line: int
    text: str


@dataclass(eq=False)
class Draft:
    """An element of a plan that is yet to be written. Its notes and comments are written above it."""

    tag: str
    fields: dict[str, str] = field(default_factory=dict)
    children: list["Draft"] = field(default_factory=list)
    text: str = ""  # of an element that may repeat, such as `env`, and so cannot be a field
    notes: list[Note] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.fields["name"]

    def note(self, line: int, text: str) -> None:
        self.notes.append(Note(line, text))

    def walk(self) -> Iterator["Draft"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def fail_when_run(self, line: int, problem: str) -> None:
        """Makes this a job that fails with a message, in place of one that could not be translated."""
        self.tag = "sh"
        self.fields = {name: value for name, value in self.fields.items() if name not in _OF_THE_COMMAND}
        self.fields["progname"] = literal(failing_command(f"{self.name} was not imported: {problem}"))
        self.fields["ignoreerr"] = "N"
        self.note(line, f"{problem}. This job fails until you write its command")


def failing_command(message: str) -> str:
    plain = printable(message).replace("$", "").replace("\\", "/").replace("'", "")
    return f"echo {shlex.quote(plain)} >&2; exit 1"


@dataclass
class Table:
    """A table of wloadctl.toml."""

    values: dict[str, str | int | list[str]]
    note: Note | None = None
    comment: str = ""
    is_commented_out: bool = False  # for a guess, on which no run may start


@dataclass
class Conversion:
    """All that comes of one file."""

    plans: list[Draft] = field(default_factory=list)
    tables: dict[tuple[str, str], Table] = field(default_factory=dict)  # by section and name
    notes: list[Note] = field(default_factory=list)  # those that belong to no plan or table
    first_steps: list[str] = field(default_factory=list)  # of the cut-over

    @property
    def job_types(self) -> dict[str, dict[str, str]]:
        return {
            name: {key: str(value) for key, value in table.values.items()}
            for (section, name), table in self.tables.items()
            if section == "jobtype"
        }

    def leave_agent_open(self, name: str, line: int) -> str:
        """Returns the agent's name in the plan, which is never that of the daemon's own host."""
        name = f"{name}-site" if name == "local" else name
        advice = 'for another host write kind = "ssh" and its host, and for another user here add its user'
        text = f"the agent {name} is not in the file, {_UNTIL_CONFIGURED}; {advice}"
        self.tables.setdefault(("agent", name), Table({"kind": "local"}, Note(line, text), is_commented_out=True))
        return name

    def stand_in_queue(self, name: str, slots: int, line: int) -> str:
        """Declares a queue with as many slots as its largest job takes."""
        text = (
            f"the size of the queue {name} is not in the file, so it has room for its largest job only; set its slots"
        )
        table = self.tables.setdefault(("queue", name), Table({"slots": 1}, Note(line, text)))
        table.values["slots"] = max(slots, int(str(table.values["slots"])))
        return name

    def leave_calendar_open(self, name: str, line: int) -> str:
        """Returns the calendar's name in the plan, which is never one that a country or a market would answer to."""
        name = f"{name}-site" if is_published(name) else name
        text = f"the calendar {name} is not in the file, {_UNTIL_CONFIGURED}; enter its dates there"
        table = Table({"holidays": [], "workdays": []}, Note(line, text), is_commented_out=True)
        self.tables.setdefault(("calendar", name), table)
        return name

    def all_notes(self) -> list[Note]:
        """Returns each note once, in the order of the input's lines. One about a node begins with its name."""
        found = [*self.notes, *(table.note for table in self.tables.values() if table.note)]
        for plan in self.plans:
            for each in plan.walk():
                prefix = f"{each.name}: " if "name" in each.fields else ""
                found += [Note(line, prefix + text) for line, text in each.notes]
        return sorted(dict.fromkeys(found), key=lambda note: note.line)
