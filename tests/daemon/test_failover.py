"""Two daemons on one PostgreSQL database."""

import signal

import pytest
import sqlalchemy

from tests.daemon.rig import begun, node, ping, reach, share, signal_once_at, ssh_agent, stands_by, table, tamper
from tests.installation import eventually, gated, noting, outcomes
from tests.markup import job, serial
from tests.servers.namespaces import cable
from tests.servers.postgres import postgres
from tests.servers.sshd import sshd


@pytest.fixture(scope="module")
def host():
    with sshd() as server:
        yield server


@pytest.fixture
def standby(wl, another, database_server, host, hook):
    """Neither it nor `wl` has been started."""
    return share(wl, another, database_server.database(), ssh_agent("far", host) + table("notify.ops", url=hook.url))


def remote_chain(wl):
    return serial("root", gated("a", "echo from a"), noting("b"), agentid="far", workdir=wl.folder)


def test_a_standby_reads_changes_nothing_and_takes_remote_jobs_over_from_a_killed_leader(wl, standby, hook):
    run = wl.start().launch(remote_chain(wl))
    begun(wl, "a")
    assert stands_by(standby.start()) and standby.states(run)["a"] == "running"
    standby.call("daemon", "reload")
    assert "leads this database" in standby.call("cancel", run, code=3).stderr
    wl.crash()
    wl.open("a")
    assert (standby.wait(run)["state"], wl.journal) == ("succeeded", ["a", "b"])
    assert standby.out("logs", run, "a") == "from a"
    eventually(lambda: hook.having("has taken over"))


@pytest.mark.parametrize(
    "moment",
    ["wloadctl.agents.ssh:SshAgent.start", "wloadctl.daemon.driver:Driver.attempt_ended"],
    ids=["about to start a job", "about to store an end"],
)
def test_a_leader_that_was_paused_wakes_as_a_standby_and_starts_nothing(wl, standby, moment):
    signal_once_at(wl, moment, signal.SIGSTOP)
    wl.start().load(remote_chain(wl))
    standby.start().open("a")
    wl.spawn("trigger", "plan")
    eventually(lambda: not stands_by(standby))
    result = standby.wait(1)
    wl.daemon.send_signal(signal.SIGCONT)
    eventually(lambda: stands_by(wl))
    assert (wl.json("status", 1), result["state"], wl.journal) == (result, "succeeded", ["a", "b"])


def test_a_leader_that_is_cut_off_starts_nothing_and_stands_by_when_the_link_is_back(wl, another):
    with cable() as link, postgres(link) as server:
        standby = share(wl, another, url := server.database())
        wl.configure(f'database = "{server.over_the_link(url)}"')
        tamper(wl, f"import ctypes, os; ctypes.CDLL(None).setns(os.open('/proc/{link.near.holder}/ns/net', 0), 0)")
        run = wl.start().launch(serial("root", gated("a"), noting("b")))
        begun(wl, "a")
        standby.start()
        link.cut()
        wl.open("a")
        reach(standby, run, a="unreachable")
        assert "the store" in ping(wl)["trouble"]
        link.mend()
        eventually(lambda: stands_by(wl))
        assert wl.journal == ["a"]


def test_the_old_leaders_local_jobs_are_unreachable_until_its_home_leads_again(wl, standby):
    run = wl.start().launch(serial("root", gated("a", "echo from a", idempotent="Y", maxnum=2), noting("b")))
    begun(wl, "a")
    standby.start()
    wl.crash()
    wl.open("a")
    reach(standby, run, a="unreachable")
    assert "another jobs folder" in node(standby, run, "a")["reason"] and standby.out("logs", run, "a") == ""
    wl.start()
    standby.call("daemon", "stop")
    assert (outcomes(wl.wait(run), "a"), wl.journal) == (["success"], ["a", "b"])
    assert wl.out("logs", run, "a") == "from a"


def test_after_a_restart_of_postgresql_a_slow_leader_keeps_the_lead_and_its_local_jobs(wl, another, database_server):
    standby = share(wl, another, database_server.database())
    run = wl.start().launch(serial("root", gated("a"), noting("b")))
    begun(wl, "a")
    standby.start()
    wl.daemon.send_signal(signal.SIGSTOP)
    database_server.stop()
    database_server.start()
    eventually(lambda: "goes first" in ping(standby)["trouble"])
    wl.daemon.send_signal(signal.SIGCONT)
    wl.open("a")
    assert wl.wait(run)["state"] == "succeeded" and stands_by(standby)


def test_a_standby_does_not_take_over_a_store_that_a_newer_release_has_migrated(wl, another, database_server):
    standby = share(wl, another, url := database_server.database())
    wl.start()
    standby.start()
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    wl.crash()
    eventually(lambda: "upgrade wloadctl" in ping(standby)["trouble"])


def test_a_sqlite_home_moves_into_postgresql_with_its_history_and_its_running_jobs(live, database_server):
    def views():
        return [live.json(*words) for words in (["runs"], ["status", 1, "-v"], ["plans"], ["var", "list", "plan"])]

    live.run(job("a", "echo old; exit 3", maxnum=2, errdelay=0))
    run = live.launch(serial("root", gated("a"), noting("b")))
    live.call("var", "set", "plan", "DAY", "20270104")
    begun(live, "a")
    live.call("daemon", "stop")
    before = views()
    live.call("backup", "move.db")
    live.configure(f'database = "{database_server.database()}"')
    live.call("restore", "move.db")
    (live.home / "wloadctl.db").unlink()
    assert views() == before
    assert live.out("logs", 1, "a") == "old"
    live.start().open("a")
    assert (live.wait(run)["state"], live.journal) == ("succeeded", ["a", "b"])
    for words in (["status"], ["why", 1], ["queues"], ["audit"], ["fires", "plan"], ["forecast"], ["prune"]):
        live.call(*words)


def test_a_standby_goes_on_with_a_backfill_and_keeps_the_record_of_deadlines(wl, standby):
    days, far = ("--from", "2026-03-02", "--to", "2026-03-04"), {"agentid": "far", "workdir": wl.folder}
    wl.start().load(gated("a", "test -e mended", deadline="0.001s", **far))
    wl.open("a")
    wl.call("run", "plan", "--date", "2026-03-02", code=1)
    wl.call("backfill", "plan", *days, "--max-failures", 1)
    eventually(lambda: wl.json("status", "backfill:1")["state"] == "paused")
    assert stands_by(standby.start())
    wl.crash()
    wl.write("mended", "")
    assert "Backfills in need of a person" in standby.out("status")
    eventually(lambda: standby.call("resume", "backfill:1", "--detach", code=None).returncode == 0)
    assert standby.json("wait", "backfill:1")["counts"] == {"succeeded": 3}
    assert standby.json("prune", "--days", 0)["runs"] == 3
    assert [(each["result"], each["cause"]) for each in standby.json("deadlines", *days)] == [
        ("late", "a failed in run 1")
    ]
    assert (len(standby.json("backfills")), len(wl.journal)) == (1, 5)
