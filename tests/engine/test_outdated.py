"""A rerun that changes outputs which other nodes of the run have gone by."""

import pytest

from tests.engine.stage import Does, gives
from tests.engine.test_copies import LISTED, instance, setting
from tests.markup import job, parallel, serial, tag

FIRST, SECOND = gives("t=a"), gives("t=a", "t=b")
READ = "$(output('list', 't'))"


def follow_advice(stage):
    for cause in stage.report("why", run="1")["causes"]:
        for action in (each for each in cause["actions"] if each["verb"] == "rerun"):
            stage.ask("rerun", 1, action["node"], downstream=True).play()
    return stage.result()


@pytest.mark.parametrize(
    "reader",
    [
        job("load", foreach=LISTED),
        job("load", f"load {READ}"),
        job("load", env=f"T={READ}", foreach="x,y"),
        job("load", condition="output('list', 't') == 'b'"),
        serial("load", job("inner"), condition="output('list', 't') == 'a'"),
        tag("flow", "load", progname="child", para=f"T={READ}"),
    ],
)
def test_the_run_is_a_warning_with_a_caveat_until_they_have_run_again(stage, reader):
    stage.load(job("work", "work $(T)"), "child")
    stage.run(serial("all", job("list"), reader), list=[FIRST, SECOND])
    stage.ask("rerun", 1, "list").play(5).crash()
    run = stage.play().result()
    assert run["state"] == "warning" and "went by the output t of list" in run["outdated"]
    assert [each["run"] for each in stage.report("overview")["stale"]] == [1]
    assert "wloadctl rerun 1 load --downstream" in stage.why(1)
    run = follow_advice(stage)
    assert (run["state"], run["outdated"], stage.report("overview")["stale"]) == ("succeeded", None, [])


@pytest.mark.parametrize("again", [FIRST, gives("t=a", "took=12")])
def test_a_rerun_that_gives_the_same_needs_nobody(stage, again):
    stage.run(serial("all", job("list"), job("load", foreach=LISTED)), list=[FIRST, again])
    assert stage.ask("rerun", 1, "list").play().result()["state"] == "succeeded"


def test_nor_does_one_with_downstream_or_a_second_that_changes_it_back(stage):
    stage.run(serial("all", job("list"), job("load", foreach=LISTED)), list=[FIRST, SECOND, FIRST, SECOND])
    assert stage.ask("rerun", 1, "list", downstream=True).play().result()["state"] == "succeeded"
    assert [stage.ask("rerun", 1, "list").play().result()["state"] for _ in range(2)] == ["warning", "succeeded"]


def test_a_message_counts_and_so_does_a_value_by_way_of_a_variable_or_a_parameter(stage):
    used = instance(stage, "i", job("use", "use $(T)"), "T=$(SEEN)")
    tree = serial("all", job("list"), setting("SEEN", "$(getjretmsg('list'))"), used)
    stage.run(tree, list=[Does(message="a"), Does(message="b")])
    assert "set went by the message of list" in stage.ask("rerun", 1, "list").play().result()["outdated"]
    assert "i.use went by" in stage.ask("rerun", 1, "set").play().result()["outdated"]
    assert follow_advice(stage)["state"] == "succeeded" and stage.commands()[-1] == "use b"


def test_a_live_run_has_the_caveat_as_soon_as_the_rerun_has_passed(stage):
    stage.begin(serial("all", job("list"), job("load", f"load {READ}")), list=[FIRST, SECOND], load=Does(0, 500))
    stage.play(20).ask("rerun", 1, "list").play(20)
    assert stage.result()["state"] == "running" and stage.report("overview")["stale"]
    assert stage.play().result()["state"] == "warning"


def test_a_fan_out_that_is_resumed_keeps_its_old_list_and_so_its_caveat(stage):
    stage.run(serial("all", job("list"), job("load", foreach=LISTED)), list=[FIRST, SECOND], **{"load[a]": [1, 0]})
    assert stage.ask("rerun", 1, "list").play().ask("resume", 1).play().result()["outdated"]


def test_a_job_that_is_resumed_reads_afresh(stage):
    stage.run(serial("all", job("list"), job("load", f"load {READ}")), list=[FIRST, SECOND], load=[1, 0])
    assert not stage.ask("rerun", 1, "list").play().result()["outdated"]
    assert stage.ask("resume", 1).play().result()["state"] == "succeeded"


def test_a_resume_that_changes_a_groups_outputs_counts_too(stage):
    either = job("use", "use $(output('a', 't', 'none'))", lean="a,b", runif="any-passed")
    stage.run(parallel("all", job("a"), job("b"), either), a=[1, FIRST])
    assert stage.ask("resume", 1).play().result()["outdated"]


def test_what_an_earlier_iteration_read_does_not_count(stage):
    loop = serial("pages", job("list"), job("show", "show $(AT)"), setting("AT", READ), cyclecount=2)
    stage.run(serial("all", setting("AT", "0", "first"), loop), list=[FIRST, SECOND])
    assert stage.ask("rerun", 1, "list").play().result()["state"] == "succeeded"


def test_ack_clears_it_for_good(stage):
    stage.run(serial("all", job("list"), job("load", foreach=LISTED), job("last")), list=[FIRST, SECOND])
    stage.ask("rerun", 1, "list").play().ask("ack", 1).ask("rerun", 1, "last").play()
    assert not stage.report("overview")["stale"]


def test_a_second_rerun_keeps_the_caveat_and_one_that_fails_needs_none(stage):
    other = job("other", "other $(output('first', 't'))")
    tree = serial("all", job("first"), other, job("list"), job("load", f"load {READ}"))
    stage.run(tree, first=FIRST, list=[FIRST, gives("t=x", code=1), SECOND, gives("t=c")])
    assert [bool(stage.ask("rerun", 1, "list").play().result()["outdated"]) for _ in range(3)] == [False, True, True]


def test_a_reader_of_its_own_copys_job_is_rerun_without_the_other_copies(stage):
    each = serial("each", job("list"), job("load", f"load {READ}"), foreach="a,b")
    stage.run(each, **{"list[a]": [FIRST, SECOND], "list[b]": FIRST})
    stage.ask("rerun", 1, "list[a]").play()
    assert follow_advice(stage)["state"] == "succeeded" and stage.started[4:] == ["list[a]", "load[a]"]
