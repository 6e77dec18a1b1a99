"""The command that reports how deadlines were kept."""

import csv
import io
from collections.abc import Iterator, Sequence

import click

from wloadctl.cli import text
from wloadctl.cli.options import dates_options, plan_argument
from wloadctl.cli.output import emit, wants_json
from wloadctl.cli.root import command
from wloadctl.client import Transport
from wloadctl.contract.deadlines import ListDeadlines, NodeSummary, RecordedDeadlineJson, summaries
from wloadctl.errors import InvalidRequest
from wloadctl.times import format_duration

_STEADY = 1.0  # seconds; a margin that has moved less has no trend
_COLUMNS = (
    "plan",
    "node",
    "rundate",
    "duetime",
    "parameters",
    "deadline",
    "passed_at",
    "result",
    "margin",
    "run",
    "cause",
)
_OF_USERS = ("plan", "node", "parameters", "cause")


@command("deadlines", "deadlines", "deadlines nightly --from 2026-03-01 --to 2026-03-31 --csv")
@plan_argument(required=False)
@dates_options("run date")
@click.option("--csv", "as_csv", is_flag=True, help="Print it for a spreadsheet.")
def deadlines(transport: Transport, plan: str | None, first: str | None, last: str | None, as_csv: bool) -> None:
    """List how each deadline came out, and each node's share met. By default, of the last 30 days."""
    if as_csv and wants_json():
        raise InvalidRequest("--csv and --json are two forms of the same list; give one")
    emit(transport.query(ListDeadlines(plan=plan, first=first, last=last)), _csv_lines if as_csv else report_lines)


def _parameters(entry: RecordedDeadlineJson) -> str:
    return ", ".join(f"{name}={value}" for name, value in entry["parameters"].items())


def _signed(seconds: float | None) -> str:
    return "" if seconds is None else f"{'-' * (seconds < 0)}{format_duration(abs(seconds))}"


def report_lines(found: Sequence[RecordedDeadlineJson]) -> Iterator[str]:
    def row(each: RecordedDeadlineJson) -> list[object]:
        when = " ".join(filter(None, [each["rundate"], text.when(each["duetime"])[11:], _parameters(each)]))
        times = text.when(each["deadline"]), text.when(each["passed_at"]), _signed(each["margin"])
        return [each["plan"], each["node"], when, *times, each["result"], each["cause"]]

    def summary(each: NodeSummary) -> list[object]:
        share = f"{each.met:,} of {each.judged:,} ({1000 * each.met // each.judged / 10:g}%)"
        return [each.plan, each.node, share, _signed(each.usual_margin), _trend(each.trend)]

    header = "PLAN", "NODE", "DATE", "DEADLINE", "PASSED", "MARGIN", "RESULT", "CAUSE"
    empty = "No deadline is on record for those dates. A plan's record begins when it is loaded with a <deadline>."
    yield from text.table(header, map(row, found), empty)
    if nodes := list(summaries(found)):
        yield ""
        yield from text.table(("PLAN", "NODE", "MET", "USUAL MARGIN", "TREND"), map(summary, nodes))


def _trend(change: float | None) -> str:
    if change is None:
        return "too few passes to tell"
    return (
        "steady" if abs(change) < _STEADY else f"{'growing' if change > 0 else 'shrinking'} by {_signed(abs(change))}"
    )


def _csv_lines(found: Sequence[RecordedDeadlineJson]) -> Iterator[str]:
    def line(cells: Sequence[object]) -> str:
        csv.writer(written := io.StringIO(), lineterminator="").writerow(cells)
        return written.getvalue()

    yield line(_COLUMNS)
    for each in found:
        cells: dict[str, object] = {**each, "parameters": _parameters(each)}
        yield line([_as_text(cells[name]) if name in _OF_USERS else cells[name] for name in _COLUMNS])


def _as_text(value: object) -> str:
    """Puts an apostrophe before a text that a spreadsheet might take for a formula or a number."""
    cell = text.plain(value)
    return f"'{cell}" if cell and not (cell[0].isalpha() or cell[0] == "_") else cell
