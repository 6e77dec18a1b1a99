"""Commands that explain the present and the past."""

from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.options import limit_option, node_argument, run_argument
from wloadctl.cli.output import emit, note, wants_json
from wloadctl.cli.paths import shortened
from wloadctl.cli.root import command
from wloadctl.client import Client
from wloadctl.contract.audit import AuditEntryJson, ListAudit
from wloadctl.contract.daemon import ListAgents
from wloadctl.contract.waits import ExplanationJson, ListQueues, LockJson, QueuesJson, Why
from wloadctl.times import format_duration


@command("why", "why nightly", "why 7 publish")
@run_argument()
@node_argument(required=False)
def why(client: Client, run: str, node: str | None) -> None:
    """Follow a wait or a failure to its root, and say what would help."""

    def lines(answer: ExplanationJson) -> Iterator[str]:
        for number, cause in enumerate(answer["causes"]):
            if number:
                yield ""
            for depth, line in enumerate(cause["chain"]):
                yield f"{'  ' * depth}{shortened(line)}"
            for index, line in enumerate(cause["commands"]):
                yield f"  {' ' * 14 if index else 'what may help:'} {line}"

    emit(client.query(Why(run=run, node=node)), lines)


@command("queues", "queues")
def queues(client: Client) -> None:
    """Show who holds each queue's slots and each lock, and who waits."""

    def holders(thing: LockJson) -> str:
        names = [f"{each['job']} (run {each['run']})" for each in thing["holders"]]
        return text.some_of(names, 8)

    def time(seconds: float | None) -> str:
        return "" if seconds is None else format_duration(seconds)

    def lines(found: QueuesJson) -> Iterator[str]:
        yield from text.table(
            ("QUEUE", "SLOTS", "ORDER", "WAITING", "OLDEST", "MEAN WAIT", "MEAN SERVICE", "HELD BY"),
            (
                (
                    q["name"],
                    f"{q['used']}/{q['slots']}",
                    q["order"],
                    q["depth"],
                    *map(time, (q["oldest_wait"], q["mean_wait"], q["mean_service"])),
                    holders(q),
                )
                for q in found["queues"]
            ),
        )
        yield from [""] if found["locks"] else []
        rows = ((lock["name"], lock["depth"], time(lock["oldest_wait"]), holders(lock)) for lock in found["locks"])
        yield from text.table(("LOCK", "WAITING", "OLDEST", "HELD BY"), rows)

    emit(client.query(ListQueues()), lines)


@command("agents", "agents")
def agents(client: Client) -> None:
    """Show whether each agent answers, and its load."""
    found = client.inspect(ListAgents())
    rows = (
        (a["name"], a["kind"], a["state"], a["running"], a["slots"], a["reason"] or ", ".join(a["members"]))
        for a in found
    )
    emit(found, lambda _: text.table(("AGENT", "KIND", "STATE", "RUNNING", "SLOTS", ""), rows))


@command("audit", "audit", "audit 7")
@run_argument(required=False)
@limit_option(100)
@click.option("--before", type=int, metavar="ID", help="Only earlier entries.")
def audit(client: Client, run: str | None, limit: int, before: int | None) -> None:
    """List who did what, when and why, newest first."""

    def row(entry: AuditEntryJson) -> list[object]:
        who = [entry["id"], text.when(entry["at"]), entry["actor"]]
        return [*who, entry["action"], entry["plan"], entry["run"], entry["node"], entry["detail"], entry["reason"]]

    header = ("ID", "WHEN", "WHO", "ACTION", "PLAN", "RUN", "NODE", "DETAIL", "REASON")
    entries = client.query(ListAudit(run=run, limit=limit, before=before))
    emit(entries, lambda _: text.table(header, map(row, entries), "Nobody has done anything yet."))
    if len(entries) == limit and not wants_json():
        note(f"note: there may be earlier entries; --before {entries[-1]['id']} lists them")
