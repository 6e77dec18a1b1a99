"""A plan's text is shown as it was written, however its files were saved."""

import pytest

from tests.markup import job, tag
from wloadctl.operations.language import texts_of
from wloadctl.plan.reader import read_plan

JOB = job("a", "echo 日终") + "\r\n"


def declaring(encoding, xml=JOB):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{xml}'


@pytest.mark.parametrize(
    ("text", "mark", "saved_as", "given"),
    [
        (JOB, "", "utf-8", None),
        (JOB, "\ufeff", "utf-8", None),
        (JOB, "\ufeff", "utf-8", "UTF-8"),
        (JOB, "\ufeff", "utf-16-le", None),
        (JOB, "\ufeff", "utf-16-be", None),
        (declaring("UTF-8"), "\ufeff", "utf-16-le", None),
        (declaring("UTF-16"), "", "utf-16-be", None),
        (declaring("GBK"), "", "gbk", None),
        (declaring("UTF-8"), "", "gbk", "GBK"),
    ],
)
def test_a_file_is_shown_as_the_parser_read_it(tmp_path, text, mark, saved_as, given):
    (file := tmp_path / "plan.xml").write_bytes((mark + text).encode(saved_as))
    assert texts_of(read_plan(str(file), {}, given)) == {str(file): text}


def test_each_included_file_has_an_encoding_of_its_own(tmp_path):
    top = declaring("ISO-8859-1", tag("include", "all", progname="inner.xml", jobdesc="Größe"))
    (tmp_path / "plan.xml").write_bytes(top.encode("latin-1"))
    (tmp_path / "inner.xml").write_bytes(declaring("GBK").encode("gbk"))
    assert list(texts_of(read_plan(str(tmp_path / "plan.xml"), {})).values()) == [top, declaring("GBK")]


def test_bytes_in_an_encoding_that_only_the_parser_knows_are_shown_by_number(tmp_path):
    (file := tmp_path / "plan.xml").write_bytes(declaring("windows-936").encode("gbk"))
    assert r"echo \xc8\xd5\xd6\xd5" in texts_of(read_plan(str(file), {}))[str(file)]
