"""Running plans and looking at runs."""

import json
import re
import signal
import subprocess
import sys

import click
import pytest

from tests.installation import eventually, gated, noting, outcomes, states
from tests.markup import job, parallel, plan, serial, tag
from wloadctl.cli import cli


def test_a_failure_ends_with_a_report_that_has_all_one_needs(wl):
    xml = serial(
        "root", job("load", "seq 1 30; printf '\\033[2Jbad \\377'; exit 9", maxnum=2, errdelay=0), job("publish")
    )
    done = wl.call("run", wl.write("plan.xml", xml), code=1)
    for fact in ("plan.xml:2", "seq 1 30", "agent      local", "exit code  9", "attempts   2", "blocked    publish"):
        assert fact in done.stdout
    assert "| 22\n" in done.stdout and "| 21\n" not in done.stdout and "wloadctl resume 1" in done.stdout
    assert "load failed" in done.stderr and "\x1b" not in done.stdout + done.stderr


def test_trying_out_a_plan_ignores_errors_and_agents_and_strict_minds_warnings(wl):
    xml = serial("root", job("a", "exit 1"), noting("b"), agentid="far")
    assert wl.run(xml, "--local", "--ignore-errors", code=0)["state"] == "warning"
    wl.run(xml, "--local", "--ignore-errors", "--strict", code=1)
    assert wl.journal == ["b", "b"]


def test_prevshell_and_nextshell_frame_an_attempt(wl):
    frame = {"prevshell": "echo before >> journal", "nextshell": "echo after $(job) >> journal; test $(job) = a"}
    run = wl.run(serial("root", noting("a"), noting("b"), **frame))
    assert wl.journal == ["before", "a", "after a", "before", "b", "after b"]
    assert "nextshell failed" in run["nodes"][2]["reason"]


def test_ctrl_c_only_detaches_from_a_daemon(live):
    follower = live.spawn("run", live.write("plan.xml", gated("a")))
    assert "running" in follower.stderr.readline()
    follower.send_signal(signal.SIGINT)
    assert "wloadctl cancel 1" in follower.communicate()[1] and follower.returncode == 130
    live.open("a")
    assert live.wait(1)["state"] == "succeeded"


def test_run_and_wait_outlast_a_restart_of_the_daemon(live):
    follower = live.spawn("run", live.write("plan.xml", serial("root", gated("a"), noting("b"))), "--json")
    eventually(lambda: live.journal)
    live.crash()
    assert "daemon start" in live.call("wait", 1, code=3).stderr
    live.start().open("a")
    assert (json.loads(follower.communicate()[0])["state"], live.journal) == ("succeeded", ["a", "b"])


def test_wait_takes_jobs_and_a_timeout(live):
    run = live.launch(parallel("root", job("good"), job("bad", "exit 1"), gated("slow")))
    live.call("wait", run, "good", code=0)
    live.call("wait", run, "good", "bad", code=1)
    assert live.json("wait", run, "--timeout", 0.2, code=4)["state"] == "running"
    assert "did you mean slow" in live.refusal("wait", run, "slw")


def test_a_run_is_found_by_number_date_or_name_and_a_change_needs_it_unambiguous(live):
    live.launch(gated("a"), "--date", "20270104")
    live.out("trigger", "plan", "--date", "2027-01-05")
    assert [live.json("status", run)["run"] for run in (1, "plan@2027-01-04", "plan")] == [1, 1, 2]
    assert "1 (20270104), 2 (20270105)" in live.refusal("cancel", "plan")
    assert [run["run"] for run in live.json("runs", "--limit", 1, "--before", 2)] == [1]


def test_logs_shows_any_attempt_and_follows_through_retries(live):
    script = "echo try $(attempt); [ $(attempt) = 2 ]"
    run = live.launch(serial("root", gated("first"), job("a", script, maxnum=2, errdelay=1)))
    follower = live.spawn("logs", run, "first", "--follow")
    assert "has not started" in live.call("logs", run, "a").stderr
    live.open("first")
    assert (follower.wait(), outcomes(live.wait(run), "a")) == (0, ["error", "success"])
    assert [live.out("logs", run, "a", *words) for words in ((), ("--attempt", 1))] == ["try 2", "try 1"]
    assert live.json("logs", run, "a")["output"] == "try 2\n"
    assert "try first, a" in live.refusal("logs", run, "root")


def test_unchanged_text_adds_no_version_and_a_schedule_holds_until_replaced(wl):
    xml = plan("plan", job("a"), schedule="0 1 * * *")
    assert wl.load(xml, "--schedule", "0 2 * * *")["version"] == wl.load(xml)["version"] == 1
    assert wl.load(xml.replace("true", "false"))["schedule"] == ["0 2 * * *"]
    assert wl.load(xml, "--schedule", "")["schedule"] == ["0 1 * * *"]
    wl.write("plan.xml", "edited")
    assert "has changed" in wl.out("plans") and "Edited since" in wl.out("status")


def test_stored_variables_outlive_an_unload_and_need_no_daemon(wl):
    xml = plan("plan", job("a"), {"A": "default"})
    wl.load(xml)
    wl.out("var", "set", "plan", "A", "--", "-stored")
    wl.out("unload", "plan")
    assert wl.json("plans") == []
    wl.load(xml)
    assert wl.out("var", "list", "plan") == "A=-stored"
    wl.out("var", "unset", "plan", "A")
    assert wl.out("var", "get", "plan", "A") == "default"


@pytest.mark.parametrize(
    "words",
    [("trigger", "plan"), ("rerun", 1, "a"), ("pass", 1, "a"), ("resume", 1, "--detach"), ("daemon", "stop")],
)
def test_what_starts_work_without_waiting_needs_the_daemon(wl, words):
    wl.load(noting("a", "false"))
    wl.call("run", "plan", code=1)
    assert "daemon start" in wl.call(*words, code=3).stderr
    assert (states(wl.json("status", 1)), wl.journal) == ({"a": "failed"}, ["a"])


def test_the_morning_report_puts_trouble_first(live):
    for name, xml in (("bad", job("a", "false")), ("odd", job("b", "false", ignoreerr="Y")), ("good", job("c"))):
        live.wait(live.launch(xml, name=name))
    live.launch(plan("busy", gated("d", deadline=0), schedule="0 0 29 2 *"))
    report = live.out("status")
    places = [report.index(words) for words in ("of bad", "of busy", "LATE: d", "of odd", "Next")]
    assert places == sorted(places) and "of good" not in report


def test_a_command_that_talks_to_the_daemon_imports_no_heavy_library(live):
    arguments = [sys.executable, "-X", "importtime", "-m", "wloadctl", "status"]
    imports = subprocess.run(arguments, env=live.environment, capture_output=True, text=True, check=True).stderr
    assert not [name for name in ("sqlalchemy", "pydantic", "lxml", "rich", "asyncio", "fastapi") if name in imports]


def test_the_help_lists_every_command_and_a_misspelt_one_is_refused(wl):
    listed = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", wl.out("--help"))
    assert sorted(listed) == sorted(cli.commands)
    assert "No such command" in wl.refusal("statsu")


def test_every_command_has_an_example_in_its_help():
    def leaves(group):
        for command in group.commands.values():
            yield from leaves(command) if isinstance(command, click.Group) else [command]

    assert not [command.name for command in leaves(cli) if "  wloadctl " not in (command.epilog or "")]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("trigger ni", ["nightly"]),
        ("status ", ["nightly", "1"]),
        ("logs 1 or", ["orders"]),
        ("disable nightly ra", ["rates"]),
    ],
)
def test_the_shell_completes_plans_runs_and_jobs(wl, line, offered):
    wl.load(serial("all", job("orders"), job("rates")), name="nightly")
    wl.call("run", "nightly")
    words = f"wloadctl {line}"
    wl.environment |= {"_WLOADCTL_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert wl.out().split() == [f"plain,{name}" for name in offered]


def test_the_report_tells_of_a_caught_failure(wl):
    path = wl.write("plan.xml", tag("try", "safe", job("a", "false"), tag("catch", None, job("b"))))
    assert "warning: safe: the failure of a was caught" in wl.out("run", path)


def test_a_run_is_refused_for_its_agent_and_its_queue_at_once(wl):
    message = wl.refusal("run", wl.write("plan.xml", job("a", agentid="far", queue="heavy")))
    assert "[agent.far]" in message and "[queue.heavy]" in message


def test_a_given_variable_that_will_not_do_as_it_seems_to_gets_a_note(live):
    live.load(job("a", "echo $(REGION) $(rundate)"))
    notes = live.call("trigger", "plan", "--var=REGION=eu", "--var=REGOIN=us", "--var=rundate=20200101").stderr
    assert notes.count("note:") == 2 and "did you mean REGION?" in notes and "use --date" in notes


def test_output_that_cannot_be_written_leaves_the_exit_code_to_the_run(wl):
    path = wl.write("plan.xml", gated("a", "echo said"))
    piped = wl.spawn("run", path, stderr=subprocess.STDOUT)
    piped.stdout.close()
    wl.open("a")
    assert piped.wait() == 0
    with open("/dev/full", "w") as full:
        for words, code in ((("run", path), 0), (("runs", "--json"), 3), (("logs", 1, "a"), 3)):
            child = wl.spawn(*words, stdout=full)
            assert "No space left on device" in child.communicate()[1] and child.returncode == code


def test_a_configuration_that_the_daemon_does_not_have_is_refused(live):
    other, path = live.write("other.toml", ""), live.write("plan.xml", noting("a"))
    for words in (("run", path), ("queues",), ("trigger", "plan")):
        assert "leave out --config" in live.refusal(*words, "--config", other)
    live.call("run", path, "--config", live.home / "wloadctl.toml")
    assert live.journal == ["a"]


def test_an_edit_is_told_of_and_must_be_loaded_before_a_resume_can_take_it(wl):
    wl.load(noting("a", "false"))
    assert "`load` it and resume with --latest-plan" in wl.out("run", "plan", code=1)
    path = wl.write("plan.xml", noting("a"))
    assert "plan.xml has changed" in wl.call("status", 1).stderr
    assert "plan.xml has changed" in wl.call("resume", 1, "--dry-run").stderr
    assert "`load` it first" in wl.refusal("resume", 1, "--latest-plan")
    wl.call("load", path)
    wl.call("resume", 1, "--latest-plan")
    assert wl.journal == ["a", "a"]


def test_a_date_names_no_run_to_change_while_two_runs_for_it_are_active(live):
    for _ in range(2):
        live.launch(gated("a"), "--date", "20270104")
    assert "several runs" in live.refusal("cancel", "plan@20270104")
    assert live.json("status", "plan@20270104")["run"] == 2
    assert "--timeout" in live.refusal("wait", 1, "--timeout", "nan")
    assert live.out("cancel", 1) == "Run 1 is being cancelled"
