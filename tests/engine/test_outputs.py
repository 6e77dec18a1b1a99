"""Outputs, and the fan-outs and templates that a run takes its shape from."""

import pytest

from tests.engine.stage import MONDAY, Does, gives
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.errors import Refusal
from wloadctl.plan import limits

TABLES = "$(outputs('list', 't'))"


def after_list(*nodes):
    return serial("root", job("list"), *nodes)


def test_outputs_survive_a_crash_and_only_the_last_attempts_count(stage):
    stage.begin(
        serial(
            "root", job("a", maxnum=2, errdelay=0), job("b"), job("c", "use $(output('a', 'n')) $(outputs('a', 'n'))")
        ),
        a=[gives("n=old", code=1), gives("n=1", "n=a b,c")],
    )
    stage.play(25).crash()
    assert stage.play().result().node("a")["outputs"] == {"n": ["1", "a b,c"]}
    assert stage.commands()[-1] == "use 'a b,c' 1 'a b,c'"


def test_a_rerun_and_the_next_iteration_clear_outputs(stage):
    steps = job("a"), job("b", "use $(output('a', 'n', 'none'))")
    stage.run(serial("loop", *steps, cyclecount=2), a=[gives("n=1"), 0, gives("n=3"), 0])
    assert stage.commands()[1::2] == ["use 1", "use none"]
    assert stage.ask("rerun", 1, "a").play().result().node("a")["outputs"] == {"n": ["3"]}
    assert stage.ask("rerun", 1, "a").play().result().node("a")["outputs"] == {}


@pytest.mark.parametrize(
    ("does", "words"),
    [
        (gives("n=1", "no equals sign"), "line 2 of its outputs is not NAME=value"),
        (gives("t=a\rt=b"), "line 1 of its outputs holds a carriage return"),
        (Does(more={"outputs": b"n=\xff"}), "not UTF-8"),
        (Does(more={"outputs_too_large": True}), "larger than 1 MiB"),
    ],
)
def test_outputs_that_cannot_be_taken_whole_are_fatal(stage, does, words):
    run = stage.run(job("a", maxnum=3), a=does)
    assert run.outcomes("a") == "fatal" and words in run.node("a")["reason"] and not run.node("a")["outputs"]


def test_outputs_that_hold_a_secret_are_fatal_and_not_stored(live):
    (live.home / "secrets").mkdir()
    (live.home / "secrets/db").write_text("hunter2\n")
    run = live.run(job("a", 'echo "url=$PASSWORD" >> "$WLOADCTL_OUTPUT"', env="PASSWORD=$(secret('db'))"))
    assert run["nodes"][0]["attempts"][0]["outcome"] == "fatal" and "hunter2" not in str(run)


@pytest.mark.parametrize("maker", [{"condition": "1 == 2"}, {"ignoreerr": "Y"}])
def test_the_list_of_a_node_that_did_not_do_its_work_fails_its_reader(stage, maker):
    run = stage.run(serial("root", job("list", **maker), job("load", foreach=TABLES)), list=gives("t=a", code=1))
    assert run["state"] == "failed" and "its list of t is not known" in run.node("load")["reason"]


def advance(giver, **attributes):
    return tag("modivarv", "advance", para=f"varname=MARK,varvalue=$(output('{giver}', 'top'))", **attributes)


def watermark(stage, *steps, **script):
    """Runs the steps, and returns the run with the value that later runs get."""
    stage.script |= script
    entry = stage.load(plan("plan", serial("root", *steps), {"MARK": "0"}))
    number = stage.trigger()
    return stage.play().result(number), entry.variables.get("MARK", "0")


@pytest.mark.parametrize(("code", "stored"), [(0, "50"), (4, "50"), (1, "0")], ids=["passed", "warned", "failed"])
@pytest.mark.parametrize("shape", ["job", "group", "flow", "caught"])
def test_the_outputs_of_a_failure_move_no_watermark(stage, shape, code, stored):
    load = job("load", ignoreerr="N" if shape == "caught" else "Y", warnningv=4)
    stage.load(load, "child")
    giver = {
        "job": load,
        "group": serial("all", load, job("b")),
        "flow": tag("flow", "all", progname="child"),
        "caught": tag("try", "all", load, tag("catch", "handler", job("b"))),
    }[shape]
    run, mark = watermark(stage, giver, advance("load" if shape == "job" else "all"), load=gives("top=50", code=code))
    assert (mark, run["state"] == "failed") == (stored, code == 1)
    culprit = "a job in run 2 of child" if shape == "flow" else "load"
    assert (f"{culprit} failed, so later runs would pass over" in run.node("advance")["reason"]) == (code == 1)


def test_a_loop_builds_no_watermark_on_a_failure_and_goes_on_once_that_is_mended(stage):
    batches = serial("batches", job("load", "load $(MARK)", ignoreerr="Y"), advance("load"), cyclecount=2)
    run, mark = watermark(stage, batches, load=[gives("top=50", code=1), gives("top=50"), gives("top=100")])
    assert (run["state"], mark) == ("failed", "0")
    assert stage.ask("rerun", 1, "load", downstream=True).play().result().node("advance")["state"] == "succeeded"
    assert stage.commands() == ["load 0", "load 0", "load 50"]


def test_a_watermark_moves_past_a_failure_that_gave_it_nothing_or_that_it_is_told_to_follow(stage):
    both = serial("all", job("load"), job("optional", ignoreerr="Y"))
    assert watermark(stage, both, advance("all"), load=gives("top=50"), optional=1)[1] == "50"
    assert watermark(stage, job("load"), advance("load", runif="always"), load=gives("top=70", code=1))[1] == "70"


def test_the_list_of_a_node_that_was_forced_fails_its_reader(stage):
    stage.run(after_list(job("load", foreach=TABLES)), list=gives("t=a", code=1))
    assert stage.ask("pass", 1, "list").play().result().states("load") == "failed"


def test_a_group_and_a_flow_give_the_outputs_below_them_in_plan_order(stage):
    stage.load(job("inner"), "child")
    both = parallel("both", job("slow"), tag("flow", "call", progname="child"), job("quick"))
    total = job("total", "use $(outputs('both', 'n')) $(sum(outputs('both', 'n'))) $(count(outputs('call', 'n')))")
    stage.run(serial("root", both, total), slow=gives("n=1", seconds=99), inner=gives("n=2"), quick=gives("n=4"))
    assert stage.commands()[-1] == "use 1 2 4 7 1"


def test_a_filewatch_gives_its_files(stage):
    stage.files["in/a b.csv"] = MONDAY
    stage.run(serial("root", tag("filewatch", "w", progname="in/a b.csv"), job("a", "ls $(outputs('w', 'file'))")))
    assert stage.commands() == ["ls 'in/a b.csv'"]


def test_reading_a_node_that_may_not_have_ended_is_refused(stage):
    with pytest.raises(Refusal, match="lean"):
        stage.load(parallel("root", job("a"), job("b", "use $(output('a', 'n'))")))


def test_each_copy_has_its_own_needs_and_outputs_and_fails_alone(stage):
    steps = job("merge", "merge $(output('stage', 'n'))", lean="stage"), job("stage")
    script = {"list": gives("t=a", "t=b", "t=c"), "stage[a]": gives("n=1"), "stage[b]": 1, "stage[c]": gives("n=3")}
    run = stage.run(after_list(parallel("each", *steps, foreach=TABLES), job("publish")), **script)
    assert run.states("each[a] each[b] merge[b] each[c] publish") == "succeeded failed blocked succeeded blocked"
    assert stage.commands()[-2:] == ["merge 1", "merge 3"] and "stage[b]" in stage.why(1, "publish")


def test_maxparallel_counts_copies_and_fan_outs_nest(stage):
    inner = job("part", "load $(item)", splitcount="$(output('size', 'parts'))")
    script = {"list": gives("t=a", "t=b"), "size[a]": gives("parts=2"), "size[b]": gives("parts=1")}
    stage.begin(after_list(serial("each", job("size"), inner, foreach=TABLES, maxparallel=1)), **script)
    stage.play(25).crash()
    assert stage.play().started == ["list", "size[a]", "part[a][1]", "part[a][2]", "size[b]", "part[b][1]"]
    assert stage.starts("size[b]") == [30]


def test_a_resume_keeps_the_items_and_a_rerun_of_their_maker_renews_them(stage):
    stage.run(
        after_list(job("load", foreach=TABLES)), list=[gives("t=a", "t=b"), gives("t=b", "t=c")], **{"load[b]": [1, 0]}
    )
    stage.ask("resume", 1).play().ask("rerun", 1, "list", downstream=True)
    run = stage.play().result()
    assert stage.started == ["list", "load[a]", "load[b]", "load[b]", "list", "load[b]", "load[c]"]
    assert run.outcomes("load[b]") == "error success success"
    assert stage.report("log", run="1", job="load[a]")["attempt"] == 1, "the log of a dropped copy is still there"


@pytest.mark.parametrize(("allowempty", "state"), [("N", "warning"), ("Y", "succeeded")])
def test_an_empty_list_is_a_warning_unless_it_is_allowed(stage, allowempty, state):
    run = stage.run(after_list(job("load", foreach=TABLES, allowempty=allowempty)), list=gives("tabel=a"))
    assert run["state"] == state and "is empty" in run.node("load")["reason"]


def test_duplicates_and_too_many_items_fail_the_node(stage, monkeypatch):
    xml = after_list(job("load", foreach=TABLES))
    run = stage.run(xml, list=gives("t=a", "t=a"))
    assert run.states("load") == "failed" and "two copies would be named" in run.node("load")["reason"]
    monkeypatch.setattr(limits, "MAX_NODES", 5)
    run = stage.run(xml, list=gives(*(f"t={n}" for n in range(4))))
    assert run.states("load") == "failed" and "nodes" in run.node("load")["reason"]


def test_a_copy_can_be_waited_for_before_it_is_made(stage):
    stage.begin(after_list(serial("each", job("stage"), foreach=TABLES)), list=gives("t=a"))
    assert stage.report("awaited", run="1", jobs=["stage[a]"])["passed"] is None
    with pytest.raises(Refusal, match="no node"):
        stage.report("awaited", run="1", jobs=["stag[a]"])
    assert stage.play().report("awaited", run="1", jobs=["stage[a]"])["passed"]


def test_the_run_of_a_flow_shows_its_parameters(stage):
    stage.load(job("work", "load $(T)"), "child")
    stage.run(after_list(tag("flow", "each", progname="child", para="T=$(item)", foreach=TABLES)), list=gives("t=a,b"))
    assert [run["parameters"] for run in stage.report("runs")] == [{"T": "a,b"}, {}]


def test_a_simulation_takes_items_from_the_scenario_or_the_last_run_and_says_when_it_guesses(stage):
    def simulated(**options):
        run = stage.report("simulate", target="plan", **options)
        return [node["name"] for node in run["nodes"] if "[" in node["name"]], run["guesses"]

    stage.load(after_list(job("load", foreach=TABLES)))
    assert simulated() == (["load[1]"], ["nothing is known of list.t, so it is guessed to be one value, 1"])
    assert simulated(outputs=["list.t=x=1", "list.t=y"]) == (["load[x=1]", "load[y]"], [])
    stage.script["list"] = gives("t=a")
    stage.trigger(), stage.play()
    assert simulated() == (["load[a]"], ["list.t is guessed to be as it was in run 1"])
    with pytest.raises(Refusal, match=r"NODE\.NAME=VALUE"):
        simulated(outputs=["t=a"])


def test_an_instance_has_its_own_names_and_parameters(stage):
    steps = job("merge", "merge $(T) $(output('stage', 'n'))", lean="stage"), job("stage")
    (stage.folder / "table.xml").write_text(parallel("steps", *steps))
    uses = [tag("include", name, progname="table.xml", para=f"T={name}") for name in ("orders", "shops")]
    xml = plan("plan", serial("root", *uses, job("stage", "outer $(T)", lean="orders.merge")), {"T": "top"})
    stage.run(xml, **{"orders.stage": gives("n=1"), "shops.stage": gives("n=2")})
    assert stage.commands() == ["true", "merge orders 1", "true", "merge shops 2", "outer top"]


def test_an_error_in_a_template_names_its_line_and_the_instance(stage):
    (stage.folder / "table.xml").write_text(serial("steps", job("a", lean="nothing")))
    with pytest.raises(Refusal, match=r"table\.xml:2.*orders at .*plan\.xml:2"):
        stage.load(serial("root", tag("include", "orders", progname="table.xml", para="T=orders")))


@pytest.mark.parametrize(("runif", "before"), [("any-passed", []), ("always", ["load[x]"])])
def test_half_a_list_from_a_failed_job_never_ends_in_a_green_run(stage, runif, before):
    each = job("load", foreach="$(outputs('list', 't'))", lean="list, other", runif=runif)
    stage.run(parallel("root", job("list"), job("other"), each), list=[gives("t=x", code=1), gives("t=x", "t=y")])
    assert stage.started[2:] == before
    assert stage.ask("resume", 1).play().result()["state"] == "succeeded"
    assert stage.started[-3:] == ["list", "load[x]", "load[y]"]


@pytest.mark.parametrize("kind", ["flow", "include"])
@pytest.mark.parametrize(("name", "fan_out"), [("item", {"foreach": "x,y"}), ("split", {"splitcount": 2})])
def test_a_parameter_cannot_make_all_copies_the_same(stage, kind, name, fan_out):
    stage.load(job("load", f"load $({name})", **fan_out), "part")
    call = tag(kind, "each", progname="part" if kind == "flow" else "part.xml", foreach="a", para=f"{name}=$({name})")
    assert (stage.run(call)["state"], stage.started) == ("failed", [])
    assert f"named {name} hides that of each copy" in stage.why(1)


def test_a_copy_can_hand_its_item_to_a_template_under_that_name(stage):
    stage.read(job("load", "load $(item)"), "part")
    stage.run(tag("include", "each", progname="part.xml", foreach="a,b", para="item=t_$(item)"))
    assert stage.commands() == ["load t_a", "load t_b"]


def test_a_gate_follows_the_clock_through_a_parameter(stage):
    stage.read(job("load", condition="if($(HOUR) >= 3) CTL_DOIT else CTL_WAIT"), "part")
    stage.run(tag("include", "late", progname="part.xml", para="HOUR=$(systime('hh'))"))
    assert stage.starts("late.load") == [3 * 3600]
