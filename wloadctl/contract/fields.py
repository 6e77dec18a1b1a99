"""The types that several requests and results share, with their help and limits."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Annotated, Literal, NamedTuple, Never

LARGEST = 2**31 - 1  # that a column of the store holds
DATE_OR_TIME = r"([0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2})([T ][0-9][0-9:.Z+-]*)?"
NOTHING: Mapping[str, Never] = MappingProxyType({})


class About(NamedTuple):
    """Annotates a type with its help and limits, for the dispatcher's check and the API's description.

    `least` and `most` bound a number, or the length of a text or a list. `unlike` ends the sentence that refuses a
    text which does not match `pattern`.
    """

    help: str | None = None
    least: int | None = None
    most: int | None = None
    pattern: str | None = None
    unlike: str = ""
    format: str | None = None  # as in JSON Schema
    # What it stands for, so that Python may give it as that. `wloadctl/library/arguments.py` converts each.
    means: Literal["run", "backfill", "date", "path", "target", "number", "nodes", "pairs", "lists"] | None = None


Time = Annotated[str, About(format="date-time")]
Date = Annotated[
    str,
    About(
        "A date, as 2027-01-04 or 20270104.",
        pattern=r"^([0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2})$",
        unlike="is not a date from 1971 to 8999; write 2027-01-04 or 20270104",
        means="date",
    ),
]
When = Annotated[
    str,
    About(
        "A run date, as 2027-01-04 or 20270104, or a due time in the plan's zone, as 2027-01-04T23:00.",
        most=50,
        pattern=f"^{DATE_OR_TIME}$",
        unlike="is not a date from 1971 to 8999; write 2027-01-04 or 20270104, or a time as 2027-01-04T23:00",
        means="date",
    ),
]
Moment = Annotated[str, About("A time, as 2027-01-04T02:30, with an offset if you wish.", means="date")]
File = Annotated[
    str,
    About(
        "An absolute path on the daemon's host.",
        most=4096,
        pattern="^/",
        unlike="is not an absolute path",
        means="path",
    ),
]
Texts = Annotated[
    Mapping[str, str],
    About(
        "Files to read in place of the host's, in base64, by absolute path. "
        "A folder of code has a slash at the end of its path, and a tar archive in gzip for its text.",
        most=100_000,
    ),
]
RunName = Annotated[
    str, About("A run's number, PLAN@DATE, PLAN@TIME, or a plan's name for its latest run.", means="run")
]
Target = Annotated[
    str, About("A loaded plan's name or, for an admin, a file's absolute path on the daemon's host.", means="target")
]
Reason = Annotated[str, About("Why, for the audit trail.", most=100_000)]
DryRun = Annotated[bool, About("Say what would run, and change nothing.")]
Only = Annotated[Sequence[str], About("Run just these nodes, and skip the rest.", most=100_000, means="nodes")]
Downstream = Annotated[bool, About("And all that depends on them.")]
Key = Annotated[
    str, About("A request with the key of an earlier one changes nothing, and gets its answer.", least=1, most=200)
]
Limit = Annotated[int, About("How many at most.", least=1, most=10**9)]
Offset = Annotated[int, About("How many to leave out.", least=0, most=LARGEST)]
Before = Annotated[int, About("Only those with a lower number.", least=1, most=LARGEST)]
Ordinal = Annotated[int, About(least=1, most=LARGEST)]
