"""Mending runs from the command line."""

from tests.installation import eventually, gated, noting, states
from tests.markup import job, parallel, plan, serial, tag


def would_run(wl, *words):
    return [node["name"] for node in wl.json(*words, "--dry-run")["would_run"]]


def test_a_dry_run_names_exactly_what_then_runs_and_changes_nothing(live):
    guarded = tag(
        "try",
        "t",
        noting("b", "[ -e mended ]"),
        tag("catch", None, noting("c", "false")),
        tag("finally", None, noting("f")),
    )
    run = live.launch(serial("root", noting("a"), guarded, noting("never", condition="1 == 2"), noting("z")))
    before = live.wait(run)
    live.write("mended", "")
    for words in (("resume", run), ("rerun", run, "a", "--downstream"), ("rerun", run, "z")):
        promised, done = would_run(live, *words), len(live.journal)
        assert live.json("status", run) == before
        live.out(*words)
        before = live.wait(run)
        assert promised and promised == live.journal[done:]


def test_one_repair_is_done_to_several_nodes_and_names_those_that_are_refused(live):
    first = live.launch(serial("root", job("a", "false"), noting("b")))
    live.wait(first)
    live.wait(second := int(live.out("trigger", "plan", "--date", "2026-01-01")))
    words = "repair", "pass", f"{first}/a", f"{second}/a", f"{first}/none", "--reason", "by hand"
    rehearsal = live.out(*words, "--dry-run", code=1)
    assert f"(run {second})/b" in rehearsal and f"pass none in run {first}: refused" in rehearsal
    assert live.states(first)["a"] == "failed"
    done, also_done, refused = live.out(*words, code=1).splitlines()
    assert (done, also_done) == (f"pass a in run {first}: done", f"pass a in run {second}: done")
    assert refused.startswith(f"pass none in run {first}: refused")
    assert [states(live.wait(run))["b"] for run in (first, second)] == ["succeeded"] * 2
    assert [each["reason"] for each in live.json("audit") if each["action"] == "pass"] == ["by hand"] * 2
    assert "'logs' is not one of" in live.refusal("repair", "logs", first)
    for flag, takers in (
        ("--latest-plan", "resume and rerun"),
        ("--across-plans", "rerun"),
        ("--stop-cleanup", "cancel"),
    ):
        assert f"{flag} goes only with {takers};" in live.refusal("repair", "hold", f"{first}/b", flag)


def test_resume_with_no_daemon_takes_the_mended_file_only_when_asked(wl):
    wl.run(serial("root", noting("a"), job("b", "typo")), code=1)
    wl.write("plan.xml", serial("root", noting("a"), noting("b")))
    assert "--latest-plan" in wl.call("resume", "plan", code=1).stderr
    assert (wl.json("resume", "plan", "--latest-plan")["state"], wl.journal) == ("succeeded", ["a", "b"])


def test_every_action_is_visible_at_once_and_in_the_audit_trail(live):
    run = live.launch(serial("root", gated("a"), noting("b"), noting("c")))
    eventually(lambda: live.journal)
    for words, state in (
        (("hold", run, "b"), "held"),
        (("release", run, "b"), "pending"),
        (("skip", run, "b"), "skipped"),
    ):
        live.out(*words, "--reason", f"to try {words[0]}")
        assert live.states(run)["b"] == state
    assert live.json("pause", run)["state"] == "paused"
    assert live.json("kill", run, "a", "--dry-run")["would_stop"] == ["a"]
    live.out("kill", run, "a")
    live.wait(run)
    live.out("pass", run, "a")
    assert (live.wait(run)["state"], live.journal) == ("warning", ["a", "c"])
    live.refusal("hold", run, "c")
    trail = live.json("audit", run)[::-1]
    assert [entry["action"] for entry in trail] == ["trigger", "hold", "release", "skip", "pause", "kill", "pass"]
    assert trail[1]["actor"] and trail[1]["at"] and trail[1]["reason"] == "to try hold"


def test_cancel_with_no_daemon_does_the_work_itself(live):
    run = live.launch(tag("try", "t", gated("a"), tag("finally", "f", noting("tidy"))))
    eventually(lambda: live.journal)
    live.out("daemon", "stop")
    assert "the daemon is not running" in live.out("why", run)
    assert states(live.json("cancel", run)) == {
        "t": "cancelled",
        "a": "cancelled",
        "f": "succeeded",
        "tidy": "succeeded",
    }


def test_why_and_queues_name_the_holder_and_an_event_opens_its_gate(live):
    run = live.launch(
        parallel("root", gated("holder", ostr="x"), job("b", ostr="x"), tag("recvevent", "e", progname="go"))
    )
    assert "the lock x is held by holder" in live.out("why", run, "b") and "holder (run 1)" in live.out("queues")
    live.out("event", "send", "go")
    assert live.states(run)["e"] == "succeeded"


def test_backfill_has_a_dry_run_and_disable_shows_in_plans(live):
    live.load(plan("plan", job("a", "echo $(rundate) >> journal"), schedule="0 3 29 2 *"))
    dates = "backfill", "plan", "--from", "2020-01-01", "--to", "2024-12-31"
    *runs, total = live.out(*dates, "--dry-run").splitlines()
    assert (runs, live.json("runs")) == (["would run for 20200229", "would run for 20240229"], [])
    assert total.startswith("2 runs of plan; there is no telling how long")
    live.wait(live.json(*dates)[-1]["run"])
    assert live.journal == ["20200229", "20240229"]
    live.out("disable", "plan")
    assert "disabled" in live.out("plans") and not live.json("enable", "plan")["disabled"]


def test_doctor_is_quiet_when_all_is_well_and_names_each_problem(wl):
    assert "PROBLEM" not in wl.out("doctor")
    wl.configure('[notify.ops]\nurl = "nonsense://"\n[calendar.office]\nholidays = [2020-01-01]\n')
    wl.load(plan("plan", job("a", agentid="far"), schedule="@daily"))
    wl.write("plan.xml", "edited")
    found = {check["check"] for check in wl.json("doctor", code=1) if check["problems"]}
    assert found == {"daemon", "alerts", "calendars", "plans"}
    wl.configure("timzone = 'UTC'")
    assert "did you mean timezone" in wl.out("doctor", code=1)


def test_a_dry_run_of_a_run_that_never_started_names_its_shards(live):
    live.load(plan("plan", serial("root", gated("a"), job("t", foreach="$(T)"), job("b", autorun="N")), {"T": "x,y"}))
    live.out("trigger", "plan"), live.out("trigger", "plan"), live.out("cancel", 2)
    assert live.out("resume", 2, "--dry-run").splitlines() == [
        "would run a",
        "would run t[x]",
        "would run t[y]",
        "would run b, if b is released",
    ]


def test_a_trial_that_ignores_errors_does_not_stand_for_a_failed_night(live):
    live.wait(live.launch(plan("plan", job("a", "false"), afterprevious="Y"), "--date", "20270104"))
    live.out("trigger", "plan", "--date", "20270105")
    live.call("run", "plan.xml", "--date", "20270104", "--ignore-errors")
    assert live.json("status", 2)["state"] == "queued"


def test_a_dry_run_names_the_jobs_of_a_child_run(live):
    live.load(serial("inner", job("c"), job("d")), name="child")
    live.wait(live.launch(tag("flow", "call", progname="child")))
    assert would_run(live, "rerun", 1, "call") == ["call", "child/c", "child/d"]
