"""Commands that start, stop and ask after the daemon."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click

from wloadctl.cli import text
from wloadctl.cli.options import key_option
from wloadctl.cli.output import emit
from wloadctl.cli.root import cli, command
from wloadctl.client import Connection, Transport
from wloadctl.contract.daemon import DaemonJson, Ping, Reload, Stop
from wloadctl.errors import NoDaemon, Refusal, Unavailable
from wloadctl.wording import counted


@cli.group()
def daemon() -> None:
    """Start and stop the daemon."""


def _lines(state: DaemonJson) -> Iterator[str]:
    what = "standing by" if state["role"] == "standby" else "draining" if state["draining"] else "running"
    yield f"The daemon is {what}, as process {state['pid']}, since {text.when(state['started_at'])}, in {state['home']}"
    yield f"{counted(state['active_runs'], 'active run')}, {counted(state['running_jobs'], 'running job')}"
    if state["trouble"]:
        yield f"It starts nothing: {state['trouble']}"
    if state["heartbeat_problem"]:
        yield f"Its heartbeat fails: {state['heartbeat_problem']}"


def _running(transport: Transport) -> Connection:
    try:
        return transport.daemon()
    except NoDaemon:
        raise NoDaemon(
            f"the daemon is not running in {transport.home.path}; `wloadctl daemon start` starts it"
        ) from None


@command("run", "daemon run", group=daemon, prints=False)
@click.option("--quiet", is_flag=True, help="Log to the home's daemon.log only, and not to standard error too.")
def run(transport: Transport, quiet: bool) -> None:
    """Be the daemon, in the foreground. SIGTERM stops it, and SIGHUP reloads the configuration."""
    from wloadctl.cli.serve import serve

    serve(transport, quiet)


@command("start", "daemon start", group=daemon)
def start(transport: Transport) -> None:
    """Start the daemon in the background, and return when it is ready."""
    import subprocess

    home = transport.home
    home.create()
    if (running := transport.connect_locally()) and not running.is_embedded:
        running.require_same_release()  # here, since the child's refusal comes back without its code
        running.close()
    config = ["--config", home.named_config] if home.named_config else []
    arguments = [sys.executable, "-P", "-m", "wloadctl", "--home", str(home.path), *config, "daemon", "run", "--quiet"]
    with open(home.path / "daemon.out", "a+") as output:
        offset = output.tell()
        process = subprocess.Popen(
            arguments, cwd="/", stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        while process.poll() is None:
            if (connection := transport.connect()) and connection.pid == process.pid:
                emit(connection.call(Ping()), _lines)
                return
            time.sleep(0.02)
        output.seek(offset)
        problem = output.read().strip() or f"the daemon ended at once; see {home.log}"
    raise Refusal(problem) if process.returncode == Refusal.exit_code else Unavailable(problem)


def _birth_of(pid: int) -> bytes | None:
    """Returns when a live process began, which tells it from a later one with its number, or None if it has ended."""
    try:
        state, *others = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    threads, began = others[16], others[18]
    return None if state == b"Z" and threads == b"1" else began


@command("stop", "daemon stop", "daemon stop --drain", group=daemon)
@click.option("--drain", is_flag=True, help="Start nothing new, and first wait for the running jobs.")
def stop(transport: Transport, drain: bool) -> None:
    """Stop the daemon. Jobs go on, and the next daemon picks them up."""
    connection = _running(transport)
    birth = _birth_of(connection.pid)
    connection.call(Stop(drain=drain))
    while birth and _birth_of(connection.pid) == birth:
        time.sleep(0.02)
    emit({"pid": connection.pid, "stopped": True}, lambda _: ["The daemon has stopped."])


@command("status", "daemon status", group=daemon)
def status(transport: Transport) -> None:
    """Say whether the daemon is running. Exits 3 if it is not."""
    emit(_running(transport).call(Ping()), _lines)


@command("reload", "daemon reload", group=daemon)
@key_option
def reload(transport: Transport, key: str | None) -> None:
    """Read the configuration again, as SIGHUP does. If the new one is bad, the old one is kept."""
    _running(transport).call(Reload(request_key=key))
    emit({"reloaded": True}, lambda _: ["The configuration is reloaded."])
