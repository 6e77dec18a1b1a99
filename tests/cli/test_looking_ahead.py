"""simulate, forecast and expected ends."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta

import pytest

from tests.installation import eventually, gated, noting, states
from tests.markup import job, parallel, plan, serial, tag


def length(run):
    return (datetime.fromisoformat(run["ended_at"]) - datetime.fromisoformat(run["started_at"])).total_seconds()


def give_history(wl, name, *lengths):
    """Runs the plan once for each length, and rewrites the record so that each of its jobs took that long."""
    for seconds in lengths:
        run = wl.json("run", name, "--date", "2020-01-01")["run"]
        with closing(sqlite3.connect(wl.home / "wloadctl.db")) as database, database:
            database.execute("UPDATE attempts SET started_at = ended_at - ? WHERE run = ?", (seconds, run))


def test_what_if_it_takes_twice_as_long_has_more_slots_or_fails(wl):
    wl.load(serial("root", parallel("p", *(noting(f"j{n}") for n in range(16))), job("last")))
    give_history(wl, "plan", 100, 9000, 90)
    assert length(wl.json("simulate", "plan")) == pytest.approx(300, abs=0.01)
    assert length(wl.json("simulate", "plan", "--slots", "default=16", "--duration", "last=2x")) == pytest.approx(
        300, abs=0.01
    )
    assert states(wl.json("simulate", "plan", "--fail", "j3", code=1))["last"] == "blocked"
    assert (len(wl.journal), len(wl.json("runs"))) == (48, 3)
    assert "did you mean last" in wl.refusal("simulate", "plan", "--fail", "lst")


@pytest.mark.parametrize(
    ("node", "line"),
    [
        (job("a", notbefore="2h", until="1h"), "failed: a: "),
        (job("a", notbefore="2h", until="1h", ignoreerr="Y"), "warning: a: "),
        (job("a", timeout="$(rundate)x"), "failed: a: "),
        (serial("a", job("b"), notbefore="2h", until="1h"), "failed: a: "),
    ],
)
def test_a_node_that_fails_before_any_attempt_is_named_with_its_reason(wl, node, line):
    words = "simulate", wl.write("plan.xml", serial("root", job("first"), node)), "--at", "2027-01-04T01:00"
    reason = next(each["reason"] for each in wl.json(*words, code=None)["nodes"] if each["name"] == "a")
    told = [each for each in wl.out(*words, code=None).splitlines() if each.startswith(("failed", "warning"))]
    assert reason and told == [line + reason]


def test_a_forecast_says_why_a_run_fails(wl):
    wl.load(plan("p", job("a", notbefore="2h", until="1h"), schedule="0 1 * * *"), name="p")
    assert "it fails: " in wl.out("forecast")


def test_the_critical_path_goes_through_needs_and_locks(wl):
    xml = serial("root", parallel("p", job("a", ostr="x"), job("b", ostr="x"), job("aside")), job("z", deadline="2m"))
    words = "simulate", wl.write("plan.xml", xml)
    assert wl.json(*words)["critical_path"] == ["a", "b", "z"]
    assert "critical path: a > b > z" in wl.out(*words) and "AT RISK" in wl.out(*words)


@pytest.mark.parametrize(
    ("xml", "words", "cause"),
    [
        (tag("recvevent", "a", progname="never"), (), "the event never"),
        (tag("nulljob", "a", condition="if(1 == 2) CTL_DOIT else CTL_WAIT"), (), "1 == 2"),
        (job("a", autorun="N"), (), "held"),
        (job("a", maxnum=0), ("--fail", "a"), "a in run 1"),
        (tag("filewatch", "a", progname="in.csv"), ("--fail", "a"), "the file in.csv"),
    ],
)
def test_a_wait_that_could_never_end_is_reported(wl, xml, words, cause):
    run = wl.json("simulate", wl.write("plan.xml", xml), *words, code=1)
    assert run["ended_at"] is None and cause in run["never_ends"][0]


def test_a_forecast_shares_locks_between_plans_and_names_the_deadline_at_risk(wl):
    wl.load(plan("first", job("a", ostr="x"), schedule="0 2 * * *"), name="first")
    wl.load(plan("second", job("b", ostr="x", deadline="03:30"), schedule="10 2 * * *"), name="second")
    for name in ("first", "second"):
        give_history(wl, name, 3600)
    days = "--from", date.today() + timedelta(2), "--to", date.today() + timedelta(3)
    runs = wl.json("forecast", *days)["runs"]
    assert [(run["plan"], run["ended_at"][11:16]) for run in runs] == [("first", "03:00"), ("second", "04:00")] * 2
    assert "deadline of b" in wl.out("forecast", *days) and runs[1]["deadlines"][0]["at_risk"]


def test_a_running_plan_shows_its_expected_end(wl):
    wl.load(serial("root", gated("a"), job("b")))
    wl.open("a")
    give_history(wl, "plan", 600)
    (wl.folder / "open.a").unlink()
    wl.start().out("trigger", "plan")
    run = eventually(lambda: (found := wl.json("status", "plan"))["expected_end"] and found)
    assert length(run | {"ended_at": run["expected_end"]}) == pytest.approx(1200, abs=60)
    assert "expected to end at" in wl.out("status")
