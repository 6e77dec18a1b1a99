"""Whether one plan's load makes another plan late."""

import time
from contextlib import contextmanager
from datetime import date, timedelta
from statistics import median

from benchmarks.measuring import (
    COMMAND,
    Figure,
    cpu_seconds,
    database,
    installation,
    memory,
    ratio_figure,
    timed,
    true_jobs,
)
from tests.installation import eventually
from tests.markup import job, plan

CONFIG = "[queue.bystander]\nslots = 1\n"
BYSTANDER = plan("bystander", job("tick", queue="bystander"), schedule="* s 2", catchup="all")


@contextmanager
def beside_a_bystander(wl, what, figures, most=2):
    """Adds a figure for how late the job of a plan that is due every two seconds starts during the block."""
    began = time.time()
    yield
    ended = time.time()
    starts = "SELECT due_at, attempts.started_at FROM runs JOIN attempts ON run = runs.number WHERE plan = 'bystander'"

    def lateness():
        with database(wl) as connection:
            found = dict(connection.execute(starts))
        late = [started - due for due, started in found.items() if began <= due <= ended]
        return max(found, default=0) > ended and late

    worst = max(eventually(lateness))
    measure = f"A bystander due every 2 s, through {what}"
    figures.append(
        Figure(measure, f"at most {worst:.2f} s late, over {ended - began:.0f} s", f"{most} s", worst <= most)
    )


def _has_no_active_run(wl, name):
    with database(wl) as connection:
        active = "SELECT 1 FROM runs WHERE plan = ? AND state IN ('queued', 'running') LIMIT 1"
        return not connection.execute(active, [name]).fetchone()


def _work_through(wl, days):
    """Queues that many runs, each behind the one before, and waits for the last. Returns the daemon's CPU time."""
    name, before = f"queued{days}", cpu_seconds(wl.daemon.pid)
    wl.load(plan(name, job("a"), afterprevious="Y"), name=name)
    first = date(2010, 1, 1)
    timed(wl, COMMAND, "backfill", name, "--from", first, "--to", first + timedelta(days - 1))
    timed(wl, COMMAND, "status")
    timed(wl, COMMAND, "why", name)
    while not _has_no_active_run(wl, name):
        time.sleep(0.2)
    return cpu_seconds(wl.daemon.pid) - before


def _cpu_for(days):
    """Takes a new daemon each time, since one that has just made a large prediction leaves out the next ones."""
    with installation(CONFIG) as wl:
        _work_through(wl.start(), 10)
        return _work_through(wl, days)


def queued():
    few, many = map(median, zip(*((_cpu_for(300), _cpu_for(3000)) for _ in range(3)), strict=True))
    yield ratio_figure("CPU for 3,000 queued `afterprevious` runs", many, few, "300 runs'", 11)
    figures = []
    with installation(CONFIG) as wl:
        wl.start().load(BYSTANDER, name="bystander")
        with beside_a_bystander(wl, "3,000 queued runs", figures):
            _work_through(wl, 3000)
    yield from figures


def downtime():
    figures = []
    with installation(CONFIG) as wl:
        for number in range(20):
            wl.load(plan(f"p{number}", job("a"), schedule="* * * * *"), name=f"p{number}")
        with database(wl) as connection:
            connection.execute("UPDATE plans SET cursor = cursor - 30 * 86400")
        wl.start().load(BYSTANDER, name="bystander")
        with beside_a_bystander(wl, "20 per-minute plans that are back from a month's downtime", figures):
            while _count(wl, "fires") < 20 * 30 * 1440:
                time.sleep(2)
    yield from figures


def _count(wl, table):
    with database(wl) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def _trigger_and_cancel(wl):
    """Cancels the plan's run once its jobs have begun. Returns the daemon's memory afterwards."""
    number = wl.out("trigger", "plan")
    eventually(lambda: _count(wl, f"attempts WHERE run = {number}"))
    timed(wl, COMMAND, "cancel", number)
    eventually(lambda: _has_no_active_run(wl, "plan"))
    time.sleep(1)  # the turn that stored the run's end still holds the run
    return memory(wl.daemon.pid)


def large():
    figures = []
    with installation(CONFIG) as wl:
        wl.start().write("plan.xml", true_jobs(199_000, wide=True, agentid="local"))
        timed(wl, COMMAND, "load", "plan.xml")
        wl.load(BYSTANDER, name="bystander")
        with beside_a_bystander(wl, "five triggers and cancels of 200,000 nodes", figures, most=1):
            sizes = [_trigger_and_cancel(wl) for _ in range(5)]
        sizes += [_trigger_and_cancel(wl) for _ in range(10)]
    yield from figures
    yield ratio_figure("The daemon after fifteen such cancels", sizes[-1], sizes[0], "the first's", 1.05, "MiB")


def files():
    figures = []
    with installation(CONFIG) as wl:
        wl.start().load(BYSTANDER, name="bystander")
        wl.load(plan("plan", job("a"), onfile="inbox/*.csv", settle=1, maxruns=8))
        for number in range(10_000):
            wl.write(f"coming/{number}.csv", "")
        with beside_a_bystander(wl, "10,000 files that come at once", figures):
            (wl.folder / "coming").rename(wl.folder / "inbox")
            while _count(wl, "runs WHERE plan = 'plan' AND state = 'succeeded'") < 10_000:
                time.sleep(1)
    yield from figures
