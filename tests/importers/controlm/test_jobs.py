"""When a job starts, how it repeats, what it holds, and what its ON blocks do."""

import pytest

from tests.engine.stage import Does, gives
from tests.importers.controlm.exports import adds, awaits, deletes, do, do_add, element, job, on
from tests.installation import outcomes, states

HOUR = 3600


def day(imported, hours=23.99, **script):
    stage = imported.stage()
    stage.script |= script
    return stage.play(hours * HOUR)


def test_a_time_before_new_day_is_on_the_next_calendar_day_and_keeps_the_order_date(jobs):
    imported = jobs(job("a", timefrom="2200"), job("b", timefrom="0200", cmdline="b %%$ODATE"), new_day="07:00")
    stage = day(imported, 30)
    assert (stage.starts("a"), stage.starts("b")) == ([22 * HOUR], [26 * HOUR])
    assert stage.commands()[-1] == "b 20270104"


@pytest.mark.parametrize(
    ("new_day", "hours", "state"),
    [("00:00", 1, "succeeded"), ("00:00", 3, "failed"), ("23:00", 1, "succeeded"), ("23:00", 4, "failed")],
)
def test_a_job_whose_turn_comes_after_timeto_does_not_start(jobs, new_day, hours, state):
    imported = jobs(job("a", adds("ok")), job("b", awaits("ok"), timeto="0200"), new_day=new_day)
    assert day(imported, 30, a=Does(seconds=hours * HOUR)).result(1).states("b") == state


def test_a_window_may_span_new_day(jobs):
    assert day(jobs(job("a", timefrom="2200", timeto="0800"), new_day="07:00")).starts("a") == [22 * HOUR]


def test_timeto_stops_no_running_job(jobs):
    assert day(jobs(job("a", timeto="0100")), a=Does(seconds=5 * HOUR)).result()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("cycle", "minutes"),
    [
        ({"interval": "00020M", "timefrom": "0100", "timeto": "0200"}, [60, 81, 102]),
        ({"interval": "00010H"}, [0, 601, 1202]),
        ({"interval": "00005M", "maxrerun": 2}, [0, 6, 12]),
        ({"cyclic_type": "V", "cyclic_interval_sequence": "+6M,+2H"}, [0, 7, 128]),
    ],
)
def test_a_cyclic_job_repeats_within_its_order(jobs, cycle, minutes):
    stage = day(jobs(job("a", cyclic=1, ind_cyclic="E", **cycle)), a=Does(seconds=60))
    assert [start / 60 for start in stage.starts("a")] == minutes
    assert stage.result()["state"] == "succeeded"


def test_a_failed_pass_ends_a_cycle_which_is_noted_unless_the_job_asks_for_that(jobs):
    cycle = {"cyclic": 1, "interval": "00001H", "ind_cyclic": "E"}
    imported = jobs(job("a", **cycle))
    assert imported.noted("a pass that fails now ends its cycle")
    assert day(imported, a=[0, 1, 0]).started == ["a", "a"]
    assert jobs(job("a", on("NOTOK", do("SPCYC")), **cycle)).notes == []


@pytest.mark.parametrize("cycle", [{"interval": "00001H"}, {"cyclic_type": "V", "cyclic_interval_sequence": "+6M,+2H"}])
def test_that_a_failed_pass_ends_a_cycle_is_noted_unless_every_failure_is_forgiven(jobs, cycle):
    assert jobs(job("a", on("*no rows*", do("OK")), cyclic=1, **cycle)).noted("a pass that fails now ends its cycle")
    assert not jobs(job("a", on("NOTOK", do("OK")), cyclic=1, **cycle)).noted("a pass that fails")


def test_a_cycle_goes_past_midnight_and_ends_before_new_day(jobs):
    stage = day(jobs(job("a", cyclic=1, interval="00010H"), new_day="07:00"), 31.5, a=Does(seconds=0))
    assert [start / HOUR for start in stage.starts("a")] == [7, 17, 27, 31]


def test_a_job_with_set_times_becomes_a_job_for_each(jobs):
    imported = jobs(job("a", cyclic=1, cyclic_type="S", cyclic_times_sequence="0300,0900,1400"), new_day="07:00")
    assert imported.notes == []
    stage = day(imported, 30)
    assert [stage.starts(name) for name in ("a", "a-1400", "a-0300")] == [[9 * HOUR], [14 * HOUR], [27 * HOUR]]
    assert set(stage.commands()) == {"./a.sh"}


def test_what_follows_a_cyclic_job_starts_after_its_first_pass(jobs):
    imported = jobs(job("a", adds("ok"), cyclic=1, interval="00001H"), job("b", awaits("ok")))
    assert day(imported).starts("b") == [10]
    assert day(imported, a=1).starts("b") == []


def test_a_cyclic_job_that_uses_up_its_condition_does_not_spin(jobs):
    imported = jobs(job("a", adds("ok")), job("b", awaits("ok"), deletes("ok"), cyclic=1, interval="0M"))
    assert imported.noted("so here it runs once")
    assert day(imported).started == ["a", "b"]


def test_a_polling_loop_stops_and_lets_the_next_job_go(jobs):
    poll = job("poll", on("*ARRIVED*", do("SPCYC"), do_add("there")), cyclic=1, interval="00010M", ind_cyclic="END")
    imported = jobs(poll, job("load", awaits("there")))
    assert imported.notes == imported.noted("a pass that fails")
    assert day(imported, poll=[0, 0, gives("on1=Y")]).started == ["poll", "poll", "poll", "load"]
    assert "load" not in day(imported).started


def test_patterns_are_found_in_real_output_and_the_exit_code_is_kept(really, wl):
    run = really(
        job(
            "found",
            on("*rows: ?? [ok]*", do_add("x")),
            on("*a.c*", do_add("y")),
            cmdline="echo 'rows: 12 [ok] abc' # !",
        ),
        job("x", awaits("x"), cmdline="true"),
        job("y", awaits("y"), cmdline="true"),
        job("spoilt", on("*ORA-*", do("NOTOK")), on("*it's*", do("NOTOK")), cmdline='echo "it\'s" >&2'),
        job("forgiven", on("*no rows*", do("OK")), cmdline="echo no rows; exit 3"),
        job("broken", on("*no rows*", do("OK")), cmdline="exit 3"),
        job("again", on("*busy*", do("RERUN")), maxrerun=2, cmdline="test -e tried || echo busy; touch tried"),
        code=1,
    )
    names = ("found", "x", "y", "spoilt", "forgiven", "broken")
    assert [states(run)[name] for name in names] == ["succeeded", "succeeded", "skipped", "failed", "warning", "failed"]
    assert outcomes(run, "again") == ["reschedule", "success"]
    assert wl.out("logs", 1, "found").startswith("rows: 12 [ok] abc\n")


@pytest.mark.parametrize(
    ("blocks", "codes", "result", "state"),
    [
        ((), [1], "error", "failed"),
        ((on("NOTOK", do("RERUN")),), [1], "error error error", "failed"),
        ((on("COMPSTAT EQ 7", do("RERUN")),), [7, 1], "reschedule error", "failed"),
        ((on("COMPSTAT LE 4", do("OK")),), [4], "success", "succeeded"),
        ((on("COMPSTAT LE 4", do("OK")),), [5], "error", "failed"),
        ((on("COMPSTAT EQ EVEN", do("OK")),), [6], "success", "succeeded"),
        ((on("COMPSTAT=0", do("NOTOK")),), [0], "error", "failed"),
        ((on("NOTOK", do("OK")),), [1], "error", "warning"),
    ],
)
def test_on_blocks_decide_the_result_and_maxrerun_alone_is_no_retry(jobs, blocks, codes, result, state):
    run = day(jobs(job("a", *blocks, maxrerun=2, interval="00005M")), a=codes).result()
    assert (run.outcomes("a"), run.states("a")) == (result, state)


def test_a_job_that_could_not_be_translated_is_not_made_green_by_its_on_blocks(really, wl):
    run = really(job("a", on("COMPSTAT EQ 1", do("OK")), on("NOTOK", do("OK")), appl_type="SAP"), code=1)
    assert states(run)["a"] == "failed"
    assert "a was not imported: it is a job of the plug-in SAP" in wl.out("logs", 1, "a")


def test_a_command_whose_script_has_no_run_bit_stays_off(really, wl):
    wl.write("purge.sh", "#!/bin/sh\necho purged >> journal\n")
    assert states(really(job("a", cmdline="./purge.sh"), code=1))["a"] == "failed" and not wl.journal


def test_confirm_holds_a_job_and_a_dummy_runs_nothing(jobs):
    stage = day(jobs(job("a", confirm=1), job("b", confirm=0), job("c", tasktype="Dummy", cmdline="")))
    assert (stage.started, stage.result().states("a c")) == (["b"], "held succeeded")


def test_pools_locks_and_priorities_decide_who_goes_first(jobs):
    pool, lock = element("QUANTITATIVE", name="DB", quant=2), element("CONTROL", name="ledger", type="E")
    imported = jobs(job("a", pool, priority="ZZ"), job("b", pool, priority="10"), job("c", lock), job("d", lock))
    assert imported.config == {"queue": {"DB": {"slots": 2}}}
    assert [day(imported).starts(name) for name in "abcd"] == [[10], [0], [0], [10]]


def test_a_host_that_all_jobs_share_is_written_once(jobs):
    imported = jobs(*(job(name, nodeid="db1", run_as="etl") for name in "abc"))
    assert imported.plans["f"].count("<agentid>etl@db1</agentid>") == 1
    assert imported.config == {"agent": {"etl@db1": {"kind": "local"}}}
    assert {process.attempt.agent for process in day(imported).processes.values()} == {"etl@db1"}


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"nodeid": "db1"}, "agent db1 is not configured"),
        ({"nodeid": "local"}, "agent local-site is not configured"),
        ({"run_as": "etl"}, "agent as-etl is not configured"),
        ({"dayscal": "BANK"}, "there is no calendar 'BANK'"),
        ({"dayscal": "US"}, "there is no calendar 'US-site'"),
        ({"days": "15", "confcal": "BANK", "shift": "Next Day"}, "there is no calendar 'BANK'"),
    ],
)
def test_no_job_starts_on_a_host_a_user_or_days_that_the_import_would_have_to_guess(jobs, attributes, words):
    imported = jobs(job("a", **attributes), job("b"))
    imported.toml = imported.as_written
    stage = day(imported)
    assert (stage.started, stage.result()["state"]) == ([], "failed")
    assert words in stage.result()["reason"]


def test_a_shout_for_lateness_raises_the_late_alert(jobs):
    shouts = element("SHOUT", when="LATETIME", time="0100"), element("SHOUT", when="EXECTIME", time=">015")
    stage = day(jobs(job("a", *shouts)), a=Does(seconds=2 * HOUR))
    assert [str(notice.event) for notice in stage.notices] == ["late", "late"]


@pytest.mark.parametrize(
    ("member", "words"),
    [
        (
            job("a", on("NOTOK", element("DOMAIL", dest="ops"))),
            'DOMAIL DEST="ops" under ON STMT="*" CODE="NOTOK" is not',
        ),
        (job("a", on("RUNCOUNT = 3", do("OK"))), 'ACTION="OK" under ON'),
        (job("a", on("NOTOK", do("RERUN"))), 'ACTION="RERUN" under ON'),
        (job("a", on("OK", element("DOFORCEJOB", table_name="other", name="x"))), "DOFORCEJOB"),
        (job("a", *(element("QUANTITATIVE", name=name) for name in "PQ")), "a job has one queue"),
        (job("a", element("CONTROL", name="L", type="S")), "now exclusive"),
        (job("a", element("NOVELTY", size=1)), 'NOVELTY SIZE="1" is not carried'),
        (job("a", timeuntil="0500"), 'TIMEUNTIL="0500" is not carried'),
        (job("a", timezone="EST"), "one timezone"),
        (job("a", maxrerun=3), "makes no retry"),
        (job("a", cyclic=1, interval="5M", ind_cyclic="S"), "counts from the end"),
        (job("a", timefrom="2560"), "This job fails"),
        (job("a", cmdline="ctmfw /in/x CREATE"), "calls ctmfw"),
        (job("a", cmdline=r"C:\etl\run.bat"), "for Windows"),
        (job("a", cmdline=""), "has no command"),
    ],
    ids=lambda value: value[:25] if "<" not in value else "",
)
def test_what_is_not_carried_is_in_the_report_and_in_the_plan(jobs, member, words):
    imported = jobs(member)
    assert imported.noted(words)
    assert words in " ".join(imported.plans["f"].split())
