"""The plain names that stand beside the vendor's."""

from pathlib import Path

import pytest
from lxml import etree

from tests.markup import job, parallel, serial, tag

VENDORS = ("lean", "ostr", "virresource", "maxnum", "progname", "modivarv")
PLAIN = ("needs", "locks", "slots", "attempts", "command", "setvar")


def written_with(needs, locks, slots, attempts, command, setvar):
    return parallel(
        "root",
        tag("sh", "a", **{command: "echo $(N)", slots: 2}),
        tag("python", "b", **{command: "b.py", needs: "a", locks: "x, y"}),
        tag(setvar, para="varname=N,varvalue=1"),
        **{attempts: 3},
    )


def outline(plan):
    return [(node.name, node.tag, {key: it.text for key, it in node.effective().items()}) for node in plan.nodes]


def test_a_plan_in_plain_names_is_the_same_plan(read):
    plain = outline(read(written_with(*PLAIN)))
    assert plain == outline(read(written_with(*VENDORS)))
    assert plain[2][2].items() >= {"lean": "a", "ostr": "x, y", "maxnum": "3", "progname": "b.py"}.items()
    assert plain[3][:2] == ("root.modivarv#1", "modivarv")


def test_the_schema_knows_them():
    schema = etree.XMLSchema(file=Path(__file__).parents[2] / "etc/plan.xsd")
    assert schema.validate(etree.fromstring(written_with(*PLAIN))), schema.error_log
    assert not schema.validate(etree.fromstring(tag("flow", command="other")))


@pytest.mark.parametrize(
    ("xml", "told"),
    [
        (tag("flow", command="other"), "<command> has no meaning on <flow>; write <progname>"),
        (serial("s", job("a"), command="true"), "<command> has no meaning on <serial>; remove it"),
        (tag("sh", "a", progname="true", command="true"), "first on line 1 as <progname>"),
        (job("a", attempts="many"), "attempts: 'many'"),
        (job("a", atempts=2), "did you mean attempts"),
        (tag("setvar", "s"), "this <setvar> sets nothing"),
    ],
)
def test_a_mistake_is_told_by_the_name_that_was_written(problems, xml, told):
    assert any(told in line for line in problems(xml))


@pytest.mark.parametrize("name", PLAIN)
def test_a_sites_job_type_of_such_a_name_wins(read, name):
    plan = read(serial("root", tag(name, "a", progname="x")), {name: {"command": "own {progname}"}})
    assert plan.node("a").is_job and plan.node("a").tag == name and list(plan.source.job_types) == [name]


def test_a_job_type_takes_them_for_its_defaults(read):
    types = {"own": {"command": "own {progname}", "attempts": "4", "slots": "2", "locks": "db"}}
    settings = outline(read(tag("own", "a", command="x"), types))[0][2]
    assert settings.items() >= {"maxnum": "4", "virresource": "2", "ostr": "db", "progname": "x"}.items()
