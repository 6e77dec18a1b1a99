"""The settings of a whole plan: the children of <plan>."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from wloadctl.plan import values
from wloadctl.schedule import Schedule, find_zone, parse_schedule


class Option(NamedTuple):
    parse: Callable[[str], Any]
    default: str
    help: str


OPTIONS = {
    "name": Option(values.name, "the file's name", "The plan's name."),
    "schedule": Option(parse_schedule, "none", "When it runs. Repeatable. `timingplan` is another name."),
    "timezone": Option(find_zone, "the configuration's, else the host's", "An IANA name."),
    "calendar": Option(values.name, "none", "Due times on its non-working days start nothing."),
    "maxruns": Option(values.whole_number(1), "1", "Runs of this plan at once. Further runs are `queued`."),
    "catchup": Option(
        values.one_of("all", "latest", "none"),
        "`all` if due at most once a day, else `latest`",
        "Which of the due times that could not start are run later: `all`, the `latest` or `none`.",
    ),
    "afterprevious": Option(values.yes_no, "N", "Yes: a run waits until the run for the nearest earlier date passed."),
    "dateoffset": Option(values.whole_number(-3660, 3660), "0", "Days added to the due date to make `rundate`."),
    "notify": Option(values.names, "every channel", "Comma-separated alert channels."),
}


@dataclass(frozen=True)
class Options:
    name: str
    schedule: tuple[Schedule, ...] = ()
    timezone: ZoneInfo | None = None
    calendar: str | None = None
    maxruns: int = 1
    catchup: str | None = None
    afterprevious: bool = False
    dateoffset: int = 0
    notify: tuple[str, ...] | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
