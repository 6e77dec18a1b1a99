"""Commands that look ahead."""

from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.options import (
    downstream_option,
    encoding_option,
    only_option,
    pairs_option,
    strict_option,
    target_argument,
    variables_option,
    when_option,
)
from wloadctl.cli.output import emit
from wloadctl.cli.root import command
from wloadctl.cli.run_text import stands_for
from wloadctl.client import Transport
from wloadctl.client.sending import target_for
from wloadctl.contract.simulations import (
    DeadlineJson,
    Forecast,
    ForecastJson,
    PredictedRunJson,
    Simulate,
    SimulatedJson,
)
from wloadctl.contract.states import RunState, State
from wloadctl.times import epoch, took
from wloadctl.wording import counted

BAR = 40
MOST_BARS = 60
MOST_TROUBLES = 10


def _outlook(run: PredictedRunJson, deadlines: list[DeadlineJson]) -> Iterator[str]:
    for each in deadlines:
        expected = f"expected at {text.when(each['expected'])}" if each["expected"] else "not expected to pass"
        verdict = click.style("AT RISK", fg="red") if each["at_risk"] else "in time"
        yield f"deadline of {each['node']}, {text.when(each['deadline'])}: {verdict}, {expected}"
    yield from (f"the run never ends: {text.plain(line)}" for line in run["never_ends"])
    yield from (f"note: {text.plain(line)}" for line in run["guesses"])


def _troubles(run: SimulatedJson) -> Iterator[str]:
    """Names the nodes that fail or warn by themselves, and not because a child does. With none, the run says why."""
    odd = [node for node in run["nodes"] if node["state"] in (State.FAILED, State.WARNING)]
    passed_up = {(node["parent"], node["state"]) for node in odd}
    troubled = [node for node in odd if (node["name"], node["state"]) not in passed_up]
    troubled.sort(key=lambda node: node["state"] != State.FAILED)
    for node in troubled[:MOST_TROUBLES]:
        yield f"{text.state(node['state'])}: {node['name']}: {text.plain(node['reason'])}"
    if len(troubled) > MOST_TROUBLES:
        yield f"... and {len(troubled) - MOST_TROUBLES:,} more; --json has all"
    if not troubled and run["state"] == RunState.FAILED:
        yield f"{text.state(run['state'])}: {text.plain(run['reason'])}"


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


@command(
    "simulate",
    "simulate nightly --at 2027-01-09T02:30 --fail rates",
    "simulate plan.xml --duration orders=20m --duration load=2x --slots default=16",
)
@target_argument
@click.option("--at", metavar="TIME", help="When it starts. Default: now.")
@when_option
@variables_option
@click.option("--fail", "failing", metavar="JOB", multiple=True, help="Every attempt of it fails. Repeatable.")
@pairs_option(
    "--duration", "durations", "JOB=TIME", "How long it takes, as 600 or 10m, or 2x for twice as long as usual."
)
@pairs_option("--slots", "slots", "QUEUE=N", "How many slots a queue has.")
@click.option(
    "--output", "outputs", metavar="NODE.NAME=VALUE", multiple=True, help="An output that it gives. Repeatable."
)
@only_option
@downstream_option
@strict_option
@encoding_option
def simulate(
    transport: Transport,
    target: str,
    at: str | None,
    date: str | None,
    variables: dict[str, str],
    failing: tuple[str, ...],
    durations: dict[str, str],
    slots: dict[str, str],
    outputs: tuple[str, ...],
    only: tuple[str, ...],
    downstream: bool,
    strict: bool,
    encoding: str | None,
) -> int:
    """Rehearse a run on a virtual clock. It starts no process and stores nothing."""

    def lines(run: SimulatedJson) -> Iterator[str]:
        yield from _timeline(run)
        path = run["critical_path"]
        yield f"\ncritical path: {' > '.join(path if len(path) <= 20 else [*path[:10], '...', *path[-9:]]) or 'none'}"
        yield from _troubles(run)
        yield from _outlook(run, run["deadlines"])
        if run["guessed"]:
            yield f"note: {counted(len(run['guessed']), 'job')} had a guessed duration, for want of history"
        ending = f"end {text.state(run['state'])} at {text.when(run['ended_at'])}, after {took(run)}"
        yield f"{run['plan']} for {run['rundate']} would {ending if run['ended_at'] else 'never end'}"

    target, texts = target_for(transport, target, encoding)
    result = transport.query_locally(
        Simulate(
            target=target,
            texts=texts,
            at=at,
            date=date,
            variables=variables,
            failing=failing,
            durations=durations,
            slots=slots,
            outputs=outputs,
            only=only,
            downstream=downstream,
            encoding=encoding,
        )
    )
    emit(result, lines)
    return 0 if result["state"] == "succeeded" or (result["state"] == "warning" and not strict) else 1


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
        yield from (f"{e['plan']}: {e['result']} for {counted(e['count'], 'due time')}" for e in found["not_run"])
        if found["cut_short_at"]:
            yield f"note: it stops at {text.when(found['cut_short_at'])}, after too many runs or an endless wait"

    transport.look_for_home()
    emit(transport.query_locally(Forecast(first=first, last=last)), lines)
