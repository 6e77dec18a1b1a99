"""Commands that start runs, wait for them and show them."""

import math
import os
import signal
import time
from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.following import RECONNECT, report, work_and_wait
from wloadctl.cli.morning import morning_report
from wloadctl.cli.options import (
    completing,
    dates_options,
    downstream_option,
    dry_run_option,
    encoding_option,
    folder_option,
    key_option,
    limit_option,
    only_option,
    plan_argument,
    reason_option,
    run_argument,
    strict_option,
    target_argument,
    variables_option,
    when_option,
)
from wloadctl.cli.output import emit, note, note_if_cut, print_notes, wants_json
from wloadctl.cli.root import command
from wloadctl.cli.run_text import changed_file_notes, particulars, run_tree, stands_for
from wloadctl.cli.sending import target_for
from wloadctl.client import Client
from wloadctl.contract.following import HasPassed, Wait
from wloadctl.contract.overview import Overview
from wloadctl.contract.runs import ListRuns, ReadRun, RunJson
from wloadctl.contract.starting import Backfill, PlannedRunJson, Trigger
from wloadctl.contract.states import RunState
from wloadctl.errors import Disconnected, InvalidRequest, Refusal, Unavailable
from wloadctl.times import has_time, took

TIMED_OUT = 4

_replaces_option = click.option(
    "--replaces", metavar="RUN", help="Take over that run's date and place, though this one has other values."
)


@command("run", "run plan.xml", "run nightly --date 2027-01-04 --var REGION=eu", "run plan.xml --local --ignore-errors")
@target_argument
@variables_option
@when_option
@_replaces_option
@only_option
@downstream_option
@click.option("--local", is_flag=True, help="Run every job on this host.")
@click.option("--ignore-errors", is_flag=True, help="Take `ignoreerr` to be Y everywhere.")
@strict_option
@folder_option
@encoding_option
@key_option
def run(
    client: Client,
    target: str,
    variables: dict[str, str],
    date: str | None,
    replaces: str | None,
    only: tuple[str, ...],
    downstream: bool,
    local: bool,
    ignore_errors: bool,
    strict: bool,
    folder: str | None,
    encoding: str | None,
    key: str | None,
) -> int:
    """Run a plan and wait for it.

    The daemon does the work if it is up, and then Ctrl-C only detaches. Otherwise this command does, and Ctrl-C
    cancels.
    """
    target, texts = target_for(client, target, encoding, folder)
    request = Trigger(
        target=target,
        texts=texts,
        variables=variables,
        date=date,
        replaces=replaces,
        only=only,
        downstream=downstream,
        local=local,
        ignore_errors=ignore_errors,
        encoding=encoding,
        environment=dict(os.environ),
        request_key=key,
    )
    return work_and_wait(client, request, strict)


@command("trigger", "trigger nightly", 'wait "$(wloadctl trigger nightly --date 20270104)"')
@plan_argument()
@variables_option
@when_option
@_replaces_option
@only_option
@downstream_option
@reason_option
@key_option
def trigger(
    client: Client,
    plan: str,
    variables: dict[str, str],
    date: str | None,
    replaces: str | None,
    only: tuple[str, ...],
    downstream: bool,
    reason: str,
    key: str | None,
) -> None:
    """Start a run of a loaded plan, and print its number."""
    if "/" in plan:
        raise Refusal(f"trigger takes a loaded plan's name; `wloadctl load {plan}` first, or `wloadctl run {plan}`")
    request = Trigger(
        target=plan,
        variables=variables,
        date=date,
        replaces=replaces,
        only=only,
        downstream=downstream,
        reason=reason,
        request_key=key,
    )
    started = client.daemon().call(request)
    print_notes(started["notes"])
    emit(started, lambda _: [str(started["run"])])


@command(
    "backfill",
    "backfill nightly --from 2027-01-04 --to 2027-01-08 --dry-run",
    "backfill hourly --from 2027-01-04T06:00 --to 2027-01-04T09:00",
)
@plan_argument()
@click.option("--from", "first", metavar="DATE|TIME", required=True, help="The first run date, or due time.")
@click.option("--to", "last", metavar="DATE|TIME", required=True, help="The last.")
@variables_option
@only_option
@downstream_option
@reason_option
@dry_run_option
@key_option
def backfill(
    client: Client,
    plan: str,
    first: str,
    last: str,
    variables: dict[str, str],
    only: tuple[str, ...],
    downstream: bool,
    reason: str,
    dry_run: bool,
    key: str | None,
) -> None:
    """Queue a run for each date on which the plan is due, or between times for each due time, oldest first."""

    def lines(runs: list[RunJson | PlannedRunJson]) -> Iterator[str]:
        for each in runs:
            yield f"run {each['run']} for {stands_for(each)}" if "run" in each else f"would run for {stands_for(each)}"

    request = Backfill(
        plan=plan,
        first=first,
        last=last,
        variables=variables,
        only=only,
        downstream=downstream,
        reason=reason,
        dry_run=dry_run,
        request_key=key,
    )
    queued = client.inspect(request) if dry_run else client.daemon().call(request)
    if queued[0]["intraday"] and not (has_time(first) or has_time(last)):
        print_notes(
            [f"{plan} is due more than once a day, and this is one run a day; give times to run every due time"]
        )
    emit(queued, lines)


@command("wait", "wait nightly", "wait 7 orders rates --timeout 600")
@run_argument()
@click.argument("jobs", metavar="[JOB]...", nargs=-1, shell_complete=completing("nodes"))
@click.option("--timeout", type=click.FloatRange(0, 10**9), metavar="SECONDS", help="Then give up, with exit code 4.")
@strict_option
def wait(client: Client, run: str, jobs: tuple[str, ...], timeout: float | None, strict: bool) -> int:
    """Wait for a run, or for some of its nodes. It outlasts a restart of the daemon."""
    if timeout is not None and math.isnan(timeout):  # which is in every range
        raise InvalidRequest("--timeout is no number; write a number of seconds")
    result = client.query(HasPassed(run=run, jobs=jobs))
    number = result["run"]
    if result["passed"] is None:
        if not client.connect():
            raise Unavailable(
                f"run {number} has not ended, and nobody works on it; `wloadctl daemon start` goes on with it"
            )
        try:
            _wait(client, str(number), jobs, timeout)
        except TimeoutError:
            note(f"run {number} is still going after {timeout:g} s; `wloadctl why {number}` says what it waits for")
            if wants_json():
                emit(client.query(ReadRun(run=str(number))), lambda _: ())
            return TIMED_OUT
    return report(client, number, jobs, strict)


class _TimeIsUp(BaseException):
    """Comes from the alarm. It is no OSError, as TimeoutError is, so that no handler on the way can swallow it."""


def _wait(client: Client, run: str, jobs: tuple[str, ...], timeout: float | None) -> None:
    """Returns when the run or those nodes have ended, or raises TimeoutError."""

    def interrupt(*_: object) -> None:
        raise _TimeIsUp

    signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0 if timeout is None else timeout + 1e-3)
        while not _has_ended(client, run, jobs):
            time.sleep(RECONNECT)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except _TimeIsUp:
        raise TimeoutError from None


def _has_ended(client: Client, run: str, jobs: tuple[str, ...]) -> bool:
    """Waits for as long as a daemon stays, and looks in the store once if there is none."""
    try:
        if connection := client.connect():
            return bool(list(connection.stream(Wait(run=run, jobs=jobs))))
        return client.query(HasPassed(run=run, jobs=jobs))["passed"] is not None
    except Disconnected:
        return False


@command("status", "status", "status nightly", "status nightly@2027-01-04 --verbose")
@run_argument(required=False)
@click.option("--verbose", "-v", is_flag=True, help="Show every node, its outputs, and each attempt's CPU and memory.")
def status(client: Client, run: str | None, verbose: bool) -> None:
    """Print the morning report, or one run."""
    if run is None:
        emit(client.query(Overview()), morning_report)
        return
    found = client.query(ReadRun(run=run, verbose=verbose))
    print_notes(changed_file_notes(found["changed_files"]))
    emit(found, lambda _: run_tree(found, verbose))


@command("runs", "runs", "runs nightly --limit 10", "runs --state failed --from 2027-01-01")
@plan_argument(required=False)
@click.option("--state", type=click.Choice([state.value for state in RunState]), help="Only those in this state.")
@dates_options("run date")
@limit_option(50)
@click.option("--before", type=int, metavar="NUMBER", help="Only earlier runs.")
def runs(
    client: Client,
    plan: str | None,
    state: str | None,
    first: str | None,
    last: str | None,
    limit: int,
    before: int | None,
) -> None:
    """List runs, newest first."""
    found = client.query(
        ListRuns(
            plan=plan, state=RunState(state) if state else None, first=first, last=last, limit=limit, before=before
        )
    )

    def row(run: RunJson) -> list[object]:
        origin = ", ".join(filter(None, (run["trigger"], "partial" if run["partial"] else "", particulars(run))))
        return [
            run["run"],
            run["plan"],
            stands_for(run),
            run["state"],
            text.when(run["started_at"]),
            took(run),
            origin,
        ]

    rows = map(row, found)
    emit(
        found,
        lambda _: text.table(
            ("RUN", "PLAN", "DATE", "STATE", "STARTED", "TOOK", "BY"),
            rows,
            "No such runs." if state or first or last else "No runs yet.",
        ),
    )
    note_if_cut(found, limit, "earlier runs", lambda: f"--before {found[-1]['run']}")
