"""A run for each file."""

import pytest

from tests.engine.stage import MONDAY, Does, Stage
from tests.markup import job, plan, serial
from wloadctl.cli.run_text import run_tree
from wloadctl.engine import BeginMaintenance, Maintenance, SettleHeld


def signature(size, modified_at, changed_at=None):
    return size, int(modified_at) * 10**9, int(changed_at or modified_at) * 10**9, 1


class Inbox(Stage):
    """Its one watched pattern matches the files in `delivered`."""

    delivered = None

    def deliver(self, *names, size=1):
        self.delivered = (self.delivered or {}) | dict.fromkeys(names, signature(size, self.now))
        self.tick()
        return self

    def matches(self, watch):
        return dict(self.delivered or {})

    def loaded(self):
        return [command.split()[1].strip("'") for command in self.commands()]


@pytest.fixture
def inbox(tmp_path):
    stage = Inbox(tmp_path)
    stage.load(plan("plan", job("load", "load $(file)"), onfile="*.csv", settle=30, maxruns=2))
    yield stage
    stage.close()


def test_a_files_run_does_not_read_the_partitions_of_the_days_other_files(inbox, monkeypatch):
    read, partitions = [], type(inbox.store).partitions
    monkeypatch.setattr(type(inbox.store), "partitions", lambda *asked: read.extend(it := partitions(*asked)) or it)
    inbox.deliver(*(f"{number}.csv" for number in range(40))).play()
    assert len(inbox.loaded()) == 40 and len(read) <= 80


def test_a_file_gets_its_run_only_when_it_has_stopped_changing(inbox):
    inbox.deliver("a.csv").play(20).deliver("a.csv", size=2).play()
    assert inbox.starts("load") == [50]
    assert [each["file"] for each in inbox.report("fires", plan="plan")] == ["a.csv"]
    assert inbox.report("runs")[0]["parameters"] == {"file": "a.csv"}


@pytest.mark.parametrize("moment", [0, 29, 30, 35, 45, 100])
def test_each_file_gets_exactly_one_run_through_a_crash_and_a_prune(inbox, moment):
    inbox.deliver("a.csv", "b.csv", "c.csv").play(moment).crash(3)
    inbox.play().prune().crash()
    assert sorted(inbox.play().loaded()) == ["a.csv", "b.csv", "c.csv"]


def test_a_file_that_is_delivered_again_gets_another_run_but_not_for_a_chmod(inbox):
    inbox.deliver("a.csv").play()
    inbox.delivered["a.csv"] = signature(1, MONDAY, inbox.now)
    assert inbox.deliver().play().loaded() == ["a.csv"]
    assert inbox.deliver("a.csv").play().loaded() == ["a.csv"] * 2


def test_a_bad_file_stops_no_other_and_maxruns_holds(inbox):
    inbox.script["load"] = [1, 0]
    inbox.deliver("a.csv", "b\udcff.csv", "c.csv", "d.csv").play()
    assert (inbox.loaded(), inbox.starts("load")) == (["a.csv", "c.csv", "d.csv"], pytest.approx([30, 30, 40], abs=1))
    assert [run["parameters"] for run in inbox.report("overview")["failed"]] == [{"file": "a.csv"}]
    assert any("its name is not UTF-8" in notice.text for notice in inbox.notices)


def test_many_files_at_once_are_taken_over_several_turns(inbox):
    names = [f"{number:03}.csv" for number in range(250)]
    assert inbox.deliver(*names).play().loaded() == names


def test_a_file_that_a_trigger_names_hides_no_failure_of_another(stage):
    stage.load(job("load", "load $(file)"))
    stage.script["load"] = [1, 0]
    for file, failed in (("a.csv", [1]), ("b.csv", [1]), ("a.csv", [])):
        stage.trigger(file=file)
        assert [run["run"] for run in stage.play().report("overview")["failed"]] == failed


@pytest.mark.parametrize("name", ["a.csv", "c.csv"], ids=["its run waits for a slot", "it waits for maxruns"])
def test_a_file_that_is_overwritten_unread_is_missed_and_the_new_one_is_loaded_once(inbox, name):
    inbox.do(BeginMaintenance(Maintenance("", "patching", "ann", MONDAY, MONDAY + 500)))
    inbox.deliver("a.csv", "b.csv", "c.csv").play(100).deliver(name, size=2).play(10).crash()
    assert sorted(inbox.play().loaded()) == ["a.csv", "b.csv", "c.csv"]
    assert [each["file"] for each in inbox.report("fires", plan="plan") if each["result"] == "missed"] == [name]
    assert [notice.event for notice in inbox.notices] == ["missed"]


LOAD = job("load", "load $(file)")


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize(
    ("root", "code", "state"),
    [
        (LOAD, 0, "warning"),
        (LOAD, 1, "failed"),
        (serial("root", LOAD, cyclecount=2), 0, "warning"),
        (serial("root", LOAD, warnningv=4), 4, "warning"),
    ],
    ids=["passes", "fails", "loops", "warns"],
)
def test_a_run_whose_file_is_overwritten_while_it_works_is_in_doubt_until_that_is_acknowledged(
    inbox, crashes, root, code, state
):
    inbox.load(plan("plan", root, onfile="*.csv", settle=30))
    inbox.script["load"] = [Does(code, seconds=20), 0]
    inbox.deliver("a.csv").play(35).deliver("a.csv", size=2).play(2)
    if crashes:
        inbox.crash()
    first, second = inbox.play().result(1), inbox.result(2)
    assert (first["state"], second["state"], second["doubt"]) == (state, "succeeded", None)
    assert "IN DOUBT: its file was overwritten" in "\n".join(run_tree(first, verbose=False))
    assert "overwritten" in inbox.report("why", run="1")["causes"][1]["chain"][0]
    assert [notice.run for notice in inbox.notices if notice.event == "missed"] == [1]
    assert inbox.ask("rerun", 1, first["nodes"][0]["name"], force=True).play().result(1)["state"] == "warning"
    assert [run["run"] for run in inbox.prune().report("overview")["stale"] if run["doubt"]] == [1]
    assert (inbox.ask("ack", 1).result(1)["doubt"], inbox.report("overview")["stale"]) == (None, [])


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize(("changed_at", "state"), [(35, "warning"), (45, "succeeded")])
def test_a_file_that_is_seen_to_have_changed_only_after_the_end_goes_by_its_own_time(inbox, changed_at, state, crashes):
    inbox.deliver("a.csv").play(50)
    assert inbox.result(1)["state"] == "succeeded"
    inbox.delivered["a.csv"] = signature(2, MONDAY + changed_at)
    if crashes:
        inbox.crash()
    assert inbox.deliver().play().result(1)["state"] == state


def test_correcting_the_file_of_a_failed_run_puts_no_older_run_in_doubt(inbox):
    inbox.script["load"] = [Does(seconds=500), 1, 0]
    inbox.deliver("a.csv").play(35).delivered.clear()
    inbox.deliver().play(5).deliver("a.csv", size=2).play(60).deliver("a.csv", size=3).play()
    assert [run["state"] for run in inbox.report("runs")] == ["succeeded", "failed", "succeeded"]
    assert not any(run["doubt"] for run in inbox.report("runs"))


def test_a_run_that_took_its_file_away_is_not_disturbed_by_later_deliveries(inbox):
    inbox.load(plan("plan", job("load", "load $(file)"), onfile="*.csv", settle=30, maxruns=1))
    inbox.script["load"] = [Does(seconds=500), 0]
    inbox.deliver("a.csv").play(35).delivered.clear()
    inbox.deliver().play(5).deliver("a.csv", size=2).play(50).deliver("a.csv", size=3).play()
    assert [run["state"] for run in inbox.report("runs")] == ["succeeded"] * 2
    assert [(notice.event, notice.run) for notice in inbox.notices] == [("missed", None)]


def test_the_due_times_of_files_are_paged_with_none_twice(inbox):
    inbox.now += 0.0007
    inbox.deliver("a.csv", "b.csv").play()
    (last,) = inbox.report("fires", plan="plan", limit=1)
    assert [each["file"] for each in inbox.report("fires", plan="plan", before=last["due_at"])] == ["a.csv"]


def dated(inbox, pattern):
    inbox.load(plan("plan", job("load", "load $(rundate)"), onfile="*.csv", settle=30, filedate=pattern))
    return inbox


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("yyyymmdd", "/20260101/sales_20260302.csv"),
        ("yyyymmdd", "20260302_99999999_20260302.csv"),
        ("yyyy-mm-dd", "a1-2026-03-02T05.csv"),
        ("dd.mm.yyyy", "02.03.2026.csv"),
        ("_yyyymmdd", "20250101_20260302.csv"),
    ],
)
def test_the_date_in_a_file_s_name_is_its_run_date(inbox, pattern, name):
    dated(inbox, pattern).do(BeginMaintenance(Maintenance("", "patching", "ann", MONDAY, MONDAY + 500)))
    inbox.trigger(date="20270101"), inbox.deliver(name).play(100).crash()
    assert inbox.play().loaded() == ["20270101", "20260302"]
    assert inbox.result(inbox.trigger(file=name))["rundate"] == "20260302"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.csv", "no date"),
        ("120260302.csv", "no date"),
        ("20261302.csv", "no date"),
        ("20260302-20260303.csv", "2 dates"),
    ],
)
def test_a_name_with_no_date_or_two_gets_no_run_and_one_alert(inbox, name, words):
    dated(inbox, "yyyymmdd").deliver(name).play().crash()
    (notice,) = inbox.play().notices
    assert (inbox.started, notice.event) == ([], "missed")
    assert f"{name} has no run: the file's name has {words} in the format yyyymmdd" in notice.text


def test_a_file_is_known_under_another_path_to_it_but_not_after_a_rename(inbox):
    inbox.deliver("./a.csv").play()
    inbox.delivered = {"/real/a.csv": inbox.delivered["./a.csv"]}
    inbox.deliver().play().crash()
    assert inbox.play().loaded() == ["./a.csv"]
    inbox.delivered = {"/real/b.csv": signature(1, MONDAY, inbox.now)}
    assert inbox.deliver().play().loaded() == ["./a.csv", "/real/b.csv"]


@pytest.mark.parametrize("name", ["a.csv", "c.csv"], ids=["its run waits for a slot", "it waits for maxruns"])
def test_a_waiting_file_that_is_replaced_while_no_daemon_runs_is_loaded_once(inbox, name):
    inbox.do(BeginMaintenance(Maintenance("", "patching", "ann", MONDAY, MONDAY + 500)))
    inbox.deliver("a.csv", "b.csv", "c.csv").play(100)
    inbox.delivered[name] = signature(2, inbox.now + 5)
    inbox.crash(1000), inbox.turn(), inbox.turn()
    assert inbox.started == []
    assert sorted(inbox.play().loaded()) == ["a.csv", "b.csv", "c.csv"]
    assert not any(run["doubt"] for run in inbox.report("runs"))


def test_a_file_that_came_before_a_restore_is_held(inbox):
    inbox.deliver("a.csv").restore(100).deliver("b.csv").play()
    assert inbox.loaded() == ["b.csv"]
    assert inbox.do(SettleHeld(None, drop=False)).play().loaded() == ["b.csv", "a.csv"]


def test_a_run_by_hand_takes_the_place_of_a_held_file(inbox):
    inbox.deliver("a.csv", "b.csv").restore(100).play().trigger(file="a.csv")
    assert inbox.do(SettleHeld(None, drop=False)).play().loaded() == ["a.csv", "b.csv"]


@pytest.mark.parametrize("crashes", [False, True])
def test_a_corrected_file_goes_before_the_later_dates_that_wait_for_it(inbox, crashes):
    inbox.script["load"] = [1, 0]
    inbox.load(plan("plan", job("load", "load $(rundate)"), onfile="*.csv", filedate="yyyymmdd", afterprevious="Y"))
    inbox.deliver("20270101.csv").play().deliver("20270102.csv", "20270103.csv").play()
    if crashes:
        inbox.crash()
    assert inbox.deliver("20270101.csv", size=2).play().loaded() == ["20270101"] * 2 + ["20270102", "20270103"]
