"""`runif`, `notbefore`, alerts of a node, partial runs, and repairs of a run that is still going."""

import pytest

from tests.engine.stage import MONDAY, Does, at
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.engine import Part, StartRun
from wloadctl.errors import Refusal

CHANNELS = '[notify.ops]\nurl = "json://ops"\non = ["failed", "late", "succeeded"]\n[notify.dba]\nurl = "json://dba"\n'


@pytest.mark.parametrize(
    ("runif", "expected"),
    [
        ("all-passed", "succeeded blocked blocked"),
        ("any-passed", "succeeded succeeded blocked"),
        ("any-failed", "skipped succeeded succeeded"),
        ("always", "succeeded succeeded succeeded"),
    ],
)
def test_runif_goes_by_how_the_needs_ended(stage, runif, expected):
    askers = [job(name, lean=lean, runif=runif) for name, lean in {"x": "good", "y": "good,bad", "z": "bad"}.items()]
    run = stage.run(parallel("root", job("good"), job("bad"), *askers), bad=1)
    assert (run.states("x y z"), run["state"]) == (expected, "failed")


@pytest.mark.parametrize("tidy", [job("tidy", runif="always"), serial("group", job("tidy"), runif="any-failed")])
def test_a_clean_up_lets_nothing_past_a_failure_and_gets_its_turn_again_in_a_repair(stage, tidy):
    run = stage.run(serial("root", job("load"), tidy, job("publish")), load=[1, 1, 0])
    assert run.states("tidy publish") == "succeeded blocked" and "load in run 1 has failed" in stage.why(1, "publish")
    stage.ask("resume", 1).play().ask("resume", 1).play()
    last = ["tidy"] if "always" in tidy else []
    assert stage.started == ["load", "tidy", "load", "tidy", "load", *last, "publish"]


def test_only_any_passed_lets_work_go_on(stage):
    either = serial("next", job("either", lean="a,b", runif="any-passed"), job("publish"))
    assert stage.run(parallel("root", job("a"), job("b"), either), a=1).states("publish") == "succeeded"


def test_notbefore_counts_past_midnight_but_not_for_a_past_date(stage):
    stage.load(plan("plan", serial("root", job("a"), job("b", notbefore="02:00")), schedule="0 22 * * *"))
    stage.play(23 * 3600).crash()
    assert "notbefore, 2027-01-05 02:00:00" in stage.why(1)
    stage.play(4 * 3600).trigger(date="20270101")
    assert stage.play(60).starts("b") == [26 * 3600, 27 * 3600 + 10]


def test_ending_a_hold_does_not_end_the_wait_for_notbefore(stage):
    stage.begin(parallel("root", job("a", notbefore=500), job("b", notbefore=500), job("c", notbefore=9, autorun="N")))
    stage.play(100).ask("hold", 1, "a").ask("release", 1, "a").ask("release", 1, "b").ask("release", 1, "c").play()
    assert [stage.starts(name) for name in "abc"] == [[500], [100], [100]]


def test_a_run_that_was_let_past_maxruns_keeps_to_it_when_it_is_resumed(stage):
    stage.begin(job("a"), a=[Does(seconds=500), 1, 0])
    second = stage.trigger(date="20270101")
    stage.play(1).ask("release", second, force=True).play(100)
    assert stage.result(second)["state"] == "failed"
    assert stage.ask("resume", second).play().starts("a") == [0, 1, 500]


def test_a_foreach_over_an_empty_variable_is_no_plain_success(stage):
    tree = serial("root", job("a", foreach="$(T)"), job("b", foreach="$(T)", allowempty="Y"))
    stage.begin(plan("plan", tree, {"T": ""}))
    assert (stage.play().result()["state"], stage.result().states("a b")) == ("warning", "warning succeeded")


def test_warnafter_alerts_once_and_stops_nothing(stage):
    stage.begin(job("a", warnafter=30), a=Does(seconds=100))
    stage.play(50).crash()
    assert stage.play().result()["state"] == "succeeded"
    assert [(each.event, each.node) for each in stage.notices] == [("late", "a")]


def test_a_node_has_its_own_channels_and_success_is_told_where_it_is_wanted(stage_with):
    stage = stage_with(CHANNELS)
    xml = plan("plan", parallel("root", job("a"), serial("db", job("b"), notify="dba")), notify="ops")
    stage.run(xml, a=[1, 0], b=[1, 0])
    stage.ask("resume", 1).play()
    assert [(each.event, each.channels) for each in stage.notices] == [
        ("failed", ("ops",)),
        ("failed", ("dba",)),
        ("recovered", ("ops", "dba")),
        ("succeeded", ("ops",)),
    ]
    assert "succeeded" not in stage.context.config.notify["dba"].on


@pytest.mark.parametrize(("downstream", "started"), [(False, ["b1", "b2"]), (True, ["b1", "b2", "c"])])
def test_a_partial_run_skips_the_rest(stage, downstream, started):
    stage.load(parallel("root", serial("main", job("a"), serial("b", job("b1"), job("b2")), job("c")), job("d")))
    stage.do(StartRun("plan", part=Part(["b"], downstream))).crash()
    run = stage.play().result()
    assert (stage.started, run.states("a d"), run["partial"]) == (started, "skipped skipped", True)
    with pytest.raises(Refusal, match="no node 'e'"):
        stage.do(StartRun("plan", part=Part(["e"])))


def test_a_partial_run_never_stands_for_its_date(stage):
    steps = job("a"), job("b"), tag("modivarv", "m", para="varname=X,varvalue=2")
    stage.run(plan("plan", serial("root", *steps), {"X": "1"}, afterprevious="Y"), a=1)
    stage.do(StartRun("plan", part=Part(["b"], True))).play()
    assert stage.result(2)["state"] == "succeeded" and stage.report("variables", plan="plan") == {"X": "1"}
    assert [run["run"] for run in stage.report("overview")["failed"]] == [1]
    assert stage.report("plans")[0]["last_run"]["run"] == 1
    stage.ask("ack", 1).prune()
    assert stage.play().result(stage.trigger(date="20270105"))["state"] == "queued"


def test_a_partial_run_sends_its_events_only_to_trials(stage):
    stage.load(serial("root", job("a"), tag("sendevent", "tell", progname="ready")), "up")
    waiting = stage.begin(tag("recvevent", "wait", progname="ready"), "down")
    stage.do(StartRun("up", part=Part(["tell"]))).play()
    assert stage.result(waiting)["state"] == "running"


def test_rerun_can_take_the_latest_plan(stage):
    stage.run(serial("root", job("a", "old"), job("b", "old b")))
    stage.load(serial("root", job("a", "new"), job("b", "new b")))
    stage.ask("rerun", 1, "a", latest=stage.world.plan("plan")).play()
    assert (stage.commands(), stage.result()["state"]) == (["old", "old b", "new"], "succeeded")


@pytest.mark.parametrize(("again", "state"), [(Does(seconds=50), "succeeded"), (Does(1, 50), "blocked")])
def test_a_passed_job_that_runs_again_holds_what_has_not_started_after_it(stage, again, state):
    stage.begin(serial("root", job("a"), job("b"), job("c")), a=[0, again])
    stage.play(15).ask("rerun", 1, "a").play(20).crash()
    assert "a in run 1 is running" in stage.play(1).why(1, "c")
    assert stage.play().result().states("b c") == f"succeeded {state}"
    assert stage.starts("c") == ([65] if state == "succeeded" else [])


def test_a_passed_group_that_runs_again_in_a_live_run_does_not_hold_its_own_nodes(stage):
    stage.begin(serial("root", serial("group", job("a"), job("b")), job("c", autorun="N")))
    stage.play().ask("rerun", 1, "group").ask("release", 1, "c").play()
    assert stage.started == ["a", "b", "a", "b", "c"]


def test_resume_restarts_the_failed_jobs_of_a_live_run_but_only_unpauses_a_paused_one(stage):
    stage.begin(parallel("root", job("long"), serial("s", job("x"), job("y"))), long=Does(seconds=500), x=[1, 0])
    stage.play(20).ask("pause", 1).ask("resume", 1).play(20)
    assert stage.result().states("x y") == "failed blocked"
    assert stage.ask("resume", 1).play(30).result().states("x y long") == "succeeded succeeded running"
    assert at(stage.play().result()["ended_at"]) == MONDAY + 500


def test_a_partial_run_takes_in_a_fan_out_whose_copies_will_need_its_node(stage):
    each = serial("each", job("inner", lean="x"), foreach="$(output('list', 'item', 'one'))", lean="list")
    stage.load(parallel("root", job("x"), job("list"), job("other"), serial("main", each, job("after"))))
    stage.do(StartRun("plan", part=Part(["x"], True)))
    assert stage.play().started == ["x", "inner[one]", "after"]
