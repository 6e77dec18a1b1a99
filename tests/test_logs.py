import random

import pytest

from wloadctl.errors import Refusal
from wloadctl.logs import Log, as_utf8, largest_logs
from wloadctl.secrets import all_secrets, read_secret
from wloadctl.wording import printable


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.log"


def read_on(log, offset, **options):
    output = b""
    while (read := log.read(offset, **options))[1] > offset:
        output, offset = output + read[0], read[1]
    return output, offset


@pytest.mark.parametrize("seed", range(20))
def test_secrets_are_masked_wherever_writes_and_reads_are_cut(path, seed):
    dice, secrets = random.Random(seed), [b"hunter2", b"two\nlines", b"abab"]
    words = dice.choices([*secrets, b"hunt", b"two\n", b"plain", b"\xff\x00"], k=60)
    whole, log, shown, offset, size = b" ".join(words), Log(path, secrets), b"", 0, 0
    while size < len(whole):
        size += dice.randint(1, 12)
        path.write_bytes(whole[:size])
        output, offset = read_on(log, offset, growing=size < len(whole), most=dice.randint(1, 20))
        shown += output
    assert shown == b" ".join(b"***" if word in secrets else word for word in words)


def test_secrets_that_overlap_leave_no_part_showing(path):
    path.write_bytes(b"<abcdef>")
    assert Log(path, [b"abcd", b"cdef"]).tail(1) == ["<***>"]


def test_a_tail_that_begins_inside_a_secret_shows_none_of_it(path):
    path.write_bytes(b"first\nsecond end\n")
    assert Log(path, [b"first\nsecond"]).tail(1) == [" end"]


def test_a_secret_that_colour_codes_have_split_is_masked(path):
    path.write_bytes(b"WLOADCTL_JOB_RETMSG=\x1b[31mhun\x1b[0mter2\n")
    assert Log(path, [b"hunter2"]).tail(1) == ["WLOADCTL_JOB_RETMSG=***"]


@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize("count", [0, 1, 3, 20_000, 50_000])
def test_the_tail_begins_at_a_line(path, count, ending):
    lines = [b"%d" % number for number in range(30_000)]
    path.write_bytes(b"\n".join(lines) + ending)
    log = Log(path, [])
    assert read_on(log, log.start_of_tail(count), growing=False)[0].split() == lines[max(len(lines) - count, 0) :]


def test_a_log_that_is_not_there_yet_is_empty(path):
    log = Log(path, [b"secret"])
    assert (log.read(0, growing=True), log.tail(5)) == ((b"", 0), [])


def test_a_progress_bar_takes_one_line_of_a_tail(path):
    bar = b"".join(b"\r%d rows" % number for number in range(100_000))
    path.write_bytes(b"ORA-00942\r\n\n" + bar + b"\r\n" + bar + b"\r")
    assert Log(path, []).tail(10) == ["ORA-00942", "", "99999 rows", "99999 rows"]


def test_output_is_decoded_in_its_encoding_and_no_other_with_secrets_masked_in_it(path):
    path.write_bytes("错误：口令 秘密\n目录\n".encode("gbk"))  # the second line is valid UTF-8 too
    log = Log(path, ["秘密".encode()], "gbk")
    assert log.tail(2) == ["错误：口令 ***", "目录"]
    piece, offset = log.read(0, growing=False, most=18)
    assert (as_utf8(piece, "gbk").decode(), offset) == ("错误：口令 ***\n", 16)


def test_the_largest_logs_come_first(tmp_path):
    (tmp_path / "run").mkdir()
    for name, size in {"a.log": 1, "b.log": 3, "c.log": 2, "d.record": 9}.items():
        (tmp_path / "run" / name).write_bytes(bytes(size))
    assert largest_logs(tmp_path, 2) == [(tmp_path / "run/b.log", 3), (tmp_path / "run/c.log", 2)]


def test_nothing_printable_is_obeyed_by_a_terminal():
    assert printable("\x1b[1;31mred\x1b[0m\r\n50%\r100%\x07\x9b") == "red\n50%\n100%\ufffd\ufffd"


def test_a_secret_is_its_file_less_one_newline(tmp_path):
    (tmp_path / "DB").write_bytes(b"pass\n\n")
    (tmp_path / "empty").write_bytes(b"\n")
    (tmp_path / "folder").mkdir()
    assert (read_secret(tmp_path, "DB"), all_secrets(tmp_path)) == ("pass\n", [b"pass\n"])


@pytest.mark.parametrize(("name", "advice"), [("../DB", "made of letters"), ("absent", "put it in"), ("wide", "NUL")])
def test_a_secret_that_cannot_be_used_is_refused(tmp_path, name, advice):
    (tmp_path / "wide").write_text("pass", encoding="utf-16")
    with pytest.raises(Refusal, match=advice):
        read_secret(tmp_path, name)


def test_lines_are_numbered_across_pieces_and_a_huge_one_says_what_it_loses(tmp_path):
    rows = [b"row %d" % number for number in range(1, 200_001)]
    (path := tmp_path / "log").write_bytes(b"\n".join([*rows, b"<" + b"x" * (3 << 20) + b">", b"hush hush"]))
    log = Log(path, [b"hush"])
    for start in range(1, 200_000, 9973):
        assert log.lines(start, 2, growing=False) == ([(n, f"row {n}") for n in (start, start + 1)], 200_002)
    (_, huge), last = log.lines(None, 2, growing=False)[0]
    assert huge.strip("<>").replace("x", "") == f" [{(3 << 20) + 2 - 8192:,} bytes are left out here] "
    assert last == (200_002, "*** ***") and log.lines(300_000, 2, growing=False) == ([], 200_002)
