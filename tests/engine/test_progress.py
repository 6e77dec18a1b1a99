"""How far each plan's work is on each date, as the monitor's page of dates has it."""

from tests.engine.stage import MONDAY, Does
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.contract.actions import Verb
from wloadctl.engine import BeginMaintenance, Disable, Enable, EndMaintenance, Maintenance, Unload

HOUR, DAY = 3600, 86400


def progress(stage, monkeypatch, name="plan", **asked):
    monkeypatch.setattr("time.time", lambda: stage.now)
    rows = stage.report("estate", **asked)["rows"]
    [days] = [row["days"] for row in rows if row["plan"] == name]
    return [each and [(str(state), count) for state, count in each["stretches"]] for each in days]


def test_a_date_with_no_run_is_missing_to_come_disabled_or_not_due(stage, monkeypatch):
    stage.load(plan("plan", job("a"), schedule="0 2 * * 1-5", catchup="none"))
    stage.play(DAY).crash(DAY)
    stage.play(60).do(Disable("plan", None, None)).play(DAY).do(Enable("plan", None)).play(60)
    found = progress(stage, monkeypatch, last="20270109", days=9)
    states = [each and each[0][0] for each in found]
    assert states == [None, None, None, "passed", "missing", "disabled", "pending", "pending", None]
    assert stage.report("estate", last="20270109")["chosen"]["rundate"] == "20270105"
    [cause] = stage.report("date", plan="plan", date="20270105")["causes"]
    assert "is missed" in cause["chain"][0] and cause["commands"] == ["wloadctl trigger plan --date 20270105"]


def test_a_run_between_the_hours_does_not_hide_an_hour_that_is_missing(stage, monkeypatch):
    stage.load(plan("plan", job("a"), schedule="0 6,12,18 * * *", catchup="none"))
    stage.play(7 * HOUR).crash(6 * HOUR)
    stage.play(60).trigger()
    stage.play(6 * HOUR)
    assert progress(stage, monkeypatch, days=1) == [[("passed", 1), ("missing", 1), ("passed", 2)]]


def test_a_due_time_in_line_waits_and_a_held_run_is_blocked(stage, monkeypatch):
    stage.script["a"] = Does(seconds=2 * DAY)
    stage.load(plan("plan", serial("root", job("a"), job("b", autorun="N")), schedule="0 2 * * *"))
    stage.play(DAY + 3 * HOUR)
    assert progress(stage, monkeypatch, days=2) == [[("running", 1)], [("waiting", 1)]]
    stage.play(DAY)
    assert progress(stage, monkeypatch, days=3) == [[("blocked", 1)], [("waiting", 1)], [("waiting", 1)]]
    [cause] = stage.report("date", plan="plan", date="20270105")["causes"]
    assert cause["commands"] == ["wloadctl release 1 b"]


def test_a_pruned_date_keeps_its_state_and_a_mark_of_failure_outlasts_a_crash(stage, monkeypatch):
    stage.begin(serial("root", job("a"), job("b")), a=[1, 0])
    stage.play().crash()
    assert not stage.result()["recovered"]
    stage.ask(Verb.RESUME, 1).play()
    assert [each["name"] for each in stage.result()["nodes"] if each["recovered"]] == ["root", "a"]
    assert progress(stage, monkeypatch, days=1) == [[("recovered", 1)]]
    stage.trigger(date="20270105")
    stage.play().prune()
    assert stage.store.run(1) is None and progress(stage, monkeypatch, days=1) == [[("passed", 1)]]


def test_the_plans_follow_their_links_through_a_cycle_and_all_count_on_any_page(stage, monkeypatch):
    for name, source in (("a", "d"), ("b", "a"), ("c", None), ("d", None), ("x", "y"), ("y", "x"), ("w", "y")):
        gates = [tag("waitfor", "gate", progname=source)] if source else []
        stage.load(plan(name, serial("root", *gates, job("work")), schedule="0 2 * * *"), name)
    monkeypatch.setattr("time.time", lambda: stage.now)
    assert [row["plan"] for row in stage.report("estate")["rows"]] == ["c", "d", "a", "b", "y", "w", "x"]
    found = stage.report("estate", offset=2, limit=1)
    assert ([row["plan"] for row in found["rows"]], found["chosen"]["counts"]) == (["a"], {"pending": 7})


def test_maintenance_of_a_queue_keeps_the_due_times_of_a_plan_that_waits_for_its_event(stage_with):
    stage = stage_with("[queue.db]\nslots = 2")
    sender = serial("root", job("make", queue="db"), tag("sendevent", "tell", progname="made"))
    stage.load(plan("sender", sender, schedule="10 0 * * *"), "sender")
    stage.load(
        plan("plan", serial("root", tag("recvevent", "hear", progname="made"), job("use")), schedule="30 * * * *")
    )
    stage.do(BeginMaintenance(Maintenance("db", "a vacuum", "ann", MONDAY, None))).play(4 * HOUR).crash()
    stage.do(EndMaintenance("db")).play(600)
    assert [each["result"] for each in stage.report("fires", plan="plan")] == ["started"] * 4


def test_a_failure_shows_while_its_run_goes_on_and_after_its_plan_is_unloaded(stage, monkeypatch):
    stage.begin(parallel("root", job("bad"), job("slow")), bad=1, slow=Does(seconds=600))
    assert progress(stage.play(60), monkeypatch, days=1) == [[("blocked", 1)]]
    stage.play().do(Unload("plan"))
    assert progress(stage, monkeypatch, days=1) == [[("failed", 1)]]
    assert stage.report("date", plan="plan", date="20270104")["causes"]
    assert stage.report("estate", last="20270103")["rows"] == []
