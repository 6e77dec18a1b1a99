"""Who may approve, what cannot get round an approval, and what an approval is for."""

import pytest

from tests.engine.stage import MONDAY, Does, gives
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.contract.actions import Verb
from wloadctl.contract.actors import Actor
from wloadctl.engine import (
    Backfill,
    BeginMaintenance,
    Disable,
    EndMaintenance,
    Inspector,
    Maintenance,
    Part,
    Rehearsal,
    Repair,
    Repairs,
    Scenario,
    SetPlanVariable,
    SetRunVariable,
    Simulation,
    StartRun,
    backfill_range,
)
from wloadctl.errors import Forbidden, Refusal

LISTED = "maker,checker,@audit"
MAKER, CHECKER = Actor("maker"), Actor("checker")


def payment(**attributes):
    pay = job("pay", "pay $(amount)", **{"approvers": LISTED} | attributes)
    return plan("plan", serial("all", job("prepare"), serial("bank", pay), job("tell")), {"amount": "10"})


def start(stage, xml=None, by=MAKER, **options):
    stage.load(xml or payment())
    return stage.do(StartRun("plan", by=by, **options)).play(100)


def is_asked(stage, name="pay", number=1):
    return stage.result(number).node(name)["awaiting"] == "approval"


def asks(stage):
    return [notice.node for notice in stage.notices if notice.event == "approval"]


def stop_jobs(stage):
    return stage.do(BeginMaintenance(Maintenance("", "patching", "ops", stage.now, None)))


def allow_jobs(stage):
    return stage.do(EndMaintenance("")).play(100)


def test_a_node_waits_for_its_approval_through_a_crash_and_the_run_says_who_when_and_why(stage):
    start(stage).crash(50)
    stage.play()
    assert (stage.started, stage.result().states("pay"), is_asked(stage)) == (["prepare"], "waiting", True)
    assert asks(stage) == ["pay"]
    (listed,) = stage.report("overview")["running"]
    assert listed["needs_person"] and listed["nodes"][0]["name"] == "pay"
    stop_jobs(stage).approve(1, "pay").crash()
    run = allow_jobs(stage).result()
    assert (run["state"], stage.started, asks(stage)) == ("succeeded", ["prepare", "pay", "tell"], ["pay"])
    assert run.node("pay")["approvers"] == ["maker", "checker", "@audit"]
    assert run.node("pay")["approvals"] == [
        {"request": 1, "asked_at": "2027-01-04T00:00:10+00:00", "decision": "approved", "by": "checker"}
        | {"at": "2027-01-04T00:02:30+00:00", "reason": "agreed", "withdrawn": None}
    ]


@pytest.mark.parametrize("verb", ["approve", "reject"])
@pytest.mark.parametrize(
    ("starter", "decider", "words"),
    [
        (MAKER, Actor("other", ["sales"]), "other is not one of the approvers"),
        (MAKER, Actor("@audit"), "not one of the approvers"),
        (MAKER, Actor("other", ["checker"]), "not one of the approvers"),
        (MAKER, Actor("spare", makers=["checker"]), "not one of the approvers"),
        (MAKER, Actor("maker", ["audit"]), "maker ran `trigger` for run 1"),
        (MAKER, Actor("checker", makers=["ci", "maker"]), "checker is a token of maker"),
        (Actor("hook", makers=["ci", "checker"]), CHECKER, "hook is a token of checker"),
    ],
)
def test_only_somebody_listed_decides_and_never_the_starter_or_a_token_of_theirs(stage, verb, starter, decider, words):
    with pytest.raises(Forbidden, match=words):
        start(stage, by=starter).ask(verb, 1, "pay", by=decider)
    assert is_asked(stage.play()) and stage.started == ["prepare"]


@pytest.mark.parametrize(
    ("starter", "decider"),
    [(MAKER, Actor("other", ["audit"])), (None, MAKER), (Actor("a", makers=["root"]), Actor("checker", (), ["root"]))],
)
def test_a_group_counts_and_so_do_tokens_that_only_share_a_maker(stage, starter, decider):
    assert start(stage, by=starter).approve(1, "pay", decider).play().result()["state"] == "succeeded"


@pytest.mark.parametrize(
    "act",
    [
        Repair(Verb.RESUME, 1, by=CHECKER),
        Repair(Verb.RERUN, 1, "prepare", by=CHECKER),
        Repair(Verb.PASS, 1, "prepare", by=CHECKER),
        Repairs([SetRunVariable(1, "amount", "99", CHECKER), Repair(Verb.RESUME, 1, by=MAKER)]),
    ],
)
def test_whoever_made_the_repair_that_led_to_it_may_not_approve(stage, act):
    stage.script["prepare"] = [1, 0]
    start(stage).do(act).play().crash()
    with pytest.raises(Forbidden, match="checker ran `"):
        stage.approve(1, "pay")
    assert "checker ran `" in stage.why(1)


def store(stage, value, by=CHECKER, plan="plan"):
    return stage.do(SetPlanVariable(plan, "amount", value, by))


def test_whoever_stored_a_value_that_the_run_has_may_not_approve_even_once_it_is_unset(stage):
    stage.load(payment())
    store(stage, "99", Actor("hook", makers=["checker"])).crash()
    store(start(stage), None).crash()
    with pytest.raises(Forbidden, match=r"hook stored the value of amount that run 1 has, .* must store that value"):
        stage.approve(1, "pay")
    assert "hook stored the value of amount" in stage.why(1)


def test_nor_if_the_run_takes_that_value_later(stage):
    store(start(stage), "99").do(SetRunVariable(1, "amount", None, MAKER)).play()
    with pytest.raises(Forbidden, match="checker stored"):
        stage.approve(1, "pay")


def test_nor_in_the_caller_of_that_run_which_is_not_told_the_variable(stage):
    stage.load(plan("child", job("inner", "fetch $(amount)"), {"amount": "10"}), "child")
    store(stage, "99", plan="child")
    start(stage, serial("all", tag("flow", "call", progname="child"), job("pay", approvers=LISTED)))
    with pytest.raises(Forbidden, match="checker stored the value of a variable that run 2 has"):
        stage.approve(1, "pay")


@pytest.mark.parametrize(
    ("then", "given"),
    [
        ([SetPlanVariable("plan", "amount", None, CHECKER)], {}),
        ([SetPlanVariable("plan", "amount", "99", MAKER)], {}),
        ([], {"amount": "99"}),
    ],
)
def test_a_stored_value_that_the_run_does_not_take_leaves_an_approver_free(stage, then, given):
    stage.load(payment())
    store(stage, "99")
    for command in then:
        stage.do(command)
    store(start(stage, variables=given), "5")
    assert stage.approve(1, "pay").play().result()["state"] == "succeeded"


@pytest.mark.parametrize(("value", "is_free"), [("moved on", True), ("$(amount)", False)])
def test_a_value_is_nobodys_once_the_plan_has_stored_another(stage, value, is_free):
    move = tag("modivarv", "move", para=f"varname=amount,varvalue={value}")
    stage.load(xml := plan("plan", serial("all", job("pay", "pay $(amount)", approvers=LISTED), move), {"amount": "1"}))
    start(store(stage, "99"), xml).approve(1, "pay", Actor("other", ["audit"])).play()
    assert ("checker stored" not in start(stage, xml).why(2)) == is_free


def test_a_pause_a_hold_and_a_repair_elsewhere_leave_an_approver_free(stage):
    stage.script["aside"] = [1, 0]
    start(stage, parallel("all", job("aside"), job("pay", approvers=LISTED)))
    for verb, node in (("pause", None), ("resume", None), ("rerun", "aside"), ("hold", "pay")):
        stage.ask(verb, 1, node, by=CHECKER)
    assert stage.approve(1, "pay").ask("release", 1, "pay").play().result()["state"] == "succeeded"


def test_whoever_backfills_or_resumes_a_backfill_may_not_approve_its_runs_and_each_raises_its_alert(stage):
    stage.script["prepare"] = [1, 0]
    entry = stage.load(payment())
    span = backfill_range(stage.context.site, entry, stage.world.plan("plan"), "20270101", "20270101", stage.now)
    stage.do(Backfill("plan", span, by=MAKER)).play().steer("resume", by=CHECKER).play()
    for person, act in ((MAKER, "backfill"), (CHECKER, "resume")):
        with pytest.raises(Forbidden, match=f"ran `{act}`"):
            stage.approve(1, "pay", person)
    assert asks(stage) == ["pay"] and stage.report("overview")["backfills"][0]["needs_person"]


def test_the_starter_of_a_parent_and_the_repairer_of_a_child_count_in_both(stage):
    stage.script["inner"] = [1, 0]
    stage.load(parallel("child", job("inner"), job("sign", approvers=LISTED)), "child")
    start(stage, serial("all", tag("flow", "call", progname="child"), job("pay", approvers=LISTED)))
    with pytest.raises(Forbidden, match="maker ran `trigger` for run 1"):
        stage.approve(2, "sign", MAKER)
    stage.ask("rerun", 2, "inner", by=CHECKER).approve(2, "sign", Actor("other", ["audit"])).play()
    with pytest.raises(Forbidden, match="checker ran `rerun` for run 2"):
        stage.approve(1, "pay")


def test_a_repair_across_plans_counts_in_each_run_that_it_sends_back(stage):
    stage.run(job("extract"), name="source")
    start(stage, serial("all", tag("waitfor", "w", progname="source"), job("pay", approvers=LISTED)))
    stage.ask("rerun", 1, "extract", across_plans=True, downstream=True, by=CHECKER).play()
    with pytest.raises(Forbidden, match="--across-plans"):
        stage.approve(2, "pay")


@pytest.mark.parametrize("options", [{}, {"ignore_errors": True}, {"local": True}])
def test_a_rejection_fails_it_whatever_ignoreerr_says_and_a_resume_asks_again(stage, options):
    start(stage, payment(ignoreerr="Y", maxnum=3), **options).ask("reject", 1, "pay", by=CHECKER, reason="too much")
    run = stage.play().result()
    assert (run["state"], run.states("pay tell")) == ("failed", "failed blocked")
    assert run.node("pay")["reason"] == "rejected by checker: too much"
    assert is_asked(stage.ask("resume", 1, by=MAKER).play()) and stage.started == ["prepare"]
    run = stage.approve(1, "pay").play().result()
    assert [(each["request"], each["decision"]) for each in run.node("pay")["approvals"]] == [
        (1, "rejected"),
        (2, "approved"),
    ]


@pytest.mark.parametrize("options", [{}, {"ignore_errors": True}])
def test_its_until_fails_it_and_its_deadline_is_told(stage, options):
    run = start(stage, payment(until=300, deadline=60, ignoreerr="Y"), **options).play().result()
    assert (run.states("pay tell"), run["late"]) == ("failed blocked", ["pay"])
    assert run.node("pay")["ended_at"] == "2027-01-04T00:05:00+00:00"
    assert run.node("pay")["reason"].startswith("its until passed (waiting for approval by maker or checker or @audit")
    assert stage.why(1).endswith("wloadctl trigger plan --date 20270104")


def test_a_group_that_is_cut_off_before_it_has_asked_is_not_ignored_either(stage):
    shut = serial("bank", job("pay", approvers=LISTED), condition="if(1 == 1) CTL_WAIT else CTL_DOIT", until=30)
    assert (
        start(stage, serial("all", shut, job("tell"), ignoreerr="Y")).result().states("bank tell") == "failed blocked"
    )


@pytest.mark.parametrize("verb", [Verb.RELEASE, Verb.PASS, Verb.SKIP])
@pytest.mark.parametrize("node", ["pay", "bank", "all"])
@pytest.mark.parametrize("moment", ["before its turn", "while it waits", "once it is rejected", "once it is killed"])
def test_release_pass_and_skip_are_refused_on_it_and_around_it(stage, verb, node, moment):
    stage.script["prepare"] = Does(seconds=500 if moment == "before its turn" else 10)
    start(stage)
    if moment.startswith("once"):
        stage.ask("reject" if "rejected" in moment else "kill", 1, "pay", by=CHECKER).play()
    with pytest.raises(Refusal, match="pay needs an approval"):
        stage.ask(verb, 1, node, force=True, by=CHECKER)
    (outcome,) = stage.do(Repairs([Repair(verb, 1, node, by=CHECKER)])).answer
    assert isinstance(outcome, Refusal) and stage.play().started == ["prepare"]


@pytest.mark.parametrize("verb", ["pass", "skip"])
def test_nor_is_a_fan_out_passed_over_whose_copies_will_ask(stage, verb):
    each = serial("each", job("pay", approvers=LISTED), foreach="$(outputs('list', 'item'))")
    stage.begin(serial("all", job("list"), each), list=gives("item=a", "item=b"))
    with pytest.raises(Refusal, match="pay needs an approval"):
        stage.ask(verb, 1, "each")
    stage.play().approve(1, "pay[a]").play()
    assert stage.started == ["list", "pay[a]"] and is_asked(stage, "pay[b]")


def test_a_release_lifts_only_a_hold_or_a_time(stage):
    start(stage, payment(autorun="N", notbefore=9000)).ask("hold", 1, "bank").ask("release", 1, "bank")
    assert is_asked(stage.ask("release", 1, "pay").play()) and stage.started == ["prepare"]
    assert stage.approve(1, "pay").play(60).result()["state"] == "succeeded"


def test_it_is_asked_ahead_of_its_notbefore(stage):
    start(stage, payment(notbefore=9000)).approve(1, "pay").play()
    assert stage.starts("pay") == [9000]


def test_work_that_was_approved_and_failed_may_be_passed_until_a_variable_changes(stage):
    stage.script["pay"] = 1
    start(stage).approve(1, "pay").play()
    stage.do(StartRun("plan", rundate="20270105")).play().approve(2, "pay").play().do(SetRunVariable(2, "amount", "9"))
    assert stage.ask("pass", 1, "pay").play().result().states("pay tell") == "forced succeeded"
    with pytest.raises(Refusal, match="needs an approval"):
        stage.ask("pass", 2, "pay")


@pytest.mark.parametrize("node", ["pay", "bank"])
def test_it_cannot_be_disabled_and_no_run_starts_if_it_was_before(stage, node):
    stage.load(payment())
    with pytest.raises(Refusal, match="would get round the approval of pay"):
        stage.do(Disable("plan", node))
    stage.load(payment().replace(f"<approvers>{LISTED}</approvers>", ""))
    with pytest.raises(Refusal, match=f"{node} is disabled, and that would get round.*wloadctl enable plan {node}"):
        start(stage.do(Disable("plan", node)))


def test_a_partial_run_waits_for_an_approval_that_it_leaves_out(stage):
    start(stage, part=Part(["tell"])).crash()
    assert is_asked(stage.play()) and stage.result().states("pay") == "waiting" and stage.started == []
    assert "wloadctl approve 1 pay" in stage.why(1, "tell") and stage.report("overview")["running"][0]["needs_person"]
    assert stage.ask("reject", 1, "pay", by=CHECKER).play().result().states("pay tell") == "failed blocked"
    run = stage.ask("resume", 1).play().approve(1, "pay").play().result()
    assert (run.states("pay tell"), stage.started, asks(stage)) == ("skipped succeeded", ["tell"], ["pay", "pay"])


@pytest.mark.parametrize(
    ("condition", "only", "is_asking"),
    [
        ("$(amount) > 99", "tell", False),
        ("$(large) == 'Y'", "tell", True),
        ("jobstate('prepare') == 'succeeded'", "tell", True),
        ("jobstate('prepare') == 'succeeded'", "pay", True),
        ("1 == 1", "prepare", False),
    ],
)
def test_it_does_so_unless_a_whole_run_would_surely_not_ask_before_its_part(stage, condition, only, is_asking):
    mark, pay = tag("modivarv", para="varname=large,varvalue=Y"), job("pay", approvers=LISTED, condition=condition)
    xml = plan("plan", serial("all", job("prepare"), mark, pay, job("tell")), {"amount": "10", "large": "N"})
    start(stage, xml, part=Part([only], with_downstream=only == "pay"))
    assert (is_asked(stage), bool(stage.started)) == (is_asking, not is_asking)
    if is_asking:
        assert stage.approve(1, "pay").play().started == ["tell"]


@pytest.mark.parametrize(
    "holder",
    [
        tag("flow", "holder", progname="child"),
        serial("holder", job("pay", approvers=LISTED), foreach="$(outputs('list', 'item'))"),
    ],
)
def test_a_partial_run_is_refused_if_it_could_not_ask(stage, holder):
    stage.load(job("sign", approvers=LISTED), "child")
    with pytest.raises(Refusal, match="holder holds an approval"):
        start(stage, serial("all", job("list"), holder, job("tell")), part=Part(["tell"]))
    assert stage.do(StartRun("plan", part=Part(["list"]))).play().started == ["list"]


def test_a_flow_holds_the_approvals_of_the_plans_that_it_leads_to(stage):
    stage.load(job("sign", approvers=LISTED), "inner")
    stage.load(tag("flow", "on", progname="inner"), "child")
    stage.begin(serial("all", job("first"), tag("flow", "call", progname="child"), job("tell"), ignoreerr="Y"))
    for command in (Repair(Verb.SKIP, 1, "call"), Repair(Verb.PASS, 1, "call"), Disable("plan", "call")):
        with pytest.raises(Refusal, match="get round an approval in plan child"):
            stage.do(command)
    assert stage.play().ask("reject", 3, "sign", by=CHECKER).play().result().states("call tell") == "failed blocked"
    with pytest.raises(Refusal, match="get round an approval in plan child"):
        stage.ask("pass", 1, "call")


@pytest.mark.parametrize("verb", ["resume", "rerun"])
def test_the_latest_plan_may_not_drop_it(stage, verb):
    start(stage).ask("reject", 1, "pay", by=CHECKER).play()
    stage.load(payment().replace(f"<approvers>{LISTED}</approvers>", ""))
    with pytest.raises(Refusal, match="no approvers on pay"):
        stage.ask(verb, 1, "pay" if verb == "rerun" else None, latest=stage.world.plan("plan"), force=True)


def test_the_latest_plan_asks_for_one_that_it_adds_to_work_under_way(stage):
    stage.script["pay"] = [1, 0]
    start(stage, serial("bank", job("first"), job("pay")))
    stage.load(serial("bank", job("first"), job("pay"), approvers=LISTED))
    stage.ask("resume", 1, latest=stage.world.plan("plan")).play()
    assert is_asked(stage, "bank") and stage.started == ["first", "pay"]


def test_a_new_version_withdraws_an_approval_even_for_a_pass(stage):
    stage.script |= {"pay": 1, "aside": 0}
    start(stage, xml := parallel("all", job("aside"), job("pay", approvers=LISTED))).approve(1, "pay").play()
    stage.load(xml.replace("true", "other"))
    run = stage.ask("rerun", 1, "aside", latest=stage.world.plan("plan")).play().result()
    assert "another version" in run.node("pay")["approvals"][0]["withdrawn"]


@pytest.mark.parametrize("is_approved", [False, True])
@pytest.mark.parametrize(
    ("change", "why"),
    [
        (SetRunVariable(1, "amount", "99"), "the variable amount has changed"),
        (Repair(Verb.RERUN, 1, "prepare"), "repaired"),
    ],
)
def test_a_change_before_it_starts_has_it_asked_again(stage, is_approved, change, why):
    stop_jobs(start(stage))
    if is_approved:
        stage.approve(1, "pay")
    allow_jobs(stage.do(change))
    assert "pay" not in stage.started and asks(stage) == ["pay", "pay"]
    assert why in stage.result().node("pay")["reason"]
    with pytest.raises(Refusal, match="is at request 2, not 1"):
        stage.approve(1, "pay", request=1)
    assert stage.approve(1, "pay", request=2).play().started[-2:] == ["pay", "tell"]


def test_a_change_cannot_skip_the_rest_of_an_approved_group_unasked(stage):
    group = serial("bank", job("first"), job("pay", condition="$(amount) > 0"), approvers=LISTED)
    start(stage, plan("plan", group, {"amount": "10"})).approve(1, "bank").play(5).do(SetRunVariable(1, "amount", "0"))
    assert is_asked(stage.play(), "bank")


def test_an_approval_that_is_withdrawn_in_the_turn_of_its_slot_starts_nothing(stage):
    stage.run(job("extract", priority=5), name="source")
    start(stage, serial("all", tag("waitfor", "w", progname="source"), job("pay", approvers=LISTED)))
    stop_jobs(stage).approve(2, "pay").trigger("source")
    assert is_asked(allow_jobs(stage.play()), number=2) and stage.started == ["extract", "extract"]
    assert not stage.engine.violations()


def test_a_change_after_its_work_leaves_its_approval_as_it_was(stage):
    run = start(stage).approve(1, "pay").play(15).do(SetRunVariable(1, "amount", "99")).play().result()
    assert (run["state"], run.node("pay")["approvals"][0]["withdrawn"]) == ("succeeded", None)


def test_setting_the_same_value_withdraws_nothing(stage):
    allow_jobs(stop_jobs(start(stage)).approve(1, "pay").do(SetRunVariable(1, "amount", "10")))
    assert stage.result()["state"] == "succeeded"


def test_it_cannot_be_approved_while_work_before_it_runs_again(stage):
    start(stage, serial("all", job("prepare"), job("check"), job("pay", approvers=LISTED)))
    stage.ask("reject", 1, "pay", by=CHECKER).play().ask("rerun", 1, "prepare").ask("resume", 1).play(1)
    with pytest.raises(Refusal, match="work before it in run 1 is being done again"):
        stage.approve(1, "pay")


def test_what_only_a_skipped_group_leans_on_does_not_keep_it_from_being_approved(stage):
    unused = serial("unused", job("late", lean="hear"), condition="1 == 2")
    line = serial("line", unused, job("pay", approvers=LISTED), tag("sendevent", progname="paid"))
    start(stage, parallel("all", tag("recvevent", "hear", progname="paid"), line))
    assert stage.approve(1, "pay").play().result()["state"] == "succeeded"


def test_a_rerun_of_all_downstream_is_allowed_while_it_waits(stage):
    start(stage, serial("all", job("prepare"), job("pay", approvers=LISTED)))
    assert not is_asked(stage.ask("rerun", 1, "prepare", downstream=True).play(1))
    assert is_asked(stage.play()) and asks(stage) == ["pay", "pay"]


def test_a_variable_that_another_branch_sets_has_it_asked_again(stage):
    change = serial("side", job("slow"), tag("modivarv", para="varname=amount,varvalue=99"))
    pay = job("pay", "pay $(amount)", approvers=LISTED, ostr="bank")
    stage.script["slow"] = Does(seconds=500)
    start(
        stage,
        plan(
            "plan",
            parallel("all", change.replace("</name><prog", "</name><ostr>bank</ostr><prog"), pay),
            {"amount": "1"},
        ),
    )
    assert is_asked(stage.approve(1, "pay").play()) and stage.started == ["slow"]


def test_a_correction_in_a_plan_that_it_waited_for_has_it_asked_again(stage):
    stage.run(job("extract"), name="source")
    start(stage, serial("all", tag("waitfor", "w", progname="source"), job("pay", approvers=LISTED)))
    allow_jobs(stop_jobs(stage).approve(2, "pay").ask("rerun", 1, "extract"))
    assert is_asked(stage, number=2) and "pay" not in stage.started


def test_retries_and_its_own_loop_need_no_new_approval_but_a_resume_and_a_rerun_do(stage):
    stage.script["pay"] = [1, 0, 1, 1, 0]
    start(stage, payment(maxnum=2, cyclecount=2)).approve(1, "pay").play()
    assert (stage.started.count("pay"), asks(stage)) == (4, ["pay"])
    for repair in (("resume", 1), ("rerun", 1, "pay")):
        before = stage.started
        assert is_asked(stage.ask(*repair).play()) and stage.started == before
        assert stage.approve(1, "pay").play().result()["state"] == "succeeded"


def test_a_retry_is_asked_for_if_a_variable_has_changed_since(stage):
    stage.script["pay"] = [1, 0]
    start(stage, payment(maxnum=2)).approve(1, "pay").play(5).do(SetRunVariable(1, "amount", "99")).play()
    assert is_asked(stage) and stage.commands() == ["true", "pay 10"]


def test_an_attempt_that_has_not_been_launched_does_not_take_a_new_value(stage_with):
    stage = stage_with("[secret.KEY]\ncommand = 'fetch'")
    stage.secrets, stage.fetch_takes = {"KEY": ["k"]}, 20
    start(stage, payment(env="K=$(secret('KEY'))")).approve(1, "pay").play(5).do(SetRunVariable(1, "amount", "99"))
    assert is_asked(stage.play()) and stage.started == ["prepare"]
    assert stage.approve(1, "pay").play().commands() == ["true", "pay 99", "true"]


def test_each_iteration_of_a_loop_around_it_is_asked_for(stage):
    start(stage, serial("all", job("pay", approvers=LISTED), cyclecount=2)).approve(1, "pay").play()
    assert is_asked(stage) and stage.started == ["pay"]


@pytest.mark.parametrize(("verb", "state"), [("approve", "succeeded"), ("reject", "failed")])
def test_a_group_under_way_starts_nothing_more_after_a_change_until_it_is_approved_again(stage, verb, state):
    own = tag("modivarv", para="varname=step,varvalue=2")
    group = serial("bank", own, job("first"), job("pay", "pay $(amount)"), approvers=LISTED, ignoreerr="Y")
    start(stage, plan("plan", group, {"amount": "10"})).approve(1, "bank").play(5)
    stage.do(SetRunVariable(1, "amount", "99")).play().crash()
    assert (stage.play().started, is_asked(stage, "bank"), asks(stage)) == (["first"], True, ["bank", "bank"])
    assert "wloadctl approve 1 bank --request 2" in stage.why(1, "pay")
    assert stage.ask(verb, 1, "bank", by=CHECKER).play().result()["state"] == state
    assert ("pay 99" in stage.commands()) == (verb == "approve")


@pytest.mark.parametrize("verb", ["skip", "pass"])
def test_taking_a_check_out_of_an_approved_group_has_it_asked_again(stage, verb):
    start(stage, serial("bank", job("first"), job("check"), job("pay"), approvers=LISTED)).approve(1, "bank").play(5)
    assert is_asked(stage.ask(verb, 1, "check", by=MAKER).play(), "bank") and stage.started == ["first"]
    assert f"maker ran `{verb}` for check in run 1" in stage.why(1)


@pytest.mark.parametrize(("verb", "last"), [("approve", "clean"), ("reject", "first")])
def test_a_cancelled_group_whose_approval_was_withdrawn_can_be_decided_on_for_its_clean_up(stage, verb, last):
    start(stage, tag("try", "bank", job("first"), tag("finally", None, job("clean")), approvers=LISTED))
    stage.approve(1, "bank").play(5).do(SetRunVariable(1, "amount", "99")).ask("cancel", 1).play()
    assert stage.ask(verb, 1, "bank", by=CHECKER).play().result()["ended_at"] and stage.started[-1] == last


@pytest.mark.parametrize(
    "change",
    [
        SetRunVariable(3, "amount", "99"),
        Repair(Verb.RERUN, 3, "pay"),
        Repair(Verb.RESUME, 2),
        Repair(Verb.PASS, 3, "pay"),
    ],
)
def test_a_run_that_was_called_under_an_approval_is_changed_only_through_its_caller(stage, change):
    stage.script["pay"] = [1, 0]
    stage.load(plan("inner", job("pay", "pay $(amount)"), {"amount": "10"}), "inner")
    stage.load(tag("flow", "on", progname="inner"), "child")
    start(stage, serial("bank", tag("flow", "call", progname="child"), approvers=LISTED)).approve(1, "bank").play()
    with pytest.raises(Refusal, match="was called under an approval in run 1"):
        stage.do(change)
    assert is_asked(stage.ask("resume", 1).play(), "bank") and stage.started == ["pay"]
    assert stage.approve(1, "bank").play().result()["state"] == "succeeded"


def test_nor_does_a_repair_across_plans_send_such_a_run_back(stage):
    stage.run(job("extract"), name="source")
    stage.load(serial("all", tag("waitfor", "w", progname="source"), job("pay")), "child")
    start(stage, tag("flow", "call", progname="child", approvers=LISTED)).approve(2, "call").play()
    with pytest.raises(Refusal, match="run 3 was called under an approval in run 2"):
        stage.ask("rerun", 1, "extract", across_plans=True)


def test_the_work_before_a_flow_is_part_of_what_is_approved_in_its_child(stage):
    stage.script["prepare"] = [gives("total=10"), gives("total=20")]
    stage.load(job("pay", approvers=LISTED, notbefore=9000), "child")
    start(stage, serial("all", job("prepare"), tag("flow", "call", progname="child")))
    assert "prepare.total=10 (run 1)" in stage.why(2)
    inspector = Inspector(stage.context.site, stage.store, stage.now)
    child = stage.store.run(2)
    assert "total" not in str(inspector.explain(child, child.root, {}, visible={"child"}))
    stage.approve(2, "pay").ask("rerun", 1, "prepare").play(1)
    with pytest.raises(Refusal, match="in run 1 is being done again"):
        stage.approve(2, "pay")
    assert is_asked(stage.play(), number=2) and "total=20" in stage.why(2) and "pay" not in stage.started


@pytest.mark.parametrize("kind", ["flow", "waitfor"])
def test_it_cannot_be_approved_on_another_runs_work_that_has_been_taken_back(stage, kind):
    stage.load(job("prepare"), "source")
    start(stage, serial("all", tag(kind, "before", progname="source"), job("pay", approvers=LISTED)))
    if kind == "waitfor":
        stage.trigger("source")
    stage.play().ask("rerun", 2, "prepare")
    for seconds in (1, 100 if kind == "waitfor" else 1):  # a flow hands on what its child has given since
        with pytest.raises(Refusal, match="cannot be approved yet"):
            stage.play(seconds).approve(1, "pay")
        assert "cannot be approved yet" in stage.why(1) and "wloadctl approve" not in stage.why(1)
    assert stage.ask("rerun", 1, "before", downstream=True).play().approve(1, "pay").play().started[-1] == "pay"


def test_an_ack_does_not_let_it_be_approved_while_the_child_before_it_still_works(stage):
    stage.load(job("prepare"), "source")
    start(stage, serial("all", tag("flow", "before", progname="source"), job("pay", approvers=LISTED)))
    with pytest.raises(Refusal, match="being done again"):
        stage.ask("rerun", 2, "prepare").play(1).ask("ack", 1).approve(1, "pay")


def test_a_condition_that_skips_it_once_it_has_been_asked_leaves_the_run_a_warning(stage):
    run = start(stage, payment(condition="systime('hh') < 6")).play().result()
    assert (run["state"], run.node("pay")["ended_at"]) == ("warning", "2027-01-04T06:00:00+00:00")
    assert run.node("pay")["reason"].endswith("after its approval was asked for")


def test_a_flow_that_a_variable_names_cannot_be_disabled_or_dropped_either(stage):
    stage.load(job("sign", approvers=LISTED), "child")
    stage.load(plan("other", tag("flow", "call", progname="$(which)"), {"which": "child"}), "other")
    with pytest.raises(Refusal, match="get round an approval in plan child"):
        stage.do(Disable("other", "call"))
    start(stage, serial("all", tag("flow", "call", progname="child"), job("tell"))).ask("reject", 2, "sign", by=CHECKER)
    stage.play().load(serial("all", job("tell")))
    with pytest.raises(Refusal, match="its call of child"):
        stage.ask("resume", 1, latest=stage.world.plan("plan"), force=True)


def test_a_partial_run_does_not_ask_for_a_catch(stage):
    careful = tag("try", "careful", job("first"), tag("catch", None, job("refund", approvers=LISTED)))
    assert start(stage, serial("all", careful, job("tell")), part=Part(["tell"])).started == ["tell"]


def test_the_approver_sees_the_outputs_before_it_and_the_variables(stage):
    stage.script |= {
        "prepare": gives("total=120", "payee=a", "payee=b"),
        "inner": gives("rate=2"),
        "aside": gives("x=1"),
    }
    stage.load(job("inner"), "child")
    line = serial("line", job("prepare"), tag("flow", "call", progname="child"), job("pay", approvers=LISTED))
    start(stage, plan("plan", parallel("all", job("aside"), line), {"amount": "10"}))
    assert stage.report("node_detail", run="1", node="pay")["to_approve"] == {
        "outputs": [
            {"run": 1, "node": "prepare", "name": "total", "values": ["120"]},
            {"run": 1, "node": "prepare", "name": "payee", "values": ["a", "b"]},
            {"run": 1, "node": "call", "name": "rate", "values": ["2"]},
        ],
        "variables": {"amount": "10"},
    }
    assert "prepare.total=120, prepare.payee=a, prepare.payee=b, call.rate=2\n" in stage.why(1)
    assert "amount=10" in stage.why(1) and "wloadctl reject 1 pay --request 1 --reason WHY" in stage.why(1)


def test_a_dry_run_and_a_simulation_say_that_it_needs_an_approval(stage):
    stage.load(payment())
    rehearsal = Rehearsal(Simulation(stage.context.site, stage.store, stage.store.snapshot(), MONDAY, Scenario()))
    would_run = rehearsal.preview([rehearsal.apply(StartRun("plan"))]).would_run
    proviso = ("pay is approved",)
    assert [(each.name, each.provisos) for each in would_run] == [("prepare", ()), ("pay", proviso), ("tell", proviso)]
    assert "waiting for approval by maker" in str(stage.report("simulate", target="plan"))


def test_a_group_may_be_a_path_and_an_address_in_any_case(stage):
    for number, person in enumerate((Actor("x", ["/bank/Sign off"]), Actor("pay@example.org")), 1):
        start(stage, job("pay", approvers="\n  @/bank/Sign off,\n  Pay@Example.org\n")).approve(number, "pay", person)
        assert stage.play().result(number)["state"] == "succeeded"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "must name"),
        (" , ", "must name"),
        ("a,@", "must name"),
        ("$(who)", "variable"),
        ("a; b", "plain commas"),
        ("a\nb", "plain commas"),
        ("a/b", "slash"),
    ],
)
def test_a_list_that_names_nobody_for_sure_is_refused(stage, text, words):
    with pytest.raises(Refusal, match=f"plan.xml:1: approvers: .*{words}"):
        stage.load(job("pay", approvers=text))
