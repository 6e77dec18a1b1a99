"""The checks of `doctor`."""

import stat
import time
from collections.abc import Iterator

from wloadctl.contract.upkeep import FindingJson
from wloadctl.engine import calendar_advice, year_lacking
from wloadctl.errors import Refusal
from wloadctl.logs import largest_logs
from wloadctl.operations.code import changed_code
from wloadctl.operations.context import AppContext
from wloadctl.operations.graph import graph_of
from wloadctl.operations.notes import notes
from wloadctl.operations.secret_exposure import exposures
from wloadctl.operations.upgrade import changes_for_plans
from wloadctl.plan.files import Files
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.plan.source import changed_files
from wloadctl.store import history, outbox

LOW_BYTES, LOW_INODES = 500 << 20, 10_000
LARGE_LOG, NOTABLE_LOG = 1 << 30, 1 << 20  # worth naming at any time, and when the disk is short
LOGS_NAMED = 5


def examine(context: AppContext) -> list[FindingJson]:
    """Makes the checks that need no link to anything. The configuration has passed by now."""
    checks = {
        "disk": _disk,
        "privacy": _privacy,
        "secrets": exposures,
        "store": _store,
        "alerts": _alerts,
        "calendars": _calendars,
        "plans": _plans,
        "upgrade": changes_for_plans,
    }
    results: list[FindingJson] = []
    for name, check in checks.items():
        try:
            problems = list(check(context))
        except Refusal as problem:
            problems = [str(problem)]
        results.append({"check": name, "problems": problems})
    return results


def _disk(context: AppContext) -> Iterator[str]:
    home = context.home
    shortage = home.shortage(LOW_BYTES, LOW_INODES) if home.jobs.exists() else None
    if shortage:
        yield f"{shortage}; make room, or `wloadctl prune --days N`"
    for path, size in largest_logs(home.jobs, LOGS_NAMED):
        if size >= (NOTABLE_LOG if shortage else LARGE_LOG):
            run = path.parent.name.partition("-")[0]
            yield f"a log of run {run} has {size >> 20:,} MiB: {path}; give its job a maxlog, and prune or empty it"


def _privacy(context: AppContext) -> Iterator[str]:
    if context.home.path.exists() and context.home.path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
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
        backlogs = outbox.backlogs(connection)
    for name, refusal, count, since, newest in backlogs:
        test = f"`wloadctl notify test {name}`"
        if name not in context.config.notify:
            yield f"{count} alerts are for {name}, which is not configured; put [notify.{name}] back, or prune them"
        elif refusal:
            yield (
                f"{count} alerts for {name} were set aside, since {context.iso(since)} ({refusal}). The last was "
                f"{outbox.in_a_line(newest)!r}, and {context.home.log} has all; once {test} works, it clears them"
            )
        else:
            yield f"{count} alerts for {name} wait, since {context.iso(since)}; try {test}"


def _calendars(context: AppContext) -> Iterator[str]:
    used = {name for plan in context.all_parsed_plans().values() for name in plan.all_calendars}
    for name in sorted(used | context.config.calendar.keys()):
        context.site.calendars.check(name)
        if year := year_lacking(context.site, name, time.time()):
            yield calendar_advice(name, year)


def _plans(context: AppContext) -> Iterator[str]:
    with context.store.reading() as connection:
        entries = history.loaded_plans(connection)
    graph, disk = graph_of(context), Files()
    yield from graph.problems(graph.plans)
    for entry in entries:
        for path in changed_files(entry.files):
            yield f"{path} has changed since {entry.name} was loaded; `wloadctl load` it again"
        try:
            plan = context.store.plan(entry.source)
        except UnreadablePlan as problem:
            yield f"plan {entry.name} is set aside, and starts nothing: {problem}; mend it and `wloadctl load` it"
            continue
        for node, flaw in plan.flaws({*plan.options.variables, *entry.variables}):
            yield f"plan {entry.name} starts no run: {node.place}: {flaw}"
        for path in changed_code(plan, disk):
            yield f"the code in {path} has changed since {entry.name} was loaded; `wloadctl load` it again"
        if (
            entry.anchors or plan.options.onfile
        ):  # a run by hand can be given what is missing, and a scheduled one cannot
            yield from notes(context.site, plan, entry.name, entry.variables)
