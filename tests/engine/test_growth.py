"""The work grows no faster than what is asked for, and no turn does much of it. Calls are counted, not seconds."""

import cProfile
import itertools
from contextlib import closing
from datetime import date, timedelta

import pytest

from tests.engine.stage import Does, Stage, gives
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.engine import Load, StartRun

FEW, MANY = 40, 240
DAY = 86400


def calls_in(work):
    with cProfile.Profile() as profile:
        work()
    return sum(each.callcount for each in profile.getstats() if "/wloadctl/" in getattr(each.code, "co_filename", ""))


@pytest.fixture
def growth(tmp_path):
    """Gives the cost of each of many things beside that of each of a few. What counts lies between a scene's yields."""

    def cost_of_each(scene, count):
        with closing(Stage(tmp_path / str(count))) as stage:
            next(parts := scene(stage, count))
            cost = calls_in(parts.__next__)
            next(parts, None)
        return cost / count

    return lambda scene: cost_of_each(scene, MANY) / cost_of_each(scene, FEW)


@pytest.mark.parametrize(
    "question",
    [
        {"condition": "if($(split) > 0 and getjstate('first') != 0) CTL_DOIT else CTL_IGN"},
        {"command": "echo $(getjresult('first')) $(getjretmsg('first'))"},
        {"command": "echo $(output('first', 'rows')) $(count(outputs('first', 'rows')))"},
    ],
)
def test_copies_that_each_ask_about_another_fan_out_cost_the_same_however_many_they_are(growth, question):
    def scene(stage, count):
        stage.does = lambda attempt: gives("rows=1")
        stage.load(serial("root", job("first", splitcount=count), job("second", splitcount=count, **question)))
        stage.trigger()
        yield
        stage.play()
        yield
        assert len(stage.started) == 2 * count

    assert growth(scene) < 1.1


@pytest.mark.parametrize("order", ["Y", "N"])
def test_the_runs_of_a_backfill_cost_the_same_however_many_they_are(growth, order):
    def scene(stage, count):
        stage.load(plan("plan", job("a"), afterprevious=order))
        yield
        stage.backfill("20260101", f"{date(2026, 1, 1) + timedelta(count - 1):%Y%m%d}").play()
        yield
        assert len(stage.started) == count

    assert growth(scene) < 1.05


def test_what_a_group_answers_follows_a_rerun_in_it_and_in_a_run_that_it_called(stage):
    stage.load(plan("child", job("inner")), "child")
    makers = parallel("makers", job("own"), tag("flow", "call", progname="child"))
    stage.script = {"own": [gives("n=1"), gives("n=2")], "inner": [gives("n=10"), gives("n=20")]}
    stage.script["long"] = Does(seconds=DAY)  # which keeps the run in memory
    reader = job("reader", "echo $(sum(outputs('makers', 'n')))")
    run = stage.begin(parallel("root", job("long"), serial("line", makers, reader)))
    for number, node in ((run, "own"), (run + 1, "inner")):
        stage.play(100).ask("rerun", number, node).play(100).ask("rerun", run, "reader")
    stage.play(100)
    assert [each for each in stage.commands() if "echo" in each] == ["echo 11", "echo 12", "echo 22"]


def nightly(stage, count, **last_job):
    """Plans that are all due at one o'clock."""
    attributes = itertools.chain([{}] * (count - 1), [last_job])
    texts = (
        plan(f"p{n}", serial("root", job(f"a{n}", **each), job("b")), schedule="010000 d 1")
        for n, each in enumerate(attributes)
    )
    return Load({f"p{n}": stage.read(text, f"p{n}") for n, text in enumerate(texts)})


def test_plans_cost_the_same_to_load_and_recover_however_many_they_are(growth):
    def scene(stage, count):
        load = nightly(stage, count)
        yield
        stage.do(load).crash()
        stage.play(1)
        yield
        assert len(stage.report("plans")) == count

    assert growth(scene) < 1.1


def test_of_many_plans_that_are_due_the_first_ends_before_the_last_begins_and_priority_goes_first(stage):
    stage.does = lambda attempt: Does(seconds=0)
    stage.do(nightly(stage, 1000, priority=5)).play(10)
    stage.now += 3590
    runs = {}
    stage.stored = lambda changes: runs.update((each.number, each) for each in changes.runs)
    while not any(each.ended_at for each in runs.values()):
        stage.tick()
    assert len(runs) < 500
    assert stage.started[0] == "a999"


def test_no_turn_goes_through_a_large_group_to_begin_cancel_or_replace_it(tmp_path):
    def busiest_turn(count):
        with closing(Stage(tmp_path / str(count))) as stage:
            stage.load(job("a", splitcount=count))
            costs, turn, apply = [], stage.turn, stage.engine.apply
            stage.turn = lambda: costs.append(calls_in(turn))
            for number in (1, 2):
                costs.append(calls_in(lambda: apply(StartRun("plan"))))
                stage.play(1).ask("cancel", number).play()
            assert [run["replaced_by"] for run in stage.report("runs")] == [None, 2]
            return max(costs)

    assert busiest_turn(5000) < 1.2 * busiest_turn(1500)
