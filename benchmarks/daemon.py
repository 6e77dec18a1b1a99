"""How the daemon answers, and what it costs at rest."""

import time
import urllib.request
from datetime import date, timedelta

from benchmarks.measuring import (
    BARE,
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
from tests.markup import job, parallel, plan, tag
from tests.servers import free_port


def give_a_long_past(wl, nights):
    """Runs a plan of 100 jobs once, and copies that run, with a line of the audit trail, to each earlier night."""
    wl.load(true_jobs(100, wide=True))
    wl.call("run", "plan")
    back = f"({nights} - n)"
    changes = {name: f"{name} - {back} * 86400" for name in ("at", "due_at", "created_at", "started_at", "ended_at")}
    changes["rundate"] = f"strftime('%Y%m%d', 'now', -{back} || ' days')"
    with database(wl) as connection:
        connection.execute("DELETE FROM audit WHERE action <> 'trigger'")
        numbered = {"runs": ["number"], "audit": ["run", "id"]} | dict.fromkeys(
            ("partitions", "nodes", "attempts"), ("run",)
        )
        for table, keys in numbered.items():
            copy_rows(connection, table, nights - 1, changes | {key: f"{key} + n" for key in keys})
        return connection.execute("SELECT count(*) FROM attempts").fetchone()[0]


def status():
    month = "--from", date.today() - timedelta(400), "--to", date.today() - timedelta(370)
    questions = [
        ["status"],
        ["runs"],
        ["runs", "--state", "failed"],
        ["runs", "--state", "succeeded", *month],
        ["audit", "--plan", "plan", "--action", "trigger"],
        ["audit", "--actor", "nobody"],
        ["audit", *month],
        ["jobs"],
        ["jobs", "--slowest", *month],
        ["why", "plan", "--slow"],
    ]
    with installation() as empty, installation("retention_days = 0\naudit_days = 0") as full:
        give_a_long_past(empty, 1)
        attempts = give_a_long_past(full, 10_000)
        empty.start(), full.start()
        bare, status = medians(31, (empty, *BARE), (empty, COMMAND, "status"))
        times = [medians(11, (empty, COMMAND, *words), (full, COMMAND, *words)) for words in questions]
    result = f"{status * 1000:.0f} ms, {status / bare:.1f} times a bare Python's {bare * 1000:.0f} ms"
    yield Figure("`status` through the daemon", result, "at most 2.5 times", status / bare <= 2.5)
    for command in dict.fromkeys(words[0] for words in questions):
        worst = max(long / short for words, (short, long) in zip(questions, times, strict=True) if words[0] == command)
        result = f"{worst:.2f} times its time with one run"
        yield Figure(f"`{command}` with {attempts:,} attempts", result, "at most 2 times", worst <= 2)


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
        result = f"{sizes[0]:.1f} MiB, and {sizes[1]:.1f} MiB after 100,000 more jobs; {share:.3f}% of a core"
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
