"""Jobs on other hosts and on Slurm, through the daemon."""

import shlex
import shutil
from collections import Counter
from contextlib import nullcontext

import pytest

from tests.daemon.rig import begun, node, put_secret, reach, ssh_agent, table
from tests.installation import eventually, gated, noting, outcomes
from tests.markup import job, parallel, serial, tag
from tests.servers.slurm import slurm
from tests.servers.sshd import sshd


@pytest.fixture(scope="module")
def hosts():
    with sshd() as one, sshd() as two:
        yield one, two


def agents(wl):
    return {agent["name"]: (agent["state"], agent["running"]) for agent in wl.json("agents")}


def test_a_pool_shares_jobs_among_the_members_that_answer_within_their_slots(wl, hosts):
    members = "".join(ssh_agent(name, host, slots=2) for name, host in zip(("one", "two"), hosts, strict=True))
    dead = table("agent.dead", kind="ssh", host=hosts[0].host, options=[*hosts[0].options, "-l", "no-such-user"])
    wl.configure(members + dead + table("agent.pool", kind="pool", members=["dead", "one", "two"]))
    run = wl.start().launch(parallel("root", *map(gated, "abcde"), agentid="pool", workdir=wl.folder))
    begun(wl, *"abcd")
    assert agents(wl) == {
        "local": ("up", 0),
        "one": ("up", 2),
        "two": ("up", 2),
        "dead": ("down", 0),
        "pool": ("up", 4),
    }
    assert "waiting for agent" in node(wl, run, "e")["reason"] and "dead does not answer" in wl.out("doctor", code=1)
    for name in "abcde":
        wl.open(name)
    placed = Counter(attempt["agent"] for each in wl.wait(run)["nodes"] for attempt in each["attempts"])
    assert sorted(placed.values()) == [2, 3] and placed.keys() == {"one", "two"}


def test_hostuser_needs_no_declaration_and_no_daemon(wl, hosts):
    command = shlex.join([shutil.which("ssh"), *hosts[0].options])
    wl.write("bin/ssh", f'#!/bin/sh\nexec {command} "$@"\n').chmod(0o755)
    wl.environment["PATH"] = f"{wl.folder}/bin:{wl.environment['PATH']}"
    (attempt,) = wl.run(job("a", "pwd", hostuser=hosts[0].host), code=0)["nodes"][0]["attempts"]
    assert (attempt["agent"], wl.out("logs", 1, "a")) == (f"ssh:{hosts[0].host}", str(hosts[0].home))


def test_a_filewatch_gets_its_one_look_even_if_the_link_is_not_open_yet(wl, hosts):
    wl.configure(ssh_agent("far", hosts[0]))
    (hosts[0].home / "there.csv").touch()
    assert wl.run(tag("filewatch", "a", progname="there.*", agentid="far", timeout=0.01))["state"] == "succeeded"


def test_filewatch_secrets_outcome_texts_and_timeouts_work_over_ssh(wl, hosts):
    host = hosts[1]
    wl.configure(ssh_agent("far", host))
    put_secret(wl, "DB", "hunter2")
    tree = serial(
        "root",
        tag("filewatch", "arrival", progname="feed.*"),
        job("use", """echo "got $(secret('DB'))" | tee used""", warnningv="[got]"),
        job("slow", "sleep 1000", timeout=0.2),
        agentid="far",
    )
    run = wl.start().launch(tree)
    wl.write("feed.csv", "")
    reach(wl, run, arrival="waiting")
    (host.home / "feed.csv").touch()
    result = wl.wait(run)
    assert [outcomes(result, name) for name in ("arrival", "use", "slow")] == [["success"], ["warning"], ["timeout"]]
    assert (wl.out("logs", run, "use"), (host.home / "used").read_text()) == ("got ***", "got hunter2\n")
    eventually(lambda: not list(host.records.glob("*/*.log")), "the host's copies of the logs are gone")
    assert not [path for path in host.records.glob("*/*") if b"hunter2" in path.read_bytes()]


def test_a_cut_link_raises_an_alert_and_its_jobs_start_nowhere_else_unless_they_are_given_up(wl, hook):
    with sshd(isolated=True) as host:
        wl.configure(ssh_agent("far", host) + table("notify.ops", url=hook.url))
        there = {"agentid": "far", "workdir": wl.folder, "maxnum": 3, "idempotent": "Y"}
        kept, dropped = gated("kept", "echo whole", ostr="ledger", **there), gated("dropped", **there)
        run = wl.start().launch(
            parallel("root", kept, dropped, serial("s", gated("here"), noting("rival", ostr="ledger")))
        )
        begun(wl, "kept", "dropped")
        host.cut()
        wl.open("kept")
        wl.open("here")
        eventually(lambda: hook.having("agent far does not answer"))
        reach(wl, run, kept="unreachable", dropped="unreachable", rival="waiting")
        assert agents(wl)["far"] == ("down", 2) and "--force" in wl.out("why", run, "dropped")
        holders = wl.json("queues")["queues"][0]["holders"]
        assert sorted(each["job"] for each in holders) == ["dropped", "kept"]
        wl.call("kill", run, "dropped", "--force")
        assert (wl.states(run)["dropped"], agents(wl)["far"]) == ("failed", ("down", 1))
        host.mend()
        result = wl.wait(run)
        assert (outcomes(result, "kept"), wl.out("logs", run, "kept")) == (["success"], "whole")
        assert sorted(wl.journal) == ["dropped", "here", "kept", "rival"]
        eventually(lambda: any("stopped" in path.read_text() for path in host.records.glob("*/*.record")))
        eventually(lambda: hook.having("agent far answers again"))


@pytest.mark.parametrize("kind", ["ssh", "slurm"])
def test_a_secret_from_a_command_reaches_another_host_at_the_try_after_its_failure(wl, hosts, kind):
    with slurm() if kind == "slurm" else nullcontext() as cluster:
        wl.environment |= cluster.environment if cluster else {}
        agent = table("agent.far", kind="slurm", partition=cluster.partition) if cluster else ssh_agent("far", hosts[0])
        wl.configure(agent + table("secret.DB", command="mkdir tried || echo hunter$((1 + 1))"))
        use = job(
            "use", "echo $(secret('DB')) | tee -a journal", maxnum=2, errdelay=0, agentid="far", workdir=wl.folder
        )
        result = wl.start().wait(wl.launch(use))
        assert (outcomes(result, "use"), wl.journal) == (["error", "success"], ["hunter2"])
        assert wl.out("logs", 1, "use") == "***"
        assert not [path for path in wl.home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_exit_codes_logs_kills_and_adoption_work_on_slurm(wl):
    with slurm() as cluster:
        wl.environment |= cluster.environment
        wl.configure(table("agent.cluster", kind="slurm", partition=cluster.partition))
        jobs = gated("a", 'echo "on $SLURM_JOB_PARTITION"; exit 7'), gated("b"), job("c", "sleep 1000", timeout=0.5)
        run = wl.start().launch(parallel("root", *jobs, agentid="cluster", workdir=wl.folder))
        begun(wl, "a", "b")
        wl.crash()
        wl.start().call("kill", run, "b")
        wl.open("a")
        result = wl.wait(run)
        assert [outcomes(result, name) for name in "abc"] == [["error"], ["killed"], ["timeout"]]
        assert (node(wl, run, "a")["attempts"][0]["exit_code"], wl.out("logs", run, "a")) == (7, "on batch")
        assert (agents(wl)["cluster"], sorted(wl.journal)) == (("up", 0), ["a", "b"])


def test_the_token_of_a_secrets_command_does_not_reach_a_job_on_slurm(wl):
    with slurm() as cluster:
        wl.environment |= cluster.environment | {"VAULT_TOKEN": "opens-all", "OTHER": "kept"}
        agent = table("agent.cluster", kind="slurm", partition=cluster.partition)
        wl.configure(agent + table("secret.DB", command="echo value"))
        wl.run(job("a", 'echo "${VAULT_TOKEN:-none} $OTHER"', agentid="cluster"), code=0)
        assert wl.out("logs", 1, "a") == "none kept"
