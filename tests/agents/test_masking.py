"""The forms of a secret that are masked, as real programs print them."""

import os
import random
import subprocess
import sys
from itertools import pairwise

import pytest

from wloadctl.agents.host.masking import Masker, forms_of_all

SECRETS = ["""dummy p@ss/"wo'rd"+1$é\\<x>""", "dummy\ttab~value?>>", "dummy-" + "long/secret " * 12 + "end"]
PYTHON = f"{sys.executable} -S -c 'import json, os, shlex, urllib.parse as u; s = os.environ[\"S\"]; print(%s)'"


def through_masker(output, secrets, cuts=()):
    masker, places = Masker(forms_of_all(secrets)), [0, *sorted(cuts), len(output)]
    return b"".join(masker.feed(output[a:b]) for a, b in pairwise(places)) + masker.flush()


def printed(command, secret, locale="C.UTF-8"):
    env = {"S": secret, "PATH": os.environ["PATH"], "LC_ALL": locale, "PYTHONUTF8": "1"}
    return subprocess.run(["bash", "-c", f"exec 2>&1; {command}"], env=env, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.parametrize("secret", SECRETS, ids=["odd", "tab", "long"])
@pytest.mark.parametrize(
    ("command", "left"),
    [
        (PYTHON % "u.quote(s, str())", b"***"),
        (PYTHON % "u.quote(s)", b"***"),
        (PYTHON % "u.quote_plus(s)", b"***"),
        (PYTHON % 'u.quote_plus(s).replace("~", "%7E")', b"***"),
        (PYTHON % 'u.quote(s, " +")', b"***"),
        ('printf %s "$S" | openssl base64', b"***"),
        (PYTHON % "json.dumps(s)", b'"***"'),
        (PYTHON % "json.dumps(s, ensure_ascii=False)", b'"***"'),
        (PYTHON % "shlex.quote(s)", b"'***'"),
        ('set -x; : "$S"', b"+ : '***'"),
        ('printf %q "$S"', b"***"),
        ('printf %s "$S" | base64 -w0', b"***"),
        ('echo "$S" | base64', b"***"),
        ('echo "$S" | grep --color=always .', b"***"),
    ],
)
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_a_secret_is_masked_as_programs_print_it(secret, command, left, locale):
    shown = through_masker(printed(command, secret, locale), [secret.encode()])
    rest = shown.replace(left, b"").replace(b"***", b"")
    assert b"***" in shown and set(rest) <= set(b"\n=$'+ :\x1b[01;3mKog"), shown


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
@pytest.mark.parametrize("secret", SECRETS, ids=["odd", "tab", "long"])
def test_so_is_its_base64_inside_that_of_a_longer_text(user, secret):
    output = printed(f'printf "{user}:%s" "$S" | base64', secret)
    shown = through_masker(output, [secret.encode()], range(len(output)))
    assert b"***" in shown and len(shown) < 16


def test_each_line_of_several_is_masked_but_for_a_very_short_one():
    key = b"{\r\n  first-dummy-line\r\n  second-dummy-line\r\n}"
    assert through_masker(b"{ x: second-dummy-line, y: first-dummy-line }", [key]) == b"{ x: ***, y: *** }"


def test_the_blank_lines_after_a_secret_need_not_be_printed():
    assert through_masker(b"pw=hunter2 next\n\n", [b"hunter2\n\n", b" \n"]) == b"pw=*** next\n\n"


@pytest.mark.parametrize("seed", range(30))
def test_it_makes_no_difference_where_the_output_is_cut(seed):
    dice, secrets = random.Random(seed), [b"hunter2", b"two a/b", b"abab"]
    hidden = [*secrets, b"two%20a%2Fb", b"hun\x1b[31mter2", b"ababab"]
    words = dice.choices([*hidden, b"hunt", b"two", b"\x1b[0m", b"\xff\x00\r", b"x" * 900], k=60)
    output = b" ".join(words)
    places = [place for place in range(len(output)) if output[place - 2 : place + 2] != b"xxxx" or not place % 50]
    cuts = dice.sample(places, dice.choice([3, len(places)]))
    assert through_masker(output, secrets, cuts) == b" ".join(b"***" if word in hidden else word for word in words)


def test_only_what_could_begin_a_secret_is_held_back():
    masker = Masker(forms_of_all([b"hunter2"]))
    assert [masker.feed(b"50% hun"), masker.feed(b"gry: "), masker.feed(b"hu"), masker.flush()] == [
        b"50% ",
        b"hungry: ",
        b"",
        b"hu",
    ]
