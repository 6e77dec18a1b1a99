"""Commands about plans."""

import os
from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.client import Client
from wloadctl.cli.root import (
    cli,
    command,
    completing,
    date_option,
    emit,
    encoding_option,
    limit_option,
    node_argument,
    note,
    plan_argument,
    reason_option,
    shortened,
    target_argument,
    target_of,
    variables_option,
)
from wloadctl.cli.text import Json

files_argument = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path())
timezone_option = click.option("--timezone", metavar="ZONE", help="An IANA name. Default: the configuration's.")


def _print_notes(results: list[Json]) -> None:
    for result in results:
        for line in result["notes"]:
            note(f"note: {shortened(line)}")


@command("check", "check plans/*.xml")
@files_argument
@encoding_option
def check(client: Client, files: list[str], encoding: str | None) -> None:
    """Validate plan files."""
    results = client.compute("check", files=list(map(os.path.abspath, files)), encoding=encoding)
    _print_notes(results)
    emit(results, lambda _: (shortened(f"{each['file']}: ok, {text.count(each['jobs'], 'job')}") for each in results))


@command("show", "show plan.xml", "show nightly --defaults")
@target_argument
@click.option("--defaults", is_flag=True, help="Print default values too.")
@encoding_option
def show(client: Client, target: str, defaults: bool, encoding: str | None) -> None:
    """Print a plan's tree, with each value and where it came from."""

    def lines(plan: Json) -> Iterator[str]:
        depth, groups = text.depths(plan["nodes"]), {node["parent"] for node in plan["nodes"]}
        for node in plan["nodes"]:
            indent = "  " * depth[node["name"]]
            yield f"{indent}{node['type']} {click.style(node['name'], bold=True)}  (line {node['line']})"
            for name, setting in node["attributes"].items():
                is_own = setting["from"] == node["name"]
                if is_own or (node["name"] not in groups and (defaults or setting["from"])):
                    origin = "" if is_own else f"  (from {setting['from']})" if setting["from"] else "  (default)"
                    yield f"{indent}    {name} = {text.plain(setting['value'])}{click.style(origin, dim=True)}"

    emit(client.compute("show", target=target_of(target), encoding=encoding), lines)


@command(
    "eval",
    'eval "dayofweek() in (0, 6)" --at 2027-01-09T02:00',
    "eval 'addday($(D), \"yyyymmdd\", -1)' --var D=20270301",
)
@click.argument("expression")
@variables_option
@click.option("--at", metavar="TIME", help="Pretend that it is this time.")
@timezone_option
def evaluate(client: Client, **arguments: object) -> None:
    """Print the value of an expression."""
    result = client.compute("evaluate", **arguments)
    emit(result["value"], lambda _: [result["text"]])


@command("next", "next '30 2 * * 1-5' --timezone Europe/Berlin", "next '230001 d 1' --from 2027-01-04T12:00 --count 3")
@click.argument("schedule")
@click.option("--from", "start", metavar="TIME", help="Default: now.")
@timezone_option
@click.option("--count", type=click.IntRange(1, 100_000), default=5, show_default=True, help="How many.")
def next_times(client: Client, **arguments: object) -> None:
    """Print the coming due times of a schedule."""
    emit(client.compute("due_times", **arguments), iter)


def _schedule_of(plan: Json) -> str:
    if plan["disabled"]:
        return "disabled" + (f" up to and including {plan['disabled_until']}" if plan["disabled_until"] else "")
    return text.due(plan["next_due_at"]) or ("after its run" if plan["schedule"] else "")


@command("load", "load plans/*.xml", "load etl.xml --name nightly --schedule '30 2 * * *'")
@files_argument
@click.option("--name", help="In place of the plan's own.")
@click.option(
    "--schedule", multiple=True, help="In place of the plan's own, until replaced. Repeatable; '' takes it back."
)
@encoding_option
def load(client: Client, files: list[str], name: str | None, schedule: list[str], encoding: str | None) -> None:
    """Store a version of each plan."""

    def lines(plans: list[Json]) -> Iterator[str]:
        for plan in plans:
            due = f"; next due: {_schedule_of(plan)}" if _schedule_of(plan) else ""
            yield f"{plan['plan']}: version {plan['version']}{'' if plan['new_version'] else ', unchanged'}{due}"

    link = client.connect_or_stand_in()
    paths = list(map(os.path.abspath, files))
    results = link.call("load", files=paths, name=name, schedule=list(schedule) or None, encoding=encoding)
    _print_notes(results)
    if link.role == "stand-in" and any(plan["schedule"] for plan in results):
        note("note: schedules need the daemon; start it with `wloadctl daemon start`")
    emit(results, lines)


@command("unload", "unload nightly")
@plan_argument()
def unload(client: Client, plan: str) -> None:
    """Take a plan out. Its history and stored variables stay, and its runs go on."""
    result = client.tell("unload", plan=plan)
    emit(result, lambda _: [f"{plan} is unloaded", *(f"run {number} goes on" for number in result["active_runs"])])


@command("plans", "plans")
def plans(client: Client) -> None:
    """List the loaded plans, and when each is due."""

    def row(plan: Json) -> list[object]:
        last = plan["last_run"] or {"run": "", "state": ""}
        remarks = [shortened(f"{path} has changed since it was loaded") for path in plan["changed_files"]]
        remarks += [f"{node} is disabled" for node in plan["disabled_nodes"]]
        schedule = "; ".join(plan["schedule"])
        return [
            plan["plan"],
            plan["version"],
            schedule,
            _schedule_of(plan),
            last["run"],
            last["state"],
            "; ".join(remarks),
        ]

    header = ("PLAN", "VERSION", "SCHEDULE", "NEXT DUE", "LAST RUN", "STATE", "")
    emit(client.ask("plans"), lambda found: text.table(header, map(row, found), "No plan is loaded."))


@command("fires", "fires nightly")
@plan_argument()
@limit_option(1000)
@click.option("--before", metavar="TIME", help="Only earlier due times.")
def fires(client: Client, **arguments: object) -> None:
    """List a plan's due times, and what became of each."""
    found = client.ask("fires", **arguments)
    rows = ((each["due_at"], each["result"], each["run"], each["reason"]) for each in found)
    emit(found, lambda _: text.table(("DUE", "RESULT", "RUN", "REASON"), rows, "It has not been due yet."))


@command("disable", "disable nightly --until 2027-01-06", "disable nightly rates --reason 'the feed is down'")
@plan_argument()
@node_argument(required=False)
@click.option("--until", metavar="DATE", help="The last run date to leave out.")
@reason_option
def disable(client: Client, plan: str, node: str | None, until: str | None, reason: str) -> None:
    """Turn a plan's schedule off, or skip a node in future runs."""
    result = client.tell("set_disabled", plan=plan, disabled=True, node=node, until=until, reason=reason)
    emit(result, lambda _: [f"{node or plan} is disabled" + (f" up to and including {until}" if until else "")])


@command("enable", "enable nightly", "enable nightly rates")
@plan_argument()
@node_argument(required=False)
@reason_option
def enable(client: Client, plan: str, node: str | None, reason: str) -> None:
    """Undo `disable`. Nothing from the past is started."""
    result = client.tell("set_disabled", plan=plan, disabled=False, node=node, reason=reason)
    emit(result, lambda _: [f"{node or plan} is enabled"])


@cli.group()
def var() -> None:
    """Read and change a plan's stored variables, or a run's own."""


def _variable_command(name: str, words: tuple[str, ...], summary: str, *examples: str) -> None:
    @click.argument("given", metavar=" ".join(("[PLAN]", *words)), nargs=-1, shell_complete=completing("plans"))
    @click.option("--run", metavar="RUN", shell_complete=completing("plans", "runs"), help="In place of PLAN.")
    def handle(client: Client, given: tuple[str, ...], run: str | None, reason: str = "") -> None:
        keys = (*(["plan"] if run is None else []), *map(str.lower, words))
        if len(given) != len(keys):
            raise click.UsageError(f"give {' '.join(('PLAN', *words))}, or --run RUN in place of PLAN")
        arguments = {"run": run, **dict(zip(keys, given, strict=True))}
        if name == "get":
            emit(client.ask("variables", **arguments)[arguments["name"]], lambda value: [value])
        elif name == "list":
            emit(client.ask("variables", **arguments), lambda found: (f"{k}={text.plain(v)}" for k, v in found.items()))
        else:
            emit(client.tell("set_variable", **{"value": None, "reason": reason, **arguments}), lambda _: ())

    handle.__doc__ = summary
    command(name, *examples, group=var)(reason_option(handle) if name in ("set", "unset") else handle)


_variable_command("set", ("NAME", "VALUE"), "Set a variable.", "var set nightly REGION eu", "var set --run 7 LENIENT Y")
_variable_command("get", ("NAME",), "Print a variable's value.", "var get nightly day")
_variable_command("list", (), "List the variables.", "var list nightly", "var list --run 7")
_variable_command("unset", ("NAME",), "Remove a variable, so that its default holds again.", "var unset nightly REGION")


@cli.group()
def event() -> None:
    """Send the events that `recvevent` nodes wait for."""


@command("send", "event send ledger_closed --date 2027-01-04", group=event)
@click.argument("name")
@date_option
def send(client: Client, name: str, date: str | None) -> None:
    """Record an event for a run date."""
    emit(client.tell("send_event", name=name, date=date), lambda sent: [f"sent {name} for {sent['rundate']}"])
