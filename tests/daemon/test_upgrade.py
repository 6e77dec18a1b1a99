"""Between an upgrade and the next restart, commands and the daemon are of different releases."""

import json
import subprocess
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from tests.api.listener import Listener
from tests.daemon.rig import begun, tamper
from tests.installation import PATIENCE, Installation, eventually, gated, noting
from tests.markup import job, plan, serial

FIRST, *LATER = RELEASES = ("74d8edd", "489027c", "c9989bb")  # the first has no --url, and its errors have no codes
NIGHT = plan("night", serial("root", noting("a", "echo hello"), job("b", "test $(OK) = Y")), {"OK": "N"})
ASKING = ("status", "daemon status", "trigger night", "run night", "unload night", "wait 1", "logs 1 a", "doctor")


@pytest.fixture(scope="module")
def source_of(tmp_path_factory):
    """Gives a folder with the source of a release."""

    @cache
    def unpack(release):
        command = ["git", "archive", release, "wloadctl", "migrations"]
        archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
        if archive.returncode:
            pytest.skip(f"this checkout does not have the commit {release}")
        folder = tmp_path_factory.mktemp("release")
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        return folder

    return unpack


@pytest.fixture
def release():
    return FIRST


@pytest.fixture
def old(wl, source_of, release):
    """The commands of that release, in the same home."""
    with closing(Installation(wl.folder)) as installation:
        yield as_release(installation, source_of(release))


@pytest.fixture
def site(wl):
    """The same home, with a configuration that has its daemon listen."""
    with closing(Listener(wl.folder)) as listener:
        yield listener


def as_release(installation, source):
    installation.environment |= {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}
    return installation


def outdated(installation, words):
    """Returns the message with which a command is refused for the daemon's release."""
    problem = json.loads(installation.call(*words.split(), "--json", code=3).stderr)
    assert problem["code"] == "outdated_daemon", words
    return problem["error"]


@pytest.mark.parametrize("release", RELEASES)
def test_an_older_daemon_is_asked_nothing_but_to_stop(wl, site, old):
    old.start().load(NIGHT)
    admin = site.client(token := old.out("token", "create", "admin", "--role", "admin"))
    audit = admin.get("/api/v1/audit").raise_for_status().json()
    for words in (*ASKING, "daemon start", "daemon reload", "backup copy.db", "show night"):
        assert "older release" in (message := outdated(wl, words)) and "`wloadctl daemon stop`" in message
    assert "older release" in wl.call("daemon", "run", code=3).stderr
    for words in ASKING:
        assert "`wloadctl daemon stop`" in outdated(site.laptop(token), words)
    assert "ok, 2 jobs" in wl.out("check", "plan.xml")  # as the steps of an upgrade ask
    assert wl.out("eval", "1 + 1") == "2" and wl.out("next", "@daily")
    assert admin.get("/api/v1/audit").json() == audit and not (wl.home / "backups").exists()

    wl.call("daemon", "stop", "--drain")
    assert old.daemon.wait(PATIENCE) == 0
    assert [each["plan"] for each in wl.json("plans")] == ["night"]


@pytest.mark.parametrize("release", RELEASES)
def test_an_older_command_can_only_stop_the_daemon(site, old, release, source_of):
    site.start().load(NIGHT)
    assert "upgrade the older one" in old.call("trigger", "night", code=3).stderr
    if release in LATER:
        laptop = as_release(site.laptop(site.token("admin", "admin")), source_of(release))
        assert outdated(laptop, "trigger night") == outdated(old, "trigger night")
    assert site.json("runs") == []
    old.call("daemon", "stop")
    assert site.daemon.wait(PATIENCE) == 0


def test_a_newer_daemon_is_asked_nothing_but_to_stop(wl, site):
    site.load(NIGHT)
    laptop = site.laptop(site.token("admin", "admin"))
    imports = "from wloadctl.contract import request; from wloadctl.daemon import control"
    tamper(site, f"{imports}; request.PROTOCOL = control.PROTOCOL = request.PROTOCOL + 1")
    daemon = site.spawn("daemon", "run")
    eventually((site.home / "control.sock").exists)
    for words in ASKING:
        assert "newer release" in outdated(wl, words) and "upgrade the older one" in outdated(laptop, words)
    wl.call("daemon", "stop")
    assert daemon.wait(PATIENCE) == 0 and wl.json("runs") == []


@pytest.mark.parametrize("release", RELEASES[-1:])
def test_a_daemon_takes_over_from_an_older_command_that_works_with_none(wl, old):
    command = old.spawn("run", wl.write("plan.xml", serial("root", gated("a"), noting("b"))))
    eventually(lambda: wl.journal)
    assert "`wloadctl daemon start` take its runs over" in outdated(wl, "status")
    wl.call("daemon", "start")
    assert command.wait(PATIENCE) == 3
    wl.open("a")
    assert wl.wait(1)["state"] == "succeeded" and wl.journal == ["a", "b"]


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
    assert "restart" in outdated(wl, "backup copy.db")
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
