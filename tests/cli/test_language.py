"""check, show, eval and next."""

import pytest

from tests.markup import job, plan, serial, tag


def test_check_reports_every_file_and_notes_what_a_run_would_lack(wl):
    good = wl.write("good.xml", job("a", "x $(WHO)", agentid="far"))
    done = wl.call("check", good)
    assert done.stdout == "good.xml: ok, 1 job\n" and "--var WHO=" in done.stderr and "[agent.far]" in done.stderr
    message = wl.refusal("check", wl.write("one.xml", "<sh/>"), good, "missing.xml")
    assert "\none.xml:1: " in f"\n{message}" and "missing.xml: No such file" in message


def test_check_notes_a_variable_of_the_plan_that_is_written_as_the_shells(wl):
    jobs = serial(
        "root",
        job("slip", "rm -r old/${rundate}", para="$TABLE"),
        job("loop", "for item in a b; do echo $item $HOME $(plan); done"),
        job("given", "echo $REGION", env="REGION=$(REGION)"),
    )
    (result,) = wl.json("check", wl.write("plan.xml", plan("p", jobs, {"TABLE": "t", "REGION": "eu"})))
    assert [note.rpartition("write ")[2] for note in result["notes"]] == ["$(TABLE)", "$(rundate)"]


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (job("a", "load $(rundate-1)"), "$(rundate-1) is not worked out"),
        (tag("modivarv", para="varname=N,varvalue=$($(N)+1)"), "$($(N)+1) is not worked out"),
        (serial("s", tag("modivarv", para="varname=N,varvalue=3"), job("a", splitcount="$(N)")), "before any modivarv"),
        (tag("flow", "again", progname="p"), "would call itself"),
    ],
)
def test_check_notes_what_will_not_do_as_it_seems_to(wl, node, words):
    (result,) = wl.json("check", wl.write("plan.xml", plan("p", node, {"N": "1"})))
    assert [words in note for note in result["notes"]] == [True]


def test_show_says_where_each_value_came_from(wl):
    path = wl.write("plan.xml", serial("root", job("a", timeout=5), maxnum=3))
    assert "maxnum = 3  (from root)" in wl.out("show", path) and "errdelay" not in wl.out("show", path)
    assert "errdelay = 30  (default)" in wl.out("show", path, "--defaults")
    assert wl.json("show", path)["nodes"][1]["attributes"]["timeout"] == {"value": "5", "from": "a"}


@pytest.mark.parametrize(
    ("expression", "text", "value"), [("$(N) / 2", "3.5", 3.5), ("dayofweek() == 5", "true", True)]
)
def test_eval_prints_text_or_json(wl, expression, text, value):
    words = "eval", expression, "--var", "N=7", "--at", "2027-01-07T23:30+00:00", "--timezone", "Asia/Shanghai"
    assert (wl.out(*words), wl.json(*words)) == (text, value)


def test_next_prints_due_times_with_their_offset(wl):
    due = wl.json("next", "30 2 * * *", "--from", "2027-03-27T12:00", "--timezone", "Europe/Berlin", "--count", 2)
    assert due == ["2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (("eval", "1 +"), ""),
        (("eval", "1", "--at", "tomorrow"), "2027-01-04T02:30"),
        (("eval", "1", "--var", "N"), "NAME=VALUE"),
        (("next", "@daily", "--timezone", "Europe/Berln"), "Europe/Berlin"),
        (("next", "continuous"), "no due times"),
        (("status", "9" * 30), "no run"),
        (("status", "plan@04.01.2027"), "2027-01-04"),
        (("status", "caf\udce9"), "UTF-8"),
        (("run", "nightly"), "wloadctl load"),
        (("var", "set", "plan", "A"), "PLAN NAME VALUE"),
        (("--config", "nowhere.toml", "plans"), "cannot read"),
        (("--home", "/dev/null/home", "plans"), "--home"),
    ],
)
def test_a_mistake_is_exit_2_with_advice(wl, words, advice):
    assert advice in wl.refusal(*words)


def test_words_from_other_schedulers_lead_to_ours(wl):
    message = wl.refusal("check", wl.write("plan.xml", job("a", retries=3, depends="b", deadline="6am")))
    assert "did you mean attempts" in message and "did you mean needs" in message and "HH:MM" in message
    assert "did you mean rundate" in wl.call("check", wl.write("plan.xml", job("a", "x $(RUNDATE)"))).stderr
