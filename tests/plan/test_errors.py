"""Nothing in a well-formed plan is ignored silently."""

import re

import pytest

from tests.markup import job, parallel, plan, serial, tag
from wloadctl.plan.attributes import ATTRIBUTES
from wloadctl.plan.tags import TAGS, Kind

A = job("a")


def inside(*children):
    return tag("sh", "a", *children, progname="true")


MISTAKES = [
    ("<serail/>", "unknown tag <serail>; did you mean serial?"),
    (inside("<maxnun>3</maxnun>"), "did you mean maxnum?"),
    (serial(None, "<kjbjob/>"), "add [jobtype.kjbjob]"),
    (job("a", maxnum=[1, 2]), "<maxnum> is set twice"),
    (job("a", warningv=1, warnningv=2), "set twice"),
    (job("a", env=["A=1", "A = 2"]), "<env A> is set twice"),
    ('<sh maxnum="3"><name>a</name><progname>true</progname></sh>', "write <maxnum>3</maxnum>"),
    (inside('<timeout unit="m">3</timeout>'), "XML attributes are not used"),
    ("<serial>first<begin/></serial>", "stray text 'first'"),
    ("<serial><begin/>between<end/></serial>", "stray text 'between' after the end of this <begin>"),
    ("<serial><begin/>last</serial>", "stray text 'last'"),
    ("<nulljob>only</nulljob>", "stray text 'only'"),
    (inside("<para>a<b/></para>"), "<para> holds a tag"),
    (inside(job("b")), "<sh> cannot hold other nodes"),
    ("<sh><progname>true</progname></sh>", "has no name"),
    (tag("sh", "a"), "has no progname"),
    *((tag(kind), "has no progname") for kind in ("flow", "include", "filewatch", "sendevent", "recvevent")),
    (serial(None, A, A), "the name a is taken, at plan.xml:2"),
    (serial(None, job("a", splitcount=2), job("a[1]")), "the name a[1] is taken"),
    *((job(name), "comma, slash or control") for name in ("a,b", "a/b", "a\tb", "a\x85b")),
    (job("a" * 201), "1 to 200 characters"),
    (job("a", period="d"), "<condition>"),
    (job("a", datetype="1"), "<condition>"),
    (serial(None, job("a", timingplan="* m 5")), "belongs on the root"),
    (job("a", schedule="@daily"), "setting of the whole plan"),
    (serial(None, plan("inner", A)), "run another plan with <flow>"),
    ("<plan><name>p</name></plan>", "holds no node"),
    (tag("plan", None, A, job("b")), "exactly one node"),
    (plan("p", A, maxnum=2), "move it into the root node"),
    (plan("p", A, shedule="@daily"), "did you mean schedule?"),
    (plan("p", A, maxruns=[1, 2]), "set twice"),
    (plan("p", A, maxruns=0), "from 1 to"),
    (plan("p", A, schedule="0 0 30 2 *"), "schedule: "),
    (plan("p", A, timezone="Europe/Berln"), "Europe/Berlin"),
    (plan("p", A, catchup="some"), "all, latest, none"),
    (plan("p", A, afterprevious="maybe"), "write Y or N"),
    (plan("p", A, dateoffset="1.5"), "whole number"),
    (plan("p", A, {"1st": "x"}), "cannot name a variable"),
    (tag("plan", None, tag("var", "A"), tag("var", "A"), A), "the variable A is set twice"),
    (tag("plan", None, tag("var", "A", default="x"), A), "one <name> and one <value>"),
    *((job("a", maxnum=text), "whole number") for text in ("-1", "1.5", "three", "٣", "9" * 5000)),
    *((job("a", timeout=text), "not a duration") for text in ("-1", "5 minutes", "1e3", "nan", "1,5")),
    *((job("a", successv=text), "0 to 255") for text in ("256", "5-1", "-1", "0,[ok]", "[]", ",")),
    (job("a", failedv="[ORA-], [FATAL]"), "only one [text]"),
    (job("a", successv="0-4", failedv="4"), "exit code 4 is in both"),
    (job("a", deadline="24:00"), "not a time of day"),
    (job("a", hostuser="-oProxyCommand=x"), "is not a host"),
    (job("a", hostuser="h:70000"), "is not a host"),
    (job("a", agentid="x", hostuser="y"), "both set"),
    (job("a", splitcount=2, foreach="x"), "both set"),
    (job("a", issplit="Y"), "add <splitcount>"),
    (job("a", splitcount=0), "from 1 to"),
    (job("a", foreach="x, y, x"), "list each value once"),
    (job("a", foreach="x\ny"), "control character"),
    (job("a", env="A"), "write NAME=value"),
    (job("a", exppara="-v"), "no place for <exppara>"),
    (job("a", maxparallel=2), "move it to a group"),
    (job("a", cycleinterval=2), "without <cyclecount>"),
    (job("a", cyclebreak="Y"), "without <cyclecount>"),
    (job("a", ignoreerr="maybe"), "means nothing by itself"),
    (job("a", condition="dayofwek() == 1"), "did you mean dayofweek?"),
    (job("a", condition="day() == 1"), "write day(date)"),
    (job("a", condition="jobstate('a') in ('failed', 'success')"), "did you mean succeeded?"),
    (job("a", "echo $(systime('yyyy-MM-dd'))"), "in lower case"),
    (job("a", "echo $(systime('yymmdd'))"), "is not a date format"),
    *((job("a", timeout=text), "too long a duration") for text in ("99999999d", "99999999999999999999d")),
    ('<nulljob xml:space="preserve"/>', "remove space="),
    ("<plan><var>A=1</var><nulljob/></plan>", "write <name>NAME</name>"),
    (job("a", condition="if(Y) CTL_GO else CTL_IGN"), "not an action"),
    (
        serial(None, job("load"), job("b", condition="getjresult('laod') == 0")),
        "no node named laod; did you mean load?",
    ),
    (job("a", "echo $(day(1)"), "is not closed"),
    (job("a", workdir="$(secret('X'))"), "use it only in a job's command"),
    (tag("modivarv", para="varname=A,varvalue=$(secret('X'))"), "use it only in a job's command"),
    (tag("modivarv"), "sets nothing"),
    (tag("modivarv", para="A=1"), "write varname=NAME,varvalue=VALUE"),
    (tag("flow", progname="p", para="A"), "write NAME=value"),
    (tag("flow", progname="p", para="A=1,A=2"), "A is given twice"),
    (parallel(None, job("a", async_="Y")), "only on a child of a serial group"),
    (parallel(None, "<wait/>"), "nothing before it"),
    (serial(None, "<catch/>"), "directly inside a <try>"),
    (tag("try", None, "<catch/>", A), "<sh> is out of place"),
    (tag("try", None, A, "<finally/>", "<catch/>"), "<catch> is out of place"),
    (tag("try", None, A, "<catch/>", "<catch/>"), "<catch> is out of place"),
    (job("a", lean="b"), "no node named b"),
]


@pytest.mark.parametrize(("xml", "told"), MISTAKES, ids=[told for _, told in MISTAKES])
def test_one_mistake_gets_one_message_with_its_place(problems, xml, told):
    (problem,) = problems(xml)
    assert re.match(r"plan\.xml:\d+: ", problem)
    assert told in problem
    assert len(problem) < 400


@pytest.mark.parametrize("name", [name for name, tag in TAGS.items() if tag.kind is not Kind.JOB])
def test_an_attribute_is_refused_wherever_it_has_no_meaning(problems, name):
    misplaced = [key for key, attribute in ATTRIBUTES.items() if TAGS[name].kind not in attribute.on]
    told = "\n".join(problems(tag(name, **dict.fromkeys(misplaced, 1))))
    assert [key for key in misplaced if f"<{key}> has no meaning on <{name}>" not in told] == []


def test_all_problems_come_at_once_in_the_order_of_their_lines(problems):
    found = problems("<serial>\n<end><lean>x</lean></end>\n<maxnum>x</maxnum>\n<bgin/>\n</serial>")
    assert [problem.partition(" ")[0] for problem in found] == ["plan.xml:2:", "plan.xml:3:", "plan.xml:4:"]


def test_a_flood_of_problems_is_cut_short(problems):
    found = problems("<serial>" + "<x/>\n" * 2000 + "</serial>")
    assert len(found) == 501
    assert "stopped reading" in found[-1]
