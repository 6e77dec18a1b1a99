"""From a file's bytes to nodes."""

import codecs

import pytest

from tests.markup import job, plan, serial, tag
from wloadctl.errors import Refusal
from wloadctl.plan.attributes import ATTRIBUTES
from wloadctl.plan.reader import read_plan, reread_plan
from wloadctl.plan.source import changed_files

CHINESE = "<sh><name>日终 结算</name><progname>true</progname></sh>"


def names(tree):
    return [node.name for node in tree.tree]


def test_a_lone_job_is_a_plan_named_after_its_file(read):
    tree = read(job("a"), file="my.night.xml")
    assert (tree.name, names(tree)) == ("my.night", ["a"])


def test_the_wrapper_names_the_plan(read):
    assert read(plan("nightly", job("a"))).name == "nightly"


def test_a_file_name_that_cannot_name_a_plan_says_what_to_add(problems):
    assert "add <plan><name>" in problems(job("a"), file="a,b.xml")[0]


def test_attributes_stand_anywhere_and_tags_match_in_any_case(read):
    tree = read("<SERIAL><Sh><PROGNAME>true</PROGNAME><Name> a\n</Name></Sh><maxNum>4</maxNum></SERIAL>")
    assert tree.node("a").setting(ATTRIBUTES["maxnum"]).parsed.value == 4


@pytest.mark.parametrize("empty", ["<maxnum/>", "<maxnum> </maxnum>", "<maxnum><!-- 3 --></maxnum>", "<period/>"])
def test_an_empty_element_is_not_set(read, empty):
    assert (
        read(serial("root", tag("sh", "a", empty, progname="true"), maxnum=2))
        .node("a")
        .setting(ATTRIBUTES["maxnum"])
        .text
        == "2"
    )


def test_an_empty_variable_element_is_not_set(read):
    assert read(f"<plan><var/>{job('a')}</plan>").options.variables == {}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("echo <!-- why -->a<?note?> b", "echo a b"),
        ("<![CDATA[a && b <c]]> <![CDATA[d]]>", "a && b <c d"),
        ("a &amp;&amp; b &#65;", "a && b A"),
        ("a\r\nb", "a\nb"),
        ("é" * 100_000, "é" * 100_000),
    ],
    ids=["comment", "cdata", "escapes", "windows", "long"],
)
def test_a_value_is_read_whole(read, written, meant):
    assert read(f"<sh><name>a</name><progname>{written}</progname></sh>").node("a").own["progname"].text == meant


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CHINESE.encode(),
        CHINESE.encode("utf-16"),
        codecs.BOM_UTF16_BE + CHINESE.encode("utf-16-be"),
        f'<?xml version="1.0" encoding="UTF-16"?>{CHINESE}'.encode("utf-16"),
        f'<?xml version="1.0" encoding="GBK"?>{CHINESE}'.encode("gbk"),
    ],
)
def test_a_marked_or_declared_encoding_works(read, content):
    assert names(read(content)) == ["日终 结算"]


def test_an_undeclared_encoding_is_not_guessed(read, problems):
    assert "--encoding" in problems(CHINESE.encode("gbk"))[0]
    assert names(read(CHINESE.encode("gbk"), encoding="GBK")) == ["日终 结算"]
    assert "read as ascii, since --encoding overrides" in problems(CHINESE, encoding="ascii")[0]
    assert "is not known" in problems(CHINESE, encoding="klingon")[0]


def test_namespaces_and_schema_hints_are_allowed(read):
    hints = 'xmlns="urn:x" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="urn:x plan.xsd"'
    assert names(read(f"<sh {hints}><name>a</name><progname>true</progname></sh>")) == ["a"]


@pytest.mark.parametrize(
    ("content", "line", "advice"),
    [
        ("", 1, "does not start with a tag"),
        ("name: a\n", 1, "does not start with a tag"),
        ('\n<?xml version="1.0"?><serial/>', 2, "blank lines too"),
        ("<sh>\n<progname>a && b</progname></sh>", 2, "&amp;"),
        ("<sh>\n<progname>a 2>&1</progname>\n</sh>", 2, "&amp;"),
        ("<sh>\n<progname>curl a?b&c=d</progname>\n</sh>", 2, "&amp;"),
        ("<sh>\n<progname>a&nbsp;b</progname>\n</sh>", 2, "&amp;"),
        ("<sh>\n<progname>sort < in</progname></sh>", 2, "CDATA"),
        ("<sh>\n<progname>sort <in >out</progname></sh>", 2, "CDATA"),
        ("<serial>\n<sh>\n</serial>", 3, "not closed"),
        ("<serial>\n<begin/>", 2, "not closed"),
        ("<serial/>\n<serial/>", 2, "follows the root"),
        ("<serial>\n<!-- use --var --></serial>", 2, "two hyphens"),
        ("\n<!DOCTYPE serial><serial/>", 2, "DOCTYPE is not allowed"),
        ('<!DOCTYPE sh [<!ENTITY a "b">]><sh>&a;<name>&a;</name></sh>', 1, "DOCTYPE is not allowed"),
        ('<!DOCTYPE sh [<!ENTITY a "<begin/>">]><serial>&a;<end/></serial>', 1, "DOCTYPE is not allowed"),
    ],
)
def test_broken_xml_gets_its_line_and_advice(problems, content, line, advice):
    (problem,) = problems(content)
    assert problem.startswith(f"plan.xml:{line}: ")
    assert advice in problem


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "none.xml", tmp_path):
        with pytest.raises(Refusal, match="cannot read"):
            read_plan(str(path), {})


def test_lines_are_right_in_a_long_file(read):
    """libxml2 keeps a line's number in 16 bits, so these lie on both sides of 65,535."""
    nodes = "".join(f"<end><name>{n}</name></end>\n" for n in range(65_001, 67_000))
    _, *found = read("<serial>" + "\n" * 65_000 + nodes + "</serial>").tree
    assert [node.line for node in found] == list(range(65_001, 67_000))


def test_generated_names_survive_an_edit_elsewhere(read):
    stable = serial("load", "<nulljob/>", "<nulljob/>")
    before, after = read(serial("root", stable)), read(serial("root", serial("new", "<nulljob/>"), stable))
    assert names(before)[-2:] == names(after)[-2:] == ["load.nulljob#1", "load.nulljob#2"]


def test_a_stored_plan_is_read_again_without_its_files(read, write, tmp_path):
    part = write("part.xml", job("a"))
    tree = read(tag("include", "all", progname="part.xml"))
    assert changed_files(tree.source.hashes) == []
    (tmp_path / "part.xml").unlink()
    assert changed_files(tree.source.hashes) == [part]
    assert names(reread_plan(tree.source, {})) == ["all", "a"]
