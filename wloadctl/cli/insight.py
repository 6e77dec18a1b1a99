"""Commands that explain the present and look ahead."""

from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.client import Client
from wloadctl.cli.root import (
    command,
    date_option,
    emit,
    encoding_option,
    limit_option,
    node_argument,
    pairs_option,
    run_argument,
    shortened,
    strict_option,
    target_argument,
    target_of,
    variables_option,
)
from wloadctl.cli.text import Json
from wloadctl.times import format_duration

BAR = 40
MOST_BARS = 60


@command("why", "why nightly", "why 7 publish")
@run_argument()
@node_argument(required=False)
def why(client: Client, **arguments: object) -> None:
    """Follow a wait or a failure to its root, and say what would help."""

    def lines(answer: Json) -> Iterator[str]:
        for number, cause in enumerate(answer["causes"]):
            yield from [""] if number else []
            yield from (f"{'  ' * depth}{shortened(line)}" for depth, line in enumerate(cause["chain"]))
            yield from (
                f"  {'what may help:' if not n else ' ' * 14} {line}" for n, line in enumerate(cause["commands"])
            )

    emit(client.ask("why", **arguments), lines)


@command("queues", "queues")
def queues(client: Client) -> None:
    """Show who holds each queue's slots and each lock, and who waits."""

    def holders(thing: Json) -> str:
        names = [f"{each['job']} (run {each['run']})" for each in thing["holders"]]
        return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")

    def time(seconds: float | None) -> str:
        return "" if seconds is None else format_duration(seconds)

    def lines(found: Json) -> Iterator[str]:
        yield from text.table(
            ("QUEUE", "SLOTS", "ORDER", "WAITING", "OLDEST", "MEAN WAIT", "MEAN SERVICE", "HELD BY"),
            (
                (
                    q["name"],
                    f"{q['used']}/{q['slots']}",
                    q["order"],
                    q["depth"],
                    *(time(q[key]) for key in ("oldest_wait", "mean_wait", "mean_service")),
                    holders(q),
                )
                for q in found["queues"]
            ),
        )
        yield from [""] if found["locks"] else []
        rows = ((lock["name"], lock["depth"], time(lock["oldest_wait"]), holders(lock)) for lock in found["locks"])
        yield from text.table(("LOCK", "WAITING", "OLDEST", "HELD BY"), rows)

    emit(client.ask("queues"), lines)


@command("agents", "agents")
def agents(client: Client) -> None:
    """Show whether each agent answers, and its load."""
    found = client.tell("agents")
    rows = (
        (a["name"], a["kind"], a["state"], a["running"], a["slots"], a["reason"] or ", ".join(a["members"]))
        for a in found
    )
    emit(found, lambda _: text.table(("AGENT", "KIND", "STATE", "RUNNING", "SLOTS", ""), rows))


@command("audit", "audit", "audit 7")
@run_argument(required=False)
@limit_option(100)
@click.option("--before", type=click.IntRange(1, 2**31 - 1), metavar="ID", help="Only earlier entries.")
def audit(client: Client, **arguments: object) -> None:
    """List who did what, when and why, newest first."""
    found = client.ask("audit", **arguments)
    keys = ("actor", "action", "plan", "run", "node", "detail", "reason")
    rows = ((each["id"], text.when(each["at"]), *(each[key] for key in keys)) for each in found)
    emit(
        found,
        lambda _: text.table(("ID", "WHEN", "WHO", *map(str.upper, keys[1:])), rows, "Nobody has done anything yet."),
    )


def _predictor(run: Json) -> Iterator[str]:
    for each in run["deadlines"]:
        expected = f"expected at {text.when(each['expected'])}" if each["expected"] else "not expected to pass"
        verdict = click.style("AT RISK", fg="red") if each["at_risk"] else "in time"
        yield f"deadline of {each['node']}, {text.when(each['deadline'])}: {verdict}, {expected}"
    yield from (f"the run never ends: {text.plain(line)}" for line in run["never_ends"])


def _timeline(run: Json) -> Iterator[str]:
    critical = set(run["critical_path"])
    nodes = [node for node in run["nodes"] if node["attempts"]]
    if len(nodes) > MOST_BARS:
        odd = [node for node in nodes if node["state"] != "succeeded"] + [
            node for node in nodes if node["name"] in critical
        ]
        names = {node["name"] for node in odd[:MOST_BARS]}
        yield f"Of {len(nodes):,} jobs, those on the critical path or that did not succeed; --json has all."
        nodes = [node for node in nodes if node["name"] in names]
    start = text.seconds(run["started_at"] or run["due_at"])
    ends = [text.seconds(each["ended_at"]) for node in nodes for each in node["attempts"] if each["ended_at"]]
    span = max([*ends, start + 1e-3]) - start
    rows = []
    for node in nodes:
        bar = [" "] * BAR
        for each in node["attempts"]:
            first = min(int((text.seconds(each["started_at"]) - start) / span * BAR), BAR - 1)
            last = round((text.seconds(each["ended_at"]) - start) / span * BAR) if each["ended_at"] else BAR
            for column in range(first, max(last, first + 1)):
                bar[column] = "█" if node["name"] in critical else "▒"
        took = text.took(node) if node["ended_at"] else ""
        rows.append(
            (node["name"], node["state"], text.when(node["attempts"][0]["started_at"])[5:], took, f"|{''.join(bar)}|")
        )
    yield from text.table(("JOB", "STATE", "STARTS", "TAKES", "TIMELINE (█ is the critical path)"), rows)


@command(
    "simulate",
    "simulate nightly --at 2027-01-09T02:30 --fail rates",
    "simulate plan.xml --duration orders=20m --duration load=2x --slots default=16",
)
@target_argument
@click.option("--at", metavar="TIME", help="When it starts. Default: now.")
@date_option
@variables_option
@click.option("--fail", "failing", metavar="JOB", multiple=True, help="Every attempt of it fails. Repeatable.")
@pairs_option(
    "--duration", "durations", "JOB=TIME", "How long it takes, as 600 or 10m, or 2x for twice as long as usual."
)
@pairs_option("--slots", "slots", "QUEUE=N", "How many slots a queue has.")
@strict_option
@encoding_option
def simulate(client: Client, target: str, strict: bool, **arguments: object) -> int:
    """Rehearse a run on a virtual clock. It starts no process and stores nothing."""

    def lines(run: Json) -> Iterator[str]:
        yield from _timeline(run)
        path = run["critical_path"]
        yield f"\ncritical path: {' > '.join(path if len(path) <= 20 else [*path[:10], '...', *path[-9:]]) or 'none'}"
        for node in [node for node in run["nodes"] if node["attempts"] and node["state"] in ("failed", "warning")][:10]:
            yield f"{text.state(node['state'])}: {node['name']}: {text.plain(node['reason'])}"
        yield from _predictor(run)
        if run["guessed"]:
            yield f"note: {text.count(len(run['guessed']), 'job')} had a guessed duration, for want of history"
        ending = f"end {text.state(run['state'])} at {text.when(run['ended_at'])}, after {text.took(run)}"
        yield f"{run['plan']} for {run['rundate']} would {ending if run['ended_at'] else 'never end'}"

    result = client.compute("simulate", target=target_of(target), **arguments)
    emit(result, lines)
    return 0 if result["state"] == "succeeded" or (result["state"] == "warning" and not strict) else 1


@command("forecast", "forecast", "forecast --from 2027-01-04 --to 2027-01-08")
@click.option("--from", "first", metavar="DATE", help="The first day. Default: the next 24 hours.")
@click.option("--to", "last", metavar="DATE", help="The last day.")
def forecast(client: Client, **arguments: object) -> None:
    """Say what will run, when it ends, and which deadlines are at risk."""

    def lines(found: Json) -> Iterator[str]:
        rows = (
            (
                r["plan"],
                r["rundate"],
                text.due(r["started_at"]),
                text.due(r["ended_at"]) or "never",
                r["state"],
                "no history: a guess" if r["guessed"] else "",
            )
            for r in found["runs"]
        )
        yield from text.table(("PLAN", "DATE", "STARTS", "ENDS", "STATE", ""), rows, "Nothing is due.")
        for run in found["runs"]:
            risks = run | {"deadlines": [each for each in run["deadlines"] if each["at_risk"]]}
            yield from (f"{run['plan']}@{run['rundate']}: {line}" for line in _predictor(risks))
        yield from (f"{e['plan']}: {e['result']} for {text.count(e['count'], 'due time')}" for e in found["not_run"])
        if found["cut_short_at"]:
            yield f"note: it stops at {text.when(found['cut_short_at'])}, after too many runs or an endless wait"

    emit(client.compute("forecast", **arguments), lines)
