"""A full disk, a locked or absent database and a clock that jumps."""

import errno
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy

from tests.daemon.rig import begun, node, ping, reach, results_on_disk, table, tamper
from tests.installation import eventually, gated, noting, outcomes
from tests.markup import job, parallel, plan, serial, tag
from tests.servers import require

QUICK_TO_COMPLAIN = "import wloadctl.daemon.alerts.sender as alerts; alerts.TROUBLE_WORTH_TELLING = 0.1"


@pytest.fixture
def cramped(wl):
    """The home is a file system of its own, of 8 MiB."""
    mounting = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m,nr_inodes=200,mode=700", "tmpfs", wl.home])
    require(mounting.returncode == 0, "needs the right to mount a tmpfs, as root has")
    yield wl
    subprocess.run(["umount", "--lazy", wl.home], check=True)


def fill(home, chunk):
    with pytest.raises(OSError) as full:
        for number in range(1000):
            with open(home / f"filler.{number}", "wb", buffering=0) as file:
                while file.write(chunk):
                    pass
    assert full.value.errno == errno.ENOSPC


@pytest.mark.parametrize("chunk", [b"x" * 4096, b""], ids=["bytes", "inodes"])
def test_on_a_full_disk_it_stays_up_starts_nothing_says_so_and_goes_on_later(cramped, hook, chunk):
    wl = cramped
    wl.configure(table("notify.ops", url=hook.url))
    tamper(wl, QUICK_TO_COMPLAIN)
    run = wl.start().launch(serial("root", gated("a"), noting("b")))
    begun(wl, "a")
    fill(wl.home, chunk)
    wl.open("a")
    eventually(lambda: hook.having("as good as full"))
    assert "full" in wl.call("trigger", "plan", code=3).stderr and "full" in wl.out("why", run)
    assert wl.journal == ["a"]
    for filler in wl.home.glob("filler.*"):
        filler.unlink()
    assert (wl.wait(run)["state"], wl.journal) == ("succeeded", ["a", "b"])
    eventually(lambda: hook.having("working again"))


@pytest.mark.parametrize("command", ["kill {} a", "repair cancel {}"])
def test_a_job_can_be_killed_when_nothing_can_be_stored(cramped, command):
    wl = cramped
    run = wl.start().launch(noting("a", "trap 'touch stopped; exit 0' TERM; touch ready; while sleep 0.05; do :; done"))
    eventually((wl.folder / "ready").exists)
    fill(wl.home, b"x" * 4096)
    assert "full" in wl.call("trigger", "plan", code=3).stderr
    assert "1 running job" in wl.out("daemon", "status", code=None)
    assert "told a to stop" in wl.call(*command.format(run).split(), code=3).stderr
    eventually((wl.folder / "stopped").exists)
    for filler in wl.home.glob("filler.*"):
        filler.unlink()
    assert (wl.wait(run)["state"], wl.journal) == ("failed", ["a"])


def test_pruning_works_on_a_disk_that_old_logs_have_filled(cramped):
    wl = cramped.start()
    wl.run(job("a", "head -c 3M /dev/zero"))
    wl.run(job("a"))
    fill(wl.home, b"x" * 4096)
    assert wl.json("prune", "--days", 0)["runs"] == 1
    assert wl.run(job("a"))["state"] == "succeeded"


def test_with_no_daemon_a_full_disk_is_a_plain_refusal(cramped):
    cramped.run(job("a"))
    fill(cramped.home, b"x" * 4096)
    assert "disk" in cramped.call("run", cramped.write("plan.xml", noting("a")), code=3).stderr
    assert not cramped.journal


@contextmanager
def locked(wl, url, tables="runs, nodes, attempts", mode="EXCLUSIVE"):
    if url:
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
            connection.exec_driver_sql(f"LOCK TABLE {tables} IN {mode} MODE")
            yield
    else:
        with closing(sqlite3.connect(wl.home / "wloadctl.db", timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_while_the_database_is_locked_nothing_starts_and_no_result_is_lost(wl, request, kind):
    url = request.getfixturevalue("database_server").database() if kind == "postgresql" else None
    wl.configure(f'database = "{url}"' if url else "")
    run = wl.start().launch(serial("root", gated("a", "exit 3", warnningv=3), noting("b")))
    begun(wl, "a")
    with locked(wl, url):
        wl.open("a")
        eventually(lambda: "lock" in (ping(wl)["trouble"] or ""))
        assert (wl.journal, wl.states(run)["a"]) == (["a"], "running")
    assert (outcomes(wl.wait(run), "a"), wl.journal) == (["warning"], ["a", "b"])


def test_a_drain_does_not_take_a_locked_database_for_the_end_of_its_jobs(live):
    run = live.launch(parallel("root", gated("a"), gated("b")))
    begun(live, "a", "b")
    stopper = live.spawn("daemon", "stop", "--drain")
    eventually(lambda: ping(live)["draining"])
    with locked(live, None):
        live.open("a")
        eventually(lambda: ping(live)["trouble"])
    reach(live, run, a="succeeded")
    live.open("b")
    assert (stopper.wait(), live.states(run)["b"]) == (0, "succeeded")


def test_a_read_that_fails_in_mid_turn_fails_no_node(wl, database_server):
    wl.configure(f'database = "{(url := database_server.database())}"')
    run = wl.start().launch(serial("root", gated("a"), tag("recvevent", "b", progname="go")))
    wl.call("event", "send", "go")
    with locked(wl, url, "events", "ACCESS EXCLUSIVE"):
        wl.open("a")
        eventually(lambda: ping(wl)["trouble"] or wl.states(run)["b"] == "failed")
    assert wl.wait(run)["state"] == "succeeded"


def test_a_run_and_those_who_wait_for_it_outlast_a_restart_of_postgresql(wl, database_server):
    wl.configure(f'database = "{database_server.database()}"')
    tamper(wl, "import wloadctl.operations.following as feed; feed.RECHECK = 0.02")
    runner = wl.start().spawn("run", wl.write("plan.xml", serial("root", gated("a"), noting("b"))))
    assert "run" in runner.stderr.readline().lower()
    begun(wl, "a")
    database_server.stop()
    try:
        wl.open("a")
        eventually(lambda: results_on_disk(wl) and "refused" in (ping(wl)["trouble"] or "").lower())
        assert wl.journal == ["a"]
    finally:
        database_server.start()
    assert (runner.wait(), wl.journal) == (0, ["a", "b"])


def test_a_fault_that_comes_back_every_turn_stops_the_heartbeat(wl, hook):
    wl.configure(table("heartbeat", url=f"http://127.0.0.1:{hook.server_port}/", every=1))
    tamper(wl, "from wloadctl.engine import Step; Step.act_on = None")
    wl.start()
    eventually(lambda: (wl.home / "daemon.log").read_text().count("dropping the engine") >= 4)
    assert "a fault in wloadctl" in ping(wl)["trouble"]
    assert not hook.fetched and "working again" not in (wl.home / "daemon.log").read_text()


@pytest.fixture
def set_clock(wl):
    """Sets the daemon's wall clock to so many hours from the true time."""
    path = wl.write("clock", "0")
    tamper(wl, f"import time; real = time.time; time.time = lambda: real() + 3600 * float(open({str(path)!r}).read())")

    def set_to(hours):
        wl.write("clock.new", str(hours)).replace(path)
        wl.call("event", "send", "nudge")

    return set_to


@pytest.mark.parametrize("hours", [5, -5])
def test_timeouts_and_delays_keep_their_length_when_the_clock_is_set(wl, set_clock, hours):
    tree = parallel("root", gated("slow", timeout="1h"), job("flaky", "false", maxnum=2, errdelay="1h"))
    run = wl.start().launch(tree)
    reach(wl, run, flaky="retrying")
    before = datetime.fromisoformat(node(wl, run, "flaky")["retry_at"])
    set_clock(hours)
    assert (
        round((datetime.fromisoformat(node(wl, run, "flaky")["retry_at"]) - before) / timedelta(minutes=1))
        == hours * 60
    )
    assert wl.states(run) == {"root": "running", "slow": "running", "flaky": "retrying"}


def test_a_due_time_does_not_repeat_when_the_clock_is_set_back(wl, set_clock):
    due = datetime.now(UTC) + timedelta(hours=2)
    wl.start().load(plan("plan", noting("a"), schedule=f"{due.minute} {due.hour} * * *"))
    for hours in (3, 0, 3):
        set_clock(hours)
        wl.wait(1)
    assert ([fire["result"] for fire in wl.json("fires", "plan")], wl.journal) == (["started"], ["a"])
