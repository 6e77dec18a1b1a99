"""Commands about events."""

import click

from wloadctl.cli import text
from wloadctl.cli.options import key_option, limit_option, reason_option
from wloadctl.cli.output import emit, note_if_cut
from wloadctl.cli.root import cli, command
from wloadctl.client import Transport
from wloadctl.contract.events import ListEvents, SendEvent, UnsendEvent

date_option = click.option("--date", metavar="DATE", help="The run date, as 2027-01-04 or 20270104. Default: today.")


@cli.group()
def event() -> None:
    """Send, list and take back the events that `recvevent` nodes wait for."""


@command("send", "event send ledger_closed --date 2027-01-04", group=event)
@click.argument("name")
@date_option
@key_option
def send(transport: Transport, name: str, date: str | None, key: str | None) -> None:
    """Record an event for a run date."""
    sent = transport.command(SendEvent(name=name, date=date, request_key=key))
    emit(sent, lambda _: [f"sent {name} for {sent['rundate']}"])


@command("unsend", "event unsend ledger_closed --date 2027-01-04 --reason 'the ledger was reopened'", group=event)
@click.argument("name")
@date_option
@reason_option
@key_option
def unsend(transport: Transport, name: str, date: str | None, reason: str, key: str | None) -> None:
    """Take an event back. Nodes that have passed on it stay passed."""
    taken = transport.command(UnsendEvent(name=name, date=date, reason=reason, request_key=key))
    emit(taken, lambda _: [f"took back {name} for {taken['rundate']}"])


@command("list", "event list", "event list ledger_closed --date 2027-01-04", group=event)
@click.argument("name", required=False)
@click.option("--date", metavar="DATE", help="Only those for this run date.")
@limit_option(100)
@click.option("--offset", type=int, default=0, metavar="N", help="Leave out the first N.")
def list_events(transport: Transport, name: str | None, date: str | None, limit: int, offset: int) -> None:
    """List the events that have been sent, the latest run date first."""
    found = transport.query(ListEvents(name=name, date=date, limit=limit, offset=offset))
    rows = ((e["event"], e["rundate"], text.when(e["sent_at"]), "to trials only" if e["trial"] else "") for e in found)
    emit(found, lambda _: text.table(("EVENT", "DATE", "SENT", ""), rows, "No such event has been sent."))
    note_if_cut(found, limit, "more events", lambda: f"--offset {offset + limit}")
