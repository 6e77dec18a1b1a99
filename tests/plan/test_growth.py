"""Reading and checking a plan takes work in proportion to its size. Work is counted in calls of functions."""

import sys
from contextlib import suppress
from itertools import count
from random import Random

import pytest

from tests.markup import job, parallel, serial, tag
from wloadctl.errors import Refusal
from wloadctl.expr import parser
from wloadctl.plan import moments, reader, setting
from wloadctl.plan.moments import Moment, before, unordered
from wloadctl.plan.reader import read_plan
from wloadctl.plan.slips import slips


def jobs(size, letter="j", **attributes):
    return "".join(job(f"{letter}{n}", **attributes) for n in range(size))


def readers(size, source="j{}", function="output"):
    return "".join(job(f"k{n}", f"echo $({function}('{source.format(n)}', 'x'))") for n in range(size))


def each(size, form, between=" "):
    return between.join(form.format(n) for n in range(size))


def setters(size, letter):
    changers = (tag("modivarv", f"{letter}{n}", para=f"varname=v{n},varvalue=1") for n in range(size))
    return "".join(serial(None, changer, splitcount=1) for changer in changers)


def instance(size, name):
    return tag("include", "i", progname="template.xml", para=each(size, name + "{0}=$(v{0})", ","))


def forget_parsed_texts():
    for module in (parser, reader, setting):
        for function in vars(module).values():
            if hasattr(function, "cache_clear"):
                function.cache_clear()


SHAPES = {
    "outputs from far before": lambda size: serial(None, jobs(size), readers(size)),
    "outputs of a group": lambda size: serial(None, parallel(None, jobs(size)), parallel(None, readers(size))),
    "outputs along leans": lambda size: parallel(
        None,
        *(job(f"j{n}", lean=f"j{n - 1}" if n else "") for n in range(size)),
        serial(None, readers(size), lean=f"j{size - 1}"),
    ),
    "outputs beside loops": lambda size: serial(
        None, jobs(size, cyclecount=2), job("s"), readers(size, "s", "outputs")
    ),
    "inherited job functions": lambda size: serial(None, jobs(size), prevshell=each(size, "$(jobstate('j{}'))")),
    "an inherited command": lambda size: serial(None, jobs(size), prevshell=each(size, "$(v{})")),
    "variables of copies": lambda size: serial(None, setters(size, "a"), setters(size, "b")),
    "env": lambda size: job("a", env=[f"V{n}=$(v{n})" for n in range(size)]),
    "parameters that are never read": lambda size: instance(size, "b"),
    "branches": lambda size: job("a", "if a; then b; " + "elif a; then b; " * size + "fi"),
    "substitutions": lambda size: job("a", "x=1 " * size + "echo " + "`a` " * size),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_four_times_the_plan_takes_about_four_times_the_calls(write, shape):
    def calls(size):
        write("template.xml", job("x", each(size, "$(a{})")))
        path, counter = write("plan.xml", SHAPES[shape](size)), count()
        forget_parsed_texts()
        sys.setprofile(lambda *_: next(counter))
        try:
            with suppress(Refusal):
                list(slips(read_plan(path, {})))
        finally:
            sys.setprofile(None)
        return next(counter)

    calls(5)  # which imports and compiles what is needed
    assert calls(240) < 5 * calls(60)


def test_parameters_that_each_name_two_of_the_instance_around_them_are_followed_once(write, read):
    write("0.xml", job("x", splitcount="$(a)$(b)"))
    for level in range(1, 60):
        write(f"{level}.xml", tag("include", "i", progname=f"{level - 1}.xml", para="a=$(a)$(b),b=$(b)$(a)"))
    assert read(tag("include", "i", progname="59.xml", para="a=$(p),b=$(q)")).shaping_variables.keys() == {"p", "q"}


@pytest.mark.parametrize("seed", range(20))
def test_the_order_of_two_nodes_is_that_which_a_search_finds(read, monkeypatch, seed):
    monkeypatch.setattr(moments, "_BITS", 3)
    random, ended, numbers = Random(seed), [], count()

    def node(depth, is_in_order):
        name = f"n{next(numbers)}"
        attributes = {"lean": random.choice(ended)} if ended and random.random() < 0.3 else {}
        if is_in_order and random.random() < 0.3:
            attributes["async"] = "Y"
        if depth == 3 or (depth and random.random() < 0.4):
            xml = tag("wait", name) if is_in_order and random.random() < 0.2 else job(name, **attributes)
        else:
            kind = random.choice(["serial", "parallel"])
            xml = tag(kind, name, *(node(depth + 1, kind == "serial") for _ in range(3)), **attributes)
        ended.append(name)
        return xml

    tree, expected = read(node(0, False)).tree, set()
    for second in tree:
        earlier = [Moment(second, False)]
        for moment in earlier:
            earlier += {*before(tree, moment)}.difference(earlier)
        expected |= {(first, second) for first in tree if Moment(first, True) not in earlier}
    assert unordered(tree, [(first, second) for first in tree for second in tree]) == expected
