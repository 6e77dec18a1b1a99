"""Commands that start runs, wait for them and show them."""

import math
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from wloadctl.cli import text
from wloadctl.cli.client import Client, Disconnected
from wloadctl.cli.following import RECONNECT, print_notes, report, work_and_wait
from wloadctl.cli.morning import morning_report
from wloadctl.cli.root import (
    command,
    completing,
    date_option,
    dry_run_option,
    emit,
    encoding_option,
    limit_option,
    note,
    plan_argument,
    printing,
    reason_option,
    run_argument,
    strict_option,
    target_argument,
    target_of,
    variables_option,
    wants_json,
)
from wloadctl.cli.text import Json
from wloadctl.errors import Refusal, Unavailable

TIMED_OUT = 4
FOLLOW_PAUSE = 0.1


@command("run", "run plan.xml", "run nightly --date 2027-01-04 --var REGION=eu", "run plan.xml --local --ignore-errors")
@target_argument
@variables_option
@date_option
@click.option("--local", is_flag=True, help="Run every job on this host.")
@click.option("--ignore-errors", is_flag=True, help="Take `ignoreerr` to be Y everywhere.")
@strict_option
@encoding_option
def run(client: Client, target: str, strict: bool, **arguments: object) -> int:
    """Run a plan and wait for it.

    The daemon does the work if it is up, and then Ctrl-C only detaches. Otherwise this command does, and Ctrl-C
    cancels.
    """
    return work_and_wait(client, "trigger", strict, target=target_of(target), **arguments)


@command("trigger", "trigger nightly", 'wait "$(wloadctl trigger nightly --date 20270104)"')
@plan_argument()
@variables_option
@date_option
@reason_option
def trigger(client: Client, plan: str, **arguments: object) -> None:
    """Start a run of a loaded plan, and print its number."""
    if "/" in plan:
        raise Refusal(f"trigger takes a loaded plan's name; `wloadctl load {plan}` first, or `wloadctl run {plan}`")
    print_notes(started := client.daemon().call("trigger", target=plan, **arguments))
    emit(started, lambda run: [str(run["run"])])


@command("backfill", "backfill nightly --from 2027-01-04 --to 2027-01-08 --dry-run")
@plan_argument()
@click.option("--from", "first", metavar="DATE", required=True, help="The first run date.")
@click.option("--to", "last", metavar="DATE", required=True, help="The last.")
@variables_option
@reason_option
@dry_run_option
def backfill(client: Client, dry_run: bool, **arguments: object) -> None:
    """Queue a run for each date on which the plan is due, oldest first."""
    link = client.connect_or_stand_in() if dry_run else client.daemon()
    runs = link.call("backfill", dry_run=dry_run, **arguments)
    emit(runs, lambda _: (f"{'would run' if dry_run else 'run ' + str(r['run'])} for {r['rundate']}" for r in runs))


@command("wait", "wait nightly", "wait 7 orders rates --timeout 600")
@run_argument()
@click.argument("jobs", metavar="[JOB]...", nargs=-1, shell_complete=completing("nodes"))
@click.option("--timeout", type=click.FloatRange(0, 10**9), metavar="SECONDS", help="Then give up, with exit code 4.")
@strict_option
def wait(client: Client, run: str, jobs: tuple[str, ...], timeout: float | None, strict: bool) -> int:
    """Wait for a run, or for some of its nodes. It outlasts a restart of the daemon."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    if timeout is not None and math.isnan(timeout):  # which is in every range
        raise click.BadParameter("write a number of seconds", param_hint="--timeout")
    result = client.ask("awaited", run=run, jobs=list(jobs))
    number = result["run"]
    if result["passed"] is None and not client.connect():
        raise Unavailable(
            f"run {number} has not ended, and nobody works on it; `wloadctl daemon start` goes on with it"
        )
    signal.signal(signal.SIGALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0 if timeout is None or result["passed"] is not None else timeout + 1e-3)
        while result["passed"] is None:
            try:
                if link := client.connect():
                    result, *_ = link.stream("wait", run=str(number), jobs=list(jobs))
                    continue
                result = client.ask("awaited", run=str(number), jobs=list(jobs))
            except Disconnected:
                pass
            time.sleep(RECONNECT)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except TimeoutError:
        note(f"run {number} is still going after {timeout:g} s; `wloadctl why {number}` says what it waits for")
        emit(client.ask("status", run=str(number)) if wants_json() else None, lambda _: ())
        return TIMED_OUT
    return report(client, number, list(jobs), strict)


@command("status", "status", "status nightly", "status nightly@2027-01-04 --verbose")
@run_argument(required=False)
@click.option("--verbose", "-v", is_flag=True, help="Show every node and every attempt.")
def status(client: Client, run: str | None, verbose: bool) -> None:
    """Print the morning report, or one run."""
    if run is None:
        emit(client.ask("overview"), morning_report)
    else:
        print_notes(found := client.ask("status", run=run, verbose=verbose))
        emit(found, lambda _: text.run_tree(found, verbose))


@command("runs", "runs", "runs nightly --limit 10")
@plan_argument(required=False)
@limit_option(50)
@click.option("--before", type=click.IntRange(1, 2**31 - 1), metavar="NUMBER", help="Only earlier runs.")
def runs(client: Client, **arguments: object) -> None:
    """List runs, newest first."""
    found = client.ask("runs", **arguments)
    rows = (
        (r["run"], r["plan"], r["rundate"], r["state"], text.when(r["started_at"]), text.took(r), r["trigger"])
        for r in found
    )
    emit(found, lambda _: text.table(("RUN", "PLAN", "DATE", "STATE", "STARTED", "TOOK", "BY"), rows, "No runs yet."))


@command("logs", "logs nightly orders --tail 50", "logs 7 orders --follow")
@run_argument()
@click.argument("job", shell_complete=completing("nodes"))
@click.option("--attempt", type=click.IntRange(1, 2**31 - 1), help="Default: the last.")
@click.option("--tail", type=click.IntRange(0, 10**9), metavar="N", help="Only the last N lines.")
@click.option("--follow", "-f", is_flag=True, help="Go on until the job has ended, through its retries.")
def logs(client: Client, run: str, job: str, attempt: int | None, tail: int | None, follow: bool) -> None:
    """Print a job's standard output and error, with secrets masked."""
    found = client.ask("log", run=run, job=job, attempt=attempt)
    if not found["path"] and not follow:
        note(f"{job} has not started: it is {found['state']}")
    pieces = _output(client, found, tail, follow, to_last_attempt=attempt is None)
    if wants_json():
        output = b"".join(pieces).decode(errors="replace")
        emit({key: found[key] for key in ("run", "job", "attempt")} | {"output": output}, lambda _: ())
        return
    with printing():
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()


def _output(client: Client, found: Json, tail: int | None, follow: bool, to_last_attempt: bool) -> Iterator[bytes]:
    from wloadctl.logs import Log
    from wloadctl.secrets import all_secrets

    def look(attempt: int | None) -> Any:
        return client.ask("log", run=str(found["run"]), job=found["job"], attempt=attempt)

    offset = None
    while True:
        if found["path"]:
            log = Log(Path(found["path"]), all_secrets(client.home.secrets))
            if offset is None:
                offset = 0 if tail is None else log.start_of_tail(tail)
            while (read := log.read(offset, growing=found["growing"]))[1] > offset:
                piece, offset = read
                yield piece
        if not follow or (not found["growing"] and not to_last_attempt):
            return
        time.sleep(FOLLOW_PAUSE)
        if found["growing"]:
            found = look(found["attempt"])
        elif (latest := look(None))["attempt"] != found["attempt"]:
            found, offset = look((found["attempt"] or 0) + 1), 0
            note(f"-- attempt {found['attempt']}")
        elif latest["job_ended"]:
            return
