"""Commands that make and list backfills, and what the commands about runs do when they are given one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import click

from wloadctl.cli import text
from wloadctl.cli.options import (
    counts_as_passed,
    downstream_option,
    dry_run_option,
    key_option,
    limit_option,
    only_option,
    plan_argument,
    reason_option,
    variables_option,
)
from wloadctl.cli.output import Unprinted, emit, note, note_if_cut, print_notes
from wloadctl.cli.root import command
from wloadctl.cli.run_text import backfill_headline, headline, particulars, stands_for, would_make_stale
from wloadctl.cli.waiting import INTERRUPTED, TIMED_OUT, wait_until
from wloadctl.client import Transport
from wloadctl.contract.actions import REPAIRS, Verb
from wloadctl.contract.backfill_names import backfill_name
from wloadctl.contract.backfills import (
    Backfill,
    ListBackfills,
    ListedBackfillJson,
    PlannedRunJson,
    QueuedRunJson,
    ReadBackfill,
    SteerBackfill,
    SteeredJson,
    WaitForBackfill,
    WholeBackfillJson,
)
from wloadctl.times import epoch, format_duration
from wloadctl.wording import counted, some_of

_MOST_NAMED = 10


@command(
    "backfill",
    "backfill nightly --from 2026-01-01 --to 2026-03-31 --missing --parallel 4 --dry-run",
    "backfill hourly --from 2026-03-02T06:00 --to 2026-03-02T09:00 --across-plans",
)
@plan_argument()
@click.option("--from", "first", metavar="DATE|TIME", required=True, help="The first run date, or due time.")
@click.option("--to", "last", metavar="DATE|TIME", required=True, help="The last.")
@click.option("--missing", is_flag=True, help="Take only the partitions that have not passed, or are stale.")
@click.option("--across-plans", is_flag=True, help="Also redo all that was built on them, each once and in order.")
@click.option("--parallel", type=int, metavar="N", help="Give it N places of its own, beside the plan's maxruns.")
@click.option("--newest-first", is_flag=True, help="Begin with the last date.")
@click.option("--max-failures", type=int, metavar="N", help="Have it pause itself when N of its runs have failed.")
@variables_option
@only_option
@downstream_option
@reason_option
@dry_run_option
@key_option
def backfill(transport: Transport, key: str | None, **fields: Any) -> None:
    """Run every due time of a range again or at last, as one backfill that yields to all other runs."""
    request = Backfill(request_key=key, **fields)
    made = transport.ask(request) if request.dry_run else transport.daemon().call(request)
    repeats = sum(each["repeats"] for each in made if each["plan"] == request.plan)
    if repeats and not request.missing:
        verb = "would repeat" if request.dry_run else "repeats"
        print_notes(
            [f"it {verb} {counted(repeats, 'partition')} of {request.plan} that had passed; --missing does not"]
        )
    if not made:
        print_notes(["each of those partitions has passed, or has a run under way, so no backfill is needed"])
    elif all(each["plan"] != request.plan for each in made):
        print_notes([f"each run of {request.plan} is called by a flow of one of these, which does it again"])
    emit(made, lambda _: _made_lines(made, request.plan))


def _made_lines(made: Sequence[QueuedRunJson | PlannedRunJson], plan: str) -> Iterator[str]:
    for each in made:
        which = f"{stands_for(each)} ({particulars(each)})" if each["parameters"] else stands_for(each)
        of_plan = f" of {each['plan']}" * (each["plan"] != plan)
        yield f"run {each['run']}{of_plan} for {which}" if "run" in each else f"would run{of_plan[3:]} for {which}"
    yield from would_make_stale(stale for each in made if "run" not in each for stale in each["would_make_stale"])
    sizes = ", ".join(f"{counted(n, 'run')} of {name}" for name, n in Counter(each["plan"] for each in made).items())
    for first in made[:1]:
        if "run" in first:
            name = backfill_name(first["backfill"] or 0)
            yield f"{name} has {sizes}; `wloadctl status {name}` shows how far it is"
        else:
            yield f"{sizes}; {_expected_time([each['expected_end'] for each in made])}"


def _expected_time(ends: Sequence[str | None]) -> str:
    if not (known := [end for end in ends if end]):
        return "there is no telling how long: they have not run before, or would wait for a person or another plan"
    if len(known) < len(ends):
        return f"there is no telling how long: {len(ends) - len(known):,} would wait for a person or another plan"
    last = max(known, key=epoch)
    return (
        f"expected to take {format_duration(max(epoch(last) - datetime.now().timestamp(), 0))}, until {text.when(last)}"
    )


@command("backfills", "backfills", "backfills nightly --limit 5")
@plan_argument(required=False)
@limit_option(50)
@click.option("--before", type=int, metavar="NUMBER", help="Only earlier backfills.")
def backfills(transport: Transport, plan: str | None, limit: int, before: int | None) -> None:
    """List backfills, newest first."""

    def row(each: ListedBackfillJson) -> list[object]:
        span = backfill_name(each["backfill"]), each["plan"], each["first"], each["last"]
        end = text.when(each["ended_at"]) or (each["expected_end"] and f"{text.when(each['expected_end'])} (expected)")
        return [*span, each["state"], click.unstyle(text.state_counts(each["counts"])), end]

    found = transport.query(ListBackfills(plan=plan, limit=limit, before=before))
    header = "BACKFILL", "PLAN", "FROM", "TO", "STATE", "RUNS", "END"
    emit(found, lambda _: text.table(header, map(row, found), "No backfills yet."))
    note_if_cut(found, limit, "earlier backfills", lambda: f"--before {found[-1]['backfill']}")


def _whole_lines(found: WholeBackfillJson) -> Iterator[str]:
    yield backfill_headline(found)
    yield from (f"  {headline(run)}" for run in found["notable"])
    if found["more_notable"]:
        yield f"  and {counted(found['more_notable'], 'more run')}"
    yield f"`wloadctl runs --backfill {found['backfill']}` lists its runs."
    if found["needs_person"]:
        yield f"`wloadctl why {backfill_name(found['backfill'])}` says what to do."


def show_status(transport: Transport, number: int) -> None:
    emit(transport.query(ReadBackfill(backfill=number)), _whole_lines)


def wait_for(transport: Transport, number: int, timeout: float | None, strict: bool) -> int:
    """Waits for a backfill to end, prints it, and returns the exit code."""
    name, question = backfill_name(number), ReadBackfill(backfill=number)

    def has_ended() -> bool:
        connection = transport.connect()
        found = connection.call(WaitForBackfill(backfill=number)) if connection else transport.query(question)
        return found["ended_at"] is not None

    if not transport.query(question)["ended_at"]:
        transport.require_worker(name)
        if not wait_until(has_ended, timeout):
            note(f"{name} is still going after {timeout:g} s; `wloadctl why {name}` says what it waits for")
            show_status(transport, number)
            return TIMED_OUT
    found = transport.query(question)
    try:
        emit(found, _whole_lines)
    except Unprinted as problem:
        note(str(problem))  # the exit code stays the backfill's
    return int(not counts_as_passed(found["state"], strict))


def steer(transport: Transport, request: SteerBackfill, waits: bool, strict: bool) -> int | None:
    def lines(found: SteeredJson) -> Iterator[str]:
        numbers = found["concerned"]
        done = "held back" if request.action == Verb.PAUSE else REPAIRS[request.action].done
        runs = f"{counted(len(numbers), 'run')} {'would be ' * request.dry_run}{done}"
        yield f"{runs}: {some_of(list(map(str, numbers)), _MOST_NAMED)}" if numbers else runs
        if not request.dry_run:
            yield backfill_headline(found)

    steered = transport.ask(request)
    print_notes(steered["notes"])
    if not waits:
        emit(steered, lines)
        return None
    note("\n".join(lines(steered)))
    try:
        return wait_for(transport, request.backfill, None, strict)
    except KeyboardInterrupt:
        name = backfill_name(request.backfill)
        note(f"detached; {name} goes on. To stop it: wloadctl cancel {name}")
        return INTERRUPTED
