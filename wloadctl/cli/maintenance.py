"""Commands that keep jobs from starting for a while."""

import click

from wloadctl.cli import text
from wloadctl.cli.options import key_option, reason_option
from wloadctl.cli.output import emit
from wloadctl.cli.root import cli, command
from wloadctl.client import Transport
from wloadctl.contract.maintenance import BeginMaintenance, EndMaintenance, MaintenanceJson

queue_option = click.option("--queue", metavar="QUEUE", help="Only this queue. Default: all.")


@cli.group()
def maintenance() -> None:
    """Keep new jobs from starting for a while."""


def maintenance_line(found: MaintenanceJson) -> str:
    where = f" in queue {found['queue']}" if found["queue"] else ""
    until = f" until {text.when(found['until'])}" if found["until"] else ""
    return text.plain(f"Maintenance by {found['actor']}, so no job starts{where}{until}: {found['reason']}")


@command(
    "on",
    "maintenance on --reason 'patching the database'",
    "maintenance on --queue warehouse --until 2027-01-09T06:00 --reason 'vacuum'",
    group=maintenance,
)
@queue_option
@click.option("--until", metavar="TIME", help="When it ends by itself. Default: at `maintenance off`.")
@click.option("--reason", required=True, metavar="TEXT", help="Why, for `status`, `why` and the audit trail.")
@click.option("--replace", is_flag=True, help="Take the place of a maintenance that the same queue is in.")
@key_option
def begin(
    transport: Transport, queue: str | None, until: str | None, reason: str, replace: bool, key: str | None
) -> None:
    """Start no new job. Running jobs go on, and no due time is lost."""
    begun = transport.command(
        BeginMaintenance(queue=queue, until=until, reason=reason, replace=replace, request_key=key)
    )
    emit(begun, lambda _: [maintenance_line(begun)])


@command("off", "maintenance off", "maintenance off --queue warehouse", group=maintenance)
@queue_option
@reason_option
@key_option
def end(transport: Transport, queue: str | None, reason: str, key: str | None) -> None:
    """Let jobs start again."""
    ended = transport.command(EndMaintenance(queue=queue, reason=reason, request_key=key))
    emit(ended, lambda _: [f"The maintenance{f' of queue {queue}' if queue else ''} is over."])
