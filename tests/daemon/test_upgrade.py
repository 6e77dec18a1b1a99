"""Between an upgrade and the next restart, commands and the daemon are of different releases."""

import json
import re
import subprocess
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from tests.api.listener import Listener
from tests.daemon.rig import begun, table, tamper
from tests.installation import PATIENCE, Installation, eventually, gated, noting
from tests.markup import job, parallel, plan, serial, tag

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


@pytest.mark.parametrize("release", [FIRST, RELEASES[-1]])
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


A_JOB, TO_ONE = job("a"), tag("modivarv", para="varname=N,varvalue=1")
AFFECTED = {  # each plan, with words from each change that it is named for
    "waits": (tag("waitfor", progname="plain"), ["a waitfor now"]),
    "watches": (tag("filewatch", progname="in/**/a"), ["not changed for 10", "** in a filewatch"]),
    "settles": (tag("filewatch", progname="in/*", settle=0), []),
    "chooses": (job("a", foreach="x,y", condition="$(item) == 'x'"), ["for each copy"]),
    "fans": (job("a", "echo $(item)", foreach="x,y", condition="1 == 1"), []),
    "sets": (serial("each", TO_ONE, foreach="x,y"), ["that one's own"]),
    "stores": (tag("modivarv", para="varname=N,varvalue=$(rundate)"), ["an empty value"]),
    "joins": (parallel("root", A_JOB, job("b", lean="a", runif="any-passed")), ["any-passed"]),
    "holds": (job("a", autorun="N"), ["a partial run"]),
    "hurries": (job("a", deadline="06:00"), ["the deadline"]),
    "follows": (plan(None, A_JOB, afterprevious="Y"), ["afterprevious"]),
    "slides": (plan(None, job("a", "echo $(prevduetime('hh'))"), schedule="0 1,2 1 1 *"), ["catches up"]),
    "receives": (plan(None, A_JOB, onfile="in/**/*.csv"), ["$(file)", "** in an onfile"]),
    "prints": (f'<?xml version="1.0" encoding="GBK"?>{A_JOB}', ["logencoding"]),
    "tells": (serial("root", job("a", env="P=$(secret('P'))"), job("b", "echo $(getjretmsg('a'))")), ["own secret"]),
    "submits": (job("a", agentid="either"), ["sbatch"]),
    "plain": (serial("root", A_JOB, TO_ONE), []),
}


def problems_of(wl, check):
    return next(each["problems"] for each in wl.json("doctor", code=None) if each["check"] == check)


@pytest.mark.parametrize("release", RELEASES[-1:])
def test_doctor_names_the_plans_that_a_change_affects_until_they_are_loaded_again(wl, old):
    wl.configure(table("agent.cluster", kind="slurm") + table("agent.either", kind="pool", members=["cluster"]))
    for name, (xml, _) in AFFECTED.items():
        wl.write(f"plans/{name}.xml", xml)
    old.call("import", "crontab", wl.write("crontab", "0 1 * * * ./cron.sh\n"), "--out", "plans", code=None)
    (wl.folder / "current").symlink_to(wl.write("one/linked.xml", A_JOB).parent)
    old.call("load", "plans", wl.folder / "current/linked.xml")
    expected = {name: words for name, (_, words) in AFFECTED.items()} | {"cron": ["import"], "linked": ["real folder"]}

    *changes, last = problems_of(wl.start(), "upgrade")
    for name, words in expected.items():
        named = [each for each in changes if re.search(rf"It affects.* {name} \(", each)]
        assert len(named) == len(words) and all(any(word in each for each in named) for word in words), name
    assert "`wloadctl load` each again" in last
    assert {each["version"] for each in wl.json("load", "plans", wl.folder / "current/linked.xml")} == {1}
    assert problems_of(wl, "upgrade") == []


@pytest.mark.parametrize("release", RELEASES[-1:])
def test_doctor_names_a_plan_that_this_release_refuses(wl, old):
    old.load(plan("racing", serial("each", TO_ONE, foreach="x,y"), {"N": "0"}))
    (problem,) = problems_of(wl, "plans")
    assert problem.startswith("plan racing starts no run:") and "side by side" in problem
