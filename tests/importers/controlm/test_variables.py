import pytest

from tests.importers.controlm.exports import adds, awaits, do_add, element, job, on, variable

# On Wednesday 1 March 2028, in a leap year, for a job that runs on Mondays and Wednesdays.
EXPANSIONS = {
    "%%ODATE %%$ODATE": "280301 20280301",
    "%%OYEAR %%$OYEAR %%OCENT %%OMONTH %%ODAY %%OWDAY %%OJULDAY": "28 2028 20 03 01 3 061",
    "%%PREV %%$PREV %%$NEXT": "280228 20280228 20280306",
    "%%ODAY..%%OMONTH %%ODAY.%%OMONTH a_%%$ODATE..csv": "01.03 0103 a_20280301.csv",
    "%%YESTERDAY %%SHORT %%MONTH_OF_IT": "20280229 280311 02",
    "%%$WCALC %%$ODATE +3 BANK": "20280306",
    "%%SUBSTR %%WORD 2 3": "bcd",
    "%%NEXT_YEAR": "2029",
    "'a%%BLANK2.b'": "a  b",
    "%%JOBNAME %%SCHEDTAB %%APPLIC %%RUNCOUNT": "a f ledger 1",
    "%%ROOT/bin %%HIDDEN": "/srv/etl/bin folder+job",
    "%%SPLIT": "x y",
    r"%%#WORD.x '%%#$ODATE %%%#%PARM1 %%\#G %%#A%%WORD' %%ESCAPED": r"%%WORD.x %%$ODATE %%PARM1 %%\G %%Aabcdef %%WORD",
    "$(echo shell) '%%WORD' 100%": "shell abcdef 100%",
}


def test_variables_and_functions_come_out_as_control_m_documents_them(really, wl):
    really(
        variable("ROOT", "/srv/etl"),
        variable("HIDDEN", "folder"),
        job(
            "a",
            variable("HIDDEN", "%%HIDDEN+job"),
            variable("YESTERDAY", "%%$CALCDATE %%$ODATE -1"),
            variable("SHORT", "%%CALCDATE %%ODATE +10"),
            variable("MONTH_OF_IT", "%%SUBSTR %%YESTERDAY 5 2"),
            variable("NEXT_YEAR", "%%$OYEAR %%PLUS 1"),
            variable("WORD", "abcdef"),
            variable("ESCAPED", "%%#WORD"),
            variable("SPLIT", "'x'    y"),
            cmdline="\n".join(f"echo {text}" for text in EXPANSIONS),
            weekdays="1,3",
            application="ledger",
        ),
    )
    assert wl.out("logs", 1, "a").splitlines() == list(EXPANSIONS.values())
    assert "<var><name>ROOT</name><value>/srv/etl</value></var>" in (wl.folder / "out/f.xml").read_text()


def test_without_the_o_a_date_is_the_clocks(jobs):
    stage = jobs(job("a", cmdline="x %%$ODATE %%$DATE %%DAY %%TIME", timefrom="0130"), new_day="07:00").stage()
    assert stage.play(30 * 3600).commands() == ["x 20270104 20270105 05 013000"]


def test_scripts_get_their_arguments_and_the_exit_codes_of_hooks_are_ignored(really, wl):
    wl.write("bin/load.sh", 'echo "load $1 [$2] $3" >> journal')
    arguments = variable("PARM1", "%%ODATE"), variable("PARM3", "c")
    hooks = variable("PRECMD", "echo pre >> journal; exit 1"), variable("POSTCMD", "echo post >> journal; false # x")
    embedded = {"use_instream_jcl": "Y", "instream_jcl": "#!/bin/bash\r\n[[ -n $1 ]] &&\r\necho $1 %%JOBNAME"}
    really(
        job("a", *arguments, *hooks, tasktype="Job", cmdline="", memlib=wl.folder / "bin", memname="load.sh"),
        job("b", *arguments, tasktype="Job", cmdline="", **embedded),
    )
    assert wl.journal == ["pre", "load 280301 [] c", "post"]
    assert wl.out("logs", 1, "b") == "280301 b"


def test_a_variable_from_outside_is_a_variable_of_the_plan(jobs):
    imported = jobs(job("a", cmdline=r"x %%\REGION %%\\pool\KEY"))
    assert imported.noted("until you set the variable REGION")
    imported.toml = '[vars]\nREGION = "north"\npool_KEY = "7"'
    assert imported.stage().play(60).commands() == ["x north 7"]


def test_a_variable_that_nothing_reads_is_noted(jobs):
    assert jobs(job("a", variable("MODE", "full"))).noted("no command reads %%MODE=full")


def test_an_escaped_name_is_text_and_asks_for_no_variable(jobs):
    imported = jobs(job("a", cmdline="x %%#NAME"))
    assert imported.notes == []
    assert imported.stage().play(60).commands() == ["x %%NAME"]


def test_variables_are_resolved_in_the_host_the_user_and_the_shell(jobs):
    script = {"tasktype": "Job", "cmdline": "", "use_instream_jcl": "Y", "instream_jcl": "#!%%BIN/bash\nx %%NODEID"}
    values = variable("HOST", "db1"), variable("BIN", "/opt/bin")
    imported = jobs(*values, job("a", variable("WHO", "etl"), nodeid="%%HOST..lan", run_as="%%WHO", **script))
    assert imported.noted('%%HOST..lan is taken to stand for "db1.lan"')
    assert not imported.noted("no command reads")
    (process,) = imported.stage().play(60).processes.values()
    assert (process.attempt.agent, process.attempt.command) == ("etl@db1.lan", "x db1.lan")
    assert "/opt/bin/bash" in str(process.launch)


@pytest.mark.parametrize(
    ("tag", "names", "starts"),
    [
        ("CONTROL", ("%%DB", "sales", "%%DB"), [0, 10, 0]),
        ("CONTROL", ("day,%%$ODATE", "day_20270104", "day"), [0, 10, 0]),
        ("QUANTITATIVE", ("%%DB", "sales", "%%DB"), [0, 10, 0]),
    ],
)
def test_jobs_share_a_lock_or_pool_by_its_resolved_name(jobs, tag, names, starts):
    members = (
        job(name, variable("DB", value), element(tag, name=resource))
        for name, value, resource in zip("abc", ("sales", "", "stock"), names, strict=True)
    )
    stage = jobs(*members).stage().play(60)
    assert [stage.starts(name)[0] for name in "abc"] == starts


def test_a_host_or_pool_that_only_a_run_knows_has_no_table_and_is_noted(jobs):
    imported = jobs(job("a", element("QUANTITATIVE", name=r"%%\SITE-db"), nodeid=r"%%\SITE"))
    assert len(imported.noted("declare each name that it can have")) == 2
    assert imported.config == {}
    imported.toml = '[vars]\nSITE = "north"\n[agent.north]\nkind = "local"\n[queue.north-db]\nslots = 1'
    assert [each.attempt.agent for each in imported.stage().play(60).processes.values()] == ["north"]


def test_conditions_are_joined_by_their_resolved_names(jobs):
    producers = job("a", adds("%%JOBNAME-ok")), job("b", on("OK", do_add("%%JOBNAME-ok")))
    stage = jobs(job("c", variable("FIRST", "b"), awaits("a-ok"), awaits("%%FIRST-ok")), *producers).stage()
    assert stage.play(60).started == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("member", "words"),
    [
        (job("a", adds("%%ELSEWHERE-ok")), "the variables of %%ELSEWHERE-ok are not resolved"),
        (job("a", dayscal="%%CAL"), 'the variables of DAYSCAL="%%CAL" are not resolved'),
        (job("a", element("RULE_BASED_CALENDARS", name="%%CAL")), 'the variables of NAME="%%CAL" of RULE_BASED'),
        (job("%%X", cmdline="x"), 'the variables of JOBNAME="%%X" are not resolved'),
        (job("a", nodeid="%%GETENV HOST"), "no counterpart outside a command. This job fails"),
        (job("a", nodeid="%%NODEID"), "50 levels. This job fails"),
    ],
    ids=lambda value: "" if "<" in value else value[:30],
)
def test_a_variable_that_cannot_be_resolved_is_noted(jobs, member, words):
    imported = jobs(member)
    assert imported.noted(words)
    assert not imported.noted("until you set the variable")


DOUBLING = [variable(f"V{number + 1}", f"%%V{number} %%V{number}") for number in range(40)]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("x %%$JULIAN %%ODATE", "%%$JULIAN has no counterpart"),
        ("x %%SUBSTR a", "lacks some of its 3 arguments"),
        ("x %%$CALCDATE %%$ODATE soon", "needs a number"),
        ("x %%$NEXT", "cannot be worked out"),
        ("x $%%ODATE", "a $ directly before"),
        ("x %%V40", "more than 100,000 characters"),
    ],
)
def test_a_command_that_cannot_be_worked_out_fails_and_is_kept_in_a_comment(jobs, command, words):
    imported = jobs(job("a", variable("V0", "x y"), *DOUBLING, cmdline=command, days="1"))
    assert words in imported.noted("This job fails")[0]
    assert f"<!-- {command} -->" in imported.plans["f"]
