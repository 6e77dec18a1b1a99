"""Due times to runs."""

from datetime import date, timedelta
from random import Random

import pytest

from tests.engine.stage import MONDAY, Does, at
from tests.markup import job, plan
from wloadctl.engine import (
    Disable,
    Enable,
    Load,
    SetRunVariable,
    SetTime,
)
from wloadctl.engine.records import WHOLE_PLAN

DAY = 86400
NIGHTLY = "30 2 * * *"


def results(stage):
    return " ".join(fire["result"] for fire in stage.report("fires", plan="plan"))


def rundates(stage):
    return [run["rundate"] for run in reversed(stage.report("runs", limit=1000))]


def set_disabled(stage, disabled, node=WHOLE_PLAN, until=None):
    stage.do(Disable("plan", node or None, until) if disabled else Enable("plan", node or None))


@pytest.mark.parametrize("schedule", ["30 1 * * *", NIGHTLY, "0 0 * * *", "023000 d 1"])
def test_a_year_of_nights_has_one_run_for_each_date_through_crashes_and_clock_changes(stage_with, schedule):
    stage, random = stage_with(now=at("2026-12-31T17:00")), Random(schedule)
    stage.load(plan("plan", job("a"), schedule=schedule, timezone="America/New_York"))
    while stage.now < at("2028-01-05T00:00"):
        stage.play(random.uniform(0, 4 * DAY)).crash(random.choice([0, 60, 3 * DAY]))
    dates = rundates(stage.play(60))
    assert dates[:365] == [f"{date(2027, 1, 1) + timedelta(n):%Y%m%d}" for n in range(365)]
    assert set(results(stage).split()) == {"started"} and len(stage.started) == len(dates)


def test_a_restart_inside_the_repeated_hour_doubles_nothing(stage_with):
    stage = stage_with(now=at("2027-11-07T04:00"))
    stage.load(plan("plan", job("a"), schedule="30 1 * * *", timezone="America/New_York"))
    stage.play(2 * 3600 + 600).crash()
    assert rundates(stage.play(4 * 3600)) == ["20271107"]


@pytest.mark.parametrize(
    ("schedule", "catchup", "expected"),
    [
        (NIGHTLY, "", "started started started"),
        (NIGHTLY, "latest", "missed missed started"),
        (NIGHTLY, "none", "missed missed missed"),
        ("0 12,13 4-5 * *", "", "missed missed missed started"),
    ],
)
def test_catchup_after_downtime(stage, schedule, catchup, expected):
    stage.load(plan("plan", job("a"), schedule=schedule, catchup=catchup))
    stage.crash(downtime=3 * DAY)
    assert results(stage.play(3600)) == expected
    assert [notice.event for notice in stage.notices] == ["missed"] * expected.count("missed")


@pytest.mark.parametrize(
    ("catchup", "expected"), [("", "started started started started"), ("latest", "missed missed missed started")]
)
def test_a_plan_that_reads_its_window_skips_none_unless_it_says_so(stage, catchup, expected):
    stage.load(plan("plan", job("a", "load $(prevduetime('hh'))"), schedule="0 12,13 4-5 * *", catchup=catchup))
    stage.crash(downtime=3 * DAY)
    assert results(stage.play(3600)) == expected


@pytest.mark.parametrize(
    ("catchup", "expected"),
    [("all", "started started waiting"), ("latest", "started missed started"), ("none", "started missed missed")],
)
def test_catchup_when_maxruns_is_reached(stage, catchup, expected):
    stage.script["a"] = Does(0, 150)
    stage.play(1).load(plan("plan", job("a"), schedule="* * * * *", catchup=catchup))
    assert results(stage.play(215)) == expected


def test_a_long_downtime_of_a_fast_schedule_is_recorded_whole(stage):
    stage.play(0.5).load(job("a"), schedule=["* s 1"])
    stage.crash(downtime=2500)
    assert stage.play(0).started == ["a"]  # before the missed ones all have their records
    stage.crash()
    stage.do(Disable("plan"))
    fires = stage.play(0.49).report("fires", plan="plan", limit=10**6)
    assert [fire["result"] for fire in fires] == ["missed"] * 2499 + ["started"]


def test_a_clock_set_back_repeats_no_due_time(stage):
    stage.load(job("a"), schedule=[NIGHTLY])
    stage.play(3 * 3600)
    stage.now -= 3600
    stage.engine.apply(SetTime(stage.now, -3600))
    assert results(stage.play(7200)) == "started"


def test_pruning_makes_no_old_due_time_due_again(stage):
    stage.load(job("a"), schedule=[NIGHTLY])
    stage.play(3 * DAY)
    stage.prune().crash()
    assert (results(stage.play(60)), len(stage.started)) == ("", 3)


def test_the_run_date_is_fixed_by_the_due_time_and_the_calendar_is_asked_after_the_offset(stage):
    stage.script["a"] = Does(0, 23 * 3600)
    stage.load(plan("plan", job("a"), schedule=NIGHTLY, dateoffset=-1, calendar="DE"))
    assert (results(stage.play(3 * DAY)), rundates(stage)) == ("holiday started started", ["20270104", "20270105"])


def test_loading_and_enabling_start_nothing_from_the_past(stage):
    stage.load(job("a"), schedule=[NIGHTLY])
    set_disabled(stage, True)
    stage.crash(downtime=2 * DAY)
    set_disabled(stage, False)
    stage.play(3600).load(job("a", "changed"), schedule=["30 0 * * *"])
    assert (results(stage.play(60)), stage.started) == ("disabled disabled missed", [])


def test_disabling_until_a_date_includes_that_date(stage):
    stage.load(job("a"), schedule=[NIGHTLY])
    set_disabled(stage, True, until="20270105")
    assert results(stage.play(3 * DAY)) == "disabled disabled started"
    assert not stage.report("plans")[0]["disabled"]


def test_a_disabled_node_is_skipped_and_the_run_says_so(stage):
    stage.load(job("a"), schedule=[NIGHTLY])
    set_disabled(stage, True, "a")
    run = stage.play(DAY).result()
    assert (run["state"], run.states("a"), stage.started) == ("warning", "skipped", [])


def test_an_interval_fires_at_once_and_then_counts_from_the_end(stage):
    stage.load(job("a"), schedule=["5.minutes"])
    stage.play(100).crash()
    stage.play(100).load(job("a", "edited"))
    assert stage.play(500).starts("a") == [0, 310, 620]


def test_continuous_starts_again_at_most_once_a_second_and_stops_at_a_failure(stage):
    stage.script["a"] = [Does(0, 0), Does(0, 0), Does(1, 0), Does(0, 0)]
    stage.load(job("a"), schedule=["continuous"])
    assert stage.play(100).starts("a") == [0, 1, 2]
    stage.ask("resume", 3)
    assert stage.play(1.5).starts("a")[3:] == pytest.approx([100, 100, 101], abs=0.01)


def test_afterprevious_waits_for_the_nearest_earlier_date_until_released(stage):
    stage.script["a"] = [1, 0]
    stage.load(plan("plan", job("a"), schedule=NIGHTLY, afterprevious="Y"))
    assert "run 1, for 20270104, has not passed" in stage.play(2 * DAY).result(2)["reason"]
    assert stage.ask("release", 2).play(60).result(2)["state"] == "succeeded"


def test_a_scheduled_run_that_cannot_start_fails_aloud_and_can_be_resumed(stage):
    stage.load(job("a", "x $(MISSING)"), schedule=[NIGHTLY])
    assert stage.play(DAY).result()["state"] == "failed" and "MISSING" in stage.notices[0].text
    stage.do(SetRunVariable(1, "MISSING", "here")).ask("resume", 1)
    assert (stage.play(60).result()["state"], stage.notices[-1].event) == ("succeeded", "recovered")


def test_a_due_time_that_never_started_is_late_too(stage):
    stage.script["a"] = Does(0, 2 * DAY)
    stage.load(plan("plan", job("a", deadline="06:00"), schedule=NIGHTLY))
    stage.play(DAY + 7 * 3600)
    assert [(notice.event, notice.run) for notice in stage.notices] == [("late", 1), ("late", None)]


def test_a_backfill_takes_the_days_of_the_schedule_and_calendar_oldest_first(stage):
    stage.load(plan("plan", job("a", "a $(rundate)"), schedule="0 1 * * 2-6", dateoffset=-1, calendar="DE"))
    stage.backfill("2026-12-23", "2026-12-28")
    assert stage.play(60).commands() == ["a 20261223", "a 20261224", "a 20261228"]


def test_a_thousand_plans_due_in_the_same_second_all_start_once(stage_with):
    stage = stage_with("[queue.default]\nslots = 1000")
    tree = stage.store.plan(stage.load(plan("plan", job("a"), schedule=NIGHTLY)).source)
    stage.do(Load({f"p{n}": tree for n in range(999)}))
    assert stage.play(DAY).starts("a") == [at("2027-01-04T02:30") - MONDAY] * 1000


@pytest.mark.parametrize(("schedule", "when"), [("0 3 * * *", "20270104"), ("0 3,4 * * *", "2027-01-04T03:00")])
def test_a_missed_alert_has_the_command_for_its_own_due_time(stage, schedule, when):
    stage.load(plan("plan", job("a"), schedule=schedule, catchup="none"))
    stage.crash(downtime=6 * 3600)
    assert stage.play(60).notices[0].text.endswith(f"`wloadctl trigger plan --date {when}` runs it")
