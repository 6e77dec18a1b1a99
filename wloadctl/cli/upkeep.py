"""Commands that look after the installation."""

from collections.abc import Iterator

import click
from click.shell_completion import get_completion_class

from wloadctl.cli.options import key_option
from wloadctl.cli.output import emit
from wloadctl.cli.partitions import held_lines
from wloadctl.cli.root import cli, command
from wloadctl.client import Transport
from wloadctl.client.paths import absolute
from wloadctl.contract.backfill_names import backfill_name
from wloadctl.contract.containers import CheckRuntimes
from wloadctl.contract.daemon import ListAgents, Ping, TryChannels
from wloadctl.contract.plans import ListPlans
from wloadctl.contract.upkeep import Backup, Doctor, FindingJson, Prune, RestoredJson
from wloadctl.errors import Refusal
from wloadctl.wording import counted


@command("doctor", "doctor")
def doctor(transport: Transport) -> int:
    """Look for trouble ahead.

    It checks the configuration, store, disk, agents, container runtimes, secrets, alerts, calendars and plans, and
    names the plans that an upgrade has affected. It exits 1 if something is wrong.
    """

    def lines(findings: list[FindingJson]) -> Iterator[str]:
        for finding in findings:
            for problem in finding["problems"]:
                yield f"{click.style('PROBLEM', fg='red')}  {finding['check']}: {problem}"
            if not finding["problems"]:
                yield f"ok       {finding['check']}"

    findings = _examine(transport)
    emit(findings, lines)
    return int(any(finding["problems"] for finding in findings))


def _examine(transport: Transport) -> list[FindingJson]:
    connection = transport.connect()
    daemon = connection.call(Ping()) if connection and not connection.is_embedded else None
    of_daemon: FindingJson = {"check": "daemon", "problems": []}
    if daemon and daemon["role"] == "daemon" and daemon["trouble"]:
        of_daemon["problems"].append(f"it starts nothing: {daemon['trouble']}")
    if daemon and daemon["heartbeat_problem"]:
        advice = "check [heartbeat] in the configuration, and `wloadctl daemon reload`"
        of_daemon["problems"].append(f"its heartbeat fails: {daemon['heartbeat_problem']}; {advice}")
    try:
        others = transport.query_locally(Doctor())
    except Refusal as problem:
        return [of_daemon, {"check": "configuration", "problems": [str(problem)]}]
    try:
        agents = transport.ask(ListAgents())
        of_agents = [f"{agent['name']} does not answer: {agent['reason']}" for agent in agents if agent["reason"]]
        runtimes = transport.ask(CheckRuntimes())
        of_agents += [
            f"{each['agent']} cannot run containers: {each['problem']}" for each in runtimes if each["problem"]
        ]
        if not daemon and any(plan["schedule"] or plan["onfile"] for plan in transport.query(ListPlans())):
            of_daemon["problems"].append("it is not running, and plans have schedules; `wloadctl daemon start`")
    except Refusal as problem:
        of_agents = [str(problem)]
    return [of_daemon, {"check": "configuration", "problems": []}, *others, {"check": "agents", "problems": of_agents}]


@command("prune", "prune", "prune --days 7")
@click.option("--days", type=int, metavar="N", help="How much to keep. Default: retention_days.")
@key_option
def prune(transport: Transport, days: int | None, key: str | None) -> None:
    """Remove old runs and their logs. It spares active runs, each plan's last, and failures that need a person."""
    result = transport.command(Prune(days=days, request_key=key))
    line = f"removed {counted(result['runs'], 'run')} older than {counted(result['days'], 'day')}"
    emit(result, lambda _: [line])


@command("backup", "backup /srv/backups/wloadctl-$(date +%F).db")
@click.argument("file", type=click.Path())
def backup(transport: Transport, file: str) -> None:
    """Copy the store to a file. It is consistent while jobs run."""
    transport.require_home()
    made = transport.query_locally(Backup(file=absolute(file)))
    emit(made, lambda _: [f"wrote {made['bytes']:,} bytes to {file}"])


@command("restore", "--home /srv/new restore wloadctl-2027-01-04.db")
@click.argument("file", type=click.Path())
def restore(transport: Transport, file: str) -> None:
    """Fill an empty store, SQLite or PostgreSQL, from a backup.

    What was due or under way since the backup may have been done, so it waits for you to say.
    """

    def lines(restored: RestoredJson) -> Iterator[str]:
        yield f"restored {file}"
        yield from held_lines(restored["held"], "held")
        if restored["held"]:
            yield "They may have run since the backup. Choose `wloadctl held run` or `wloadctl held drop`."
        for number in restored["paused"]:
            yield f"Run {number} was under way, and is paused: `wloadctl resume {number}` or `wloadctl cancel {number}`"
        for name in map(backfill_name, restored["paused_backfills"]):
            yield f"{name} was under way, and is paused: `wloadctl resume {name}` or `wloadctl cancel {name}`"

    emit(transport.restore(absolute(file)), lines)


@cli.group()
def notify() -> None:
    """Try the alert channels."""


@command("test", "notify test", "notify test ops", group=notify)
@click.argument("channel", required=False)
@key_option
def notify_test(transport: Transport, channel: str | None, key: str | None) -> int:
    """Send a test message to one channel, or to all. Exits 1 if one fails."""
    results = transport.command(TryChannels(channel=channel, request_key=key))
    emit(results, lambda _: (f"{each['channel']}: {each['problem'] or 'delivered'}" for each in results))
    return int(any(each["problem"] for each in results))


@command("completion", "completion bash > ~/.local/share/bash-completion/completions/wloadctl", prints=False)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(transport: Transport, shell: str) -> None:
    """Print a shell script that completes commands, plans, runs and jobs."""
    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(cli, {}, "wloadctl", "_WLOADCTL_COMPLETE").source())
