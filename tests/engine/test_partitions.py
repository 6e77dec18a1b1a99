"""Which run counts for a piece of work, and that every reader says the same."""

import pytest

from tests.engine.stage import MONDAY, Does
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.engine import (
    BeginMaintenance,
    Load,
    Maintenance,
    Part,
    Period,
    SetRunVariable,
    StartRun,
    Unload,
)
from wloadctl.engine.partition import Partition, PartitionChanges, Span
from wloadctl.errors import Refusal

HOUR, DAY = 3600, 86400
TODAY, NEXT = "20270104", "20270105"
CONSUMER = serial("root", tag("waitfor", "gate", progname="up"), job("use"))


@pytest.fixture
def site(stage):
    stage.load(job("load"), "up"), stage.load(plan("down", CONSUMER, maxruns=9), "down")
    return stage


def finish(stage, code=0, name="up", date=TODAY, **given):
    stage.script["load"] = code
    number = stage.trigger(name, date, **given)
    stage.play(50)
    return number


def listed(stage, name="up", first="2027-01-04", last="2027-01-05"):
    found = stage.report("partitions", plan=name, first=first, last=last)
    return [(each["run"], each["state"]) for each in found]


def in_report(stage, section="failed"):
    return sorted(run["run"] for run in stage.report("overview")[section])


def needing_a_person(stage):
    report = stage.report("overview")
    return sorted(run["run"] for run in report["running"] + report["queued"] if run["needs_person"])


def is_open(stage):
    number = stage.trigger("down", TODAY)
    has_passed = stage.play(50).result(number)["state"] == "succeeded"
    if not has_passed:
        stage.ask("cancel", number)
    return has_passed


def pause_all(stage, seconds=500):
    return stage.do(BeginMaintenance(Maintenance("", "patching", "ann", stage.now, stage.now + seconds)))


def test_other_values_are_other_work(site):
    finish(site, 1, REGION="eu"), finish(site, REGION="us")
    assert (listed(site), in_report(site), is_open(site)) == ([(1, "failed"), (2, "passed")], [1], False)
    assert site.report("plans")[1]["last_run"]["run"] == 1
    number = finish(site, REGION="eu")
    assert (listed(site), in_report(site), is_open(site)) == ([(2, "passed"), (number, "passed")], [], True)
    assert [site.result(each)["replaced_by"] for each in (1, 2)] == [number, None]


def test_the_order_of_values_is_no_difference(site):
    finish(site, 1, A="1", B="2"), finish(site, B="2", A="1")
    assert listed(site) == [(2, "passed")]


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_date_passes_when_one_partition_has_and_the_others_are_waived(site, is_pruned):
    finish(site, 1, REGION="eu")
    assert not is_open(site.ask("ack", 1))
    finish(site, 1, REGION="us")
    site.script["load"] = Does(seconds=500)
    site.ask("cancel", site.trigger("up", TODAY, REGION="asia")).play(50)
    finish(site, REGION="uk"), finish(site, date=NEXT)
    waiting = site.trigger("down", TODAY)
    if is_pruned:
        site.prune().crash()
    assert site.play(50).result(waiting)["state"] == "running"
    gate = site.ask("ack", 3).play(50).result(waiting).node("gate")
    assert (gate["state"], gate["outputs"]) == ("succeeded", {"run": ["5"]})
    assert [state for _, state in listed(site)] == ["waived"] * 3 + ["passed"] * 2


def test_mending_a_waived_partition_makes_stale_what_went_on_without_it(site):
    finish(site, 1, REGION="eu"), finish(site, REGION="us"), site.ask("ack", 1)
    assert is_open(site)
    assert in_report(site.ask("resume", 1).play(), "stale") == [3]


def test_a_run_closes_the_incident_of_one_that_failed_only_after_it_was_replaced(stage):
    stage.load(job("a"))
    stage.script["a"] = Does(1, 60)
    stage.trigger()
    stage.play(10).trigger()
    stage.script["a"] = 0
    failure, recovery = stage.play().notices
    assert (failure.run, recovery.run, recovery.event, recovery.incidents) == (1, 2, "recovered", failure.incidents)


def test_a_run_takes_over_another_s_place_when_told_to(site):
    finish(site, 1, date=NEXT, REGION="eu")
    site.script["load"] = 0
    site.do(StartRun("up", variables={"REGION": "europe"}, replaces=1)).play()
    assert (listed(site), in_report(site), site.result(2)["rundate"]) == ([(2, "passed")], [], NEXT)
    assert [notice.event for notice in site.notices] == ["failed", "recovered"]


def test_it_takes_over_the_hour_and_the_window_too(stage):
    stage.script["load"] = [1, 0]
    stage.load(plan("up", job("load"), schedule="0 */2 * * *"), "up")
    stage.play(HOUR).do(StartRun("up", variables={"A": "1"}, replaces=1)).play(50)
    keys = "duetime", "previous_duetime", "intraday"
    assert [stage.result(2)[key] for key in keys] == [stage.result(1)[key] for key in keys]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (StartRun("down", replaces=2), "run 2 is of up"),
        (StartRun("up", replaces=1), "run 2 has replaced run 1 already"),
        (StartRun("up", replaces=2, local=True), "trial never counts"),
        (StartRun("up", replaces=9), "no run 9"),
    ],
)
def test_what_cannot_be_taken_over_is_refused(site, command, words):
    finish(site, 1), finish(site, 1)
    with pytest.raises(Refusal, match=words):
        site.do(command)
    assert not site.world.changes.to_store


@pytest.mark.parametrize(("verb", "node"), [("resume", None), ("rerun", "load"), ("pass", "load")])
def test_a_replaced_run_is_repaired_only_by_force_and_then_counts_for_every_reader(site, verb, node):
    finish(site, 1), finish(site, 1)
    site.script["load"] = 0
    with pytest.raises(Refusal, match="run 2 has replaced run 1"):
        site.ask(verb, 1, node)
    site.ask(verb, 1, node, force=True).play().prune()
    assert (listed(site), in_report(site), is_open(site)) == ([(1, "passed")], [], True)
    assert site.report("status", run="up@2027-01-04")["run"] == site.report("plans")[1]["last_run"]["run"] == 1
    assert "run 1 has replaced run 2" in site.why(2)


def test_a_replaced_run_that_is_still_going_can_be_steered_and_needs_force_to_go_back(stage):
    stage.script = {"a": [1, 0], "b": Does(seconds=500)}
    stage.begin(parallel("root", job("a"), job("b"), job("c", autorun="N")))
    stage.play(20).trigger()
    stage.ask("pause", 1).ask("resume", 1).ask("pass", 1, "c")
    with pytest.raises(Refusal, match="run 2 has replaced run 1"):
        stage.ask("resume", 1)
    stage.ask("resume", 1, force=True).ask("cancel", 1).play(5)
    assert listed(stage, "plan") == [(1, "waived")]


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("order", [(3, 4), (4, 3)])
def test_runs_that_are_cancelled_before_any_job_give_the_place_back(site, order, is_pruned):
    finish(site), finish(site, date=NEXT)
    if is_pruned:
        site.prune().crash()
    pause_all(site).trigger("up", TODAY), site.trigger("up", TODAY)
    waiting = site.trigger("down", TODAY)
    site.ask("cancel", order[0])
    assert listed(site)[0] == (order[1], "running")
    site.crash(), site.ask("cancel", order[1]).play()
    assert listed(site) == [(1, "passed"), (2, "passed")]
    assert site.result(waiting).node("gate")["outputs"] == {"run": ["1"]}


def test_a_failure_is_open_again_when_its_replacement_gives_the_place_back(site):
    finish(site, 1, REGION="eu"), finish(site, 1, REGION="us")
    pause_all(site).do(StartRun("up", variables={"REGION": "us"}, replaces=1))
    assert in_report(site) == []
    assert (in_report(site.ask("cancel", 3).play()), listed(site)) == ([1, 2], [(1, "failed"), (2, "failed")])


def test_a_place_is_not_given_back_over_a_run_that_has_come_since(site):
    finish(site, 1, REGION="eu")
    pause_all(site).do(StartRun("up", variables={"REGION": "us"}, replaces=1)).trigger("up", TODAY, REGION="eu")
    assert (listed(site.ask("cancel", 2).play(1)), site.result(1)["replaced_by"]) == ([(3, "running")], 3)


def test_a_run_that_gave_its_place_back_made_nothing_stale_and_can_be_resumed(site):
    finish(site), is_open(site), pause_all(site)
    number = site.trigger("up", TODAY)
    assert in_report(site.ask("cancel", number).play(), "stale") == []
    assert (in_report(site.ask("resume", number).play(), "stale"), listed(site)) == ([2], [(number, "passed")])


def test_a_clean_up_does_not_keep_the_place_of_a_cancelled_run(stage):
    stage.load(tag("try", "t", job("a", autorun="N"), tag("finally", None, job("tidy"))))
    stage.ask("release", stage.trigger(), "a").play()
    stage.ask("cancel", stage.trigger()).play()
    assert (listed(stage, "plan"), stage.started) == ([(1, "passed")], ["a", "tidy", "tidy"])


def test_a_run_that_has_begun_keeps_its_place_and_the_consumer_that_it_strands_is_in_the_report(site):
    finish(site)
    site.trigger("up", TODAY)
    waiting = site.play(1).trigger("down", TODAY)
    assert needing_a_person(site) == []
    assert (listed(site.ask("cancel", 2).play()), needing_a_person(site)) == ([(2, "waived")], [waiting])
    assert "will not come by itself" in site.report("overview")["running"][0]["nodes"][0]["reason"]
    assert needing_a_person(site.ask("resume", 2).play(1)) == []


def test_a_consumer_of_a_due_time_that_got_no_run_or_of_an_unloaded_plan_is_in_the_report(stage):
    stage.load(plan("up", job("load"), schedule="0 2 * * *", catchup="none"), "up")
    stage.begin(CONSUMER, "down")
    assert needing_a_person(stage.play(HOUR)) == []
    stage.crash(2 * HOUR)
    assert needing_a_person(stage.play(1)) == [1]
    stage.load(job("load"), "up")
    assert needing_a_person(stage.do(Unload("up"))) == [1]


def test_a_due_time_that_waits_its_turn_strands_nobody(stage):
    stage.script["load"] = Does(seconds=5 * HOUR)
    stage.load(plan("up", job("load"), schedule="0 2 * * *"), "up"), stage.trigger("up", "20270101")
    stage.begin(CONSUMER, "down")
    assert needing_a_person(stage.play(3 * HOUR)) == []


def test_afterprevious_asks_for_all_of_the_date_before_and_says_when_that_needs_a_person(stage):
    stage.load(plan("up", job("load"), afterprevious="Y"), "up")
    finish(stage, 1, file="a"), finish(stage, file="b")
    number = finish(stage, date=NEXT)
    assert (stage.result(number)["reason"], needing_a_person(stage)) == (
        "afterprevious: run 1, for 20270104, has not passed",
        [number],
    )
    assert stage.ask("ack", 1).play().result(number)["state"] == "succeeded"


def test_afterprevious_follows_a_run_that_comes_between(stage):
    stage.load(plan("up", job("load"), afterprevious="Y"), "up")
    finish(stage, 1, date="20270101"), finish(stage, date=TODAY), finish(stage, date="20270102")
    assert [stage.result(number)["reason"][:20] for number in (2, 3)] == [
        "afterprevious: run 3",
        "afterprevious: run 1",
    ]


def test_a_run_of_a_file_follows_earlier_runs_of_a_file_and_nothing_else_does(stage):
    stage.script["load"] = [1, 0]
    stage.load(plan("up", job("load"), afterprevious="Y"), "up")
    for file, date in ((True, "20270101"), (True, "20270102"), (False, "20270103"), (True, "20270104")):
        stage.do(StartRun("up", stage.world.plan("up") if file else None, date)).play()
    assert [stage.result(number)["state"] for number in (2, 3, 4)] == ["queued", "succeeded", "succeeded"]


SIDE = {"trial": {"local": True}, "partial": {"part": Part(["load"])}, "file": "file", "whole": {}}


@pytest.mark.parametrize("passed", SIDE)
@pytest.mark.parametrize("failed", SIDE)
def test_a_pass_hides_only_a_failure_whose_work_it_covers(site, failed, passed):
    site.script["load"] = [1, 0]
    for name in (failed, passed):
        site.do(StartRun("up", **({"file": site.world.plan("up")} if name == "file" else SIDE[name]))).play()
    assert in_report(site) == ([] if passed in (failed, "whole") else [1])


@pytest.mark.parametrize("other", [{"rundate": NEXT}, {"variables": {"A": "1"}}, {"part": Part(["load"], True)}])
def test_nor_does_it_hide_that_of_a_partial_run_for_other_work(site, other):
    site.script["load"] = [1, 0]
    site.do(StartRun("up", part=Part(["load"]))).play().do(StartRun("up", **other)).play()
    assert in_report(site) == [1]


def test_only_a_run_that_did_all_the_work_tells_of_its_success(stage_with):
    stage = stage_with('[notify.ops]\nurl = "json://localhost"\non = ["succeeded"]')
    stage.load(job("load"), "up")
    for how in ({"local": True}, {"part": Part(["load"])}, {}):
        stage.do(StartRun("up", **how)).play()
    assert [(notice.event, notice.run) for notice in stage.notices] == [("succeeded", 3)]


def test_a_failure_that_has_been_replaced_is_not_late(stage):
    stage.script["load"] = [1, 0]
    stage.begin(job("load", deadline="02:00")), stage.play(50), stage.trigger()
    assert [notice.event for notice in stage.play().notices] == ["failed", "recovered"]


@pytest.fixture
def overdue(stage):
    """Tonight's due time, at 02:00, waits behind run 1, which takes long."""
    flip = tag("modivarv", "flip", para="varname=N,varvalue=$(duetime('ddhh'))")
    stage.load(plan("up", serial("root", job("load"), flip), {"N": "0"}, schedule="0 2 * * *"), "up")
    stage.script["load"] = [Does(seconds=4 * HOUR), 0]
    stage.trigger("up", "20270101")
    return stage.play(3 * HOUR)


def fires(stage):
    return [(each["result"], each["run"]) for each in stage.report("fires", plan="up")]


@pytest.mark.parametrize(
    "ask",
    [lambda it: it.trigger("up"), lambda it: it.trigger("up", TODAY), lambda it: it.backfill(TODAY, name="up")],
)
def test_a_run_that_is_asked_for_takes_the_place_of_a_due_time_that_waits(overdue, ask):
    ask(overdue)
    overdue.crash()
    assert (len(overdue.play(5 * HOUR).started), fires(overdue)) == (2, [("started", 2)])
    assert (overdue.result(2)["run_class"], overdue.report("variables", plan="up")) == ("scheduled", {"N": "0402"})


@pytest.mark.parametrize(
    "how", [{"variables": {"A": "1"}}, {"local": True}, {"rundate": NEXT}, {"rundate": "20270103"}]
)
def test_a_run_for_other_work_leaves_the_due_time_waiting(overdue, how):
    assert fires(overdue.do(StartRun("up", **how))) == [("waiting", None)]


def test_the_due_time_waits_again_if_that_run_is_cancelled_and_not_if_it_is_resumed(overdue):
    overdue.ask("cancel", overdue.trigger("up"))
    assert fires(overdue) == [("waiting", None)]
    assert (len(overdue.ask("resume", 2).play(5 * HOUR).started), fires(overdue)) == (2, [("started", 2)])


def test_a_resumed_run_that_took_the_due_time_keeps_its_date_from_getting_a_second(overdue):
    overdue.ask("cancel", overdue.trigger("up"))
    overdue.do(Load({"up": overdue.store.plan(overdue.store.entry("up").source)}, schedule=["0 9 * * *"]))
    overdue.ask("resume", 2).play(8 * HOUR)
    assert fires(overdue) == [("started", 2), ("duplicate", None)]


def test_a_run_from_before_the_due_time_is_stored_with_it_when_a_resume_takes_it(stage):
    stage.load(plan("up", job("load"), schedule="0 2 * * *"), "up")
    stage.script["load"] = [Does(seconds=4 * HOUR), 0]
    stage.trigger("up", "20270101")
    stage.ask("cancel", stage.trigger("up")).play(3 * HOUR).ask("resume", 2).crash()
    assert stage.store.run(2).record.duetime == MONDAY + 2 * HOUR


def test_it_takes_a_due_time_that_came_while_no_daemon_ran_and_only_its_own_hour(stage):
    stage.load(plan("up", job("load"), schedule="30 * * * *", catchup="all"), "up")
    stage.crash(3 * HOUR)
    stage.do(StartRun("up", duetime=MONDAY + 1.5 * HOUR)).play(100)
    assert fires(stage) == [("started", 2), ("started", 1), ("started", 3)]


def test_the_list_has_each_due_time_so_far_with_its_state(stage):
    stage.script["load"] = [0, 1, Does(seconds=DAY)]
    stage.now += 1.5 * HOUR
    stage.load(plan("up", job("load"), schedule="0 1-4 * * *"), "up")
    found = stage.play(3 * HOUR).report("partitions", plan="up", first="2026-01-04", last="2026-01-04")
    assert [each["duetime"][11:16] for each in found] == ["01:00", "02:00", "03:00", "04:00"]
    assert {(each["run"], each["state"]) for each in found} == {(None, "missing")}
    assert [each for each in listed(stage) if each[0]] == [(1, "passed"), (2, "failed"), (3, "running")]
    assert listed(stage, first="2099-01-01", last="2099-01-02") == []


@pytest.mark.parametrize(("first", "words"), [("2027-01-06", "no range"), ("2010-01-01", "at most 3,660 days")])
def test_a_list_that_makes_no_sense_is_refused(site, first, words):
    with pytest.raises(Refusal, match=words):
        listed(site, first=first)


def test_the_children_of_an_hourly_plan_are_for_its_hours(stage):
    (
        stage.load(job("load"), "up"),
        stage.load(plan("hourly", tag("flow", "f", progname="up"), schedule="0 1,2 * * *"), "h"),
    )
    assert listed(stage.play(3 * HOUR)) == [(2, "passed"), (4, "passed")]


def test_a_child_whose_parameter_is_corrected_moves_to_that_partition(stage):
    stage.script["load"] = [1, 0]
    stage.load(job("load", "load $(T)"), "up")
    stage.run(plan("plan", tag("flow", "f", progname="up", para="T=$(TABLE)"), {"TABLE": "typo"}))
    stage.do(SetRunVariable(1, "TABLE", "orders")).ask("resume", 1).play()
    found = stage.report("partitions", plan="up", first="2027-01-04")
    assert [(each["parameters"], each["state"]) for each in found] == [({"T": "orders"}, "passed")]


def test_a_run_that_moved_a_business_date_on_is_not_replaced_by_the_next(stage):
    flip = tag("modivarv", "flip", para="varname=day,varvalue=$(addday('$(day)', 'yyyymmdd', 1))")
    stage.load(plan("up", serial("root", flip, job("load")), {"day": "20260101"}), "up")
    finish(stage, 1, date=None), finish(stage, date=None)
    assert (in_report(stage), stage.result(1)["parameters"]) == ([1], {"day": "20260101"})
    assert listed(stage.ask("resume", 1).play()) == [(1, "passed"), (2, "passed")]


def test_a_corrected_value_moves_a_run_to_its_partition(site):
    finish(site, 1, REGION="eu", DEPTH="2")
    site.script["load"] = 0
    site.do(SetRunVariable(1, "REGION", "us")).do(SetRunVariable(1, "DEPTH", None)).do(SetRunVariable(1, "X", "1"))
    found = site.ask("resume", 1).play().report("partitions", plan="up", first="2027-01-04")
    assert [(each["parameters"], each["state"]) for each in found] == [({"REGION": "us"}, "passed")]


@pytest.fixture
def parent(site):
    """Run 1 of top has failed in its grandchild, run 3 of up."""
    site.script["load"] = [1, 0]
    site.load(plan("up", job("load", "load $(R)"), {"R": ""}), "up")
    site.load(tag("flow", "f", progname="up", para="R=$(R)"), "middle")
    site.load(tag("flow", "f", progname="middle", para="R=$(R)"), "top")
    site.trigger("top", TODAY, R="eu")
    return site.play()


def test_a_failed_child_is_waived_with_its_parent(parent):
    assert listed(parent.ask("ack", 1)) == [(3, "waived")]
    assert listed(parent, "middle") == [(2, "waived")]


def test_or_when_the_run_that_replaced_its_parent_has_passed(parent):
    parent.script["load"] = [1, 1, 0]
    parent.do(StartRun("top", variables={"R": "europa"}, replaces=1)).play()
    assert listed(parent) == [(3, "failed"), (6, "failed")]
    parent.do(StartRun("top", variables={"R": "europe"}, replaces=4)).play()
    assert (listed(parent), is_open(parent)) == ([(3, "waived"), (6, "waived"), (9, "passed")], True)


def test_a_parent_takes_up_the_run_that_a_person_started_in_place_of_its_child(parent):
    parent.trigger("up", TODAY, R="eu"), parent.play()
    assert parent.ask("resume", 1).play().result(1)["state"] == "succeeded"
    assert (len(parent.started), listed(parent), parent.result(4)["parent"]) == (2, [(4, "passed")], 2)


@pytest.fixture
def unbegun(stage):
    """Run 1 is tonight's scheduled run, and has begun no job."""
    stage.load(plan("up", job("load"), schedule="0 2 * * *"), "up")
    return pause_all(stage, 4 * HOUR).play(3 * HOUR)


def test_a_run_by_hand_takes_the_place_of_a_scheduled_run_that_has_not_begun(unbegun):
    unbegun.trigger("up"), unbegun.crash(), unbegun.play(2 * HOUR)
    assert (len(unbegun.started), fires(unbegun), unbegun.result(1)["state"]) == (1, [("started", 2)], "cancelled")


def test_the_night_still_runs_once_if_all_who_took_its_place_are_cancelled(unbegun):
    unbegun.trigger("up"), unbegun.trigger("up")
    assert unbegun.result(2)["state"] == "cancelled"
    unbegun.ask("cancel", 3).play(2 * HOUR)
    assert (len(unbegun.started), fires(unbegun), listed(unbegun)[0]) == (1, [("started", 4)], (4, "passed"))


def test_a_run_that_is_replaced_by_name_before_it_has_begun_is_cancelled(site):
    pause_all(site).trigger("up", TODAY, REGION="typo")
    site.do(StartRun("up", variables={"REGION": "eu"}, replaces=1)).play()
    assert (len(site.started), listed(site)) == (1, [(2, "passed")])


@pytest.mark.parametrize(("date", "is_stranded"), [("20270103", True), (NEXT, False)])
def test_an_interval_brings_no_run_for_a_past_date(stage, date, is_stranded):
    stage.load(plan("up", job("load"), schedule="2.hours"), "up"), stage.load(CONSUMER, "down")
    number = stage.trigger("down", date)
    assert needing_a_person(stage.play(50)) == [number] * is_stranded


def test_a_cancelled_run_hands_what_it_replaced_on_to_the_run_that_replaced_it(site):
    finish(site), finish(site, 1, REGION="eu"), pause_all(site).trigger("up", TODAY)
    site.do(StartRun("up", replaces=2)).ask("cancel", 3).play(1)
    assert [site.result(number)["replaced_by"] for number in (1, 2, 3)] == [4, 4, 4]
    assert listed(site.ask("cancel", 4).play(1)) == [(1, "passed"), (2, "failed")]


def test_periods_that_are_not_stored_yet_are_found_on_either_side():
    changes, periods = PartitionChanges(), [Period(TODAY), Period(TODAY, 5.0), Period(TODAY, 7.0), Period(NEXT)]
    for number, period in enumerate(reversed(periods)):
        changes.put(Partition("up", period, {}, number, "queued", False, (), ""), exists=True)
    assert [changes.nearest(None, "up", each, 1) for each in periods] == [*periods[1:], None]
    assert [changes.nearest(None, "up", each, -1) for each in periods] == [None, *periods[:-1]]
    stored = Period(TODAY, 6.0)
    assert [changes.nearest(stored, "up", each, 1) for each in (periods[0], periods[1], Period(TODAY, 4.0))] == [
        *(periods[1], stored, periods[1])
    ]
    assert changes.nearest(periods[0], "up", periods[2], -1) == periods[1]
    assert [each.run for each in changes.applied_to([], "up", Span.of(periods[2]))] == [1]
