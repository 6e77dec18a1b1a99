"""Between an upgrade and the next restart, commands and the daemon are of different releases."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.daemon.rig import begun
from tests.installation import Installation, gated, noting, states
from tests.markup import job, plan, serial

RELEASE = "74d8edd"
NIGHT = plan("night", serial("root", noting("a", "echo hello"), job("b", "test $(OK) = Y")), {"OK": "N"})


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with the source of release 1.0.0."""
    command = ["git", "archive", RELEASE, "wloadctl", "migrations"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout does not have the commit {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture
def old(wl, release):
    """The commands of that release, in the same home."""
    with closing(Installation(wl.folder)) as installation:
        installation.environment["PYTHONPATH"] = str(release)
        yield installation


def test_a_new_command_works_with_the_old_daemon_or_says_to_restart_it(wl, old):
    old.start()
    wl.load(NIGHT)
    assert "wloadctl resume 1" in wl.out("run", "night", code=1)
    report = wl.call("status")
    assert "Run 1 of night" in report.stdout and "older release" in report.stderr
    assert wl.out("logs", 1, "a") == "hello"
    working = (
        "status 1 --verbose; why 1; runs; plans; fires night; audit; queues; agents; var list night; daemon status; "
        "resume 1 --dry-run; var set --run 1 OK Y; resume 1; wait 1; trigger night --key k; trigger night --key k; "
        "backfill night --from 20260101 --to 20260102 --dry-run; backfill night --from 20260101 --to 20260101; "
        "disable night; enable night; event send go; token create t --role viewer; token list; token revoke t; "
        "var unset --run 3 OK; prune; daemon reload; check plan.xml; unload night"
    )
    for words in working.split("; "):
        wl.call(*words.split())
    for words in ("ack 1 --reason x", "prune --key k", "forecast", "backup copy.db"):
        assert "restart" in wl.call(*words.split(), code=3).stderr, words
    assert json.loads(wl.call("prune", "--key", "k", "--json", code=3).stderr)["code"] == "outdated_daemon"
    wl.call("daemon", "stop")
    assert states(wl.start().json("status", 1))["b"] == "succeeded"


def test_an_old_command_works_with_the_new_daemon(live, old):
    old.load(NIGHT)
    assert "wloadctl resume 1" in old.out("run", "night", code=1)
    assert "Run 1 of night" in old.out("status") and "no run 9" in old.refusal("why", 9)
    old.call("var", "set", "--run", 1, "OK", "Y")
    assert states(old.json("resume", 1))["b"] == "succeeded"


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_a_home_of_the_old_release_is_upgraded_while_a_job_runs(wl, old, store, request):
    if store == "postgresql":
        wl.configure(f'database = "{request.getfixturevalue("database_server").database()}"')
    long = gated("long", "echo WLOADCTL_JOB_RETMSG=42; exit 3", successv=3, ostr="table")
    after = noting("after", "test $(getjretmsg('long')) = 42")
    old.start().load(NIGHT, "--schedule", "0 0 1 1 *", name="night")
    old.call("run", "night", code=1)
    running = old.launch(serial("root", long, after), name="slow")
    begun(old, "long")
    behind = old.launch(noting("behind", ostr="table"), name="locked")
    assert "restart" in wl.call("backup", "copy.db", code=3).stderr
    old.daemon.terminate(), old.daemon.wait()

    assert wl.start().states(running)["long"] == "running"
    assert "lock table" in wl.out("why", behind)
    assert [run["run"] for run in wl.json("status")["failed"]] == [1]
    wl.open("long")
    assert [wl.wait(run)["state"] for run in (running, behind)] == ["succeeded", "succeeded"]
    wl.call("var", "set", "--run", 1, "OK", "Y")
    assert wl.json("resume", 1)["state"] == "succeeded"
    assert sorted(wl.journal) == ["a", "after", "behind", "long"]
    assert wl.out("logs", 1, "a") == "hello"
    assert [each["plan"] for each in wl.json("plans") if each["next_due_at"]] == ["night"]
    assert int(wl.out("trigger", "night")) == behind + 1
    assert (wl.home / "backups/before-format-0004.db").exists()
