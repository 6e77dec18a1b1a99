"""What belongs to each copy of a fan-out, and to each instance of a template."""

import pytest

from tests.engine.stage import MONDAY, Does, gives
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.engine import Part, SetPlanVariable, StartRun
from wloadctl.errors import Refusal
from wloadctl.operations.notes import notes

LISTED = "$(outputs('list', 't'))"


def setting(name, value, called="set", **attributes):
    return tag("modivarv", called, para=f"varname={name},varvalue={value}", **attributes)


def instance(stage, name, body, para="T=1", **attributes):
    (stage.folder / "template.xml").write_text(body)
    return tag("include", name, progname="template.xml", para=para, **attributes)


def noted(stage, xml):
    return "\n".join(notes(stage.context.site, stage.read(xml), "plan", {}))


@pytest.mark.parametrize(
    ("fan_out", "test", "runs"),
    [
        ({"foreach": "a,b"}, "$(item) == 'b'", ["load[b]"]),
        ({"foreach": LISTED}, "$(item) != 'b'", ["load[a]"]),
        ({"splitcount": 3}, "$(split) > 1", ["load[2]", "load[3]"]),
        ({"splitcount": 3}, "$(splitcount) == 3 and $(item) == 2", ["load[2]"]),
    ],
)
def test_a_condition_that_reads_a_copys_values_is_asked_for_each_copy(stage, fan_out, test, runs):
    run = stage.run(serial("all", job("list"), job("load", condition=test, **fan_out)), list=gives("t=a", "t=b"))
    assert (run["state"], stage.started[1:]) == ("succeeded", runs)


def test_any_other_condition_is_asked_once_before_the_list_is_read(stage):
    run = stage.run(serial("all", job("list", condition="1 == 2"), job("load", foreach=LISTED, condition="1 == 2")))
    assert run.states("load") == "skipped"


def test_shards_inside_a_copy_leave_its_item_to_it(stage):
    stage.run(serial("each", job("load", splitcount=2, condition="$(item) == 'b'"), foreach="a,b"))
    assert stage.started == ["load[b][1]", "load[b][2]"]


def test_a_list_inside_a_copy_has_its_own_item(stage):
    stage.run(serial("each", job("load", foreach="x,y", condition="$(item) == 'y'"), foreach="a"))
    assert stage.started == ["load[a][y]"]


def test_a_condition_that_mixes_its_own_copys_value_with_an_outer_ones_is_refused(stage):
    with pytest.raises(Refusal, match=r"own \$\(item\) hides that of the fan-out around it"):
        stage.load(
            serial("each", job("load", splitcount=2, condition="$(item) == 'b' and $(split) == 2"), foreach="a,b")
        )


def test_autorun_and_notbefore_are_each_copys_own(stage):
    stage.run(
        parallel(
            "all", job("gated", foreach="Y,N", autorun="$(item)"), job("timed", foreach="5,50", notbefore="$(item)")
        )
    )
    assert stage.result().states("gated[Y] gated[N]") == "succeeded held"
    assert stage.starts("timed[5]") + stage.starts("timed[50]") == [5, 50]


def test_until_and_deadline_are_each_copys_own(stage):
    stage.files["f"] = MONDAY + 100
    watch = tag("filewatch", "feed", progname="f")
    run = stage.run(
        parallel(
            "all",
            serial("each", watch, foreach="20,200", until="$(item)"),
            job("b", foreach="5,50", deadline="$(item)"),
        )
    )
    assert (run.states("feed[20] feed[200]"), run["late"]) == ("failed succeeded", ["b[5]"])


def test_a_loop_that_reads_a_copys_values_is_each_copys_own(stage):
    stage.run(job("load", foreach="1,3", cyclecount=0, cyclebreak="$(cycle) == $(item)"))
    assert sorted(stage.started) == ["load[1]", *["load[3]"] * 3]


def test_restartall_and_the_title_are_each_copys_own(stage):
    gang = parallel(
        "g", job("a"), job("b"), foreach="Y,N", restartall="$(item)", reschedulev=75, monititle="of $(item)"
    )
    stage.run(gang, **{"a[Y]": [Does(75, 1), 0], "a[N]": [Does(75, 1), 0]})
    assert (stage.started.count("b[Y]"), stage.started.count("b[N]")) == (2, 1)
    assert stage.report("node_detail", run="1", node="g[N]")["title"] == "of N"


def test_an_ignoreerr_that_is_for_each_copy_does_not_excuse_the_whole(stage):
    never = "if(1 == 2) CTL_DOIT else CTL_WAIT"
    run = stage.run(job("load", foreach="core,x", condition=never, until=5, ignoreerr="$(item) != 'core'"))
    assert run["state"] == "failed"


def test_an_item_that_is_read_outside_every_copy_gets_a_note(stage):
    around = serial("all", job("load", foreach="a,b"), condition="$(item) == 'b'")
    assert "$(item) is empty here" in noted(stage, around)
    assert not noted(stage, job("load", "work $(item)", foreach="a,b", condition="$(item) == 'b'"))


def test_a_variable_that_a_copy_sets_is_its_own_through_a_crash(stage):
    stage.begin(serial("each", setting("T", "$(item)"), job("think"), job("load", "load $(T)"), foreach="a,b,c"))
    stage.play(5).crash()
    assert stage.play().commands()[3:] == ["load a", "load b", "load c"]
    assert "T" not in stage.report("variables", run="1")


def test_so_is_one_that_an_instance_sets_and_the_runs_value_stays(stage):
    body = serial("s", job("before", "before $(X)"), setting("X", "$(T)"), job("think"), job("load", "load $(X)"))
    both = parallel("both", instance(stage, "a", body, "T=a"), instance(stage, "b", body, "T=b"))
    stage.run(serial("all", setting("X", "run", "first"), both, job("after", "after $(X)")))
    assert [each for each in stage.commands() if each != "true"] == [
        *["before run"] * 2,
        "load a",
        "load b",
        "after run",
    ]
    stage.ask("rerun", 1, "b.before").play().ask("rerun", 1, "a.load").play()
    assert stage.commands()[-2:] == ["before run", "load a"]


def test_a_rerun_inside_a_copy_takes_back_only_its_own_change(stage):
    each = serial("each", setting("N", "$(N)$(item)"), job("use", "use $(N)"), foreach="a,b")
    stage.run(serial("all", setting("N", "x", "first"), each))
    assert stage.ask("rerun", 1, "set[a]", downstream=True).play().commands() == ["use xa", "use xb", "use xa"]


def test_a_gate_in_a_copy_hears_of_its_own_variable(stage):
    gate = job("use", condition="if($(GO) == 'Y') CTL_DOIT else CTL_WAIT")
    opener = serial("s", job("think"), setting("GO", "$(item)"))
    stage.run(serial("all", setting("GO", "N", "first"), parallel("each", gate, opener, foreach="Y,N")))
    assert stage.result().states("use[Y] use[N]") == "succeeded waiting"


def test_a_reader_outside_is_refused_or_noted(stage):
    tree = serial("all", instance(stage, "i", setting("X", "$(T)")), job("after", "after $(X)"))
    with pytest.raises(
        Refusal, match=r"after does not see the X that i\.set sets, which the instance i has for itself"
    ):
        stage.begin(tree)
    assert "after does not see the X" in noted(stage, plan("plan", tree, {"X": "0"}))
    assert "after does not see the X" in noted(stage, serial("top", setting("X", "0", "first"), tree))
    inside = instance(stage, "i", setting("X", "$(T)"))
    assert not noted(stage, serial("all", inside, setting("X", "0", "anew"), job("after", "after $(X)")))


def test_copies_and_instances_that_read_what_they_store_are_refused_even_if_they_take_turns(stage):
    body = serial("s", job("load", "load $(N) $(T)"), setting("N", "$(T)"))
    each = serial("each", setting("N", "$(N)$(item)"), foreach="a,b", maxparallel=1)
    for tree in (each, serial("all", instance(stage, "a", body), instance(stage, "b", body))):
        with pytest.raises(Refusal, match="would each start from the run's N, and store over the other"):
            stage.load(plan("plan", tree, {"N": "0"}))
    stage.run(plan("plan", instance(stage, "only", body), {"N": "0"}))
    assert stage.report("variables", plan="plan") == {"N": "1"}


def test_storing_from_copies_that_run_side_by_side_is_refused(stage):
    each = serial("each", setting("MARK", "$(item)"), foreach=LISTED)
    with pytest.raises(Refusal, match="the copies of each run side by side, and each would store MARK"):
        stage.load(plan("plan", serial("all", job("list"), each), {"MARK": "0"}))
    stage.load(serial("all", job("list"), each))
    stage.do(SetPlanVariable("plan", "MARK", "5"))
    with pytest.raises(Refusal, match="side by side"):
        stage.trigger()
    assert stage.trigger(MARK="7")


def test_so_is_storing_from_instances_that_do_unless_they_take_turns(stage):
    both = [instance(stage, name, setting("MARK", "$(T)"), f"T={name}") for name in "ab"]
    with pytest.raises(Refusal, match=r"a\.set and b\.set run side by side"):
        stage.load(plan("plan", parallel("all", *both), {"MARK": "0"}))
    stage.run(plan("plan", serial("all", *both), {"MARK": "0"}))
    assert stage.report("variables", plan="plan") == {"MARK": "b"}


@pytest.mark.parametrize("most", ["1", "$(MOST)"])
def test_copies_that_take_turns_may_store(stage, most):
    each = serial("each", setting("MARK", "$(item)"), foreach="a,b", maxparallel=most)
    stage.run(plan("plan", each, {"MARK": "0", "MOST": "1"}))
    assert stage.report("variables", plan="plan")["MARK"] == "b"
    if most != "1":
        with pytest.raises(Refusal, match="side by side"):
            stage.trigger(MOST="2")


@pytest.mark.parametrize(
    ("given", "hint"), [("REGOIN", "did you mean REGION"), ("region", "did you mean REGION"), ("Z", "remove it")]
)
def test_a_parameter_that_the_callee_never_reads_is_refused(stage, given, hint):
    load = job("load", "load $(REGION)")
    with pytest.raises(Refusal, match=f"template.xml never reads the parameter {given};.*{hint}"):
        stage.load(plan("plan", instance(stage, "i", load, f"{given}=us"), {"REGION": "eu"}))
    stage.load(plan("child", load, {"REGION": "eu"}), "child")
    with pytest.raises(Refusal, match=f"plan child never reads the parameter {given};.*{hint}"):
        stage.begin(tag("flow", "us", progname="child", para=f"{given}=us"))
    late = serial("all", job("list"), tag("flow", "us", progname="$(output('list', 't'))", para=f"{given}=us"))
    assert hint in stage.run(late, list=gives("t=child")).node("us")["reason"]
    assert stage.started == ["list"]


def test_a_parameter_is_read_by_what_is_inherited_and_by_an_inner_instance_that_hands_it_on(stage):
    (stage.folder / "inner.xml").write_text(job("load", "load $(T)"))
    handing_on = tag("include", "inner", progname="inner.xml", para="T=$(T)")
    stage.run(plan("plan", serial("all", instance(stage, "i", handing_on, "T=a,E=b"), env="E=$(E)"), {"E": ""}))
    assert stage.commands() == ["load a"]


def test_a_parameter_that_an_inner_instance_hides_is_not_read(stage):
    (stage.folder / "inner.xml").write_text(job("load", "load $(T)"))
    with pytest.raises(Refusal, match="never reads the parameter T"):
        stage.load(instance(stage, "i", tag("include", "inner", progname="inner.xml", para="T=fixed")))


@pytest.mark.parametrize("has_instance", [False, True])
def test_a_deadline_inside_a_fan_out_passes_while_its_list_is_being_made(stage, has_instance):
    load = instance(stage, "i", job("load", deadline="$(T)"), "T=30") if has_instance else job("load", deadline=30)
    stage.begin(serial("all", job("list"), serial("each", load, foreach=LISTED)), list=gives("t=a", seconds=100))
    assert not stage.play(29).notices
    stage.crash()
    (late,) = stage.play(2).notices
    assert (late.event, late.node) == ("late", "each") and "load in it, " in late.text
    assert stage.play().result()["state"] == "succeeded"


def test_and_raises_nothing_if_all_is_in_time_or_skipped(stage):
    each = serial("each", job("load", deadline=30), foreach=LISTED)
    stage.run(serial("all", job("list"), each, job("slow")), list=gives("t=a"), slow=Does(0, 99))
    stage.run(serial("all", job("list"), serial("no", each, condition="1 == 2"), job("slow")))
    assert not stage.notices


@pytest.mark.parametrize(
    ("spare", "main", "state"),
    [
        (job("spare", condition="1 == 2"), 1, "blocked"),
        (serial("spare", job("inner", condition="1 == 2")), 1, "blocked"),
        (job("spare", foreach="a", condition="$(item) == 'b'"), 1, "blocked"),
        (job("spare", foreach="$(outputs('none', 't'))", allowempty="Y", lean="none"), 1, "blocked"),
        (tag("flow", "spare", progname="idle"), 1, "blocked"),
        (job("spare"), 1, "succeeded"),
        (job("spare", condition="1 == 2"), 0, "succeeded"),
    ],
)
def test_any_passed_takes_no_skip_for_a_source_when_another_need_failed(stage, spare, main, state):
    stage.load(job("nothing", condition="1 == 2"), "idle")
    run = stage.run(
        parallel("all", job("none"), job("main"), spare, job("use", lean="main,spare", runif="any-passed")), main=main
    )
    assert run.states("use") == state
    assert state != "blocked" or "main in run 1 has failed" in stage.why(1, "use")


def partial(stage, *only, **more):
    return stage.do(StartRun("plan", part=Part(only, **more))).answer.number


def test_the_order_of_only_makes_no_difference(stage):
    stage.script["a"] = [1, 0]
    stage.load(serial("all", job("a"), job("b")))
    partial(stage, "a", "b")
    assert stage.play().report("overview")["failed"]
    partial(stage, "b", "a", "b")
    assert not stage.play().report("overview")["failed"]


@pytest.mark.parametrize(
    ("before", "held"),
    [
        (job("gate", autorun="N"), "gate"),
        (serial("first", job("a"), tag("nulljob", "gate", autorun="N"), cyclecount=0), "gate"),
        (serial("first", job("list"), serial("each", job("gate", autorun="N"), foreach=LISTED)), "each"),
        (serial("first", job("a"), job("gate", autorun="N", condition="output('a', 'n') > 0")), "gate"),
    ],
)
def test_a_partial_run_waits_at_a_gate_before_its_jobs(stage, before, held):
    stage.load(serial("all", before, job("between"), job("send")))
    dry = stage.report("simulate", target="plan", only=["send"])
    partial(stage, "send")
    stage.play().crash()
    assert (stage.play().result().states(f"{held} send"), stage.started) == ("held pending", [])
    assert f"wloadctl release 1 {held}" in stage.why(1) and dry["never_ends"]
    assert stage.ask("release", 1, held).play().result()["state"] == "succeeded"
    assert stage.started == ["send"]


@pytest.mark.parametrize(
    "tree",
    [
        serial("all", job("send"), job("gate", autorun="N")),
        parallel("all", job("gate", autorun="N"), job("send")),
        serial("all", job("gate", autorun="N", condition="1 == 2"), job("send")),
        serial("all", job("gate", autorun="$(AUTO)"), job("send")),
    ],
)
def test_but_at_no_gate_that_a_whole_run_would_not_stop_them_at(stage, tree):
    stage.load(plan("plan", tree, {"AUTO": "Y"}))
    partial(stage, "send")
    assert stage.play().result()["state"] == "succeeded"
