"""Commands that try out plans, expressions and schedules."""

from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.options import encoding_option, files_argument, target_argument, variables_option
from wloadctl.cli.output import emit, print_notes
from wloadctl.cli.root import command
from wloadctl.client import Transport
from wloadctl.client.paths import shortened, target_of
from wloadctl.client.sending import with_files
from wloadctl.contract.language import Check, DueTimes, Evaluate, Show, TreeJson
from wloadctl.errors import Refusal
from wloadctl.wording import counted

timezone_option = click.option("--timezone", metavar="ZONE", help="An IANA name. Default: the configuration's.")


@command("check", "check plans/", "check plans/*.xml --strict")
@files_argument
@click.option("--strict", is_flag=True, help="Exit 1 if there is a note.")
@encoding_option
def check(transport: Transport, files: list[str], strict: bool, encoding: str | None) -> int:
    """Validate plan files, or the plans in a folder."""
    results = transport.ask(with_files(transport, Check(files=files, encoding=encoding, keep_going=True)))
    good = [each for each in results if "notes" in each]
    print_notes(notes := [line for result in good for line in result["notes"]])
    if good:
        emit(good, lambda _: (shortened(f"{each['file']}: ok, {counted(each['jobs'], 'job')}") for each in good))
    if problems := [each["problem"] for each in results if "problem" in each]:
        raise Refusal("\n".join(problems))
    return int(strict and bool(notes))


@command("show", "show plan.xml", "show nightly --defaults", "show nightly --version 3 --source")
@target_argument
@click.option("--defaults", is_flag=True, help="Print default values too.")
@click.option("--version", type=int, metavar="N", help="Of a loaded plan. Default: the present one.")
@click.option("--source", is_flag=True, help="Print its text, and that of the files which it includes.")
@encoding_option
def show(
    transport: Transport, target: str, defaults: bool, version: int | None, source: bool, encoding: str | None
) -> None:
    """Print a plan's tree, with each value and where it came from."""

    def texts(plan: TreeJson) -> Iterator[str]:
        for path, content in (plan["source"] or {}).items():
            if path != plan["file"]:
                yield f"\n<!-- {text.plain(path)} -->"
            yield content.removesuffix("\n")

    def lines(plan: TreeJson) -> Iterator[str]:
        depth, groups = text.depths(plan["nodes"]), {node["parent"] for node in plan["nodes"]}
        for node in plan["nodes"]:
            indent = "  " * depth[node["name"]]
            yield f"{indent}{node['type']} {click.style(node['name'], bold=True)}  (line {node['line']})"
            for name, setting in node["attributes"].items():
                is_own = setting["from"] == node["name"]
                if is_own or (node["name"] not in groups and (defaults or setting["from"])):
                    origin = "" if is_own else f"  (from {setting['from']})" if setting["from"] else "  (default)"
                    yield f"{indent}    {name} = {text.plain(setting['value'])}{click.style(origin, dim=True)}"

    request = Show(target=target_of(target), encoding=encoding, version=version, source=source)
    emit(transport.ask(with_files(transport, request)), texts if source else lines)


@command(
    "eval",
    'eval "dayofweek() in (0, 6)" --at 2027-01-09T02:00',
    "eval 'addday($(D), \"yyyymmdd\", -1)' --var D=20270301",
)
@click.argument("expression")
@variables_option
@click.option("--at", metavar="TIME", help="Pretend that it is this time.")
@timezone_option
def evaluate(
    transport: Transport, expression: str, variables: dict[str, str], at: str | None, timezone: str | None
) -> None:
    """Print the value of an expression."""
    result = transport.ask(Evaluate(expression=expression, variables=variables, at=at, timezone=timezone))
    emit(result["value"], lambda _: [result["text"]])


@command("next", "next '30 2 * * 1-5' --timezone Europe/Berlin", "next '230001 d 1' --from 2027-01-04T12:00 --count 3")
@click.argument("schedule")
@click.option("--from", "start", metavar="TIME", help="Default: now.")
@timezone_option
@click.option("--count", type=int, metavar="N", default=5, show_default=True, help="How many.")
def next_times(transport: Transport, schedule: str, start: str | None, timezone: str | None, count: int) -> None:
    """Print the coming due times of a schedule."""
    emit(transport.ask(DueTimes(schedule=schedule, start=start, timezone=timezone, count=count)), iter)
