"""Trouble stays in sight, in `status` and on Tonight."""

import sqlite3
from contextlib import closing

import pytest

from tests.api.listener import Listener, body, read_form
from tests.installation import eventually, gated
from tests.markup import job, parallel, plan, serial, tag

FAILS_AT_ONCE = tag("filewatch", "feed", progname="never", timeout=0.01)


@pytest.fixture
def site(tmp_path):
    with closing(Listener(tmp_path)) as listener:
        yield listener.open_for_business()


def numbers(runs):
    return [run["run"] for run in runs]


def test_a_failure_stays_until_its_date_passes_or_it_is_acknowledged(site):
    site.load(plan("night", job("a", "test $(OK) = Y"), {"OK": "N"}))
    for date, ok in (("20260101", "N"), ("20260102", "N"), ("20260103", "N"), ("20260104", "N"), ("20260105", "Y")):
        site.call("run", "night", "--date", date, "--var", f"OK={ok}", code=None)
    assert numbers(site.json("status")["failed"]) == [4, 3, 2, 1]
    assert "and 3 more runs of night: 3 (20260103), 2 (20260102), 1 (20260101)" in site.out("status")
    other = site.call("run", "night", "--date", "20260101", "--var", "OK=Y")
    assert "run 1 failed for the same date, with OK=N" in other.stderr and "`--replaces 1`" in other.stderr
    assert numbers(site.json("status")["failed"]) == [4, 3, 2, 1]
    assert "leave out --date" in site.refusal("run", "night", "--replaces", 1, "--date", "20260101")
    assert "does not replace" not in site.call("run", "night", "--replaces", 1, "--var", "OK=Y").stderr
    assert "replaced by run 7" in site.out("status", 1) and "replaced by #7" in site.viewer.get("/runs/1").text
    assert site.out("partitions", "night", "--from", "20260101", "--to", "20260102").split()[5:] == [
        *("20260101", "passed", "7", "OK=Y", "20260102", "failed", "2", "OK=N")
    ]
    assert site.json("plans")[0]["last_run"]["run"] == 5

    assert "--reason" in site.refusal("ack", 2) and "needs a reason" in site.refusal("ack", 2, "--reason", " ")
    assert "only a failure" in site.refusal("ack", 5, "--reason", "x")
    assert "acknowledged at" in site.out("ack", 2, "--reason", "no data")
    assert [(each["action"], each["reason"]) for each in site.json("audit", 2)[:1]] == [("ack", "no data")]
    assert body(site.operator.post("/api/v1/runs/3/ack", json={"reason": "no data"}))["state"] == "failed"
    assert 'href="/runs/4/ack"' in site.operator.get("/runs/4").text
    assert "Acknowledge run 4" in site.operator.get("/runs/4/ack").text
    assert "Nothing needs you" not in site.viewer.get("/").text
    assert read_form(site.operator, "/runs/4/ack")(reason="no data").status_code == 303
    assert site.json("status")["failed"] == [] and "Nothing needs you" in site.viewer.get("/").text


def test_a_noisy_plan_pushes_no_other_out_and_what_is_left_out_is_counted(site):
    quiet = [f"quiet{n:02}" for n in range(22)]
    files = [site.write(f"{name}.xml", plan(name, FAILS_AT_ONCE, schedule="0 0 * * *")) for name in [*quiet, "noisy"]]
    site.call("load", *files)
    for name in quiet:
        site.begin(name)
    for day in range(1, 26):
        site.call("trigger", "noisy", "--date", f"202601{day:02}")
    eventually(lambda: site.read("overview")["counts"]["failed"] == 47)
    report, text, page = site.json("status"), site.out("status"), site.viewer.get("/").text
    assert sorted(run["plan"] for run in report["failed"]) == ["noisy", *quiet]
    assert (report["more"]["failed"], len(report["more"]["next"])) == ({"noisy": 24}, 3)
    assert "and 24 more runs of noisy" in text and "and 3 more plans" in text
    assert "24 more failed runs" in page
    assert all(f"of {name} for" in text and name in page for name in quiet)


def test_a_failed_or_held_job_is_named_among_running_ones_and_a_cancelled_run_is_not(site):
    busy = [gated(f"busy{n}") for n in range(6)]
    number = site.launch(parallel("root", *busy, job("broken", "false"), serial("later", gated("first"), job("kept"))))
    site.call("hold", number, "kept")
    eventually(lambda: site.states(number)["broken"] == "failed")
    [run] = site.json("status")["running"]
    assert {node["name"] for node in run["nodes"][:2]} == {"broken", "kept"}
    assert (run["needs_person"], run["more_nodes"]) == (True, 4)
    assert "in need of a person" in site.out("status") and "and 4 more nodes" in site.out("status")
    assert "Nothing needs you" not in site.viewer.get("/").text
    site.call("cancel", number)
    assert site.wait(number)["state"] == "cancelled" and site.json("status")["failed"] == []


def test_a_scratch_run_does_not_stand_for_the_loaded_plan(site):
    site.load(plan("night", job("a", "false")))
    site.call("run", "night", code=1)
    site.call("run", "night", "--ignore-errors")
    site.call("run", site.write("scratch.xml", plan("night", job("a"))))
    assert site.json("plans")[0]["last_run"]["run"] == 1 and numbers(site.json("status")["failed"]) == [1]
    metrics = site.viewer.get("/metrics").text
    assert 'plan_last_run_state{plan="night",state="failed"} 1' in metrics
    assert "plan_last_pass_timestamp_seconds{" not in metrics


def test_a_plan_that_is_disabled_for_a_while_is_not_shown_as_off_for_a_time_that_will_run(live):
    live.load(plan("night", job("a"), schedule="0 0 1 1 *"))
    until = live.json("plans")[0]["next_due_at"][:10]
    live.call("disable", "night", "--until", until)
    [due] = live.json("status")["next"]
    assert due["due_at"][:10] > until and not due["disabled"]
    assert due["due_at"][:10] in live.out("plans")
    live.call("disable", "night")
    assert live.json("status")["disabled_plans"] == {"night": None} and "Disabled\n  night" in live.out("status")


def test_a_plan_that_is_set_aside_needs_a_person(site):
    site.load(plan("night", job("a")))
    site.crash()
    with closing(sqlite3.connect(site.home / "wloadctl.db")) as database, database:
        database.execute("UPDATE source_files SET content = ?", [b"<unreadable"])
    site.start()
    eventually(lambda: "night is set aside" in site.out("status"))
    assert "set aside" in site.out("plans") and "set aside" in site.viewer.get("/").text
    assert site.json("unload", "night")["called_by"] == []
