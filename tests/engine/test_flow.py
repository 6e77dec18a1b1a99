"""Order, gates, failure handling, loops, variables and child runs."""

import pytest

from tests.engine.stage import MONDAY, Does
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.agents.interface import Ending
from wloadctl.contract.states import State
from wloadctl.engine import (
    SendEvent,
    SetRunVariable,
)
from wloadctl.errors import Refusal
from wloadctl.expr.functions import STATES

NEXT_DAY = tag("modivarv", "flip", para="varname=day,varvalue=$(addday('$(day)','yyyymmdd',1))")


def test_markers_succeed_with_no_process(stage):
    run = stage.run(serial("root", tag("begin", "a"), tag("nulljob", "b"), tag("end", "c")))
    assert (run["state"], stage.started) == ("succeeded", [])


def test_a_lean_waits_across_branches_and_blocks_on_a_failure(stage):
    run = stage.run(
        parallel("root", job("a"), job("bad"), job("b", lean="a"), serial("g", job("c"), lean="a,bad")), bad=1
    )
    assert (stage.starts("b"), run.states("g c")) == ([10], "blocked blocked")


def test_a_barrier_waits_for_some_or_all_and_a_group_for_everything(stage):
    first, second, third = (job(name, async_="Y") for name in "abc")
    group = serial("g", first, second, tag("wait", lean="a"), job("x"), tag("wait"), job("y"), third)
    stage.run(serial("root", group, job("z")), a=Does(0, 5), b=Does(0, 100), c=Does(0, 50))
    assert [stage.starts(name) for name in "xyz"] == [[5], [100], [160]]


def test_an_async_failure_blocks_the_barrier_and_nothing_before_it(stage):
    run = stage.run(serial("root", job("bad", async_="Y"), job("x"), job("y"), tag("wait"), job("z")), bad=1)
    assert run.states("y z") == "succeeded blocked"


@pytest.mark.parametrize(
    ("test", "state"),
    [
        ("getjresult('a') == 4 and getjstate('a') == 14 and jobstate('a') == 'warning'", "succeeded"),
        ("if(getjretmsg('a') == 'full') CTL_DOIT else CTL_IGN", "succeeded"),
        ("if(getjresult('b') == -1) CTL_ING else CTL_DOIT", "skipped"),
        ("1 / 0 == 1", "blocked"),
    ],
)
def test_a_condition_runs_skips_or_fails_a_whole_group(stage, test, state):
    xml = serial("root", job("a", warnningv=4), serial("g", job("b"), condition=test))
    assert stage.run(xml, a=Does(4, message="full")).states("b") == state


def test_a_gate_opens_when_a_job_that_it_reads_changes(stage):
    stage.run(parallel("root", job("a"), job("b", condition="if(jobstate('a') == 'succeeded') CTL_DOIT else CTL_WAIT")))
    assert stage.starts("b") == [10]


def test_a_gate_on_the_clock_opens_on_time_and_is_not_asked_in_vain(stage):
    stage.run(job("a", condition="if(systime('hh') >= '06') CTL_DOIT else CTL_WAIT"))
    assert (stage.starts("a"), stage.turns < 40) == ([6 * 3600], True)


def test_ten_thousand_waiting_nodes_need_no_timer(stage):
    gates = (tag("nulljob", f"g{n}", condition="if($(GO) == 'Y') CTL_DOIT else CTL_WAIT") for n in range(5000))
    events = (tag("recvevent", f"e{n}", progname="closed") for n in range(5000))
    stage.begin(plan("plan", parallel("root", *gates, *events), {"GO": "N"}))
    assert stage.play(0).next_time() is None
    stage.do(SendEvent("closed", "20270104"))
    assert stage.do(SetRunVariable(1, "GO", "Y")).play(0).result()["state"] == "succeeded"


def test_autorun_no_holds_a_node_until_it_is_released(stage):
    assert stage.run(serial("root", job("a"), job("b", autorun="N"))).states("a b") == "succeeded held"
    assert stage.ask("release", 1, "b").play().result()["state"] == "succeeded"


def test_a_file_must_have_settled(stage):
    stage.files["in.csv"] = MONDAY + 100
    stage.run(serial("root", tag("filewatch", "file", progname="in.csv", settle=30), job("a")))
    assert stage.starts("a") == [130]


def test_a_timeout_of_a_watch_is_a_failed_attempt(stage):
    run = stage.run(tag("recvevent", "e", progname="never", timeout=60, maxnum=2))
    assert (run.outcomes("e"), stage.now - MONDAY) == ("timeout timeout", 150)


@pytest.mark.parametrize("kind", ["sendevent", "recvevent"])
def test_an_events_name_that_turns_out_too_long_fails_its_node(stage, kind):
    run = stage.run(tag(kind, "e", progname="x" * 499 + "$(rundate)"))
    assert run["state"] == "failed" and "at most 500 characters" in run["nodes"][0]["reason"]


def test_events_cross_plans_for_the_same_run_date_only(stage):
    stage.begin(tag("recvevent", "e", progname="closed"), "waiter")
    stage.load(tag("sendevent", "s", progname="closed"), "sender")
    stage.trigger("sender", date="20270103")
    assert stage.play().result(1)["state"] == "running"
    stage.trigger("sender")
    assert stage.play().result(1)["state"] == "succeeded"


def test_until_ends_every_kind_of_wait_below_it_and_ignoreerr_decides(stage):
    waits = parallel(
        "root",
        tag("filewatch", "file", progname="never"),
        tag("nulljob", "gate", condition="if(1 == 2) CTL_DOIT else CTL_WAIT", ignoreerr="Y"),
        job("retries", maxnum=0),
        job("runs"),
        until="06:00",
    )
    stage.begin(waits, retries=1, runs=Does(0, 7 * 3600))
    assert stage.play(6 * 3600 - 1).result().states("file gate") == "waiting waiting"
    assert stage.play(20).result().states("file gate retries runs") == "failed warning failed running"


def test_after_its_until_a_node_still_gets_one_try_on_a_resume(stage):
    stage.run(serial("root", tag("filewatch", "file", progname="late"), job("a", maxnum=5), until=60), a=1)
    stage.files["late"] = MONDAY
    run = stage.ask("resume", 1).play().result()
    assert (run.states("file a"), run.outcomes("a")) == ("succeeded failed", "error")


@pytest.mark.parametrize(
    ("script", "condition", "started", "state"),
    [
        ({}, "Y", "a b tidy z", "succeeded"),
        ({"a": 1}, "Y", "a mend tidy z", "warning"),
        ({"a": 1}, "N", "a tidy", "failed"),
        ({"a": 1, "mend": 1}, "Y", "a mend tidy", "failed"),
        ({"tidy": 1}, "Y", "a b tidy", "failed"),
    ],
)
def test_try_catch_and_finally(stage, script, condition, started, state):
    handlers = tag("catch", None, job("mend"), condition=condition), tag("finally", None, job("tidy"))
    run = stage.run(serial("root", tag("try", "t", job("a"), job("b"), *handlers), job("z")), **script)
    assert (" ".join(stage.started), run["state"]) == (started, state)


def test_finally_waits_for_async_jobs_of_the_body(stage):
    stage.run(tag("try", "t", job("a", async_="Y"), job("b"), tag("finally", None, job("tidy"))), a=Does(0, 99), b=1)
    assert stage.starts("tidy") == [99]


def test_a_gang_starts_again_whole_and_the_stops_use_up_no_attempts(stage):
    gang = parallel("gang", job("lead", reschedulev=75), job("quick"), job("slow"), restartall="Y", errdelay=20)
    run = stage.run(gang, lead=[75, 75, 0], quick=Does(0, 1), slow=Does(0, 15))
    assert (run["state"], run.outcomes("slow")) == ("succeeded", "preempted preempted success")
    assert stage.starts("lead") == stage.starts("quick") == stage.starts("slow") == [0, 30, 60]


def test_a_gang_does_not_repeat_a_job_that_was_lost_or_has_failed(stage):
    run = stage.run(
        parallel("gang", job("lead", reschedulev=75), job("bad"), restartall="Y"), lead=[75, 0], bad=Does(1, 1)
    )
    assert (run.outcomes("bad"), run["state"]) == ("error", "failed")


@pytest.mark.parametrize(
    ("attributes", "codes", "starts", "state"),
    [
        ({"cyclecount": 3, "cycleinterval": 5}, [0], [0, 15, 30], "succeeded"),
        ({"cycle": 0, "cyclebreak": "$(cycle) == 2"}, [0], [0, 10], "succeeded"),
        ({"cyclecount": 3}, [0, 1], [0, 10], "failed"),
        ({"cyclecount": 3, "ignoreerr": "Y"}, [1, 0], [0, 10, 20], "warning"),
    ],
)
@pytest.mark.parametrize("on_group", [True, False])
def test_loops(stage, attributes, codes, starts, state, on_group):
    xml = serial("g", job("a", "a $(cycle)"), **attributes) if on_group else job("a", "a $(cycle)", **attributes)
    assert (stage.run(xml, a=codes)["state"], stage.starts("a")) == (state, starts)
    assert stage.commands()[:2] == ["a 1", "a 2"]


def test_shards_have_their_own_attempts_and_are_fixed_when_the_run_starts(stage):
    shards = job("t", "pull $(item) $(split)/$(splitcount)", foreach="$(TABLES)", maxnum=2, maxparallel=1, errdelay=0)
    stage.begin(plan("plan", serial("root", job("first"), shards), {"TABLES": "a, b"}), **{"t[a]": [1, 0]})
    stage.do(SetRunVariable(1, "TABLES", "c")).crash()
    run = stage.play().result()
    assert (run.outcomes("t[a]"), run.outcomes("t[b]")) == ("error success", "success")
    assert set(stage.commands()[1:]) == {"pull a 1/2", "pull b 2/2"}


def test_issplit_no_turns_shards_off(stage):
    stage.run(job("a", splitcount=3, issplit="N"))
    assert stage.started == ["a"]


def test_a_business_date_moves_on_with_each_night_but_not_with_a_repair(stage):
    stage.load(plan("plan", serial("root", job("a", "a $(day)"), NEXT_DAY), {"day": "20270101"}))
    for options in ({}, {}, {"date": "20260101"}, {"day": "20200101"}):
        stage.trigger(**options), stage.play()
    stage.ask("rerun", 1, "a", downstream=True).play()
    stage.ask("rerun", 2, "a", downstream=True).play()
    assert [command[2:] for command in stage.commands()] == [
        "20270101", "20270102", "20270103", "20200101", "20270101", "20270102",
    ]  # fmt: skip
    assert stage.report("variables", plan="plan") == {"day": "20270103"}


def test_rerunning_a_loop_gives_back_the_value_from_before_its_first_pass(stage):
    stage.run(plan("plan", serial("loop", job("a", "a $(day)"), NEXT_DAY, cyclecount=2), {"day": "20270101"}))
    stage.ask("rerun", 1, "loop").play()
    assert stage.commands() == ["a 20270101", "a 20270102"] * 2


def test_a_flow_completes_with_one_slot_inherits_nothing_and_takes_the_result(stage_with):
    stage = stage_with("[queue.default]\nslots = 1")
    stage.load(serial("inner", job("c", "c $(WHO) $(rundate)"), job("d")), "child")
    run = stage.run(
        serial("root", tag("flow", "call", progname="child", para="WHO=$(plan)"), job("z"), maxnum=3), d=[1, 0]
    )
    assert (stage.commands(), run.states("call z")) == (["c plan 20270104", "true"], "failed blocked")
    run = stage.ask("resume", 1).play().result()
    assert (stage.started, run["state"], stage.world.last_number) == (["c", "d", "d", "z"], "succeeded", 2)


def test_a_plan_that_would_call_itself_is_refused(stage):
    stage.load(tag("flow", "call", progname="two"), "one")
    with pytest.raises(Refusal, match="two calls one calls two"):
        stage.load(tag("flow", "call", progname="one"), "two")


def test_a_pause_and_a_cancel_reach_a_child_run(stage):
    stage.load(serial("inner", job("c"), job("d")), "child")
    stage.begin(tag("flow", "call", progname="child"))
    assert stage.ask("pause", 1).play().started == ["c"]
    stage.ask("cancel", 1).play()
    assert [stage.result(number)["state"] for number in (1, 2)] == ["cancelled", "cancelled"]


def test_a_deadline_alerts_once_and_stops_nothing(stage):
    stage.begin(serial("root", job("a", deadline="1m"), job("b", deadline="00:30")), a=Does(0, 100))
    stage.play(70).crash()
    assert stage.play().result()["state"] == "succeeded"
    assert [(notice.event, notice.node) for notice in stage.notices] == [("late", "a")]


def test_the_deadline_of_a_run_that_failed_earlier_is_still_watched(stage):
    stage.begin(job("a", deadline="06:00"), a=1)
    stage.play(60).crash()
    assert [notice.event for notice in stage.play().notices] == ["failed", "late"]
    assert not stage.world.runs


def test_a_job_that_is_run_again_alone_sees_the_business_date_of_its_own_night(stage):
    stage.run(plan("plan", serial("root", job("a", "a $(day)"), NEXT_DAY, job("b", "b $(day)")), {"day": "20270101"}))
    stage.ask("rerun", 1, "a").play().ask("rerun", 1, "b").play()
    assert stage.commands() == ["a 20270101", "b 20270102"] * 2


def test_a_lean_into_a_loop_waits_for_its_last_pass(stage):
    stage.run(parallel("root", serial("loop", job("a"), cyclecount=3), job("b", lean="a")))
    assert stage.started == ["a", "a", "a", "b"]


def test_rerunning_a_failed_flow_goes_on_with_its_child_and_a_passed_one_starts_anew(stage):
    stage.load(serial("inner", job("c"), job("d")), "child")
    stage.run(tag("flow", "call", progname="child"), d=[1, 0])
    assert stage.ask("rerun", 1, "call").play().started == ["c", "d", "d"]
    assert stage.ask("rerun", 1, "call").play().started[3:] == ["c", "d"]


@pytest.mark.parametrize(
    ("codes", "expected"), [((0, 0), "0 11 one"), ((0, 4), "4 14 one"), ((4, 7), "7 15 one"), ((0, None), "-1 15 one")]
)
def test_a_split_job_answers_as_the_worst_of_its_shards(stage, codes, expected):
    asks = job("b", "echo", env="SEEN=$(getjresult('a')) $(getjstate('a')) $(getjretmsg('a'))")
    split = job("a", splitcount=2, warnningv=4, ignoreerr="Y", idempotent="Y")
    last = Does(None, ending=Ending.LOST) if codes[1] is None else Does(codes[1], message="two")
    stage.run(serial("root", split, asks), **{"a[1]": Does(codes[0], message="one"), "a[2]": last})
    assert list(stage.processes.values())[-1].launch.env["SEEN"] == expected


def test_a_modivarv_that_stores_nothing_says_why(stage):
    def reason(number):
        return stage.play().result(number).node("flip")["reason"].partition(", ")[2]

    entry = stage.load(plan("plan", serial("root", job("a"), NEXT_DAY), {"day": "20270104"}))
    assert reason(stage.trigger()) == "stored for later runs"
    assert reason(stage.trigger(day="20260101")) == "not stored, because --var gave it"
    assert reason(stage.trigger(date="20260101")).endswith("a chosen date")
    number = stage.trigger()
    entry.variables["day"] = "20280101"
    assert "the stored value has changed" in reason(number)


def test_a_loop_that_fails_names_the_pass(stage):
    assert stage.run(job("a", cyclecount=4), a=[0, 1]).node("a")["reason"] == "in pass 2, exit 1 on attempt 1 of 1"


def test_shards_cannot_wait_for_a_modivarv(stage):
    tree = serial("root", tag("modivarv", para="varname=L,varvalue=x,y"), job("a", foreach="$(L)"))
    with pytest.raises(Refusal, match="L a value when the run starts; pass --var L="):
        stage.begin(tree)


def test_the_run_date_holds_past_midnight_through_retries_and_a_resume(stage):
    stage.run(job("a", "echo $(rundate)", maxnum=2, errdelay="1d"), a=[1, 1, 0])
    stage.crash(downtime=86400)
    stage.ask("resume", 1).play()
    assert [start // 86400 for start in stage.starts("a")] == [0, 1, 2]
    assert stage.commands() == ["echo 20270104"] * 3


def test_expressions_know_every_state():
    assert set(STATES) == set(State)


def test_a_filewatch_lets_an_upload_settle_by_default(stage):
    stage.files["in/*"] = [MONDAY, MONDAY + 9]
    stage.run(serial("all", tag("filewatch", "feed", progname="in/*"), job("use")))
    assert stage.starts("use") == [19]


def test_a_pause_of_the_parent_does_not_strand_a_child_that_its_flow_no_longer_waits_for(stage):
    stage.load(serial("inner", job("first"), job("second")), "child")
    stage.run(tag("flow", "call", progname="child"))
    stage.ask("rerun", 2, "first", downstream=True).ask("rerun", 1, "call").play(1)
    stage.ask("pause", 1).play(100).ask("resume", 1).play()
    assert [stage.result(number)["state"] for number in (1, 2, 3)] == ["succeeded"] * 3
