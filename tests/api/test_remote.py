"""The command line on another machine."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from tests.api.listener import Listener
from tests.installation import PATIENCE, eventually, gated, noting
from tests.markup import job, plan, serial, tag
from tests.servers import free_port
from wloadctl.contract.request import PROTOCOL
from wloadctl.contract.routes import OF_COMMANDS


@pytest.fixture
def laptop(site):
    laptop = site.laptop(site.tokens["admin"])
    yield laptop
    assert not laptop.home.exists()


def test_commands_print_what_they_do_on_the_daemons_host(site, laptop):
    site.load(plan("same", serial("all", job("a", r"printf 'one\n\033[1mtwo\377\n'"), job("b", "false"))), name="same")
    run = laptop.json("run", "same", code=1)["run"]
    for command in (
        *("runs", "plans", "audit", "graph", "agents", "jobs", "event list", "token list", "eval 1+1", "doctor"),
        *("status same --json", "why same", "wait same", "show same", "versions same", "grep two", "var list same"),
        *("logs same a", "logs same a --tail 1", "logs same a --follow", "simulate same --at 2030-01-01T00:00"),
        *("status nothing", "logs same nothing --json", "rerun same b --dry-run", "fires same", "why same --slow"),
    ):
        here, there = (each.call(*command.split(), code=None) for each in (site, laptop))
        printed = there.stdout.replace(f"{site.folder}/", ""), here.stdout.replace(f"{site.folder}/", "")
        assert (there.returncode, printed[0], there.stderr) == (here.returncode, printed[1], here.stderr)
    assert laptop.json("pass", run, "b")["node"]["state"] == "forced"
    assert site.json("audit")[0]["actor"] == "admin"


def test_a_file_is_sent_with_its_includes_and_no_environment(site, laptop):
    laptop.write("common/step.xml", job("a", "echo [$MINE] > sent.out"))
    laptop.write("night/sent.xml", tag("include", "all", progname="../common/step.xml"))
    laptop.environment["MINE"] = "private"
    assert "ok, 1 job" in laptop.out("check", "night")
    assert "sent.out" in laptop.out("show", "night/sent.xml")
    assert laptop.json("run", "night/sent.xml", "--folder", site.folder)["changed_files"] == []
    assert (site.folder / "sent.out").read_text() == "[]\n"
    assert "a file that was sent" in laptop.refusal("rerun", "sent", "a", "--latest-plan")
    assert laptop.out("logs", "sent", "a", "--tail", 10**6) == ""
    assert "which the daemon's host lacks" in laptop.call("load", "night", "--folder", "/no/where", "--dry-run").stderr
    laptop.write("common/step.xml", job("a", workdir="$HOME"))
    assert "host lacks" not in laptop.call("load", "night", "--folder", "/no/where", "--dry-run").stderr


@pytest.mark.parametrize("command", ["daemon start", "daemon stop", "daemon run", "web", "backup x.db", "restore x.db"])
def test_what_has_no_route_works_only_on_the_host(laptop, command):
    assert "works only on the daemon's host" in laptop.refusal(*command.split())


def test_a_role_holds_for_the_command_line_too(site):
    site.load(job("a"), name="guarded")
    operator = site.laptop(site.tokens["operator"])
    for words in (["unload", "guarded"], ["run", "guarded", "--local"], ["run", operator.write("x.xml", job("a"))]):
        assert "takes the role admin" in operator.refusal(*words)
    assert operator.json("run", "guarded")["state"] == "succeeded"


def test_a_limited_token_gets_no_stream_of_another_plans_log(site):
    run = site.wait(site.launch(job("a", "echo private"), name="theirs"))["run"]
    limited = site.client(site.out("token", "create", "ours", "--role", "viewer", "--plans", "ours"))
    arguments = {"run": str(run), "job": "a", "attempt": 1, "offset": 0}
    ask = {"url": f"{OF_COMMANDS}/stream_log", "json": {"protocol": PROTOCOL, "arguments": arguments}}
    assert '"output"' in site.viewer.post(**ask).text
    assert limited.post(**ask).json()["code"] == "not_found"


def test_a_bad_address_or_token_is_refused_clearly(site, laptop):
    for url, words in {
        "http://etl.invalid:8750": "would get the token in the clear",
        "etl.invalid": "not an address",
        "http://127.0.0.1:port": "not an address",
    }.items():
        assert words in laptop.refusal("runs", "--url", url)
    assert "nothing was changed" in laptop.call("runs", "--url", f"http://127.0.0.1:{free_port()}", code=3).stderr
    assert "check the address" in laptop.call("runs", "--url", f"{site.url}/wrong", code=3).stderr
    for text, words in {
        "wlt_wrong": "does not know this token",
        "a b": "more than a token",
        "": "needs a token",
    }.items():
        assert words in laptop.refusal("runs", "--token-file", laptop.write("token", text))
    laptop.call("runs", "--token-file", laptop.write("token", f"\ufeff{site.tokens['viewer']}\r\n"))
    assert laptop.json("plans", "--home", site.home) == site.json("plans")


@contextmanager
def losing_the_first_answer(port, meanwhile=lambda: None):
    """A relay that passes the first request on, and hangs up when its answer comes.

    Then it calls `meanwhile`. If that returns an answer, the relay gives it to the repeat itself, as a proxy may.
    """

    def copy(source, sink, drops):
        with suppress(OSError):
            while (data := source.recv(65536)) and not drops:
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def relay(drops, own_answer=None):
        with server.accept()[0] as near:
            served.append(near)
            if own_answer:
                near.recv(65536), near.sendall(own_answer)
                while near.recv(65536):
                    pass
                return
            with socket.create_connection(("127.0.0.1", port)) as far:
                (asking := threading.Thread(target=copy, args=(near, far, False))).start()
                copy(far, near, drops)
                asking.join()

    def serve():
        with suppress(OSError):
            relay(drops=True)
            own_answer = meanwhile()
            while True:
                relay(drops=False, own_answer=own_answer)

    served = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=serve)).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)
        thread.join()
    assert len(served) > 1


def test_a_request_whose_answer_is_lost_acts_once(site, laptop):
    site.load(job("a"), name="once")
    for words in (["trigger", "once"], ["backfill", "once", "--from", "20260101", "--to", "20260101"]):
        with losing_the_first_answer(site.port) as url:
            laptop.call(*words, "--url", url)
    assert len(site.json("runs", "once")) == 2


@pytest.mark.parametrize("refusal", ["401", "403", "404", "200"])
def test_the_outcome_is_unknown_if_an_answer_is_lost_and_the_repeat_does_not_get_through(site, refusal):
    def meanwhile():
        if refusal != "401":
            return f"HTTP/1.1 {refusal} Proxy\r\nContent-Length: 7\r\n\r\n<html>\n".encode()
        site.admin.delete(f"/api/v1/tokens/{name}").raise_for_status()
        return None

    site.put_plan(name := f"doubt{refusal}", job("a"))
    laptop = site.laptop(site.issue(name, "operator"))
    with losing_the_first_answer(site.port, meanwhile) as url:
        problem = json.loads(laptop.call("run", name, "--url", url, "--json", code=3).stderr)
    assert problem["code"] == "disconnected" and "the outcome is unknown" in problem["error"]
    assert len(site.read("runs", plan=name)) == 1


def test_a_refusal_after_a_lost_answer_stands_if_nothing_can_have_been_done(site, laptop):
    with losing_the_first_answer(site.port) as url:
        assert "nowhere" in laptop.refusal("trigger", "nowhere", "--url", url)
    with losing_the_first_answer(site.port, lambda: b"HTTP/1.1 403 Proxy\r\nContent-Length: 0\r\n\r\n") as url:
        assert "403" in laptop.refusal("runs", "--url", url)


@pytest.mark.parametrize("how", ["crash", "stop"])
def test_run_wait_and_logs_go_on_through_a_restart(tmp_path, how):
    with closing(Listener(tmp_path)) as site:
        laptop = site.laptop(site.open_for_business().tokens["operator"])
        site.load(gated("a", "echo after", prevshell="echo before"))
        running = laptop.spawn("run", "plan")
        eventually(lambda: site.journal)
        assert "Run 1" in running.stderr.readline()
        following = laptop.spawn("logs", 1, "a", "--follow")
        assert following.stdout.readline() == "before\n"
        site.crash() if how == "crash" else site.call("daemon", "stop")
        waiting = site.start() and laptop.spawn("wait", 1)
        site.open("a")
        assert following.stdout.read() == "after\n"
        assert [each.wait(PATIENCE) for each in (running, following, waiting)] == [0, 0, 0]
        assert site.journal == ["a"]


def test_a_token_without_an_address_does_not_act_as_the_owner_of_the_home(site):
    site.load(job("a"))
    token = site.write("token", site.token("reader", "viewer"))
    assert "give --url too" in site.refusal("disable", "plan", "--token-file", token)
    assert not site.json("plans")[0]["disabled"]


def test_the_manuals_recipe_deploys_from_ci(site):
    manual = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
    script = re.search(r"`deploy.sh`:\n\n```sh\n(.*?)```", manual, re.DOTALL)[1].replace(
        "/srv/etl", str(site.folder / "srv")
    )
    ci = site.laptop(site.out("token", "create", "ci", "--role", "admin", "--plans", "fin_*"))
    (site.folder / "srv/plans").mkdir(parents=True)
    ci.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def push():
        commit = "git init -q; git add -A; git -c user.name=ci -c user.email=ci@localhost commit -qm change; "
        return subprocess.run(["sh", "-c", commit + script], cwd=ci.folder, env=ci.environment, capture_output=True)

    ci.write("plans/fin_close.xml", noting("a")), ci.write("plans/fin_old.xml", job("a"))
    assert push().returncode == 0
    (ci.folder / "plans/fin_old.xml").unlink()
    ci.write("plans/fin_new.xml", job("a", queue="misspelt"))
    assert push().returncode == 1
    assert [each["plan"] for each in ci.json("plans")] == ["fin_close", "fin_old"]
    ci.write("plans/fin_new.xml", job("a"))
    assert push().returncode == 0
    assert [each["plan"] for each in ci.json("plans")] == ["fin_close", "fin_new"]
    assert re.fullmatch("[0-9a-f]{40}", ci.json("versions", "fin_new")[0]["reason"])
    ci.call("run", "fin_close")
    assert (site.folder / "srv/plans/journal").read_text() == "a\n"
