"""Staleness through flows, loops and `afterprevious`, and the repair that follows it."""

from contextlib import nullcontext

import pytest

from tests.engine.stage import Does
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.engine import Part, StartRun, Unload
from wloadctl.errors import Forbidden, Refusal
from wloadctl.store import upkeep

DATES = ["20270101", "20270102", "20270103"]
ACROSS = {"downstream": True, "across_plans": True}


def stale(stage):
    return sorted(run["run"] for run in stage.report("overview")["stale"])


def ran(stage):
    """The jobs that have begun since it was last asked, once all is quiet."""
    found = [f"{process.attempt.run} {process.attempt.node}" for process in stage.play().processes.values()]
    stage.processes.clear()
    return found


def remove(stage, number):
    with stage.writer.transaction() as connection:
        upkeep.delete_runs(connection, [stage.store.run(number).record])
    stage.crash()


def gate(of):
    return tag("waitfor", "gate", progname=of)


@pytest.fixture
def ledger(stage):
    stage.load(plan("plan", serial("root", job("post"), job("balance")), afterprevious="Y", maxruns=3))
    for date in DATES:
        stage.trigger(date=date)
    ran(stage)
    return stage


def test_a_correction_makes_all_later_dates_stale_and_those_that_follow_them(ledger):
    assert stale(ledger.ask("rerun", 2, "balance").play()) == [3]
    ledger.trigger(date="20270104")
    assert stale(ledger.play()) == [3, 4]
    assert "wloadctl rerun 3 root --downstream" in ledger.why(4)
    assert stale(ledger.ask("rerun", 3, "balance").play()) == [3, 4]
    assert stale(ledger.ask("rerun", 3, "post", downstream=True).play()) == [4]


@pytest.mark.parametrize(("how", "expected"), [({}, [2, 3]), ({"part": Part(["post"])}, [2, 3]), ({"local": True}, [])])
def test_so_does_a_new_run_for_an_earlier_date_unless_it_is_a_trial(ledger, how, expected):
    assert stale(ledger.do(StartRun("plan", rundate=DATES[0], **how)).play()) == expected


def test_a_later_date_is_stale_when_it_gets_its_place_back_after_a_correction(ledger):
    ledger.ask("pause", ledger.trigger(date=DATES[0])).trigger(date=DATES[1])
    ledger.ask("rerun", 1, "post", force=True).ask("cancel", 5).play()
    assert stale(ledger) == [2, 3]


def test_a_repair_across_plans_redoes_the_later_dates_in_order_and_stops_at_a_failure(ledger):
    ledger.script["post"] = [1] * 4 + [0]
    ledger.ask("rerun", 1, "balance", **ACROSS).crash()
    assert ran(ledger) == ["1 balance", "2 post"]
    assert (ran(ledger.ask("resume", 2)), stale(ledger)) == (["2 post", "2 balance", "3 post", "3 balance"], [])


def test_it_sends_a_later_date_that_has_only_begun_to_wait_back_behind_the_correction(stage):
    stage.load(plan("plan", job("post", autorun="N"), afterprevious="Y", maxruns=2))
    stage.ask("release", stage.trigger(date=DATES[0]), "post").trigger(date=DATES[1])
    assert stage.play().ask("rerun", 1, "post", **ACROSS).result(2)["state"] == "queued"


def test_it_goes_on_past_a_pruned_date_and_the_repair_refuses_that(ledger):
    remove(ledger, 2)
    with pytest.raises(Refusal, match=r"run 2 of plan was built on this, and has been pruned.*--date 20270102"):
        ledger.ask("rerun", 1, "post", **ACROSS)
    assert stale(ledger.ask("rerun", 1, "post").play()) == [3]


@pytest.fixture
def shared(stage):
    """Run 1 of source feeds runs 3 and 5 of dims, which 2 of sales and 4 of stock have called."""
    stage.load(job("source"), "source"), stage.load(serial("root", gate("source"), job("dims")), "dims")
    for name in ("sales", "stock"):
        stage.load(serial("root", tag("flow", "call", progname="dims"), job(name)), name)
    for name in ("source", "sales", "stock"):
        stage.trigger(name), ran(stage)
    return stage


def test_both_parents_of_a_shared_flow_go_stale_and_are_repaired(shared):
    assert stale(shared.ask("rerun", 1, "source").play()) == [2, 4, 5]
    ran(shared)
    assert sorted(ran(shared.ask("rerun", 1, "source", **ACROSS))) == [
        "1 source",
        "2 sales",
        "3 dims",
        "4 stock",
        "5 dims",
    ]
    assert (stale(shared), shared.result(5)["current"]) == ([], True)


def test_a_replaced_parent_is_left_alone_with_its_child(shared):
    shared.trigger("sales"), ran(shared)
    assert sorted(ran(shared.ask("rerun", 1, "source", **ACROSS))) == [
        "1 source",
        "4 stock",
        "5 dims",
        "6 sales",
        "7 dims",
    ]


def test_a_token_s_repair_reaches_no_plan_that_is_not_its_own(shared):
    with pytest.raises(Forbidden, match="plan stock was built on this"):
        shared.ask("rerun", 1, "source", within=frozenset({"source", "dims", "sales"}), **ACROSS)


def test_a_repair_refuses_while_a_job_that_it_would_repeat_runs(shared):
    shared.ask("rerun", 2, "sales").play(1)
    with pytest.raises(Refusal, match="run 2 of sales was built on this, and its sales is running"):
        shared.ask("rerun", 1, "source", **ACROSS)
    shared.ask("cancel", 2)
    with pytest.raises(Refusal, match="is being stopped"):
        shared.ask("rerun", 1, "source", **ACROSS)


def test_a_repair_across_plans_refuses_a_partial_run(shared):
    number = shared.do(StartRun("source", part=Part(["source"]))).answer.number
    with pytest.raises(Refusal, match=f"run {number} is partial"):
        shared.play().ask("rerun", number, "source", **ACROSS)


def test_callers_that_built_nothing_are_stale_only_as_long_as_their_child_is(stage):
    stage.load(job("source"), "source"), stage.load(serial("root", gate("source"), job("dims")), "dims")
    (
        stage.load(tag("flow", "call", progname="dims"), "middle"),
        stage.load(tag("flow", "call", progname="middle"), "top"),
    )
    stage.trigger("source"), stage.trigger("top")
    assert stale(stage.play().ask("rerun", 1, "source").play()) == [2, 3, 4]
    assert stale(stage.ask("rerun", 4, "dims").play()) == []
    assert stale(stage.ask("rerun", 1, "source").play().ask("ack", 4)) == []


@pytest.mark.parametrize("is_own_loop", [False, True])
@pytest.mark.parametrize("child", [2, 3, 4])
def test_a_parent_is_stale_for_any_child_of_its_loop(stage, child, is_own_loop):
    flow = tag("flow", "call", progname="child", para="N=$(cycle)", **({"cyclecount": 3} if is_own_loop else {}))
    stage.load(job("part", "part $(N)"), "child")
    stage.run(serial("root", flow if is_own_loop else serial("loop", flow, cyclecount=3), job("sum")))
    assert stale(stage.ask("rerun", child, "part").play()) == [1]
    (offer, _) = stage.report("why", run="1")["causes"][0]["actions"]
    assert offer["node"] == ("call" if is_own_loop or child == 4 else "loop")  # 4 is of the last iteration
    assert stale(stage.ask("rerun", 1, offer["node"], downstream=True).play()) == []
    assert stale(stage.ask("rerun", child, "part", force=True).play()) == []


@pytest.fixture
def called(stage):
    """Run 1 of top has called run 2 of dims, on which run 3 of report was built."""
    stage.load(job("dims"), "dims"), stage.load(serial("root", gate("dims"), job("report")), "report")
    stage.load(serial("root", job("before"), tag("flow", "call", progname="dims")), "top")
    stage.trigger("top"), stage.play(), stage.trigger("report"), ran(stage)
    return stage


def test_a_repair_reaches_the_consumers_of_a_child_that_it_calls_again(called):
    called.script["before"] = [1, 1, 0]
    called.ask("rerun", 1, "before", **ACROSS).crash()
    assert ran(called) == ["1 before"]
    assert "run 1 of top is to call it again" in called.why(3)
    assert (ran(called.ask("resume", 1)), stale(called)) == (["1 before", "4 dims", "3 report"], [])


def test_they_go_on_with_the_old_child_if_none_is_called_after_all(called):
    called.script["before"] = Does(seconds=500)
    called.ask("rerun", 1, "before", **ACROSS).play(50).ask("cancel", 1)
    assert (ran(called), stale(called)) == (["1 before", "3 report"], [])


def test_a_failed_child_is_not_run_again_beside_the_new_one_that_its_parent_calls(stage):
    stage.script["dims"] = [1, 0]
    stage.load(job("source"), "source"), stage.load(serial("root", gate("source"), job("dims")), "dims")
    stage.load(serial("root", gate("source"), tag("flow", "call", progname="dims")), "top")
    stage.trigger("source"), stage.trigger("top"), ran(stage)
    assert ran(stage.ask("rerun", 1, "source", **ACROSS)) == ["1 source", "4 dims"]


def test_a_run_by_hand_for_a_child_s_work_makes_all_its_parents_stale_and_a_repair_reaches_them(shared):
    shared.trigger("dims", OTHER="1")
    assert stale(shared.play()) == []
    number = shared.trigger("dims")
    assert stale(shared.play()) == [2, 4]
    ran(shared)
    jobs = ran(shared.ask("rerun", number, "dims", **ACROSS))
    assert (jobs[0], sorted(each for each in jobs if "dims" not in each)) == (f"{number} dims", ["2 sales", "4 stock"])
    assert stale(shared) == []


@pytest.fixture
def branches(stage):
    """Runs 1 of a and 2 of b each feed a branch of run 3 of both. Its jobs x and y feed runs 4 and 5."""
    stage.load(parallel("root", job("a1"), job("a2")), "a"), stage.load(job("b1"), "b")
    waits = [tag("waitfor", f"for_{job_name}", progname=of) for job_name, of in (("x", "a/a1"), ("y", "b"))]
    stage.load(parallel("root", serial("left", waits[0], job("x")), serial("right", waits[1], job("y"))), "both")
    stage.load(gate("both/x"), "of_x"), stage.load(gate("both/y"), "of_y")
    for name in ("a", "b", "both", "of_x", "of_y"):
        stage.trigger(name), ran(stage)
    return stage


def test_only_what_rests_on_the_work_that_is_redone_goes_stale(branches):
    assert stale(branches.ask("rerun", 1, "a2").play()) == []
    assert stale(branches.do(StartRun("a", part=Part(["a2"]))).play()) == []
    assert stale(branches.do(StartRun("a", part=Part(["a1"]))).play()) == [3, 4]
    later = [branches.trigger(name) for name in ("of_x", "of_y")]
    assert stale(branches.play()) == [3, later[0]]


def test_a_partial_run_makes_its_consumers_stale_as_soon_as_it_begins(branches):
    branches.script["a1"] = Does(seconds=500)
    assert stale(branches.do(StartRun("a", part=Part(["a1"]))).play(50)) == [3, 4]


def test_a_consumer_that_is_reached_twice_hides_no_other(stage):
    sides = [serial(f"side_{name}", tag("waitfor", f"for_{name}", progname="source"), job(name)) for name in "xy"]
    stage.load(job("source"), "source"), stage.load(parallel("root", *sides), "both")
    stage.load(gate("both"), "all"), stage.load(gate("both/x"), "of_x"), stage.load(gate("both/y"), "of_y")
    for name in ("source", "both", "all", "of_x", "of_y"):
        stage.trigger(name), stage.play()
    stage.script["source"] = Does(seconds=500)
    assert stale(stage.ask("rerun", 1, "source").play(50)) == [2, 3, 4, 5]


def test_each_stale_dependency_is_told_once_and_mended_by_itself(branches):
    for number, node in ((2, "b1"), (1, "a1"), (1, "a1")):
        branches.ask("rerun", number, node).play()
    offers = branches.report("why", run="3")["causes"][0]["actions"]
    assert ([each["node"] for each in offers], len(branches.store.run(3).record.caveats)) == (
        ["for_x", "for_y", None],
        2,
    )
    assert stale(branches.ask("rerun", 3, "x").play()) == [3, 4, 5]
    assert stale(branches.ask("rerun", 3, "y").play()) == [4, 5]
    assert stale(branches.ask("rerun", 4, "gate").play()) == [5]


def test_what_was_acknowledged_behind_a_stale_run_stays_so(branches):
    branches.ask("rerun", 1, "a1").play().ask("ack", 4)
    assert stale(branches.ask("rerun", 1, "a1").play()) == [3]


def test_a_stale_consumer_hides_no_other(branches):
    branches.ask("rerun", 2, "b1").play().ask("rerun", 3, "for_y", downstream=True).play()
    number = branches.trigger("both", SECOND="1")
    branches.play().ask("rerun", 2, "b1").play().ask("ack", number)
    assert number in stale(branches.ask("rerun", 2, "b1").play())


def test_another_hour_makes_nothing_stale_and_nor_does_another_date(stage):
    stage.load(plan("hourly", job("load"), schedule="0 1,2 * * *"), "hourly")
    stage.load(plan("after", gate("hourly"), schedule="5 1,2 * * *"), "after")
    stage.play(3 * 3600).trigger("hourly", "20270101")
    assert stale(stage.play(60).ask("rerun", 1, "load").play(60)) == [2]


def test_a_replaced_consumer_makes_stale_only_what_was_built_on_itself(stage):
    stage.load(job("source"), "source"), stage.load(gate("source"), "middle"), stage.load(gate("middle"), "end")
    for name in ("source", "middle", "end"):
        stage.trigger(name), stage.play()
    stage.load(job("by_itself"), "middle"), stage.trigger("middle"), stage.play().ask("ack", 3)
    stage.trigger("end", SECOND="1")
    assert stale(stage.play().ask("rerun", 1, "source").play()) == [3]


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_pruned_consumer_stops_a_repair_only_if_it_is_current(branches, is_replaced):
    if is_replaced:
        branches.trigger("of_y"), branches.play()
    remove(branches, 5), branches.do(Unload("of_y"))
    with nullcontext() if is_replaced else pytest.raises(Refusal, match="run 5 of of_y"):
        branches.ask("rerun", 2, "b1", **ACROSS)
    assert ran(branches) == ["2 b1", "3 y"] * is_replaced


def test_a_parent_is_fresh_only_once_its_child_is(shared):
    shared.ask("rerun", 1, "source").play()
    assert stale(shared.ask("rerun", 4, "stock").play()) == [2, 4, 5]
    shared.script["dims"] = [1, 1, 1, 0]
    assert stale(shared.ask("rerun", 5, "dims").play().ask("rerun", 4, "stock").play()) == [2, 4]
    assert stale(shared.ask("resume", 5).play().ask("rerun", 4, "stock").play()) == [2]
    assert stale(shared.ask("rerun", 2, "call", downstream=True).play()) == []


def test_a_partial_run_makes_stale_only_what_was_built_before_its_last_work(stage):
    stage.script["slow"] = Does(seconds=100)
    stage.load(parallel("root", job("quick"), job("slow")), "up")
    stage.load(gate("up/quick"), "of_quick"), stage.load(gate("up/slow"), "of_slow")
    stage.trigger("up"), stage.play().do(StartRun("up", part=Part(["quick", "slow"]))).play(50)
    numbers = [stage.trigger(name) for name in ("of_quick", "of_slow")]
    assert stale(stage.play()) == numbers[1:]


def test_a_date_that_starts_while_a_partial_run_corrects_the_one_before_is_stale(ledger):
    ledger.script["post"] = [0, 0, 0, Does(seconds=100), 0]
    ledger.do(StartRun("plan", rundate=DATES[2], part=Part(["post"]))).play(50)
    number = ledger.trigger(date="20270104")
    assert stale(ledger.play()) == [number]


def test_a_wait_for_one_node_of_a_recalled_child_waits_for_the_new_child_too(called):
    called.load(gate("dims/dims"), "other")
    called.ask("rerun", 1, "before", **ACROSS)
    number = called.trigger("other")
    assert called.play().result(number).node("gate")["outputs"] == {"run": [str(number + 1)]}
