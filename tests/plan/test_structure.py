"""Order, includes and shards."""

import pytest

from tests.markup import job, parallel, plan, serial, tag
from wloadctl.errors import Refusal
from wloadctl.plan.attributes import ATTRIBUTES
from wloadctl.plan.reader import reread_plan


def needs(tree):
    return {
        node.name: " ".join(each.name for each in tree.tree.needs(node)) for node in tree.tree if tree.tree.needs(node)
    }


def include(name, file, **attributes):
    return tag("include", name, progname=file, **attributes)


def test_a_serial_group_chains_and_a_parallel_one_does_not(read):
    tree = read(serial("root", job("a"), parallel("p", job("b", lean="c"), job("c")), job("d")))
    assert needs(tree) == {"p": "a", "b": "c", "d": "p"}


def test_a_barrier_waits_for_the_async_nodes_before_it(read):
    started = (job(name, async_="Y") for name in "xy")
    tree = read(serial("root", job("a"), *started, tag("wait", "some", lean="x"), tag("wait", "all"), job("b")))
    assert needs(tree) == {"x": "a", "y": "a", "some": "a x", "all": "some x y", "b": "all"}


def test_handlers_wait_for_all_before_them(read):
    tree = read(tag("try", "t", job("a", async_="Y"), job("b"), tag("catch", "c"), tag("finally", "f")))
    assert needs(tree) == {"c": "a b", "f": "a b c"}


def test_downstream_follows_groups_and_leans(read):
    branches = parallel("p", job("a"), job("b"), job("c", lean="a"))
    tree = read(serial("root", branches, serial("s", job("d"))))
    assert [node.name for node in tree.tree.downstream([tree.node("a")])] == ["c", "s", "d"]


@pytest.mark.parametrize(
    ("xml", "members"),
    [
        (job("a", lean="a"), "a"),
        (parallel("p", job("a", lean="b"), job("b", lean="a")), "a b"),
        (serial("s", job("a", lean="c"), job("b"), job("c")), "a b c"),
        (serial("s", job("a", lean="s")), "a s"),
        (serial("s", job("a"), lean="a"), "a s"),
        (serial("s", job("a", lean="b"), parallel("p", job("b"))), "a b p"),
        (job("a", splitcount=2, lean="a[1]"), "a a[1]"),
    ],
)
def test_a_cycle_is_printed(problems, xml, members):
    (problem,) = problems(xml)
    path = problem.partition("could start: ")[2].partition(";")[0].split(" waits for ")
    assert path[0] == path[-1]
    assert set(path) == set(members.split())


def test_a_long_cycle_is_shortened(problems):
    (problem,) = problems(serial("s", job("first", lean="j999"), *(job(f"j{n}") for n in range(1000))))
    assert "more)" in problem
    assert len(problem) < 1000


def test_an_include_inherits_and_is_relative_to_its_own_file(read, write):
    write("parts/outer.xml", serial("outer", include("second", "inner.xml")))
    inner = write("parts/inner.xml", "\n" + job("a"))
    node = read(serial("root", include("first", "parts/outer.xml", maxnum=3))).node("a")
    assert (node.place, node.setting(ATTRIBUTES["maxnum"]).source) == (f"{inner}:2", "first")


def test_an_included_job_may_lean_on_the_including_plan(read, write):
    write("part.xml", job("b", lean="a"))
    assert needs(read(parallel("root", job("a"), include("i", "part.xml")))) == {"b": "a"}


@pytest.mark.parametrize(
    ("part", "told"),
    [
        (include("back", "plan.xml"), "part.xml:1: include: plan.xml would include itself"),
        (include("on", "none.xml"), "part.xml:1: include: cannot read none.xml"),
        (include("on", "$(FILE)"), "part.xml:1: include: an include is read with the plan"),
        (plan("whole", job("a")), "plan.xml:1: include: the root of part.xml is <plan>"),
        ("\n<sh>", "part.xml:2: not well-formed"),
        (job("a", maxnum="x"), "part.xml:1: maxnum"),
        (job("a", timingplan="* m 5"), "part.xml:1: <timingplan>"),
        (job("top"), "part.xml:1: the name top is taken, at plan.xml:1"),
    ],
)
def test_a_problem_in_an_include_names_its_file(problems, write, part, told):
    write("part.xml", part)
    (problem,) = problems(include("top", "part.xml"))
    assert problem.startswith(told)


def test_an_include_that_the_locale_cannot_name_is_refused(wl):
    wl.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "LANG=C.UTF-8" in wl.refusal("check", wl.write("plan.xml", include("top", "日终.xml")))


def test_a_split_job_is_a_group_of_shards_that_inherit_from_it(read):
    tree = read(serial("root", job("x"), job("a", splitcount=2, maxnum=3, condition="Y"), job("b", lean="a[2]")))
    first, second = tree.tree.subtree(tree.node("a"))[1:]
    assert (first.name, second.name, second.copy[:2]) == ("a[1]", "a[2]", (2, 2))
    assert first.effective()["maxnum"].source == "a"
    assert "condition" not in first.own
    assert needs(tree) == {"a": "x", "b": "a a[2]"}


def test_issplit_turns_shards_off(read):
    assert len(read(job("a", splitcount=2, issplit="N")).tree) == 1


def test_an_item_may_be_a_path_though_a_name_has_no_slash(read):
    shards = list(read(job("a", foreach="/in/x.csv, two words,")).tree)[1:]
    assert [(node.name, node.copy.item) for node in shards] == [
        ("a[_in_x.csv]", "/in/x.csv"),
        ("a[two words]", "two words"),
    ]


def test_shards_that_a_variable_decides_appear_once_it_has_a_value(read):
    tree = read(job("a", foreach="$(TABLES)"))
    assert [node.name for node, _ in tree.unshaped] == ["a"]
    shaped = reread_plan(tree.source, {"a": {"foreach": "x,y"}})
    assert ([node.name for node in shaped.tree], shaped.unshaped) == (["a", "a[x]", "a[y]"], [])
    assert reread_plan(tree.source, {"a": {"foreach": ""}}).node("a").is_group
    with pytest.raises(Refusal, match="list each value once"):
        reread_plan(tree.source, {"a": {"foreach": "x,x"}})
