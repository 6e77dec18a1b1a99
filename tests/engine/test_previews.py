"""What a dry run says. `test_simulation.py` compares random ones with what then happens."""

from tests.engine.stage import Does
from tests.installation import states
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.contract.actions import Verb
from wloadctl.engine import BeginMaintenance, Maintenance, Rehearsal, Repair, Repairs, Scenario, Simulation, StartRun


def preview(stage, command):
    rehearsal = Rehearsal(Simulation(stage.context.site, stage.store, stage.store.snapshot(), stage.now, Scenario()))
    answer = rehearsal.apply(command)
    return rehearsal.preview(list(dict.fromkeys(answer)) if isinstance(command, Repairs) else [answer])


def lines(found):
    return [(each.name, each.times, *each.provisos) for each in found.would_run]


def test_a_kill_stops_a_job_that_retries_or_waits_and_does_not_run_it(stage):
    tree = parallel("root", job("a", maxnum=3, errdelay=600), job("b", ostr="x"), job("c", ostr="x"))
    stage.begin(tree, a=1, b=Does(seconds=900))
    stage.play(20)
    for name, other in ("ac", "ca"):
        found = preview(stage, Repair(Verb.KILL, 1, name))
        assert (found.would_stop, lines(found)) == ([name], [(other, 1)])


def test_all_that_is_behind_a_hold_says_so(stage):
    stage.load(serial("inner", job("x")), "child")
    stage.begin(
        parallel("root", serial("s", job("a"), job("b"), tag("flow", "c", progname="child")), job("d", lean="a"))
    )
    stage.play(1)
    held = "b is released"
    assert lines(preview(stage, Repair(Verb.HOLD, 1, "b"))) == [
        ("b", 1, held),
        ("c", 1, held),
        ("d", 1),
        ("child/x", 1, held),
    ]


def test_waits_and_maintenance_are_named(stage):
    stage.load(serial("root", tag("recvevent", "e", progname="go", timeout=60), job("a")))
    stage.do(BeginMaintenance(Maintenance("", "an upgrade", "test", stage.now, None)))
    assert lines(preview(stage, StartRun("plan"))) == [("e", 1), ("a", 1, "e gets its event", "maintenance ends")]


def test_a_run_that_will_be_queued_is_said_to_be(stage):
    stage.begin(plan("plan", job("a"), maxruns=1))
    found = preview(stage.play(1), StartRun("plan"))
    assert (found.state, found.notes) == (
        "queued",
        ["run 2 would be queued: maxruns is 1, and an earlier run is still going"],
    )


def test_a_running_flow_and_a_loop_have_what_is_left_of_them_listed(stage):
    stage.load(serial("inner", job("x"), job("y")), "child")
    stage.begin(parallel("root", tag("flow", "call", progname="child"), job("poll", cyclecount=4)))
    stage.play(1)
    assert preview(stage, Repair(Verb.CANCEL, 1)).would_stop == ["call", "poll", "child/x"]
    resumed = preview(stage.ask("pause", 1), Repair(Verb.RESUME, 1))
    assert lines(resumed) == [("poll", 3), ("child/y", 1)]


def test_a_rerun_whose_node_cannot_run_says_so(stage):
    stage.run(serial("root", job("a"), job("b")), a=[0, 1])
    stage.ask("rerun", 1, "a").play()
    found = preview(stage, Repair(Verb.RERUN, 1, "b"))
    assert (lines(found), found.notes) == (
        [],
        ["b would not run, and would end blocked: it needs a, which ended failed"],
    )


def test_several_repairs_are_made_with_no_step_between_them(stage):
    stage.begin(serial("root", job("a", autorun="N"), job("b"), job("c")))
    both = Repairs([Repair(Verb.SKIP, 1, name) for name in "ab"])
    assert lines(preview(stage.play(), both)) == [("c", 1)]
    assert stage.do(both).play().started == ["c"]


def test_a_wait_for_a_plan_that_is_idle_is_a_proviso_however_long_it_usually_takes(stage):
    stage.load(job("make"), "source")
    stage.trigger("source")
    stage.run(serial("root", tag("waitfor", "gate", progname="source"), job("use")))
    found = preview(stage, StartRun("plan", rundate="20270105"))
    assert lines(found) == [("gate", 1), ("use", 1, "what gate waits for passes")]


def test_what_a_rerun_across_plans_does_again_is_not_said_to_become_stale(stage):
    stage.load(serial("all", job("make")), "source")
    stage.trigger("source")
    stage.run(serial("root", tag("waitfor", "gate", progname="source"), job("use")))
    for across_plans, stale in ((False, [2]), (True, [])):
        found = preview(stage, Repair(Verb.RERUN, 1, "make", downstream=True, across_plans=across_plans))
        assert [each.number for each in found.would_make_stale] == stale
    stage.trigger(date="20270104")
    found = preview(stage.play(), StartRun("source", rundate="20270104"))
    assert [each.number for each in found.would_make_stale] == [3]  # and not the run that this has replaced


def test_the_resume_of_a_live_run_can_leave_what_has_failed_since_it_was_seen(stage):
    pair = serial("pair", parallel("both", job("early"), job("slow")), job("after"))
    tree = parallel("root", pair, serial("other", job("late"), job("behind")), job("long"))
    stage.begin(tree, early=[1, 0], slow=Does(seconds=30), late=Does(code=1, seconds=30), long=Does(seconds=900))
    seen_at = stage.play(20).now
    stage.play(60).ask(Verb.RESUME, 1, failed_by=seen_at).play()
    assert [len(stage.starts(name)) for name in ("early", "after", "late", "behind")] == [2, 1, 1, 0]
    assert states(stage.result())["behind"] == "blocked"
