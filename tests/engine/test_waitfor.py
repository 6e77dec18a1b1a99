"""Plans that wait for plans, and repair across them."""

import pytest

from tests.engine.stage import MONDAY, Does, at
from tests.markup import job, plan, serial, tag
from wloadctl.engine import Disable, Part, SendEvent, StartRun, Unload, UnsendEvent
from wloadctl.errors import Refusal
from wloadctl.operations.prediction import predict
from wloadctl.store import upkeep

HOUR, DAY = 3600, 86400
YESTERDAY = "$(addday($(rundate), 'yyyymmdd', -1))"


def producer(stage, name="source", **settings):
    stage.load(plan(name, serial("root", job(f"{name}1"), job(f"{name}2")), **settings), name)


def consumer(stage, name="plan", of="source", settings=(), **attributes):
    root = serial("root", tag("waitfor", "gate", progname=of, **attributes), job(f"{name}1"))
    stage.load(plan(name, root, **dict(settings)), name)


def state(stage, number):
    return stage.play(100).result(number)["state"]


def stale(stage):
    return sorted(run["run"] for run in stage.report("overview")["stale"])


def test_it_is_woken_by_the_producer_and_costs_nothing_until_then(stage):
    producer(stage), consumer(stage)
    waiting = stage.trigger()
    turns = stage.play(1).turns
    assert stage.play(10 * HOUR).turns == turns
    assert "source has no run for 20270104" in stage.why(waiting)
    assert "wloadctl trigger source --date 20270104" in stage.why(waiting)
    stage.trigger("source")
    assert stage.play().starts("plan1") == [10 * HOUR + 21]


def test_it_can_wait_for_one_node(stage):
    stage.script["source2"] = 1
    producer(stage), consumer(stage, of="source/source1")
    stage.trigger(), stage.trigger("source")
    assert stage.play().starts("plan1") == [10]


@pytest.mark.parametrize(("day", "hours"), [("2027-03-28", 23), ("2027-10-31", 25), ("2027-06-01", 24)])
def test_a_day_asks_for_as_many_runs_as_it_has_hours(stage_with, day, hours):
    stage = stage_with('timezone = "Europe/Berlin"', now=at(f"{day}T00:00") - 3 * HOUR + 30)
    producer(stage, schedule="15 * * * *"), consumer(stage)
    number = stage.trigger(date=day.replace("-", ""))
    gate = stage.play(30 * HOUR).result(number).node("gate")
    assert (gate["state"], len(gate["outputs"]["run"])) == ("succeeded", hours)


def test_a_holiday_asks_for_nothing_and_a_disabled_plan_still_owes_its_runs(stage_with):
    stage = stage_with('[calendar.office]\nholidays = ["2027-01-01"]')
    producer(stage, schedule="0 2 * * *", calendar="office"), consumer(stage)
    stage.do(Disable("source"))
    assert state(stage, stage.trigger(date="20270101")) == "succeeded"
    assert state(stage, number := stage.trigger(date="20261231")) == "running"
    assert "is disabled" in stage.why(number)


def test_a_moved_daily_schedule_strands_nothing(stage):
    producer(stage, schedule="0 2 * * *"), consumer(stage)
    stage.play(3 * HOUR), producer(stage, schedule="0 9 * * *")
    assert state(stage, stage.trigger()) == "succeeded"


def test_hours_go_by_the_schedule_that_was_then_in_force(stage):
    producer(stage, schedule="0 1,2 * * *"), consumer(stage)
    stage.play(3 * HOUR), producer(stage, schedule="30 1,2,4 * * *")
    number = stage.trigger()
    assert "it lacks 20270104T04:30" in stage.why(number).replace("-", "")
    assert len(stage.play(2 * HOUR).result(number).node("gate")["outputs"]["run"]) == 3


@pytest.mark.parametrize("how", [{"local": True}, {"ignore_errors": True}, {"part": Part(["source1"])}, "file"])
def test_trials_partial_runs_and_runs_of_a_file_open_nothing(stage, how):
    producer(stage), consumer(stage)
    stage.do(StartRun("source", **({"file": stage.world.plan("source")} if how == "file" else how)))
    assert state(stage, stage.trigger()) == "running"


@pytest.mark.parametrize("is_pruned", [False, True])
def test_the_latest_run_decides_whether_it_is_kept_or_pruned(stage, is_pruned):
    stage.script["source2"] = [0, 0, 1, 0]
    producer(stage), consumer(stage, settings={"maxruns": 2})
    for date in ("20270101", "20270102", "20270102", "20270103"):
        stage.trigger("source", date), stage.play()
    if is_pruned:
        stage.ask("ack", 3, reason="known").prune().crash()
        assert [run["run"] for run in stage.report("runs")] == [4]
    assert state(stage, stage.trigger(date="20270101")) == "succeeded"
    assert state(stage, stage.trigger(date="20270102")) == "running"


@pytest.mark.parametrize(
    ("limit", "ending"), [({"timeout": 50}, "failed"), ({"until": 50, "ignoreerr": "Y"}, "warning")]
)
def test_it_gives_up_like_any_other_wait(stage, limit, ending):
    producer(stage), consumer(stage, **limit)
    assert state(stage, stage.trigger()) == ending


@pytest.mark.parametrize(("target", "words"), [("sorce", "did you mean source"), ("source/nope", "nope")])
def test_an_unknown_plan_or_node_refuses_the_run(stage, target, words):
    producer(stage), consumer(stage, of=target)
    with pytest.raises(Refusal, match=words):
        stage.trigger()
    assert stage.play().started == []


def test_a_producer_that_is_unloaded_opens_nothing_and_can_come_back(stage):
    producer(stage), consumer(stage)
    number = stage.trigger()
    assert state(stage.do(Unload("source")), number) == "running"
    producer(stage), stage.trigger("source")
    assert state(stage, number) == "succeeded"


def test_why_follows_the_wait_down_to_the_root_cause(stage):
    stage.script["source2"] = 1
    producer(stage), consumer(stage, "middle"), consumer(stage, of="middle")
    stage.trigger("source"), stage.trigger("middle"), stage.trigger()
    why = stage.play().why(3)
    assert "middle has run 2" in why
    assert "source2" in why
    assert "wloadctl resume 1" in why


def test_a_waiting_run_yields_its_place_to_one_that_it_needs(stage):
    consumer(stage, of="plan", from_=YESTERDAY, to=YESTERDAY, condition="$(rundate) > 20270101")
    numbers = [stage.trigger(date=date) for date in ("20270103", "20270102", "20270101")]
    stage.crash()
    assert [state(stage, number) for number in numbers] == ["succeeded"] * 3
    assert [process.attempt.run for process in stage.processes.values()] == numbers[::-1]
    stage.ask("rerun", numbers[2], "plan1", downstream=True, across_plans=True).play()
    assert [process.attempt.run for process in stage.processes.values()][3:] == numbers[::-1]


def test_the_graph_has_each_kind_of_link_and_a_cycle_but_not_a_link_to_earlier_dates(stage):
    stage.load(plan("a", serial("root", tag("sendevent", "tell", progname="done"))), "a")
    stage.load(
        plan("b", serial("root", tag("recvevent", "hear", progname="done"), tag("flow", "f", progname="a"))), "b"
    )
    consumer(stage, "c", of="b"), consumer(stage, "d", of="d", from_=YESTERDAY, to=YESTERDAY)
    graph = stage.report("graph")
    links = {(link["from"], link["to"], link["kind"]) for link in graph["links"]}
    assert links == {("a", "b", "event"), ("a", "b", "flow"), ("b", "c", "waitfor"), ("d", "d", "waitfor")}
    assert graph["notes"] == []
    consumer(stage, "b", of="c")
    assert ["b needs c needs b" in note for note in stage.report("graph")["notes"]] == [True]


def test_an_event_can_be_taken_back(stage):
    stage.load(serial("root", tag("recvevent", "hear", progname="done")))
    stage.do(SendEvent("done", "20270104"))
    assert [each["event"] for each in stage.report("events")] == ["done"]
    stage.do(UnsendEvent("done", "20270104"))
    assert (stage.report("events"), state(stage, stage.trigger())) == ([], "running")


def test_a_forecast_and_the_early_alert_see_through_it(stage, monkeypatch):
    monkeypatch.setattr("time.time", lambda: stage.now)
    stage.script["source1"] = Does(seconds=2 * HOUR)
    producer(stage, schedule="0 1 * * *"), consumer(stage, settings={"schedule": "30 0 * * *"}, deadline="02:00")
    stage.play(DAY)
    runs = {run["plan"]: run for run in stage.report("forecast")["runs"]}
    assert at(runs["plan"]["ended_at"]) == MONDAY + DAY + 3 * HOUR + 20
    stage.play(HOUR / 2 + 1)
    assert [(number, each.node.name) for number, each in predict(stage.context).overruns] == [(3, "gate")]


@pytest.fixture
def chain(stage):
    """Runs 1 and 2 of source feed 3 and 4 of middle, which both feed 5 of plan."""
    producer(stage), consumer(stage, "middle"), consumer(stage, of="middle", from_="20270101")
    for name in ("source", "middle"):
        stage.trigger(name, "20270101"), stage.trigger(name, "20270102")
    stage.trigger(date="20270102")
    stage.play().processes.clear()
    return stage


def test_what_was_built_on_work_that_runs_again_is_stale_until_it_is_rerun_or_acknowledged(chain):
    assert stale(chain.ask("rerun", 1, "source2").play().prune()) == [3, 5]
    assert stale(chain.ask("rerun", 3, "middle1").play()) == [5]
    assert stale(chain.ask("ack", 5, reason="too small to matter")) == []


def test_a_new_run_for_the_date_makes_stale_what_the_old_one_fed(chain):
    chain.trigger("source", "20270102")
    assert stale(chain.play()) == [4, 5]


def test_a_repair_across_plans_reruns_each_once_and_in_order_through_a_crash(chain):
    chain.ask("rerun", 1, "source1", downstream=True, across_plans=True).crash(5)
    ran = [(process.attempt.run, process.attempt.node) for process in chain.play().processes.values()]
    assert ran == [(1, "source1"), (1, "source2"), (3, "middle1"), (5, "plan1")]
    assert stale(chain) == []


def test_a_repair_across_plans_stops_where_the_work_fails_and_goes_on_when_it_is_mended(chain):
    chain.script["middle1"] = 1
    chain.ask("rerun", 1, "source2", downstream=True, across_plans=True).play()
    assert [chain.result(number)["state"] for number in (3, 5)] == ["failed", "running"]
    chain.script["middle1"] = 0
    assert state(chain.ask("resume", 3), 5) == "succeeded"


def test_a_repair_across_plans_refuses_when_a_consumer_has_been_pruned(chain):
    with chain.writer.transaction() as connection:
        upkeep.delete_runs(connection, [chain.store.run(3).record])
    chain.crash()
    with pytest.raises(Refusal, match="run 3 of middle was built on this, and has been pruned"):
        chain.ask("rerun", 1, "source2", downstream=True, across_plans=True)


def test_the_advice_on_a_pruned_hourly_consumer_names_its_hour(stage):
    producer(stage), consumer(stage, settings={"schedule": "0 * * * *"})
    number = stage.trigger("source")
    stage.do(StartRun("plan", duetime=MONDAY + 5 * HOUR)).play(100)
    with stage.writer.transaction() as connection:
        upkeep.delete_runs(connection, [stage.store.run(stage.answer.number).record])
    stage.crash()
    with pytest.raises(Refusal, match="trigger plan --date 2027-01-04T05:00"):
        stage.ask("rerun", number, "source1", across_plans=True)


@pytest.fixture
def replaced(stage):
    """Run 1 of source has failed, run 2 has replaced it, and run 3 of plan was built on that."""
    stage.script["source2"] = [1, 0]
    producer(stage), consumer(stage)
    for name in ("source", "source", "plan"):
        stage.trigger(name), stage.play()
    return stage


def test_a_replaced_run_that_is_resumed_makes_stale_what_its_replacement_fed(replaced):
    assert stale(replaced.ask("resume", 1, force=True).play()) == [3]


def test_a_replaced_run_that_does_no_more_work_makes_nothing_stale(replaced):
    assert stale(replaced.ask("hold", 1, "source2").ask("resume", 1, force=True).play().ask("cancel", 1).play()) == []


def test_a_repair_across_plans_refuses_a_run_that_nothing_would_wait_for(replaced):
    with pytest.raises(Refusal, match="run 2 has replaced run 1"):
        replaced.ask("rerun", 1, "source1", downstream=True, across_plans=True)


def test_what_is_built_while_a_partial_run_works_is_stale(stage):
    producer(stage), consumer(stage)
    stage.trigger("source"), stage.play()
    stage.do(StartRun("source", part=Part(["source1"]))).play(1)
    number = stage.trigger()
    assert stale(stage.play()) == [number]


def test_what_is_built_on_a_parent_while_its_child_runs_again_is_stale(stage):
    producer(stage, "child"), stage.load(plan("source", tag("flow", "call", progname="child")), "source")
    consumer(stage), stage.trigger("source")
    stage.play().ask("rerun", 2, "child1").play(1)
    number = stage.trigger()
    assert stale(stage.play()) == [number]


def test_a_node_that_the_latest_plan_adds_makes_stale_what_was_built_on_its_group(stage):
    stage.script["last"] = [1, 0]
    stage.load(serial("root", serial("load", job("a")), job("last")), "source")
    consumer(stage, of="source/load"), stage.trigger("source"), stage.trigger()
    stage.play().load(serial("root", serial("load", job("a"), job("b")), job("last")), "source")
    assert stale(stage.ask("resume", 1, latest=stage.world.plan("source")).play()) == [2]


@pytest.mark.parametrize("pause", [0, 100])
def test_a_node_of_a_loop_that_failed_opens_nothing(stage, pause):
    stage.script["b"] = [1, 0]
    stage.load(serial("loop", job("a"), job("b"), cyclecount=2), "source")
    consumer(stage, of="source/a"), stage.trigger("source")
    stage.play(pause).trigger()
    assert stage.play().started == ["a", "b"]
    assert "wloadctl resume 1" in stage.why(2)
    assert stage.ask("resume", 1).play().started[2:] == ["b", "a", "b", "plan1"]


def test_why_mends_the_earliest_stale_run_first(chain):
    words = chain.ask("rerun", 1, "source2").play().why(5)
    assert "wloadctl rerun 3 gate --downstream" in words
    assert "rerun 5" not in words


def test_why_offers_no_repair_of_a_failure_that_has_been_replaced(replaced):
    words = replaced.why(1)
    assert "run 2 has replaced run 1" in words
    assert "wloadctl resume" not in words


def test_a_child_that_fails_in_a_rerun_keeps_its_parent_in_the_report_until_it_is_mended(stage):
    stage.script["child1"] = [0, 1, 0]
    producer(stage, "child"), stage.run(tag("flow", "call", progname="child"))
    assert stale(stage.ask("rerun", 2, "child1").play()) == [1]
    assert "wloadctl resume 2" in stage.why(1)
    assert stale(stage.ask("resume", 2).play()) == []


@pytest.mark.parametrize("across_plans", [True, False])
def test_a_loop_over_dates_is_rebuilt_for_each_of_them(stage, across_plans):
    producer(stage), stage.trigger("source", "20270101"), stage.trigger("source", "20270102")
    gate = tag("waitfor", "gate", progname="source", from_="2027010$(cycle)", to="2027010$(cycle)")
    stage.run(serial("loop", gate, job("sum", "sum $(cycle)"), cyclecount=2))
    stage.ask("rerun", 1, "source2", across_plans=across_plans).play()
    if not across_plans:
        stage.ask("rerun", 3, "gate", downstream=True).play()
    assert (stage.commands()[7:], stale(stage)) == (["sum 1", "sum 2"], [])


def test_a_node_of_a_loop_that_failed_opens_nothing_once_it_is_pruned(stage):
    stage.script["b"] = [1, 0]
    stage.load(serial("loop", job("a"), job("b"), cyclecount=2), "source")
    consumer(stage, of="source/a")
    for date in ("20270101", "20270102"):
        stage.trigger("source", date), stage.play()
    stage.ask("ack", 1, reason="known").prune().crash()
    assert [run["run"] for run in stage.report("runs")] == [2]
    assert state(stage, stage.trigger(date="20270101")) == "running"
