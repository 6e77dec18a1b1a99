"""The morning report as text: what needs a person first, then what is going on, then what is to come."""

from collections.abc import Iterator

import click

from wloadctl.cli import text
from wloadctl.cli.maintenance import maintenance_line
from wloadctl.cli.run_text import backfill_headline, headline, lateness, stands_for
from wloadctl.contract.actions import command_line
from wloadctl.contract.overview import ListedRunJson, OverdueJson, OverviewJson, group_repeats, scratch_kind
from wloadctl.wording import counted, some_of

MOST_REPEATS = 5  # whose numbers are given


def morning_report(report: OverviewJson) -> Iterator[str]:
    yield from (click.style(line, fg="red") for line in _alarms(report))
    yield f"Runs in the last 24 hours: {text.state_counts(report['counts']) or 'none'}"
    running, queued, more = report["running"], report["queued"], report["more"]
    due = ((text.due(each["due_at"]), each["plan"], "disabled" if each["disabled"] else "") for each in report["next"])
    sections = {
        "Failed (`wloadctl why RUN` says what to do, and `wloadctl ack RUN` that nothing is needed)": [
            *_grouped(report["failed"], more.get("failed", {}))
        ],
        "Stale, outdated or in doubt (`wloadctl why RUN` says what to rerun; `wloadctl ack RUN` lets it stay)": [
            *(
                f"  {headline(run)}; {text.plain(run['stale'] or run['outdated'] or run['doubt'])}"
                for run in report["stale"]
            ),
            *_left_out(more.get("stale", {})),
        ],
        "Not ended, and in need of a person": [*_runs([run for run in [*running, *queued] if run["needs_person"]])],
        "Backfills in need of a person (`wloadctl why backfill:N` says what to do)": [
            f"  {backfill_headline(each)}" for each in report["backfills"] if each["needs_person"]
        ],
        "Held since a restore (`wloadctl fires PLAN` lists them, and `wloadctl held` runs or drops them)": [
            *_due_times(report["held"])
        ],
        "Passed with warnings, or by force": [*_grouped(report["warning"], more.get("warning", {}))],
        "Missed (`wloadctl fires PLAN` says why)": [*_due_times(report["missed"])],
        "Running": [*_runs([run for run in running if not run["needs_person"]]), *_left_out(more.get("running", {}))],
        "Backfills": [f"  {backfill_headline(each)}" for each in report["backfills"] if not each["needs_person"]],
        "Waiting to start": [
            *_grouped([run for run in queued if not run["needs_person"]], more.get("queued", {})),
            *_due_times(report["waiting"]),
        ],
        "Next": [*text.table((), due, indent="  "), *_later(len(more.get("next", {})))],
        "Disabled": [
            f"  {plan}" + (f", up to and including {until}" if until else "")
            for plan, until in report["disabled_plans"].items()
        ],
        "Edited since they were loaded": [f"  {plan}" for plan in report["changed_plans"]],
    }
    for title, lines in sections.items():
        if lines:
            yield f"\n{click.style(title, bold=True)}"
            yield from lines


def _alarms(report: OverviewJson) -> Iterator[str]:
    if report["daemon"] is None:
        yield "The daemon is not running, so no schedule fires: wloadctl daemon start"
    if report["trouble"]:
        yield f"The daemon starts nothing: {report['trouble']}"
    if report["heartbeat_problem"]:
        yield f"The heartbeat fails: {report['heartbeat_problem']}"
    yield from map(maintenance_line, report["maintenance"])
    for agent, reason in report["silent_agents"].items():
        yield f"Agent {agent} does not answer: {text.plain(reason)}"
    for each in report["set_aside"]:
        yield f"Plan {each['plan']} is set aside until it is loaded again: {text.plain(each['problem'])}"
    for calendar in report["calendars"]:
        yield f"For {some_of(calendar['plans'], MOST_REPEATS)}, {calendar['problem']}"


def _runs(runs: list[ListedRunJson]) -> Iterator[str]:
    for run in runs:
        late, kind = lateness(run), scratch_kind(run)
        yield f"  {headline(run)}{f' ({kind})' if kind else ''}" + (click.style(f"  {late}", fg="red") if late else "")
        rows = ((node["name"], node["state"], node["reason"]) for node in run["nodes"])
        yield from text.table((), rows, indent="      ")
        if run["more_nodes"]:
            yield f"      and {counted(run['more_nodes'], 'more node')}; see `wloadctl status {run['run']}`"


def _grouped(runs: list[ListedRunJson], left_out: dict[str, int]) -> Iterator[str]:
    """Shows each plan's first run in full, and its others on one line."""
    for first, others, more in group_repeats(runs, left_out):
        yield from _runs([first])
        if more:
            plan, names = first["plan"], [f"{run['run']} ({stands_for(run)})" for run in others]
            which = f": {some_of(names, MOST_REPEATS, more)}" if names else ""
            yield f"    and {counted(more, 'more run')} of {plan}{which}; see `{command_line('runs', plan)}`"
    listed = {run["plan"] for run in runs}
    yield from _left_out({plan: count for plan, count in left_out.items() if plan not in listed})


def _left_out(by_plan: dict[str, int]) -> Iterator[str]:
    if by_plan:
        runs = counted(sum(by_plan.values()), "more run")
        yield f"  and {runs}, of {some_of(list(by_plan), MOST_REPEATS)}; see `wloadctl runs`"


def _later(plans: int) -> Iterator[str]:
    if plans:
        yield f"  and {counted(plans, 'more plan')}; see `wloadctl plans`"


def _due_times(plans: list[OverdueJson]) -> Iterator[str]:
    for each in plans:
        yield f"  {each['plan']}: {counted(each['count'], 'due time')}, the last at {text.due(each['last_due_at'])}"
