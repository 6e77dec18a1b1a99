"""Questions about the past."""

from contextlib import closing

from tests.markup import job, serial, tag
from wloadctl.config.reader import read_config
from wloadctl.contract.nodes import ReadNode
from wloadctl.home import Home
from wloadctl.operations.admission import answer_query
from wloadctl.operations.caller import Caller
from wloadctl.operations.context import AppContext


def test_runs_and_the_audit_trail_are_filtered(live):
    live.load(serial("all", job("a", "test $(rundate) != 20260302")))
    live.call("backfill", "plan", "--from", "2026-03-01", "--to", "2026-03-03")
    live.wait(3)

    def found(command, key, *words):
        return [each[key] for each in live.json(command, *words)]

    assert found("runs", "run", "--state", "failed") == [2]
    assert found("runs", "run", "plan", "--state", "succeeded", "--to", "2026-03-02") == [1]
    assert found("runs", "run", "--from", "2026-03-02") == [3, 2]
    assert "swap them" in live.refusal("runs", "--from", "2026-03-02", "--to", "2026-03-01")
    live.call("pass", 2, "a")
    [line] = live.json("audit", "--node", "a")
    today = line["at"][:10]
    assert (
        found("audit", "action", "--plan", "plan", "--actor", line["actor"], "--from", today, "--to", today)[0]
        == "pass"
    )
    for words in (("--actor", "nobody"), ("--action", "kill"), ("--plan", "other"), ("--to", "2020-01-01")):
        assert found("audit", "action", *words) == []


def test_grep_finds_lines_newest_first_and_never_a_secret(wl):
    wl.write(wl.home / "secrets/password", "hunter2")
    wl.load(job("a", "echo fine; echo ORA-$(rundate) $(secret('password')); printf '\\033[31mORA\\033[0m-red'"))
    for date in ("20260301", "20260302"):
        wl.call("run", "plan", "--date", date)
    hits = [
        (each["run"], each["node"], each["attempt"], each["line"], each["text"]) for each in wl.json("grep", "ORA-")
    ]
    assert hits[:3] == [
        (2, "a", 1, 2, "ORA-20260302 ***"),
        (2, "a", 1, 3, "ORA-red"),
        (1, "a", 1, 2, "ORA-20260301 ***"),
    ]
    assert wl.json("grep", "hunter") == wl.json("grep", "ORA", "--from", "2026-03-03") == []
    first = wl.call("grep", "ORA-", "--limit", 1)
    place = first.stderr.partition("--resume ")[2].split()[0]
    assert [each["line"] for each in wl.json("grep", "ORA-", "--resume", place)] == [3, 2, 3]


def test_editing_a_job_type_changes_what_a_resume_runs_but_not_what_a_finished_run_shows(wl):
    def configure(program, maxnum):
        wl.configure(f'[jobtype.sql]\ncommand = "{program} {{progname}}"\nmaxnum = {maxnum}\nerrdelay = 0')

    def shown_maxnum():
        context = AppContext(home := Home(str(wl.home)), read_config(home))
        with closing(context):
            return answer_query(context, Caller.local("test"), ReadNode(run="1", node="a"))["attributes"]["maxnum"][
                "value"
            ]

    configure("echo", 1)
    wl.load(tag("sql", "a", progname="x"))
    configure("false", 2)
    wl.call("run", "plan", code=1)
    configure("true", 5)
    assert shown_maxnum() == "2"
    assert [each["command"] for each in wl.json("status", 1)["nodes"][0]["attempts"]] == ["false x"] * 2
    assert wl.json("resume", 1)["nodes"][0]["attempts"][-1]["command"] == "true x"
