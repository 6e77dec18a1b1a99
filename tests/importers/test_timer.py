import pytest

from wloadctl.errors import Refusal
from wloadctl.importers import timer
from wloadctl.plan import attributes as attr
from wloadctl.plan.reader import read_plan

TIMER = """<parallel>
  <name>timer</name><maxnum>3</maxnum><env>A=1</env>
  <!-- Keeps a week. -->
  <sh><name>purge</name><progname>./purge.sh</progname><para>&amp;&amp; b</para><timingplan>230001 d 1</timingplan></sh>
  <serial>
    <errdelay>5</errdelay><TimingPlan>* h 12</TimingPlan>
    <sh><name>poll</name><progname>./poll.sh $(DIR)</progname><maxnum>2</maxnum><timingplan>* m 5</timingplan></sh>
    <kjbjob><name>sync</name><progname>sync.kjb</progname><agentid>magt1</agentid></kjbjob>
  </serial>
  <sh><name>odd</name><progname>./odd.sh</progname><period>w</period><timingplan>010000 d 1</timingplan></sh>
  <sh><name>never</name><progname>./never.sh</progname></sh>
  <end/>
</parallel>"""


@pytest.fixture
def imported(importing):
    return importing(timer.convert, "chores.xml", TIMER, None)


def test_each_job_is_a_plan_with_its_schedule_and_what_it_inherited(imported, tmp_path):
    assert list(imported.plans) == [f"chores.{name}" for name in ("purge", "poll", "sync", "odd", "never")]
    plan = read_plan(str(tmp_path / "out/chores.poll.xml"), {})
    job = plan.node("poll")
    assert [each.text for each in plan.options.schedule] == ["* m 5"]
    assert [job.text(each) for each in (attr.MAXNUM, attr.ERRDELAY, attr.ENV)] == ["2", "5", "A=1"]
    assert job.text(attr.WORKDIR) == str(tmp_path)
    assert "<schedule>* h 12</schedule>" in imported.plans["chores.sync"]
    assert "<!-- Keeps a week. -->" in imported.plans["chores.purge"]


def test_what_lies_outside_the_file_gets_a_table_and_a_note(imported):
    assert imported.config["agent"] == {"magt1": {"kind": "local"}}
    assert "exit 1" in imported.config["jobtype"]["kjbjob"]["command"]
    for words in ("variable DIR", "job type kjbjob", "agent magt1", "no timingplan", "<end> does nothing"):
        assert imported.noted(words), words


def test_a_job_that_would_be_refused_fails_on_its_schedule_and_keeps_its_text(imported):
    assert imported.noted("<period>")[0].startswith("10: odd: ")
    assert "./odd.sh" in imported.plans["chores.odd"]
    stage = imported.stage().play(3700)
    assert any("odd was not imported" in command for command in stage.commands())


def test_a_job_of_a_stand_in_type_fails_whatever_its_codes_of_success(wl):
    job = "<name>a</name><progname>a.kjb</progname><successv>0-4</successv><timingplan>* m 5</timingplan>"
    wl.write("chores.xml", f"<parallel><kjbjob>{job}</kjbjob></parallel>")
    wl.call("import", "timer", "chores.xml", "--out", "out", code=1)
    wl.configure((wl.folder / "out/wloadctl.toml").read_text())
    wl.call("run", "out/chores.a.xml", code=1)
    assert "kjbjob has no command yet" in wl.out("logs", 1, "a")


def test_an_ordinary_plan_is_refused(importing):
    with pytest.raises(Refusal, match="no timer"):
        importing(timer.convert, "plan.xml", "<sh><name>a</name><progname>a</progname></sh>", None)


def test_check_refuses_a_timer_and_points_to_the_import(wl):
    wl.write("chores.xml", TIMER)
    assert "wloadctl import timer" in wl.refusal("check", "chores.xml")
