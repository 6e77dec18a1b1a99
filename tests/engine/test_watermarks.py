"""A stored variable never passes over failed work, is never wiped, and is never left behind."""

import pytest
from sqlalchemy import func, select

from tests.engine.stage import MONDAY, gives
from tests.engine.test_copies import instance, setting
from tests.markup import job, plan, serial, tag
from wloadctl.engine import Disable, Load, SetPlanVariable, StartRun
from wloadctl.errors import Refusal
from wloadctl.store import schema

HIGHEST, TODAY = "$(output('load', 'highest'))", "20270104"
ADVANCE = setting("MARK", HIGHEST, "advance")


def marked(*nodes, name="plan", **settings):
    return plan(name, serial("all", *nodes), {"MARK": "10"}, **settings)


def mark(stage, name="plan"):
    return stage.report("variables", plan=name)["MARK"]


@pytest.mark.parametrize("line", ["highest=", "highest=  "])
@pytest.mark.parametrize("by_way_of", [[], [setting("SEEN", HIGHEST)]])
def test_an_empty_output_is_not_stored(stage, line, by_way_of):
    advance = setting("MARK", "$(SEEN)", "advance") if by_way_of else ADVANCE
    node = stage.run(marked(job("load"), *by_way_of, advance), load=gives(line)).node("advance")
    assert (node["state"], mark(stage)) == ("failed", "10") and "load gave no highest" in node["reason"]


def test_a_value_that_is_written_empty_is(stage):
    stage.run(marked(setting("MARK", "")))
    assert mark(stage) == ""


@pytest.mark.parametrize("read", [HIGHEST, "$(getjretmsg('load'))", "$(getjretmsg('group'))"])
@pytest.mark.parametrize("way", ["directly", "variables", "instance", "flow", "item"])
@pytest.mark.parametrize("code", [0, 1])
def test_a_value_carries_the_failure_that_it_came_from(stage, read, way, code):
    stage.load(marked(setting("MARK", "$(T)"), name="child"), "child")
    nodes = {
        "directly": [setting("MARK", read)],
        "variables": [setting("A", read, "a"), setting("B", "$(A)", "b"), setting("MARK", "$(B)")],
        "instance": [instance(stage, "i", setting("MARK", "$(T)"), f"T={read}")],
        "item": [serial("each", setting("MARK", "$(item)"), foreach=read, maxparallel=1)],
        "flow": [setting("A", read, "a"), tag("flow", "call", progname="child", para="T=$(A)")],
    }[way]
    does = gives("highest=99", code=code)._replace(message="99")
    stage.begin(marked(serial("group", job("load", ignoreerr="Y")), nodes[0], job("pause"), *nodes[1:]), load=does)
    stage.play(15).crash()
    state = stage.play().result()["state"]
    assert way != "flow" or not code or "load" not in stage.result(2).node("set")["reason"]
    assert (state, mark(stage, "child" if way == "flow" else "plan")) == [("succeeded", "99"), ("failed", "10")][code]


def test_the_failure_stays_with_the_value_until_that_is_made_again(stage):
    tree = marked(job("load", ignoreerr="Y"), setting("SEEN", HIGHEST), setting("MARK", "$(SEEN)", "advance"))
    stage.run(tree, load=[gives("highest=99", code=1), gives("highest=50")])
    stage.ask("rerun", 1, "load").play().ask("resume", 1).play()
    assert mark(stage) == "10"
    stage.ask("rerun", 1, "set", downstream=True).play()
    assert mark(stage) == "50"


def test_a_variable_that_is_set_anew_is_rid_of_it(stage):
    steps = job("load", ignoreerr="Y"), setting("SEEN", HIGHEST), setting("SEEN", "20", "anew")
    stage.run(marked(*steps, setting("MARK", "$(SEEN)", "advance")), load=gives("highest=99", code=1))
    assert mark(stage) == "20"


def test_a_failure_of_an_earlier_iteration_is_not_forgotten(stage):
    loop = serial("loop", job("load", ignoreerr="Y"), setting("ALL", f"$(ALL){HIGHEST}"), cyclecount=2)
    tree = marked(setting("ALL", "", "first"), loop, setting("MARK", "$(ALL)", "advance"))
    stage.run(tree, load=[gives("highest=1", code=1), gives("highest=2")])
    assert mark(stage) == "10"


def backfill(stage):
    stage.backfill(TODAY)


@pytest.fixture
def failed_night(stage):
    stage.script["load"] = [1, gives("highest=50"), gives("highest=90")]
    stage.load(marked(job("load"), ADVANCE, schedule="0 2 * * *"))
    return stage.play(3 * 3600)


@pytest.mark.parametrize(
    "mend", [lambda stage: stage.trigger(date=TODAY), lambda stage: stage.do(StartRun("plan", replaces=1)), backfill]
)
def test_a_run_that_replaces_a_failed_one_stores_what_that_would_have(failed_night, mend):
    mend(failed_night)
    failed_night.crash()
    assert mark(failed_night.play(60)) == "50"
    failed_night.trigger(date=TODAY)
    assert mark(failed_night.play(60)) == "50"


def test_also_after_a_replacement_that_failed_too(failed_night):
    failed_night.script["load"] = [1, 1, gives("highest=50")]
    for _ in range(2):
        failed_night.trigger(date=TODAY)
        failed_night.play(60)
    assert mark(failed_night) == "50"


def test_unless_the_value_has_moved_since(failed_night):
    number = failed_night.play(24 * 3600).trigger(date=TODAY)
    assert "not stored" in failed_night.play(60).result(number).node("advance")["reason"]
    assert mark(failed_night) == "50"


def test_or_the_failed_run_itself_has_moved_it(stage):
    stage.run(marked(setting("MARK", "$(MARK)0"), job("after")), after=[1, 0])
    assert mark(stage.do(StartRun("plan", replaces=1)).play()) == "100"


def test_of_two_watermarks_it_stores_the_one_that_the_failed_run_did_not(stage):
    steps = setting("A", "$(A)1", "a"), job("load"), setting("B", "$(B)1", "b")
    stage.run(plan("plan", serial("all", *steps), {"A": "0", "B": "0"}), load=[1, 0])
    stage.trigger(date=TODAY)
    assert stage.play().report("variables", plan="plan") == {"A": "01", "B": "01"}


@pytest.mark.parametrize("failing", ["before", "load", "after"])
@pytest.mark.parametrize("has_later_night", [False, True])
def test_the_child_of_a_replacement_moves_its_own_watermark_once(stage, failing, has_later_night):
    stage.load(marked(job("load"), setting("MARK", "$(MARK)0"), name="child"), "child")
    stage.run(marked(job("before"), tag("flow", "call", progname="child"), job("after")), **{failing: [1, 0]})
    if has_later_night:
        stage.play(24 * 3600).trigger()
    stage.play().trigger(date=TODAY)
    assert mark(stage.play(), "child") == ("1000" if has_later_night and failing == "after" else "100")


def test_or_that_run_would_have_stored_nothing(stage):
    stage.script["load"] = [1, gives("highest=50")]
    stage.load(marked(job("load"), ADVANCE))
    for _ in range(2):
        stage.trigger(date="20270101")
        stage.play()
    assert mark(stage) == "10"


def renamed(stage, xml, **options):
    return stage.do(Load({"new": stage.read(xml, "new")}, **options))


@pytest.mark.parametrize(
    ("change", "words"),
    [(SetPlanVariable("plan", "MARK", "50"), "its stored variables"), (Disable("plan", "load"), "what is disabled")],
)
def test_a_prune_that_would_strand_state_beside_a_new_plan_needs_force(stage, change, words):
    stage.load(marked(job("load")))
    stage.do(change)
    with pytest.raises(Refusal, match=f"{words}.*--rename plan=new, and if not, --force"):
        renamed(stage, job("load"), gone=["plan"])
    assert [each.entry.loaded for each in renamed(stage, job("load"), gone=["plan"], force=True).answer] == [
        True,
        False,
    ]


def test_the_files_that_were_read_are_state_too_and_a_rename_reads_none_again(stage):
    stage.files["in/*"] = MONDAY
    stage.load(plan(None, job("load"), onfile="in/*"))
    stage.play(100)
    with pytest.raises(Refusal, match="the files that it has read"):
        renamed(stage, job("load"), gone=["plan"])
    renamed(stage, plan(None, job("load"), onfile="in/*"), renames={"plan": "new"}).play(100)
    assert stage.started == ["load"]


def test_no_other_prune_needs_it(stage):
    stage.load(marked(job("load")))
    stage.load(job("load"), "bare")
    renamed(stage.do(SetPlanVariable("plan", "MARK", "50")), job("load"), gone=["bare"])
    assert not renamed(stage, job("load"), gone=["plan"]).answer[1].entry.loaded


def test_a_rename_carries_all_state_and_history_over_with_a_run_under_way(stage):
    def tree(name):
        return marked(
            job("load", "load $(MARK)"), job("off"), ADVANCE, name=name, schedule="0 2 * * *", afterprevious="Y"
        )

    stage.script["load"] = [gives("highest=50"), gives("highest=60", seconds=7200), gives("highest=70")]
    stage.load(tree("plan"))
    stage.do(Disable("plan", "off")).play(27 * 3600)
    renamed(stage, tree("new"), renames={"plan": "new"}).play(24 * 3600)
    assert (stage.commands(), mark(stage, "new")) == (["load 10", "load 50", "load 60"], "70")
    assert [each["plan"] for each in stage.report("plans")] == ["new"]
    with stage.store.reading() as connection:
        for table in schema.metadata.tables.values():
            for column in (each for each in table.c if "plan" in each.key and each.type.python_type is str):
                assert not connection.scalar(select(func.count()).where(column == "plan")), column
    assert [each["run"] for each in stage.report("partitions", plan="new", first=TODAY, last="20270106")] == [1, 2, 3]


@pytest.mark.parametrize(
    ("renames", "words"),
    [
        ({"plan": "nwe"}, "did you mean new"),
        ({"paln": "new"}, "no plan named paln"),
        ({"plan": "new", "b": "new"}, "several"),
    ],
)
def test_a_rename_that_makes_no_sense_changes_nothing(stage, renames, words):
    stage.load(job("a"))
    with pytest.raises(Refusal, match=words):
        renamed(stage, job("a"), renames=renames)
    assert not stage.world.changes.to_store and not stage.world.changes.renames


def test_two_histories_are_not_merged(stage):
    stage.load(job("a"))
    stage.load(job("a"), "new")
    with pytest.raises(Refusal, match="a history of its own"):
        renamed(stage, job("a"), renames={"plan": "new"})
