"""The one table of attributes. It drives parsing, inheritance, `show`, the XSD and the reference page."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from wloadctl.expr import Command, Condition, parse_command, parse_condition, parse_expression
from wloadctl.plan import values
from wloadctl.plan.limits import MAX_NODES
from wloadctl.plan.tags import GROUPS, HANDLERS, NEEDS_PROGNAME, TAGS, WATCHES, Kind
from wloadctl.plan.values import (
    MAX_NUMBER,
    Assignments,
    HostUser,
    Names,
    OutcomeList,
    TimeLimit,
    duration,
    outcome_list,
    time_limit,
    whole_number,
    yes_no,
)


class Form(Enum):
    """When `$(…)` in the text is resolved."""

    VALUE = auto()  # each time the attribute is used; the result is then parsed
    SHAPE = auto()  # once, because it decides what the tree looks like: when the run starts, or at a fan-out's turn
    CODE = auto()  # by the parsed value itself: an expression, a command, or assignments
    LITERAL = auto()  # never


_Value = TypeVar("_Value", covariant=True)
_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True, eq=False)
class Attribute(Generic[_Value]):
    """One row of the table, and the key by which its value is read. With no default, its value may be None."""

    name: str
    parse: Callable[[str], _Value]
    on: frozenset[Kind]
    help: str
    origin: str  # as for a tag
    default: str
    form: Form
    inherited: bool


ATTRIBUTES: dict[str, Attribute[Any]] = {}


def _own(
    name: str,
    parse: Callable[[str], _Parsed],
    on: frozenset[Kind],
    help: str,
    origin: str = "",
    default: str = "",
    form: Form = Form.VALUE,
) -> Attribute[_Parsed]:
    """Enters an attribute that acts on the node that has it."""
    ATTRIBUTES[name] = attribute = Attribute(name, parse, on, help, origin, default, form, inherited=False)
    return attribute


def _inherited(
    name: str,
    parse: Callable[[str], _Parsed],
    on: frozenset[Kind],
    help: str,
    origin: str = "",
    default: str = "",
    form: Form = Form.VALUE,
) -> Attribute[_Parsed]:
    """Enters an attribute that a group hands down to all below it."""
    ATTRIBUTES[name] = attribute = Attribute(name, parse, on | GROUPS, help, origin, default, form, inherited=True)
    return attribute


ANY = frozenset(tag.kind for tag in TAGS.values())
JOB = frozenset({Kind.JOB})
HOSTED = JOB | {Kind.FILEWATCH}
STEPS = ANY - HANDLERS  # the turn of a handler is its try's to decide
WITH_PARA = JOB | {Kind.MODIVARV, Kind.FLOW, Kind.INCLUDE}
REPEATABLE = (GROUPS - HANDLERS) | JOB | {Kind.FLOW}  # what can fan out
CODE, SHAPE, LITERAL = Form.CODE, Form.SHAPE, Form.LITERAL

MAXNUM = _inherited(
    "maxnum", whole_number(0), JOB | WATCHES, "Attempts in total: 1 is no retry, 0 is until it succeeds.", "V", "1"
)
ERRDELAY = _inherited(
    "errdelay", duration, JOB | WATCHES, "Duration between attempts, or `backoff(first, most)`.", "V", "30"
)
IGNOREERR = _inherited(
    "ignoreerr",
    parse_expression,
    ANY,
    "Yes/no or an expression, asked when the last attempt has failed. True: the node ends `warning`.",
    "V",
    "N",
    CODE,
)
AGENTID = _inherited("agentid", values.name, HOSTED, "The agent or pool that runs the job.", "V", "local")
HOSTUSER: Attribute[HostUser | None] = _inherited(
    "hostuser",
    values.host_user,
    HOSTED,
    "`[user@]host[:port]`: run there over SSH. The nearer of `agentid` and `hostuser` wins.",
    "v",
)
TIMEOUT: Attribute[float | None] = _inherited(
    "timeout", duration, JOB | WATCHES, "Duration for one attempt or wait. 0 is none.", "V"
)
KILLGRACE = _inherited("killgrace", duration, JOB, "Duration between SIGTERM and SIGKILL.", "", "10")
SUCCESSV = _inherited(
    "successv", outcome_list, JOB, "Exit codes that are a success, or a `[text]` that it needs.", "V", "0"
)
WARNNINGV: Attribute[OutcomeList | None] = _inherited(
    "warnningv", outcome_list, JOB, "Codes, or a `[text]`, that end the job `warning`.", "V"
)
RESCHEDULEV: Attribute[OutcomeList | None] = _inherited(
    "reschedulev", outcome_list, JOB, "Codes, or a `[text]`, for an attempt that `maxnum` does not count."
)
ERRORV: Attribute[OutcomeList | None] = _inherited(
    "errorv", outcome_list, JOB, "Codes, or a `[text]`, that are an error, as unlisted codes are.", "V"
)
FAILEDV: Attribute[OutcomeList | None] = _inherited(
    "failedv", outcome_list, JOB, "Codes, or a `[text]`, after which there is no retry.", "V"
)
MAXRESCHEDULE = _inherited(
    "maxreschedule", whole_number(0), JOB, "Reschedules after which the next one is fatal. 0 is no limit.", "", "100"
)
IDEMPOTENT = _inherited(
    "idempotent", yes_no, JOB, "Yes: safe to repeat when nobody knows whether it finished.", "", "N"
)
OSTR: Attribute[Names | None] = _inherited(
    "ostr", values.names, JOB, "Comma-separated locks. Jobs that share one never overlap, across all plans.", "V"
)
QUEUE = _inherited("queue", values.name, JOB, "The queue whose slots the job uses.", "", "default")
VIRRESOURCE = _inherited("virresource", whole_number(0), JOB, "Slots that the job takes.", "v", "1")
PRIORITY = _inherited("priority", whole_number(-MAX_NUMBER), JOB, "Higher starts first among waiting jobs.", "v", "0")
WORKDIR: Attribute[str | None] = _inherited(
    "workdir", str, HOSTED, "Working directory. By default the plan file's folder, or the login folder on another host."
)
ENV: Attribute[Assignments | None] = _inherited(
    "env", values.environment_entry, JOB, "`NAME=value`. Repeatable, and merged down the tree.", form=CODE
)
SHELL: Attribute[str | None] = _inherited(
    "shell",
    str,
    JOB,
    "The shell for the command, `prevshell` and `nextshell`, such as `bash -o pipefail`. By default /bin/sh.",
)
VERBATIM = _inherited(
    "verbatim",
    yes_no,
    JOB,
    "Yes: the shell gets each command as it is, so a script needs its run bit, and its folder or the `PATH`.",
    "",
    "N",
)
ENVFILE: Attribute[str | None] = _inherited(
    "envfile", str, JOB, "A file on the job's host that its shell sources first, with its variables exported."
)
IMAGE: Attribute[str | None] = _inherited(
    "image", values.image, JOB, "A container image, in which the job's commands run. `none` is the host itself."
)
MOUNT: Attribute[Assignments | None] = _inherited(
    "mount",
    values.mount_entry,
    JOB,
    "`HOST:INSIDE` or `HOST:INSIDE:ro`: a folder for the container. Repeatable, and merged down the tree.",
    form=CODE,
)
MAXLOG: Attribute[int | None] = _inherited(
    "maxlog", values.size, JOB, "A size such as `100M`. A longer log keeps its start and its end."
)
LOGENCODING = _inherited(
    "logencoding", values.log_encoding, JOB, "The encoding in which the job prints, such as `GBK`.", "", "utf-8"
)
MAXMEMORY: Attribute[int | None] = _inherited(
    "maxmemory",
    values.size,
    JOB,
    "A size. When the job's processes hold more resident memory, the attempt is stopped as an error.",
)
PREVSHELL: Attribute[Command | None] = _inherited(
    "prevshell", parse_command, JOB, "A command before each attempt. If it fails, so does the attempt.", "v", "", CODE
)
NEXTSHELL: Attribute[Command | None] = _inherited(
    "nextshell",
    parse_command,
    JOB,
    "A command after each successful attempt. If it fails, so does the attempt.",
    "v",
    "",
    CODE,
)
EXPPARA: Attribute[Command | None] = _inherited(
    "exppara", parse_command, JOB, "Extra text for the command of a site's job type.", "v", "", CODE
)
WARNAFTER: Attribute[float | None] = _inherited(
    "warnafter",
    duration,
    JOB | WATCHES | {Kind.FLOW},
    "A duration. An attempt that lasts longer raises a `late` alert, and goes on.",
)
NOTIFY: Attribute[Names | None] = _inherited(
    "notify", values.names, ANY, "Comma-separated channels for the node's alerts, in place of the plan's.", form=LITERAL
)
NAME: Attribute[str | None] = _own("name", values.name, ANY, "Unique in the plan. Jobs need one.", "V", form=LITERAL)
JOBDESC: Attribute[str | None] = _own("jobdesc", str, ANY, "A description.", "V")
MONITITLE: Attribute[str | None] = _own("monititle", str, ANY, "A title for the monitor.", "V")
PROGNAME: Attribute[str | None] = _own("progname", str, NEEDS_PROGNAME, "The program, file, plan, glob or event.", "V")
PARA: Attribute[Assignments | None] = _own(
    "para",
    values.arguments,
    WITH_PARA,
    "The arguments of a job, or `A=1,B=2` for a `flow` or an `include`.",
    "V",
    form=CODE,
)
LEAN: Attribute[Names | None] = _own(
    "lean", values.names, STEPS, "Comma-separated nodes that must have passed first.", "V", form=LITERAL
)
CONDITION: Attribute[Condition | None] = _own(
    "condition",
    parse_condition,
    ANY,
    "`if(TEST) ACTION [else if …] else ACTION` with `CTL_DOIT`, `CTL_IGN` or `CTL_WAIT`, or a bare TEST: run or skip.",
    "V",
    form=CODE,
)
AUTORUN = _own("autorun", yes_no, ANY, "No: the node is `held` until an operator releases it.", "v", "Y")
APPROVERS: Attribute[Names | None] = _own(
    "approvers",
    values.approvers,
    ANY,
    "Comma-separated names and `@groups`. Nothing starts here or below until one of them approves.",
    form=LITERAL,
)
CYCLECOUNT = _own("cyclecount", whole_number(0), ANY, "Run the node that many times. 0 is no limit.", "v", "1")
CYCLEINTERVAL = _own("cycleinterval", duration, ANY, "Duration between iterations.", "v", "0")
CYCLEBREAK = _own("cyclebreak", parse_expression, ANY, "Stop when this is true after an iteration.", "v", "N", CODE)
SPLITCOUNT: Attribute[int | None] = _own(
    "splitcount",
    whole_number(1, MAX_NODES),
    REPEATABLE,
    "Run as that many parallel copies, `NAME[1]` and up.",
    "v",
    form=SHAPE,
)
ISSPLIT = _own("issplit", yes_no, REPEATABLE, "No turns `splitcount` or `foreach` off.", "v", "Y", SHAPE)
FOREACH: Attribute[Names | None] = _own(
    "foreach",
    values.listed_items,
    REPEATABLE,
    "Run one copy for each comma-separated value, or item of a list: `NAME[orders]` gets `$(item)`.",
    form=SHAPE,
)
ALLOWEMPTY = _own(
    "allowempty",
    yes_no,
    REPEATABLE | {Kind.WAITFOR},
    "Yes: a `foreach` with an empty list succeeds, as does a `waitfor` whose producer is never due in its range.",
    "",
    "N",
)
MAXPARALLEL: Attribute[int | None] = _own(
    "maxparallel",
    whole_number(1),
    GROUPS | REPEATABLE,
    "At most this many jobs and flows below a group, or copies of a node that fans out, at once.",
    form=SHAPE,
)
RUNIF = _own(
    "runif",
    values.run_if,
    STEPS,
    "How its needs must have ended: `all-passed`, `any-passed`, `any-failed` or `always`.",
    "",
    "all-passed",
    LITERAL,
)
NOTBEFORE: Attribute[TimeLimit | None] = _own(
    "notbefore", time_limit, ANY, "A time as for `deadline`, before which the node does not start."
)
ASYNC = _own("async", yes_no, STEPS, "Yes: its serial group starts it and moves on.", "", "N", SHAPE)
RESTARTALL = _own(
    "restartall",
    yes_no,
    frozenset({Kind.PARALLEL}),
    "Yes: when one of its jobs is rescheduled, the others are stopped and all start again.",
    "",
    "N",
)
SETTLE = _own("settle", duration, frozenset({Kind.FILEWATCH}), "How long what matches must not have changed.", "", "10")
FROM: Attribute[str | None] = _own(
    "from",
    values.when,
    frozenset({Kind.WAITFOR}),
    "The first run date or time to wait for. By default the run's date, or its window if it is intraday.",
)
TO: Attribute[str | None] = _own(
    "to", values.when, frozenset({Kind.WAITFOR}), "The last run date or time to wait for, with the same default."
)
DEADLINE: Attribute[TimeLimit | None] = _own(
    "deadline",
    time_limit,
    ANY,
    "`HH:MM`, or a duration since the run was due. Alerts if the node has not passed by then, and is put on record.",
)
UNTIL: Attribute[TimeLimit | None] = _own(
    "until",
    time_limit,
    ANY,
    "A time as for `deadline`. What still waits then, here or below, fails after one try at least.",
)


# The attributes that are repeatable and merged down the tree, each with what tells one entry from another.
ENTRY_KEYS: dict[str, Callable[[str], str]] = {
    "env": lambda entry: entry.partition("=")[0].strip(),
    "mount": values.mount_key,
}
ALIASES = {
    "warningv": "warnningv",
    "cycle": "cyclecount",
    "needs": "lean",
    "locks": "ostr",
    "slots": "virresource",
    "attempts": "maxnum",
    "command": "progname",
}
ALIASES_FOR_JOBS = frozenset({"command"})  # the `progname` of any other node is no command
OUTCOME_LISTS = (SUCCESSV, WARNNINGV, RESCHEDULEV, ERRORV, FAILEDV)  # from best to worst
READ_AFTERWARDS = (IGNOREERR, ERRDELAY, CYCLEBREAK, CYCLEINTERVAL)  # when an attempt or an iteration has ended
LABELS = (JOBDESC, MONITITLE)  # only ever shown
PLACEMENT = (AGENTID, HOSTUSER, QUEUE, VIRRESOURCE)
SECRETS_ALLOWED = ("env", "prevshell", "nextshell", "exppara")  # and a job's own command: none of these is stored

_CALENDAR_ADVICE = (
    "is one of the vendor's calendar attributes, whose syntax is not public; write a condition such as "
    "<condition>dayofweek($(rundate)) in (1, 2, 3, 4, 5)</condition> or <condition>day($(rundate)) == 1</condition>"
)
REFUSED = {
    "period": _CALENDAR_ADVICE,
    "datetype": _CALENDAR_ADVICE,
    "timingplan": "schedules the whole plan, so it belongs on the root; to run one node on some days only, write a "
    "condition such as <condition>dayofweek($(rundate)) == 1</condition>; if this file is a timer, whose jobs each "
    "have a timingplan, `wloadctl import timer FILE --out DIR` makes a plan of each",
}


def kinds_taking(tag: str) -> frozenset[Kind]:
    """Where an attribute may be written, by its name or by an alias."""
    return frozenset({Kind.JOB}) if tag in ALIASES_FOR_JOBS else ATTRIBUTES[ALIASES.get(tag, tag)].on
