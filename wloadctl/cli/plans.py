"""Commands about loaded plans."""

import click

from wloadctl.cli import text
from wloadctl.cli.options import (
    key_option,
    limit_option,
    node_argument,
    plan_argument,
    reason_option,
)
from wloadctl.cli.output import emit, note_if_cut, print_notes
from wloadctl.cli.root import command
from wloadctl.client import Transport
from wloadctl.client.paths import shortened
from wloadctl.contract.plans import (
    ListedPlanJson,
    ListFires,
    ListPlans,
    PlanJson,
    SetDisabled,
    Unload,
)


def next_due(plan: PlanJson) -> str:
    due = text.due(plan["next_due_at"]) or ("after its run" if plan["schedule"] else "")
    if not plan["disabled"]:
        return due
    if not plan["disabled_until"]:
        return "disabled"
    until = f"disabled up to and including {plan['disabled_until']}"
    return f"{due} ({until})" if plan["next_due_at"] else until


@command("unload", "unload nightly")
@plan_argument()
@key_option
def unload(transport: Transport, plan: str, key: str | None) -> None:
    """Take a plan out. Its history and stored variables stay, and its runs go on."""
    result = transport.command(Unload(plan=plan, request_key=key))
    print_notes(f"plan {name} has a <flow> to {plan}, and cannot run without it" for name in result["called_by"])
    waiting = (name for name in result["needed_by"] if name not in result["called_by"])
    print_notes(f"plan {name} waits for {plan}, and cannot end without it" for name in waiting)
    emit(result, lambda _: [f"{plan} is unloaded", *(f"run {number} goes on" for number in result["active_runs"])])


@command("plans", "plans")
def plans(transport: Transport) -> None:
    """List the loaded plans, and when each is due."""

    def row(plan: ListedPlanJson) -> list[object]:
        last = [plan["last_run"]["run"], plan["last_run"]["state"]] if plan["last_run"] else ["", ""]
        remarks = [f"set aside: {plan['problem']}"] if plan["problem"] else []
        remarks += [shortened(f"{path} has changed since it was loaded") for path in plan["changed_files"]]
        remarks += [f"{node} is disabled" for node in plan["disabled_nodes"]]
        return [
            plan["plan"],
            plan["version"],
            "; ".join(plan["schedule"]) or plan["onfile"],
            next_due(plan),
            *last,
            "; ".join(remarks),
        ]

    header = ("PLAN", "VERSION", "SCHEDULE", "NEXT DUE", "LAST RUN", "STATE", "")
    emit(transport.query(ListPlans()), lambda found: text.table(header, map(row, found), "No plan is loaded."))


@command("fires", "fires nightly")
@plan_argument()
@limit_option(1000)
@click.option("--before", metavar="TIME", help="Only earlier due times.")
def fires(transport: Transport, plan: str, limit: int, before: str | None) -> None:
    """List a plan's due times, and what became of each."""
    found = transport.query(ListFires(plan=plan, limit=limit, before=before))
    rows = (
        (each["due_at"], each["result"], each["run"], "; ".join(filter(None, (each["file"], each["reason"]))))
        for each in found
    )
    emit(found, lambda _: text.table(("DUE", "RESULT", "RUN", "REASON"), rows, "It has not been due yet."))
    note_if_cut(found, limit, "earlier due times", lambda: f"--before {found[0]['due_at']}")


@command("disable", "disable nightly --until 2027-01-06", "disable nightly rates --reason 'the feed is down'")
@plan_argument()
@node_argument(required=False)
@click.option("--until", metavar="DATE", help="The last run date to leave out.")
@reason_option
@key_option
def disable(transport: Transport, plan: str, node: str | None, until: str | None, reason: str, key: str | None) -> None:
    """Turn a plan's schedule off, or skip a node in future runs."""
    request = SetDisabled(plan=plan, disabled=True, node=node, until=until, reason=reason, request_key=key)
    limit = f" up to and including {until}" if until else ""
    emit(transport.command(request), lambda _: [f"{node or plan} is disabled{limit}"])


@command("enable", "enable nightly", "enable nightly rates")
@plan_argument()
@node_argument(required=False)
@reason_option
@key_option
def enable(transport: Transport, plan: str, node: str | None, reason: str, key: str | None) -> None:
    """Undo `disable`. Nothing from the past is started."""
    request = SetDisabled(plan=plan, disabled=False, node=node, reason=reason, request_key=key)
    emit(transport.command(request), lambda _: [f"{node or plan} is enabled"])
