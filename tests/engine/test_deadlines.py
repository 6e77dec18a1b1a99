"""The record of deadlines."""

import pytest

from tests.engine.stage import MONDAY, Does, gives
from tests.markup import job, plan, serial, tag
from wloadctl.cli.deadlines import report_lines
from wloadctl.engine import Disable, Part, StartRun
from wloadctl.operations.misses import lasting_causes
from wloadctl.store import deadlines, schema

HOUR, DAY = 3600, 86400
TODAY = "20270104"


@pytest.fixture(autouse=True)
def queries_go_by_the_virtual_clock(stage, monkeypatch):
    monkeypatch.setattr("time.time", lambda: stage.now)


def nightly(stage, *before, deadline="03:00", **settings):
    stage.load(
        plan("plan", serial("root", *before, job("publish", deadline=deadline)), schedule="0 2 * * *", **settings)
    )
    return stage


def record(stage, key="result"):
    return [each[key] for each in stage.report("deadlines", first="20260101")]


def late_alerts(stage):
    return [notice.run for notice in stage.notices if notice.event == "late"]


def test_a_deadline_is_open_and_then_met_for_good(stage):
    stage.script["publish"] = [0, 1, 0]
    assert record(nightly(stage).play(2 * HOUR + 1)) == ["open"]
    stage.play(10 * HOUR).ask("rerun", 1, "publish").play(HOUR).crash()
    stage.trigger(date=TODAY)
    assert stage.play(HOUR).report("deadlines") == [
        {
            "plan": "plan",
            "node": "publish",
            "rundate": TODAY,
            "duetime": None,
            "parameters": {},
            "deadline": "2027-01-04T03:00:00+00:00",
            "passed_at": "2027-01-04T02:00:10+00:00",
            "result": "met",
            "margin": HOUR - 10,
            "run": 1,
            "cause": None,
        }
    ]
    assert ([run["late"] for run in stage.report("runs")], late_alerts(stage)) == ([[], []], [])


def test_a_rerun_of_a_night_from_before_the_record_began_goes_by_its_first_pass(stage):
    nightly(stage).play(12 * HOUR)
    with stage.writer.transaction() as connection:
        connection.execute(schema.deadlines.delete())
        connection.execute(schema.runs.update().values(judged=None))
    stage.ask("rerun", 1, "publish").play(HOUR)
    assert (record(stage), stage.result(1)["late"]) == (["met"], [])


def test_a_second_trigger_of_a_plan_with_no_schedule_is_watched_and_changes_no_record(stage):
    stage.script["publish"] = [0, Does(seconds=2 * HOUR)]
    stage.begin(job("publish", deadline="1h"))
    stage.play(HOUR).trigger()
    assert (late_alerts(stage.play()), record(stage)) == ([2], ["met"])


def test_a_rerun_of_a_plans_file_is_not_late_either(stage):
    stage.do(StartRun("plan", stage.read(job("publish", deadline="1m")))).play(HOUR).ask("rerun", 1, "publish").play()
    assert (stage.result(1)["late"], record(stage)) == ([], [])


@pytest.mark.parametrize(
    "mend",
    [
        lambda stage: stage.ask("resume", 1),
        lambda stage: stage.trigger(),
        lambda stage: stage.trigger(date=TODAY),
        lambda stage: stage.do(StartRun("plan", replaces=1, variables={"REGION": "eu"})),
        lambda stage: stage.backfill(TODAY),
    ],
)
@pytest.mark.parametrize(("after", "result"), [(0.5 * HOUR, "met"), (5 * HOUR, "late")])
def test_whatever_mends_a_night_is_judged_by_the_schedules_deadline(stage, mend, after, result):
    stage.script["load"] = [1, 0]
    mend(nightly(stage, job("load"), deadline="1h").play(2 * HOUR + after))
    assert (record(stage.play(HOUR)), record(stage, "deadline")) == ([result], ["2027-01-04T03:00:00+00:00"])
    (last, *_) = stage.report("runs")
    assert last["late"] == ["publish"] * (result == "late" and not last["backfill"])
    assert late_alerts(stage) == [1] * (result == "late")
    assert result == "met" or "load" in record(stage, "cause")[0]


@pytest.mark.parametrize("how", [{"local": True}, {"part": Part(["publish"])}])
def test_a_run_that_does_not_count_meets_no_deadline(stage, how):
    stage.script["publish"] = [1, 0]
    nightly(stage).play(2.5 * HOUR).do(StartRun("plan", **how)).play(HOUR)
    assert (record(stage), record(stage, "cause")) == (["unmet"], ["publish failed in run 1"])


def test_a_due_time_that_never_ran_is_unmet_and_a_day_off_has_no_deadline(stage):
    nightly(stage, catchup="none", dueif="$(rundate) != 20270105").crash(2.5 * DAY)
    assert record(stage) == ["unmet", "unmet"]  # before any daemon has seen them
    stage.play(1).do(Disable("plan")).play(DAY)
    assert record(stage, "rundate") == ["20270104", "20270106", "20270107"]
    assert [cause.split()[10] for cause in record(stage, "cause")] == ["missed", "missed", "disabled"]
    stage.backfill("20270101", "20270104").play(HOUR)
    assert record(stage) == ["late", "unmet", "unmet"]


def test_a_long_downtime_leaves_no_hole(stage):
    stage.load(plan("plan", job("publish", deadline="30s"), schedule="* * * * *"))
    stage.crash(10 * HOUR + 1)
    assert len(record(stage.play(0))) == 601
    assert record(stage.play(40)) == ["met", *["unmet"] * 599, "met"]


def test_work_that_ended_in_time_while_the_daemon_was_down_is_not_late(stage):
    stage.load(plan("plan", serial("root", job("publish"), deadline="03:00"), schedule="0 2 * * *"))
    stage.play(2 * HOUR + 1).crash(5 * HOUR)
    stage.turn()
    assert (record(stage.play(1), "margin"), stage.result(1)["late"]) == ([HOUR - 10], [])


def test_an_edit_does_not_move_a_deadline_that_has_passed(stage):
    stage.script["publish"] = [1, 0]
    nightly(nightly(stage).play(5 * HOUR), deadline="23:00").trigger()
    assert record(stage.play(HOUR)) == ["late"]


def test_a_run_for_a_date_before_the_plan_was_loaded_is_outside_the_record(stage):
    stage.script["publish"] = Does(seconds=2 * HOUR)
    nightly(stage, deadline="1h").do(Disable("plan")).trigger(date="20261201")
    assert (late_alerts(stage.play(1.5 * HOUR)), record(stage)) == ([1], [])


def test_each_partition_and_each_child_has_its_own(stage):
    stage.script["publish"] = [0, Does(seconds=2 * HOUR)]
    stage.load(plan("child", job("publish", "x $(R)", deadline="1h"), {"R": ""}), "child")
    calls = [tag("flow", name, progname="child", para=f"R={name}") for name in ("eu", "us")]
    stage.load(plan("plan", serial("root", *calls), schedule="0 2 * * *"))
    assert record(stage.play(9 * HOUR)) == ["met", "late"]
    assert record(stage, "parameters") == [{"R": "eu"}, {"R": "us"}]


@pytest.mark.parametrize(("items", "result"), [("", "met"), ("a", "met"), ("a b", "late")])
def test_the_copies_of_a_node_are_judged_together(stage, items, result):
    stage.script = {"list": gives(*(f"x={each}" for each in items.split())), "load[b]": Does(seconds=2 * HOUR)}
    each = serial("each", job("load", deadline="1h"), foreach="$(outputs('list', 'x'))", allowempty="Y")
    stage.load(plan("plan", serial("root", job("list"), each), schedule="0 2 * * *"))
    assert (record(stage.play(9 * HOUR)), record(stage, "node")) == ([result], ["load"])


def test_the_report_has_the_share_met_the_margin_its_trend_and_each_cause_even_after_a_prune(stage):
    stage.script["load"] = [Does(seconds=60 * minutes) for minutes in (10, 12, 14, 16, 90, 20)]
    nightly(stage, job("quick"), job("load")).play(6 * DAY)
    before = list(report_lines(stage.report("deadlines")))
    assert "late    load in run 5 took 1h 30m, where 13m is usual" in before[5]
    assert " ".join(before[-1].split()) == "plan publish 5 of 6 (83.3%) 44m 40s shrinking by 8m"
    with stage.writer.transaction() as connection:
        deadlines.note_causes(
            connection, lasting_causes(stage.context, deadlines.unexplained_misses(connection, stage.now))
        )
    assert (len(stage.prune().report("runs")), list(report_lines(stage.report("deadlines")))) == (1, before)
    (figures,) = stage.report("measures")["deadlines"]
    assert figures["results"] == {"met": 5, "late": 1, "unmet": 0, "open": 0}
    assert figures["mean_margin"] == HOUR - 20 - 27 * 60


def test_a_miss_is_put_down_to_a_wait_if_that_lost_most(stage):
    stage.script["hog"] = Does(seconds=3 * HOUR)
    nightly(stage, job("load", ostr="db")).play(DAY + HOUR).begin(job("hog", ostr="db"), "other")
    assert record(stage.play(2.5 * HOUR), "cause")[1].startswith("load in run 3 is still waiting for the lock db")
    assert (
        record(stage.play(HOUR), "cause")[1]
        == "load in run 3 waited 2h 00m for the lock db, held by hog in run 2 of other"
    )


def test_a_rehearsal_counts_from_its_own_start(stage):
    (found,) = nightly(stage, deadline="1h").play(12 * HOUR).report("simulate", target="plan")["deadlines"]
    assert (found["deadline"], found["at_risk"]) == (stage.context.iso(MONDAY + 13 * HOUR), False)
