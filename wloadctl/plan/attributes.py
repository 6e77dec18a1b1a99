"""The one table of attributes. It drives parsing, inheritance, `show`, the XSD and the reference page."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from wloadctl.expr import parse_condition, parse_expression
from wloadctl.plan import values
from wloadctl.plan.limits import MAX_NODES
from wloadctl.plan.tags import GROUPS, HANDLERS, NEEDS_PROGNAME, WATCHES, Kind
from wloadctl.plan.values import MAX_NUMBER, duration, outcome_list, time_limit, whole_number, yes_no


class Form(Enum):
    """When `$(…)` in the text is resolved."""

    VALUE = auto()  # each time the attribute is used; the result is then parsed
    SHAPE = auto()  # once, when the run starts, because it decides what the tree looks like
    CODE = auto()  # by the parsed value itself: an expression, a command, or assignments
    LITERAL = auto()  # never


@dataclass(frozen=True)
class Attribute:
    name: str
    parse: Callable[[str], Any]
    on: frozenset[Kind]
    help: str
    origin: str = ""  # as for a tag
    default: str = ""
    form: Form = Form.VALUE
    inherited: bool = False


def _inherited(
    name: str,
    parse: Callable[[str], Any],
    on: frozenset[Kind],
    help: str,
    origin: str = "",
    default: str = "",
    form: Form = Form.VALUE,
) -> Attribute:
    return Attribute(name, parse, on | GROUPS, help, origin, default, form, inherited=True)


ANY = frozenset(Kind)
JOB = frozenset({Kind.JOB})
HOSTED = JOB | {Kind.FILEWATCH}
STEPS = ANY - HANDLERS  # the turn of a handler is its try's to decide
WITH_PARA = JOB | {Kind.MODIVARV, Kind.FLOW}
CODE, SHAPE, LITERAL = Form.CODE, Form.SHAPE, Form.LITERAL

# fmt: off
_TABLE = [
    _inherited("maxnum", whole_number(0), JOB | WATCHES,
               "Attempts in total: 1 is no retry, 0 is until it succeeds.", "V", "1"),
    _inherited("errdelay", duration, JOB | WATCHES,
               "Duration between attempts, or `backoff(first, most)`.", "V", "30"),
    _inherited("ignoreerr", parse_expression, ANY,
               "Yes/no or an expression, asked when the last attempt has failed. True: the node ends `warning`.",
               "V", "N", CODE),
    _inherited("agentid", values.name, HOSTED, "The agent or pool that runs the job.", "V", "local"),
    _inherited("hostuser", values.host_user, HOSTED,
               "`[user@]host[:port]`: run there over SSH. The nearer of `agentid` and `hostuser` wins.", "v"),
    _inherited("timeout", duration, JOB | WATCHES, "Duration for one attempt or wait. 0 is none.", "V"),
    _inherited("killgrace", duration, JOB, "Duration between SIGTERM and SIGKILL.", "", "10"),
    _inherited("successv", outcome_list, JOB, "Exit codes that are a success, or a `[text]` that it needs.", "V", "0"),
    _inherited("warnningv", outcome_list, JOB, "Codes, or a `[text]`, that end the job `warning`.", "V"),
    _inherited("reschedulev", outcome_list, JOB, "Codes, or a `[text]`, for an attempt that `maxnum` does not count."),
    _inherited("errorv", outcome_list, JOB, "Codes, or a `[text]`, that are an error, as unlisted codes are.", "V"),
    _inherited("failedv", outcome_list, JOB, "Codes, or a `[text]`, after which there is no retry.", "V"),
    _inherited("maxreschedule", whole_number(0), JOB,
               "Reschedules after which the next one is fatal. 0 is no limit.", "", "100"),
    _inherited("idempotent", yes_no, JOB, "Yes: safe to repeat when nobody knows whether it finished.", "", "N"),
    _inherited("ostr", values.names, JOB,
               "Comma-separated locks. Jobs that share one never overlap, across all plans.", "V"),
    _inherited("queue", values.name, JOB, "The queue whose slots the job uses.", "", "default"),
    _inherited("virresource", whole_number(0), JOB, "Slots that the job takes.", "v", "1"),
    _inherited("priority", whole_number(-MAX_NUMBER), JOB, "Higher starts first among waiting jobs.", "v", "0"),
    _inherited("workdir", str, HOSTED,
               "Working directory. By default the plan file's folder, or the login folder on another host."),
    _inherited("env", values.environment_entry, JOB, "`NAME=value`. Repeatable, and merged down the tree.", form=CODE),
    _inherited("prevshell", str, JOB,
               "A command before each attempt. If it fails, so does the attempt.", "v", "", CODE),
    _inherited("nextshell", str, JOB,
               "A command after each successful attempt. If it fails, so does the attempt.", "v", "", CODE),
    _inherited("exppara", str, JOB, "Extra text for the command of a site's job type.", "v", "", CODE),
    Attribute("name", values.name, ANY, "Unique in the plan. Jobs need one.", "V", form=LITERAL),
    Attribute("jobdesc", str, ANY, "A description.", "V"),
    Attribute("monititle", str, ANY, "A title for the monitor.", "V"),
    Attribute("progname", str, NEEDS_PROGNAME, "The program, file, plan, glob or event.", "V"),
    Attribute("para", str, WITH_PARA, "The arguments.", "V", form=CODE),
    Attribute("lean", values.names, STEPS, "Comma-separated nodes that must have passed first.", "V", form=LITERAL),
    Attribute("condition", parse_condition, ANY,
              "`if(TEST) ACTION else ACTION` with `CTL_DOIT`, `CTL_IGN` or `CTL_WAIT`, or a bare TEST: run or skip.",
              "V", form=CODE),
    Attribute("autorun", yes_no, ANY, "No: the node is `held` until an operator releases it.", "v", "Y"),
    Attribute("cyclecount", whole_number(0), ANY, "Run the node that many times. 0 is no limit.", "v", "1"),
    Attribute("cycleinterval", duration, ANY, "Duration between passes.", "v", "0"),
    Attribute("cyclebreak", parse_expression, ANY, "Stop when this is true after a pass.", "v", "N", CODE),
    Attribute("splitcount", whole_number(1, MAX_NODES), JOB,
              "Run as that many parallel shards, `NAME[1]` and up.", "v", form=SHAPE),
    Attribute("issplit", yes_no, JOB, "No turns `splitcount` or `foreach` off.", "v", "Y", SHAPE),
    Attribute("foreach", values.shard_items, JOB,
              "Run one shard for each comma-separated value: `NAME[orders]` gets `$(item)`.", form=SHAPE),
    Attribute("maxparallel", whole_number(1), GROUPS | JOB,
              "At most this many jobs below a group, or shards of a job, at once.", form=SHAPE),
    Attribute("async", yes_no, STEPS, "Yes: its serial group starts it and moves on.", "", "N", SHAPE),
    Attribute("restartall", yes_no, frozenset({Kind.PARALLEL}),
              "Yes: when one of its jobs is rescheduled, the others are stopped and all start again.", "", "N"),
    Attribute("settle", duration, frozenset({Kind.FILEWATCH}), "How long the file must not have changed.", "", "0"),
    Attribute("deadline", time_limit, ANY,
              "`HH:MM`, or a duration since the run was due. Alerts if the node has not passed by then."),
    Attribute("until", time_limit, ANY,
              "A time as for `deadline`. What still waits then, here or below, fails after one try at least."),
]
# fmt: on

ATTRIBUTES = {attribute.name: attribute for attribute in _TABLE}
ALIASES = {"warningv": "warnningv", "cycle": "cyclecount"}
OUTCOME_LISTS = ("successv", "warnningv", "reschedulev", "errorv", "failedv")  # from best to worst
SECRETS_ALLOWED = ("env", "prevshell", "nextshell", "exppara")  # and a job's own command: none of these is stored

_CALENDAR_ADVICE = (
    "is one of the vendor's calendar attributes, whose syntax is not public; write a condition such as "
    "<condition>dayofweek($(rundate)) in (1, 2, 3, 4, 5)</condition> or <condition>day($(rundate)) == 1</condition>"
)
REFUSED = {
    "period": _CALENDAR_ADVICE,
    "datetype": _CALENDAR_ADVICE,
    "timingplan": "schedules the whole plan, so it belongs on the root; to run one node on some days only, write a "
    "condition such as <condition>dayofweek($(rundate)) == 1</condition>",
}
