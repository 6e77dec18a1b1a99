import random

import pytest

from tests.engine.stage import MONDAY, Does
from tests.importers.controlm.exports import adds, awaits, deletes, do, do_add, element, export, folder, job, on
from wloadctl.engine import SendEvent
from wloadctl.importers import controlm

DAY = 86400


def night(imported, seconds=3600, **script):
    """Plays the start of Monday."""
    stage = imported.stage()
    stage.script |= script
    return stage.play(seconds)


def test_a_condition_inside_a_folder_is_a_lean_and_needs_no_note(jobs):
    imported = jobs(job("b", awaits("a-ok"), deletes("a-ok")), job("a", adds("a-ok")))
    assert imported.notes == []
    assert "<lean>a</lean>" in imported.plans["f"]
    assert night(imported).started == ["a", "b"]
    assert night(imported, a=1).result().states("b") == "blocked"


def test_a_condition_from_another_folder_is_a_waitfor(estate):
    imported = estate(folder("f", job("b", awaits("a-ok"))), folder("g", job("a", adds("a-ok"))))
    assert imported.notes == []
    assert "<progname>g/a</progname>" in imported.plans["f"]
    assert night(imported).started == ["a", "b"]
    assert night(imported, a=1).started == ["a"]


def test_smart_folders_and_sub_folders_await_and_add_conditions(estate):
    sub = element("SUB_FOLDER", awaits("b-ok"), adds("sub-ok"), job("c"), jobname="sub")
    second = folder("g", awaits("f-ok"), job("d", awaits("sub-ok")), sub, job("b", adds("b-ok")), tag="SMART_FOLDER")
    imported = estate(second, folder("f", adds("f-ok"), job("a"), tag="SMART_FOLDER"))
    assert night(imported).started == ["a", "b", "c", "d"]


@pytest.mark.parametrize(("added", "awaited"), [("ODAT", "PREV"), ("NEXT", "ODAT"), ("ODAT", "-003")])
def test_on_monday_a_weekday_job_waits_for_fridays_run(estate, added, awaited):
    member = job("a", awaits("ok", awaited), adds("ok", added), weekdays="1,2,3,4,5")
    imported = estate(folder("f", member, job("daily")))
    assert imported.noted("first run after the cut-over")
    stage = night(imported)
    assert stage.started == ["daily"]
    assert "to pass for 20270101" in stage.result().node("await-ok")["reason"]


def test_a_condition_that_nobody_adds_is_an_event_and_one_that_nobody_awaits_is_sent(jobs):
    imported = jobs(job("a", awaits("feed"), adds("done")), job("b", awaits("feed")))
    assert len(imported.noted("waits for the event feed")) == 2
    assert imported.plans["f"].count("<recvevent>") == 1
    stage = night(imported)
    assert stage.started == []
    assert stage.do(SendEvent("feed", "20270104")).play(60).started == ["a", "b"]
    assert stage.result().node("send-done")["reason"] == "sent done for 20270104"


@pytest.mark.parametrize(("maxwait", "state"), [(0, "failed"), (2, "waiting"), (99, "waiting")])
def test_a_wait_lasts_as_long_as_maxwait_allows_and_holds_no_later_day_back(jobs, maxwait, state):
    stage = night(jobs(job("a", awaits("feed"), maxwait=maxwait), job("b")), 2 * DAY + 60)
    assert stage.result(1).states("await-feed") == state
    assert stage.starts("b") == [0, DAY, 2 * DAY]


@pytest.mark.parametrize(("failing", "runs"), [("", True), ("y", True), ("z", True), ("yz", False), ("x", False)])
def test_x_and_y_or_z(jobs, failing, runs):
    consumer = job("c", awaits("x"), awaits("y", and_or="O", op="("), awaits("z", op=")"))
    imported = jobs(consumer, *(job(name, adds(name)) for name in "xyz"))
    assert imported.notes == []
    assert "<runif>any-passed</runif>" in imported.plans["f"]
    assert ("c" in night(imported, **dict.fromkeys(failing, 1)).started) == runs


def test_a_mixture_without_parentheses_is_flagged(jobs):
    consumer = job("c", awaits("x"), awaits("y", and_or="OR"), awaits("z", and_or="OR"))
    imported = jobs(consumer, *(job(name, adds(name)) for name in "xyz"))
    assert imported.noted("AND is taken to bind first")
    assert "c" in night(imported, x=1).started


def test_a_producer_that_is_not_scheduled_does_not_stand_in_for_one_that_failed(jobs):
    imported = jobs(job("mon", adds("ok"), weekdays="1"), job("tue", adds("ok"), weekdays="2"), job("c", awaits("ok")))
    assert night(imported).started == ["mon", "c"]
    assert night(imported, mon=1).started == ["mon"]


def test_going_on_without_a_producer_that_is_not_scheduled_is_noted_unless_the_folder_says_so(jobs):
    members = job("a", adds("ok"), weekdays="2"), job("b", awaits("ok"))
    assert jobs(*members).noted("where Control-M would have it wait")
    assert jobs(*members, tag="SMART_FOLDER", adjust_cond="Y").notes == []


def test_an_alternative_that_comes_first_is_not_held_up_by_an_event(jobs):
    imported = jobs(job("a", adds("ok")), job("c", awaits("ok", and_or="O"), awaits("by-hand")))
    assert imported.noted("the run stays open")
    assert night(imported).started == ["a", "c"]
    stage = night(imported, a=1)
    assert stage.do(SendEvent("by-hand", "20270104")).play(60).started == ["a", "c"]


def test_producers_in_several_folders_send_one_event(estate):
    folders = (folder(name, job(name, adds("ok"))) for name in "ab")
    assert "c" in night(estate(*folders, folder("f", job("c", awaits("ok")))), a=1).started


BRANCHES = (
    job("first", adds("first-ok")),
    job("load", awaits("first-ok"), adds("load-ok"), on("NOTOK", do_add("load-failed"))),
    job("mend", awaits("load-failed"), adds("mend-ok")),
    job("tell", awaits("mend-ok")),
    job("publish", awaits("load-ok", and_or="O"), awaits("mend-ok")),
)


@pytest.mark.parametrize(
    ("failing", "started", "state"),
    [
        ("", "first load publish", "succeeded"),
        ("load", "first load mend tell publish", "failed"),
        ("load mend", "first load mend", "failed"),
        ("first", "first", "failed"),
    ],
)
def test_a_failure_branch_and_all_after_it_run_only_when_that_very_job_fails(jobs, failing, started, state):
    imported = jobs(*BRANCHES)
    assert imported.notes == []
    assert "<runif>any-failed</runif>" in imported.plans["f"]
    stage = night(imported, **dict.fromkeys(failing.split(), 1))
    assert (stage.started, stage.result()["state"]) == (started.split(), state)


def test_a_resume_runs_what_a_failure_had_made_skip(jobs):
    stage = night(jobs(*BRANCHES), first=[1, 0]).ask("resume", 1).play(600)
    assert stage.started == ["first", "first", "load", "publish"]


@pytest.mark.parametrize(("code", "started"), [(0, ["a"]), (1, ["a", "mend", "tell"])])
def test_a_failure_branch_crosses_folders(estate, code, started):
    imported = estate(
        folder("f", job("a", on("NOTOK", do_add("a-failed")))),
        folder("g", job("mend", awaits("a-failed"), adds("mend-ok"))),
        folder("h", job("tell", awaits("mend-ok"))),
    )
    assert night(imported, DAY - 1, a=code).started == started


@pytest.mark.parametrize(("code", "started"), [(0, ["a"]), (7, ["a", "seven", "high"]), (9, ["a", "high"])])
def test_a_branch_on_the_exit_code(jobs, code, started):
    producer = job("a", on("COMPSTAT EQ 7", do("OK"), do_add("7")), on("COMPSTAT>4", do_add(">4")))
    imported = jobs(producer, job("seven", awaits("7")), job("high", awaits(">4")))
    assert night(imported, a=code).started == started


def test_a_cycle_loses_the_link_that_has_an_alternative(jobs):
    imported = jobs(job("c", awaits("b-ok"), adds("go")), job("b", awaits("go"), adds("b-ok")), job("a", adds("go")))
    assert imported.noted("b: it does not wait for go from c")
    assert night(imported).started == ["a", "b", "c"]


def test_a_cycle_with_no_way_in_waits_for_an_event(estate):
    imported = estate(folder("f", job("a", awaits("y"), adds("x"))), folder("g", job("b", awaits("x"), adds("y"))))
    (note,) = imported.noted("waits for the event")
    assert night(imported).do(SendEvent(note.split("event ")[1][0], "20270104")).play(60).started in (
        ["a", "b"],
        ["b", "a"],
    )


def test_a_condition_that_is_used_up_or_has_no_date_is_noted(jobs):
    imported = jobs(job("a", adds("x")), job("b", awaits("x"), deletes("x")), job("c", awaits("x", "****")))
    assert imported.noted("b: deleting x is not carried")
    assert imported.noted("c: x is awaited for ****")


@pytest.mark.parametrize(("code", "started"), [(0, ["a"]), (1, ["a", "mend", "page"])])
def test_a_forced_job_or_folder_runs_only_when_it_is_forced(estate, code, started):
    forces = element("DOFORCEJOB", table_name="f", name="mend"), element("DOFORCEJOB", table_name="g", name="page")
    imported = estate(
        folder("f", job("a", on("NOTOK", *forces)), job("mend", days="")),
        folder("g", job("page"), folder_order_method=""),
    )
    assert not imported.noted("is not carried")
    assert sorted(night(imported, a=code).started) == started


def test_what_a_force_passes_on_is_noted_and_so_is_one_on_another_server(jobs):
    def forcing(*children, **more):
        force = element("DOFORCEJOB", *children, table_name="f", name="mend", **more)
        return jobs(job("a", on("NOTOK", force)), job("mend", days=""), datacenter="here")

    assert forcing(datacenter="here").notes == []
    assert forcing(datacenter="there").noted("DOFORCEJOB")
    assert forcing(element("VARIABLE", name="%%MODE", value="full")).noted('NAME="%%MODE"')


def random_graph(chance, count, folders):
    """Returns an export, and for each job its groups of alternatives. One job of each group must end before it."""
    needs, members = {}, {(top, sub): [] for top in range(folders) for sub in range(3)}
    for number in range(count):
        earlier, conditions = list(needs), []
        groups = [chance.sample(earlier, min(number, chance.choice([1, 1, 1, 2]))) for _ in range(chance.randint(0, 3))]
        needs[f"j{number}"] = groups = [group for group in groups if group]
        for first, *others in groups:
            either = (awaits(first, and_or="O", op="("), *(awaits(other, op=")") for other in others))
            conditions += either if others else [awaits(first)]
        kind = chance.choice([{}, {}, {}, {"timefrom": f"00{chance.randint(10, 59)}"}])
        members[chance.choice(list(members))].append(job(f"j{number}", *conditions, adds(f"j{number}"), **kind))
    for each in members.values():
        chance.shuffle(each)
    subs = {key: element("SUB_FOLDER", *each, jobname=f"sub{key[1]}") for key, each in members.items()}
    tops = (folder(f"f{top}", subs[top, 0], *members[top, 1], subs[top, 2]) for top in range(folders))
    return export(*tops), needs


@pytest.mark.parametrize("seed", range(8))
def test_simulate_runs_each_job_of_a_random_graph_once_and_after_its_conditions(wl, seed):
    text, needs = random_graph(random.Random(seed), 60, folders=1)
    wl.write("export.xml", text)
    wl.call("import", "controlm", "export.xml", "--new-day", "00:00", "--out", "out")
    nodes = {node["name"]: node for node in wl.json("simulate", "out/f0.xml")["nodes"]}
    for name, groups in needs.items():
        assert [attempt["outcome"] for attempt in nodes[name]["attempts"]] == ["success"]
        for group in groups:
            assert min(nodes[each]["ended_at"] for each in group) <= nodes[name]["started_at"]


@pytest.mark.parametrize("seed", range(12))
def test_across_folders_and_with_failures_exactly_the_jobs_run_whose_conditions_come(importing, seed):
    chance = random.Random(seed)
    text, needs = random_graph(chance, 40, folders=3)
    failing = chance.sample(list(needs), seed % 3)
    script = {name: Does(int(name in failing), chance.randint(1, 300)) for name in needs}
    stage = night(importing(controlm.convert, "export.xml", text, "00:00", None), DAY - 1, **script)
    ends = {}
    for name, groups in needs.items():
        is_ready = all(any(each in ends for each in group) for group in groups)
        assert len(stage.starts(name)) == is_ready, name
        if is_ready:
            (start,) = stage.starts(name)
            assert all(any(ends.get(each, MONDAY) <= start for each in group) for group in groups)
            ends |= {} if name in failing else {name: start + script[name].seconds}
