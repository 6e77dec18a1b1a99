"""Commands that start runs, wait for them and show them."""

import math
import os
from typing import Any

import click

from wloadctl.cli import backfills, text
from wloadctl.cli.following import report, work_and_wait
from wloadctl.cli.morning import morning_report
from wloadctl.cli.options import (
    completing,
    dates_options,
    downstream_option,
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
from wloadctl.cli.waiting import TIMED_OUT, wait_until
from wloadctl.client import Transport
from wloadctl.client.paths import target_of
from wloadctl.client.sending import with_files
from wloadctl.contract.backfill_names import backfill_name, backfill_number
from wloadctl.contract.following import HasPassed, Wait
from wloadctl.contract.overview import Overview
from wloadctl.contract.runs import ListRuns, ReadRun, RunJson
from wloadctl.contract.starting import Trigger
from wloadctl.contract.states import RunState
from wloadctl.errors import InvalidRequest, Refusal
from wloadctl.times import took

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
    transport: Transport,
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
    request = Trigger(
        target=target_of(target),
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
    return work_and_wait(transport, with_files(transport, request, folder), strict)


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
    transport: Transport,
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
    started = transport.daemon().call(request)
    print_notes(started["notes"])
    emit(started, lambda _: [str(started["run"])])


@command("wait", "wait nightly", "wait 7 orders rates --timeout 600")
@run_argument()
@click.argument("jobs", metavar="[JOB]...", nargs=-1, shell_complete=completing("nodes"))
@click.option("--timeout", type=click.FloatRange(0, 10**9), metavar="SECONDS", help="Then give up, with exit code 4.")
@strict_option
def wait(transport: Transport, run: str, jobs: tuple[str, ...], timeout: float | None, strict: bool) -> int:
    """Wait for a run, for some of its nodes, or for a backfill. It outlasts a restart of the daemon."""
    if timeout is not None and math.isnan(timeout):  # which is in every range
        raise InvalidRequest("--timeout is no number; write a number of seconds")
    if (backfill := backfill_number(run)) and not jobs:
        return backfills.wait_for(transport, backfill, timeout, strict)
    result = transport.query(HasPassed(run=run, jobs=jobs))
    number = result["run"]
    if result["passed"] is None:
        transport.require_worker(f"run {number}")
        if not wait_until(lambda: _has_ended(transport, str(number), jobs), timeout):
            note(f"run {number} is still going after {timeout:g} s; `wloadctl why {number}` says what it waits for")
            if wants_json():
                emit(transport.query(ReadRun(run=str(number))), lambda _: ())
            return TIMED_OUT
    return report(transport, number, jobs, strict)


def _has_ended(transport: Transport, run: str, jobs: tuple[str, ...]) -> bool:
    """Waits for as long as a daemon stays, and looks in the store once if there is none."""
    if connection := transport.connect():
        return bool(list(connection.stream(Wait(run=run, jobs=jobs))))
    return transport.query(HasPassed(run=run, jobs=jobs))["passed"] is not None


@command("status", "status", "status nightly", "status nightly@2027-01-04 --verbose")
@run_argument(required=False)
@click.option("--verbose", "-v", is_flag=True, help="Show every node, its outputs, and each attempt's CPU and memory.")
def status(transport: Transport, run: str | None, verbose: bool) -> None:
    """Print the morning report, or one run or backfill."""
    if run is None:
        emit(transport.query(Overview()), morning_report)
        return
    if backfill := backfill_number(run):
        backfills.show_status(transport, backfill)
        return
    found = transport.query(ReadRun(run=run, verbose=verbose))
    print_notes(changed_file_notes(found["changed_files"]))
    emit(found, lambda _: run_tree(found, verbose))


@command("runs", "runs", "runs nightly --limit 10", "runs --state failed --from 2027-01-01")
@plan_argument(required=False)
@click.option("--state", type=click.Choice([state.value for state in RunState]), help="Only those in this state.")
@click.option("--backfill", type=int, metavar="NUMBER", help="Only those of this backfill.")
@click.option("--recovered", is_flag=True, help="Only those that have passed, although something in them has failed.")
@click.option("--stale", is_flag=True, help="Only those that are stale, outdated or in doubt, and need a person.")
@dates_options("run date")
@limit_option(50)
@click.option("--before", type=int, metavar="NUMBER", help="Only earlier runs.")
def runs(transport: Transport, state: str | None, limit: int, **filters: Any) -> None:
    """List runs, newest first."""
    found = transport.query(ListRuns(state=RunState(state) if state else None, limit=limit, **filters))

    def row(run: RunJson) -> list[object]:
        by = backfill_name(run["backfill"]) if run["backfill"] and run["trigger"] == "backfill" else run["trigger"]
        origin = ", ".join(
            filter(None, (by, "partial" * run["partial"], "recovered" * run["recovered"], particulars(run)))
        )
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
            "No such runs."
            if state or any(value for key, value in filters.items() if key != "plan")
            else "No runs yet.",
        ),
    )
    note_if_cut(found, limit, "earlier runs", lambda: f"--before {found[-1]['run']}")
