"""Commands that turn other schedulers' files into plans. Each imports its importer only when it runs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from wloadctl.cli import text
from wloadctl.cli.options import encoding_option
from wloadctl.cli.output import emit
from wloadctl.cli.root import Function, cli, command
from wloadctl.client import Transport
from wloadctl.client.paths import absolute, shortened
from wloadctl.errors import Refusal
from wloadctl.wording import counted

if TYPE_CHECKING:
    from wloadctl.importers.draft import Conversion


@cli.group("import")
def import_group() -> None:
    """Turn another scheduler's file into plans.

    It runs nothing and contacts nothing. Exit codes: 0 all was carried, 1 there are notes, 2 the file cannot be read.
    """


def _file_and_folder(function: Function) -> Function:
    function = click.option("--force", is_flag=True, help="Overwrite files in DIR.")(function)
    function = click.option("--out", metavar="DIR", required=True, help="The folder for the plans.")(function)
    return click.argument("file", type=click.Path())(function)


def _import(convert: Callable[[str], "Conversion"], file: str, out: str, force: bool) -> int:
    """Converts the file, writes the plans and prints the report. Returns the exit code."""
    from wloadctl.importers.folder import Report, write

    def lines(report: Report) -> Iterator[str]:
        for note in report["notes"]:
            yield shortened(f"{absolute(file)}:{note['line']}: {text.plain(note['text'])}")
        notes = counted(len(report["notes"]), "note") if report["notes"] else "nothing left out"
        yield f"Wrote {counted(len(report['plans']), 'plan')} to {out}, with {notes}. To cut over:"
        yield from (f"  {number}. {step}" for number, step in enumerate(report["next"], 1))

    report = None
    with suppress(MemoryError):  # which holds on to all that was made, for as long as it is being handled
        report = write(convert(absolute(file)), absolute(file), out, force)
    if not report:
        raise Refusal(f"{file}: there is too little memory to import it; split it, or import it where there is more")
    emit(report, lines)
    return 1 if report["notes"] else 0


@command(
    "crontab",
    "import crontab crontab.txt --out plans",
    "import crontab /etc/cron.d/etl --system --out plans",
    group=import_group,
)
@_file_and_folder
@click.option("--system", is_flag=True, help="Each entry has a user field, as in /etc/crontab.")
@click.option("--cron", type=click.Choice(["debian", "cronie"]), help="Which cron ran it. CRON_TZ needs this.")
@encoding_option
def import_crontab(
    transport: Transport, file: str, out: str, force: bool, system: bool, cron: str | None, encoding: str | None
) -> int:
    """Make a plan of each entry of a crontab."""
    from wloadctl.importers import crontab

    return _import(lambda path: crontab.convert(path, system, encoding, cron), file, out, force)


@command("dbt", "import dbt target/manifest.json --project-dir /srv/shop --out plans", group=import_group)
@_file_and_folder
@click.option("--project-dir", metavar="DIR", help="Where dbt runs. Default: the folder above the manifest's.")
def import_dbt(transport: Transport, file: str, out: str, force: bool, project_dir: str | None) -> int:
    """Make one plan of a dbt project's manifest.json."""
    from wloadctl.importers import dbt

    return _import(lambda path: dbt.convert(path, project_dir and absolute(project_dir)), file, out, force)


@command("controlm", "import controlm export.xml --new-day 07:00 --out plans", group=import_group)
@_file_and_folder
@click.option("--new-day", metavar="HH:MM", help="The server's New Day time. Default: 00:00, with a note.")
@encoding_option
def import_controlm(
    transport: Transport, file: str, out: str, force: bool, new_day: str | None, encoding: str | None
) -> int:
    """Make a plan of each folder of a Control-M XML export."""
    from wloadctl.importers import controlm

    return _import(lambda path: controlm.convert(path, new_day, encoding), file, out, force)


@command("timer", "import timer chores.xml --out plans", group=import_group)
@_file_and_folder
@encoding_option
def import_timer(transport: Transport, file: str, out: str, force: bool, encoding: str | None) -> int:
    """Make a plan of each job of a WLOADCTL timer."""
    from wloadctl.importers import timer

    return _import(lambda path: timer.convert(path, encoding), file, out, force)
