"""What all commands share: once-only keys, refusals for programs, the audit trail, homes and paths."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import forking
from tests.daemon.rig import tamper
from tests.installation import PATIENCE, eventually, noting
from tests.markup import job, serial, tag
from wloadctl.cli import cli


def actions(wl):
    return [entry["action"] for entry in wl.json("audit")]


def refusal(wl, *words, code=2):
    done = wl.call(*words, "--json", code=code)
    assert done.stdout == ""
    return json.loads(done.stderr)


def test_a_change_with_a_key_is_made_once_and_a_repeat_gets_its_answer(live):
    live.load(noting("a"))
    live.call("run", "plan")
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: live.json("rerun", 1, "a", "--key", "k"), range(3)))
    live.wait(1)
    live.crash()
    assert answers == [live.start().json("rerun", 1, "a", "--key", "k")] * 3
    assert live.journal == ["a", "a"] and actions(live).count("rerun") == 1
    assert refusal(live, "unload", "plan", "--key", "k")["code"] == "key_reused"
    assert live.out("trigger", "plan", "--key", "t") == live.out("trigger", "plan", "--key", "t") == "2"


def test_a_dry_run_or_a_refusal_does_not_use_up_its_key(wl):
    assert refusal(wl, "disable", "plan", "--key", "k")["code"] == "not_found"
    wl.load(job("a", "false"))
    wl.call("disable", "plan", "--key", "k")
    wl.call("run", "plan", code=1)
    for flags in (["--dry-run"], [], []):
        wl.call("ack", 1, "--reason", "known", "--key", "other", *flags)
    assert actions(wl) == ["ack", "trigger", "disable", "load"]


def test_a_receipt_keeps_no_secret(wl):
    token = wl.out("token", "create", "hook", "--role", "viewer", "--key", "k")
    assert "only once" in wl.refusal("token", "create", "hook", "--role", "viewer", "--key", "k")
    assert not any(token.encode() in path.read_bytes() for path in wl.home.rglob("*") if path.is_file())


def test_every_command_that_changes_something_takes_a_key():
    changing = "run trigger backfill load unload disable enable resume rerun pass skip hold release kill pause cancel"
    commands = [cli.commands[name] for name in [*changing.split(), "ack", "prune", "web"]]
    groups = {"var": "set unset", "event": "send", "token": "create revoke", "daemon": "reload", "notify": "test"}
    commands += [cli.commands[group].commands[name] for group, names in groups.items() for name in names.split()]
    assert [each.name for each in commands if not any("--key" in option.opts for option in each.params)] == []


@pytest.mark.parametrize(
    ("words", "code", "exit_code"),
    [
        (("status", 9), "not_found", 2),
        (("hold", 9, "a"), "not_found", 2),
        (("runs", "--limit", 0), "invalid_request", 2),
        (("runs", "--no-such-flag"), "invalid_request", 2),
        (("check", "missing.xml"), "refused", 2),
        (("trigger", "plan"), "no_daemon", 3),
    ],
)
def test_with_json_a_refusal_has_a_code(wl, words, code, exit_code):
    found = refusal(wl, *words, code=exit_code)
    assert found.keys() == {"error", "code"} and found["code"] == code


def test_the_audit_trail_has_every_reload_and_the_variables_of_a_run(live):
    live.load(job("a", "echo $(A)"))
    live.call("trigger", "plan", "--date", "20260101", "--var", "A=x y")
    live.call("backfill", "plan", "--from", "20260102", "--to", "20260102", "--var", "A=1")
    live.call("daemon", "reload")
    live.configure("nonsense = 1")
    live.daemon.send_signal(signal.SIGHUP)
    eventually(lambda: actions(live).count("reload") == 2)
    refused, reloaded, backfill, trigger, _ = live.json("audit")
    assert refused["actor"] == "SIGHUP" and refused["detail"].startswith("refused: ")
    assert reloaded["detail"].endswith("wloadctl.toml")
    assert backfill["detail"] == "from 20260102 to 20260102, with A=1, as backfill:1"
    assert trigger["detail"] == "for 20260101, with A='x y'"


def test_load_and_unload_say_what_else_they_touch(wl):
    wl.call("load", wl.write("sales/night.xml", job("a")), wl.write("month.xml", tag("flow", "f", progname="night")))
    assert "sales/night.xml" in wl.call("load", wl.write("hr/night.xml", job("a"))).stderr
    assert "plan month has a <flow> to night" in wl.call("unload", "night").stderr


def test_reading_a_home_that_does_not_exist_says_so_and_makes_none(wl):
    home = ("--home", wl.folder / "typo")
    for words in ("status", "plans", "runs", "audit", "queues", "forecast", "token list"):
        done = wl.call(*home, *words.split())
        assert done.stdout == "" and "there is no home at" in done.stderr, words
    for words in ("why 1", "agents", "backup copy.db", "resume 1 --dry-run", "doctor"):
        done = wl.call(*home, *words.split(), code=None)
        assert done.returncode and "there is no home at" in done.stdout + done.stderr, words
    assert wl.json(*home, "plans") == []
    wl.call(*home, "simulate", wl.write("plan.xml", job("a")))
    assert not (wl.folder / "typo").exists()


def test_a_file_keeps_the_path_that_the_shell_has_for_it(wl):
    for name in ("releases/1/night.xml", "releases/shared.xml"):
        wl.write(name, job("a"))
    (current := wl.folder / "current").symlink_to("releases/1")

    def file_of(*words, pwd=current):
        code, out, err = forking.call([*words, "--json"], current, wl.environment | {"PWD": str(pwd)}, PATIENCE)
        assert code == 0, err
        return json.loads(out)

    assert file_of("load", "night.xml")[0]["files"] == [str(current / "night.xml")]
    assert file_of("show", "night.xml")["file"] == file_of("check", "./night.xml")[0]["file"] == f"{current}/night.xml"
    assert file_of("show", "../shared.xml")["file"] == str(wl.folder / "releases/shared.xml")
    assert file_of("show", f"{current}/../shared.xml")["file"] == str(wl.folder / "releases/shared.xml")
    assert file_of("show", "night.xml", pwd="/")["file"] == str(wl.folder / "releases/1/night.xml")


def test_the_daemon_is_stopped_by_a_python_without_pidfd(live):
    tamper(live, "import os; vars(os).pop('pidfd_open', None)", program="daemon stop")
    live.call("daemon", "stop")
    assert live.daemon.poll() == 0


def test_a_run_shows_what_it_awaits_what_would_help_and_what_it_used(live):
    number = live.launch(serial("root", job("a"), tag("recvevent", "gate", progname="go")), "--date", "20260101")
    eventually(lambda: live.states(number)["gate"] == "waiting")
    why = live.json("why", number, "gate")
    [cause] = why["causes"]
    assert why["awaiting"] == "event" and [action["command"] for action in cause["actions"]] == cause["commands"]
    assert ("event send", "go", "20260101") in [(each["verb"], each["name"], each["date"]) for each in cause["actions"]]
    [attempt] = live.json("status", number)["nodes"][1]["attempts"]
    assert attempt["cpu_seconds"] >= 0 and attempt["peak_memory"] > 0
    assert "peak memory" in live.out("status", number, "--verbose")


def test_a_key_that_was_used_says_so_and_does_not_hinder_a_dry_run(live):
    file = live.write("plan.xml", job("a"))
    live.call("load", file, "--key", "load")
    live.call("load", file, "--key", "load", "--dry-run")
    live.call("trigger", "plan", "--date", "2027-01-04", "--key", "run")
    repeat = live.call("trigger", "plan", "--date", "20270104", "--key", "run", "--reason", "once more")
    assert (repeat.stdout, "has started run 1, for 20270104" in repeat.stderr) == ("1\n", True)


def test_the_key_of_a_run_does_not_pass_that_off_as_other_work(live):
    live.load(serial("root", job("a", "echo $(V)"), job("b")))
    first = ["--date", "2027-01-04", "--var", "V=1"]
    live.call("run", "plan", *first, "--key", "k")
    for other in (
        ["plan", "--date", "2027-01-05", "--var", "V=1"],
        ["plan", "--var", "V=1"],
        ["plan", "--date", "2027-01-04", "--var", "V=2"],
        ["plan", *first, "--only", "b"],
        ["plan", *first, "--local"],
        ["plan", *first, "--ignore-errors"],
        ["plan.xml", *first],
    ):
        refused = refusal(live, "run", *other, "--key", "k")
        assert refused["code"] == "key_reused" and "run 1, for 20270104, with V=1" in refused["error"]
    assert len(live.json("runs")) == 1


def test_a_repeat_gets_its_run_after_that_has_taken_the_name_it_replaced_or_another_value(live):
    live.load(job("a", "false $(V)"))
    live.call("run", "plan", "--date", "2027-01-04", "--var", "V=1", code=1)
    request = ["trigger", "plan", "--replaces", "plan@2027-01-04", "--var", "V=2", "--key", "k"]
    assert live.out(*request) == "2"
    live.call("var", "set", "--run", 2, "V", "3")
    assert live.out(*request) == "2"
