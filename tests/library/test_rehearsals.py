"""One run, rehearsed with a script."""

import os
from datetime import datetime, time, timedelta

import pytest

import wloadctl
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.agents.host.folders import matching_files
from wloadctl.agents.interface import Glob
from wloadctl.engine import Delivery
from wloadctl.engine.analysis.deliveries import found_by
from wloadctl.errors import NotFound, Refusal, Unavailable


@pytest.fixture
def rehearse(write):
    def rehearse(xml, **script):
        write(night=xml)
        return wloadctl.simulate("night.xml", **{"at": "2027-01-09T02:30", "config": "site.toml"} | script)

    return rehearse


def clock(moment):
    return moment and f"{moment:%d %H:%M:%S}".removeprefix("09 ").removesuffix(":00")


def codes(run, name):
    return [each.exit_code for each in run.node(name).attempts]


@pytest.mark.parametrize(
    ("exits", "state", "seen"),
    [
        ([1, 0], "succeeded", [1, 0]),
        ([1, 2], "failed", [1, 2, 2, 2]),
        (3, "warning", [3]),
        ([9, 0], "failed", [9]),
        ([75, 75, 75, 75, 75, 0], "succeeded", [75, 75, 75, 75, 75, 0]),
    ],
)
def test_each_attempt_has_its_exit_code_and_the_last_repeats(rehearse, exits, state, seen):
    run = rehearse(job("load", maxnum=4, warnningv=3, failedv=9, reschedulev=75), exits={"load": exits})
    assert (run.state, codes(run, "load")) == (state, seen)


def test_the_narrowest_name_wins(rehearse):
    exits = {"night/load[b]@2027-01-09": 4, "load[b]": 3, "load": 2, "night/load": 1}
    run = rehearse(job("load", foreach="a,b", maxnum=1), exits=exits)
    assert (codes(run, "load[a]"), codes(run, "load[b]")) == ([1], [4])


@pytest.mark.parametrize(
    ("prints", "outcomes"),
    [
        ({}, ["success"]),
        ({"load": "all DONE"}, ["success"]),
        ({"load": ["nothing", "DONE"]}, ["error", "success"]),
        ({"load": "DONE\nORA-00060: deadlock"}, ["fatal"]),
    ],
)
def test_what_a_job_prints_is_judged_as_on_a_host(rehearse, prints, outcomes):
    run = rehearse(job("load", maxnum=2, successv="[DONE]", failedv="[ORA-]"), prints=prints)
    assert [each.outcome for each in run.node("load").attempts] == outcomes


def test_a_printed_message_and_outputs_reach_later_nodes(rehearse):
    xml = serial(
        "all",
        job("list"),
        job("full", condition="getjretmsg('list') == 'a=b'"),
        job("load", foreach="$(outputs('list', 'table'))"),
    )
    run = rehearse(xml, prints={"list": "x\nWLOADCTL_JOB_RETMSG=a=b\n"}, outputs={"list.table": ["p", 7]})
    assert [each.name for each in run.nodes if each.attempts] == ["list", "full", "load[p]", "load[7]"]
    assert rehearse(xml, prints={"list": "a=b"}).node("full").state == "skipped"


@pytest.mark.parametrize(
    ("gate", "release", "starts"),
    [
        ({"autorun": "N"}, [], None),
        ({"autorun": "N"}, ["send"], "02:31"),
        ({"autorun": "N"}, {"send": time(8)}, "08:00"),
        ({"autorun": "N"}, {"send": timedelta(minutes=45)}, "03:15"),
        ({"autorun": "N"}, {"send": datetime(2027, 1, 11, 9)}, "11 09:00"),
        ({"notbefore": "06:00"}, ["send=04:00"], "04:00"),
        ({"notbefore": "06:00"}, ["send=07:00"], "06:00"),
    ],
)
def test_a_release_comes_at_once_or_at_its_time(rehearse, gate, release, starts):
    run = rehearse(serial("all", job("first"), job("send", **gate)), release=release)
    assert [clock(each.started_at) for each in run.node("send").attempts] == [starts] * bool(starts)
    assert bool(run.never_ends) == (not starts)


@pytest.mark.parametrize(
    ("script", "state", "words"),
    [
        ({}, "failed", "its until passed"),
        ({"approve": ["pay"]}, "succeeded", "exit 0"),
        ({"approve": {"pay": "08:59"}}, "succeeded", "exit 0"),
        ({"approve": {"pay": "09:01"}}, "failed", "its until passed"),
        ({"reject": ["pay"]}, "failed", "rejected"),
    ],
)
def test_an_approval_is_given_refused_or_too_late(rehearse, script, state, words):
    run = rehearse(serial("all", job("add_up"), job("pay", approvers="@finance", until="09:00")), **script)
    assert run.state == state and words in run.node("pay").reason
    assert len(run.node("pay").attempts) == (state == "succeeded")


def test_an_approval_that_comes_too_late_is_not_recorded_while_the_run_goes_on(rehearse):
    xml = parallel("all", job("long"), job("pay", approvers="@finance", until="09:00"))
    run = rehearse(xml, approve={"pay": "10:00"}, durations={"long": "12h"})
    assert run.node("pay").state == "failed" and [each.decision for each in run.node("pay").approvals] == [None]


FEED = tag("filewatch", "feed", progname="inbox/*_$(rundate).csv", settle=60, until="05:00")


@pytest.mark.parametrize(
    ("files", "state", "ends", "found"),
    [
        ({"inbox/a_20270109.csv": "03:15"}, "succeeded", "03:16", ["a"]),
        ({"inbox/a_20270109.csv": "2027-01-08T12:00"}, "succeeded", "02:31", ["a"]),
        ({"inbox/a_20270109.csv": "03:15", "inbox/b_20270109.csv": "03:15:30"}, "succeeded", "03:16:30", ["a", "b"]),
        ({"inbox/a_20270109.csv": ["03:15", "03:15:50"]}, "succeeded", "03:16:50", ["a"]),
        ({"inbox/a_20270109.csv": "05:01"}, "failed", "05:00", []),
        ({"inbox/a_20270108.csv": "03:15"}, "failed", "05:00", []),
    ],
)
def test_only_the_files_that_are_given_come_and_each_at_its_time(rehearse, files, state, ends, found):
    run = rehearse(FEED, files=files)
    assert (run.state, clock(run.ended_at), run.assumed) == (state, ends, [])
    assert run.node("feed").outputs.get("file", []) == [os.path.abspath(f"inbox/{it}_20270109.csv") for it in found]


def test_a_files_own_time_wins_over_a_duration_which_is_for_the_watches_that_it_does_not_match(rehearse):
    assert rehearse(FEED, files={"inbox/a_$(rundate).csv": "06:00"}, durations={"feed": "1h"}).state == "failed"
    assert clock(rehearse(FEED, files={"other": "06:00"}, durations={"feed": "1h"}).ended_at) == "03:30"


def test_what_makes_no_difference_is_noted_and_a_guess_counts_as_assumed(rehearse):
    xml = serial("all", FEED, tag("recvevent", progname="e"), job("a"), job("b", condition="output('a', 'rows') > 0"))
    used = {"files": ["inbox/a_$(rundate).csv=0"], "events": ["e"], "outputs": ["a.rows=1"]}
    assert (rehearse(xml, **used).notes, rehearse(xml, **used).assumed) == ([], [])
    more = {"files": "inbox/b_20270109.csv=02:00", "events": "f", "outputs": "a.rwos=1"}
    notes = rehearse(xml, **{key: [*each, more[key]] for key, each in used.items()}).notes
    assert [each.split()[2] for each in notes[:2]] == ["inbox/b_20270109.csv", "f"]
    assert notes[2:] == ["no node reads the output rwos"]
    assert "a.rows" in rehearse(xml, **used | {"outputs": []}).assumed[0]


def test_a_number_is_given_with_all_its_digits_and_a_copy_of_a_copy_by_its_labels(rehearse):
    xml = serial("all", job("a", foreach="x=1"), foreach="p")
    run = rehearse(xml, outputs={"a[p][x=1]@2027-01-09.n": [12345678901234567891, 1e-7, 100]})
    assert run.node("a[p][x=1]").outputs == {"n": ["12345678901234567891", "0.0000001", "100"]}


def test_an_empty_list_can_be_given(rehearse):
    run = rehearse(serial("all", job("a"), job("b", foreach="$(outputs('a', 'x'))")), outputs={"a.x": []})
    assert (run.state, run.assumed, run.notes) == ("warning", [], []) and "is empty" in run.node("b").reason


def test_a_day_off_and_a_loop_past_the_limit_are_told(rehearse, monkeypatch):
    [note] = rehearse(plan("night", job("a"), dueif="dayofweek() != 6", schedule="30 2 * * *")).notes
    assert note.startswith("a schedule would start no such run: dueif is false")
    monkeypatch.setattr("wloadctl.engine.analysis.simulation.IDLE_STEPS", 20)
    assert "the rehearsal gave up" in rehearse(job("a", cyclecount=100)).never_ends[0]


def test_a_file_that_is_not_given_is_said_to_be_assumed(rehearse):
    run = rehearse(FEED)
    assert run.state == "succeeded" and run.assumed == ["the file of feed is assumed to come"]


@pytest.mark.parametrize(
    "pattern", ["*.csv", "in/*", "in/**/*.csv", "**", "in/**", "in/.*", "*/[ab].csv", "in/../a.csv", "in/x=?/*"]
)
def test_a_pattern_finds_what_it_would_on_a_disk(tmp_path, pattern):
    folder = tmp_path / "odd[name]"
    paths = ["a.csv", ".h.csv", "in/b.csv", "in/.c.csv", "in/x=1/d.csv", "in/.hidden/e.csv", "in/x=1/y/f.csv"]
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    real = {os.path.normpath(each) for each in matching_files(pattern, str(folder), "", "/", with_folders=False)}
    found = found_by(Glob(pattern, str(folder)), [Delivery(each, 0) for each in paths], "20270109")
    assert real and {path for _, path in found} == real


@pytest.mark.parametrize(
    ("events", "ends"),
    [([], None), (["closed"], "02:30"), ({"closed": "04:00"}, "04:00"), ({"closed@2027-01-08": "04:00"}, None)],
)
def test_an_event_comes_at_its_time_and_for_its_date(rehearse, events, ends):
    assert clock(rehearse(tag("recvevent", "gate", progname="closed"), events=events).ended_at) == ends


def test_a_plan_that_is_not_there_is_assumed_to_pass_and_the_result_says_so(rehearse):
    xml = serial("all", tag("waitfor", "gate", progname="raw/load", until="06:00"), job("use"))
    run = rehearse(xml)
    assert run.state == "succeeded"
    assert (
        run.assumed == [run.node("gate").reason] == ["raw/load is assumed to have passed, since that plan is not there"]
    )
    assert clock(rehearse(xml, durations={"gate": "2h"}).ended_at) == "04:31"
    for late in (rehearse(xml, failing=["gate"]), rehearse(xml, durations={"gate": "4h"})):
        assert (late.state, clock(late.ended_at), late.assumed) == ("failed", "06:00", [])


def test_a_real_run_and_a_forecast_still_need_the_plan(wl):
    wl.load(plan("mart", tag("waitfor", "gate", progname="raw"), schedule="0 1 * * *"), name="mart")
    assert "no plan named raw" in wl.refusal("run", "mart")
    assert "no plan named raw" in wl.json("forecast")["runs"][0]["reason"]
    assert "note: raw is assumed to have passed, since that plan is not there" in wl.out("simulate", "mart")


def test_a_flow_calls_the_plans_that_are_given_and_a_failure_in_it_is_followed(rehearse, write):
    write("others", sub=serial("inner", job("load"), tag("waitfor", "gate", progname="raw")))
    xml = serial("all", job("first"), tag("flow", "call", progname="sub"))
    with pytest.raises(Refusal, match="no plan named sub"):
        rehearse(xml)
    assert rehearse(xml, plans="others").assumed == [
        "in sub, raw is assumed to have passed, since that plan is not there"
    ]
    [cause] = rehearse(xml, plans="others", exits={"sub/load": 7}).causes
    assert "load in run 2 has failed: exit 7" in cause
    assert rehearse(xml, plans="others", exits={"first": 1, "load": 7}).node("call").state == "blocked"
    assert rehearse(xml, plans="others", failing=["load"], mend_after="1h").state == "succeeded"


def test_a_file_has_the_secrets_of_the_plan_of_its_name_and_none_is_fetched(rehearse, tmp_path):
    xml = job("load", env="KEY=$(secret('KEY'))")
    (tmp_path / "site.toml").write_text('[secret.KEY]\ncommand = "touch fetched"\nplans = ["night"]')
    assert rehearse(xml).state == "succeeded" and not list(tmp_path.rglob("fetched"))
    with pytest.raises(Refusal, match="plan other may not have the secret KEY"):
        rehearse(plan("other", xml))


def test_a_file_is_refused_the_empty_watermark_that_the_loaded_plan_would_be(rehearse):
    store = tag("modivarv", "store", para="varname=mark,varvalue=$(output('load', 'mark', ''))")
    run = rehearse(plan("night", serial("all", job("load"), store), {"mark": "0"}), outputs={"load.rows": 0})
    assert run.state == "failed" and "later runs would get an empty mark" in run.causes[0]


def test_a_mended_run_goes_on_from_its_failure_once(rehearse):
    xml = serial("all", job("first"), job("load"))
    run = rehearse(xml, failing="load", mend_after="2h")
    assert (run.state, clock(run.ended_at), codes(run, "first"), codes(run, "load")) == (
        "succeeded",
        "04:33",
        [0],
        [1, 0],
    )
    assert codes(rehearse(xml, exits={"load": 2}, mend_after=0), "load") == [2, 2]


@pytest.mark.parametrize(
    ("xml", "words", "why"),
    [
        (job("a"), ["--exit", "a=4"], "exit 4"),
        (parallel("p", job("a", warnningv=3), job("b")), ["--exit", "a=3", "--fail", "b"], "exit 1 on attempt 1"),
        (job("a", timeout=5), [], "timed out"),
        (job("a", approvers="x"), ["--reject", "a"], "rejected"),
        (job("a", successv="[OK]"), ["--print", "a=no"], "without printing [OK]"),
        (serial("s", job("a"), job("b", "echo $(output('a', 'x'))")), ["--output", "a.y=1"], "a gave no"),
        (tag("flow", "a", progname="sub"), ["--plans", "sub.xml", "--exit", "inner=5"], "inner in run 2 has failed"),
        (tag("waitfor", "a", progname="raw", timeout=5), ["--fail", "a"], "timed out waiting for raw"),
        (tag("filewatch", "a", progname="x", timeout=5), ["--file", "y=0"], "timed out waiting for x"),
        (tag("recvevent", "a", progname="x", timeout=5), ["--event", "x=6"], "timed out waiting for x"),
    ],
)
def test_a_run_that_would_fail_says_why(wl, xml, words, why):
    wl.write("sub.xml", job("inner"))
    command = "simulate", wl.write("plan.xml", xml), *words
    assert why in wl.out(*command, code=1)
    assert why in wl.json(*command, code=1)["causes"][0]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ({"exits": {"lod": 1}}, "no node 'lod'; did you mean load"),
        ({"exits": {"load": 256}}, "from 0 to 255"),
        ({"exits": {"load": []}}, "exits has 0 items"),
        ({"exits": {"load": "1,0"}}, "exits must be a whole number"),
        ({"exits": {"all": 1}}, "--exit and --print take a job"),
        ({"exits": {"nigt/load": 1}}, "no run of nigt; did you mean night"),
        ({"failing": ["load@2027-01-10"]}, "no run for 20270110"),
        ({"failing": ["load@2027-02-30"]}, "is not a date"),
        ({"prints": ["load"]}, "write JOB=TEXT"),
        ({"release": ["load"]}, "with `autorun` or `notbefore`"),
        ({"approve": ["load"]}, "with `approvers`"),
        ({"approve": ["pay"], "reject": ["pay"]}, "both approved and rejected"),
        ({"approve": {"pay": "noon"}}, "not a time of day"),
        ({"approve": {"pay": None}}, "give text, a number or a time"),
        ({"release": ["a" + "[]" * 200 + "["]}, "has no = after a name"),
        ({"outputs": ["a" + "[]" * 200]}, "is no output"),
        ({"files": {"a/" * 3000: 0}}, "more than 100 folders deep"),
        ({"files": ["a.csv"]}, "write PATH=TIME"),
        ({"events": ["x=2027-13-01T00:00"]}, "is not a time"),
        ({"mend_after": "soon"}, "is not a duration"),
        ({"variables": {"A": 1}}, "variables must be text"),
    ],
)
def test_a_script_that_would_do_nothing_is_refused(rehearse, script, words):
    with pytest.raises(Refusal, match=words):
        rehearse(serial("all", job("load"), job("pay", approvers="x")), **script)


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        (["plan.xml", "--exit", "a=one"], "write each attempt's code, as a=1,0"),
        (["./"], "is a folder; say which days"),
        (["./", "--to", "2027-01-02"], "--to goes with --from"),
        (["./", "--from", "2027-01-02", "--at", "2027-01-02T00:00"], "--at is for one run"),
        (["./", "--from", "2027-01-02", "--to", "2027-01-01"], "from 1 to 366 days"),
        (["./", "--from", "2027-01-01", "--to", "2028-01-02"], "from 1 to 366 days"),
        (["plan", "--plans", "plan.xml"], "--plans goes with a file"),
    ],
)
def test_options_that_do_not_go_together_are_refused(wl, words, refusal):
    wl.write("plan.xml", job("a"))
    assert refusal in wl.refusal("simulate", *words)


def test_it_writes_nothing_and_opens_no_store_without_a_home(rehearse, tmp_path, monkeypatch):
    monkeypatch.setattr("wloadctl.store.opening.open_store", None)
    xml = plan("night", job("a", "touch made", monititle="For $(rundate)"), schedule="0 1 * * *")
    assert rehearse(xml).node("a").title == "For 20270109"
    assert wloadctl.simulate(".", first="2027-01-09", config="site.toml").passed
    assert sorted(os.listdir(tmp_path)) == ["night.xml", "site.toml"]


def test_the_function_goes_by_a_home_only_if_it_is_named(rehearse, tmp_path, monkeypatch):
    (home := tmp_path / "state/wloadctl").mkdir(parents=True)
    (home / "wloadctl.toml").write_text('[vars]\nA = "1"')
    monkeypatch.setenv("XDG_STATE_HOME", str(home.parent))
    monkeypatch.setenv("WLOADCTL_URL", "http://127.0.0.1:1")
    monkeypatch.delenv("WLOADCTL_HOME")
    with pytest.raises(Refusal, match="nothing gives the variable A"):
        rehearse(job("a", "echo $(A)"), config=None)
    assert wloadctl.simulate("night.xml", home=home).state == "succeeded"
    with pytest.raises(Unavailable, match="there is no home"):
        wloadctl.simulate("night.xml", home="hmoe")
    monkeypatch.setenv("WLOADCTL_HOME", str(home))
    assert wloadctl.simulate("night.xml").state == "succeeded"
    assert os.listdir(home) == ["wloadctl.toml"]


def test_a_failed_assertion_shows_the_reason_and_a_mistyped_node_the_right_name(rehearse):
    run = rehearse(job("load"), exits={"load": 3})
    assert "state='failed'" in repr(run) and "exit 3" in repr(run) and len(repr(run)) < 200
    with pytest.raises(NotFound, match="did you mean load"):
        run.node("lod")
