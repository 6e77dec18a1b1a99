"""Reloading, draining, the daemon's log, backups, retention and the systemd unit."""

import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from configparser import ConfigParser
from contextlib import closing
from pathlib import Path

from tests.daemon.rig import begun, node, ping, reach, table, tamper
from tests.installation import eventually, gated, noting, outcomes, states
from tests.markup import job, parallel, plan, serial, tag
from tests.servers import require

UNIT = Path(__file__).parents[2] / "etc/wloadctl.service"


def test_sighup_takes_a_new_configuration_and_leaves_running_jobs_alone(wl):
    wl.configure(table("queue.default", slots=1))
    run = wl.start().launch(parallel("root", gated("a"), noting("b")))
    reach(wl, run, a="running", b="waiting")
    wl.configure(table("queue.default", slots=2))
    wl.daemon.send_signal(signal.SIGHUP)
    reach(wl, run, a="running", b="succeeded")
    wl.open("a")
    assert (wl.wait(run)["state"], sorted(wl.journal)) == ("succeeded", ["a", "b"])


def test_a_bad_configuration_is_reported_and_the_old_one_is_kept(wl, hook):
    wl.configure(good := table("queue.default", slots=3) + table("notify.ops", url=hook.url))
    wl.start().configure(good.replace("slots", "slotz"))
    wl.daemon.send_signal(signal.SIGHUP)
    eventually(lambda: hook.having("keeping the old configuration"))
    assert "wloadctl.toml:2: queue.default.slotz" in wl.refusal("daemon", "reload")
    wl.configure(f'database = "postgresql://127.0.0.1/other"\n{good}')
    assert "needs a restart" in wl.refusal("daemon", "reload")
    assert wl.json("queues")["queues"][0]["slots"] == 3


def test_a_reload_may_remove_the_queue_and_the_agent_of_a_running_job(wl):
    wl.configure(both := table("queue.side", slots=1) + table("agent.here", kind="local"))
    run = wl.start().launch(parallel("root", gated("a", queue="side"), gated("b", agentid="here")))
    begun(wl, "a", "b")
    wl.configure("")
    wl.call("daemon", "reload")
    wl.open("a")
    wl.open("b")
    reach(wl, run, a="succeeded", b="unreachable")
    assert "put it back" in node(wl, run, "b")["reason"]
    wl.configure(both)
    wl.call("daemon", "reload")
    assert (wl.wait(run)["state"], len(wl.journal)) == ("succeeded", 2)


def test_loading_reloading_enabling_and_pruning_start_nothing_from_the_past(live):
    nightly = plan("plan", noting("a"), schedule="* s 1", catchup="all")
    live.load(nightly)
    eventually(lambda: len(live.journal) >= 2)
    live.call("disable", "plan")
    eventually(lambda: live.json("fires", "plan")[-1]["result"] == "disabled")
    last = live.wait("plan")["run"]
    live.call("prune", "--days", 0)
    live.load(nightly + "<!-- edited -->")
    live.call("daemon", "reload")
    live.crash()
    live.start()
    past = eventually(lambda: live.json("fires", "plan"))[-1]["due_at"]
    live.call("enable", "plan")
    new = eventually(lambda: [run for run in live.json("runs") if run["run"] > last])
    assert min(run["due_at"] for run in new) > past


def test_stop_leaves_jobs_running(live):
    run = live.launch(gated("a"))
    begun(live, "a")
    live.daemon.terminate()
    assert live.daemon.wait() == 0
    live.open("a")
    assert outcomes(live.start().wait(run), "a") == ["success"]


def test_a_drain_starts_nothing_enforces_timeouts_and_waits_for_jobs_through_a_reload(live):
    run = live.launch(parallel("root", serial("chain", gated("a"), noting("b")), gated("slow", timeout=3)))
    begun(live, "a")
    stopper = live.spawn("daemon", "stop", "--drain")
    eventually(lambda: ping(live)["draining"])
    live.call("daemon", "reload")
    reach(live, run, slow="failed")
    assert stopper.poll() is None
    live.open("a")
    assert (stopper.wait(), live.daemon.wait()) == (0, 0)
    assert live.states(run)["a"] == "succeeded" and "b" not in live.journal
    assert states(live.start().wait(run))["b"] == "succeeded"


def test_the_daemons_log_is_rotated(wl):
    for name in ("daemon.log.5", "daemon.log.4"):
        (wl.home / name).write_text(name)
    (wl.home / "daemon.log").write_text("x" * (10 << 20))
    wl.start()
    eventually(lambda: "started" in (wl.home / "daemon.log").read_text())
    sizes = {path.name: path.stat().st_size for path in wl.home.glob("daemon.log.*")}
    assert sizes == {"daemon.log.1": 10 << 20, "daemon.log.5": len("daemon.log.4")}


def test_a_backup_made_while_jobs_run_is_one_moment_and_can_be_restored(live, another):
    live.load(job("a"), name="idle")
    live.call("var", "set", "idle", "DAY", "20270104")
    run = live.launch(serial("root", noting("first"), noting("spin", cyclecount=0)))
    begun(live, "spin")
    live.call("backup", backup := live.folder / "backup.db")
    live.call("cancel", run)
    with closing(sqlite3.connect(backup)) as copy:
        counted = "SELECT attempts, (SELECT count(*) FROM attempts WHERE node = 'spin') FROM nodes WHERE node = 'spin'"
        ((by_node, by_rows),) = copy.execute(counted)
        assert by_node == by_rows > 0
    assert "exists" in live.refusal("backup", backup)
    assert "stop it first" in live.call("restore", backup, code=3).stderr
    new = another("new")
    assert "not a backup" in new.refusal("restore", live.write("notes.txt", "notes" * 100))
    assert f"Run {run} was under way, and is paused" in new.out("restore", backup)
    assert "already has" in new.refusal("restore", backup)
    assert (new.out("var", "get", "idle", "DAY"), new.states(run)["first"]) == ("20270104", "succeeded")
    assert new.json("run", "idle")["run"] == run + 1


def test_a_store_from_a_newer_release_is_refused(wl):
    wl.load(job("a"))
    with closing(sqlite3.connect(wl.home / "wloadctl.db")) as store, store:
        store.execute("UPDATE alembic_version SET version_num = '9999'")
    for words in (["daemon", "start"], ["plans"], ["run", "plan"]):
        assert "newer release" in wl.refusal(*words)


def test_prune_removes_rows_and_logs_and_spares_active_runs_and_each_plans_last(live):
    active = live.launch(gated("a"), name="slow")
    runs = [live.run(job("a"))["run"] for _ in range(3)]
    assert live.json("prune") == {"runs": 0, "days": 90}
    assert live.json("prune", "--days", 0)["runs"] == 2
    assert [run["run"] for run in live.json("runs")] == [runs[-1], active]
    assert sorted(int(folder.name.partition("-")[0]) for folder in live.home.glob("jobs/[0-9]*")) == [active, runs[-1]]
    live.crash()
    live.start().open("a")
    assert live.wait(active)["state"] == "succeeded"


def test_the_daemon_prunes_by_itself_after_retention_days(wl):
    wl.configure("retention_days = 7")
    tamper(wl, "import wloadctl.daemon.service as it; it.FIRST_PRUNING = it.BETWEEN_PRUNINGS = 0.1")
    wl.start()
    for _ in range(3):
        wl.run(job("a"))
    with closing(sqlite3.connect(wl.home / "wloadctl.db", timeout=60)) as store, store:
        store.execute("UPDATE runs SET ended_at = ended_at - 86400 * (10 - 2 * number)")
    eventually(lambda: re.search("prune .* 1 runs that ended", wl.out("audit")))  # earlier prunes found none
    assert [run["run"] for run in wl.json("runs")] == [3, 2]


def test_the_systemd_unit_is_valid_and_leaves_jobs_running(tmp_path):
    require(bool(shutil.which("systemd-analyze")), "needs the package systemd")
    unit = ConfigParser(interpolation=None)
    unit.read(UNIT)
    assert unit["Service"]["KillMode"] == "process"
    program = unit["Service"]["ExecStart"].split()[0]
    (copy := tmp_path / UNIT.name).write_text(UNIT.read_text().replace(program, sys.executable))
    verdict = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert (verdict.returncode, verdict.stderr) == (0, "")


def test_a_restore_holds_the_due_times_since_its_backup_until_a_person_decides(wl, another):
    wl.load(plan("night", job("a"), schedule="1.days"))
    wl.call("backup", backup := wl.folder / "backup.db")
    new = another("new")
    assert "night: 1 due time held" in new.out("restore", backup)
    assert [each["result"] for each in new.start().json("fires", "night")] == ["held"]
    assert "night: 1 due time to run" in new.out("held", "run", "--reason", "it never ran")
    assert new.wait(1)["trigger"] == "schedule"
    assert "no plan has any held due times" in new.refusal("held", "drop")


def test_a_restore_into_its_own_home_pauses_a_run_that_has_started_a_job_since_the_backup(live):
    live.load(noting("child"), name="child")
    run = live.launch(serial("root", job("a", autorun="N"), tag("flow", "call", progname="child")))
    live.call("backup", backup := live.folder / "backup.db")
    live.call("release", run, "a"), live.wait(run), live.call("daemon", "stop")
    for file in live.home.glob("wloadctl.db*"):
        file.unlink()
    assert live.json("restore", backup)["paused"] == [run]
