"""A folder of plans, rehearsed over some days."""

from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

import wloadctl
from tests.engine.stage import MONDAY, Does, Stage
from tests.markup import job, plan, serial, tag
from wloadctl.engine import Disable, EstateSimulation
from wloadctl.errors import NotFound

ESTATE = Path(__file__).parents[2] / "plans/estate"
RAW = plan("raw", job("load"), schedule="0 1 * * *")


def mart(*nodes, schedule="0 2 * * *", **settings):
    nodes = nodes or [tag("waitfor", "gate", progname="raw")]
    return plan("mart", serial("all", *nodes, job("build", deadline="4h")), schedule=schedule, **settings)


@pytest.fixture
def rehearse(write):
    def rehearse(plans, first="2027-01-04", last="2027-01-06", **script):
        write("plans", **plans)
        return wloadctl.simulate("plans", first=first, last=last, **{"config": "site.toml"} | script)

    return rehearse


def ends(estate, name):
    return [each.ended_at and f"{each.ended_at:%d %H:%M}" for each in estate.runs_of(name)]


def test_a_month_of_the_example_has_every_run(write):
    month = wloadctl.simulate(
        ESTATE, first=date(2027, 1, 2), last=date(2027, 2, 1), files={"inbox/north.csv": "06:00"}, config="site.toml"
    )
    counts = [len(month.runs_of(f"sales_{name}")) for name in ("files", "hourly", "daily", "monthly")]
    assert month.passed and counts == [31, 744, 31, 1] and len(month.runs) == 807
    [closed] = month.runs_of("sales_monthly", date(2027, 1, 31))
    assert closed.node("days").outputs["run"] == [str(each.run) for each in month.runs_of("sales_daily")]
    assert month.runs_of("sales_files")[0].parameters == {"file": str(ESTATE / "inbox/north.csv")}
    assert month.assumed == [
        "in sales_daily, what sales_hourly was due for before the rehearsal began is assumed to have passed"
    ]
    assert [each.assumed != [] for each in month.runs_of("sales_daily")] == [True] + [False] * 30


def test_calendars_and_queues_hold(rehearse, tmp_path):
    config = 'timezone = "UTC"\n[queue.default]\nslots = 1\n[calendar.office]\nholidays = ["2027-01-05"]'
    (tmp_path / "site.toml").write_text(config)
    plans = {"raw": RAW, "other": plan("other", job("work"), schedule="10 1 * * *", calendar="office")}
    estate = rehearse(plans, durations={"load": "1h"})
    assert estate.passed and ends(estate, "other") == ["04 02:01", "06 02:01"]
    assert [vars(each) for each in estate.not_run] == [{"plan": "other", "result": "holiday", "count": 1}]
    assert ends(rehearse(plans, durations={"load": "1h"}, slots={"default": 2}), "other") == ["04 01:11", "06 01:11"]


def test_one_failure_holds_up_what_follows_until_it_is_mended(rehearse):
    plans = {"raw": RAW, "mart": mart(), "aside": plan("aside", job("load"), schedule="0 3 * * *")}
    estate = rehearse(plans, failing=["raw/load@2027-01-05"])
    assert not estate.passed
    assert [(each.plan, each.rundate, each.state, each.delay) for each in estate.held_up] == [
        ("raw", "20270105", "failed", None),
        ("mart", "20270105", "running", None),
        ("mart", "20270106", None, None),
    ]
    [why] = estate.never_ends
    assert why.startswith("mart@20270105: gate in run") and why.endswith("exit 1 on attempt 1 of 1")
    assert [(each.rundate, each.result) for each in estate.missed_deadlines] == [
        ("20270105", "unmet"),
        ("20270106", "unmet"),
    ]
    assert [vars(each) for each in estate.not_run] == [{"plan": "mart", "result": "waiting", "count": 1}]


@pytest.mark.parametrize(("hours", "delays", "late_by"), [(2, [121, 62], []), (26, [1561, 1502, 63], [1263])])
def test_a_mended_failure_says_for_how_long(rehearse, hours, delays, late_by):
    estate = rehearse({"raw": RAW, "mart": mart()}, failing="load@20270105", mend_after=f"{hours}h")
    assert [each.delay / 60 for each in estate.held_up] == delays
    assert [-each.margin / 60 for each in estate.missed_deadlines] == late_by
    assert estate.passed == (not late_by) and {each.state for each in estate.runs} == {"succeeded"}


def test_a_failure_on_the_last_day_is_mended_after_it(rehearse):
    estate = rehearse({"raw": RAW}, failing="load@20270106", mend_after="10d")
    assert estate.passed and ends(estate, "raw") == ["04 01:01", "05 01:01", "16 01:02"]


def test_a_failure_on_no_day_of_the_rehearsal_is_refused(rehearse):
    with pytest.raises(NotFound, match="no run of raw for 20270107"):
        rehearse({"raw": RAW}, failing="raw/load@2027-01-07")


@pytest.mark.parametrize("kind", ["waitfor", "recvevent"])
def test_a_wait_across_either_end_of_the_span_ends(rehearse, kind):
    raw = serial("all", job("load"), tag("sendevent", progname="raw"))
    gate = tag(kind, "gate", progname="raw")
    before = rehearse({"raw": plan("raw", raw, schedule="0 22 * * *"), "mart": mart(gate, dateoffset=-1)})
    assert before.passed and ends(before, "mart") == ["04 02:01", "05 02:01", "06 02:01"]
    assert ["assumed" in "".join(each.assumed) for each in before.runs_of("mart")] == [True, False, False]
    late = plan("raw", raw, schedule="0 1 * * *", dateoffset=-1)
    after = rehearse({"raw": late, "mart": mart(gate, schedule="0 23 * * *")})
    assert after.passed and ends(after, "mart") == ["05 01:02", "06 01:02", "07 01:02"]
    assert len(after.runs_of("raw")) == 3 and not after.assumed
    assert [each.plan for each in rehearse({}, failing="raw/load@2027-01-06").held_up] == ["mart"]


@pytest.mark.parametrize("kind", ["waitfor", "recvevent"])
@pytest.mark.parametrize("timeout", ["1h", ""])
def test_a_wait_that_is_to_fail_does_so_although_its_producer_passes(rehearse, kind, timeout):
    raw = plan("raw", serial("all", job("load"), tag("sendevent", progname="raw")), schedule="0 1 * * *")
    plans = {"raw": raw, "mart": mart(tag(kind, "gate", progname="raw", timeout=timeout))}
    estate = rehearse(plans, failing="gate@2027-01-06")
    assert not estate.passed and ends(estate, "mart") == ["04 02:01", "05 02:01", "06 03:00" if timeout else None]
    assert not timeout or rehearse(plans, failing="gate@2027-01-06", mend_after=0).passed


def test_a_plan_that_nothing_starts_is_waited_for_and_one_that_is_not_there_is_assumed(rehearse):
    alone = rehearse({"mart": mart()})
    assert alone.passed and alone.assumed == ["in mart, raw is assumed to have passed, since that plan is not there"]
    idle = rehearse({"raw": job("load")})
    assert not idle.passed and idle.idle_plans == ["raw"] and "raw has no run for 20270104" in idle.never_ends[0]
    assert rehearse({}, durations={"gate": "1h"}).passed


def test_days_with_no_run_or_a_missed_due_time_do_not_pass(rehearse):
    assert not rehearse({"raw": job("load")}).passed
    slow = rehearse({"raw": plan("raw", job("load"), schedule="0 * * * *")}, durations={"load": "150m"})
    assert (
        not slow.passed and slow.not_run[0].result == "missed" and {each.state for each in slow.runs} == {"succeeded"}
    )


def test_files_start_runs_with_their_own_dates(rehearse):
    raw = plan("raw", job("load", "load $(file)"), onfile="in/*.csv", filedate="yyyymmdd", settle=60)
    files = {"in/20270104.csv": "2027-01-04T01:00", "in/20270105.csv": "2027-01-05T07:00", "in/x.txt": "01:00"}
    estate = rehearse({"raw": raw, "mart": mart()}, files=files)
    assert ends(estate, "mart") == ["04 02:01", "05 07:03", None]
    assert "no file has come for raw on 20270106" in estate.never_ends[0]
    assert [each.result for each in estate.missed_deadlines] == ["late", "unmet"]


def test_a_dated_file_comes_every_day_to_an_inbox_and_a_watch(rehearse):
    raw = plan("raw", job("load", "load $(file)"), onfile="in/*.csv", dateoffset=-1)
    files = ["in/$(rundate).csv=00:00", "in/$(rundate).ok=03:00", "in/20270201.csv=2027-02-01T00:00", "in/a.cvs=0"]
    estate = rehearse({"raw": raw, "mart": mart(tag("filewatch", progname="in/$(rundate).ok"))}, files=files)
    assert [each.parameters["file"][-12:-4] for each in estate.runs_of("raw")] == ["20270103", "20270104", "20270105"]
    assert ends(estate, "mart") == ["04 03:01", "05 03:01", "06 03:01"]
    assert [each.split()[2] for each in estate.notes] == ["in/20270201.csv", "in/a.cvs"]


def test_a_mistyped_plan_and_a_calendar_that_has_run_out_are_told(rehearse):
    plans = {"raw": RAW, "mart": mart(tag("waitfor", progname="rwa"), calendar="CN")}
    estate = rehearse(plans, first="2045-01-04", last="2045-01-04")
    assert estate.assumed[0].endswith("did you mean raw?") and "CN has no days off for 2045" in estate.notes[0]
    with pytest.raises(NotFound, match="did you mean mart"):
        estate.runs_of("mrt")


def test_a_watermark_and_a_window_move_on_from_run_to_run(rehearse):
    move = tag("modivarv", para="varname=mark,varvalue=$(duetime('ddhhmi'))")
    work = serial("all", job("load", "load $(mark) $(prevduetime('ddhhmi')) $(site)"), move)
    plans = {"raw": plan("raw", work, {"mark": "none"}, schedule="9.hours")}
    commands = [each.node("load").attempts[0].command for each in rehearse(plans, variables={"site": "eu"}).runs]
    assert commands[1:3] == ["load 040000 040000 eu", "load 040901 040901 eu"]


def test_a_rehearsal_that_is_cut_short_says_so_and_does_not_pass(rehearse, monkeypatch):
    monkeypatch.setattr(EstateSimulation, "most_runs", 2)
    estate = rehearse({"raw": RAW})
    assert not estate.passed and f"{estate.cut_short_at:%d}" == "06"


def test_a_deploy_is_tried_against_days_that_the_home_has_run(rehearse, tmp_path):
    inbox = plan("files", job("take", "take $(file)"), onfile="in.csv", settle=0)
    with closing(Stage(tmp_path / "live")) as stage:
        stage.script = {"load": Does(seconds=7200), "inner": Does(seconds=600)}
        stage.files = {"in.csv": [MONDAY + 5 * 3600, MONDAY + 30 * 3600]}
        stage.load(plan("raw", job("load")), "raw", schedule=["0 1 * * *"])
        stage.load(inbox, "files")
        stage.load(plan("sub", job("inner"), schedule="0 12 * * *"), "sub")
        stage.play(4 * 86400).do(Disable("raw"))
    home = tmp_path / "live/home"
    stored = (home / "wloadctl.db").read_bytes()
    new = mart(tag("waitfor", "gate", progname="raw"), tag("flow", "call", progname="sub"))
    estate = rehearse({"raw": job("load"), "files": inbox, "mart": new}, home=home)
    assert ends(estate, "mart") == ["04 03:11", "05 03:11", "06 03:11"]
    assert ends(estate, "files") == ["04 05:00", "05 06:00"]
    assert [each.trigger for each in estate.runs_of("sub")] == ["flow"] * 3
    assert estate.passed and "the files of files are assumed" in estate.assumed[0]
    assert (home / "wloadctl.db").read_bytes() == stored


def test_the_command_prints_it_all_and_exits_by_it(wl):
    wl.write("estate/raw.xml", RAW)
    wl.write("estate/mart.xml", mart())
    words = "simulate", "estate", "--from", "2027-01-04", "--to", "2027-01-05"
    assert wl.out(*words).endswith("The rehearsal passes: 4 runs (4 succeeded), and 0 deadlines missed")
    lines = [" ".join(line.split()) for line in wl.out(*words, "--fail", "raw/load@2027-01-05", code=1).splitlines()]
    assert "mart build 20270105 2027-01-05 06:00:00 never" in lines
    assert "mart 20270105 2027-01-05 02:01:00 never until somebody acts: it waits" in lines
    assert "raw@20270105 fails: load in run 3 has failed: exit 1 on attempt 1 of 1" in lines
    assert any(line.startswith("never ends: mart@20270105: gate") for line in lines)
    assert "by 1h 02m" in wl.out(*words, "--fail", "load@2027-01-05", "--mend-after", "2h")
    wl.write("estate/raw.xml", plan("raw", job("load", warnningv=3), schedule="0 1 * * *"))
    assert [wl.call(*words, "--exit", "load=3", *more, code=None).returncode for more in ([], ["--strict"])] == [0, 1]
