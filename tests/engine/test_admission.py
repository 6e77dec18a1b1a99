"""Which queued runs start, and what the others say that they wait for."""

from tests.engine.stage import Does
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.engine import StartRun, WorkOn

HOUR = 3600
MAXRUNS = "maxruns", "maxruns is 1, and an earlier run is still going"


def waits(stage, number):
    run = stage.result(number)
    return (run["awaiting"], run["reason"]) if run["state"] == "queued" else run["state"]


def queue_up(stage, count, name="plan"):
    return [stage.trigger(name, f"202701{day:02}") for day in range(1, count + 1)]


def order(stage):
    return [process.attempt.run for process in stage.play().processes.values()]


def test_runs_start_oldest_first_and_each_says_why_it_waits(stage):
    stage.load(job("a"))
    assert [waits(stage, number) for number in queue_up(stage, 3)] == ["running", MAXRUNS, MAXRUNS]
    assert not any(run["needs_person"] for run in stage.report("overview")["queued"])
    assert order(stage) == [1, 2, 3]


def test_a_paused_or_cancelled_run_holds_up_none_behind_it(stage):
    stage.load(job("a")), queue_up(stage, 4)
    assert order(stage.ask("pause", 2).ask("cancel", 3)) == [1, 4]
    assert order(stage.ask("resume", 2)) == [1, 4, 2]


def test_a_run_that_is_let_past_maxruns_starts_at_once_unless_it_is_paused(stage):
    stage.load(job("a")), queue_up(stage, 3)
    stage.ask("pause", 3).ask("release", 2, force=True).ask("release", 3, force=True)
    assert (waits(stage, 2), stage.result(3)["started_at"]) == ("running", None)


def test_it_says_so_if_nobody_works_on_the_run_ahead(stage):
    stage.load(job("a")), queue_up(stage, 2)
    stage.do(WorkOn(frozenset([2])))
    assert waits(stage, 2) == ("maxruns", "maxruns is 1, and nobody works on run 1; `resume 1` or `cancel 1`")


def test_a_run_waits_for_room_in_a_full_queue_but_a_repair_does_not(stage_with):
    stage = stage_with("[queue.default]\nslots = 1\nlimit = 1")
    stage.load(plan("plan", job("a"), afterprevious="Y", maxruns=2))
    queue_up(stage, 2)
    stage.script["b"] = Does(seconds=100)
    stage.begin(parallel("root", job("b"), job("c"), job("d")), "other")
    assert waits(stage.play(20), 2) == ("queue limit", "queue default has reached its limit of waiting jobs")
    assert waits(stage.ask("rerun", 1, "a"), 1) == "running"
    assert waits(stage.play(), 2) == "succeeded"


def test_a_release_lifts_afterprevious(stage):
    stage.script["a"] = [1, 0]
    stage.load(plan("plan", job("a"), afterprevious="Y")), queue_up(stage, 3)
    assert waits(stage.play(), 3) == ("previous run", "afterprevious: run 2, for 20270102, has not passed")
    assert [run["needs_person"] for run in stage.report("overview")["queued"]] == [False, True]
    assert order(stage.ask("release", 2)) == [1, 2, 3]


def test_a_run_in_line_goes_back_to_wait_if_the_one_before_it_is_reopened(stage):
    stage.script["a"] = [0, Does(seconds=100), 1]
    stage.load(plan("plan", job("a"), afterprevious="Y"))
    stage.trigger(date="20270101"), stage.play().do(StartRun("plan", rundate="20260101", local=True))
    assert waits(stage, stage.trigger(date="20270102")) == MAXRUNS
    assert (order(stage.ask("rerun", 1, "a")), waits(stage, 3)[0]) == ([1, 2, 1], "previous run")


def test_a_run_that_comes_between_two_is_waited_for_in_place_of_the_earlier(stage):
    stage.script["a"] = [1, 0]
    stage.load(plan("plan", job("a"), afterprevious="Y"))
    stage.trigger(date="20270101"), stage.trigger(date="20270103"), stage.play()
    assert order(stage.ask("release", stage.trigger(date="20270102"))) == [1, 3, 2]


def test_hours_follow_each_other_whatever_order_they_are_asked_for_in(stage):
    stage.now += 60
    stage.load(plan("plan", job("a"), afterprevious="Y", schedule="0 22,23 * * *", maxruns=9))
    for back in (1, 25, 2):
        stage.engine.apply(StartRun("plan", duetime=stage.now - 60 - back * HOUR))
    stage.play(100)
    assert [process.attempt.run for process in stage.processes.values()] == [2, 3, 1]


def test_a_run_by_hand_waits_for_earlier_due_times_that_have_no_run_yet(stage):
    stage.load(plan("plan", job("a", "a $(rundate)"), afterprevious="Y", schedule="0 2 * * *"))
    stage.crash(48 * HOUR)
    stage.trigger(date="20270106")
    assert not any(run["needs_person"] for run in stage.report("overview")["queued"])
    assert stage.play(100).commands() == ["a 20270104", "a 20270105", "a 20270106"]


def test_a_run_that_has_begun_is_not_held_back_when_it_is_resumed(stage):
    stage.script = {"a": [0, 0, 1], "b": [0, 1, 0]}
    stage.load(plan("plan", serial("root", job("a"), job("b"), tag("nulljob")), afterprevious="Y")), queue_up(stage, 2)
    assert waits(stage.play().ask("rerun", 1, "a").play().ask("resume", 2).play(), 2) == "succeeded"
