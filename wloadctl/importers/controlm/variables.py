"""Works out `%%` variables and functions.

Control-M pastes a variable's text into the command, shell syntax and all, and so does the import. What only a run
knows, such as its date, becomes a `$(…)` of the plan, and so does a plain word that the top folder defines.
"""

import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from itertools import groupby, pairwise
from typing import NamedTuple

from wloadctl.importers.controlm.day_lists import RUNDATE, add_days, add_working_days
from wloadctl.importers.controlm.days import neighbour
from wloadctl.importers.controlm.node import Node
from wloadctl.importers.draft import Conversion, Draft
from wloadctl.importers.text import Untranslatable, literal, node_name
from wloadctl.plan.plan import BUILT_IN

_LONGEST = 100_000  # characters in a value, which a few variables that repeat one another would soon pass
_SCOPE = r"(?:\\\\[\w-]+\\|\\\\(?=[#%])|\\)?"
_ESCAPE = rf"%%(?P<escaped>{_SCOPE})(?:#|%#%)"  # with it, the name that follows is text
_REFERENCE = re.compile(rf"{_ESCAPE}|%%(?P<name>{_SCOPE}\$?[\w#@]+|\{{)(?:(?:%%)?\.)?")
_ARGUMENT = re.compile(r"[ \t]+(\S+)")
_SUM = re.compile(r"(\S+)\s+%%\$?(PLUS|MINUS)\s+(\S+)")
_DATE_PART = re.compile(r"(?P<long>\$?)(?P<clock>[OR]?)(?P<part>DATE|YEAR|CENT|MONTH|DAY|WDAY|JULDAY)")
_PLAIN_WORD = re.compile(r"[\w./:@+-]+")
_ARITIES = {"CALCDATE": 2, "$CALCDATE": 2, "$WCALC": 3, "SUBSTR": 3, "$SUBSTR": 3, "GETENV": 1}
_ATTRIBUTES = {
    "APPLIC": "APPLICATION",
    "APPLGROUP": "SUB_APPLICATION",
    "OWNER": "RUN_AS",
    **{name: name for name in ("NODEID", "MEMNAME", "MEMLIB")},
}


class Term(NamedTuple):
    """A value that only a run knows."""

    expression: str

    @property
    def reference(self) -> str:
        return self.expression if self.expression.startswith("$(") else f"$({self.expression})"


_Value = list[str | Term]


class _Use(Enum):
    """What a text is worked out for."""

    COMMAND = auto()  # the only one in which a shell reads the environment
    VALUE = auto()
    NAME = auto()  # which the import must know, so the top folder's variables are pasted too


class _Definition(NamedTuple):
    node: Node
    name: str
    text: str
    earlier: "_Scope"  # a value sees only the variables that were defined before it


class _Scope(NamedTuple):
    """The variables of a node's folders, and its own up to some place."""

    definitions: list[_Definition]
    length: int
    outer: "_Scope | None"

    def visible(self) -> Iterator[_Definition]:
        yield from (self.definitions[index] for index in reversed(range(self.length)))
        yield from self.outer.visible() if self.outer else ()


class Variables:
    """The variables of one export. Give `define` each folder before what lies in it."""

    def __init__(self, conversion: Conversion) -> None:
        self.conversion = conversion
        self.scopes: dict[Node, _Scope] = {}
        self.used: set[tuple[Node, str]] = set()
        self.declared: dict[tuple[Node, str], str] = {}  # those that are a <var> of their plan

    def define(self, node: Node) -> None:
        outer = self.scopes[node.parent] if node.parent else None
        definitions: list[_Definition] = []
        for entry in node.entry.take_children("VARIABLE"):
            entry.take("VALUE")
            name, text = entry.take("NAME").removeprefix("%%"), entry.taken.get("VALUE", "")
            definitions.append(_Definition(node, name, text, _Scope(definitions, len(definitions), outer)))
            if name.startswith("\\"):
                node.note(f"%%{name} is set only for this one, and no longer for other jobs", entry.line)
        self.scopes[node] = _Scope(definitions, len(definitions), outer)

    def names(self, node: Node) -> set[str]:
        return {each.name for each in self.scopes[node].visible()}

    def template(self, node: Node, text: str) -> str:
        """Returns a command as a value of a plan."""
        return as_template(self._expanded(node, text, _Use.COMMAND))

    def pieces(self, node: Node, text: str) -> _Value:
        """Works out a text that is no command."""
        return self._expanded(node, text, _Use.VALUE)

    def constant(self, node: Node, text: str, line: int) -> str | None:
        """Returns a name with its variables resolved, or None if the export alone does not tell their values."""
        if "%%" not in text:
            return text
        try:
            value = merged(_Expansion(self, node, _Use.NAME).expand(text, self.scopes[node], 0))
        except Untranslatable:
            return None
        if any(isinstance(piece, Term) for piece in value):
            return None
        name = "".join(map(str, value))
        node.note(f'{text} is taken to stand for "{name}"', line)
        return name

    def _expanded(self, node: Node, text: str, use: _Use) -> _Value:
        expansion = _Expansion(self, node, use)
        value = merged(expansion.expand(text, self.scopes[node], 0))
        for note in expansion.notes:
            node.note(note)
        return value

    def account_for_unused(self, node: Node, is_translated: bool) -> None:
        """Tells of the node's variables that no command reads. Call it when all commands have been made."""
        unused = [
            f"%%{each.name}={each.text}"
            for each in self.scopes[node].definitions
            if not is_translated or (node, each.name) not in self.used
        ]
        if not is_translated:
            node.draft.comments += unused
        elif unused:
            node.note(f"no command reads {', '.join(unused)}; add an env for each that a script expects")


class _Expansion:
    """The working out of one text for one job."""

    def __init__(self, variables: Variables, job: Node, use: _Use) -> None:
        self._variables, self._job, self._use = variables, job, use
        self.notes: list[str] = []  # which hold only if the result is used
        self._room = _LONGEST

    def expand(self, text: str, scope: _Scope, depth: int) -> _Value:
        self._room -= len(text) + 1
        if self._room < 0 or depth > 50:
            raise Untranslatable(f"its variables come to more than {_LONGEST:,} characters, or 50 levels")

        def inner(part: str) -> _Value:
            return merged(self.expand(part, scope, depth + 1))

        if depth and (found := _SUM.fullmatch(text.strip())):
            self.notes.append(f"the result of %%{found[2]} is taken to have no leading zeros")
            sign = "+" if found[2] == "PLUS" else "-"
            return [Term(f"substr({_number(inner(found[1]))} {sign} {_number(inner(found[3]))}, 0, 99)")]
        value: _Value = []
        position = 0
        while found := _REFERENCE.search(text, position):
            value.append(text[position : found.start()])
            name, position = found["name"], found.end()
            if not name:
                value.append(f"%%{found['escaped']}")
                continue
            arguments = []
            for _ in range(_ARITIES.get(name, 0)):
                if not (argument := _ARGUMENT.match(text, position)):
                    raise Untranslatable(f"%%{name} lacks some of its {_ARITIES[name]} arguments")
                arguments.append(argument[1])
                position = argument.end()
            value += self._call(name, arguments, inner) if arguments else self._variable(name, scope, depth)
        return [*value, text[position:]]

    def _variable(self, name: str, scope: _Scope, depth: int) -> _Value:
        definition = next((each for each in scope.visible() if each.name == name), None)
        if not definition and name in _ATTRIBUTES:
            return self.expand(self._job.inherited(_ATTRIBUTES[name]), scope, depth + 1)
        if not definition:
            return [self._built_in(name)]
        key, text = (definition.node, name), definition.text
        self._variables.used.add(key)
        is_plain = _PLAIN_WORD.fullmatch(text) and name.isidentifier() and name not in BUILT_IN
        is_pasted = definition.node.parent or not is_plain or self._use is _Use.NAME
        if is_pasted or self._variables.declared.get(key, text) != text:
            return self.expand(text, definition.earlier, depth + 1)
        if key not in self._variables.declared:
            self._variables.declared[key] = text
            self._job.folder.plan.children.append(Draft("var", {"name": name, "value": text}))
        return [Term(f"$({name})")]

    def _built_in(self, name: str) -> str | Term:
        job = self._job
        if found := _DATE_PART.fullmatch(name):
            if found["clock"] == "R":
                self.notes.append(f"%%{name}, of the server's working date, is taken from the run date")
            return _part_of(RUNDATE if found["clock"] else "systime('yyyymmdd')", found["part"], bool(found["long"]))
        if name.lstrip("$") in ("PREV", "NEXT"):
            if not (date := neighbour(job, 1 if name.endswith("NEXT") else -1)):
                raise Untranslatable(f"%%{name} cannot be worked out from its day rule")
            return _part_of(date, "DATE", name.startswith("$"))
        if found := re.fullmatch(r"BLANK([0-9]{1,3})", name):
            return " " * int(found[1])
        match name:
            case "JOBNAME":
                return job.title
            case "SCHEDTAB":
                return job.folder.nodes[0].title
            case "TIME":
                return Term("systime('hhmiss')")
            case "RUNCOUNT":
                return Term("$(attempt)")
            case "ORDERID":
                self.notes.append("%%ORDERID is now the run's number, which all its jobs share")
                return Term("$(runid)")
        ours = re.sub(r"\W+", "_", name.lstrip("\\"))
        if name.startswith("$") or name in ("PLUS", "MINUS", "COMPSTAT", "{") or not ours.isidentifier():
            raise Untranslatable(f"%%{name} has no counterpart there")
        ours += "_" * (ours in BUILT_IN)
        self.notes.append(
            f"%%{name} is not defined for this job, so its plan does not start until you set the variable {ours}"
        )
        return Term(f"$({ours})")

    def _call(self, name: str, arguments: list[str], expand: Callable[[str], _Value]) -> _Value:
        if name == "GETENV":
            if not re.fullmatch(r"[A-Za-z_]\w*", arguments[0], re.ASCII):
                raise Untranslatable(f"%%GETENV {arguments[0]} names no variable")
            if self._use is not _Use.COMMAND:
                raise Untranslatable("%%GETENV has no counterpart outside a command")
            self.notes.append(f"%%GETENV {arguments[0]} is now read by the job's shell, from the job's environment")
            return [f"${{{arguments[0]}}}"]
        subject, number = expand(arguments[0]), _number(expand(arguments[1]))
        if name.endswith("SUBSTR"):
            start = str(int(number) - 1) if number.isdigit() and int(number) else f"{number} - 1"
            return [Term(f"substr({_expression(subject)}, {start}, {_number(expand(arguments[2]))})")]
        if name == "CALCDATE":
            return [_part_of(add_days(_expression(["20", *subject]), number), "DATE", is_long=False)]
        if name == "$CALCDATE":
            return [Term(add_days(_expression(subject), number))]
        if "%%" in arguments[2]:
            raise Untranslatable("the calendar of %%$WCALC is a variable")
        calendar = self._variables.conversion.leave_calendar_open(node_name(arguments[2]), self._job.entry.line)
        return [Term(add_working_days(_expression(subject), number, calendar))]


def _part_of(date: str, part: str, is_long: bool) -> Term:
    if part == "WDAY":
        return Term(f"dayofweek({date})")
    if part == "JULDAY":
        before = f"substr('000031059090120151181212243273304334', 3 * month({date}) - 3, 3)"
        february = "day(" + add_days(f"year({date}) * 10000 + 301", -1) + ")"
        leap_day = f"substr('001111111111', month({date}) - 1, 1) * ({february} - 28)"
        return Term(f"substr(1000 + {before} + {leap_day} + day({date}), 1, 3)")
    if part == "DATE" and is_long:
        return Term(date)
    places = {"DATE": (2, 6), "YEAR": (0, 4) if is_long else (2, 2), "CENT": (0, 2), "MONTH": (4, 2), "DAY": (6, 2)}
    return Term("substr({}, {}, {})".format(date, *places[part]))


def merged(value: _Value) -> _Value:
    """Returns the value with neighbouring texts joined, and with no empty one."""
    merged: _Value = []
    for is_text, group in groupby(filter(None, value), key=lambda piece: isinstance(piece, str)):
        pieces = list(group)
        merged += ["".join(map(str, pieces))] if is_text else pieces
    return merged


def as_template(value: _Value) -> str:
    """Returns the value as a plan writes it."""
    for piece, _ in pairwise(value):
        if isinstance(piece, str) and (len(piece) - len(piece.rstrip("$"))) % 2:
            raise Untranslatable("it has a $ directly before a variable, which a plan cannot write")
    return "".join(literal(piece) if isinstance(piece, str) else piece.reference for piece in value)


def _expression(value: _Value) -> str:
    if len(value) == 1 and isinstance(value[0], Term):
        return value[0].expression
    if any(isinstance(piece, str) and re.search(r"['$]", piece) for piece in value):
        raise Untranslatable("the argument of a %% function holds a quote or a $")
    return "'" + "".join(piece if isinstance(piece, str) else piece.reference for piece in value) + "'"


def _number(value: _Value) -> str:
    if len(value) == 1 and isinstance(text := value[0], str):
        if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
            raise Untranslatable(f"a %% function is given {text} where it needs a number")
        return str(int(text))
    return _expression(value)
