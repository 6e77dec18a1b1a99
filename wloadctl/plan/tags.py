"""The table of node tags."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    """How a node behaves. Several tags may share one kind."""

    SERIAL = "serial"
    PARALLEL = "parallel"
    INCLUDE = "include"
    TRY = "try"
    CATCH = "catch"
    FINALLY = "finally"
    JOB = "job"
    MARKER = "marker"
    WAIT = "wait"
    MODIVARV = "modivarv"
    FLOW = "flow"
    FILEWATCH = "filewatch"
    SENDEVENT = "sendevent"
    RECVEVENT = "recvevent"
    WAITFOR = "waitfor"
    UNREADABLE = "unreadable"  # no tag has it: it stands for any node of a stored plan that cannot be read


GROUPS = frozenset({Kind.SERIAL, Kind.PARALLEL, Kind.INCLUDE, Kind.TRY, Kind.CATCH, Kind.FINALLY})
HANDLERS = frozenset({Kind.CATCH, Kind.FINALLY})
WATCHES = frozenset({Kind.FILEWATCH, Kind.RECVEVENT, Kind.WAITFOR})
NEEDS_PROGNAME = WATCHES | {Kind.JOB, Kind.FLOW, Kind.INCLUDE, Kind.SENDEVENT}


@dataclass(frozen=True)
class Tag:
    kind: Kind
    help: str
    origin: str = ""  # "V": the vendor's syntax. "v": the vendor's name, our details. Empty: our own.
    command: str = ""  # for a job


TAGS = {
    "serial": Tag(Kind.SERIAL, "Runs its children top to bottom.", "V"),
    "parallel": Tag(Kind.PARALLEL, "Runs its children at the same time.", "V"),
    "sh": Tag(Kind.JOB, "A job: `progname para` is one command line for /bin/sh.", "V", "{progname} {para}"),
    "exe": Tag(Kind.JOB, "The same as `sh`.", "V", "{progname} {para}"),
    "perl": Tag(Kind.JOB, "A job: `progname` is a script for perl.", "V", "perl {progname} {para}"),
    "python": Tag(Kind.JOB, "A job: `progname` is a script for python3.", "", "python3 {progname} {para}"),
    "begin": Tag(Kind.MARKER, "Succeeds with no process.", "V"),
    "end": Tag(Kind.MARKER, "Succeeds with no process.", "V"),
    "nulljob": Tag(Kind.MARKER, "Succeeds with no process. With a `condition` that waits, it is a gate.", "V"),
    "modivarv": Tag(Kind.MODIVARV, "Sets a variable: `para` is `varname=NAME,varvalue=VALUE`.", "V"),
    "include": Tag(
        Kind.INCLUDE,
        "A group that holds the tree in the file `progname`, relative to this file. With `para`, an instance.",
    ),
    "flow": Tag(Kind.FLOW, "Runs the loaded plan `progname` as a child run. `para` is `A=1,B=2`."),
    "filewatch": Tag(Kind.FILEWATCH, "Waits until a file matches the glob `progname` on its agent."),
    "sendevent": Tag(Kind.SENDEVENT, "Records the event `progname` for this run date."),
    "recvevent": Tag(Kind.RECVEVENT, "Waits for the event `progname` for this run date, from any plan."),
    "waitfor": Tag(
        Kind.WAITFOR, "Waits until the plan `progname`, or `PLAN/NODE`, has passed for a range of run dates."
    ),
    "wait": Tag(Kind.WAIT, "Waits for the `async` nodes before it in its group, or for those in its `lean`."),
    "try": Tag(Kind.TRY, "A serial group whose last children may be one `catch` and one `finally`."),
    "catch": Tag(Kind.CATCH, "Runs if the body of its `try` failed. If it passes, the `try` ends `warning`."),
    "finally": Tag(Kind.FINALLY, "Runs last in its `try`, after a failure or a cancel too. Hides no failure."),
}
TAG_ALIASES = {"setvar": "modivarv"}
