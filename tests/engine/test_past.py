"""What jobs cost, what their logs said, and why a run was slow."""

from pathlib import Path

import pytest

from tests.engine.stage import MONDAY, Does
from tests.markup import job, parallel, serial, tag
from wloadctl.agents.interface import log_path
from wloadctl.cli.past import slowness_lines
from wloadctl.logs import CHUNK
from wloadctl.operations import past
from wloadctl.store.recording import AuditEntry, record_audit_entries


def costing(seconds, cpu=1.0, mib=10, code=0):
    return Does(code, seconds, more={"cpu_seconds": cpu, "peak_memory": mib << 20})


def test_a_jobs_duration_is_an_attempts_and_never_the_wait_for_an_operator(stage):
    stage.script = {"load_1": [costing(10), costing(5, code=1), costing(30, 4, 90), costing(20, 2)]}
    stage.load(serial("root", job("load_1"), job("loadx1", cyclecount=2), tag("nulljob", "nothing")))
    for date in ("20270101", "20270102", "20270103"):
        number = stage.trigger(date=date)
        if stage.play(9000).result(number)["state"] == "failed":
            stage.ask("resume", number).play()
    first, second = stage.report("jobs", slowest=True)
    assert first == {
        "plan": "plan",
        "name": "load_1",
        "runs": 3,
        "failures": 1,
        "retries": 1,
        "usual_duration": 20,
        "worst_duration": 30,
        "worst_run": 2,
        "usual_cpu_seconds": 2,
        "peak_memory": 90 << 20,
    }
    assert (second["runs"], second["retries"]) == (3, 0)
    assert [each["name"] for each in stage.report("jobs", pattern="LOAD_*")] == ["load_1"]
    assert [each["name"] for each in stage.report("jobs", offset=1)] == ["loadx1"]
    assert stage.report("jobs", first="20270103")[0]["worst_duration"] == 20


def test_without_dates_it_goes_by_the_last_runs_of_each_plan(stage, monkeypatch):
    monkeypatch.setattr(past, "RECENT_RUNS", 2)
    stage.begin(job("a"), "rare"), stage.load(job("a"))
    for _ in range(3):
        stage.trigger()
    assert [(each["plan"], each["runs"]) for each in stage.play().report("jobs")] == [("plan", 2), ("rare", 1)]


@pytest.mark.parametrize(("limit", "most"), [(1000, 1 << 30), (1, 1 << 30), (1000, 70_000), (2, CHUNK)])
def test_a_search_that_stops_and_goes_on_finds_each_line_once(stage, monkeypatch, limit, most):
    monkeypatch.setattr(past, "MOST_SEARCHED", most)
    for _ in range(2):
        stage.begin(serial("root", job("a"), job("b"))), stage.play()
    lines = ["needle", "x" * (3 * CHUNK - 10) + "needle" + "y" * CHUNK + "needle", *["hay"] * CHUNK, "a needle"]
    for key in stage.processes:
        (path := Path(log_path(stage.context.home.jobs, key))).parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines))
    hits, answer = [], {"resume": None}
    for _ in range(100):
        answer = stage.report("grep", text="needle", limit=limit, resume=answer["resume"])
        hits += answer["hits"]
        if not answer["resume"]:
            break
    expected = [(run, node, line) for run in (2, 1) for node in "ba" for line in (1, 2, len(lines))]
    assert [(each["run"], each["node"], each["line"]) for each in hits] == expected
    assert hits[1]["text"].startswith("…x")
    assert len(hits[1]["text"]) < 400


@pytest.mark.parametrize(("action", "cause"), [("trigger", "the notbefore of late"), ("release", "release by ann")])
def test_why_slow_puts_a_wait_down_to_an_operator_but_not_for_the_trigger(stage, action, cause):
    stage.run(job("late", notbefore="10m"))
    with stage.store.engine.begin() as connection:
        record_audit_entries(connection, [AuditEntry(MONDAY + 0.01, "ann", action, run=1)])
    assert cause in "\n".join(slowness_lines(stage.report("why_slow", run="1")))


def test_why_slow_names_what_took_longer_and_what_waited_for_what(stage):
    stage.script = {"extract": [costing(100)] * 3 + [costing(400, 300, 900)], "load": [0, 0, 0, 1, 0]}
    stage.script["hog"] = Does(seconds=700)
    stage.load(serial("root", job("extract"), parallel("both", job("load", ostr="db"), job("quick")), job("mail")))
    for _ in range(3):
        stage.trigger(), stage.play()
    stage.begin(job("hog", ostr="db"), "other")
    number = stage.trigger()
    stage.play(1000).ask("resume", number).play()
    found = stage.report("why_slow", run=str(number))
    assert (found["seconds"], found["usual"], found["compared"]) == (1020, 120, [3, 2, 1])
    assert [(step["node"], step["excess"]) for step in found["path"]] == [("extract", 300), ("load", 600), ("mail", 0)]
    text = "\n".join(slowness_lines(found))
    assert "for the lock db, held by hog in run 4 of other" in text
    assert "peak memory 900.0 MiB" in text
    assert text.index("load") < text.index("extract")
