"""Commands that start, stop and ask after the daemon."""

import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import click

from wloadctl.cli import text
from wloadctl.cli.client import Client, Link
from wloadctl.cli.root import cli, command, emit, note
from wloadctl.cli.text import Json
from wloadctl.errors import Unavailable


@cli.group()
def daemon() -> None:
    """Start and stop the daemon."""


def _lines(state: Json) -> Iterator[str]:
    what = "standing by" if state["role"] == "standby" else "draining" if state["draining"] else "running"
    yield f"The daemon is {what}, as process {state['pid']}, since {text.when(state['started_at'])}, in {state['home']}"
    yield f"{text.count(state['active_runs'], 'active run')}, {text.count(state['running_jobs'], 'running job')}"
    if state["trouble"]:
        yield f"It starts nothing: {state['trouble']}"


def _running(client: Client) -> Link:
    try:
        return client.daemon()
    except Unavailable:
        raise Unavailable(
            f"the daemon is not running in {client.home.path}; `wloadctl daemon start` starts it"
        ) from None


@command("run", "daemon run", group=daemon, prints=False)
@click.option("--quiet", is_flag=True, help="Log to the home's daemon.log only, and not to standard error too.")
def run(client: Client, quiet: bool) -> None:
    """Be the daemon, in the foreground. SIGTERM stops it, and SIGHUP reloads the configuration."""
    from wloadctl.cli.serve import serve

    serve(client, quiet)


@command("start", "daemon start", group=daemon)
def start(client: Client) -> int | None:
    """Start the daemon in the background, and return when it is ready."""
    import subprocess

    home = client.home
    home.create()
    config = ["--config", home.named_config] if home.named_config else []
    arguments = [sys.executable, "-P", "-m", "wloadctl", "--home", str(home.path), *config, "daemon", "run", "--quiet"]
    with open(home.path / "daemon.out", "a+") as output:
        offset = output.tell()
        process = subprocess.Popen(
            arguments, cwd="/", stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        while process.poll() is None:
            if (link := client.connect()) and link.pid == process.pid:
                emit(link.call("ping"), _lines)
                return None
            time.sleep(0.02)
        output.seek(offset)
        note(output.read().strip() or f"the daemon ended at once; see {home.log}")
    return process.returncode if process.returncode in (2, 3) else 3


@command("stop", "daemon stop", "daemon stop --drain", group=daemon)
@click.option("--drain", is_flag=True, help="Start nothing new, and first wait for the running jobs.")
def stop(client: Client, drain: bool) -> None:
    """Stop the daemon. Jobs go on, and the next daemon picks them up."""
    link = _running(client)
    with suppress(ProcessLookupError):
        process = os.pidfd_open(link.pid)
        link.call("stop", drain=drain)
        select.select([process], [], [])
    emit({"pid": link.pid, "stopped": True}, lambda _: ["The daemon has stopped."])


@command("status", "daemon status", group=daemon)
def status(client: Client) -> None:
    """Say whether the daemon is running. Exits 3 if it is not."""
    emit(_running(client).call("ping"), _lines)


@command("reload", "daemon reload", group=daemon)
def reload(client: Client) -> None:
    """Read the configuration again, as SIGHUP does. If the new one is bad, the old one is kept."""
    _running(client).call("reload")
    emit({"reloaded": True}, lambda _: ["The configuration is reloaded."])
