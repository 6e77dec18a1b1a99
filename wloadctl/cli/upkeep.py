"""Commands that look after the installation."""

import os
from collections.abc import Iterator

import click
from click.shell_completion import get_completion_class

from wloadctl.cli import text
from wloadctl.cli.client import Client
from wloadctl.cli.root import cli, command, emit
from wloadctl.cli.text import Json
from wloadctl.errors import Refusal


@command("doctor", "doctor")
def doctor(client: Client) -> int:
    """Look for trouble ahead.

    It checks the configuration, store, disk, agents, alerts, calendars and plans, and exits 1 if something is wrong.
    """

    def lines(checks: list[Json]) -> Iterator[str]:
        for check in checks:
            for problem in check["problems"] or [None]:
                yield (
                    f"{click.style('PROBLEM', fg='red')}  {check['check']}: {problem}"
                    if problem
                    else f"ok       {check['check']}"
                )

    link = client.connect()
    state = link.call("ping") if link and link.role != "stand-in" else None
    trouble = state["trouble"] if state and state["role"] == "daemon" else None
    checks = [{"check": "daemon", "problems": [f"it starts nothing: {trouble}"] if trouble else []}]
    try:
        checks += [{"check": "configuration", "problems": []}, *client.compute("doctor")]
    except Refusal as problem:
        checks.append({"check": "configuration", "problems": [str(problem)]})
    else:
        try:
            silent = [f"{a['name']} does not answer: {a['reason']}" for a in client.tell("agents") if a["reason"]]
            if not state and any(plan["schedule"] for plan in client.ask("plans")):
                checks[0]["problems"] = ["it is not running, and plans have schedules; `wloadctl daemon start`"]
        except Refusal as problem:
            silent = [str(problem)]
        checks.append({"check": "agents", "problems": silent})
    emit(checks, lines)
    return int(any(check["problems"] for check in checks))


@command("prune", "prune", "prune --days 7")
@click.option("--days", type=click.IntRange(0, 100_000), help="How much to keep. Default: retention_days.")
def prune(client: Client, days: int | None) -> None:
    """Remove old runs and their logs. Active runs, and each plan's last, are spared."""
    result = client.tell("prune", days=days)
    emit(
        result,
        lambda _: [f"removed {text.count(result['runs'], 'run')} older than {text.count(result['days'], 'day')}"],
    )


@command("backup", "backup /srv/backups/wloadctl-$(date +%F).db")
@click.argument("file", type=click.Path())
def backup(client: Client, file: str) -> None:
    """Copy the store to a file. It is consistent while jobs run."""
    emit(
        client.compute("backup", file=os.path.abspath(file)), lambda made: [f"wrote {made['bytes']:,} bytes to {file}"]
    )


@command("restore", "--home /srv/new restore wloadctl-2027-01-04.db")
@click.argument("file", type=click.Path())
def restore(client: Client, file: str) -> None:
    """Fill an empty store, SQLite or PostgreSQL, from a backup."""
    advice = "due times since the backup will be caught up when the daemon starts; see `wloadctl plans` first"
    emit(client.tell("restore", file=os.path.abspath(file)), lambda _: [f"restored {file}; {advice}"])


@cli.group()
def notify() -> None:
    """Try the alert channels."""


@command("test", "notify test", "notify test ops", group=notify)
@click.argument("channel", required=False)
def notify_test(client: Client, channel: str | None) -> int:
    """Send a test message to one channel, or to all. Exits 1 if one fails."""
    results = client.tell("test_channels", channel=channel)
    emit(results, lambda _: (f"{each['channel']}: {each['problem'] or 'delivered'}" for each in results))
    return int(any(each["problem"] for each in results))


@command("completion", "completion bash > ~/.local/share/bash-completion/completions/wloadctl", prints=False)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(client: Client, shell: str) -> None:
    """Print a shell script that completes commands, plans, runs and jobs."""
    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(cli, {}, "wloadctl", "_WLOADCTL_COMPLETE").source())
