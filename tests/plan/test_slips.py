"""`check` notes what will not do as it seems to, and nothing else."""

import subprocess
from pathlib import Path

import pytest

from tests.markup import job, parallel, plan, serial, tag
from wloadctl.plan.reader import read_plan
from wloadctl.plan.slips import slips

JOB_TYPES = {"sql": {"command": "psql -c '{progname} {para}'"}, "loud": {"command": "{progname} &> log"}}
BASH_FORMS = {
    "&>": "sh -c 'exit 3' &> log",
    "&>>": "false&>>log",
    ">&": "true >& log",
    "|&": "true |& cat",
    "<<<": "cat <<< text",
    "<(": "cat <(true)",
    "source": "cd . && source /dev/null",
    "[[": "if [[ a ]]; then echo yes; fi",
    "==": '[ "a" == a ]',
    "((": "(( 1 ))",
    "function": "function f { true; }",
    "declare": "declare -x A=1",
    "echo -e": "echo -e a",
    "A=(": "A=(1 2)",
    "${A/": "A=b; echo ${A/b/c}",
    "{csv,bak}": "echo a.{csv,bak}",
    "{1..3}": "for i in {1..3}; do echo $i; done",
}


@pytest.fixture
def noted(tmp_path):
    def notes_on(xml):
        (path := tmp_path / "plan.xml").write_text(xml)
        return [note.removeprefix(f"{path}:") for note in slips(read_plan(str(path), JOB_TYPES))]

    return notes_on


@pytest.mark.parametrize(("form", "command"), BASH_FORMS.items())
def test_a_form_that_bash_and_dash_read_differently_is_noted_unless_the_shell_is_another(
    noted, tmp_path, form, command
):
    bash, dash = (
        subprocess.run([shell, "-c", command], cwd=tmp_path, capture_output=True) for shell in ("bash", "dash")
    )
    assert (bash.returncode, bash.stdout) != (dash.returncode, dash.stdout)
    (note,) = noted(job("a", command))
    assert note.startswith(f"1: {form} is bash's")
    assert noted(job("a", command, shell="/bin/sh -e")) == [note]
    assert noted(serial("root", job("a", command), shell="bash -o pipefail")) == []


@pytest.mark.parametrize(
    "command",
    [
        "./load.sh > log 2>&1 && echo done >&2; exec 3>&-",
        "bash -c 'source env; [[ -e a ]] &> log'",
        'ssh db "load &> log" # not &> here',
        r"echo \&> log",
        "./load.sh --source orders source function let me",
        "./load.sh $(source) $(declare)",
        "grep [[:digit:]] file | tr -d [[:space:]]",
        "echo $((1 == 1)) $(( (1 + 2) * 3 )) ${A:-1} ${A%/*} ${#A}",
        "find . -exec rm {} + ; { a, b; }",
        "((cd a; make) | tee log)",
        "awk '{print $1,$2}' a; helm --set list={a,b}",
        "psql <<EOF\nselect 1\n  -- a comment\nwhere a &> b\nEOF\necho done",
        "set -e\ncd data\n./load.sh a \\\n  --all\nif true\nthen echo a |\n  cat\nfi",
    ],
)
def test_an_ordinary_command_gets_no_note(noted, command):
    assert noted(job("a", command)) == []


@pytest.mark.parametrize(
    ("xml", "words"),
    [
        (job("a", "./purge.sh", para="--table orders\n   --dry-run"), "so --dry-run is run as another"),
        (job("a", "./load.sh", para="'a b'  \n\n  rates"), "so rates is run as another"),
        (job("a", "./purge.sh\n --dry-run"), "so --dry-run is run as another"),
        (job("a", prevshell="source env"), "source is bash's"),
        (job("a", "set -eo pipefail; a | b"), "pipefail is bash's"),
        (tag("loud", "a", progname="true"), "&> is bash's"),
        (job("a", env="PATH=/opt/bin:$PATH"), "PATH gets the very text $PATH"),
        (serial("root", job("a"), job("b"), env=["A=1", "OUT=${BASE}/out"]), "(here and in 1 more)"),
        (job("a", "echo '" + "订" * 44_000 + "'"), "too long to start"),
        (job("a", env="A=" + "x" * 132_000), "env A is too long"),
        (serial("root", job("a", maxnum=0), errdelay="0s"), "maxnum 0 and errdelay 0"),
        (plan("p", tag("recvevent", "a", progname="e"), schedule="0 * * * *"), "more than once a day"),
        (plan("p", tag("recvevent", "a", progname="e"), schedule=["0 1 * * *", "0 9 * * *"]), "more than once a day"),
        (parallel("root", tag("flow", "f", progname="child"), ostr="ledger"), "does not take its group's ostr"),
        (serial("root", job("a", cyclecount=3), job("b", foreach="$(outputs('a', 'n'))")), "only the last iteration"),
    ],
    ids=lambda value: value[:30],
)
def test_a_likely_slip_is_noted(noted, xml, words):
    (note,) = noted(xml)
    assert words in note


@pytest.mark.parametrize(
    "xml",
    [
        job("a", "./load.sh", para="--table orders \\\n  --dry-run &&\n  echo 'a\nb'"),
        serial("loop", job("a"), job("b", foreach="$(outputs('a', 'n'))"), cyclecount=3),
        tag("sql", "a", progname="select a &> b", para="from c\n  where d"),
        job("a", env=["PASSWORD=pa$word", "DAY=$(rundate)", "PATTERN=^a$"]),
        job("a", maxnum=0),
        plan("p", tag("recvevent", "a", progname="e"), schedule="0 1 * * *"),
        parallel("root", tag("flow", "f", progname="child"), job("a", ostr="ledger")),
    ],
)
def test_what_works_as_it_reads_gets_no_note(noted, xml):
    assert noted(xml) == []


def test_the_example_plans_get_no_note():
    examples = list((Path(__file__).parents[2] / "plans").glob("*.xml"))
    assert examples and [note for path in examples for note in slips(read_plan(str(path), {}))] == []
