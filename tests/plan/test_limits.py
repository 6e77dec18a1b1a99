"""Each limit holds in a process whose memory and processor time are capped."""

import subprocess
import sys

import pytest

from tests.markup import job, serial, tag
from wloadctl.plan import limits, reader

READER = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[2]) << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from wloadctl.errors import Refusal
from wloadctl.plan.reader import read_plan
try:
    print(len(read_plan(sys.argv[1], {"loader": {"command": "load {progname} {exppara}"}}).tree), "nodes")
except Refusal as problem:
    print(problem)
"""


def capped(path, mebibytes=500):
    child = subprocess.run([sys.executable, "-c", READER, path, str(mebibytes)], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-2000:]
    assert len(child.stdout) < 200_000
    return child.stdout.strip()


def nested(depth, inner="<begin/>"):
    return "<serial>" * (depth - 1) + inner + "</serial>" * (depth - 1)


def padded(size):
    """A plan of exactly that many bytes."""
    comments, rest = divmod(size - len("<serial></serial>"), 1000)
    return "<serial>" + f"<!--{'x' * 993}-->" * comments + " " * rest + "</serial>"


def entities():
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    return f'<!DOCTYPE sh [<!ENTITY e0 "ha">{levels}]><sh><name>&e12;</name></sh>'


def variables(count):
    return [f"V{number}=x" for number in range(count)]


PLANS = {
    "64 MiB": (lambda: padded(64 << 20), "1 nodes"),
    "one byte more": (lambda: padded((64 << 20) + 1), "larger than 64 MiB"),
    "200,000 nodes": (lambda: serial(None, "<end/>" * 199_999), "200000 nodes"),
    "one node more": (lambda: serial(None, "<end/>" * 200_000), "more than 200,000 nodes"),
    "many more nodes": (lambda: serial(None, "<end/>" * 1_900_000), "more than 200,000 nodes"),
    "shards": (lambda: serial(None, *(job(name, splitcount=150_000) for name in "ab")), "more than 200,000 nodes"),
    "leans of copies": (
        lambda: serial("g", job("a", lean=",".join(f"j{n}" for n in range(10_000))), splitcount=50_000),
        "more than 10,000,000 names in <lean>",
    ),
    "100 levels": (lambda: nested(100), "100 nodes"),
    "one level more": (lambda: nested(101), "more than 100 levels"),
    "many more levels": (lambda: nested(1_000_000), "more than 100 levels"),
    "elements": (lambda: serial(None, "<para/>" * 9_000_000), "more than 2,000,000 elements"),
    "entities": (entities, "DOCTYPE is not allowed"),
    "one mistake on one line": (lambda: serial(None, "<maxnun/>" * 300_000), "stopped reading"),
    "XML attributes": (lambda: serial(None, '<end a="" b="" c=""/>' * 1_900_000), "stopped reading"),
    "barriers": (lambda: serial(None, "<wait><async>Y</async></wait>" * 30_000), "30001 nodes"),
    "handlers": (lambda: tag("try", None, "<catch/>" * 30_000), "stopped reading"),
    "env on one node": (lambda: job("a", env=variables(100_000)), "more than 1,000 <env>"),
    "inherited env": (
        lambda: serial(None, *(job(f"j{n}", env=f"A={n}") for n in range(30_000)), env=variables(1000)),
        "written out",
    ),
    "inherited exppara": (
        lambda: serial(None, *(tag("loader", f"j{n}", progname=n) for n in range(10_000)), exppara="x" * 1_000_000),
        "written out",
    ),
}


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_at_a_limit_is_read_and_one_beyond_it_refused(write, name):
    make, told = PLANS[name]
    assert told in capped(write("plan.xml", make()))


def test_a_file_with_no_end_is_refused():
    assert "larger than 64 MiB" in capped("/dev/zero")


def test_includes_count_towards_the_size(write):
    write("part.xml", padded(30 << 20))
    refusal = capped(write("plan.xml", serial(None, tag("include", progname="part.xml") * 100)))
    assert refusal.count("larger than 64 MiB") == 1


@pytest.mark.parametrize(
    ("levels", "told"),
    [
        (17, "16.xml:4: with this include written out, the plan has more than 200,000 nodes"),
        (90, "16.xml:4: with this include written out, the plan has more than 200,000 nodes"),
        (2000, "1901.xml:2: nodes are nested more than 100 levels deep"),
    ],
)
def test_files_that_each_include_the_next_twice_are_refused_unexpanded(write, problems, monkeypatch, levels, told):
    write("0.xml", "<end/>")
    for level in range(1, levels):
        write(f"{level}.xml", twice(level - 1))
    monkeypatch.setattr(reader, "Node", None)  # so that making one fails
    (problem,) = problems(twice(levels - 1))
    assert problem.startswith(told)


def twice(level):
    return serial(None, *[tag("include", progname=f"{level}.xml")] * 2)


def test_includes_that_come_to_the_limit_are_read(write, read, problems, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 13)
    write("0.xml", "<end/>")
    write("1.xml", twice(0))
    assert len(read(twice(1)).tree) == 13
    monkeypatch.setattr(limits, "MAX_NODES", 12)
    assert "with this include written out" in problems(twice(1))[0]


def test_includes_count_towards_the_depth(write):
    write("part.xml", nested(60))
    assert "more than 100 levels" in capped(write("plan.xml", nested(60, tag("include", progname="part.xml"))))


def test_a_hundred_thousand_different_jobs_are_read_in_250_mib(write):
    jobs = (job(f"j{n}", "$HOME/load.sh", para=f"table{n} $(rundate)", timeout="10m") for n in range(100_000))
    assert capped(write("plan.xml", serial("root", *jobs)), 250) == "100001 nodes"


@pytest.mark.parametrize("kind", ["sendevent", "recvevent"])
@pytest.mark.parametrize("ending", ["", "$(rundate)"])
def test_an_events_name_that_is_too_long_to_run_is_refused_when_the_plan_is_read(read, problems, kind, ending):
    assert read(tag(kind, "a", progname="é" * 500 + ending))
    (problem,) = problems(tag(kind, "a", progname="é" * 501 + ending))
    assert problem.startswith("plan.xml:1: an event's name has at most 500 characters")


def test_a_site_s_job_types_are_read_once_for_all_its_plans(read):
    types = {"loader": {"command": "load {progname}", "env": "A=1\nB=2"}}
    plans = [read(tag("loader", name, progname="x"), types) for name in "ab"]
    assert len({each.tree.root.inherited["env"] for each in plans}) == 1
