"""A backfill of one plan: which runs it has, how it yields, how it is steered, and how it ends."""

import pytest

from tests.engine.stage import MONDAY, Does
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.engine import Disable, Part, StartRun
from wloadctl.errors import Refusal
from wloadctl.operations.extrapolation import REHEARSED
from wloadctl.operations.prediction import predict

HOUR = 3600
FIVE_DAYS = "20261201", "20261205"
DATED = job("load", "$(rundate)")


def days(stage):
    return [int(command.strip("'")[-2:]) for command in stage.commands()]


def seen(stage, number=1):
    return stage.report("read_backfill", backfill=number)


def result(stage, number=1):
    return seen(stage, number)["state"], seen(stage, number)["counts"]


def why(stage, number=1):
    causes = stage.report("why_backfill", backfill=number)["causes"]
    return "\n".join(line for cause in causes for line in (*cause["chain"], *cause["commands"]))


def events(stage):
    return [(notice.event, notice.severity) for notice in stage.notices]


def fires(stage, name="plan"):
    return [each["result"] for each in stage.report("fires", plan=name, limit=1000)]


def peak(stage):
    return max(
        sum(it.started <= each.started < it.ends for it in stage.processes.values())
        for each in stage.processes.values()
    )


# Which runs it has.


def test_by_dates_it_covers_every_due_time_and_refuses_those_that_have_not_come(stage):
    stage.load(plan("plan", DATED, schedule="0 * * * *"))
    stage.do(Disable("plan")).play(5.5 * HOUR)
    with pytest.raises(Refusal, match=r"2027-01-04T06:00 of plan has not come; end it with --to 2027-01-04T05:00"):
        stage.backfill("20270103", "20270104")
    assert len(stage.backfill("20270103", "2027-01-04T05:00").answer) == 24 + 6


def test_a_plan_with_no_schedule_is_backfilled_up_to_today(stage):
    stage.load(DATED)
    with pytest.raises(Refusal, match="20270105 of plan has not come"):
        stage.backfill("20270104", "20270105")
    assert days(stage.backfill("20270103", "20270104", newest_first=True).play()) == [4, 3]


def test_missing_takes_what_has_not_passed_with_its_own_parameters(stage):
    stage.script["load"] = [0, 1, 0, 1, Does(seconds=50), 0]
    stage.load(plan("plan", job("load", "$(rundate)-$(R)"), {"R": "none"}))
    for date, given in (("01", {}), ("02", {}), ("03", {"R": "eu"}), ("03", {"R": "us"}), ("04", {})):
        stage.trigger(date=f"202612{date}", **given)
    stage.play(45).backfill(*FIVE_DAYS, missing=True).play()
    assert [each.replace("'", "") for each in stage.commands()[5:]] == ["20261202-none", "20261203-us", "20261205-none"]
    assert stage.backfill(*FIVE_DAYS, missing=True).answer == []
    assert len(stage.report("backfills")) == 1
    assert [each.repeats for each in stage.backfill(*FIVE_DAYS).answer] == [True, True, False, True, True]


def test_missing_takes_what_is_stale(stage):
    stage.load(job("a"), "up")
    stage.load(serial("root", tag("waitfor", "gate", progname="up"), DATED))
    stage.backfill(*FIVE_DAYS, name="up").backfill(*FIVE_DAYS).play()
    stage.backfill("20261203", name="up").play().backfill(*FIVE_DAYS, missing=True)
    assert [each.run.record.rundate for each in stage.answer] == ["20261203"]
    assert stage.play().report("overview")["stale"] == []


@pytest.mark.parametrize("choice", [{"parallel": 2}, {"newest_first": True}])
def test_afterprevious_leaves_no_choice_of_order(stage, choice):
    stage.load(plan("plan", DATED, afterprevious="Y"))
    with pytest.raises(Refusal, match="has afterprevious"):
        stage.backfill(*FIVE_DAYS, **choice)
    assert stage.report("runs") == stage.report("backfills") == []


# How it yields.


def test_a_run_by_hand_and_a_due_time_take_the_next_free_place(stage):
    stage.load(plan("plan", DATED, schedule="**.00.00.25"))
    stage.backfill(*FIVE_DAYS).play(5).trigger(date="20261120")
    assert days(stage.play(100)) == [1, 20, 2, 4, 3, 4, 5]
    assert stage.result(7)["run_class"] == "scheduled"


def test_a_due_time_that_waits_behind_a_run_by_hand_leaves_it_no_gap_to_start_in(stage):
    stage.load(plan("plan", DATED, schedule="**.00.00.05"))
    stage.trigger(date="20261120")
    assert stage.backfill("20261201").play(15).result(2)["started_at"] is None


def test_its_jobs_go_behind_all_others_however_long_they_have_waited(stage_with):
    stage = stage_with("[queue.default]\nslots = 1\nlimit = 200")
    stage.load(job("old", splitcount=300, priority=99), "past")
    stage.load(serial("root", *(job(f"new{each}") for each in range(150))))
    stage.backfill("20261201", name="past").play(5).trigger()
    assert [name[:3] for name in stage.play().started[:152]] == ["old", *["new"] * 150, "old"]


@pytest.mark.parametrize("catchup", ["none", "latest"])
@pytest.mark.parametrize("holds", ["its place", "the slot", "a lock", "its source", "the slot of its child"])
def test_no_due_time_is_missed_because_of_it(stage_with, catchup, holds):
    stage = stage_with(f"[queue.default]\nslots = {1 if 'slot' in holds else 8}")
    stage.script = {"heavy": Does(seconds=250), "light": Does(seconds=35)}
    heavy = job("heavy", condition="$(rundate) < 20270101", ostr="L")
    light = job("light", **{"ostr": "L"} if holds == "a lock" else {})
    stage.load(heavy, "past"), stage.load(light, "child")
    bodies = {
        "its place": serial("root", heavy, light),
        "its source": serial("root", tag("waitfor", "gate", progname="past", from_=20261205, to=20261205), light),
        "the slot of its child": tag("flow", "call", progname="child"),
    }
    stage.play(1).load(plan("plan", bodies.get(holds, light), schedule="* * * * *", catchup=catchup))
    if holds == "its place":
        stage.backfill("2026-12-01T00:00", "2026-12-01T00:04")
    else:
        stage.backfill(*FIVE_DAYS, name="past")
    for _ in range(12):
        stage.play(415).crash()
    assert (seen(stage.play(0))["state"], set(fires(stage)), len(fires(stage))) == ("succeeded", {"started"}, 83)


def test_nor_is_one_missed_while_the_engine_is_busy_making_it(stage):
    stage.load(DATED, "past")
    stage.play(1).load(plan("plan", job("a"), schedule="* * * * *"))
    stage.backfill(*FIVE_DAYS, name="past").now += 200
    assert fires(stage.play(90)) == ["started"] * 4


def test_nor_while_each_turn_is_slow_with_the_many_runs_of_it(stage):
    stage.load(DATED, "past")
    stage.play(1).load(plan("plan", job("a"), schedule="* * * * *", catchup="none"))
    stage.step_size = 10
    stage.backfill("20260401", "20261231", name="past")
    for _ in range(12):
        stage.now += 45
        stage.tick()
    assert fires(stage.play(110)) == ["started"] * 10


def test_a_plan_that_overruns_by_itself_still_goes_by_its_catchup(stage):
    stage.script = {"heavy": Does(seconds=250), "slow": Does(seconds=150)}
    stage.load(job("heavy"), "past")
    stage.load(plan("plan", job("slow"), schedule="* * * * *", catchup="none"))
    stage.backfill(*FIVE_DAYS, name="past").play(12 * 60 - 1)
    assert (fires(stage).count("missed"), fires(stage).count("started")) == (8, 4)


def test_a_plan_that_cannot_catch_up_afterwards_builds_no_backlog_for_ever(stage):
    stage.script = {"slow": Does(seconds=100)}
    stage.load(plan("plan", job("slow"), schedule="* * * * *"))
    stage.backfill("2026-12-01T00:00").play(HOUR)
    assert fires(stage).count("waiting") <= 1


def test_a_run_that_only_waits_gives_its_place_to_the_schedule(stage):
    stage.load(job("a"), "up")
    stage.load(plan("plan", serial("root", tag("waitfor", "gate", progname="up"), DATED), schedule="0 2 * * *"))
    stage.trigger("up")
    stage.backfill("20261201", "20261202").play(3 * HOUR).crash()
    assert stage.play(1).result(4)["state"] == "succeeded"
    assert "up has no run for 20261201" in why(stage)
    assert seen(stage.backfill("20261201", "20261202", name="up").play(HOUR))["state"] == "succeeded"


def test_parallel_gives_it_places_beside_maxruns(stage):
    stage.load(DATED)
    stage.backfill(*FIVE_DAYS, parallel=2).play(1)
    stage.trigger(), stage.trigger(date="20261120")
    assert (days(stage.play()), peak(stage)) == ([1, 2, 4, 3, 4, 20, 5], 3)


def test_two_runs_of_one_partition_are_never_at_work_together(stage):
    stage.load(DATED)
    stage.trigger(date="20261201")
    stage.backfill("20261201", parallel=2).play(15).trigger(date="20261201")
    assert stage.play().starts("load") == [0, 10, 20]


@pytest.mark.parametrize("places", [None, 2])
def test_newest_first_does_not_deadlock_a_plan_that_waits_for_its_day_before(stage, places):
    yesterday = "$(addday($(rundate), 'yyyymmdd', -1))"
    gate = tag("waitfor", "gate", progname="plan", from_=yesterday, to=yesterday, condition="$(rundate) > 20261201")
    stage.load(serial("root", gate, DATED))
    assert days(stage.backfill(*FIVE_DAYS, newest_first=True, parallel=places).play()) == [1, 2, 3, 4, 5]


def test_a_date_that_is_run_by_hand_meanwhile_is_not_done_again(stage):
    stage.load(DATED)
    stage.backfill(*FIVE_DAYS).trigger(date="20261204")
    assert (days(stage.play()), result(stage)) == ([1, 4, 2, 3, 5], ("succeeded", {"succeeded": 5}))


def test_it_waits_for_a_later_backfill_that_has_taken_its_dates(stage):
    stage.load(DATED)
    stage.backfill(*FIVE_DAYS).backfill("20261205").steer("pause", 2).play().crash()
    assert (seen(stage.play())["state"], days(stage)) == ("running", [1, 2, 3, 4])
    assert "backfill:2 is paused" in why(stage)
    assert (seen(stage.steer("resume", 2).play())["state"], days(stage)) == ("succeeded", [1, 2, 3, 4, 5])


def test_until_counts_from_each_runs_own_start_and_nothing_is_late(stage):
    stage.script["load"] = [1, 0] * 5
    stage.load(job("load", maxnum=2, errdelay=5, until="20s", deadline="1s", warnafter=1), "child")
    stage.load(tag("flow", "call", progname="child", deadline="1s"))
    assert result(stage.backfill(*FIVE_DAYS).play()) == ("succeeded", {"succeeded": 5})
    assert (events(stage), [run for run in stage.report("runs") if run["late"]]) == ([("backfill", "success")], [])


# How it is steered.


def test_a_pause_lets_the_run_under_way_end_and_holds_no_other_run_up(stage):
    stage.load(serial("root", DATED, job("more", "$(rundate)")))
    stage.backfill(*FIVE_DAYS).steer("pause", reason="by ann").crash()
    stage.trigger()
    assert (days(stage.play()), result(stage)) == ([1, 1, 4, 4], ("paused", {"succeeded": 1, "queued": 4}))
    assert "backfill:1 is paused: by ann\nwloadctl resume backfill:1" in why(stage)
    assert "backfill:1 is paused" in stage.why(3)
    assert seen(stage.steer("resume").play())["state"] == "succeeded"


def test_a_cancel_reaches_all_its_runs_through_a_crash_and_gives_their_places_back(stage):
    stage.load(DATED)
    stage.trigger(date="20261231")
    stage.play().backfill("20260101", "20261231").play(1).trigger()
    stage.steer("cancel").crash()
    assert seen(stage)["state"] == "running"
    assert result(stage.play()) == ("cancelled", {"cancelled": 365})
    assert (days(stage), events(stage)) == ([31, 1, 4], [("backfill", "warning")])
    assert stage.report("partitions", plan="plan", first="20261231", last="20261231")[0]["state"] == "passed"
    assert stage.store.durations("plan") == {"load": 10}
    with pytest.raises(Refusal, match="already ended cancelled"):
        stage.steer("cancel")


def test_a_prune_spares_a_failure_that_may_get_its_place_back(stage):
    stage.script["load"] = [1, 0]
    stage.load(DATED), stage.trigger(date="20261205")
    stage.play().backfill(*FIVE_DAYS).steer("pause").play().prune().steer("cancel").play()
    assert [run["run"] for run in stage.report("overview")["failed"]] == [1]


def test_a_cancelled_backfill_is_resumed_but_for_what_has_been_done_since(stage):
    stage.load(DATED)
    stage.backfill(*FIVE_DAYS).play(15).steer("cancel").play().trigger(date="20261204")
    assert seen(stage.play())["state"] == "cancelled"
    assert (days(stage.steer("resume").play()), seen(stage)["state"]) == ([1, 2, 4, 2, 3, 5], "succeeded")


def test_it_pauses_itself_after_too_many_failures_and_says_so(stage):
    stage.script["load"] = [0, 1, 1, 0]
    stage.load(DATED)
    stage.backfill(*FIVE_DAYS, max_failures=2).play().crash()
    assert (days(stage.play()), seen(stage)["reason"]) == ([1, 2, 3], "it has paused itself after 2 failures")
    assert events(stage) == [("failed", "failure"), ("backfill", "failure")]
    assert "load in run 2 has failed" in why(stage)
    assert (days(stage.steer("resume").play())[3:], seen(stage)["state"]) == ([2, 3, 4, 5], "succeeded")
    assert stage.notices[-1].incidents == stage.notices[0].incidents != ()


def test_the_end_of_an_operators_pause_repeats_no_failure(stage):
    stage.script["load"] = [1, 0]
    stage.load(DATED)
    assert days(stage.backfill(*FIVE_DAYS).steer("pause").play().steer("resume").play()) == [1, 2, 3, 4, 5]


def test_latest_plan_moves_the_failed_runs_and_those_that_have_not_started(stage):
    stage.script["wrong"] = 1
    stage.load(serial("root", job("wrong")))
    stage.backfill(*FIVE_DAYS, max_failures=1).play().load(serial("root", job("right")))
    assert stage.steer("resume", latest_plan=True).play().started == ["wrong", *["right"] * 5]


def test_a_run_that_is_repaired_by_itself_goes_ahead_and_speaks_for_itself(stage):
    stage.script["load"] = 1
    stage.load(DATED)
    stage.backfill(*FIVE_DAYS, max_failures=1).play().ask("resume", 1).play()
    assert (days(stage), [run["run"] for run in stage.report("overview")["failed"]]) == ([1, 1], [1])
    assert (stage.notices[-1].event, stage.notices[-1].run) == ("failed", 1)


def test_a_restore_pauses_it_as_one(stage):
    stage.load(DATED)
    stage.backfill(*FIVE_DAYS).restore(60).play()
    assert (days(stage), seen(stage)["state"]) == ([1], "paused")
    assert seen(stage.steer("resume").play())["state"] == "succeeded"


# How it ends.


@pytest.fixture
def failed(stage):
    stage.script["load"] = [0, 1, 1, 1, 0]
    stage.load(DATED)
    return stage.backfill(*FIVE_DAYS).play()


def test_its_failures_take_one_alert_and_one_line_until_they_are_acknowledged(failed):
    assert events(failed) == [("failed", "failure"), ("backfill", "failure")]
    assert "of 5 runs, 2 succeeded, 3 failed" in failed.notices[-1].text
    report = failed.report("overview")
    assert (report["failed"], [each["needs_person"] for each in report["backfills"]]) == ([], [True])
    assert [each["needs_person"] for each in failed.steer("ack").report("overview")["backfills"]] == [False]
    with pytest.raises(Refusal, match="no run to go on with"):
        failed.steer("resume")


def test_it_has_passed_once_each_failure_is_mended_in_whatever_way(failed):
    failed.ask("resume", 2).play().crash()
    failed.trigger(date="20261203")
    assert seen(failed.play())["state"] == "failed"
    failed.crash()
    failed.backfill(*FIVE_DAYS, missing=True).play()
    assert result(failed) == ("succeeded", {"succeeded": 5})
    assert events(failed)[2:].count(("recovered", "success")) == 1


def test_a_prune_of_its_failures_does_not_turn_it_green(failed):
    failed.steer("ack").prune().crash()
    failed.ask("rerun", 5, "load").play()
    assert result(failed) == ("failed", {"succeeded": 2, "failed": 3})
    assert "run 2 ended failed, and has been pruned" in why(failed)


def test_one_run_that_is_cancelled_keeps_it_from_passing(stage):
    stage.load(DATED)
    assert result(stage.backfill(*FIVE_DAYS).ask("cancel", 3).play()) == ("cancelled", {"succeeded": 4, "cancelled": 1})


def test_it_ends_failed_when_the_rest_wait_for_a_failure_and_goes_on_when_that_is_mended(stage):
    stage.script["load"] = [0, 1, 0]
    stage.load(plan("plan", DATED, afterprevious="Y"))
    assert result(stage.backfill(*FIVE_DAYS).play()) == ("failed", {"succeeded": 1, "failed": 1, "queued": 3})
    stage.crash()
    stage.trigger(date="20261202")
    assert (days(stage.play()), seen(stage)["state"]) == ([1, 2, 2, 3, 4, 5], "succeeded")


def test_one_that_cannot_begin_for_an_earlier_failure_is_not_green(stage):
    stage.script["load"] = [1, 0]
    stage.load(plan("plan", DATED, afterprevious="Y")), stage.trigger(date="20261130")
    assert result(stage.play().backfill(*FIVE_DAYS).play()) == ("failed", {"queued": 5})
    assert "load in run 1 has failed" in why(stage)
    assert result(stage.steer("cancel").play()) == ("cancelled", {"cancelled": 5})


def test_a_partial_backfill_is_mended_by_a_whole_run(stage):
    stage.script["load"] = [1, 0]
    stage.load(parallel("root", DATED, job("other")))
    assert seen(stage.backfill("20261201", part=Part(["load"])).play())["state"] == "failed"
    assert seen(stage.do(StartRun("plan", rundate="20261201")).play())["state"] == "succeeded"


def test_one_that_has_passed_stays_so_when_a_run_of_it_is_rerun(stage):
    stage.script["load"] = [0, 1]
    stage.load(DATED)
    stage.backfill("20261201").play().ask("rerun", 1, "load").play()
    assert (seen(stage)["state"], [run["run"] for run in stage.report("overview")["failed"]]) == ("succeeded", [1])


@pytest.mark.parametrize(("first", "seconds"), [("20261201", 155), ("20250101", 3645)])
def test_its_expected_end_is_rehearsed_or_of_a_large_one_extrapolated(stage, monkeypatch, first, seconds):
    monkeypatch.setattr("time.time", lambda: stage.now)
    stage.run(DATED)
    stage.backfill(first, "20261231", parallel=2).play(5)
    prediction = predict(stage.context)
    assert prediction.backfill_ends[1] - stage.now == pytest.approx(seconds, rel=0.01)
    assert len(prediction.ends) <= REHEARSED + 2


def test_a_forecast_has_its_runs_behind_the_schedules(stage, monkeypatch):
    monkeypatch.setattr("time.time", lambda: stage.now)
    stage.load(plan("plan", DATED, schedule="**.00.00.25"))
    runs = stage.backfill(*FIVE_DAYS).play(15).report("forecast")["runs"]
    assert [run["rundate"][-2:] for run in sorted(runs, key=lambda run: run["ended_at"])][:5] == [
        "02",
        "03",
        "04",
        "04",
        "05",
    ]
    assert max(run["ended_at"] for run in runs if run["backfill"]) == stage.context.iso(MONDAY + 60)
