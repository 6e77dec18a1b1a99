"""`doctor` and `backup`."""

import stat
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from wloadctl.errors import Refusal
from wloadctl.plan.source import changed_files
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.notes import notes
from wloadctl.store import database, history

LOW_BYTES, LOW_INODES = 500 << 20, 10_000
CALENDAR_NOTICE = timedelta(30)


def backup(context: AppContext, file: str) -> Json:
    path = Path(file)
    if path.exists():
        raise Refusal(f"{path} exists; name a new file")
    try:
        database.back_up(context.store.engine, path)
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from None
    return {"file": file, "bytes": path.stat().st_size}


def doctor(context: AppContext) -> list[Json]:
    """The checks that need no link to anything. The configuration has passed by now."""
    checks = {
        "disk": _disk,
        "privacy": _privacy,
        "store": _store,
        "alerts": _alerts,
        "calendars": _calendars,
        "plans": _plans,
    }
    context.home.create()
    results = []
    for name, check in checks.items():
        try:
            problems = list(check(context))
        except Refusal as problem:
            problems = [str(problem)]
        results.append({"check": name, "problems": problems})
    return results


def _disk(context: AppContext) -> Iterator[str]:
    if shortage := context.home.shortage(LOW_BYTES, LOW_INODES):
        yield f"{shortage}; make room, or `wloadctl prune --days N`"


def _privacy(context: AppContext) -> Iterator[str]:
    if context.home.path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield f"others can get into the home; chmod 700 {context.home.path}"


def _store(context: AppContext) -> Iterator[str]:
    with context.store.reading() as connection:
        if (
            connection.dialect.name == "sqlite"
            and (verdict := connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()) != "ok"
        ):
            yield f"the database is damaged ({verdict}); restore a backup into a new home"


def _alerts(context: AppContext) -> Iterator[str]:
    import apprise

    for name, channel in context.config.notify.items():
        if not apprise.Apprise().add(channel.url):
            yield f"Apprise does not understand the url of notify.{name}; mend it, then `wloadctl notify test {name}`"
    with context.store.reading() as connection:
        for name, count, since in history.undelivered(connection):
            yield f"{count} alerts for {name} wait, since {context.iso(since)}; try `wloadctl notify test {name}`"


def _calendars(context: AppContext) -> Iterator[str]:
    with context.store.reading() as connection:
        entries = history.loaded_plans(connection)
    soon = date.today() + CALENDAR_NOTICE
    used = {name for entry in entries for name in context.store.plan(entry.source).all_calendars}
    for name in sorted(used | context.config.calendar.keys()):
        if context.site.calendars.has_run_out(name, soon):
            yield f"calendar {name} has no days off for {soon.year}; add them, or upgrade the holidays package"


def _plans(context: AppContext) -> Iterator[str]:
    with context.store.reading() as connection:
        entries = history.loaded_plans(connection)
    for entry in entries:
        for path in changed_files(entry.files):
            yield f"{path} has changed since {entry.name} was loaded; `wloadctl load` it again"
        if entry.anchors:  # a run by hand can be given what is missing, and a scheduled one cannot
            yield from notes(context.site, context.store.plan(entry.source), entry.variables)
