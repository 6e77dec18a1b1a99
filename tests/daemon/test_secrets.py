"""Secrets that real commands give."""

import json

import pytest

from tests.daemon.rig import is_alive, node, put_secret, table
from tests.installation import eventually, noting, outcomes
from tests.markup import job, parallel, plan, serial

VALUE = "fetched-42-dummy"
GIVE = "echo fetched-$((6 * 7))-dummy"  # so that the configuration does not hold it
USE = {"env": "PW=$(secret('DB'))"}


def files_holding(wl, text):
    return [path for path in wl.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def test_attempts_that_start_together_share_one_command_and_the_value_is_kept_nowhere(wl):
    wl.configure(table("secret.DB", command=f"echo >> {wl.folder}/calls; {GIVE}"))
    jobs = (job(f"j{n}", 'echo "$PW" | tee -a journal; echo "$PW" | base64', **USE) for n in range(6))
    run = wl.start().wait(wl.launch(serial("all", parallel("first", *jobs), job("last", **USE))))
    assert (run["state"], wl.journal, len(lines_of(wl.folder / "calls"))) == ("succeeded", [VALUE] * 6, 2)
    assert wl.out("logs", 1, "j0") == "***\n***" and files_holding(wl, VALUE) == []


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{GIVE}; {GIVE} >&2; exit 3", "ended with exit 3"),
        (f"{GIVE} >&2; echo ' '", "printed nothing"),
        (f"{GIVE}; kill -9 $$", "was ended by signal 9"),
        (f"{GIVE}; printf '\\0'", "printed a NUL byte"),
        (f"{GIVE}; yes", "printed more than 64 KiB"),
        ("no-such-program", "ended with exit 127"),
    ],
)
def test_a_bad_answer_starts_no_job_and_shows_no_part_of_the_value(wl, command, words):
    wl.configure(table("secret.DB", command=command))
    run = wl.run(noting("load", maxnum=2, errdelay=0, **USE), code=1)
    assert (outcomes(run, "load"), wl.journal) == (["error", "error"], [])
    assert f"the command of the secret DB {words} on attempt 2 of 2" in run["nodes"][0]["reason"]
    assert "-42-" not in json.dumps(run) + wl.out("logs", 1, "load") and files_holding(wl, "-42-") == []


def test_a_command_that_hangs_is_ended_with_its_children_and_the_retry_runs_it_again(wl):
    hang = "sleep 600 & echo $! > child; wait"
    wl.configure(table("secret.DB", command=f"if [ -e child ]; then {GIVE}; else {hang}; fi", timeout=3))
    run = wl.run(noting("load", maxnum=2, errdelay=0, **USE), code=0)
    assert (outcomes(run, "load"), wl.journal) == (["error", "success"], ["load"])
    eventually(lambda: not is_alive(int((wl.home / "child").read_text())))


@pytest.mark.parametrize("upset", ["crash", "reload", "stop"])
def test_the_daemon_works_on_meanwhile_and_an_upset_costs_the_job_no_try(wl, upset):
    wait = f"echo $$ >> calls; until [ -e {wl.folder}/open.vault ]; do sleep 0.05; done"
    wl.configure(table("secret.DB", command=f"{wait}; {GIVE}", timeout=600))
    wl.start().launch(parallel("all", noting("load", **USE), noting("other")))
    (first,) = eventually(lambda: lines_of(wl.home / "calls"))
    wl.call("wait", 1, "other")
    assert node(wl, 1, "load")["awaiting"] == "secret"
    wl.crash() if upset == "crash" else wl.call("daemon", upset)
    if upset == "stop":
        wl.daemon.wait()
        assert not is_alive(int(first))
    if upset != "reload":
        wl.start()
    wl.open("vault")
    assert (outcomes(wl.wait(1), "load"), wl.journal) == (["success"], ["other", "load"])


@pytest.mark.parametrize("is_own_home", [True, False])
def test_a_restore_does_not_repeat_a_job_that_waited_for_its_secret_in_the_backup(wl, another, is_own_home):
    config = table("secret.DB", command=f"until [ -e {wl.folder}/open.vault ]; do sleep 0.05; done; {GIVE}")
    wl.configure(config)
    wl.start().launch(serial("all", noting("first"), noting("pay", **USE)))
    eventually(lambda: node(wl, 1, "pay")["awaiting"] == "secret")
    wl.call("backup", backup := wl.folder / "backup.db")
    wl.open("vault"), wl.wait(1), wl.call("daemon", "stop"), wl.daemon.wait()
    for file in wl.home.glob("wloadctl.db*"):
        file.unlink()
    restored = wl if is_own_home else another("new")
    restored.configure(config)
    assert restored.json("restore", backup)["paused"] == [1]
    restored.start()
    eventually(lambda: restored.states(1)["pay"] in ("retrying", "succeeded"))
    assert wl.journal == ["first", "pay"]


def test_plans_limits_a_file_too_and_load_notes_a_plan_that_may_not_have_it(wl):
    wl.configure(table("secret.DB", plans=["fin_*"]))
    put_secret(wl, "DB", "kept-dummy")
    xml = job("load", 'echo "$PW" >> journal', **USE)
    notes = [wl.load(xml, name=name)["notes"] for name in ("fin_close", "web")]
    assert notes[0] == [] and "plan web may not have the secret DB" in notes[1][0]
    wl.call("run", "fin_close")
    assert "may not have" in wl.refusal("run", "web") and "only for some" in wl.refusal("run", "fin_close.xml")
    assert wl.journal == ["kept-dummy"]


@pytest.mark.parametrize(
    ("ours", "theirs", "problem"),
    [
        ("local", "local", "the daemon's user"),
        ("first", "local", "the daemon's user"),
        ("first", "either", "the daemon's user"),
        ("first", "again", "nobody, the user of jobs that are given it"),
        ("first", "second", None),
        ("local", "second", None),
    ],
)
def test_doctor_says_when_other_plans_run_as_a_user_who_has_the_secret(wl, ours, theirs, problem):
    users = {"first": "nobody", "again": "nobody", "second": "daemon"}
    agents = "".join(table(f"agent.{name}", kind="local", user=user) for name, user in users.items())
    pool = table("agent.either", kind="pool", members=["second", "local"])
    wl.configure(agents + pool + table("secret.DB", plans=["fin_*"]) + table("secret.OPEN", command="true"))
    wl.load(plan("fin_close", job("load", agentid=ours, **USE)), name="fin_close")
    wl.load(plan("web", job("count", agentid=theirs)), name="web")
    (found,) = (each["problems"] for each in wl.json("doctor", code=None) if each["check"] == "secrets")
    assert len(found) == bool(problem)
    assert all("the scripts of web can get at the secret DB" in each and problem in each for each in found)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"plans": []}, "secret.DB.plans: the list is empty"),
        ({"plans": "fin_*"}, "must be a list"),
        ({"plans": ["fin_*,gl"]}, "comma"),
        ({"command": " "}, "it is empty"),
        ({"comand": "x"}, "did you mean command"),
        ({"timeout": 5}, "is that of a `command`"),
        ({"command": "x", "timeout": 0}, "from 1 second to 1 hour"),
    ],
)
def test_a_bad_table_is_refused(wl, keys, words):
    wl.configure(table("secret.DB", **keys))
    assert words in wl.refusal("check", wl.write("plan.xml", job("a")))


@pytest.mark.parametrize("has_daemon", [True, False])
def test_the_token_of_a_secrets_command_is_not_handed_to_jobs(wl, has_daemon):
    wl.environment |= {"VAULT_TOKEN": "opens-all", "OTHER": "kept"}
    look = 'echo "${VAULT_TOKEN:-none} $OTHER" >> journal'
    if has_daemon:
        wl.start()
    wl.run(job("no_secret_has_a_command", look), code=0)
    wl.configure(table("secret.DB", command=f'test "$VAULT_TOKEN" = opens-all && {GIVE}'))
    if has_daemon:
        wl.call("daemon", "reload")
    wl.run(serial("root", job("a", look, **USE), job("b", look), job("c", look, env="VAULT_TOKEN=own")), code=0)
    assert wl.journal == ["opens-all kept", "none kept", "none kept", "own kept"]
