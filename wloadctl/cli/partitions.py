"""Commands about the pieces of a plan's work: which are done, and which a restore has held."""

from collections.abc import Iterator, Sequence

from wloadctl.cli import text
from wloadctl.cli.options import dates_options, key_option, plan_argument, reason_option
from wloadctl.cli.output import emit
from wloadctl.cli.root import cli, command
from wloadctl.client import Transport
from wloadctl.contract.partitions import HeldJson, ListPartitions, PartitionJson, SettleHeld
from wloadctl.wording import counted, some_of

_MOST_NAMED = 10


@command("partitions", "partitions nightly", "partitions nightly --from 2027-01-01 --to 2027-01-31")
@plan_argument()
@dates_options("run date")
def partitions(transport: Transport, plan: str, first: str | None, last: str | None) -> None:
    """List a plan's partitions, with those that were due and never ran. By default, of the last 7 days."""

    def row(each: PartitionJson) -> list[object]:
        parameters = ", ".join(f"{name}={value}" for name, value in each["parameters"].items())
        return [each["rundate"], each["duetime"], each["state"], each["run"], parameters]

    found = transport.query(ListPartitions(plan=plan, first=first, last=last))
    header = "DATE", "DUE", "STATE", "RUN", "PARAMETERS"
    emit(found, lambda _: text.table(header, map(row, found), "It has none on those dates."))


@cli.group()
def held() -> None:
    """Run or drop the due times that a restore has held."""


def held_lines(fires: Sequence[HeldJson], fate: str) -> Iterator[str]:
    by_plan: dict[str, list[str]] = {}
    for fire in fires:
        by_plan.setdefault(fire["plan"], []).append(text.plain(fire["file"] or fire["due_at"]))
    for plan, names in by_plan.items():
        yield f"{plan}: {counted(len(names), 'due time')} {fate}: {some_of(names, _MOST_NAMED)}"


@command("run", "held run nightly", group=held)
@plan_argument(required=False)
@reason_option
@key_option
def run(transport: Transport, plan: str | None, reason: str, key: str | None) -> None:
    """Let the held due times of one plan, or of all, run in their order."""
    fires = transport.command(SettleHeld(plan=plan, reason=reason, request_key=key))
    emit(fires, lambda _: held_lines(fires, "to run"))


@command("drop", "held drop nightly --reason 'they ran before the disk failed'", group=held)
@plan_argument(required=False)
@reason_option
@key_option
def drop(transport: Transport, plan: str | None, reason: str, key: str | None) -> None:
    """Record that the held due times of one plan, or of all, get no run."""
    fires = transport.command(SettleHeld(drop=True, plan=plan, reason=reason, request_key=key))
    emit(fires, lambda _: held_lines(fires, "dropped"))
