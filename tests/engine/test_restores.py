"""What was due or under way since a backup waits for a person."""

import pytest

from tests.engine.stage import Does
from tests.markup import job, plan, serial
from wloadctl.engine import SettleHeld, Unload
from wloadctl.engine.triggers import restores
from wloadctl.errors import Refusal

HOUR, DAY = 3600, 86400


def results(stage):
    return [each["result"] for each in stage.report("fires", plan="plan")]


def dates(stage):
    return [command.split()[1] for command in stage.commands()]


def restored(stage, schedule="0 2 * * *", **settings):
    stage.load(plan("plan", job("post", "post $(rundate)"), schedule=schedule, **settings))
    return stage.restore(3 * DAY)


@pytest.mark.parametrize("catchup", ["all", "latest", "none"])
def test_due_times_are_held_whatever_catchup_says_and_all_run_when_a_person_says_so(stage, catchup):
    restored(stage, catchup=catchup).play(3 * HOUR).prune().crash()
    assert (dates(stage), [each["count"] for each in stage.report("overview")["held"]]) == (["20270107"], [3])
    assert len(stage.do(SettleHeld("plan", drop=False)).answer) == 3
    assert (dates(stage.play(HOUR))[1:], stage.notices) == (["20270104", "20270105", "20270106"], [])


def test_one_can_be_run_by_hand_and_the_rest_dropped(stage):
    restored(stage).trigger(date="20270106")
    stage.do(SettleHeld(None, drop=True)).play(HOUR)
    assert (dates(stage), results(stage)) == (["20270106"], ["dropped", "dropped", "started"])
    with pytest.raises(Refusal, match="plan has no held due times"):
        stage.do(SettleHeld("plan", drop=True))


@pytest.mark.parametrize(("drop", "expected"), [(True, ["07"]), (False, ["04", "05", "06", "07"])])
def test_afterprevious_does_not_pass_over_them(stage, drop, expected):
    restored(stage, afterprevious="Y").play(3 * HOUR)
    assert (dates(stage), [run["needs_person"] for run in stage.report("overview")["queued"]]) == ([], [True])
    assert [each[-2:] for each in dates(stage.do(SettleHeld(None, drop)).play(HOUR))] == expected


def test_an_interval_goes_on_after_its_due_time_is_dropped(stage):
    stage.load(plan("plan", job("post", "post $(rundate)"), schedule="2.days"))
    stage.play(HOUR).restore(3 * DAY).play(DAY).do(SettleHeld(None, drop=True))
    assert dates(stage.play(2.5 * DAY)) == ["20270104", "20270110"]


def test_a_run_that_was_under_way_is_paused_and_a_due_time_that_waited_is_held(stage):
    stage.script["a"] = Does(seconds=5 * HOUR)
    stage.load(plan("plan", serial("root", job("a"), job("b")), schedule="0 2 * * *")), stage.trigger(date="20270101")
    stage.play(3 * HOUR).restore(5 * HOUR).play(HOUR)
    assert (stage.started, stage.result(1)["state"], results(stage)) == (["a"], "paused", ["held"])
    assert results_after_unloading(stage) == ["disabled"]


def results_after_unloading(stage):
    stage.do(Unload("plan")).load(job("a"))
    return results(stage)


def test_past_the_limit_they_are_recorded_as_missed(stage, monkeypatch):
    monkeypatch.setattr(restores, "MOST_HELD", 100)
    found = results(restored(stage, "1,21,41 * * * *").play(30))
    assert (found, stage.started) == (["held"] * 100 + ["missed"] * 116, [])


def test_a_release_lets_a_run_past_them(stage):
    assert dates(restored(stage, afterprevious="Y").play(3 * HOUR).ask("release", 1).play(60)) == ["20270107"]
