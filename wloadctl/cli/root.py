"""The `wloadctl` group, and what makes a function one of its commands."""

from collections.abc import Callable
from contextlib import closing
from functools import wraps
from importlib import import_module
from typing import Any

import click

from wloadctl.cli.output import print_refusal
from wloadctl.client import Transport
from wloadctl.client.places import transports_to
from wloadctl.contract.actions import REPAIRS
from wloadctl.errors import InvalidRequest, Refusal

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]

# The commands as `--help` lists them, each after the module that has it. A module is imported only when it is needed.
SECTIONS = {
    "Write plans": {"language": "check show eval next", "simulations": "simulate", "importing": "import"},
    "Deploy them": {"deploying": "load versions diff rollback", "plans": "unload"},
    "Run them": {
        "runs": "run trigger wait",
        "backfills": "backfill",
        "daemon": "daemon",
        "plans": "disable enable",
        "variables": "var",
        "events": "event",
    },
    "See what is going on": {
        "runs": "status",
        "diagnostics": "why queues agents",
        "logs": "logs",
        "plans": "plans fires",
        "partitions": "partitions",
        "backfills": "backfills",
        "graph": "graph",
        "simulations": "forecast",
    },
    "Ask about the past": {"runs": "runs", "past": "jobs grep", "deadlines": "deadlines", "diagnostics": "audit"},
    "Mend a run": {"repairs": " ".join([*REPAIRS, "repair"])},
    "Look after it": {
        "maintenance": "maintenance",
        "partitions": "held",
        "upkeep": "doctor prune backup restore notify completion",
    },
    "Sign in, and let others in": {"login": "login logout whoami", "web": "web token"},
}
_MODULES = {name: module for each in SECTIONS.values() for module, names in each.items() for name in names.split()}


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[option.name or ""] = value


def _places(function: Function) -> Function:
    """Adds the options that say where the daemon is. They may stand before the command or after it."""
    for flag, metavar, words in (
        (
            "--token-file",
            "FILE",
            "The token for --url. Default: $WLOADCTL_TOKEN_FILE, $WLOADCTL_TOKEN, or your `login`.",
        ),
        ("--url", "URL", "The address of a daemon on another machine. Default: $WLOADCTL_URL."),
        ("--config", "FILE", "The configuration. Default: wloadctl.toml in the home."),
        ("--home", "DIR", "The folder with all state. Default: $WLOADCTL_HOME, else ~/.local/state/wloadctl."),
    ):
        function = click.option(flag, metavar=metavar, expose_value=False, callback=_remember, help=words)(function)
    return function


def transport_of(context: click.Context) -> Transport:
    """Returns the transport for the place that the options name."""
    return transports_to(*(context.meta.get(name) for name in ("home", "config", "url", "token_file")))()


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """Imports every command, and lists them."""
        for module in _MODULES.values():
            import_module(f"wloadctl.cli.{module}")
        return super().list_commands(ctx)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _MODULES:
            import_module(f"wloadctl.cli.{_MODULES[cmd_name]}")
        else:
            self.list_commands(ctx)  # so that click can suggest one
        return super().get_command(ctx, cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.list_commands(ctx)
        for title, section in SECTIONS.items():
            with formatter.section(title):
                names = " ".join(section.values()).split()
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

    RUN is a run's number, PLAN@DATE, PLAN@TIME, or a plan's name for its latest run. `status`, `why`, `wait`,
    `pause`, `resume`, `cancel` and `ack` also take backfill:N. Exit codes: 0 done, 1 the run did not pass, 2 bad input
    or request, 3 no daemon (or one already), 4 `wait` timed out.
    """


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Reads the arguments. With --json, a mistake in them is told as any other refusal is."""
        ctx.meta["json"] = "--json" in args
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as mistake:
            if not ctx.meta["json"]:
                raise
            print_refusal(InvalidRequest(mistake.format_message()))
            ctx.exit(InvalidRequest.exit_code)


def command(name: str, *examples: str, group: click.Group = cli, prints: bool = True) -> Decorator:
    """Makes a command of a function, which gets a Transport first, and returns its exit code or None for 0."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def invoke(**arguments: Any) -> None:
            context = click.get_current_context()
            context.meta["json"] = arguments.pop("json", False)
            try:
                with closing(transport_of(context)) as transport:
                    context.meta["transport"] = transport
                    code = function(transport, **arguments)
            except Refusal as problem:
                print_refusal(problem)
                code = problem.exit_code
            except KeyboardInterrupt:
                code = 130
            context.exit(code or 0)

        epilog = "\b\nExamples:\n" + "\n".join(f"  wloadctl {example}" for example in examples)
        made = group.command(name, cls=_Command, epilog=epilog)(invoke)
        if prints:
            click.option("--json", is_flag=True, help="Print the result as one JSON value.")(made)
        return _places(made)

    return decorate
