"""The one table of functions. It drives parsing, evaluation and the reference page."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import TypeVar

from wloadctl.contract.states import State
from wloadctl.expr import dates
from wloadctl.expr.limits import MAX_DIGITS
from wloadctl.expr.scope import Scope
from wloadctl.expr.values import BadValue, ExprError, Value, as_integer, as_items, as_number, as_text, bounded, quoted

_Implementation = TypeVar("_Implementation", bound=Callable[..., Value])
_WORD = re.compile(r"[^ \t\r\n]+")
_ENOUGH_DOUBLINGS = 7 * MAX_DIGITS  # takes the smallest number past the largest
STATES = tuple(map(str, State))  # what jobstate() can give


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    signature: str
    help: str
    origin: str  # "V": the vendor's. "v": the vendor's name, with our details. "": our extension.
    parameters: tuple[str, ...]  # some, such as job, calendar and fmt, are checked when a plan is read
    required: int
    implementation: Callable[..., Value]  # takes the scope, then the arguments


_table: dict[str, Function] = {}
FUNCTIONS: Mapping[str, Function] = MappingProxyType(_table)


def _function(signature: str, origin: str, help: str) -> Callable[[_Implementation], _Implementation]:
    name, *parameters = re.findall(r"\w+", signature)
    required = len(re.findall(r"\w+", signature.partition("[")[0])) - 1

    def enter(implementation: _Implementation) -> _Implementation:
        _table[name] = Function(name, signature, help, origin, tuple(parameters), required, implementation)
        return implementation

    return enter


def _shifted(day: Value, pattern: Value, shift: Callable[[datetime], datetime]) -> str:
    try:
        return dates.write(shift(dates.read(as_text(day), as_text(pattern))), as_text(pattern))
    except OverflowError:
        raise BadValue("counting from {} leaves the years 1 to 9999; use a smaller step", day) from None


def _calendar_name(calendar: Value | None) -> str | None:
    return None if calendar is None else as_text(calendar)


@_function("systime(fmt)", "V", "Now, in the plan's time zone. Formats are made of yyyy mm dd hh mi ss and other text.")
def _systime(scope: Scope, pattern: Value) -> str:
    return dates.write(scope.now(dates.resolution(as_text(pattern))), as_text(pattern))


@_function("duetime(fmt)", "", "The due time that the run stands for, in the plan's time zone.")
def _duetime(scope: Scope, pattern: Value) -> str:
    dates.resolution(as_text(pattern))  # refuses what is no format
    return dates.write(scope.duetime(), as_text(pattern))


@_function("prevduetime(fmt)", "", "The due time before the run's own that no calendar or dueif ruled out.")
def _prevduetime(scope: Scope, pattern: Value) -> str:
    dates.resolution(as_text(pattern))
    return dates.write(scope.previous_duetime(), as_text(pattern))


@_function("dayofweek([date])", "V", "0 for Sunday to 6 for Saturday. With no date: today, in the plan's time zone.")
def _dayofweek(scope: Scope, day: Value | None = None) -> int:
    return (scope.now(dates.DAY) if day is None else dates.as_date(day)).isoweekday() % 7


@_function("day(date)", "", "The day of the month of a yyyymmdd date, 1 to 31.")
def _day(scope: Scope, day: Value) -> int:
    return dates.as_date(day).day


@_function("month(date)", "", "The month of a yyyymmdd date, 1 to 12.")
def _month(scope: Scope, day: Value) -> int:
    return dates.as_date(day).month


@_function("year(date)", "", "The year of a yyyymmdd date.")
def _year(scope: Scope, day: Value) -> int:
    return dates.as_date(day).year


@_function("ismonthend(date)", "", "True on the last day of a month, working day or not.")
def _ismonthend(scope: Scope, day: Value) -> bool:
    asked = dates.as_date(day)
    return asked == dates.month_end(asked)


@_function("addday(date, fmt, n)", "V", "The date n days later, or earlier if n is negative. Both are in format fmt.")
def _addday(scope: Scope, day: Value, pattern: Value, count: Value) -> str:
    return _shifted(day, pattern, lambda moment: moment + timedelta(days=as_integer(count)))


@_function("addmonth(date, fmt, n)", "", "The date n months later, or that month's last day if it is too short.")
def _addmonth(scope: Scope, day: Value, pattern: Value, count: Value) -> str:
    return _shifted(day, pattern, lambda moment: dates.add_months(moment, as_integer(count)))


@_function("addyear(date, fmt, n)", "V", "The date n years later. 29 February becomes the 28th where it must.")
def _addyear(scope: Scope, day: Value, pattern: Value, count: Value) -> str:
    return _shifted(day, pattern, lambda moment: dates.add_months(moment, 12 * as_integer(count)))


@_function("addhour(date, fmt, n)", "", "The time n hours later, with no regard to clock changes.")
def _addhour(scope: Scope, day: Value, pattern: Value, count: Value) -> str:
    return _shifted(day, pattern, lambda moment: moment + timedelta(hours=as_integer(count)))


@_function("formatdate(date, from, to)", "", "The date, which is in the format from, in the format to.")
def _formatdate(scope: Scope, day: Value, old: Value, new: Value) -> str:
    dates.resolution(as_text(new))  # refuses what is no format
    return dates.write(dates.read(as_text(day), as_text(old)), as_text(new))


@_function("isworkday(date[, calendar])", "", "True on a working day: by the plan's calendar, else Monday to Friday.")
def _isworkday(scope: Scope, day: Value, calendar: Value | None = None) -> bool:
    return scope.is_working_day(dates.as_date(day), _calendar_name(calendar))


@_function("islastworkday(date[, calendar])", "", "True on the last working day of a month.")
def _islastworkday(scope: Scope, day: Value, calendar: Value | None = None) -> bool:
    asked, name = dates.as_date(day), _calendar_name(calendar)
    later = (asked.replace(day=number) for number in range(asked.day + 1, dates.month_end(asked).day + 1))
    return scope.is_working_day(asked, name) and not any(scope.is_working_day(other, name) for other in later)


@_function("workdayofmonth(date[, calendar])", "", "1 on the first working day of a month, and so on. 0 on a day off.")
def _workdayofmonth(scope: Scope, day: Value, calendar: Value | None = None) -> int:
    asked, name = dates.as_date(day), _calendar_name(calendar)
    if not scope.is_working_day(asked, name):
        return 0
    return sum(scope.is_working_day(asked.replace(day=number), name) for number in range(1, asked.day + 1))


@_function(
    "addworkday(date, fmt, n[, calendar])", "", "The nth working day after the date, or before if n is negative."
)
def _addworkday(scope: Scope, day: Value, pattern: Value, count: Value, calendar: Value | None = None) -> str:
    steps, name = as_integer(count), _calendar_name(calendar)
    return _shifted(
        day, pattern, lambda moment: dates.add_working_days(moment, steps, lambda on: scope.is_working_day(on, name))
    )


@_function("getjresult(job)", "V", "The job's last exit code, or -1.")
def _getjresult(scope: Scope, job: Value) -> int:
    code = scope.job(as_text(job)).exit_code
    return -1 if code is None else code


@_function("getjstate(job)", "V", "11 if the job succeeded, 14 for a warning code, 15 if ignored or forced, else -1.")
def _getjstate(scope: Scope, job: Value) -> int:
    facts = scope.job(as_text(job))
    if facts.state == "warning" and facts.outcome == "warning":
        return 14
    return {"succeeded": 11, "warning": 15, "forced": 15}.get(facts.state, -1)


@_function("jobstate(job)", "", "The job's state as a word, such as succeeded or failed.")
def _jobstate(scope: Scope, job: Value) -> str:
    return str(scope.job(as_text(job)).state)


@_function("getjretmsg(job)", "V", "The text of its first output line TASKCTL_JOB_RETMSG=text (or WLOADCTL_…), if any.")
def _getjretmsg(scope: Scope, job: Value) -> str:
    return scope.job(as_text(job)).message


@_function(
    "output(node, name[, default])", "", "The node's last output of that name. With none, the default, or an error."
)
def _output(scope: Scope, node: Value, name: Value, default: Value | None = None) -> Value:
    value = scope.output(as_text(node), as_text(name))
    if value is not None:
        return value
    if default is None:
        raise ExprError(
            f"{as_text(node)} gave no output named {quoted(name)}; have it append a line NAME=VALUE to "
            '"$WLOADCTL_OUTPUT", or give output() a default'
        )
    return default


@_function("outputs(node, name)", "", "The list of all the node's outputs of that name.")
def _outputs(scope: Scope, node: Value, name: Value) -> Value:
    return tuple(scope.outputs(as_text(node), as_text(name)))


@_function("count(list)", "", "The number of items in a list.")
def _count(scope: Scope, items: Value) -> int:
    return len(as_items(items))


@_function("sum(list)", "", "The sum of a list of numbers. It is 0 for an empty list.")
def _sum(scope: Scope, items: Value) -> Value:
    return bounded(sum(map(as_number, as_items(items))))


@_function("strcmp(a, b)", "V", "Compares as text, digits too: 0 if equal, -1 if a sorts first, else 1.")
def _strcmp(scope: Scope, left: Value, right: Value) -> int:
    first, second = as_text(left), as_text(right)
    return (first > second) - (first < second)


@_function("substr(s, start, length)", "v", "Up to length characters of s, from start, which counts from 0.")
def _substr(scope: Scope, text: Value, start: Value, length: Value) -> str:
    first, count = as_integer(start), as_integer(length)
    if first < 0 or count < 0:
        raise BadValue("substr() cannot start at {} with length {}; neither may be negative", first, count)
    return as_text(text)[first : first + count]


@_function("strlen(s)", "", "The number of characters in s.")
def _strlen(scope: Scope, text: Value) -> int:
    return len(as_text(text))


@_function("contains(s, part)", "", "True if part occurs in s.")
def _contains(scope: Scope, text: Value, part: Value) -> bool:
    return as_text(part) in as_text(text)


@_function("words(s)", "", "In a command, splits s at blanks into several arguments, or none. They are still data.")
def _words(scope: Scope, text: Value) -> str:
    return " ".join(_WORD.findall(as_text(text)))


@_function("backoff(first, most)", "", "For errdelay: first seconds, doubling with each attempt up to most.")
def _backoff(scope: Scope, first: Value, most: Value) -> Value:
    shortest, longest = as_number(first), as_number(most)
    if shortest < 0 or longest < 0:
        raise BadValue("backoff() cannot wait from {} to {} seconds; neither may be negative", first, most)
    doublings = min(max(scope.attempt() - 1, 0), _ENOUGH_DOUBLINGS)
    return min(shortest * (1 << doublings), longest)


@_function("secret(name)", "", "The secret of that name, from its file or its command. Masked wherever it is shown.")
def _secret(scope: Scope, name: Value) -> str:
    return scope.secret(as_text(name))


# The functions that read another node.
JOB_FUNCTIONS = frozenset(name for name, function in FUNCTIONS.items() if {"job", "node"} & set(function.parameters))
