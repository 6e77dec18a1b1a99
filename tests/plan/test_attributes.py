"""Values, inheritance and the plan's settings."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.markup import job, parallel, plan, serial, tag
from wloadctl.plan.attributes import ATTRIBUTES
from wloadctl.plan.values import HostUser, OutcomeList

PSQL = {"psql": {"command": "psql {exppara} -f {progname}", "maxnum": "5", "timeout": "1h", "env": "A=type\nB=type"}}


def shown(tree, node):
    return {name: (setting.text, setting.source) for name, setting in tree.node(node).effective().items()}


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        *(("idempotent", text, True) for text in ("Y", "y", "yes", "TRUE", "1")),
        *(("idempotent", text, False) for text in ("N", "No", "false", "0")),
        *(("errdelay", text, 60) for text in ("60", "60S", "60 s", "1m", "1.0M")),
        ("timeout", "0.5", 0.5),
        ("timeout", "2h", 7200),
        ("timeout", "1D", 86400),
        ("priority", "-3", -3),
        ("successv", "0, 2 - 4,255", OutcomeList(frozenset({0, 2, 3, 4, 255}))),
        ("failedv", "[a, [b]]", OutcomeList(text="a, [b]")),
        ("ostr", "a, b c,", ("a", "b c")),
        ("hostuser", "etl@db1.example.org:2222", HostUser("etl@db1.example.org", 2222)),
        ("jobdesc", "backoff(s) if busy", "backoff(s) if busy"),
        ("workdir", "$$(pwd)", "$(pwd)"),
    ],
)
def test_a_value_is_parsed(read, name, text, value):
    assert read(job("a", **{name: text})).node("a").setting(ATTRIBUTES[name]).parsed.value == value


def test_other_spellings_of_an_attribute_are_accepted(read):
    assert shown(read(job("a", warningv=1, cycle=2)), "a").keys() >= {"warnningv", "cyclecount"}


@pytest.mark.parametrize(("text", "hours"), [("23:00", 1), ("6:00", 8), ("22:00", 24), ("90m", 1.5)])
def test_a_time_limit_is_the_first_such_time_after_the_run_was_due(read, text, hours):
    zone = ZoneInfo("Europe/Berlin")
    due = datetime(2027, 1, 4, 22, tzinfo=zone).timestamp()
    assert read(job("a", until=text)).node("a").own["until"].parsed.value.after(due, zone) == due + hours * 3600


def test_a_bare_job_has_the_documented_defaults(read):
    defaults = {name: text for name, (text, source) in shown(read(job("a")), "a").items() if source is None}
    assert defaults == {
        "maxnum": "1",
        "errdelay": "30",
        "ignoreerr": "N",
        "agentid": "local",
        "killgrace": "10",
        "successv": "0",
        "maxreschedule": "100",
        "idempotent": "N",
        "queue": "default",
        "virresource": "1",
        "priority": "0",
        "logencoding": "utf-8",
        "verbatim": "N",
    }


def test_the_nearest_value_wins_and_keeps_its_source(read):
    inner = parallel("inner", job("own", maxnum=4), job("twin", maxnum=4), job("near"), maxnum=3)
    tree = read(serial("root", inner, job("far"), maxnum=2, errdelay=7))
    sources = {name: shown(tree, name)["maxnum"] for name in ("own", "twin", "near", "far")}
    assert sources == {"own": ("4", "own"), "twin": ("4", "twin"), "near": ("3", "inner"), "far": ("2", "root")}
    assert shown(tree, "own")["errdelay"] == ("7", "root")


def test_like_jobs_in_different_groups_inherit_from_their_own(read):
    groups = (serial(name, job(f"in {name}", maxnum=2), queue=name) for name in ("x", "y"))
    tree = read(serial("root", *groups))
    assert [shown(tree, name)["queue"] for name in ("in x", "in y")] == [("x", "x"), ("y", "y")]


def test_other_attributes_stay_on_their_node(read):
    tree = read(serial("root", job("a"), condition="N", cyclecount=2, jobdesc="all", until="1h", autorun="N"))
    assert not shown(tree, "a").keys() & {"condition", "cyclecount", "jobdesc", "until", "autorun"}


def test_a_job_type_comes_after_ancestors_and_before_the_defaults(read):
    tree = read(serial("root", tag("psql", "q", progname="q.sql"), job("a"), timeout=9, env="B=root"), PSQL)
    assert shown(tree, "q")["maxnum"] == ("5", "jobtype psql")
    assert shown(tree, "q")["timeout"] == ("9", "root")
    assert shown(tree, "q")["env"][0].splitlines() == ["A=type", "B=root"]
    assert shown(tree, "a")["maxnum"] == ("1", None)


def test_a_job_types_command_takes_the_jobs_text_once(read):
    tree = read(serial("root", tag("psql", "q", progname="{exppara}.sql"), exppara="-q"), PSQL)
    assert tree.node("q").commands[0].describe(None) == "psql -q -f {exppara}.sql"


def test_a_job_types_variable_is_not_needed_where_the_plan_overrides_it(read):
    types = {"own": {"command": "own", "agentid": "$(HOST)"}}
    assert read(tag("own", "a"), types).open_variables.keys() == {"HOST"}
    assert read(tag("own", "a", agentid="db"), types).open_variables == {}


def test_a_plan_keeps_only_the_job_types_that_it_uses(read):
    assert read(job("a"), PSQL).source.job_types == {}


def test_env_is_merged_down_the_tree(read):
    tree = read(serial("root", job("a", env=["B=own", "C="]), job("b"), env=["A=1", "B=2"]))
    merged = {name: tree.node(name).setting(ATTRIBUTES["env"]).parsed.value for name in "ab"}
    assert {key: value.constant for key, value in merged["a"].items()} == {"A": "1", "B": "own", "C": ""}
    assert {key: value.constant for key, value in merged["b"].items()} == {"A": "1", "B": "2"}


def test_the_nearer_of_agentid_and_hostuser_wins(read):
    tree = read(serial("root", serial("far", job("a"), job("b", agentid="y"), hostuser="h"), agentid="x"))
    places = [{key: shown(tree, n)[key][0] for key in shown(tree, n).keys() & {"agentid", "hostuser"}} for n in "ab"]
    assert places == [{"hostuser": "h"}, {"agentid": "y"}]


def test_variables_that_the_plan_does_not_give_are_known_with_their_place(read):
    root = serial(
        "root",
        tag("modivarv", para="varname=SET,varvalue=a,b"),
        job("a", "echo $(GIVEN) $(SET) $(rundate) $(OPEN) $$(pwd) $(date +%F)", maxnum="$(TRIES)"),
    )
    assert read(plan("p", root, {"GIVEN": ""})).open_variables.keys() == {"OPEN", "TRIES"}


def test_plan_settings_are_read(read):
    settings = {"timezone": "Asia/Shanghai", "calendar": "CN", "maxruns": 2, "catchup": "None", "afterprevious": "Y"}
    root = job("a", timingplan="* m 5")
    xml = plan("p", root, {"A": " x "}, schedule="@daily", timingplan="5.days", dateoffset=-1, notify="a,b", **settings)
    options = read(xml).options
    assert len(options.schedule) == 3
    assert (options.timezone.key, options.calendar, options.maxruns) == ("Asia/Shanghai", "CN", 2)
    assert (options.catchup, options.afterprevious, options.dateoffset) == ("none", True, -1)
    assert (options.notify, options.variables) == (("a", "b"), {"A": "x"})
