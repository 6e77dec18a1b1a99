"""A backfill that also redoes what other plans built on its dates."""

import pytest

from tests.engine.test_backfills import result, seen, why
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.engine import Disable, Part, Unload
from wloadctl.errors import Refusal

DAYS = "20261201", "20261202", "20261203"


def work(name, *before):
    return serial("root", *before, job(name, f"{name}$(rundate)"))


def gate(producer, name="gate", **attributes):
    return tag("waitfor", name, progname=producer, **attributes)


def done(stage, since):
    return [command.replace("'", "").replace("202612", "") for command in stage.commands()[since:]]


def stale(stage):
    return sorted(f"{run['plan']}{run['rundate'][-2:]}" for run in stage.report("overview")["stale"])


@pytest.fixture
def estate(stage):
    """Days of raw feed days of mart, and all those feed a total. Mart does some work before it waits."""
    stage.load(work("raw"), "raw")
    stage.load(work("mart", job("prepare", "prepare$(rundate)"), gate("raw")), "mart")
    stage.load(work("total", gate("mart", from_=DAYS[0]), gate("raw", "direct")), "total")
    stage.backfill(DAYS[0], DAYS[-1], name="raw").backfill(DAYS[0], DAYS[-1], name="mart").trigger("total", DAYS[-1])
    assert len(stage.play().started) == 10
    return stage


@pytest.mark.parametrize("is_pruned", [False, True])
def test_each_partition_is_redone_once_and_in_order(estate, is_pruned):
    if is_pruned:
        estate.prune()
    estate.backfill(*DAYS[:2], name="raw", across_plans=True).play(15).crash()
    assert done(estate.play(), 10) == ["raw01", "raw02", "prepare01", "mart01", "prepare02", "mart02", "total03"]
    assert (result(estate, 3), stale(estate)) == (("succeeded", {"succeeded": 5}), [])


def test_what_waits_for_the_backfill_holds_no_place_in_its_own_plan(estate):
    estate.backfill(*DAYS[:2], name="raw", across_plans=True).steer("pause", 3).play()
    assert estate.play().result(estate.trigger("mart", DAYS[-1]))["state"] == "running"
    assert "run 9 of raw" in estate.why(11)


def test_a_failure_holds_back_only_what_is_built_on_it(estate):
    estate.script["raw"] = [0, 0, 0, 1, 0]
    estate.backfill(*DAYS[:2], name="raw", across_plans=True).play()
    assert done(estate, 10) == ["raw01", "raw02", "prepare02", "mart02"]
    assert result(estate, 3) == ("failed", {"succeeded": 2, "failed": 1, "queued": 2})
    assert "raw in run 8 has failed" in why(estate, 3)
    assert done(estate.steer("resume", 3).play(), 14) == ["raw01", "prepare01", "mart01", "total03"]
    assert seen(estate, 3)["state"] == "succeeded"


@pytest.mark.parametrize(("is_pruned", "left"), [(False, ["mart01", "total03"]), (True, ["total03"])])
def test_after_a_cancel_all_that_rests_on_the_old_work_is_stale(estate, is_pruned, left):
    if is_pruned:
        estate.prune()
    estate.backfill(DAYS[0], name="raw", across_plans=True).steer("pause", 3).play().steer("cancel", 3).play()
    assert (done(estate, 10), stale(estate)) == (["raw01"], left)


def test_it_is_refused_whole_if_a_consumer_cannot_be_redone(estate):
    with pytest.raises(Refusal, match="leave out --only"):
        estate.backfill(DAYS[0], name="raw", across_plans=True, part=Part(["raw"]))
    estate.do(Unload("total"))
    with pytest.raises(Refusal, match="run 7 of total was built on this, and no plan named total is loaded"):
        estate.backfill(DAYS[0], name="raw", across_plans=True)
    assert len(estate.play().report("runs")) == 7


def test_the_later_dates_of_an_afterprevious_plan_are_redone(stage):
    stage.load(plan("plan", work("a"), afterprevious="Y"))
    stage.backfill(DAYS[0], DAYS[-1]).play().backfill(DAYS[1], across_plans=True).play()
    assert (done(stage, 3), stale(stage)) == (["a02", "a03"], [])


@pytest.mark.parametrize("start", ["raw", "child", "parent"])
def test_a_child_is_done_once_by_its_parent_and_its_consumers_follow(stage, start):
    stage.load(work("raw"), "raw"), stage.load(work("child", gate("raw")), "child")
    stage.load(work("parent", tag("flow", "call", progname="child")), "parent")
    stage.load(work("last", gate("child")), "last")
    for name in ("raw", "parent", "last"):
        stage.trigger(name, DAYS[0]), stage.play()
    stage.backfill(DAYS[0], name=start, across_plans=True).play()
    assert done(stage, 4) == ["raw01"] * (start == "raw") + ["child01", "parent01", "last01"]
    assert stale(stage) == []


def test_plans_that_wait_for_nodes_of_each_other_do_not_deadlock(stage):
    stage.load(work("b", gate("a/first")), "b")
    stage.load(work("a", job("first", "first$(rundate)"), gate("b")), "a")
    stage.trigger("a", DAYS[0]), stage.trigger("b", DAYS[0])
    stage.play().backfill(DAYS[0], name="a", across_plans=True).play()
    assert (done(stage, 3), seen(stage)["state"]) == (["first01", "b01", "a01"], "succeeded")


def test_a_consumer_is_redone_with_the_business_date_that_it_had(stage):
    stage.load(work("raw"), "raw")
    advance = tag("modivarv", "next", para="varname=DAY,varvalue=$(DAY)+")
    stage.load(plan("books", serial("root", gate("raw"), job("post", "$(DAY)"), advance), {"DAY": "1"}), "books")
    stage.trigger("raw"), stage.trigger("books")
    stage.play().backfill("20270104", name="raw", across_plans=True).play()
    assert (done(stage, 1)[::2], stale(stage)) == (["1", "1"], [])
    assert stage.report("variables", plan="books") == {"DAY": "1+"}


def test_an_hour_at_midnight_redoes_both_days_that_it_is_part_of(stage):
    stage.load(plan("hourly", job("hour"), schedule="0 */12 * * *"), "hourly")
    stage.load(parallel("all", work("day", gate("hourly"))), "daily")
    stage.do(Disable("hourly")).backfill(DAYS[0], "20261204", name="hourly").backfill(DAYS[0], DAYS[-1], name="daily")
    before = len(stage.play(600).started)
    stage.backfill("2026-12-02T00:00", name="hourly", across_plans=True).play(600)
    assert done(stage, before) == ["true", "day01", "day02"]
