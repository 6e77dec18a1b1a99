"""Fuzzes one of our parsers. Any result but a value or a Refusal is a fault.

    pip install atheris
    python -m benchmarks.fuzz TARGET -max_total_time=120

Further arguments are libFuzzer's. The corpus, and any input that found a fault, stay in a new folder under $TMPDIR.
Give such an input as an argument to see its fault again.
"""

import json
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import atheris

with atheris.instrument_imports(include=["wloadctl"]):
    from wloadctl import expr, times
    from wloadctl.agents.interface import Ending, Result
    from wloadctl.config.reader import read_config
    from wloadctl.engine.kinds.outputs import given_by
    from wloadctl.errors import Refusal
    from wloadctl.expr import grammar  # noqa: F401, as it is otherwise imported too late to be instrumented
    from wloadctl.home import Home
    from wloadctl.importers import controlm, crontab, dbt, timer
    from wloadctl.importers.draft import Conversion
    from wloadctl.importers.rendering import as_toml, read_back
    from wloadctl.plan.attributes import ATTRIBUTES
    from wloadctl.plan.options import OPTIONS
    from wloadctl.plan.reader import reread_plan
    from wloadctl.plan.setting import Setting, read_setting
    from wloadctl.plan.source import Source
    from wloadctl.plan.tags import TAGS, Kind
    from wloadctl.schedule import Continuous, Timed, parse_schedule

ROOT = Path(__file__).parents[1]
ZONE = ZoneInfo("America/New_York")
NOW = datetime(2027, 3, 14, 1, 30, tzinfo=ZONE)
SCRATCH = tempfile.mkdtemp(prefix="wloadctl-fuzz-")


class Scope:
    def variable(self, name: str) -> str:
        return {"d": "20270131", "n": "-08", "e": "", "z": "0"}.get(name, 'it\'s a "b" $(c)')

    def now(self, resolution: int) -> datetime:
        return NOW

    def duetime(self) -> datetime:
        return NOW

    previous_duetime = duetime

    def output(self, node: str, name: str) -> str | None:
        return next(iter(self.outputs(node, name)), None)

    def outputs(self, node: str, name: str) -> list[str]:
        return {"n": ["1", "-2.5"], "e": []}.get(name, ["a, b", "it's", ""])

    def job(self, name: str) -> expr.JobFacts:
        return expr.JobFacts("warning", 4, "warning", "12")

    def is_working_day(self, day: date, calendar: str | None) -> bool:
        return day.weekday() < 5

    def secret(self, name: str) -> str:
        return "7"

    def attempt(self) -> int:
        return 3


class Files(dict[str, bytes]):
    def __missing__(self, path: str) -> bytes:
        raise Refusal(f"cannot read {path}")


def resolve(setting: Setting[object]) -> object:
    return (chosen := setting.choose(Scope())) and chosen.value


def plan(data: bytes) -> None:
    files = Files({"/plan.xml": data, "/part.xml": b"<serial><begin><name>b</name></begin></serial>"})
    tree = reread_plan(Source("/plan.xml", None, files, {"own": {"command": "own {progname} {exppara}"}}), {})
    _ = (
        tree.open_variables,
        tree.placements,
        tree.unshaped,
        tree.events_sent,
        tree.tree.downstream_once_grown([tree.tree.root]),
    )
    tree.tree.grown(lambda node: ["a"] if len(node.name) < 20 else None)
    for node in list(tree.tree)[:50]:
        for setting in node.effective().values():
            resolve(setting)


def expression(text: str) -> None:
    with suppress(Refusal):
        expr.as_text(expr.parse_expression(text).evaluate(Scope()))
    condition = expr.parse_condition(text)
    condition.explain(Scope())
    condition.decide(Scope())


def command(text: str) -> None:
    with suppress(Refusal):
        expr.parse_template(text).render(Scope())
    parsed = expr.parse_command(text)
    parsed.render(Scope(), {})
    parsed.describe(Scope())
    parsed.first_word(Scope())


def schedule(text: str) -> None:
    parsed, now = parse_schedule(text), NOW.timestamp()
    if not isinstance(parsed, Continuous):
        due = parsed.next_after(now, ZONE, now) if isinstance(parsed, Timed) else parsed.next_after_end(now, ZONE)
        assert due is None or due > now


def value(text: str) -> None:
    """`NAME TEXT`, for an attribute or a plan setting."""
    name, _, text = text.partition(" ")
    if name in OPTIONS:
        OPTIONS[name].parse(text)
    elif name in ATTRIBUTES:
        for kind in (Kind.MODIVARV, Kind.FLOW) if name == "para" else (min(ATTRIBUTES[name].on),):
            with suppress(Refusal):
                resolve(read_setting(name, kind, text, None, 0))


def outputs(data: bytes) -> None:
    given = given_by(Result(Ending.EXITED, 0, outputs=data), "", shows_a_secret=False)
    json.dumps(given.outputs, ensure_ascii=False).encode()


def when(text: str) -> None:
    if isinstance(found := times.parse_when(text, ZONE), float):
        times.when_of(times.rundate_at(found, ZONE), found, ZONE)


def configuration(data: bytes) -> None:
    home = Home(SCRATCH)
    home.config.write_bytes(data)
    read_config(home).site(home)


def importer(convert: Callable[..., Conversion], *options: object) -> Callable[[bytes], None]:
    """Returns a target for which it is also a fault if `load` would refuse what the import made."""

    def target(data: bytes) -> None:
        source = Path(SCRATCH, "source")
        source.write_bytes(data)
        conversion = convert(str(source), *options)
        conversion.all_notes()
        try:
            configuration(as_toml(conversion.tables).encode())
            for draft in conversion.plans:
                read_back(draft, conversion.job_types, str(source))
        except Refusal as problem:
            raise AssertionError("the import made what cannot be loaded") from problem

    return target


def as_text(target: Callable[[str], None]) -> Callable[[bytes], None]:
    return lambda data: target(data.decode(errors="replace"))


def calls() -> list[str]:
    arguments = {"date": "$(d)", "fmt": "'yyyymmdd'", "job": "'a'", "calendar": "'CN'", "s": "$(s)"}
    return [
        f"{name}({', '.join(arguments.get(parameter, '2') for parameter in function.parameters)})"
        for name, function in expr.FUNCTIONS.items()
    ]


def manifest() -> str:
    kinds = ("seed", "model", "snapshot", "test", "unit_test", "operation")
    nodes = {
        kind: {"resource_type": kind, "fqn": ["p", kind], "depends_on": {"nodes": kinds[: min(place, 2)]}}
        for place, kind in enumerate(kinds)
    }
    nodes["model"] |= {"config": {"materialized": "ephemeral"}, "original_file_path": "a/b.sql", "package_name": "p"}
    return json.dumps({"metadata": {"dbt_schema_version": "/manifest/v12", "project_name": "p"}, "nodes": nodes})


def exports() -> list[str]:
    """Returns small Control-M exports, in each of which the first job has some attributes and some children."""
    attributes = [
        'DAYS="D1,-L2,>3" DAYSCAL="C" WEEKDAYS="1,D2W3" DAYS_AND_OR="A" JAN="1" ACTIVE_TILL="20270101"',
        'DATE="0102" CONFCAL="C" SHIFT="Next Day" SHIFTNUM="+01" TIMEFROM="2300" TIMETO="0100" MAXWAIT="2" RETRO="1"',
        'WEEKDAYS="1" CYCLIC="1" INTERVAL="5M" MAXRERUN="2" CYCLIC_TYPE="V" CYCLIC_INTERVAL_SEQUENCE="+6M,+2H"',
        'CYCLIC="1" CYCLIC_TYPE="S" CYCLIC_TIMES_SEQUENCE="0100,0900" NODEID="h" RUN_AS="u" PRIORITY="A1" CONFIRM="1"',
        'TASKTYPE="Job" MEMLIB="l" MEMNAME="m" USE_INSTREAM_JCL="Y" INSTREAM_JCL="#!/bin/sh&#10;x" APPL_TYPE="OS"',
    ]
    children = [
        '<INCOND NAME="x" ODATE="PREV" AND_OR="O" OP="("/><INCOND NAME="y" OP=")"/><INCOND NAME="z" ODATE="-001"/>',
        '<VARIABLE NAME="%%V" VALUE="%%$CALCDATE %%$ODATE -1 %%SUBSTR %%PREV 1 2"/>',
        '<AUTOEDIT EXP="%%PARM1=1 %%PLUS 2"/><AUTOEDIT EXP="%%PRECMD=%%GETENV A"/>',
        '<ON CODE="COMPSTAT GT 4"><DO ACTION="OK"/><DO ACTION="RERUN"/><DOCOND NAME="x" SIGN="+"/></ON>',
        '<ON CODE="*a*"><DO ACTION="SPCYC"/><DO ACTION="NOTOK"/><DOFORCEJOB TABLE_NAME="g" NAME="c"/></ON>',
        '<QUANTITATIVE NAME="q" QUANT="2"/><CONTROL NAME="l" TYPE="S"/><SHOUT WHEN="LATETIME" TIME="0100"/>',
        '<TAG NAME="t" DAYS="1"/><TAG_NAMES NAME="!t"/>',
    ]
    return [
        f'<D><TABLE TABLE_NAME="f" TABLE_USERDAILY="SYSTEM"><JOB JOBNAME="a" CMDLINE="a %%V" {written}>{inside}'
        '<OUTCOND NAME="x" SIGN="+"/></JOB><SUB_TABLE JOBNAME="s"><JOB JOBNAME="b" CMDLINE="b"><INCOND NAME="x"/></JOB>'
        '</SUB_TABLE></TABLE><TABLE TABLE_NAME="g"><JOB JOBNAME="c"><OUTCOND NAME="y" SIGN="+"/></JOB></TABLE></D>'
        for written in attributes
        for inside in children
    ]


def seeds(name: str) -> list[str]:
    match name:
        case "plan":
            small = "<name>a</name><progname>part.xml</progname>"
            return [
                *(re.sub(r"(?s)<!--.*?-->|\n *", "", path.read_text()) for path in (ROOT / "plans").rglob("*.xml")),
                *(f"<serial><{tag}>{small}</{tag}></serial>" for tag in (*TAGS, "own")),
                f"<include>{small}<para>T=$(item)</para><foreach>a,b</foreach></include>",
                *(f"<sh>{small}<{key}>{each.default or 1}</{key}></sh>" for key, each in ATTRIBUTES.items()),
            ]
        case "expression":
            return [*calls(), "if($(n) * 2.5 % $(z) not in (1, '$(e)') or not Y) CTL_DOIT else CTL_WAIT"]
        case "command":
            shell = "$HOME/x '$(s)' \"$(words($(e)))\" `a \\$(s)` $((1$(n))) ${a:-$(s)} $$(case a in a) b;; esac)"
            return [*(f"a $({call})" for call in calls()), shell, "cat <<-E # $(s)\n$(s)\nE\n$'a' ${a[$(n)]}"]
        case "schedule":
            crons = ["30 2 * * 1-5", "*/5 8-18/2 L jan fri#2", "0 0 29 2 5L", "@daily"]
            return [*crons, "230001 d 1", "* m 5", "5.months", "Tuesday|Friday.23.55.00", "01|02.05.**.00.00"]
        case "value":
            return [
                *("successv 0,1-10,16", "failedv [text]", "timeout 1.5m", "until 06:30:01", "hostuser u@h:22"),
                *("para A=$(s),B=2", "para varname=A,varvalue=$(d)", "errdelay backoff(1,60)", "env A=$(s)"),
                *("foreach a,/b", "ostr a,$(e)", "priority $(n)", "async Y", "timezone Europe/Berlin", "catchup all"),
                *("maxlog 1.5G", "shell bash -e", "runif any-failed", "dueif day($(rundate)) nin (1, 2)", "onfile a/*"),
            ]
        case "outputs":
            return ["rows=12\nrows=\r\n\nfile-name=a, b"]
        case "when":
            return ["20270314", "2027-03-14T02:30", "2027-11-07 01:30:00-05:00"]
        case "crontab":
            settings = "SHELL=/bin/bash\nCRON_TZ=UTC\nHOME=/h\nMAILTO=\nA = ' b '\n# Why\n"
            entries = ["1~5 */2 * jan 1-5 u flock l a $(date +\\%F) > log &", "@reboot u a", "0 1 * * * u -n cat%a%b"]
            return [settings + entry for entry in entries]
        case "dbt":
            return [manifest()]
        case "controlm":
            return exports()
        case "timer":
            job = "<name>a</name><progname>$(v)</progname><timingplan>230001 d 1</timingplan><!-- c -->"
            shared = ["<agentid>h</agentid><queue>q</queue>", "<var><name>v</name><value>1</value></var><env>A=1</env>"]
            return [f"<serial>{each}<begin/><{tag}>{job}</{tag}></serial>" for tag in (*TAGS, "own") for each in shared]
    return re.sub(r"(?m)^# .*\n|^#", "", (ROOT / "etc/wloadctl.toml").read_text()).split("\n\n")


TARGETS = {
    "plan": plan,
    "expression": as_text(expression),
    "command": as_text(command),
    "schedule": as_text(schedule),
    "value": as_text(value),
    "outputs": outputs,
    "when": as_text(when),
    "configuration": configuration,
    "crontab": importer(crontab.convert, True, None),
    "dbt": importer(dbt.convert, None),
    "controlm": importer(controlm.convert, "07:00", None),
    "timer": importer(timer.convert, None),
}


def main() -> None:
    if len(sys.argv) < 2 or (name := sys.argv[1]) not in TARGETS:
        sys.exit(f"{__doc__}\nTARGET is one of {', '.join(TARGETS)}.")
    corpus = Path(SCRATCH, "corpus")
    corpus.mkdir()
    for number, seed in enumerate(seeds(name)):
        (corpus / str(number)).write_text(seed)

    def attempt(data: bytes) -> None:
        with suppress(Refusal):
            TARGETS[name](data)

    is_replay = any(not word.startswith("-") for word in sys.argv[2:])
    options = ["-timeout=10", "-len_control=0", f"-artifact_prefix={SCRATCH}/", *sys.argv[2:]]
    atheris.Setup([sys.argv[0], *options, *([] if is_replay else [str(corpus)])], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
