"""A cyclic job that runs at set times."""

import pytest

from tests.engine.stage import MONDAY, Does
from tests.importers.controlm.exports import adds, awaits, deletes, do, do_add, element, folder, job, on, variable

HOUR = 3600
UP = job("up", adds("go"))


def timed(*children, times="0900,1200,1800", **more):
    return job("a", *children, cyclic=1, cyclic_type="S", cyclic_times_sequence=times, **more)


def play(imported, hours=23.9, **script):
    stage = imported.stage()
    stage.script |= script
    return stage.play(hours * HOUR)


def lasts(hours, code=0):
    return Does(code, hours * HOUR)


def ran(stage, command="./a.sh"):
    """The hours since Monday at which the command was started."""
    return [(each.started - MONDAY) / HOUR for each in stage.processes.values() if each.attempt.command == command]


@pytest.mark.parametrize(
    ("comes", "tolerance", "hours", "state"),
    [
        (8, 0, [9, 12, 18], "succeeded"),
        (15, 0, [18], "warning"),
        (12.25, 15, [12.25, 18], "warning"),
        (12.5, 29, [18], "warning"),
        (9.5, 30, [9.5, 12, 18], "succeeded"),
        (19, 0, [], "failed"),
    ],
)
def test_a_time_runs_only_within_its_tolerance_and_a_missed_one_is_not_green(jobs, comes, tolerance, hours, state):
    imported = jobs(UP, timed(awaits("go"), cyclic_tolerance=tolerance))
    assert imported.notes == []
    stage = play(imported, up=lasts(comes))
    assert (ran(stage), stage.result()["state"]) == (hours, state)


@pytest.mark.parametrize(("late", "state"), [(0.005, "succeeded"), (59, "succeeded"), (60, "warning")])
def test_with_no_tolerance_a_time_has_its_whole_minute(jobs, late, state):
    stage = jobs(timed()).stage().play(9 * HOUR)
    stage.crash(downtime=1 + late)
    assert stage.play(12 * HOUR).result()["state"] == state
    assert len(ran(stage)) == (3 if state == "succeeded" else 2)


@pytest.mark.parametrize(("tolerance", "hours"), [(0, [9, 18]), (60, [9, 13, 18])])
def test_a_pass_that_overruns_the_next_time_is_not_overlapped(jobs, tolerance, hours):
    assert ran(play(jobs(timed(cyclic_tolerance=tolerance)), a=lasts(4))) == hours


def test_a_failed_time_stops_no_other_and_a_resume_runs_it_alone(jobs):
    stage = play(jobs(timed(cyclic_tolerance=120)), 19.5, a=[1, 0])
    assert (ran(stage), stage.result()["state"]) == ([9, 12, 18], "failed")
    stage.ask("resume", 1).play(HOUR)
    assert (stage.started, stage.result()["state"]) == (["a", "a-1200", "a-1800", "a"], "succeeded")


def test_a_rerun_of_a_time_that_has_gone_by_does_not_leave_the_run_green(jobs):
    stage = play(jobs(timed()), 19).ask("rerun", 1, "a").play(60)
    assert (ran(stage), stage.result()["state"]) == ([9, 12, 18], "warning")


def test_failed_times_that_are_resumed_take_turns(jobs):
    stage = play(jobs(timed()), 19, **{"a": [1, 0], "a-1200": [1, 0]}).ask("resume", 1).play(60)
    assert stage.starts("a-1200")[-1] == stage.starts("a")[-1] + 10


def test_a_time_that_waits_for_its_pool_starts_late_which_is_noted_and_the_next_is_missed(jobs):
    pool = element("QUANTITATIVE", name="DB")
    imported = jobs(job("hog", pool), timed(pool))
    assert imported.noted("now starts late")
    assert ran(play(imported, hog=lasts(15))) == [15, 18]


@pytest.mark.parametrize(("comes", "hours"), [(1, [23, 30]), (17, [30]), (24.5, [])])
def test_times_go_past_midnight_and_none_past_new_day(jobs, comes, hours):
    imported = jobs(UP, timed(awaits("go"), times="0600,2300", cyclic_tolerance=0 if hours else 120), new_day="07:00")
    assert ran(play(imported, 32, up=lasts(comes))) == hours


def test_a_time_at_new_day_runs(jobs):
    assert ran(play(jobs(timed(times="0700,0800"), new_day="07:00"), 33)) == [7, 8, 31, 32]


@pytest.mark.parametrize(("date", "hours"), [(None, [18]), ("20270104", [18]), ("20270101", [15])])
def test_a_run_by_hand_goes_by_the_clock_and_one_for_a_past_date_runs_once(jobs, date, hours):
    stage = jobs(timed(), folder_order_method="").stage(now=MONDAY + 15 * HOUR)
    stage.trigger("f", date)
    assert (ran(stage.play()), stage.result()["state"]) == (hours, "warning")


def test_times_outside_timefrom_and_timeto_are_left_out_with_a_note(jobs):
    imported = jobs(timed(times="0800,0900,1200,1800", timefrom="0930", timeto="1300", cyclic_tolerance=30))
    assert imported.noted("it does not run at 08:00, 18:00")
    stage = play(imported)
    assert (ran(stage), stage.result()["state"]) == ([9.5, 12], "succeeded")


@pytest.mark.parametrize("where", ["f", "g"])
@pytest.mark.parametrize(
    ("script", "hours"),
    [
        ({"a": lasts(1)}, [10]),
        ({"a": 1, "a-1200": lasts(1)}, [13]),
        ({"up": lasts(15), "a-1800": lasts(1)}, [19]),
        ({"up": lasts(19)}, []),
        ({"up": 1}, []),
        ({"up": lasts(15), "a-1800": 1}, []),
    ],
)
def test_what_follows_starts_after_the_first_time_that_ends_ok(estate, where, script, hours):
    members = {"f": [UP, timed(awaits("go"), adds("done"))], "g": [job("other")]}
    members[where].append(job("b", awaits("done")))
    imported = estate(*(folder(name, *each) for name, each in members.items()))
    assert imported.notes == []
    assert ran(play(imported, **script), "./b.sh") == hours


@pytest.mark.parametrize(("verb", "node"), [("resume", None), ("pass", "a")])
def test_a_repair_lets_what_follows_go_on(jobs, verb, node):
    stage = play(jobs(timed(adds("done"), times="0900"), job("b", awaits("done"))), 10, a=[1, 0])
    assert stage.result().states("a b") == "failed blocked"
    assert stage.ask(verb, 1, node).play(60).result().states("b") == "succeeded"


def test_on_a_day_off_no_time_runs_and_none_is_missed(jobs):
    stage = play(jobs(timed(adds("done"), weekdays="2"), job("b")))
    assert (stage.started, stage.result()["state"]) == (["b"], "succeeded")


def test_a_missed_time_sets_off_no_action(estate):
    force = element("DOFORCEJOB", table_name="g", name="page")
    imported = estate(
        folder("f", UP, timed(awaits("go"), on("OK", force, do_add("done"))), job("b", awaits("done"))),
        folder("g", job("page"), folder_order_method=""),
    )
    assert imported.noted("done may now come only after the last time of a")
    assert sorted(play(imported, up=lasts(15)).started) == ["a-1800", "b", "page", "up"]
    assert play(imported, up=lasts(19)).started == ["up"]


def test_a_job_that_uses_up_its_condition_runs_until_it_has_ended_ok(jobs):
    imported = jobs(UP, timed(awaits("go"), deletes("go")))
    assert imported.notes == imported.noted("it uses up go") != []
    stage = play(imported)
    assert (ran(stage), stage.result()["state"]) == ([9], "succeeded")
    assert ran(play(imported, a=1)) == [9, 12]


def test_the_job_is_confirmed_or_forced_once_for_all_its_times(jobs):
    stage = play(jobs(timed(confirm=1)), 10).ask("release", 1, "a-times").play(12 * HOUR)
    assert ran(stage) == [12, 18]
    forcer = job("up", on("NOTOK", element("DOFORCEJOB", table_name="f", name="a")))
    assert [ran(play(jobs(forcer, timed(days="")), up=code)) for code in (0, 1)] == [[], [9, 12, 18]]


def test_each_time_has_the_jobs_command_host_and_retries(jobs):
    own = variable("X", "x"), on("NOTOK", do("RERUN"))
    member = timed(*own, cmdline="run %%JOBNAME %%X", nodeid="db1", maxrerun=2, interval="0M")
    stage = play(jobs(member), **{"a-1200": [lasts(1, code=1), 0]})
    assert ran(stage, "run a x") == [9, 12, 13, 18]
    assert {each.attempt.agent for each in stage.processes.values()} == {"db1"}


def test_a_time_for_each_quarter_of_an_hour_fits(jobs):
    times = ",".join(f"{hour:02}{minute:02}" for hour in range(24) for minute in range(0, 60, 15))
    assert jobs(timed(adds("done"), times=times, jobname="n" * 64)).notes == []


@pytest.mark.parametrize(
    ("member", "words"),
    [
        (timed(times="0900,noon"), 'CYCLIC_TIMES_SEQUENCE="noon" is not a time written as hhmm. This job fails'),
        (timed(cyclic_tolerance="soon"), 'CYCLIC_TOLERANCE="soon" is not a number. This job fails'),
        (timed(timefrom="1900"), "none of its set times lies between"),
        (element("SUB_FOLDER", timed(), jobname="sub", cyclic=1), "its folder is cyclic"),
        (timed(maxrerun=1), "no longer limits"),
        (timed(on("OK", do("SPCYC"))), "SPCYC is not carried"),
        (timed(times=",".join(f"{each // 60:02}{each % 60:02}" for each in range(500))), "cannot be written as one"),
    ],
    ids=lambda value: "" if "<" in value else value[:25],
)
def test_what_set_times_cannot_keep_is_noted(jobs, member, words):
    assert jobs(member).noted(words)
