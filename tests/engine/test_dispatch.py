"""Slots, locks, agents, and who goes first."""

import pytest

from tests.engine.stage import Does
from tests.markup import job, parallel, serial
from wloadctl.engine import (
    AgentDown,
    AgentUp,
)
from wloadctl.engine.resources.dispatch import MOST_OVERTAKEN
from wloadctl.errors import Refusal

ONE_SLOT = "[queue.default]\nslots = 1\n"
POOL = """
[agent.one]
kind = "local"
[agent.two]
kind = "local"
slots = 1
[agent.both]
kind = "pool"
members = ["one", "two"]
"""


def test_eight_jobs_run_at_once_by_default(stage):
    stage.begin(parallel("root", *(job(f"j{n}") for n in range(12))))
    assert stage.started == [f"j{n}" for n in range(8)]


def test_priority_comes_first_then_the_older_run_then_plan_order(stage_with):
    stage = stage_with(ONE_SLOT)
    stage.begin(parallel("root", job("a"), job("low", priority=-1), job("b")), "old")
    stage.begin(parallel("root", job("c"), job("high", priority=1)), "new")
    assert stage.play().started == ["a", "high", "b", "c", "low"]


def test_fifo_goes_by_arrival_alone_also_after_a_crash(stage_with):
    stage = stage_with(ONE_SLOT + 'order = "fifo"')
    stage.begin(serial("root", job("a"), job("later", priority=9)), "old")
    stage.play(1).begin(job("earlier"), "new")
    stage.crash()
    assert stage.play().started == ["a", "earlier", "later"]


@pytest.mark.parametrize(("order", "expected"), [("shortest", "b c x a"), ("critical-path", "b a c x")])
def test_orders_that_go_by_history(stage_with, order, expected):
    stage = stage_with(ONE_SLOT + f'order = "{order}"')
    seconds = {"a": 30, "x": 25, "b": 12, "c": 26 if order == "critical-path" else 20}
    stage.run(
        parallel("root", job("a"), job("x"), serial("s", job("b"), job("c"))),
        **{k: Does(0, v) for k, v in seconds.items()},
    )
    stage.trigger()
    assert " ".join(stage.play().started[4:]) == expected


def test_a_retry_delay_frees_the_slot_and_the_lock(stage_with):
    stage = stage_with(ONE_SLOT)
    stage.run(parallel("root", job("a", maxnum=2), job("b"), ostr="ledger"), a=[1, 0])
    assert stage.started == ["a", "b", "a"]


def test_a_wide_job_is_not_starved_by_narrow_ones(stage):
    narrow = [job(f"n{n}") for n in range(30)]
    stage.run(parallel("root", *narrow[:8], job("wide", virresource=8), *narrow[8:]), n0=Does(0, 25))
    assert (stage.starts("wide"), stage.starts("n8")) == ([25], [35])


def test_a_job_that_waits_for_a_lock_holds_no_slot_and_no_other_lock(stage):
    stage.run(parallel("root", job("a", ostr="x"), job("b", ostr="y,x"), job("c", ostr="y"), job("d")), a=Does(0, 50))
    assert [stage.starts(name) for name in "abcd"] == [[0], [50], [0], [0]]


def test_locks_taken_in_opposite_orders_do_not_deadlock(stage):
    stage.begin(job("a", ostr="x,y"), "one")
    stage.begin(job("b", ostr="y,x"), "two")
    assert stage.play().starts("b") == [10]


def test_a_job_whose_two_locks_are_never_free_together_still_gets_them(stage):
    streams = job("x", ostr="x", cyclecount=0), job("y", ostr="y", cyclecount=0)
    stage.begin(parallel("root", *streams, job("both", ostr="x,y")), y=[Does(0, 5), Does(0, 10)])
    assert stage.play(100).starts("both")


def test_a_low_priority_is_not_starved_by_an_endless_stream(stage_with):
    stage = stage_with(ONE_SLOT)
    stage.begin(parallel("root", job("low", priority=-1), job("a", cyclecount=0), job("b", cyclecount=0)))
    assert MOST_OVERTAKEN <= stage.play(20 * MOST_OVERTAKEN).started.index("low") <= MOST_OVERTAKEN + 3


def test_maxparallel_counts_the_jobs_of_nested_groups(stage):
    stage.begin(parallel("root", parallel("g", job("a"), parallel("h", job("b"), job("c")), maxparallel=2), job("d")))
    assert stage.started == ["a", "b", "d"]


def test_a_full_queue_refuses_a_manual_run_and_makes_a_scheduled_one_wait(stage_with):
    stage = stage_with(ONE_SLOT + "limit = 2")
    stage.begin(parallel("root", job("a"), job("b"), job("c")), "busy", a=Does(0, 100))
    stage.load(job("z"), schedule=["1 0 * * *"])
    with pytest.raises(Refusal, match="limit"):
        stage.trigger()
    assert [fire["result"] for fire in stage.play(90).report("fires", plan="plan")] == ["waiting"]
    assert stage.play(100).starts("z") == [120]


def test_a_pool_picks_its_least_loaded_member_that_answers(stage_with):
    stage = stage_with(POOL)
    stage.begin(parallel("root", *(job(name) for name in "abcd"), agentid="both"))
    assert [process.attempt.agent for process in stage.alive] == ["one", "two", "one", "one"]
    stage.play().do(AgentDown("one"))
    stage.trigger()
    assert [process.attempt.agent for process in stage.alive] == ["two"]


def test_a_job_waits_for_its_agent_and_says_so(stage_with):
    stage = stage_with(POOL)
    stage.down.add("one")
    stage.crash()
    run = stage.run(parallel("root", job("a", agentid="one"), job("b"), ostr="x"))
    assert (run.node("a")["reason"], run.states("b")) == ("waiting for agent one", "succeeded")
    stage.engine.apply(AgentUp("one", "here"))
    stage.turn()
    assert stage.started == ["b", "a"]


def test_queues_shows_holders_depth_and_mean_times(stage_with):
    stage = stage_with(ONE_SLOT)
    stage.begin(parallel("root", job("a"), job("b", ostr="x"), job("c", ostr="x"), job("d")))
    stage.play(15).ask("pause", 1)
    found = stage.report("queues")
    (queue,), (lock,) = found["queues"], found["locks"]
    assert (queue["used"], queue["depth"], queue["mean_wait"], queue["mean_service"]) == (1, 2, 0, 10)
    assert (lock["name"], lock["depth"], [holder["job"] for holder in lock["holders"]]) == ("x", 1, ["b"])
