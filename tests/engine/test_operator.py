"""Repairs, and `why`."""

import pytest

from tests.engine.stage import Does
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.agents.interface import Presence
from wloadctl.contract.actions import REPAIRS, Verb
from wloadctl.engine import (
    AttemptSeen,
    Repair,
    SetRunVariable,
)
from wloadctl.errors import Refusal

CHAIN = serial("root", job("a"), job("b"), job("c"))
GUARDED = serial("root", tag("try", "t", job("a"), job("b"), tag("finally", "f", job("tidy"))), job("z"))


def resume(stage, latest=None, force=False):
    tree = latest and stage.store.plan(stage.load(latest).source)
    return stage.ask("resume", 1, latest=tree, force=force).play().result()


def test_resume_keeps_what_passed_and_gives_a_fresh_maxnum(stage):
    stage.run(serial("root", job("a"), job("b", maxnum=2), job("c")), b=[1, 1, 1, 0])
    assert (resume(stage)["state"], stage.started) == ("succeeded", ["a", "b", "b", "b", "b", "c"])


def test_resume_goes_on_in_the_same_pass_and_does_not_ask_a_passed_gate_again(stage):
    stage.run(serial("g", job("a", "a $(cycle)"), cyclecount=3, condition="systime('mi') == 0"), a=[0, 1, 0])
    resume(stage.play(600))
    assert stage.commands() == ["a 1", "a 2", "a 2", "a 3"]


@pytest.mark.parametrize("repair", [Repair(Verb.RESUME, 1), Repair(Verb.PASS, 1, "a", reason="by hand")])
def test_finally_runs_again_after_more_of_its_body_has(stage, repair):
    stage.run(GUARDED, a=[1, 0])
    stage.do(repair).play()
    assert stage.started[-3:] == ["b", "tidy", "z"]


def test_resume_leaves_a_caught_failure_caught(stage):
    stage.run(serial("root", tag("try", "t", job("a"), tag("catch", None, job("mend"))), job("z")), a=1, z=[1, 0])
    assert (resume(stage)["state"], stage.started) == ("warning", ["a", "mend", "z", "z"])


def test_a_resumed_run_waits_for_maxruns(stage):
    stage.run(job("a"), a=[1, 0])
    stage.trigger(date="20270105")
    assert stage.ask("resume", 1).result()["state"] == "queued"
    assert stage.play().starts("a") == [0, 10, 20]


def test_the_latest_plan_runs_new_nodes_in_the_order_of_the_plan(stage):
    stage.run(serial("root", serial("g", job("a")), job("b"), job("c", "typo")), c=[1, 0])
    run = resume(stage, serial("root", serial("g", job("new"), job("a")), job("b"), job("c"), job("last")))
    assert (run["state"], stage.started[3:], stage.starts("c")) == ("succeeded", ["new", "c", "last"], [20, 40])


def test_the_latest_plan_is_refused_if_a_passed_job_has_vanished_unless_forced(stage):
    stage.run(CHAIN, b=[1, 0])
    renamed = serial("root", job("first"), job("b"), job("c"))
    with pytest.raises(Refusal, match="a passed, and the new plan has no such job"):
        resume(stage, renamed)
    assert (resume(stage, renamed, force=True)["state"], stage.started[2:]) == ("succeeded", ["first", "b", "c"])


@pytest.mark.parametrize(("downstream", "again"), [(False, ["b"]), (True, ["b", "c", "leaning"])])
def test_rerun(stage, downstream, again):
    stage.run(parallel("top", CHAIN, job("aside"), job("leaning", lean="c")))
    assert stage.ask("rerun", 1, "b", downstream=downstream).play().started[5:] == again


def test_rerunning_a_failed_job_in_a_live_run_lets_what_it_blocked_go_on(stage):
    stage.begin(parallel("top", CHAIN, job("slow")), b=[1, 0], slow=Does(0, 1000))
    assert stage.play(50).ask("rerun", 1, "b").play().result()["state"] == "succeeded"


def test_a_skip_shows_at_once_and_keeps_the_order_of_what_follows(stage):
    stage.begin(CHAIN)
    assert stage.ask("skip", 1, "b", reason="not today").result().states("a b c") == "running skipped pending"
    run = stage.play().result()
    assert (stage.starts("c"), run["state"], run.node("b")["reason"]) == ([10], "warning", "not today")


@pytest.mark.parametrize("node", ["b", "g", "root"])
def test_pass_works_on_a_job_a_group_and_the_root(stage, node):
    stage.run(serial("root", serial("g", job("a"), job("b")), job("c")), b=1)
    run = stage.ask("pass", 1, node, reason="by hand").play().result()
    assert (run["state"], run.states("a b"), "c" in stage.started) == ("warning", "succeeded forced", node != "root")


@pytest.mark.parametrize("target", [Repair(Verb.PAUSE, 1), Repair(Verb.HOLD, 1, "root"), Repair(Verb.HOLD, 1, "b")])
def test_a_pause_or_a_hold_survives_a_crash_and_lets_running_jobs_end(stage, target):
    stage.begin(CHAIN)
    stage.do(target).crash()
    assert (stage.play().result().states("a"), stage.started) == ("succeeded", ["a"])
    assert stage.ask("release" if target.node else "resume", 1, target.node).play().result()["state"] == "succeeded"


def test_a_kill_is_stopping_until_the_job_is_gone_and_is_neither_retried_nor_ignored(stage):
    stage.begin(serial("root", serial("g", job("a"), job("b")), job("c"), maxnum=0, ignoreerr="Y"))
    assert stage.ask("kill", 1, "g").result().states("a") == "stopping"
    run = stage.play().result()
    assert (run.outcomes("a"), run.states("a b g c")) == ("killed", "failed blocked failed blocked")


@pytest.mark.parametrize(
    "xml",
    [
        tag("nulljob", "a", condition="if(1 == 2) CTL_DOIT else CTL_WAIT"),
        tag("filewatch", "a", progname="never"),
        tag("recvevent", "a", progname="never"),
        job("a", maxnum=0, errdelay="1h"),
        tag("nulljob", "a", cyclecount=0, cycleinterval="1h"),
    ],
)
@pytest.mark.parametrize(
    ("action", "state"),
    [
        (Repair(Verb.KILL, 1, "a"), "failed"),
        (Repair(Verb.PASS, 1, "a", reason=""), "warning"),
        (Repair(Verb.CANCEL, 1), "cancelled"),
    ],
)
def test_every_wait_can_be_ended(stage, xml, action, state):
    stage.begin(xml, a=1)
    assert stage.play(60).do(action).play().result()["state"] == state


def test_an_unreachable_job_is_given_up_only_by_force(stage):
    stage.begin(parallel("root", job("a"), job("b"), ostr="x"))
    stage.down.add("local")
    stage.engine.apply(AttemptSeen(next(iter(stage.processes)), Presence.UNREACHABLE, "no route"))
    assert stage.ask("kill", 1, "a").play(60).result().states("a b") == "unreachable waiting"
    assert stage.ask("kill", 1, "a", force=True).result().states("a b") == "failed running"


def test_a_cancel_runs_finally_and_a_second_one_stops_that_too(stage):
    stage.begin(GUARDED, tidy=Does(0, 1000))
    assert stage.ask("cancel", 1).play(60).result().states("a b tidy") == "cancelled cancelled running"
    run = stage.ask("cancel", 1).play(5).result()
    assert (run["state"], run.states("tidy z")) == ("cancelled", "cancelled cancelled")


def test_a_queued_run_can_be_cancelled_and_resumed(stage):
    stage.begin(job("a"))
    stage.trigger()
    assert (stage.ask("cancel", 2).play().result(2)["state"], stage.started) == ("cancelled", ["a"])
    assert stage.ask("resume", 2).play().result(2)["state"] == "succeeded"


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (Repair(Verb.SKIP, 1, "a", reason=""), "a has succeeded"),
        (Repair(Verb.SKIP, 1, "b", reason=""), "b is running"),
        (Repair(Verb.PASS, 1, "b", reason=""), "kill it first"),
        (Repair(Verb.RERUN, 1, "b"), "b is running"),
        (Repair(Verb.RERUN, 1, "a", downstream=True), "b would have to run again"),
        (Repair(Verb.KILL, 1, "c"), "nothing to kill"),
        (Repair(Verb.HOLD, 1, "b"), "already started"),
        (Repair(Verb.RELEASE, 1, "c"), "not held"),
        (Repair(Verb.RESUME, 1), "run 1 is running"),
        (Repair(Verb.HOLD, 1, "cc"), "did you mean c"),
    ],
)
def test_a_request_that_makes_no_sense_says_why_and_changes_nothing(stage, request_, words):
    stage.begin(CHAIN)
    stage.play(15)
    with pytest.raises(Refusal, match=words):
        stage.do(request_)
    assert not stage.world.changes.to_store


@pytest.mark.parametrize("verb", Verb)
@pytest.mark.parametrize(("scope", "node"), [("run", None), ("node", "c")])
def test_the_engine_takes_a_verb_for_just_what_it_is_declared_to_apply_to(stage, verb, scope, node):
    stage.begin(CHAIN)
    refusal = ""
    try:
        stage.play(15).do(Repair(verb, 1, node))
    except Refusal as problem:
        refusal = str(problem)
    applies = verb in REPAIRS and scope in REPAIRS[verb].on
    assert (refusal != f"{verb} is not something to do to a {scope}") == applies


@pytest.mark.parametrize(
    ("first", "words", "advice"),
    [
        (job("a"), "exit 1 on attempt 1 of 1", "wloadctl resume 2"),
        (job("a", maxnum=2, errdelay="1h"), "it goes on at 2027-01-04 01:00:10", "wloadctl kill 2 a"),
        (job("a", ostr="ledger"), "the lock ledger is held by holder (run 1 of other", "wloadctl kill 1 holder"),
        (job("a", virresource=8), "8 of the 8 slots of queue default, where 1 are taken by holder", "wloadctl queues"),
        (job("a", autorun="N"), "a in run 2 is held", "wloadctl release 2 a"),
        (
            job("a", condition="if($(GO) == 'Y') CTL_DOIT else CTL_WAIT"),
            "$(GO) = N",
            "wloadctl var set --run 2 GO VALUE",
        ),
        (tag("recvevent", "a", progname="it's"), "the event it's", "wloadctl event send 'it'\"'\"'s' --date 20270104"),
        (tag("flow", "a", progname="other"), "holder in run 1 is running", "wloadctl release 3 --force"),
    ],
)
def test_why_follows_a_wait_to_its_root_and_names_the_command(stage, first, words, advice):
    stage.begin(job("holder", ostr="ledger"), "other", holder=Does(0, 10**6))
    stage.begin(plan("plan", serial("root", first, serial("g", job("b"), job("c"))), {"GO": "N"}), a=1)
    (cause,) = stage.play(60).report("why", run="2", node="c")["causes"]
    assert words in "\n".join(cause["chain"]) and advice in cause["commands"]


def test_the_latest_plan_never_mixes_two_ways_of_splitting_a_job(stage):
    stage.run(job("a", "$(split)/$(splitcount)", splitcount=2), **{"a[2]": [1, 0]})
    finer = job("a", "$(split)/$(splitcount)", splitcount=3)
    with pytest.raises(Refusal, match="splits that job differently"):
        resume(stage, finer)
    resume(stage, finer, force=True)
    assert stage.commands()[2:] == ["1/3", "2/3", "3/3"]


def test_a_rerun_between_two_passes_is_refused(stage):
    stage.begin(serial("loop", job("a"), cyclecount=2, cycleinterval=100))
    with pytest.raises(Refusal, match="between two passes"):
        stage.play(50).ask("rerun", 1, "a")


def tables(default="a,b", foreach="$(TABLES)"):
    return plan("plan", job("load", foreach=foreach), {"TABLES": default})


def test_the_latest_plan_works_an_edited_list_out_again(stage):
    stage.run(tables(), **{"load[b]": [1, 0]})
    assert resume(stage, tables(foreach="$(TABLES),c"))["state"] == "succeeded"
    assert stage.started[2:] == ["load[b]", "load[c]"]


def test_the_latest_plan_keeps_a_list_that_came_from_the_clock(stage):
    xml = tables(foreach="$(systime('hh'))")
    stage.run(xml, **{"load[00]": [1, 0]})
    resume(stage.play(7200), xml)
    assert stage.started == ["load[00]", "load[00]"]


@pytest.mark.parametrize(("force", "again"), [(False, ["load[b]", "load[c]"]), (True, ["load[b]"])])
def test_a_default_that_the_latest_plan_changes_needs_a_choice(stage, force, again):
    stage.run(tables(), **{"load[b]": [1, 0]})
    with pytest.raises(Refusal, match="wloadctl var set --run 1 TABLES a,b,c"):
        resume(stage, tables("a,b,c"))
    if not force:
        stage.do(SetRunVariable(1, "TABLES", "a,b,c"))
    assert (resume(stage, tables("a,b,c"), force)["state"], stage.started[2:]) == ("succeeded", again)


@pytest.mark.parametrize("repair", [("resume", 1), ("rerun", 1, "load")])
def test_a_repair_does_not_ignore_a_list_that_was_set_since(stage, repair):
    stage.run(tables(), **{"load[b]": [1, 0]})
    stage.do(SetRunVariable(1, "TABLES", "a,b,c"))
    with pytest.raises(Refusal, match="resume 1 --latest-plan"):
        stage.ask(*repair)
    assert stage.ask(*repair, force=True).play().result()["state"] == "succeeded"


def test_a_child_that_goes_on_gets_the_variable_that_was_corrected_in_its_parent(stage):
    stage.load(job("load", "load $(TO) $(BATCH)"), "child")
    call = tag("flow", "call", progname="child", para="TO=$(TARGET),BATCH=$(systime('hh'))")
    stage.run(plan("plan", call, {"TARGET": "test"}), load=[1, 0])
    resume(stage.play(7200).do(SetRunVariable(1, "TARGET", "live")))
    assert stage.commands() == ["load test 00", "load live 00"]


def test_a_child_does_not_go_on_over_a_list_that_was_corrected_in_its_parent(stage):
    stage.load(tables(), "plan")
    call = plan("top", tag("flow", "call", progname="plan", para="TABLES=$(WANTED)"), {"WANTED": "a"})
    stage.begin(call, "top", **{"load[a]": [1, 0]})
    assert resume(stage.play().do(SetRunVariable(1, "WANTED", "a,b")))["state"] == "failed"
    assert "resume 2 --latest-plan" in stage.why(1)
    stage.ask("resume", 2, latest=stage.world.plan("plan")).play()
    assert (resume(stage)["state"], stage.started[1:]) == ("succeeded", ["load[a]", "load[b]"])


@pytest.mark.parametrize(("node", "again"), [("a", ["a", "b 1", "c 1", "b 2", "c 2"]), ("b", ["b 2", "c 2"])])
def test_a_loop_that_was_fed_from_outside_is_repeated_whole(stage, node, again):
    loop = serial("loop", job("b", "b $(cycle)", lean="a"), job("c", "c $(cycle)"), cyclecount=2)
    stage.run(parallel("root", job("a", "a"), loop))
    assert stage.ask("rerun", 1, node, downstream=True).play().commands()[5:] == again
