"""`check` notes what will not do as it seems to, and nothing else."""

import subprocess
from pathlib import Path

import pytest

from tests.markup import job, parallel, plan, serial, tag
from wloadctl.expr.hidden_failures import hidden_failures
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
        "bash -c 'source env; [[ -e a ]] &> log'",
        'ssh db "load &> log" # not &> here',
        r"echo \&> log",
        "./load.sh --source orders source function let me",
        "./load.sh $(source) $(declare)",
        "echo $((1 == 1)) $(( (1 + 2) * 3 )) ${A:-1} ${A%/*} ${#A}",
        "set -e\ncd data\n./load.sh a \\\n  --all\nif true\nthen echo a |\n  cat\nfi",
    ],
)
def test_an_ordinary_command_gets_no_note(noted, command):
    assert noted(job("a", command)) == []


@pytest.mark.parametrize(
    "command",
    [
        "./load.sh > log 2>&1 && echo done >&2; exec 3>&-",
        "grep [[:digit:]] file | tr -d [[:space:]]",
        "find . -exec rm {} + ; { a, b; }",
        "((cd a; make) | tee log)",
        "awk '{print $1,$2}' a; helm --set list={a,b}",
        "psql <<EOF\nselect 1\n  -- a comment\nwhere a &> b\nEOF\necho done",
    ],
)
def test_nor_does_an_ordinary_sequence_or_pipe_but_for_the_failure_that_it_hides(noted, command):
    assert {"fails" in note for note in noted(job("a", command))} == {True}
    assert noted(job("a", command, shell="sh -e -o pipefail")) == []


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


@pytest.fixture
def exit_code(tmp_path):
    """Runs a command in which ./bad fails and ./good does not."""
    for name, code in (("bad", 1), ("good", 0)):
        (tmp_path / name).write_text(f"#!/bin/sh\necho 1; exit {code}\n")
        (tmp_path / name).chmod(0o755)
    return lambda command, shell: (
        subprocess.run([*shell.split(), "-c", command], cwd=tmp_path, capture_output=True).returncode
    )


@pytest.mark.parametrize(
    ("command", "shell", "advice"),
    [
        ("./bad | gzip > dump.gz", "sh", "pipefail"),
        ("set -e; ./bad 2>&1 | tee log", "sh", "pipefail"),
        ("echo a | ./bad |\n  cat", "bash -e", "pipefail"),
        ("n=$(./bad | wc -l) && ./good", "sh", "pipefail"),
        ("./bad | while read n; do echo $n; done", "sh", "pipefail"),
        ("./bad | gzip > x || exit 1", "sh", "pipefail"),
        ("(cd . && ./bad) | gzip > x", "sh", "pipefail"),
        ("env A=1 ./bad | gzip > x", "sh", "pipefail"),
        ("./bad & ./good & wait", "sh -e", "<parallel>"),
        ("./good && ./bad &", "sh -e", "remove the &"),
        ('./bad; echo "exit $?"', "sh", "set -e"),
        ("./bad; set -e; ./good", "sh", "set -e"),
        ("set +e; ./bad; ./good", "sh -e", "set -e"),
        ("./bad\n./good", "sh", "set -e"),
        ("./bad; echo done", "bash -o pipefail", "set -e"),
        ("n=$(./bad)  # count\necho $n", "sh", "set -e"),
        ("./bad <<EOF\nset a | b\nEOF\n./good", "sh", "set -e"),
        ("for t in bad good; do ./$t; done", "sh", "set -e"),
        ("if true; then ./bad; else ./good; fi; echo done", "sh", "set -e"),
        ("(./bad); ./good", "sh", "set -e"),
        ('echo "rows=$(./bad)" >> outputs', "sh", "assign it first"),
        ("set -e; export N=`./bad`", "sh", "assign it first"),
        ('./good "$(echo "$(./bad)")"', "bash -eo pipefail", "assign it first"),
    ],
)
def test_a_failure_that_the_shell_hides_is_noted_with_the_safe_form(noted, exit_code, command, shell, advice):
    assert exit_code(command, shell) == 0
    for node in (job("a", command, shell=shell), job("a", prevshell=command, shell=shell)):
        (note,) = noted(node)
        assert advice in note and "fails" in note


@pytest.mark.parametrize(
    ("command", "shell"),
    [
        ("./bad | gzip", "bash -o pipefail"),
        ("set -Eeuo pipefail; ./bad; ./good", "bash"),
        ("./bad; ./good", "bash -Eeuo pipefail"),
        ("if ! ./bad; then ./good; exit 1; fi", "sh"),
        ("f() { ./bad; }; f", "sh"),
        ("a=(x y); declare -a b; shopt -s nullglob; for ((i=0;i<3;i++)); do echo; done; ./bad; exit", "bash"),
        ("[[ x =~ (x|y) ]] && ./bad", "bash"),
        ("exec > log 2>&1; ./good | cat || true; ./bad", "sh"),
        ("set -euo pipefail\n./bad | cat\n./good", "bash"),
        ("set -x -e\n./bad\n./good", "sh"),
        ("./bad\n./good", "/usr/bin/env sh -eu"),
        ("./good &&\n  ./bad && ./good", "sh"),
        ("./bad || exit 1\n./good", "sh"),
        ("./bad; code=$?; rm -f scratch; exit $code", "sh"),
        ('rows=$(./bad) && echo "rows=$rows"', "sh"),
        ("echo a | sort | gzip | ./bad", "sh"),
        ("cat <<EOF | ./bad\n./good; a | b\nEOF", "sh"),
        ('export A=1 B="$(date +%F)"; echo "at $(hostname -s)"\n./bad $((1 + 2))', "sh"),
        ("if ./good | grep -q 1; then ./bad; else ./good; fi", "sh"),
        ("[ -e none ] && exit 0; ./bad", "sh"),
        ("""./bad 'a | b; $(c d)' "e; f" \\; # g | h""", "sh"),
        ("{ ./bad; } && ./good", "sh"),
        ("case a in a|b) ./bad;; *) ./good;; esac", "sh"),
    ],
)
def test_a_command_that_hides_none_gets_no_note(noted, exit_code, command, shell):
    assert exit_code(command, shell) == 1
    assert noted(job("a", command, shell=shell)) == []


@pytest.mark.parametrize(
    "command", ["$(a b " * 5000, '"' + "`a b " * 5000, "a|" * 30_000, "(" * 50_000 + ";", "fi;" * 20_000]
)
def test_no_command_is_too_odd_to_be_judged(command):
    assert len(hidden_failures(command, "")) <= 4


def test_another_language_is_not_judged_as_a_shell(noted):
    assert noted(job("a", "import os; print(1 | 2)", shell="python3")) == []


def test_the_example_plans_get_no_note():
    examples = list((Path(__file__).parents[2] / "plans").rglob("*.xml"))
    assert examples and [note for path in examples for note in slips(read_plan(str(path), {}))] == []


@pytest.mark.parametrize(
    ("value", "words"),
    [("1,varname=B,varvalue=2", ["second varname"]), ("$(A) + 1", ["not worked out"]), ("$(A)-01", []), ("a,b", [])],
)
def test_a_value_that_is_taken_as_text_against_its_looks_is_noted(noted, value, words):
    notes = noted(tag("setvar", para=f"varname=A,varvalue={value}"))
    assert len(notes) == len(words) and all(word in note for word, note in zip(words, notes, strict=True))
