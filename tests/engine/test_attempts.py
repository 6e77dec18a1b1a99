"""Retries, ignore rules and outcomes."""

import pytest

from tests.engine.stage import MONDAY, Does
from tests.markup import job, parallel, serial
from wloadctl.agents.interface import Ending, Presence
from wloadctl.engine import (
    AttemptSeen,
    SetTime,
)
from wloadctl.errors import Refusal


def test_a_failure_blocks_only_what_depends_on_it_and_shows_at_every_level(stage):
    run = stage.run(serial("root", parallel("p", job("bad"), serial("s", job("x"), job("y"))), job("z")), bad=1)
    assert run.states("bad y s p z root") == "failed succeeded succeeded failed blocked failed"
    assert run["state"] == "failed"


def test_maxnum_counts_attempts_with_errdelay_between_and_none_after(stage):
    run = stage.run(serial("root", job("a", maxnum=3, errdelay="1m", ignoreerr="Y"), job("b")), a=1)
    assert (stage.starts("a"), stage.starts("b")) == ([0, 70, 140], [150])
    assert run.node("a")["reason"] == "exit 1 on attempt 3 of 3; ignored: ignoreerr is Y"


def test_maxnum_zero_goes_on_until_success(stage):
    assert stage.run(job("a", maxnum=0), a=[1] * 30 + [0]).outcomes("a") == "error " * 30 + "success"


def test_backoff_doubles_up_to_its_limit(stage):
    stage.run(job("a", maxnum=5, errdelay="backoff(10, 35)"), a=Does(1, 0))
    assert stage.starts("a") == [0, 10, 30, 65, 100]


def test_the_ignore_rule_is_asked_when_the_last_attempt_has_failed(stage):
    run = stage.run(job("a", maxnum=2, errdelay="1d", ignoreerr="dayofweek() == 2"), a=1)
    assert run.node("a")["reason"].endswith("ignored: dayofweek() == 2")


def test_an_ignore_rule_that_cannot_be_evaluated_fails_the_job_and_says_why(stage):
    run = stage.run(job("a", ignoreerr="1 / 0 == 1"), a=1)
    assert run.states("a") == "failed" and "cannot be evaluated" in run.node("a")["reason"]


@pytest.mark.parametrize(
    ("lists", "does", "outcomes", "state"),
    [
        ({"successv": "1-3"}, Does(2), "success", "succeeded"),
        ({"successv": "1-3"}, Does(0), "success", "succeeded"),
        ({"errorv": "0"}, Does(0), "error error", "failed"),
        ({"warningv": "4"}, Does(4), "warning", "warning"),
        ({"failedv": "9"}, Does(9), "fatal", "failed"),
        ({"failedv": "9", "ignoreerr": "Y"}, Does(9), "fatal", "warning"),
        ({"reschedulev": "75", "maxreschedule": 2}, Does(75), "reschedule reschedule fatal", "failed"),
        ({"successv": "[done]"}, Does(0), "error error", "failed"),
        ({"successv": "[done]"}, Does(0, printed=("done",)), "success", "succeeded"),
        ({"successv": "[done]"}, Does(1, printed=("done",)), "error error", "failed"),
        ({"successv": "[done]", "warnningv": "[hm]"}, Does(0, printed=("hm",)), "error error", "failed"),
        ({"warnningv": "[hm]"}, Does(0, printed=("hm",)), "warning", "warning"),
        ({"warnningv": "[hm]"}, Does(1, printed=("hm",)), "error error", "failed"),
        ({"failedv": "[ORA-]"}, Does(1, printed=("ORA-",)), "fatal", "failed"),
        ({"timeout": 5}, Does(0), "timeout timeout", "failed"),
        ({"timeout": 0}, Does(0), "success", "succeeded"),
        ({"ignoreerr": "Y"}, Does(None, ending=Ending.LOST), "lost", "failed"),
        ({"idempotent": "Y"}, Does(None, ending=Ending.LOST), "lost lost", "failed"),
        ({"maxreschedule": 2}, Does(None, ending=Ending.PREEMPTED), "preempted preempted preempted", "failed"),
        ({"successv": "3"}, Does(3, ending=Ending.BEFORE_FAILED), "error error", "failed"),
        ({}, Does(3, ending=Ending.AFTER_FAILED), "error error", "failed"),
    ],
)
def test_each_result_has_its_outcome(stage, lists, does, outcomes, state):
    run = stage.run(job("a", maxnum=2, **lists), a=does)
    assert (run.outcomes("a"), run.states("a")) == (outcomes, state)


def test_where_two_nodes_list_one_code_the_nearer_wins(stage):
    run = stage.run(serial("root", job("a", successv=9), job("b"), failedv=9), a=9, b=9)
    assert (run.outcomes("a"), run.outcomes("b")) == ("success", "fatal")


def test_a_job_is_given_its_environment_folder_and_companions(stage):
    inner = job("a", "work $(rundate)", env=["B=$(job)"], workdir="in", prevshell="first", nextshell="last", successv=2)
    stage.run(serial("root", inner, env=["A=1", "B=2"]))
    (launch,) = [process.launch for process in stage.processes.values()]
    assert {key: launch.env[key] for key in ("A", "B", "WLOADCTL_RUNDATE", "WLOADCTL_AGENT")} == {
        "A": "1", "B": "a", "WLOADCTL_RUNDATE": "20270104", "WLOADCTL_AGENT": "local",
    }  # fmt: skip
    assert (launch.folder, launch.workdir, launch.before) == (str(stage.folder), "in", "first")
    assert (launch.after.command, launch.after.codes) == ("last", {0, 2})


def test_an_attribute_whose_variable_holds_nonsense_fails_only_its_job(stage):
    stage.load(parallel("root", job("a", timeout="$(T)"), job("b")))
    stage.trigger(T="soon")
    run = stage.play().result()
    assert run.states("a b") == "failed succeeded" and "'soon' is not a duration" in run.node("a")["reason"]
    assert stage.started == ["b"]


def test_all_that_a_run_lacks_is_refused_at_once_before_any_job(stage):
    stage.load(
        serial("root", job("a", "x $(NOPE)"), job("b", agentid="far"), job("c", virresource=9), job("d", queue="q"))
    )
    with pytest.raises(Refusal) as refusal:
        stage.trigger()
    for words in ("--var NOPE=", "[agent.far]", "only 8 slots", "[queue.q]"):
        assert words in str(refusal.value)
    assert not stage.started


def test_a_timeout_that_passed_while_the_daemon_was_down_is_enforced(stage):
    stage.begin(job("a", timeout=60), a=Does(0, 1000))
    stage.crash(downtime=100)
    assert stage.play(2).result().outcomes("a") == "timeout"


def test_a_job_that_ended_while_the_daemon_was_down_keeps_its_result_and_its_time(stage):
    stage.begin(job("a", timeout=60), a=Does(0, 30))
    stage.crash(downtime=100)
    (attempt,) = stage.play().result().node("a")["attempts"]
    assert (attempt["outcome"], attempt["ended_at"]) == ("success", "2027-01-04T00:00:30+00:00")


def test_the_retry_time_survives_a_crash(stage):
    stage.begin(job("a", maxnum=2, errdelay=100), a=1)
    stage.play(20).crash(downtime=5)
    stage.play()
    assert stage.starts("a") == [0, 110]


@pytest.mark.parametrize("jump", [3600, -3600])
def test_delays_and_timeouts_keep_their_length_when_the_clock_is_set(stage, jump):
    stage.begin(parallel("root", job("a", maxnum=2, errdelay=100), job("b", timeout=50)), a=1, b=Does(0, 10**6))
    stage.play(20)
    stage.now += jump
    stage.engine.apply(SetTime(stage.now, jump))
    stage.turn()
    assert stage.play(29).result().states("a b") == "retrying running"
    assert stage.play(3).result().states("a b") == "retrying failed"
    stage.play()
    assert stage.starts("a") == [0, 110 + jump]


def test_an_unreachable_job_keeps_its_lock_and_starts_nowhere_else(stage):
    stage.begin(parallel("root", job("a", timeout=20), job("b"), ostr="ledger", maxnum=3))
    (key,) = stage.processes
    stage.down.add("local")
    stage.engine.apply(AttemptSeen(key, Presence.UNREACHABLE, "no route"))
    stage.turn()
    assert stage.play(1000).result().states("a b") == "unreachable waiting"
    stage.down.clear()
    assert (stage.play().result()["state"], stage.started) == ("succeeded", ["a", "b"])


def test_time_in_the_queue_of_a_cluster_does_not_count_towards_the_timeout(stage):
    stage.begin(job("a", timeout=20), a=Does(0, 115))
    (key,) = stage.processes
    for presence, seconds in ((Presence.QUEUED, 100), (Presence.RUNNING, 100)):
        stage.engine.apply(SetTime(stage.now))
        stage.engine.apply(AttemptSeen(key, presence, ""))
        stage.play(seconds)
    assert stage.result().outcomes("a") == "success"


def test_only_the_last_attempt_raises_an_alert(stage):
    stage.run(job("a", maxnum=3), a=1)
    assert [(notice.event, notice.node) for notice in stage.notices] == [("failed", "a")]


def test_a_month_of_polling_leaves_status_small_and_the_engine_empty(stage):
    stage.begin(job("gate", maxnum=0, errdelay=3600), gate=Does(1, 0))
    stage.play(30 * 86400)
    node = stage.report("status", run="1")["nodes"][0]
    assert (node["attempt_count"], len(node["attempts"]), stage.now) == (721, 200, MONDAY + 30 * 86400)
    assert not stage.world.by_key and not stage.world.runs[1].live
