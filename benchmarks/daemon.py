"""How the daemon answers, and what it costs at rest."""

import sys
import time
import urllib.request
from collections import Counter

from benchmarks.measuring import (
    COMMAND,
    Figure,
    copy_rows,
    cpu_seconds,
    database,
    installation,
    medians,
    memory,
    timed,
    true_jobs,
)
from tests.installation import eventually, noting
from tests.markup import job, parallel, plan, tag
from tests.servers import free_port

BARE = (sys.executable, "-c", "import argparse, json, http.client")


def multiply_history(wl, copies):
    """Copies the one run that there is, with its nodes and attempts, one for every quarter of an hour before it."""
    times = {name: f"{name} - ({copies} - n) * 900" for name in ("created_at", "started_at", "ended_at")}
    with database(wl) as connection:
        for table, key in (("runs", "number"), ("nodes", "run"), ("attempts", "run")):
            copy_rows(connection, table, copies - 1, times | {key: "n + 1"})
        return connection.execute("SELECT count(*) FROM attempts").fetchone()[0]


def status():
    with installation() as empty, installation("retention_days = 0") as full:
        full.load(true_jobs(100, wide=True))
        full.call("run", "plan")
        attempts = multiply_history(full, 10_000)
        empty.start(), full.start()
        commands = [(wl, COMMAND, word) for word in ("status", "runs") for wl in (empty, full)]
        bare, status, status_full, runs, runs_full = medians(31, (empty, *BARE), *commands)
    result = f"{status * 1000:.0f} ms, {status / bare:.1f} times a bare Python's {bare * 1000:.0f} ms"
    yield Figure("`status` through the daemon", result, "at most 2.5 times", status / bare <= 2.5)
    ratios = status_full / status, runs_full / runs
    result = f"{ratios[0]:.2f} and {ratios[1]:.2f} times their time on an empty store"
    yield Figure(f"`status` and `runs` with {attempts:,} attempts", result, "at most 1.5 times", max(ratios) <= 1.5)


def burst():
    with installation() as wl:
        wl.start()
        due = int(time.time()) + 20
        schedule = time.strftime("%H%M%S d 1", time.gmtime(due))
        files = [wl.write(f"p{n}.xml", plan(f"p{n}", noting(f"j{n}"), schedule=schedule)) for n in range(1000)]
        wl.call("load", *files)
        time.sleep(due - time.time())
        answers = []
        while len(wl.journal) < 1000:
            answers.append(timed(wl, COMMAND, "status")[0])
        took = time.time() - due
        eventually(lambda: not wl.json("daemon", "status")["active_runs"])
        once = set(Counter(wl.journal).values()) == {1} and len(wl.json("runs", "--limit", 2000)) == 1000
    verdict = "all ran once" if once else "NOT once each"
    result = f"{verdict}, within {took:.1f} s; `status` took {max(answers):.2f} s at most"
    yield Figure("1,000 plans due in the same second", result, "all start once; `status` answers", once)


def cpu_share(pid, seconds):
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return (cpu_seconds(pid) - before) / seconds * 100


def idle():
    port = free_port()
    with installation(f'[web]\nlisten = "127.0.0.1:{port}"') as wl:
        wl.start().load(plan("nightly", job("a"), schedule="30 2 29 2 *", calendar="DE"), name="nightly")
        wl.load(true_jobs(1000, wide=True))
        token = wl.out("token", "create", "bench", "--role", "viewer")
        for path in ("/", "/api/v1/runs", "/metrics"):
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}{path}", headers={"Authorization": f"Bearer {token}"}
            )
            urllib.request.urlopen(request).close()
        pid, sizes = wl.daemon.pid, []
        for runs in (10, 100):
            for _ in range(runs):
                timed(wl, COMMAND, "run", "plan")
            sizes.append(memory(pid))
        time.sleep(5)
        share = cpu_share(pid, 30)
        result = f"{sizes[0]:.0f} MiB, and {sizes[1]:.0f} MiB after 100,000 more jobs; {share:.3f}% of a core"
        met = max(sizes) <= 90 and sizes[1] - sizes[0] < 2 and share < 0.05
        yield Figure("Idle daemon, web listener included", result, "90 MiB, no growth, no steady CPU", met)
        waits = [
            tag("nulljob", f"g{n}", condition="if(systime('hh') > 24) CTL_DOIT else CTL_WAIT") for n in range(4000)
        ]
        waits += [tag("recvevent", f"e{n}", progname=f"e{n}") for n in range(3000)]
        waits += [tag("filewatch", f"f{n}", progname=f"in/{n}.csv") for n in range(3000)]
        wl.launch(parallel("root", *waits), name="waits")
        time.sleep(5)
        yield Figure("10,000 waiting gates, events and files", f"{cpu_share(pid, 60):.1f}% of a core")
