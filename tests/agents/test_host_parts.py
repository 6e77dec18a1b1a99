"""The parts of a keeper that need no process."""

import os
import random
import re
from base64 import b64decode

import pytest

from wloadctl.agents.host import ledger, logfile
from wloadctl.agents.host.ledger import Ledger
from wloadctl.agents.host.logfile import LogWriter
from wloadctl.agents.host.search import Finder


def pieces(data, dice, most):
    while data:
        size = dice.randint(1, most)
        yield data[:size]
        data = data[size:]


@pytest.mark.parametrize("seed", range(30))
def test_texts_and_the_first_message_are_found_wherever_the_output_is_cut(seed):
    dice, finder = random.Random(seed), Finder(["错误 42", "absent"], "gbk", wants_message=True)
    lines = "错误 42 WLOADCTL_JOB_RETMSG=no\nTASKCTL_JOB_RETMSG=7 rows\r\nWLOADCTL_JOB_RETMSG=later\n"
    for piece in pieces(b"x" * dice.randrange(60) + lines.encode(dice.choice(["gbk", "utf-8"])), dice, 1 + 2 * seed):
        finder.feed(piece)
    assert (finder.printed, b64decode(finder.report()["message"])) == ({"错误 42": True, "absent": False}, b"7 rows")


@pytest.mark.parametrize("seed", range(30))
def test_every_byte_is_in_the_log_or_counted_as_dropped(tmp_path, monkeypatch, seed):
    dice, maxlog = random.Random(seed), [None, 2000, 50_000][seed % 3]
    monkeypatch.setattr(logfile, "ALLOWANCE", 500)
    monkeypatch.setattr(logfile, "has_room", lambda *_: seed % 2 or dice.random() < 0.3)
    output = b"".join(b"%d\n" % number for number in range(dice.choice([10, 400, 20_000])))
    with open(tmp_path / "log", "ab", 0) as file:
        writer = LogWriter(file.fileno(), maxlog)
        for piece in pieces(output, dice, 700):
            writer.write(piece)
        writer.finish()
    log = (tmp_path / "log").read_bytes()
    dropped = sum(int(count.replace(b",", b"")) for count in re.findall(rb"wloadctl: ([\d,]+) bytes", log))
    kept = re.sub(rb"(\nwloadctl: the log has no more.*)?\nwloadctl: [\d,]+ bytes.*\n", b"", log)
    assert len(kept) + dropped == len(output) and len(log) <= (maxlog or len(log))
    assert kept[:10] + kept[-10:] == output[:10] + output[-10:]


def test_a_ledger_rules_out_a_start_only_while_it_is_whole(tmp_path, monkeypatch):
    book = Ledger(str(tmp_path), "host")
    first = book.name()
    book.add("run/a")
    monkeypatch.setattr(ledger, "_FULL", 0)
    second = book.name()
    book.add("run/b")
    assert [book.rules_out(f"run/{name}", first) for name in "abc"] == [False, False, True]
    assert not book.rules_out("run/c", "")
    os.unlink(tmp_path / ".started-host.previous")
    assert (book.rules_out("run/c", first), book.rules_out("run/c", second)) == (False, True)
    os.truncate(tmp_path / ".started-host", 0)
    assert not book.rules_out("run/c", second)
    assert book.name() != second and not book.rules_out("run/c", second)
