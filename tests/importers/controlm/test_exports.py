"""The forms in which an export comes."""

import pytest

from tests.importers.controlm.exports import adds, awaits, element, export, folder, job
from wloadctl.errors import Refusal
from wloadctl.importers import controlm

NEW = """<DEFTABLE><SMART_FOLDER FOLDER_NAME="f" FOLDER_ORDER_METHOD="SYSTEM" CREATION_DATE="20200101" CRITICAL="0">
  <RULE_BASED_CALENDAR NAME="WEEK" WEEKDAYS="1,2" SHIFT="Ignore Job" SHIFTNUM="+00" MAXWAIT="00"/>
  <SUB_FOLDER JOBNAME="sub"><JOB JOBNAME="a" TASKTYPE="Command" CMDLINE="é %%X %%OWNER" RUN_AS="etl" SUB_APPLICATION="s"
      CYCLIC="1" CYCLIC_TYPE="C" IND_CYCLIC="E" INTERVAL="00005M">
    <VARIABLE NAME="%%X" VALUE="1=2"/><RULE_BASED_CALENDARS NAME="WEEK"/><OUTCOND NAME="x" ODATE="ODAT" SIGN="+"/>
    <ON STMT="*" CODE="OK"><DOACTION ACTION="SPCYC"/></ON></JOB></SUB_FOLDER>
  <JOB JOBNAME="b" TASKTYPE="Command" CMDLINE="b">
    <INCOND NAME="x" ODATE="ODAT" AND_OR="A"/><OUTCOND NAME="x" ODATE="ODAT" SIGN="-"/></JOB>
</SMART_FOLDER></DEFTABLE>"""
OLD = """<DEFTABLE><SCHED_GROUP TABLE_NAME="f" TABLE_USERDAILY="SYSTEM">
  <TAG TAG_NAME="WEEK" WEEKDAYS="1,2" SHIFT="IGNOREJOB"/>
  <SUB_TABLE JOBNAME="sub"><JOB JOBNAME="a" TASKTYPE="Command" CMDLINE="é %%X %%OWNER" OWNER="etl" GROUP="s"
      CYCLIC="1" CYCLIC_TYPE="Interval" IND_CYCLIC="END" INTERVAL="5">
    <AUTOEDIT EXP="%%X=1=2"/><TAG_NAMES TAG_NAME="WEEK"/><OUTCOND NAME="x" ODATE="ODAT" SIGN="ADD"/>
    <ON STMT="*" CODE="OK"><DO ACTION="SPCYC"/></ON></JOB></SUB_TABLE>
  <JOB JOBNAME="b" TASKTYPE="Command" CMDLINE="b">
    <INCOND NAME="x" ODATE="ODAT" AND_OR="AND"/><OUTCOND NAME="x" ODATE="ODAT" SIGN="DEL"/></JOB>
</SCHED_GROUP></DEFTABLE>"""


@pytest.fixture
def read(importing):
    return lambda content, new_day="00:00", encoding=None: importing(
        controlm.convert, "x.xml", content, new_day, encoding
    )


@pytest.mark.parametrize(
    "content",
    [
        OLD,
        NEW.replace("\n", "\r\n").encode("utf-8-sig"),
        NEW.encode("utf-16"),
        f'<?xml version="1.0" encoding="ISO-8859-1"?>{NEW}'.encode("latin-1"),
        NEW.replace("<DEFTABLE>", '<DEFTABLE xmlns="urn:x"><WORKSPACE>').replace("</DEFT", "</WORKSPACE></DEFT"),
    ],
    ids=["old spelling", "Windows", "UTF-16", "Latin-1", "workspace"],
)
def test_another_form_gives_the_same_plan(read, content):
    plain = read(NEW)
    assert plain.notes == plain.noted("the agent as-etl") + plain.noted("a pass that fails")
    assert plain.stage().play(600).commands() == ["é 1=2 etl", "b"]
    assert read(content).plans == plain.plans


def test_an_encoding_that_is_not_declared_is_asked_for(read):
    with pytest.raises(Refusal, match="pass --encoding"):
        read(NEW.encode("latin-1"))
    assert read(NEW.encode("latin-1"), encoding="windows-1252").plans == read(NEW).plans


def test_new_day_is_checked_and_a_guess_at_it_is_noted(read):
    assert read(NEW, None).noted("give it with --new-day")
    with pytest.raises(Refusal, match="write HH:MM"):
        read(NEW, "7am")


def test_no_job_is_lost_whatever_its_name_or_place(read):
    first = folder("f", job("f"), job("a"), job("a"), job("x/y,z"), element("BOX", job("boxed")), job("", memname=""))
    imported = read(export(first, folder("f", job("twin")), job("loose", parent_folder="g"), folder("empty")))
    assert list(imported.plans) == ["f", "f-2", "g", "empty"]
    stage = imported.stage()
    stage.trigger("g")
    assert sorted(stage.play(60).started) == ["a", "a-2", "boxed", "f", "loose", "twin", "unnamed", "x_y_z"]
    assert len(imported.noted("is renamed")) == 4


def test_a_new_job_changes_only_its_own_lines(jobs):
    members = [job("a", adds("ok")), job("b", awaits("ok"), awaits("feed"), critical=1)]
    before, after = (jobs(*each).plans["f"].splitlines() for each in (members, [job("new"), *members]))
    assert [line for line in after if "./new.sh" not in line] == before


def test_a_long_chain_needs_no_deep_stack(jobs):
    chain = (job(f"j{number}", awaits(f"c{number + 1}"), adds(f"c{number}")) for number in range(1500))
    assert jobs(*chain).plans["f"].count("<lean>") == 1501


def test_folders_nested_deeper_than_a_plan_allows_are_refused(read):
    with pytest.raises(Refusal, match="levels deep"):
        read(export(folder("f", "<SUB_FOLDER>" * 120 + job("a") + "</SUB_FOLDER>" * 120)))
