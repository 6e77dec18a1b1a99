"""What `doctor` names, and what `prune` leaves and tells of itself."""

import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from tests.daemon.rig import signal_once_at
from tests.markup import job, plan, tag

DAY = 86400


def in_store(wl, statement, *values):
    with closing(sqlite3.connect(wl.home / "wloadctl.db", timeout=60)) as store, store:
        return store.execute(statement, values).fetchall()


def test_doctor_names_a_flow_with_no_plan_an_unreadable_plan_and_a_huge_log(wl):
    wl.load(tag("flow", "call", progname="gone"), name="caller")
    wl.load(plan("broken", job("a"), schedule="@yearly"), name="broken")
    wl.run(job("chatty"))
    in_store(wl, "UPDATE source_files SET content = ? WHERE path LIKE '%/broken.xml'", b"<nosuchtag/>")
    (log,) = wl.home.glob("jobs/*/*.log")
    os.truncate(log, 2 << 30)  # which takes no room
    report = wl.out("doctor", code=1)
    assert "the flow call of caller calls gone, which is not loaded" in report
    assert "plan broken is set aside" in report and "ok       calendars" in report
    assert f"a log of run 1 has 2,048 MiB: {log}" in report


def test_a_prune_of_no_runs_leaves_a_line_that_counts_all_else_that_went(wl):
    wl.configure("audit_days = 30")
    for name in ("old", "recent"):
        wl.call("event", "send", name)
    now = time.time()
    in_store(wl, "UPDATE audit SET at = at - ? WHERE id = 1", 31 * DAY)
    in_store(wl, "INSERT INTO outbox (id, at, channel, event, text) VALUES (1, 0, 'gone', 'daemon', 'news')")
    for key, age in (("old", 8), ("recent", 6)):
        in_store(wl, "INSERT INTO receipts (key, fingerprint, at) VALUES (?, '', ?)", key, now - age * DAY)
    wl.call("prune", "--days", 0)
    assert in_store(wl, "SELECT id, action FROM audit ORDER BY id") == [(2, "event send"), (3, "prune")]
    assert in_store(wl, "SELECT key FROM receipts WHERE fingerprint = ''") == [("recent",)]
    assert (
        "0 runs that ended more than 0 days ago, 1 alerts that were never delivered, 1 audit lines older than 30 days"
        in wl.out("audit")
    )


def test_the_record_of_deadlines_is_kept_as_long_as_the_audit_trail(wl):
    wl.configure("audit_days = 30")
    wl.load(job("a", deadline="1h"))
    for age in (31, 29):
        wl.call("run", "plan", "--date", f"202601{age}")
        in_store(wl, "UPDATE deadlines SET deadline = deadline - ? WHERE rundate = ?", age * DAY, f"202601{age}")
    wl.call("prune", "--days", 0)
    assert [each["rundate"] for each in wl.json("deadlines", "--from", "20260101")] == ["20260129"]
    assert "1 deadlines older than 30 days" in wl.out("audit")


def folders(wl):
    return sorted(each.name for each in wl.home.glob("jobs/*") if not each.name.startswith("."))


STEPS = [
    "wloadctl.store.upkeep:delete_runs",
    "wloadctl.store.upkeep:record_prune",  # before the commit
    "shutil:rmtree",
    "os:rmdir",  # its logs are gone
    "wloadctl.store.upkeep:delete_sources",
]


@pytest.mark.parametrize("step", STEPS)
def test_a_prune_that_is_killed_is_completed_by_the_next(wl, step):
    signal_once_at(wl, step, signal.SIGKILL)
    signalled = wl.write("signalled", "")  # which holds the signal back
    wl.start()
    for number in range(3):
        wl.run(job("a", f"echo {number}"))
    last = folders(wl)[-1]
    signalled.unlink()
    assert wl.call("prune", "--days", 0, code=None).returncode
    assert wl.daemon.wait() == -signal.SIGKILL
    assert len(folders(wl)) >= len(in_store(wl, "SELECT * FROM runs"))
    wl.call("prune", "--days", 0)
    assert (folders(wl), in_store(wl, "SELECT number FROM runs")) == ([last], [(3,)])
    assert len(in_store(wl, "SELECT * FROM sources")) <= 1


def test_a_prune_removes_the_folders_of_runs_that_are_gone_and_no_other(live):
    for _ in range(3):
        live.run(job("a"))
    in_store(live, "DELETE FROM runs WHERE number < 3")
    # Of a run that a restored backup knows by its number only, of one that is being made, and of no run.
    for name in ("3-5ab", "4-5ab", "1-notes"):
        (live.home / "jobs" / name).mkdir()
    stuck = live.home / "jobs" / "2-0"
    stuck.symlink_to(live.folder)
    before = folders(live)
    assert live.json("prune") == {"runs": 0, "days": 90}
    assert [name[0] for name in sorted({*before} - {*folders(live)})] == ["1", "2"]
    assert "2 folders of runs that were gone" in live.out("audit")
    assert f"cannot prune {stuck}" in (live.home / "daemon.log").read_text()
