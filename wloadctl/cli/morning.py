"""The morning report as text: what needs a person first, then what is going on, then what is to come."""

from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.text import Json


def morning_report(report: Json) -> Iterator[str]:
    if report["daemon"] is None:
        yield click.style("The daemon is not running, so no schedule fires: wloadctl daemon start", fg="red")
    if report["trouble"]:
        yield click.style(f"The daemon starts nothing: {report['trouble']}", fg="red")
    for agent, reason in report["silent_agents"].items():
        yield click.style(f"Agent {agent} does not answer: {text.plain(reason)}", fg="red")
    yield f"Runs in the last 24 hours: {text.counted(report['counts']) or 'none'}"
    sections = {
        "Failed or cancelled (`wloadctl why RUN` says what to do)": _runs(report["failed"]),
        "Passed with warnings, or by force": _runs(report["warning"]),
        "Missed (`wloadctl fires PLAN` says why)": _due_times(report["missed"]),
        "Running": _runs(report["running"]),
        "Waiting to start": [*_runs(report["queued"]), *_due_times(report["waiting"])],
        "Next": text.table(
            (),
            ((text.due(e["due_at"]), e["plan"], "disabled" if e["disabled"] else "") for e in report["next"]),
            indent="  ",
        ),
        "Edited since they were loaded": (f"  {plan}" for plan in report["changed_plans"]),
    }
    for title, lines in sections.items():
        if listed := list(lines):
            yield f"\n{click.style(title, bold=True)}"
            yield from listed


def _runs(runs: list[Json]) -> Iterator[str]:
    for run in runs:
        late = text.lateness(run)
        yield f"  {text.headline(run)}" + (click.style(f"  {late}", fg="red") if late else "")
        yield from text.table(
            (), ((node["name"], node["state"], node["reason"]) for node in run["nodes"]), indent="      "
        )


def _due_times(plans: list[Json]) -> Iterator[str]:
    for each in plans:
        yield f"  {each['plan']}: {text.count(each['count'], 'due time')}, the last at {text.due(each['last_due_at'])}"
