"""Commands that explain the present and the past."""

from collections.abc import Iterator
from typing import Any

import click

from wloadctl.cli import text
from wloadctl.cli.options import dates_options, limit_option, node_argument, plan_option, run_argument
from wloadctl.cli.output import emit, note_if_cut
from wloadctl.cli.past import slowness_lines
from wloadctl.cli.root import command
from wloadctl.client import Transport
from wloadctl.client.paths import shortened
from wloadctl.contract.audit import AuditEntryJson, ListAudit
from wloadctl.contract.backfill_names import backfill_number
from wloadctl.contract.backfills import BackfillCausesJson, WhyBackfill
from wloadctl.contract.daemon import ListAgents
from wloadctl.contract.past import WhySlow
from wloadctl.contract.waits import ExplanationJson, ListQueues, LockJson, QueuesJson, Why
from wloadctl.errors import InvalidRequest
from wloadctl.times import format_duration
from wloadctl.wording import some_of


@command("why", "why nightly", "why 7 publish", "why nightly --slow")
@run_argument()
@node_argument(required=False)
@click.option("--slow", is_flag=True, help="Say why the run took longer than usual.")
def why(transport: Transport, run: str, node: str | None, slow: bool) -> None:
    """Follow a wait or a failure to its root, and say what would help."""
    if slow and node:
        raise InvalidRequest("--slow is about a whole run; leave out the node")
    if slow:
        emit(transport.query(WhySlow(run=run)), slowness_lines)
        return

    def lines(answer: ExplanationJson | BackfillCausesJson) -> Iterator[str]:
        for number, cause in enumerate(answer["causes"]):
            if number:
                yield ""
            for depth, line in enumerate(cause["chain"]):
                yield f"{'  ' * depth}{shortened(line)}"
            for index, line in enumerate(cause["commands"]):
                yield f"  {' ' * 14 if index else 'what may help:'} {line}"

    if (backfill := backfill_number(run)) and not node:
        emit(transport.query(WhyBackfill(backfill=backfill)), lines)
    else:
        emit(transport.query(Why(run=run, node=node)), lines)


@command("queues", "queues")
def queues(transport: Transport) -> None:
    """Show who holds each queue's slots and each lock, and who waits."""

    def holders(thing: LockJson) -> str:
        names = [
            f"{each['job']} (run {each['run']})" if each["run"] else f"plan {each['plan']}" for each in thing["holders"]
        ]
        return some_of(names, 8)

    def lines(found: QueuesJson) -> Iterator[str]:
        yield from text.table(
            ("QUEUE", "SLOTS", "ORDER", "WAITING", "OLDEST", "MEAN WAIT", "MEAN SERVICE", "HELD BY"),
            (
                (
                    q["name"],
                    f"{q['used']}/{q['slots']}",
                    q["order"],
                    q["depth"],
                    *map(format_duration, (q["oldest_wait"], q["mean_wait"], q["mean_service"])),
                    holders(q),
                )
                for q in found["queues"]
            ),
        )
        yield from [""] if found["locks"] else []
        rows = (
            (lock["name"], lock["depth"], format_duration(lock["oldest_wait"]), holders(lock))
            for lock in found["locks"]
        )
        yield from text.table(("LOCK", "WAITING", "OLDEST", "HELD BY"), rows)

    emit(transport.query(ListQueues()), lines)


@command("agents", "agents")
def agents(transport: Transport) -> None:
    """Show whether each agent answers, and its load."""
    found = transport.ask(ListAgents())
    rows = (
        (a["name"], a["kind"], a["state"], a["running"], a["slots"], a["reason"] or ", ".join(a["members"]))
        for a in found
    )
    emit(found, lambda _: text.table(("AGENT", "KIND", "STATE", "RUNNING", "SLOTS", ""), rows))


@command("audit", "audit", "audit 7", "audit --plan nightly --action pass --from 2027-01-01")
@run_argument(required=False)
@plan_option
@click.option("--node", metavar="NODE", help="Only what was done to this node.")
@click.option("--actor", metavar="NAME", help="Only what this user or token did.")
@click.option("--action", metavar="WORDS", help="Only this action, as load or 'var set'.")
@dates_options("day on which it was done")
@limit_option(100)
@click.option("--before", type=int, metavar="ID", help="Only earlier entries.")
@click.option(
    "--by-parts", is_flag=True, help="Take the node, the actor and the action as parts of words, in any case."
)
def audit(transport: Transport, limit: int, **filters: Any) -> None:
    """List who did what, when and why, newest first."""

    def row(entry: AuditEntryJson) -> list[object]:
        who = [entry["id"], text.when(entry["at"]), entry["actor"]]
        return [*who, entry["action"], entry["plan"], entry["run"], entry["node"], entry["detail"], entry["reason"]]

    header = ("ID", "WHEN", "WHO", "ACTION", "PLAN", "RUN", "NODE", "DETAIL", "REASON")
    entries = transport.query(ListAudit(limit=limit, **filters))
    emit(entries, lambda _: text.table(header, map(row, entries), "Nobody has done anything of the kind."))
    note_if_cut(entries, limit, "earlier entries", lambda: f"--before {entries[-1]['id']}")
