"""Parsers for the text of attributes. Each raises a Refusal that says what is allowed."""

import codecs
import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from enum import StrEnum
from typing import NamedTuple
from zoneinfo import ZoneInfo

from wloadctl.agents.host.folders import OWN_MOUNTS
from wloadctl.agents.interface import Mount
from wloadctl.errors import Refusal
from wloadctl.expr import (
    JOB_FUNCTIONS,
    YES_NO,
    Expression,
    Template,
    dates,
    is_variable_name,
    parse_expression,
    parse_template,
)
from wloadctl.times import has_time, parse_date, parse_time, rundate_of
from wloadctl.wording import quoted

MAX_NAME = 200
MAX_NUMBER = 1_000_000_000
_NOT_IN_A_NAME = re.compile(r"[,/\x00-\x1f\x7f-\x9f]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NOT_IN_A_LABEL = re.compile(r"[/\x00-\x1f\x7f-\x9f]")
_NOT_OF_A_DATE = ("systime", "duetime", "prevduetime", "secret", "backoff")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

Names = tuple[str, ...]


def name(text: str) -> str:
    if not 0 < len(text) <= MAX_NAME:
        raise Refusal(f"a name has 1 to {MAX_NAME} characters, and this has {len(text)}")
    if _NOT_IN_A_NAME.search(text):
        raise Refusal(f"{quoted(text)} holds a comma, slash or control character; take it out")
    return text


def items(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for part in text.split(",") if (item := part.strip())))


def names(text: str) -> Names:
    return tuple(map(name, items(text)))


def approvers(text: str) -> Names:
    found = items(text)
    if not found or "@" in found:
        raise Refusal("it must name somebody; write names and @groups with commas between them")
    if "$(" in text:
        raise Refusal("whoever sets a variable could choose the approver; write the names themselves")
    if run_together := next((each for each in found if re.search("[;\uff0c\n]", each)), None):
        raise Refusal(f"{quoted(run_together)} looks like several names; put plain commas between them")
    for each in found:
        name(each.replace("/", "_") if each.startswith("@") else each)  # a provider may name a group by its path
    return found


def copy_label(item: str) -> str:
    """How an item stands in the name of its copy. It may be a long path, and no name has a slash."""
    label = _NOT_IN_A_LABEL.sub("_", item)
    if len(label) <= MAX_NAME:
        return label
    return f"{hashlib.blake2b(item.encode(), digest_size=4).hexdigest()}…{label[-MAX_NAME // 2 :]}"


def listed_items(text: str) -> Names:
    """The comma-separated items of a `foreach`."""
    items = list(filter(None, map(str.strip, text.split(","))))
    if any(_CONTROL.search(item) for item in items):
        raise Refusal("one item has a line break or another control character; put commas between the items")
    return distinct_items(items)


def distinct_items(items: Iterable[str]) -> Names:
    """Refuses items that could not each have a copy of their own."""
    found: dict[str, str] = {}
    for item in items:
        if not item:
            raise Refusal("one item is empty; leave it out")
        if (label := copy_label(item)) in found:
            raise Refusal(f"two copies would be named [{label}]; list each value once")
        found[label] = item
    return tuple(found.values())


def numbered_items(count: int) -> Names:
    """The items of a `splitcount`."""
    return tuple(str(number) for number in range(1, count + 1))


def yes_no(text: str) -> bool:
    if text.lower() not in YES_NO:
        raise Refusal(f"{quoted(text)} is neither yes nor no; write Y or N")
    return YES_NO[text.lower()]


def whole_number(least: int, most: int = MAX_NUMBER) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[+-]?[0-9]{1,12}", text) or not least <= int(text) <= most:
            raise Refusal(f"{quoted(text)} is not allowed; write a whole number from {least:,} to {most:,}")
        return int(text)

    return parse


def one_of(*words: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in words:
            raise Refusal(f"{quoted(text)} is not allowed; write one of {', '.join(words)}")
        return text.lower()

    return parse


class RunIf(StrEnum):
    ALL_PASSED = "all-passed"
    ANY_PASSED = "any-passed"
    ANY_FAILED = "any-failed"
    ALWAYS = "always"


AFTER_FAILURES = (RunIf.ALWAYS, RunIf.ANY_FAILED)


def run_if(text: str) -> RunIf:
    return RunIf(one_of(*RunIf)(text))


def when(text: str) -> str:
    """Reads a run date, or checks a time, whose zone only a run will know."""
    if not has_time(text):
        return rundate_of(parse_date(text))
    parse_time(text, UTC)
    return text


def date_format(text: str) -> str:
    dates.resolution(text)
    if not all(field in text for field in ("yyyy", "mm", "dd")):
        raise Refusal(f"{text!r} does not give a whole date; write yyyy, mm and dd, as in yyyy-mm-dd")
    return text


class DateTest(NamedTuple):
    """An expression that reads only the run date and calendars."""

    text: str
    expression: Expression


def date_test(text: str) -> DateTest:
    uses = (expression := parse_expression(text)).uses
    others = [f"$({name})" for name in uses.variables - {"rundate"}]
    others += [f"{name}()" for name in uses.functions & {*JOB_FUNCTIONS, *_NOT_OF_A_DATE}]
    if others:
        raise Refusal(f"it is asked before there is a run, so it cannot read {min(others)}; test $(rundate)")
    return DateTest(text, expression)


def log_encoding(text: str) -> str:
    try:
        is_by_lines = b"a\n".decode(text, "replace") == "a\n"
    except LookupError:
        raise Refusal(f"{quoted(text)} is not an encoding; write one such as UTF-8, GBK or Latin-1") from None
    except ValueError:
        is_by_lines = False
    if not is_by_lines:
        raise Refusal(f"a log in {text} cannot be read line by line; convert the job's output with iconv")
    return codecs.lookup(text).name


def duration(text: str) -> float:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)\s*([smhd]?)", text.lower())
    if not match:
        raise Refusal(f"{quoted(text)} is not a duration; write seconds (30, 0.5) or a number with s, m, h or d (5m)")
    if (seconds := float(match[1]) * _UNITS[match[2]]) > MAX_NUMBER:
        raise Refusal(f"{quoted(text)} is too long a duration; write at most {MAX_NUMBER:,} seconds")
    return seconds


def size(text: str) -> int:
    """A number of bytes. K, M, G and T count in 1024s."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)\s*(?:([kmgt])(?:i?b)?|b)?", text.lower())
    count = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if not 1024 <= count < 1 << 60:
        raise Refusal(f"{quoted(text)} is not a size of 1K or more; write a number with K, M, G or T, such as 100M")
    return count


@dataclass(frozen=True)
class TimeLimit:
    """A time of day, or a duration since the run was due."""

    limit: time | float

    def after(self, due: float, zone: ZoneInfo) -> float:
        if not isinstance(self.limit, time):
            return due + self.limit
        day = datetime.fromtimestamp(due, zone).date()
        moments = (datetime.combine(day + timedelta(days), self.limit, zone).timestamp() for days in range(3))
        return next(moment for moment in moments if moment > due)


def time_limit(text: str) -> TimeLimit:
    with suppress(Refusal):
        return TimeLimit(duration(text))
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", text)
    if not match:
        raise Refusal(f"{quoted(text)} is not a time of day; write HH:MM from 00:00 to 23:59, or a duration such as 2h")
    return TimeLimit(time(int(match[1]), int(match[2]), int(match[3] or 0)))


@dataclass(frozen=True)
class OutcomeList:
    codes: frozenset[int] = frozenset()
    text: str | None = None


def outcome_list(text: str) -> OutcomeList:
    if text.startswith("[") and text.endswith("]") and len(text) > 2 and "\n" not in text:
        if re.search(r"\]\s*,\s*\[", text):
            raise Refusal(f"{quoted(text)} holds several texts, and a list takes only one [text]; keep one")
        return OutcomeList(text=text[1:-1])
    codes: set[int] = set()
    for part in items(text) or (text,):
        match = re.fullmatch(r"([0-9]{1,3})(?:\s*-\s*([0-9]{1,3}))?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= 255:
            raise Refusal(
                f"{quoted(part)} is not a code or a rising range from 0 to 255; write a list such as 0,1-10,16, "
                "or one [text] with no codes"
            )
        codes.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return OutcomeList(frozenset(codes))


@dataclass(frozen=True)
class HostUser:
    destination: str  # [user@]host
    port: int | None

    @property
    def agent(self) -> str:
        """The name of the agent that stands for it. No configured agent's name has a colon."""
        return f"ssh:{self.destination}:{self.port}" if self.port else f"ssh:{self.destination}"


def host_user(text: str) -> HostUser:
    match = re.fullmatch(r"((?:\w[\w.-]*@)?\w[\w.-]*)(?::([0-9]{1,5}))?", text)
    if not match or not 0 < int(match[2] or 22) < 65536:
        raise Refusal(f"{quoted(text)} is not a host; write [user@]host[:port], and let ssh's keys do the signing in")
    return HostUser(match[1], int(match[2]) if match[2] else None)


def variable_name(text: str) -> str:
    if not is_variable_name(text):
        raise Refusal(f"{quoted(text)} cannot name a variable; use letters, digits and _, starting with a letter")
    return text


Assignments = dict[str, Template]


def environment_entry(text: str) -> Assignments:
    match = re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)\s*=\s*(.*)", text, re.DOTALL)
    if not match:
        raise Refusal(f"{quoted(text)} sets nothing; write NAME=value, with letters, digits and _ in NAME")
    return {match[1]: parse_template(match[2])}


def variable_change(text: str) -> Assignments:
    match = re.fullmatch(r"varname\s*=([^,]*),\s*varvalue\s*=\s*(.*)", text, re.DOTALL | re.IGNORECASE)
    if not match:
        raise Refusal(f"{quoted(text)} sets nothing; write varname=NAME,varvalue=VALUE")
    return {variable_name(match[1].strip()): parse_template(match[2])}


def arguments(text: str) -> Assignments:
    """`A=1,B=2`. It is split before any value is put in, so a value's commas stay its own."""
    given = {}
    for part in re.split(r",\s*(?=\w+\s*=(?!=))", text):
        variable, equals, value = part.partition("=")
        if not equals:
            raise Refusal(f"{quoted(part)} sets nothing; write NAME=value, with commas between several")
        if (variable := variable_name(variable.strip())) in given:
            raise Refusal(f"{variable} is given twice; keep one")
        given[variable] = parse_template(value.strip())
    return given


NO_IMAGE = "none"


def image(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.:/@+-]*", text, re.ASCII):
        raise Refusal(f"{quoted(text)} is not the name of an image; write one such as registry.example.org/etl:1.4")
    return text


def mount(text: str) -> Mount:
    match = re.fullmatch(r"([^:\n\0]+):(/[^:\n\0]*)(:ro)?", text)
    if not match or not (inside := posixpath.normpath(match[2]).lstrip("/")):
        raise Refusal(
            f"{quoted(text)} is not a mount; write HOST:INSIDE or HOST:INSIDE:ro, where INSIDE is an absolute path "
            "other than /, and neither has a colon"
        )
    if f"/{inside}/".startswith(f"{OWN_MOUNTS}/"):
        raise Refusal(f"{OWN_MOUNTS} is where a container gets its code and gives its outputs; choose another INSIDE")
    return Mount(match[1], f"/{inside}", bool(match[3]))


def mount_key(text: str) -> str:
    """The INSIDE of a mount, or all its text if that does not show."""
    match = re.search(r":(/[^:$()]*)(?::ro)?\Z", text)
    return posixpath.normpath(match[1]) if match else text


def mount_entry(text: str) -> Assignments:
    if (template := parse_template(text)).constant is not None:
        mount(template.constant)
    return {mount_key(text): template}
