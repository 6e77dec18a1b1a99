"""Work that could be dropped, repeated or misplaced while its run stays green."""

import pytest
from sqlalchemy import update

from tests.engine.stage import MONDAY, Does, at
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.engine import Disable, SetRunVariable, StartRun
from wloadctl.errors import Refusal
from wloadctl.store import schema

AGENTS = '[agent.prod]\nkind = "local"\n[queue.narrow]\nslots = 1\nlimit = 2\n'


def store(name, value, **attributes):
    return tag("modivarv", "store", para=f"varname={name},varvalue={value}", **attributes)


@pytest.mark.parametrize("attribute", ["maxparallel", "async_"])
def test_what_is_fixed_at_the_start_cannot_read_a_job(stage, attribute):
    with pytest.raises(Refusal, match="fixed when the run starts"):
        stage.run(serial("root", job("a"), serial("b", job("c"), **{attribute: "$(getjretmsg('a'))"})))


def test_a_long_message_arrives_whole_and_one_past_the_limit_is_fatal(stage):
    files = ",".join(f"/data/incoming/orders/a-rather-long-name-{number:04}.csv" for number in range(100))
    xml = serial("root", job("list", maxnum=3), job("load", foreach="$(getjretmsg('list'))"))
    assert stage.run(xml, list=Does(message=files))["state"] == "succeeded" and len(stage.started) == 101
    run = stage.run(xml, list=Does(more={"message_too_large": True}))
    assert (run.outcomes("list"), run.states("load")) == ("fatal", "blocked")
    assert "1 MiB" in run.node("list")["reason"]


def test_a_message_that_was_never_printed_stores_no_empty_watermark(stage):
    xml = plan("plan", serial("root", job("a"), store("mark", "$(getjretmsg('a'))")), {"mark": "1"})
    assert stage.run(xml, a=Does(message="7"))["state"] == "succeeded"
    assert [(line["action"], line["detail"]) for line in stage.report("audit")] == [("var store", "mark=7")]
    assert "printed no message" in stage.run(xml, a=0).node("store")["reason"]
    assert (stage.result(2)["state"], stage.report("variables", plan="plan")) == ("failed", {"mark": "7"})


def test_a_job_that_is_skipped_in_this_iteration_has_no_result(stage):
    steps = job("a", condition="$(cycle) == 1"), job("b", "echo $(getjresult('a')) [$(getjretmsg('a'))]")
    stage.run(serial("loop", *steps, cyclecount=2), a=Does(message="old"))
    assert "old" in stage.commands()[1] and "old" not in stage.commands()[2] and "-1" in stage.commands()[2]


@pytest.mark.parametrize(("value", "agent", "attempts"), [("", "prod", 3), ("  ", "prod", 3), (None, "local", 2)])
def test_an_empty_variable_leaves_the_inherited_value(stage_with, value, agent, attempts):
    stage = stage_with(AGENTS)
    stage.script["a"] = 1
    stage.load(serial("root", job("a", agentid="$(A)", maxnum="$(N)"), agentid="prod", maxnum=3))
    stage.trigger(A="local" if value is None else value, N="2" if value is None else value)
    assert [each["agent"] for each in stage.play().result().node("a")["attempts"]] == [agent] * attempts


@pytest.mark.parametrize("attribute", ["maxnum", "timeout", "errdelay", "successv", "idempotent", "killgrace"])
def test_a_bad_attribute_fails_a_job_before_it_does_any_work(stage, attribute):
    stage.load(job("a", **{attribute: "$(X)"}))
    stage.trigger(X="nonsense")
    assert stage.play().result()["state"] == "failed" and not stage.started


@pytest.mark.parametrize("attribute", ["maxnum", "timeout"])
def test_a_variable_that_goes_bad_during_an_attempt_loses_neither_the_job_nor_its_lock(stage, attribute):
    stage.script["a"] = Does(seconds=50)
    stage.load(parallel("root", job("a", ostr="db", **{attribute: "$(X)"}), job("b", ostr="db")))
    stage.trigger(X="100")
    stage.play(5).do(SetRunVariable(1, "X", "nonsense")).crash()
    assert stage.play().result().states("a b") == "succeeded succeeded" and stage.starts("b") == [50]


@pytest.mark.parametrize("trial", [{"local": True}, {"ignore_errors": True}])
def test_the_events_of_a_trial_reach_only_trials(stage, trial):
    stage.load(tag("sendevent", "send", progname="ready"), "up")
    real = stage.begin(tag("recvevent", "wait", progname="ready"), "down")
    stage.do(StartRun("up", **trial)).play()
    assert stage.result(real)["state"] == "running" and "a trial has sent it" in stage.why(real)
    stage.ask("cancel", real).play().do(StartRun("down", **trial))
    assert stage.play().result(3)["state"] == "succeeded"


def test_a_flow_that_was_pointed_elsewhere_runs_the_new_child(stage):
    stage.load(job("old"), "first"), stage.load(job("new"), "second")
    stage.run(tag("flow", "call", progname="first"), old=[1, 0])
    stage.load(tag("flow", "call", progname="second"))
    stage.ask("resume", 1, latest=stage.world.plan("plan")).play()
    assert (stage.started, stage.result()["state"]) == (["old", "new"], "succeeded")


def test_maxparallel_holds_flows_through_a_crash(stage):
    stage.load(plan("child", job("work"), maxruns=9), "child")
    stage.begin(parallel("root", *(tag("flow", f"f{n}", progname="child") for n in range(3)), maxparallel=1))
    stage.play(5).crash()
    assert stage.play().starts("work") == [0, 10, 20]


def test_the_limit_of_a_queue_holds_when_a_variable_names_it(stage_with):
    stage = stage_with(AGENTS)
    stage.begin(job("crowd", queue="narrow", splitcount=5), "crowd")
    stage.load(job("a", queue="$(Q)"))
    with pytest.raises(Refusal, match="queue narrow has reached its limit"):
        stage.trigger(Q="narrow")
    assert stage.trigger(Q="default")


def test_a_node_that_is_disabled_until_a_date_is_skipped_on_it_however_late_that_run_starts(stage):
    stage.load(plan("plan", serial("root", job("a"), job("b")), schedule="0 22 * * *"))
    stage.do(Disable("plan", "a", "20270104")).crash(3 * 86400)
    stage.play(600)
    assert [stage.result(number).states("a") for number in (1, 2, 3)] == ["skipped", "succeeded", "succeeded"]


def test_pruning_lifts_no_afterprevious(stage):
    stage.script["a"] = [1, 0]
    stage.load(plan("plan", job("a"), afterprevious="Y"))
    stage.trigger(date="20270102")
    stage.play().trigger(date="20261201")
    assert len(stage.play().prune().report("runs")) == 2, "a failure stays until it is acknowledged"
    assert len(stage.ask("ack", 1).prune().report("runs")) == 1
    later = stage.trigger(date="20270103")
    assert stage.play().result(later)["state"] == "queued" and "has been pruned" in stage.why(later)


def test_a_run_that_is_being_cancelled_cannot_be_kept_from_its_finally(stage):
    stage.begin(tag("try", "root", job("a"), tag("finally", "end", job("tidy"))), a=Does(seconds=100))
    stage.play(5).ask("pause", 1).ask("cancel", 1)
    for verb, node in (("pause", None), ("hold", "tidy")):
        with pytest.raises(Refusal, match="being cancelled"):
            stage.ask(verb, 1, node)
    assert (stage.play().result()["state"], stage.started) == ("cancelled", ["a", "tidy"])


def test_unsetting_a_variable_of_a_run_brings_its_default_back(stage):
    stage.load(plan("plan", serial("root", job("a"), job("b", "echo $(X)")), {"X": "default"}))
    stage.trigger(X="given")
    assert stage.play(5).do(SetRunVariable(1, "X", None)).play().commands()[1] == "echo default"


@pytest.mark.parametrize("written", [MONDAY - 86400, MONDAY + 1])
def test_a_file_gets_its_full_settle_whatever_until_says(stage, written):
    stage.files["feed"] = written
    run = stage.run(tag("filewatch", "watch", progname="feed", settle=60, until=30))
    assert run["state"] == "succeeded" and at(run["ended_at"]) == max(written, MONDAY) + 60


def test_a_file_that_keeps_changing_has_not_settled_and_why_says_so(stage):
    stage.files["feed"] = [MONDAY + seconds for seconds in range(0, 200, 20)]
    stage.begin(tag("filewatch", "watch", progname="feed", settle=60))
    assert "each change starts the wait again" in stage.play(100).why(1)
    stage.crash()
    assert at(stage.play().result()["ended_at"]) == MONDAY + 240


def test_a_stored_plan_that_cannot_be_read_is_set_aside_and_the_others_run(stage):
    stage.load(plan("good", job("g"), schedule="0 2 * * *"), "good")
    bad = stage.load(plan("bad", serial("root", job("a"), job("b")), schedule="0 2 * * *"), "bad")
    stage.trigger("bad")
    stage.play(5)
    with stage.writer.transaction() as connection:
        files = schema.source_files
        connection.execute(update(files).where(files.c.digest == bad.source).values(content=b"<nonsense/>"))
    stage.store.use_job_types({})
    stage.crash()
    assert stage.play(3 * 3600).started == ["a", "g"] and stage.result(1)["state"] == "failed"
    assert [each["plan"] for each in stage.report("overview")["set_aside"]] == ["bad"]
    assert sum("set aside" in notice.text for notice in stage.notices) == 1
    stage.load(plan("bad", serial("root", job("a"), job("c")), schedule="0 2 * * *"), "bad")
    assert not stage.play(60).report("overview")["set_aside"] and stage.started[2:] == ["a", "c"]


@pytest.mark.parametrize("word", ["shell", "runif", "envfile"])
def test_a_job_type_of_the_site_wins_over_a_word_that_came_later(stage_with, word):
    stage = stage_with(f'[jobtype.{word}]\ncommand = "mine {{progname}}"')
    stage.begin(serial("root", tag(word, "a", progname="x"), tag(word, "b", progname="y")))
    stage.store.use_job_types({})
    stage.play(5).crash()
    assert stage.play().commands() == ["mine x", "mine y"]


def test_simulated_durations_inform_the_order_of_a_queue(stage_with):
    stage = stage_with('[queue.default]\nslots = 2\norder = "critical-path"')
    stage.load(parallel("root", job("a"), job("b"), job("long")))
    run = stage.report("simulate", target="plan", durations={"a": "10", "b": "10", "long": "100"})
    assert at(run["ended_at"]) - at(run["started_at"]) == 100


def test_rerunning_a_node_of_an_earlier_run_hides_no_later_failure(stage):
    stage.script["b"] = [0, 1]
    stage.load(serial("root", job("a"), job("b")))
    for _ in range(2):
        stage.trigger("plan"), stage.play()
    with pytest.raises(Refusal, match="run 2 has replaced run 1"):
        stage.ask("rerun", 1, "a")
    assert [run["run"] for run in stage.report("overview")["failed"]] == [2]
