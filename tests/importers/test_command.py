"""What all ways in have in common."""

import resource
from functools import partial

import pytest

from tests.installation import PATIENCE
from wloadctl.errors import Refusal
from wloadctl.importers import reading
from wloadctl.plan import limits


def test_the_report_names_each_line_and_ends_with_the_way_to_cut_over(wl):
    wl.write("crontab", "0 1 * * * ./a\n@reboot ./b\n")
    first, *_, trial, last = wl.out("import", "crontab", "crontab", "--out", "out", code=1).splitlines()
    assert first.startswith("crontab:2: b: @reboot")
    assert "forecast" in trial
    assert "load out --disabled" in last
    assert list(wl.home.iterdir()) == []


def test_nothing_is_overwritten_without_force(wl):
    wl.write("crontab", "0 1 * * * ./a\n0 2 * * * ./b\n")
    edited = wl.write("out/b.xml", "mine")
    assert "--force" in wl.refusal("import", "crontab", "crontab", "--out", "out")
    assert [(path.name, path.read_text()) for path in edited.parent.iterdir()] == [("b.xml", "mine")]
    wl.call("import", "crontab", "crontab", "--out", "out", "--force")
    assert sorted(path.name for path in edited.parent.iterdir()) == ["a.xml", "b.xml"]


def test_a_plan_that_a_second_import_no_longer_makes_is_pointed_out(wl):
    wl.write("crontab", "0 1 * * * ./old\n")
    wl.call("import", "crontab", "crontab", "--out", "out")
    wl.write("crontab", "0 1 * * * ./new\n")
    (note,) = wl.json("import", "crontab", "crontab", "--out", "out", code=1)["notes"]
    assert "old.xml is left from an earlier import" in note["text"]


@pytest.mark.parametrize("kind", ["crontab", "dbt", "controlm", "timer"])
def test_a_file_of_another_kind_is_refused_and_nothing_is_written(wl, kind):
    wl.write("file", "Dear operator,\n")
    assert wl.refusal("import", kind, "file", "--out", "out").startswith("file:1: ")
    assert not (wl.folder / "out").exists()


@pytest.mark.parametrize(
    ("kind", "make", "words"),
    [
        ("crontab", lambda: "ab\n" * 20_000_000, "more than 200,000 jobs"),
        ("crontab", lambda: "11," * 10_000_000 + "1 * * * * ./a\n", "too little memory"),
        ("controlm", lambda: f"<DEFTABLE>{'<a>x</a>y' * 1_990_000}</DEFTABLE>", "too little memory"),
        ("timer", lambda: "<a>" + '<b c="" d="" e="" f="" g=""/>' * 1_900_000 + "</a>", "too little memory"),
    ],
    ids=["lines", "field", "elements", "attributes"],
)
def test_a_file_that_does_not_fit_the_memory_is_refused_in_one_line(wl, kind, make, words):
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (500_000_000,) * 2)
    child = wl.spawn("import", kind, wl.write("file", make()), "--out", "out", preexec_fn=cap)
    _, errors = child.communicate(timeout=PATIENCE)
    (wl.folder / "file").unlink()
    assert (child.returncode, errors.count("\n")) == (2, 1) and words in errors


def test_a_folder_that_cannot_be_made_is_refused(wl):
    wl.write("crontab", "0 1 * * * ./a\n")
    assert "cannot write" in wl.refusal("import", "crontab", "crontab", "--out", "crontab/out")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'<?xml version="1.0"?>\n<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "2: a DOCTYPE"),
        (b"<a>\n<b></a>", "2: not well-formed"),
        (b"", "1: not well-formed"),
        (b"<a>" + b"<b/>" * 10 + b"</a>", "more than 10 elements"),
        (b"<a/>" + b" " * 2000, "larger than"),
    ],
)
def test_xml_is_refused_as_a_plan_would_be(tmp_path, monkeypatch, content, words):
    monkeypatch.setattr(limits, "MAX_ELEMENTS", 10)
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(Refusal, match=words):
        reading.read_xml(str(tmp_path / "file"), None)
