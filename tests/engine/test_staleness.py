"""Staleness through flows, loops and `afterprevious`, and the repair that follows it."""

import pytest

from tests.engine.stage import Does
from tests.markup import job, plan, serial, tag
from wloadctl.engine import Part, StartRun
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
