"""The parts of a keeper that need no process."""

import errno
import os
import random
import re
from base64 import b64decode
from unittest.mock import Mock

import pytest

from wloadctl.agents.host import family, logfile, origin
from wloadctl.agents.host.folders import matching_files
from wloadctl.agents.host.keeper import Keeper
from wloadctl.agents.host.logfile import LogWriter
from wloadctl.agents.host.messages import decode
from wloadctl.agents.host.origin import Ledger
from wloadctl.agents.host.report import Finder


def pieces(data, dice, most):
    while data:
        size = dice.randint(1, most)
        yield data[:size]
        data = data[size:]


@pytest.mark.parametrize("seed", range(30))
def test_texts_and_the_first_message_are_found_wherever_the_output_is_cut(seed):
    dice, finder = random.Random(seed), Finder(["错误 42", "absent"], ["gbk"], wants_message=True)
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
    monkeypatch.setattr(origin, "_FULL", 0)
    second = book.name()
    book.add("run/b")
    assert [book.rules_out(f"run/{name}", first) for name in "abc"] == [False, False, True]
    assert not book.rules_out("run/c", "")
    os.unlink(tmp_path / ".started-host.previous")
    assert (book.rules_out("run/c", first), book.rules_out("run/c", second)) == (False, True)
    os.truncate(tmp_path / ".started-host", 0)
    assert not book.rules_out("run/c", second)
    assert book.name() != second and not book.rules_out("run/c", second)


@pytest.mark.parametrize(("has_begun", "answers"), [(False, ["put_off"]), (True, [])])
def test_a_keeper_that_runs_short_puts_off_only_an_attempt_that_has_not_begun(has_begun, answers):
    keeper, attempt = Mock(), Mock(has_begun=has_begun)
    attempt.run.side_effect = OSError(errno.ENOMEM, "Cannot allocate memory")
    keeper._next_attempt.side_effect = [attempt]
    Keeper.serve(keeper)
    assert [decode(call.args[0])["kind"] for call in keeper._answer.call_args_list] == answers


def test_a_job_can_join_its_process_group_though_a_leader_died_before_it_had_made_one(monkeypatch):
    starts = iter([lambda: os.posix_spawn("/bin/true", ["true"], {}), family._start_leader])
    monkeypatch.setattr(family, "_start_leader", lambda: next(starts)())
    group = family.new_process_group()
    job = os.posix_spawn("/bin/true", ["true"], {}, setpgroup=group)
    assert [os.waitpid(each, 0)[1] for each in (job, group)] == [0, 0]


def listed(folder, pattern, **options):
    return {
        os.path.relpath(path, folder): each
        for path, each in matching_files(pattern, str(folder), "", "/", **options).items()
    }


@pytest.mark.parametrize("with_folders", [True, False])
def test_two_stars_reach_any_depth_but_no_hidden_folder_and_no_link(tmp_path, with_folders):
    wanted = ["in/top.csv", "in/2026/one.csv", "in/2026/[03]/two.csv"]
    for name in (*wanted, "in/.part/half.csv", "in/2026/.half.csv", "in/a.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in/2026/loop").symlink_to(tmp_path / "in")
    for pattern in ("in/**/*.csv", "**/*.csv", "i?/**/**/*.csv"):
        assert sorted(listed(tmp_path, pattern, with_folders=with_folders)) == sorted(wanted)
    assert sorted(listed(tmp_path, "in/**", with_folders=False)) == sorted([*wanted, "in/a.txt"])


def test_a_folder_changes_with_anything_in_it(tmp_path):
    (file := tmp_path / "in/batch/deep/.a.csv").parent.mkdir(parents=True)
    file.write_text("one")
    before = listed(tmp_path, "in/*")
    assert listed(tmp_path, "in/*") == before
    file.write_text("one, two")
    assert listed(tmp_path, "in/*") != before and list(before) == ["in/batch"]
