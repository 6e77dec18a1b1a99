"""Commands that mend a run."""

from collections.abc import Iterator
from typing import Any

import click

from wloadctl.cli import text
from wloadctl.cli.client import Client
from wloadctl.cli.following import print_notes, work_and_wait
from wloadctl.cli.root import (
    Decorator,
    command,
    dry_run_option,
    emit,
    node_argument,
    reason_option,
    run_argument,
    strict_option,
)
from wloadctl.cli.text import Json
from wloadctl.errors import NoDaemon


def _repair(client: Client, action: str, dry_run: bool, **arguments: Any) -> None:
    def lines(run: Json) -> Iterator[str]:
        if run["node"]:
            node = run["node"]
            hold = ", and is held from now on" if action == "hold" and node["state"] != "held" else ""
            yield f"{node['name']} is {text.state(node['state'])}{hold}{text.because(node) if action == 'pass' else ''}"
        is_winding_down = action == "cancel" and not run["ended_at"]
        yield f"Run {run['run']} is being cancelled" if is_winding_down else text.headline(run)

    result = client.tell("repair", action=action, dry_run=dry_run, **arguments)
    print_notes(result)
    emit(result, text.preview if dry_run else lines)


@command("resume", "resume nightly", "resume 7 --latest-plan --dry-run")
@run_argument()
@click.option(
    "--latest-plan", is_flag=True, help="Go on with the plan as now loaded (or its file), matching nodes by name."
)
@click.option("--force", is_flag=True, help="With --latest-plan: even if a job that passed has vanished.")
@click.option("--detach", is_flag=True, help="Do not wait. Needs the daemon.")
@reason_option
@dry_run_option
@strict_option
def resume(client: Client, detach: bool, dry_run: bool, strict: bool, **arguments: Any) -> int | None:
    """Continue a failed, cancelled or paused run, keeping what passed."""
    if arguments["force"] and not arguments["latest_plan"]:
        raise click.UsageError("--force goes with --latest-plan")
    if detach or dry_run:
        _repair(client, "resume", dry_run, **arguments)
        return None
    return work_and_wait(client, "repair", strict, action="resume", **arguments)


@command("cancel", "cancel 7 --reason 'wrong date'")
@run_argument()
@click.option("--force", is_flag=True, help="Give up jobs that are stopping or unreachable. They may still be running.")
@reason_option
@dry_run_option
def cancel(client: Client, dry_run: bool, **arguments: Any) -> None:
    """Stop a run's jobs and end it. `finally` groups still run; a second cancel stops those too."""
    try:
        _repair(client, "cancel", dry_run, **arguments)
    except NoDaemon:
        work_and_wait(client, "repair", False, action="cancel", **arguments)


def _simple(action: str, summary: str, example: str, *options: Decorator) -> None:
    def handle(client: Client, **arguments: Any) -> None:
        _repair(client, action, **arguments)

    handle.__doc__ = summary
    function: Any = handle
    for option in reversed((run_argument(), *options, reason_option, dry_run_option)):
        function = option(function)
    command(action, f"{action} {example}")(function)


def _flag(name: str, words: str) -> Decorator:
    return click.option(name, is_flag=True, help=words)


_node = node_argument()
_simple(
    "rerun",
    "Run a node again.",
    "7 aggregate --downstream",
    _node,
    _flag("--downstream", "And all that depends on it."),
)
_simple("pass", "Count a node as passed, so that its run goes on.", "7 rates --reason 'loaded by hand'", _node)
_simple("skip", "Leave out a node that has not started.", "7 report --reason 'not needed today'", _node)
_simple("hold", "Keep a node, or all in a group, from starting.", "7 publish", _node)
_simple(
    "release",
    "Let a held node start. With no NODE, let a run start despite `afterprevious`.",
    "7 publish",
    node_argument(required=False),
    _flag("--force", "With no NODE: despite `maxruns` too."),
)
_simple(
    "kill",
    "Stop a node and fail it, with no retry.",
    "7 orders --reason 'it hangs'",
    _node,
    _flag("--force", "Give up a job that is stopping or unreachable. It may still be running."),
)
_simple("pause", "Start nothing more in a run until it is resumed. Running jobs go on.", "7")
