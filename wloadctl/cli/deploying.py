"""Commands that load plans, compare their versions and go back to one."""

import tempfile
from collections.abc import Iterator
from contextlib import closing

import click

from wloadctl.cli import text
from wloadctl.cli.options import (
    encoding_option,
    files_argument,
    folder_option,
    key_option,
    limit_option,
    pairs_option,
    plan_argument,
    reason_option,
)
from wloadctl.cli.output import emit, note_if_cut, print_notes
from wloadctl.cli.plans import next_due
from wloadctl.cli.root import command
from wloadctl.client import Transport
from wloadctl.client.sending import with_files
from wloadctl.contract.loading import DifferenceJson, Load, LoadedJson
from wloadctl.contract.versions import ComparisonJson, Diff, ListVersions, PlanVersionJson, Rollback
from wloadctl.home import Home
from wloadctl.wording import some_of

_MOST_NAMED = 10
_SHORT_DIGEST = 12
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

_preview_option = click.option("--dry-run", is_flag=True, help="Print what would change, and change nothing.")


def _difference_lines(difference: DifferenceJson) -> Iterator[str]:
    for line in difference["lines"]:
        yield click.style(text.plain(line.expandtabs()), fg=_COLOURS.get(line[:1]))
    for words, names in (("added", difference["added"]), ("removed", difference["removed"])):
        if names:
            yield f"  {words}: {some_of(names, _MOST_NAMED)}"
    for change in ("added", "removed", "changed"):
        if paths := [each["path"] for each in difference["code"] if each["change"] == change]:
            yield f"  {change} in the code: {some_of(paths, _MOST_NAMED)}"
    for each in difference["changed"]:
        old, new = ("none" if value is None else text.plain(value) for value in (each["old"], each["new"]))
        inherited = f" (inherited from {each['set_on']})" if each["set_on"] else ""
        yield f"  {each['attribute']}: {old} -> {new}{inherited}, for {some_of(each['nodes'], _MOST_NAMED)}"
    if difference["affected"]:
        yield f"  plans that depend on it: {some_of(difference['affected'], _MOST_NAMED)}"


def _loaded_lines(plan: LoadedJson) -> Iterator[str]:
    name, difference = plan["plan"], plan["difference"]
    if plan["unloaded"]:
        yield f"{name}: {'would be ' if difference else ''}unloaded, as its file is gone"
    else:
        would = "would be " if difference and plan["new_version"] else ""
        due = f"; next due: {next_due(plan)}" if next_due(plan) else ""
        if difference and plan["was_due_at"] not in (None, plan["next_due_at"]):
            due = f"{due or '; not due any more'} (was {text.due(plan['was_due_at'])})"
        yield f"{name}: {would}version {plan['version']}{'' if plan['new_version'] else ', unchanged'}{due}"
    if difference:
        yield from _difference_lines(difference)


@command(
    "load",
    "load plans/ --prune --dry-run",
    'load plans/ --prune --reason "$(git rev-parse HEAD)"',
    "load etl.xml --name nightly --schedule '30 2 * * *'",
)
@files_argument
@click.option("--name", help="In place of the plan's own.")
@click.option(
    "--schedule", multiple=True, help="In place of the plan's own, until replaced. Repeatable; '' takes it back."
)
@click.option("--prune", is_flag=True, help="Unload the plans that came from the folder and are gone.")
@pairs_option("--rename", "renames", "OLD=NEW", "Give the plan NEW all the state and history of OLD.")
@click.option("--force", is_flag=True, help="Prune a plan that has state, although this load adds another.")
@click.option("--disabled", is_flag=True, help="Disable the plans that are new.")
@click.option("--strict", is_flag=True, help="Load nothing if a plan would wait for one, or a node, that is not there.")
@folder_option
@reason_option
@_preview_option
@encoding_option
@key_option
def load(
    transport: Transport,
    files: list[str],
    name: str | None,
    schedule: list[str],
    prune: bool,
    renames: dict[str, str],
    force: bool,
    disabled: bool,
    strict: bool,
    folder: str | None,
    reason: str,
    dry_run: bool,
    encoding: str | None,
    key: str | None,
) -> None:
    """Store a version of each plan, or of each plan in a folder. All are loaded, or none."""
    request = Load(
        files=files,
        name=name,
        schedule=schedule or None,
        encoding=encoding,
        prune=prune,
        renames=renames,
        force=force,
        disabled=disabled,
        strict=strict,
        reason=reason,
        dry_run=dry_run,
        request_key=key,
    )
    request = with_files(transport, request, folder)
    results = _preview(transport, request) if dry_run else _load(transport, request)
    print_notes(line for plan in results for line in plan["notes"])
    emit(results, lambda _: (line for plan in results for line in _loaded_lines(plan)))


def _load(transport: Transport, request: Load) -> list[LoadedJson]:
    connection = transport.connect_or_embed()
    results = connection.call(request)
    if connection.is_embedded and any(plan["schedule"] or plan["onfile"] for plan in results):
        print_notes(["schedules need the daemon; start it with `wloadctl daemon start`"])
    return results


def _preview(transport: Transport, request: Load) -> list[LoadedJson]:
    """Where there is no home yet, it tries the load in one that it throws away."""
    if transport.is_remote or transport.home.path.exists():
        return transport.command(request)
    print_notes([f"there is no home at {transport.home.path} yet, so every plan is new"])
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Transport(Home(folder, transport.home.named_config))) as trial,
    ):
        return trial.command(request)


@command("versions", "versions nightly")
@plan_argument()
@limit_option(100)
@click.option("--before", type=int, metavar="N", help="Only earlier versions.")
def versions(transport: Transport, plan: str, limit: int, before: int | None) -> None:
    """List a plan's versions, newest first."""
    found = transport.query(ListVersions(plan=plan, limit=limit, before=before))
    has_code = any(each["code"] for each in found)

    def row(version: PlanVersionJson) -> list[object]:
        code = "pruned" if version["code_pruned"] else (version["code"] or "")[:_SHORT_DIGEST]
        return [version["version"], text.when(version["loaded_at"]), *[code] * has_code, version["reason"]]

    header = ("VERSION", "LOADED", *["CODE"] * has_code, "REASON")
    emit(found, lambda _: text.table(header, map(row, found), "It has no earlier version."))
    note_if_cut(found, limit, "earlier versions", lambda: f"--before {found[-1]['version']}")


@command("diff", "diff nightly", "diff nightly 3 5")
@plan_argument()
@click.argument("old", metavar="[N", type=int, required=False)
@click.argument("new", metavar="[M]]", type=int, required=False)
def diff(transport: Transport, plan: str, old: int | None, new: int | None) -> None:
    """Compare version N of a plan with version M. By default, the one before with the present one."""

    def lines(found: ComparisonJson) -> Iterator[str]:
        yield f"{plan}: from version {found['old']} to {found['new']}{'' if found['lines'] else ', no line differs'}"
        yield from _difference_lines(found)

    emit(transport.query(Diff(plan=plan, old=old, new=new)), lines)


@command("rollback", "rollback nightly --dry-run", "rollback nightly --to 3 --reason 'the new join is wrong'")
@plan_argument()
@click.option("--to", type=int, metavar="N", help="The version. Default: the one before.")
@reason_option
@_preview_option
@key_option
def rollback(transport: Transport, plan: str, to: int | None, reason: str, dry_run: bool, key: str | None) -> None:
    """Load the text and the code of an earlier version again. The files on disk stay as they are."""
    result = transport.ask(Rollback(plan=plan, to=to, reason=reason, dry_run=dry_run, request_key=key))
    print_notes(result["notes"])
    emit(result, _loaded_lines)
