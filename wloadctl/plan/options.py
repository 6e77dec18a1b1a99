"""The settings of a whole plan: the children of <plan>."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from wloadctl.plan import values
from wloadctl.schedule import Schedule, Timed, find_zone, parse_schedule


class Option(NamedTuple):
    parse: Callable[[str], Any]
    default: str
    help: str


OPTIONS = {
    "name": Option(values.name, "the file's name", "The plan's name."),
    "schedule": Option(parse_schedule, "none", "When it runs. Repeatable. `timingplan` is another name."),
    "timezone": Option(find_zone, "the configuration's, else the host's", "An IANA name."),
    "calendar": Option(values.name, "none", "Due times on its non-working days start nothing."),
    "onholiday": Option(
        values.one_of("skip", "next", "previous"),
        "`skip`",
        "`next` or `previous` moves a due time from a day off to that working day.",
    ),
    "dueif": Option(values.date_test, "none", "An expression on `$(rundate)`. Where it is false, nothing is due."),
    "onfile": Option(
        str, "none", "A glob. Each file that matches and has settled gets a run, with its path in `$(file)`."
    ),
    "filedate": Option(
        values.date_format, "none", "With `onfile`: a date format. The date in each file's name is its run date."
    ),
    "settle": Option(values.duration, "10", "With `onfile`: how long a file must not have changed."),
    "agentid": Option(values.name, "`local`", "With `onfile`: the agent on whose host the files come."),
    "maxruns": Option(values.whole_number(1), "1", "Runs of this plan at once. Further runs are `queued`."),
    "catchup": Option(
        values.one_of("all", "latest", "none"),
        "`all` if it is due at most once a day or reads `prevduetime`, else `latest`",
        "Which of the due times that could not start are run later: `all`, the `latest` or `none`.",
    ),
    "afterprevious": Option(values.yes_no, "N", "Yes: a run waits until the one before it has passed."),
    "dateoffset": Option(values.whole_number(-3660, 3660), "0", "Days added to the due date to make `rundate`."),
    "notify": Option(values.names, "every channel", "Comma-separated alert channels."),
    "code": Option(
        str,
        "none",
        "A folder, relative to the plan's file. Each version holds its content, which jobs find in `$(code)`.",
    ),
}


@dataclass(frozen=True)
class Options:
    name: str
    schedule: Sequence[Schedule] = ()
    timezone: ZoneInfo | None = None
    calendar: str | None = None
    onholiday: str = "skip"
    dueif: values.DateTest | None = None
    onfile: str | None = None
    filedate: str | None = None
    settle: float = 10.0
    agentid: str = "local"
    maxruns: int = 1
    catchup: str | None = None
    afterprevious: bool = False
    dateoffset: int = 0
    notify: tuple[str, ...] | None = None
    code: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)


def clashes(given: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields each setting that cannot work beside the others, with what is wrong."""
    for name in ("settle", "agentid"):
        if name in given and "onfile" not in given:
            yield name, f"<{name}> has no meaning on a <plan> without <onfile>; move it into the root node"
    for name in ("schedule", "catchup", "dueif", "onholiday"):
        if name in given and "onfile" in given:
            yield name, f"<{name}> has no meaning beside <onfile>, which gives every file its run; keep one"
    if "filedate" in given and "onfile" not in given:
        yield "filedate", "<filedate> has no meaning without <onfile>; add one"
    if "filedate" in given and given.get("dateoffset"):
        yield "dateoffset", "<dateoffset> has no meaning beside <filedate>, which gives the run date itself; keep one"
    if "$(" in given.get("onfile", ""):
        yield "onfile", "<onfile> is read before there is a run, so it cannot hold a $(…); write the glob itself"
    if "$(" in given.get("code", ""):
        yield "code", "<code> is read with the plan, so it cannot hold a $(…); write the path itself"
    if "code" in given and "code" in given.get("variables", ()):
        yield "code", "$(code) is the copy of <code>, so no <var> can have that name; rename the variable"
    if given.get("onholiday", "skip") != "skip":
        if "calendar" not in given:
            yield "onholiday", "<onholiday> has no meaning without a <calendar>; add one"
        if not all(isinstance(each, Timed) for each in given.get("schedule", ())):
            yield (
                "onholiday",
                "<onholiday> moves only due times that go by the clock; remove it, or change the schedule",
            )
