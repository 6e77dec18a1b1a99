"""Backfills and the record of deadlines, from the command line."""

import csv

from tests.daemon.rig import table
from tests.installation import eventually, gated, noting
from tests.markup import job, plan, serial, tag
from tests.servers.receivers import webhook

THREE_DAYS = "--from", "2026-03-02", "--to", "2026-03-04"


def test_a_backfill_is_steered_by_its_name_through_a_crash(live):
    live.load(gated("a"))
    assert "backfill:1 has 3 runs of plan" in live.out("backfill", "plan", *THREE_DAYS)
    eventually(lambda: live.journal)
    assert "3 runs would be cancelled: 1, 2, 3" in live.out("cancel", "backfill:1", "--dry-run")
    assert "paused (by " in live.out("pause", "backfill:1", "--reason", "the warehouse is busy")
    assert "still going" in live.call("wait", "backfill:1", "--timeout", 0, code=4).stderr
    live.crash()
    live.open("a")
    assert "nobody works on it" in live.call("wait", "backfill:1", code=3).stderr
    live.call("resume", "backfill:1", code=3)
    live.start().wait(1)
    assert "wloadctl resume backfill:1" in live.out("why", "backfill:1")
    report = live.out("status")
    assert (report.count("backfill:1 of plan"), "Run 2" in report) == (1, False)
    assert live.json("resume", "backfill:1")["counts"] == {"succeeded": 3}
    assert [run["run"] for run in live.json("runs", "--backfill", 1)] == [3, 2, 1]
    assert [(each["action"], each["detail"]) for each in live.json("audit", "--limit", 2)] == [
        ("resume", "backfill:1"),
        ("pause", "backfill:1"),
    ]
    assert "`wloadctl runs --backfill 1`" in live.refusal("logs", "backfill:1", "a")
    assert "no backfill:2" in live.refusal("status", "backfill:2")


def test_it_shows_when_it_is_expected_to_end(live):
    live.load(job("a", "test $(rundate) = 20260301 || until [ -e go ]; do sleep 0.05; done"))
    live.call("run", "plan", "--date", "2026-03-01")
    live.call("backfill", "plan", *THREE_DAYS)
    eventually(lambda: "; expected to end at" in live.out("status", "backfill:1"))
    assert "(expected)" in live.out("backfills")
    live.call("cancel", "backfill:1")
    assert live.json("wait", "backfill:1", code=1)["state"] == "cancelled"


def test_a_dry_run_tells_the_plans_the_runs_the_repeats_and_the_time(live):
    live.load(noting("raw"), name="raw")
    live.load(serial("all", tag("waitfor", "gate", progname="raw"), noting("mart")), name="mart")
    for name in ("raw", "mart"):
        live.call("run", name, "--date", "2026-03-03")
    said = live.call("backfill", "raw", *THREE_DAYS, "--across-plans", "--dry-run")
    assert "would repeat 1 partition of raw that had passed" in said.stderr
    assert said.stdout.splitlines()[-2] == "would run mart for 20260303"
    assert said.stdout.splitlines()[-1].startswith("3 runs of raw, 1 run of mart; expected to take ")
    assert (live.json("backfills"), live.journal) == ([], ["raw", "mart"])
    assert "it repeats 1 partition" in live.call("backfill", "raw", *THREE_DAYS).stderr
    live.call("wait", "backfill:1")
    assert "no backfill is needed" in live.call("backfill", "raw", *THREE_DAYS, "--missing").stderr
    assert "from 1 to 10,000" in live.refusal("backfill", "raw", *THREE_DAYS, "--parallel", 0)


def test_a_default_channel_hears_of_the_first_failure_and_of_the_end(wl):
    with webhook() as hook:
        wl.configure(table("notify.ops", url=hook.url))
        wl.start().load(job("a", "false"))
        wl.call("backfill", "plan", *THREE_DAYS)
        wl.call("wait", "backfill:1", code=1)
        eventually(lambda: "it has ended failed: of 3 runs, 3 failed" in str(hook.messages))
        assert str(hook.messages).count("FAILED: plan") == 1
    assert "Backfills in need of a person" in wl.out("status")
    assert "3 runs acknowledged" in wl.out("ack", "backfill:1", "--reason", "the source is gone")
    assert "in need of a person" not in wl.out("status")


def test_the_record_of_deadlines_outlives_a_prune_and_its_names_stay_text_in_a_spreadsheet(wl):
    nodes = job("=SUM(A1)", deadline="1h"), job("007", "test $(rundate) != 20260302", deadline="0.001s")
    wl.load(plan("plan", serial("all", *nodes)))
    for date, code in (("2026-03-02", 1), ("2026-03-03", 0)):
        wl.call("run", "plan", "--date", date, code=code)
    wl.call("ack", 1, "--reason", "known")
    assert wl.json("prune", "--days", 0)["runs"] == 1
    rows = list(csv.DictReader(wl.out("deadlines", *THREE_DAYS, "--csv").splitlines()))
    assert [(row["node"], row["result"]) for row in rows] == [
        *[("'007", "unmet"), ("'007", "late")],
        *[("'=SUM(A1)", "met")] * 2,
    ]
    assert (rows[0]["cause"], float(rows[1]["margin"]) < 0) == ("'007 failed in run 1", True)
    assert "2 of 2 (100%)" in wl.out("deadlines", "plan", *THREE_DAYS).splitlines()[-1]
    assert "give one" in wl.refusal("deadlines", "--csv", "--json")
    assert "did you mean plan" in wl.refusal("deadlines", "plam")
