"""What a waitfor is owed."""

from types import SimpleNamespace

import pytest

from tests.engine.stage import Does, at
from tests.markup import job, plan, serial, tag
from wloadctl.engine import Disable, StartRun
from wloadctl.engine.results import requirements
from wloadctl.errors import Refusal
from wloadctl.operations import simulations

HOUR, DAY = 3600, 86400
HOURLY = {"schedule": "0 * * * *"}
AFTER_MIDNIGHT = {"schedule": "15 0 * * *", "dateoffset": -1}


def load(stage, producer, consumer=(), of="up", **gate):
    stage.now += 61
    stage.load(plan("up", job("load"), maxruns=99, **producer), "up")
    stage.load(
        plan("down", serial("root", tag("waitfor", "gate", progname=of, **gate), job("use")), **dict(consumer)), "down"
    )
    stage.do(Disable("up")).do(Disable("down"))


def start(stage, name, when):
    return stage.do(StartRun(name, **({"duetime": at(when)} if "T" in when else {"rundate": when}))).answer.number


def owed(stage, when):
    """Runs whatever `why` says is lacking, and gives the dates or due times of that, with how the gate then ends."""
    number, found = start(stage, "down", when), []
    while (gate := stage.play(30).result(number).node("gate"))["state"] == "waiting":
        found.append(stage.report("why", run=str(number))["causes"][0]["actions"][0]["date"])
        start(stage, "up", found[-1] + "+00:00" * (len(found[-1]) == 16))
    return [each.removeprefix("2026-").removeprefix("2026") for each in found], gate["state"]


SIX_HOURS = {"schedule": "0 */6 * * *"}
OFFICE = {"schedule": "0 10,17 * * mon-fri"}
CASES = {
    "the next is at midnight": (
        SIX_HOURS,
        {"schedule": "0 20 * * *"},
        {},
        "20260302",
        ["03-02T00:00", "03-02T06:00", "03-02T12:00", "03-02T18:00", "03-03T00:00"],
    ),
    "the next is later than the consumer, at the day's pace": (
        {"schedule": "20 */8 * * *"},
        AFTER_MIDNIGHT,
        {},
        "20260302",
        ["03-02T00:20", "03-02T08:20", "03-02T16:20", "03-03T00:20"],
    ),
    "the consumer is due before its day is over": (
        {"schedule": "20 */8 * * *"},
        {"schedule": "0 17 * * *"},
        {},
        "20260302",
        ["03-02T00:20", "03-02T08:20", "03-02T16:20"],
    ),
    "the next is after a night's rest": (OFFICE, AFTER_MIDNIGHT, {}, "20260302", ["03-02T10:00", "03-02T17:00"]),
    "the next is as late as the consumer": (
        OFFICE,
        {"schedule": "0 10 * * *", "dateoffset": -1},
        {},
        "20260302",
        ["03-02T10:00", "03-02T17:00", "03-03T10:00"],
    ),
    "the next is before the trigger": (OFFICE, {}, {}, "20260306", ["03-06T10:00", "03-06T17:00", "03-09T10:00"]),
    "the consumer's zone": (
        SIX_HOURS,
        {"schedule": "0 3 * * *", "dateoffset": -1, "timezone": "America/New_York"},
        {},
        "20260302",
        ["03-02T06:00", "03-02T12:00", "03-02T18:00", "03-03T00:00", "03-03T06:00"],
    ),
    "the producer's offset": (
        {"schedule": "0 1,3 * * *", "dateoffset": -1},
        {"schedule": "0 4 * * *", "dateoffset": -1},
        {},
        "20260302",
        ["03-03T01:00", "03-03T03:00"],
    ),
    "a window": (HOURLY, {"schedule": "0 */2 * * *"}, {}, "2026-03-02T00:00", ["03-01T23:00", "03-02T00:00"]),
    "a window, of a daily producer": ({"schedule": "0 2 * * *"}, HOURLY, {}, "2026-03-02T00:00", ["0302"]),
    "a window from an earlier time": (
        HOURLY,
        HOURLY,
        {"from_": "2026-03-02T07:30"},
        "2026-03-02T09:00",
        ["03-02T08:00", "03-02T09:00"],
    ),
    "times, ends included": (
        HOURLY,
        {},
        {"from_": "2026-03-02T07:00", "to": "2026-03-02T08:00"},
        "20260302",
        ["03-02T07:00", "03-02T08:00"],
    ),
    "a time inside a window": (
        HOURLY,
        {},
        {"from_": "2026-03-02T07:10", "to": "2026-03-02T07:20"},
        "20260302",
        ["03-02T08:00"],
    ),
    "times, of a daily producer": (
        {"schedule": "0 2 * * *"},
        {},
        {"from_": "2026-03-01T07:00", "to": "2026-03-03T00:00"},
        "20260302",
        ["0301", "0302"],
    ),
    "a day that dueif rules out": (
        OFFICE | {"dueif": "$(rundate) != 20260303"},
        {},
        {},
        "20260302",
        ["03-02T10:00", "03-02T17:00", "03-04T10:00"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_owed(stage, case):
    producer, consumer, gate, when, expected = CASES[case]
    load(stage, producer, consumer, **gate)
    assert owed(stage, when) == (expected, "succeeded")


def test_a_clock_change_in_the_window_that_closes_a_day_is_no_rest(stage):
    berlin = {"timezone": "Europe/Berlin"}
    load(stage, {"schedule": "0 3,11,19 * * *"} | berlin, AFTER_MIDNIGHT | berlin)
    for hour in ("03", "11", "19"):
        start(stage, "up", f"2025-10-25T{hour}:00+02:00")
    number = start(stage, "down", "20251025")
    assert stage.play(50).result(number).node("gate")["state"] == "waiting"
    start(stage, "up", "2025-10-26T03:00+01:00")
    assert stage.play(50).result(number)["state"] == "succeeded"


@pytest.mark.parametrize("command", ["load $(prevduetime('hh'))", "load $WLOADCTL_PREVDUETIME"])
def test_a_consumer_within_its_day_waits_for_the_last_window_of_a_producer_that_loads_windows(stage, command):
    load(stage, {"schedule": "20 */8 * * *"}, {"schedule": "0 17 * * *"})
    stage.load(plan("up", job("load", command), schedule="20 */8 * * *"), "up")
    assert owed(stage, "20260302") == (["03-02T00:20", "03-02T08:20", "03-02T16:20", "03-03T00:20"], "succeeded")


def test_a_child_is_owed_what_its_caller_would_be(stage):
    load(stage, OFFICE)
    stage.load(plan("top", tag("flow", "f", progname="down"), schedule="5 17 * * *"), "top")
    for when in ("2026-03-02T10:00", "2026-03-02T17:00"):
        start(stage, "up", when)
    number = start(stage, "top", "20260302")
    assert stage.play(50).result(number)["state"] == "succeeded"


def test_the_hour_after_midnight_makes_the_day_that_it_closes_stale(stage):
    load(stage, SIX_HOURS, AFTER_MIDNIGHT)
    owed(stage, "20260302")
    assert [run["run"] for run in stage.ask("rerun", 6, "load").play(50).report("overview")["stale"]] == [1]


@pytest.mark.parametrize(
    ("producer", "gate", "state"),
    [
        ({"schedule": "0 2 1 * *"}, {}, "warning"),
        ({"schedule": "0 2,3 1 * *"}, {}, "warning"),
        ({"schedule": "0 2 1 * *"}, {"allowempty": "Y"}, "succeeded"),
        ({"schedule": "0 2 * * *", "dueif": "$(rundate) < 20260101"}, {}, "succeeded"),
        ({"schedule": "0 2,3 * * *", "dueif": "$(rundate) < 20260101"}, {}, "succeeded"),
        ({"dueif": "$(rundate) < 20260101"}, {}, "succeeded"),
    ],
)
def test_a_range_that_owes_nothing_warns_unless_a_calendar_or_the_plan_says_so(stage, producer, gate, state):
    load(stage, producer, AFTER_MIDNIGHT, **gate)
    assert owed(stage, "20260302") == ([], state)
    assert [notice.text for notice in stage.notices] == [
        "up is never due for 20260302; if that is meant, set allowempty"
    ] * (state == "warning")


def run_up(stage, root, *repairs, disabled=None):
    stage.load(root, "up")
    stage.load(serial("root", tag("waitfor", "gate", progname="up/x"), job("use")), "down")
    if disabled:
        stage.do(Disable("up", disabled))
    stage.trigger("up", "20270101")
    for verb, node in repairs:
        stage.play().ask(verb, 1, node)
    return stage.play()


TIDY = job("x", runif="always")
NODES = {
    "it succeeded": (serial("root", job("x"), job("bad")), [], None, "succeeded"),
    "its condition skipped it": (
        serial("root", job("x", condition="1 == 2"), job("bad", ignoreerr="Y")),
        [],
        None,
        "succeeded",
    ),
    "it warned": (job("x", successv=9, ignoreerr="Y"), [], None, "warning"),
    "it was forced": (job("x", successv=9, errorv=0), [("pass", "x")], None, "warning"),
    "it was disabled": (serial("root", job("x")), [], "x", "warning"),
    "its group was disabled": (serial("root", serial("g", job("x"))), [], "g", "warning"),
    "it was skipped": (serial("root", job("x", autorun="N")), [("skip", "x")], None, "warning"),
    "its group gave up": (
        serial("root", job("x"), condition="if(1 == 2) CTL_DOIT else CTL_WAIT", until=5, ignoreerr="Y"),
        [],
        None,
        "warning",
    ),
    "it ran after a failure": (serial("root", job("bad"), TIDY), [], None, "waiting"),
    "its group did": (serial("root", job("bad"), serial("g", job("x"), runif="any-failed")), [], None, "waiting"),
    "that failure was caught": (
        tag("try", "t", serial("g", job("bad"), TIDY), tag("catch", None, job("c"))),
        [],
        None,
        "warning",
    ),
    "it ran after a success": (serial("root", job("a"), TIDY), [], None, "succeeded"),
    "it cleaned up after a failure": (tag("try", "t", job("bad"), tag("finally", None, job("x"))), [], None, "waiting"),
}


@pytest.mark.parametrize("kept", ["in memory", "in the store", "pruned"])
@pytest.mark.parametrize("case", NODES)
def test_a_node_opens_a_gate_only_as_well_as_it_passed(stage, case, kept):
    root, repairs, disabled, state = NODES[case]
    stage.script = {"bad": 1, "x": 1 if "successv" in root else 0}
    run_up(stage, root, *repairs, disabled=disabled)
    if kept == "pruned":
        if stage.result(1)["state"] == "failed":
            stage.ask("ack", 1)
        later = stage.trigger("up", "20270102")
        if stage.result(later)["state"] == "running":
            stage.ask("cancel", later)
        stage.play().prune().crash()
        assert not stage.store.run(1)
    if kept == "in memory":
        stage.world.find(1)
    number = stage.trigger("down", "20270101")
    assert stage.play().result(number).node("gate")["state"] == state
    assert ("wloadctl resume 1" in stage.why(number)) == (state == "waiting" and kept != "pruned")


@pytest.mark.parametrize(
    ("producer", "gate", "words"),
    [
        ({"schedule": "* * * * *"}, {"from_": "20260101", "to": "20260301"}, "more than 50,000 due times"),
        ({}, {"from_": "20100101"}, "at most 3,660 days"),
        ({}, {"from_": "20270105"}, "no range"),
        (HOURLY, {"from_": "2027-01-04T09:00", "to": "2027-01-04T08:00"}, "no range"),
    ],
)
def test_a_range_that_cannot_be_is_refused_at_once(stage, producer, gate, words):
    load(stage, producer, **gate)
    with pytest.raises(Refusal, match=words):
        stage.trigger("down")


def test_one_that_only_its_run_can_work_out_fails_its_node_and_breaks_no_report(stage):
    load(stage, {"schedule": "* * * * *"}, from_="$(addday($(rundate), 'yyyymmdd', -60))")
    assert "more than 50,000 due times" in stage.play(1).why(stage.trigger("down"))
    assert stage.result(1)["state"] == "failed"


def test_why_and_the_forecast_go_to_the_root_of_a_chain_of_two_hundred_waits(stage, monkeypatch):
    monkeypatch.setattr(simulations, "time", SimpleNamespace(time=lambda: stage.now))
    stage.script["load"] = Does(1)
    stage.begin(job("load"), "p0")
    for number in range(1, 201):
        stage.begin(tag("waitfor", "gate", progname=f"p{number - 1}"), f"p{number}")
    (cause,) = stage.play().report("why", run="201")["causes"]
    assert (cause["chain"][-1], cause["commands"][1]) == (
        "load in run 1 has failed: exit 1 on attempt 1 of 1",
        "wloadctl resume 1",
    )
    assert "that leads through 195 more runs" in cause["chain"] and len(cause["chain"]) < 20
    assert all("load in run 1" in run["never_ends"][0] for run in stage.report("forecast")["runs"])


def test_the_limits_are_exact(stage, monkeypatch):
    monkeypatch.setattr(requirements, "MOST_DUE_TIMES", 25)
    monkeypatch.setattr(requirements, "MOST_DAYS", 1)
    load(stage, HOURLY, from_="$(FROM)", to="$(TO)")
    for first, last in (("20260302", "20260302"), ("2026-03-02T09:00", "2026-03-02T09:00")):
        assert stage.result(stage.trigger("down", FROM=first, TO=last))["state"] in ("running", "queued")
    for first, last, words in (
        ("20260302", "20260303", "at most 1 days"),
        ("2026-03-02T09:00", "2026-03-02T08:00", "^.*its <to> is before its <from>, which is no range; set both$"),
    ):
        with pytest.raises(Refusal, match=words):
            stage.trigger("down", FROM=first, TO=last)
    monkeypatch.setattr(requirements, "MOST_DUE_TIMES", 24)
    with pytest.raises(Refusal, match="up has more than 24 due times"):
        stage.trigger("down", FROM="20260302", TO="20260302")


def test_a_date_on_which_a_daily_schedule_became_hourly_owes_both_in_order(stage):
    stage.load(plan("up", job("load"), schedule="0 1 * * *"), "up")
    stage.play(2 * HOUR).load(plan("up", job("load"), schedule="0 3,4 * * *"), "up")
    stage.begin(tag("waitfor", "gate", progname="up"), "down")
    assert stage.play(3 * HOUR).result(2).node("gate")["outputs"] == {"run": ["1", "3", "4"]}
