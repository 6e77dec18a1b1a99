"""A daemon that is killed doubles, drops and forgets nothing."""

import os
import signal
import subprocess
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from time import time

import pytest

from tests.daemon.rig import begun, is_alive, node, reach, results_on_disk, signal_once_at, table
from tests.installation import eventually, gated, noting, outcomes, states
from tests.markup import job, parallel, plan, serial

HANDED_OVER = "wloadctl.agents.host.supervisor:Supervisor._tell"


def keepers(wl):
    owners = {int(path.read_text().split()[1]) for path in wl.home.glob("jobs/*/*.record")}
    return owners & set(wl.processes())


def test_jobs_are_adopted_with_their_true_exit_codes_whether_or_not_they_ended_meanwhile(live):
    run = live.launch(parallel("root", gated("ended", "exit 7"), gated("going", "exit 9")))
    begun(live, "ended", "going")
    live.crash()
    live.open("ended")
    eventually(lambda: results_on_disk(live))
    reach(live.start(), run, ended="failed", going="running")
    live.open("going")
    assert [[each["exit_code"] for each in job["attempts"]] for job in live.wait(run)["nodes"][1:]] == [[7], [9]]
    assert sorted(live.journal) == ["ended", "going"]


@pytest.mark.parametrize(
    "moment",
    ["wloadctl.agents.local:LocalAgent.start", HANDED_OVER, "wloadctl.agents.local:LocalAgent.forget"],
    ids=["between commit and spawn", "just after the spawn", "just after storing the end"],
)
def test_a_job_runs_exactly_once_wherever_the_daemon_dies(wl, moment):
    signal_once_at(wl, moment, signal.SIGKILL)
    wl.start().load(serial("root", noting("a"), noting("b")))
    wl.call("trigger", "plan", code=None)
    assert wl.daemon.wait() == -signal.SIGKILL
    result = wl.start().wait(1)
    assert (result["state"], outcomes(result, "a"), wl.journal) == ("succeeded", ["success"], ["a", "b"])


def test_a_dead_job_becomes_lost_even_if_the_daemon_dies_while_finding_that_out(live):
    run = live.launch(parallel("root", gated("unsafe", maxnum=2), gated("safe", maxnum=2, errdelay=0, idempotent="Y")))
    begun(live, "unsafe", "safe")
    live.crash()
    for pid in [*keepers(live), *live.processes()]:  # the keepers go first, so that nothing leaves a result
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    live.open("safe")
    signal_once_at(live, "wloadctl.engine.commands:AttemptEnded.act_on", signal.SIGKILL)
    assert live.spawn("daemon", "run").wait() == -signal.SIGKILL
    result = live.start().wait(run)
    assert (outcomes(result, "unsafe"), outcomes(result, "safe")) == (["lost"], ["lost", "success"])


def test_a_timeout_is_enforced_while_the_daemon_is_down(wl):
    signal_once_at(wl, HANDED_OVER, signal.SIGKILL)
    wl.start().load(gated("slow", timeout=1))
    wl.call("trigger", "plan", code=None)
    wl.daemon.wait()
    begun(wl, "slow")
    eventually(lambda: not wl.processes(), "the job and its keeper are gone")
    assert wl.states(1) == {"slow": "running"}
    assert outcomes(wl.start().wait(1), "slow") == ["timeout"]


def test_holds_pauses_attempt_counts_and_retry_times_survive(live):
    tree = parallel("root", job("flaky", "false", maxnum=3, errdelay="1h"), serial("s", gated("a"), noting("b")))
    run = live.launch(tree)
    reach(live, run, flaky="retrying", a="running")
    live.call("hold", run, "b")
    live.call("pause", run)
    before = live.json("status", run)
    live.crash()
    assert live.start().json("status", run) == before
    live.open("a")
    live.call("resume", run, "--detach")
    reach(live, run, a="succeeded", b="held", flaky="retrying")
    assert node(live, run, "flaky") == before["nodes"][1]


def test_a_job_is_stopping_until_every_descendant_is_gone_also_across_a_crash(live):
    stubborn = """setsid sh -c 'trap "" TERM; echo $$ > pid; until [ -e let-go ]; do sleep 0.02; done' & wait"""
    run = live.launch(job("a", stubborn, killgrace="1h"))
    pid = int(eventually(lambda: (live.folder / "pid").exists() and (live.folder / "pid").read_text()))
    live.call("kill", run, "a")
    live.crash()
    assert (live.start().states(run), is_alive(pid)) == ({"a": "stopping"}, True)
    live.write("let-go", "")
    assert (outcomes(live.wait(run), "a"), is_alive(pid)) == (["killed"], False)


def test_slots_in_use_equal_live_jobs_after_kills_cancels_and_crashes(wl):
    wl.configure(table("queue.default", slots=3))
    tree = plan("plan", parallel("root", *(gated(name, ostr=name) for name in "abcd")), maxruns=2)
    first, second = wl.start().launch(tree), int(wl.out("trigger", "plan"))

    def holders():
        (queue,) = wl.json("queues")["queues"]
        assert queue["used"] == len(queue["holders"])
        return sorted((each["run"], each["job"]) for each in queue["holders"])

    wl.call("kill", first, "a")
    wl.crash()
    reach(wl.start(), first, a="failed", d="running")
    assert holders() == [(first, "b"), (first, "c"), (first, "d")]
    wl.call("cancel", first)
    wl.crash()
    assert wl.start().wait(first)["state"] == "cancelled"
    assert [run for run, _ in holders()] == [second] * 3
    for name in "abcd":
        wl.open(name)
    assert set(states(wl.wait(second)).values()) == {"succeeded"}
    assert (holders(), wl.json("queues")["locks"]) == ([], [])


@pytest.mark.parametrize("how", ["downtime", "stall"])
def test_every_due_time_has_its_record(live, how):
    live.load(plan("plan", noting("a"), schedule="* s 1", catchup="all"))
    begun(live, "a")
    live.crash() if how == "downtime" else live.daemon.send_signal(signal.SIGSTOP)
    back = time() + 3
    eventually(lambda: time() > back)
    live.start() if how == "downtime" else live.daemon.send_signal(signal.SIGCONT)

    def caught_up():
        fires = [fire for fire in live.json("fires", "plan") if fire["result"] == "started"]
        return datetime.fromisoformat(fires[-1]["due_at"]).timestamp() > back and fires

    fires = eventually(caught_up)
    dues = [datetime.fromisoformat(fire["due_at"]).timestamp() for fire in fires]
    assert {later - earlier for earlier, later in pairwise(dues)} == {1}
    assert [fire["run"] for fire in fires] == list(range(1, len(fires) + 1))


def test_a_second_daemon_refuses_even_if_the_lock_file_was_deleted(live):
    assert f"process {live.daemon.pid}" in live.call("daemon", "run", code=3).stderr
    (live.home / "daemon.lock").unlink()
    assert f"process {live.daemon.pid}" in live.call("daemon", "start", code=3).stderr


def test_what_a_dead_daemon_left_blocks_nothing_and_no_stranger_is_signalled(live):
    live.crash()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        (live.home / "daemon.lock").write_text(f"{stranger.pid}\n")
        live.call("daemon", "stop", code=3)
        live.call("daemon", "start")
        live.call("daemon", "stop")
        assert stranger.poll() is None
