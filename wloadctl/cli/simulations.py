"""Commands that look ahead."""

import re
from collections.abc import Iterator
from typing import Any

import click

from wloadctl.cli import text
from wloadctl.cli.estates import cut_short_note, estate_lines, not_run_lines
from wloadctl.cli.options import (
    completing,
    counts_as_passed,
    dates_options,
    downstream_option,
    encoding_option,
    only_option,
    pairs_option,
    strict_option,
    variables_option,
    when_option,
)
from wloadctl.cli.output import emit
from wloadctl.cli.root import Decorator, command
from wloadctl.cli.run_text import stands_for
from wloadctl.client import Transport
from wloadctl.client.paths import target_of
from wloadctl.client.sending import with_files
from wloadctl.contract.actions import flag_of
from wloadctl.contract.estates import SimulateEstate
from wloadctl.contract.simulations import (
    DeadlineJson,
    Forecast,
    ForecastJson,
    PredictedRunJson,
    Simulate,
    SimulatedJson,
)
from wloadctl.contract.states import RunState, State
from wloadctl.errors import InvalidRequest
from wloadctl.times import epoch, took
from wloadctl.wording import counted, quoted

BAR = 40
MOST_BARS = 60
MOST_TROUBLES = 10


def _outlook(run: PredictedRunJson, deadlines: list[DeadlineJson]) -> Iterator[str]:
    for each in deadlines:
        expected = f"expected at {text.when(each['expected'])}" if each["expected"] else "not expected to pass"
        verdict = click.style("AT RISK", fg="red") if each["at_risk"] else "in time"
        yield f"deadline of {each['node']}, {text.when(each['deadline'])}: {verdict}, {expected}"
    yield from (f"the run never ends: {text.plain(line)}" for line in run["never_ends"])
    yield from (f"note: {text.plain(line)}" for line in run["assumed"])


def _troubles(run: SimulatedJson) -> Iterator[str]:
    """Names the nodes that fail or warn by themselves, and not because a child does. Then says what those do not."""
    odd = [node for node in run["nodes"] if node["state"] in (State.FAILED, State.WARNING)]
    passed_up = {(node["parent"], node["state"]) for node in odd}
    troubled = [node for node in odd if (node["name"], node["state"]) not in passed_up]
    troubled.sort(key=lambda node: node["state"] != State.FAILED)
    for node in troubled[:MOST_TROUBLES]:
        yield f"{text.state(node['state'])}: {node['name']}: {text.plain(node['reason'])}"
    if len(troubled) > MOST_TROUBLES:
        yield f"... and {len(troubled) - MOST_TROUBLES:,} more; --json has all"
    told = [node for node in troubled if node["state"] == State.FAILED]
    if not told or any(node["type"] == "flow" for node in told):
        yield from (f"why: {text.plain(cause)}" for cause in run["causes"])


def _timeline(run: SimulatedJson) -> Iterator[str]:
    critical = set(run["critical_path"])
    nodes = [node for node in run["nodes"] if node["attempts"]]
    if len(nodes) > MOST_BARS:
        odd = [node for node in nodes if node["state"] != State.SUCCEEDED]
        odd += [node for node in nodes if node["name"] in critical]
        names = {node["name"] for node in odd[:MOST_BARS]}
        yield f"Of {len(nodes):,} jobs, those on the critical path or that did not succeed; --json has all."
        nodes = [node for node in nodes if node["name"] in names]
    start = epoch(run["started_at"] or run["due_at"])
    ends = [epoch(each["ended_at"]) for node in nodes for each in node["attempts"] if each["ended_at"]]
    span = max([*ends, start + 1e-3]) - start
    rows = []
    for node in nodes:
        bar = [" "] * BAR
        for each in node["attempts"]:
            first = min(int((epoch(each["started_at"]) - start) / span * BAR), BAR - 1)
            last = round((epoch(each["ended_at"]) - start) / span * BAR) if each["ended_at"] else BAR
            for column in range(first, max(last, first + 1)):
                bar[column] = "█" if node["name"] in critical else "▒"
        length = took(node) if node["ended_at"] else ""
        rows.append(
            (node["name"], node["state"], text.when(node["attempts"][0]["started_at"])[5:], length, f"|{''.join(bar)}|")
        )
    yield from text.table(("JOB", "STATE", "STARTS", "TAKES", "TIMELINE (█ is the critical path)"), rows)


def _run_lines(run: SimulatedJson) -> Iterator[str]:
    yield from _timeline(run)
    path = run["critical_path"]
    yield f"\ncritical path: {' > '.join(path if len(path) <= 20 else [*path[:10], '...', *path[-9:]]) or 'none'}"
    yield from _troubles(run)
    yield from _outlook(run, run["deadlines"])
    yield from (f"note: {text.plain(line)}" for line in run["notes"])
    if run["guessed"]:
        yield f"note: {counted(len(run['guessed']), 'job')} had a guessed duration, for want of history"
    ending = f"end {text.state(run['state'])} at {text.when(run['ended_at'])}, after {took(run)}"
    yield f"{run['plan']} for {run['rundate']} would {ending if run['ended_at'] else 'never end'}"


def _exit_codes(by_job: dict[str, str]) -> dict[str, list[int]]:
    for job, codes in by_job.items():
        if not re.fullmatch(r"[0-9]{1,3}( *, *[0-9]{1,3})*", codes):
            raise InvalidRequest(f"--exit has {quoted(codes)} for {job}; write each attempt's code, as {job}=1,0")
    return {job: list(map(int, codes.split(","))) for job, codes in by_job.items()}


def _list_option(flag: str, name: str, metavar: str, words: str) -> Decorator:
    return click.option(flag, name, metavar=metavar, multiple=True, help=f"{words} Repeatable.")


@command(
    "simulate",
    "simulate nightly --at 2027-01-09T02:30 --fail rates",
    "simulate plan.xml --exit load=1,0 --release send --file inbox/rates.csv=03:15",
    "simulate plan.xml --duration orders=20m --duration load=2x --slots default=16",
    "simulate plans/ --from 2027-01-01 --to 2027-01-31 --fail raw/load@2027-01-09 --mend-after 4h",
)
@click.argument("target", metavar="FILE|PLAN|FOLDER", shell_complete=completing("plans", "files"))
@dates_options("day, to rehearse a folder with its schedules")
@click.option("--at", metavar="TIME", help="When it starts. Default: now.")
@when_option
@only_option
@downstream_option
@_list_option("--plans", "plans", "FILE|DIR", "Plans that the file calls, and that are not loaded.")
@variables_option
@pairs_option("--exit", "exits", "JOB=CODE,...", "Each attempt's exit code. The last repeats.")
@_list_option("--print", "prints", "JOB=TEXT", "What it prints. Give one for each attempt; the last repeats.")
@_list_option("--output", "outputs", "NODE.NAME=VALUE", "An output that it gives, or with no value an empty list.")
@_list_option("--fail", "failing", "JOB", "Every attempt of it fails.")
@click.option("--mend-after", metavar="DURATION", help="Resume a failed run after this long, with no --fail in it.")
@pairs_option(
    "--duration", "durations", "JOB=TIME", "How long it takes, as 600 or 10m, or 2x for twice as long as usual."
)
@pairs_option("--slots", "slots", "QUEUE=N", "How many slots a queue has.")
@_list_option("--release", "release", "NODE[=TIME]", "An operator releases it.")
@_list_option("--approve", "approve", "NODE[=TIME]", "An approver approves it.")
@_list_option("--reject", "reject", "NODE[=TIME]", "An approver rejects it.")
@_list_option("--file", "files", "PATH=TIME", "A file comes, and then no other. PATH may hold $(rundate).")
@_list_option("--event", "events", "NAME[=TIME]", "An event comes.")
@strict_option
@encoding_option
def simulate(
    transport: Transport, target: str, first: str | None, last: str | None, strict: bool, **fields: Any
) -> int:
    """Rehearse a run, or a folder of plans over some days, on a virtual clock. It starts and stores nothing.

    Write a job or a node as PLAN/NODE@DATE to mean only that plan's, or only on that run date. A TIME is
    2027-01-09T03:15, or as in a `deadline` 03:15 or 45m, which count from when the run is due.
    """
    fields["exits"] = _exit_codes(fields["exits"])
    if first is None and last is None:
        run = transport.ask(with_files(transport, Simulate(target=target_of(target), **fields)))
        emit(run, _run_lines)
        return int(not counts_as_passed(run["state"], strict))
    if first is None:
        raise InvalidRequest("--to goes with --from; give the first day too")
    for name in Simulate.fields.keys() - SimulateEstate.fields.keys() - {"target"}:
        if fields.pop(name):
            raise InvalidRequest(f"{flag_of(name)} is for one run, and --from is for a folder; give only one")
    estate = transport.ask(with_files(transport, SimulateEstate(folder=target, first=first, last=last, **fields)))
    passes = estate["passed"] and all(counts_as_passed(run["state"], strict) for run in estate["runs"])
    emit(estate, lambda _: estate_lines(estate, passes))
    return int(not passes)


@command("forecast", "forecast", "forecast --from 2027-01-04 --to 2027-01-08")
@click.option("--from", "first", metavar="DATE", help="The first day. Default: the next 24 hours.")
@click.option("--to", "last", metavar="DATE", help="The last day.")
def forecast(transport: Transport, first: str | None, last: str | None) -> None:
    """Say what will run, when it ends, and which deadlines are at risk."""

    def lines(found: ForecastJson) -> Iterator[str]:
        rows = (
            (
                r["plan"],
                stands_for(r),
                text.due(r["started_at"]),
                text.due(r["ended_at"]) or "never",
                r["state"],
                "no history: a guess" if r["guessed"] else "",
            )
            for r in found["runs"]
        )
        yield from text.table(("PLAN", "DATE", "STARTS", "ENDS", "STATE", ""), rows, "Nothing is due.")
        for run in found["runs"]:
            risks = [each for each in run["deadlines"] if each["at_risk"]]
            failure = [f"it fails: {text.plain(run['reason'])}"] if run["state"] == RunState.FAILED else []
            yield from (f"{run['plan']}@{run['rundate']}: {line}" for line in (*failure, *_outlook(run, risks)))
        yield from not_run_lines(found["not_run"])
        if found["cut_short_at"]:
            yield f"note: {cut_short_note(found['cut_short_at'])}"

    transport.look_for_home()
    emit(transport.query_locally(Forecast(first=first, last=last)), lines)
