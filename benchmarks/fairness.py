"""Whether one plan's load makes another plan late."""

import time
from contextlib import contextmanager
from datetime import date, timedelta
from statistics import median

from benchmarks.measuring import COMMAND, Figure, cpu_seconds, database, installation, memory, timed, true_jobs
from tests.installation import eventually
from tests.markup import job, plan

CONFIG = "[queue.bystander]\nslots = 1\n"
BYSTANDER = plan("bystander", job("tick", queue="bystander"), schedule="* s 2", catchup="all")


@contextmanager
def beside_a_bystander(wl, what, figures):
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
    figures.append(Figure(measure, f"at most {worst:.2f} s late, over {ended - began:.0f} s", "2 s", worst <= 2))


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
    ratio = median(_cpu_for(3660) for _ in range(3)) / median(_cpu_for(366) for _ in range(3))
    yield Figure("CPU for 3,660 queued `afterprevious` runs", f"{ratio:.1f} times that for 366", "13", ratio <= 13)
    figures = []
    with installation(CONFIG) as wl:
        wl.start().load(BYSTANDER, name="bystander")
        with beside_a_bystander(wl, "3,660 queued runs", figures):
            _work_through(wl, 3660)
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


def large():
    figures, sizes = [], []
    with installation(CONFIG) as wl:
        wl.start().write("plan.xml", true_jobs(199_000, wide=True, agentid="local"))
        timed(wl, COMMAND, "load", "plan.xml")
        wl.load(BYSTANDER, name="bystander")
        with beside_a_bystander(wl, "five triggers and cancels of 200,000 nodes", figures):
            for _ in range(5):
                timed(wl, COMMAND, "trigger", "plan")
                time.sleep(5)
                timed(wl, COMMAND, "cancel", "plan")
                while not _has_no_active_run(wl, "plan"):
                    time.sleep(0.2)
                time.sleep(2)  # the turn that stored the run's end still holds the run
                sizes.append(memory(wl.daemon.pid))
    yield from figures
    result = ", ".join(f"{size:.0f}" for size in sizes) + " MiB"
    yield Figure("The daemon after each of those cancels", result, "no steady growth", sizes[-1] <= sizes[1] * 1.1)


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
