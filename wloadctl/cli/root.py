"""The `wloadctl` group, and what its commands share: options, argument types, printing and errors."""

import errno
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, TextIO

import click
from click.shell_completion import CompletionItem

from wloadctl.cli.client import Client
from wloadctl.errors import Refusal, Unavailable
from wloadctl.home import Home

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]

SECTIONS = {
    "Write plans": ("check", "show", "eval", "next", "simulate"),
    "Run them": ("run", "daemon", "load", "unload", "trigger", "wait", "backfill", "disable", "enable", "var", "event"),
    "See what is going on": (
        "status",
        "why",
        "logs",
        "runs",
        "plans",
        "fires",
        "forecast",
        "queues",
        "agents",
        "audit",
    ),
    "Mend a run": ("resume", "rerun", "pass", "skip", "hold", "release", "kill", "pause", "cancel"),
}


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[option.name or ""] = value


def _places(function: Function) -> Function:
    """These may stand before the command or after it."""
    for flag, metavar, words in (
        ("--config", "FILE", "The configuration. Default: wloadctl.toml in the home."),
        ("--home", "DIR", "The folder with all state. Default: $WLOADCTL_HOME, else ~/.local/state/wloadctl."),
    ):
        function = click.option(flag, metavar=metavar, expose_value=False, callback=_remember, help=words)(function)
    return function


def _client(context: click.Context) -> Client:
    return Client(Home(context.meta.get("home"), context.meta.get("config")))


class _Root(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        listed = {name for names in SECTIONS.values() for name in names}
        for title, names in {**SECTIONS, "Look after it": sorted(self.commands.keys() - listed)}.items():
            with formatter.section(title):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(70)) for name in names])


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@_places
@click.version_option(package_name="wloadctl")
def cli() -> None:
    """Runs nightly ETL from XML plans, unattended.

    \b
      wloadctl run plan.xml                        try a plan; no daemon is needed
      wloadctl daemon start
      wloadctl load plan.xml --schedule '30 2 * * *'
      wloadctl status                              the morning report

    RUN is a run's number, PLAN@DATE, or a plan's name for its latest run. Exit codes: 0 done, 1 the run did not
    pass, 2 bad input or request, 3 no daemon (or one already), 4 `wait` timed out.
    """


def command(name: str, *examples: str, group: click.Group = cli, prints: bool = True) -> Decorator:
    """The function gets a Client first, and returns its exit code, or None for 0."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def invoke(**arguments: Any) -> None:
            context = click.get_current_context()
            context.meta["json"] = arguments.pop("json", False)
            client = _client(context)
            try:
                code = function(client, **arguments)
            except Refusal as problem:
                note(shortened(str(problem)))
                code = problem.exit_code
            except KeyboardInterrupt:
                code = 130
            finally:
                client.close()
            context.exit(code or 0)

        epilog = "\b\nExamples:\n" + "\n".join(f"  wloadctl {example}" for example in examples)
        made = group.command(name, epilog=epilog)(invoke)
        if prints:
            click.option("--json", is_flag=True, help="Print the result as one JSON value.")(made)
        return _places(made)

    return decorate


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def emit(result: Any, lines: Callable[[Any], Iterable[str]]) -> None:
    """Prints a command's result."""
    with printing():
        if wants_json():
            json.dump(result, sys.stdout)
            print(flush=True)
        else:
            for line in lines(result):
                click.echo(line.encode(errors="replace").decode())


class Unprinted(Unavailable):
    pass


@contextmanager
def printing() -> Iterator[None]:
    """A reader or a terminal that has gone away is no error. A full disk is."""
    try:
        yield
    except OSError as error:
        _abandon(sys.stdout)
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise Unprinted(f"the command did its work, but cannot print the result: {error.strerror}") from None


def note(text: str) -> None:
    """NodeRecord and errors. A terminal that has gone away stops nothing."""
    try:
        click.echo(text, err=True)
    except OSError:
        _abandon(sys.stderr)


def _abandon(stream: TextIO) -> None:
    """Or Python would try to write what is left as it exits, and change the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def shortened(text: str) -> str:
    """Paths at the start of a line are made relative, if they lie below this folder."""
    with suppress(FileNotFoundError):
        return "\n".join(line.removeprefix(f"{os.getcwd()}/") for line in text.split("\n"))
    return text


def target_of(text: str) -> str:
    """FILE|PLAN, as operations take it: a file by its absolute path, a plan by its name."""
    return os.path.abspath(text) if os.path.isfile(text) or "/" in text or text.lower().endswith(".xml") else text


def _pairs(context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    for value in values:
        if value.find("=") < 1:
            raise click.BadParameter(f"{value!r} has no = after a name; write {option.metavar}")
    return {name: text for name, _, text in (value.partition("=") for value in values)}


def pairs_option(flag: str, name: str, metavar: str, words: str) -> Decorator:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=_pairs, help=f"{words} Repeatable.")


def completing(*kinds: str) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem]]:
    def complete(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
        whose = {key: context.params.get(key) for key in ("run", "plan")} if "nodes" in kinds else {}
        try:
            known = _client(context).ask("names", **whose)
        except Refusal:
            return []
        found = [CompletionItem(name) for kind in kinds for name in known.get(kind, ()) if name.startswith(begun)]
        return found or ([CompletionItem(begun, type="file")] if "files" in kinds else [])

    return complete


def plan_argument(required: bool = True) -> Decorator:
    return click.argument("plan", required=required, shell_complete=completing("plans"))


def run_argument(required: bool = True) -> Decorator:
    return click.argument("run", required=required, shell_complete=completing("plans", "runs"))


def node_argument(required: bool = True) -> Decorator:
    return click.argument("node", required=required, shell_complete=completing("nodes"))


def limit_option(default: int) -> Decorator:
    return click.option("--limit", type=click.IntRange(1, 10**9), default=default, show_default=True, help="How many.")


target_argument = click.argument("target", metavar="FILE|PLAN", shell_complete=completing("plans", "files"))
variables_option = pairs_option("--var", "variables", "NAME=VALUE", "Give a variable a value.")
date_option = click.option("--date", metavar="DATE", help="The run date, as 2027-01-04 or 20270104. Default: today.")
encoding_option = click.option("--encoding", metavar="NAME", help="As GBK. It overrides what a file declares.")
reason_option = click.option("--reason", default="", metavar="TEXT", help="Why, for the audit trail.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would run, and change nothing.")
strict_option = click.option("--strict", is_flag=True, help="Exit 1 for a `warning` too.")
