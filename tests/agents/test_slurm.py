import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents.rig import BLOCK, alive, until, write_code
from tests.servers.slurm import NODES
from wloadctl.agents.interface import Ending, Presence, Search
from wloadctl.agents.slurm import SlurmAgent, commands

SUBMIT_AND_STAY = """
import asyncio, pathlib, sys
from wloadctl.agents.interface import Launch
from wloadctl.agents.slurm import SlurmAgent
from unittest.mock import Mock
async def main(jobs, key, work):
    agent = SlurmAgent("cluster", pathlib.Path(jobs), Mock(), None, None, [], None, 1)
    agent.start(Launch(key, "echo ran >> trace", {}, work, work))
    await asyncio.sleep(600)
asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def rig(slurm_rig):
    return slurm_rig


async def reconfigure(rig, partition=None, options=(), shared=None):
    rig.make = lambda jobs, listener: SlurmAgent("cluster", jobs, listener, write_code, partition, options, shared, 1)
    await rig.connect()


def queue(rig, cluster, field="%T"):
    return cluster.run("squeue", "-h", "-t", "all", "-n", commands.job_name(rig.key), "-o", field).split()


def intercept(rig, monkeypatch, name, script):
    """Puts a script before one of Slurm's commands. In it, `$real` is that command."""
    rig.write(name, f'#!/bin/sh\ncd {rig.work}\nreal="{shutil.which(name)}"\n{script}\n', 0o755)
    monkeypatch.setenv("PATH", f"{rig.work}:{os.environ['PATH']}")


def preempt_everything(cluster):
    cluster.run("sbatch", "-p", "urgent", "-N", "2", "--exclusive", "-o", "/dev/null", "--wrap", "true")


async def test_a_pending_job_is_queued_until_it_is_placed(rig, cluster, monkeypatch):
    monkeypatch.setenv("OF_THE_DAEMON", "hunter2 too")
    await reconfigure(rig, options=["--hold", "--comment=from the site"])
    rig.start(f'echo "$SECRET, $OF_THE_DAEMON, $SLURM_JOB_ID" > got; {BLOCK}', env={"SECRET": "hunter2"})
    await until(lambda: any("JobHeldUser" in detail for _, detail in rig.sightings[rig.key]))
    await rig.seen(Presence.QUEUED)
    (number,) = queue(rig, cluster, "%i")
    assert "from the site" in cluster.run("scontrol", "show", "job", number)
    script = cluster.run("scontrol", "write", "batch_script", number, "-")
    assert script.startswith("#!") and "hunter2" not in script
    stored = [path for folder in (cluster.state, rig.jobs) for path in folder.rglob("*") if path.is_file()]
    (private,) = (path for path in stored if b"hunter2" in path.read_bytes())
    assert (private, private.stat().st_mode & 0o777) == (rig.jobs / f"{rig.key}.launch", 0o600)
    cluster.run("scontrol", "release", number)
    await until(rig.trace)
    await rig.seen(Presence.RUNNING)
    assert not private.exists() and (rig.work / "got").read_text() == f"hunter2, hunter2 too, {number}\n"


async def test_stopping_a_pending_job_takes_it_out_of_the_queue(rig, cluster):
    await reconfigure(rig, options=["--hold"])
    rig.start(BLOCK)
    await until(lambda: queue(rig, cluster))
    rig.agent.stop(rig.key, 10)
    assert (await rig.end(), queue(rig, cluster)) == ((Ending.STOPPED, None), ["CANCELLED"])


async def test_a_pending_job_that_someone_else_cancels_is_unstartable(rig, cluster):
    await reconfigure(rig, options=["--hold"])
    rig.start(BLOCK)
    cluster.run("scancel", *await until(lambda: queue(rig, cluster, "%i")))
    assert await rig.end() == (Ending.UNSTARTABLE, None)
    assert b"CANCELLED" in rig.log()


async def test_a_refusal_is_unstartable_and_the_log_gives_its_words(rig):
    await reconfigure(rig, partition="nowhere")
    assert await rig.run("true") == (Ending.UNSTARTABLE, None)
    assert b"invalid partition" in rig.log()


async def test_a_refusal_that_will_pass_waits_and_shows_slurms_words(rig, cluster):
    await reconfigure(rig, partition="gentle")
    cluster.run("scontrol", "update", "PartitionName=gentle", "State=DRAIN")
    try:
        rig.start("true")
        await until(lambda: any("inactive or drain" in detail for _, detail in rig.sightings[rig.key]))
        await rig.seen(Presence.QUEUED)
    finally:
        cluster.run("scontrol", "update", "PartitionName=gentle", "State=UP")
    assert await rig.end() == (Ending.EXITED, 0)


async def test_in_its_grace_time_a_job_is_preempted_only_if_it_had_tasks_to_be_signalled(rig, cluster, monkeypatch):
    await reconfigure(rig, partition="gentle")
    rig.start(BLOCK, key=(spared := f"{rig.folder}/spared"))
    rig.start("srun sh -c \"trap 'exit 0' TERM; echo began >> trace; sleep 99 & wait\"")
    await until(lambda: len(rig.trace()) == 2)
    await rig.disconnect()
    preempt_everything(cluster)
    await until(lambda: queue(rig, cluster) == ["COMPLETED"])
    rig.go()
    await until(lambda: not cluster.run("squeue", "-h"))
    intercept(rig, monkeypatch, "squeue", "true")  # Slurm has forgotten both
    await rig.connect()
    rig.adopt(), rig.agent.adopt(spared, rig.origin)
    assert ((await rig.end())[0], await rig.end(spared)) == (Ending.PREEMPTED, (Ending.EXITED, 0))


async def test_a_job_that_slurm_ends_for_its_time_or_memory_does_not_pass(rig, monkeypatch):
    """Real limits take a minute to pass or need cgroups, so squeue's word for two real jobs is changed."""
    states = "/time$/s/COMPLETED/TIMEOUT/; /memory$/s/COMPLETED/OUT_OF_MEMORY/"
    intercept(rig, monkeypatch, "squeue", f"$real \"$@\" | sed '{states}'")
    results = await rig.run_all(time=("true", {}), memory=("true", {}))
    assert [result.ending for result in results.values()] == [Ending.TIMED_OUT, Ending.OUT_OF_MEMORY]
    assert "TIMEOUT" in results["time"].detail and "memory" in results["memory"].detail


async def test_a_job_on_another_cluster_is_polled_and_stopped_there(rig, monkeypatch):
    """Real clusters need slurmdbd, so here each command reaches the controller only if it is given the option."""
    script = """for word; do shift; [ "$word" = --clusters=test ] && named=1 || set -- "$@" "$word"; done
    [ -z "$named" ] || exec $real "$@\""""
    for name in ("sbatch", "squeue", "scancel"):
        intercept(rig, monkeypatch, name, script)
    await reconfigure(rig, options=["--clusters=test"])
    await rig.begin()
    rig.agent.stop(rig.key, 60)
    assert await rig.end() == (Ending.STOPPED, 143)


async def test_a_signal_for_the_batch_script_reaches_the_command_and_stops_nothing(rig, cluster):
    await rig.begin(f"trap 'echo warned >> trace' USR1; {BLOCK}")
    for name in ("URG", "USR1"):
        cluster.run("scancel", "--batch", f"--signal={name}", *queue(rig, cluster, "%i"))
    await until(lambda: "warned" in rig.trace())
    rig.go()
    assert await rig.end() == (Ending.EXITED, 0)


async def test_the_files_of_a_job_of_1_0_0_give_a_complete_result(rig):
    (rig.jobs / rig.folder).mkdir()
    for suffix, text in {"submission": "submit\n999\n", "claim": "job 999\nexited 2\n", "log": "ORA-1\n"}.items():
        (rig.jobs / f"{rig.key}.{suffix}").write_text(text)
    rig.agent.adopt(rig.key, f"slurm {rig.jobs}", Search(("ORA-",)))
    assert (await rig.end(), rig.results[rig.key].printed) == ((Ending.EXITED, 2), {"ORA-"})


async def test_the_copy_of_a_log_leaves_the_disk_here_its_reserve(rig, mount):
    mount(rig.jobs, "4m")
    await reconfigure(rig, shared=rig.work)
    assert await rig.run("seq 1000000") == (Ending.EXITED, 0)
    assert rig.log().startswith(b"1\n") and rig.log().endswith(b"\n1000000\n") and len(rig.log()) < 2_200_000
    assert b"dropped here, because the disk was nearly full" in rig.log()


async def test_a_node_without_python_is_unstartable(rig, cluster, monkeypatch):
    monkeypatch.setenv("PATH", cluster.environment["PATH"].partition(":")[0])
    assert await rig.run("true") == (Ending.UNSTARTABLE, None)
    assert b"python3: not found" in rig.log()


async def test_a_preempted_job_is_not_requeued_even_if_the_site_asks_for_that(rig, cluster):
    await reconfigure(rig, options=["--requeue"])
    await rig.begin(f"trap 'exit 0' TERM; {BLOCK}")
    preempt_everything(cluster)
    assert (await rig.end())[0] is Ending.PREEMPTED
    assert (queue(rig, cluster), rig.trace()) == (["PREEMPTED"], ["began"])


async def test_preemption_is_recognised_after_slurm_has_forgotten_the_job(rig, cluster, monkeypatch):
    await rig.begin()
    await rig.disconnect()
    preempt_everything(cluster)
    await until(lambda: queue(rig, cluster) == ["PREEMPTED"])
    intercept(rig, monkeypatch, "squeue", "true")
    await rig.connect()
    rig.adopt()
    assert await rig.end() == (Ending.PREEMPTED, 143)


async def test_a_job_that_someone_else_cancels_has_not_succeeded(rig, cluster):
    await rig.begin(f"trap 'exit 0' TERM; {BLOCK}")
    cluster.run("scancel", *queue(rig, cluster, "%i"))
    assert await rig.end() == (Ending.EXITED, 143)


async def test_a_job_on_a_failed_node_is_lost_also_for_the_next_daemon(rig, cluster, monkeypatch):
    await rig.begin()
    (node,) = queue(rig, cluster, "%N")
    cluster.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    try:
        assert await rig.end() == (Ending.LOST, None)
    finally:
        cluster.run("scontrol", "update", f"NodeName={node}", "State=RESUME")
    intercept(rig, monkeypatch, "squeue", "true")
    await rig.connect()
    rig.adopt()
    assert (await rig.end(), rig.trace()) == ((Ending.LOST, None), ["began"])


async def test_a_silent_controller_is_not_the_jobs_death(rig, cluster, monkeypatch):
    settings = Path(cluster.environment["SLURM_CONF"]).read_text()
    rig.write("impatient.conf", re.sub(r"MessageTimeout=\d+", "MessageTimeout=2", settings))
    (pid,) = await rig.begin("echo $$ >> trace; until [ -e go ]; do sleep 0.05; done")
    cluster.stop_controller()
    try:
        monkeypatch.setenv("SLURM_CONF", str(rig.work / "impatient.conf"))
        assert "Unable to contact" in await rig.seen(Presence.UNREACHABLE)
        rig.start("echo ran >> late", key=(late := f"{rig.folder}/late"))
        assert rig.trouble and alive(pid)
    finally:
        monkeypatch.setenv("SLURM_CONF", cluster.environment["SLURM_CONF"])
        cluster.start_controller()
    await rig.seen(Presence.RUNNING)
    rig.go()
    assert (await rig.end(), await rig.end(late), rig.trouble) == ((Ending.EXITED, 0), (Ending.EXITED, 0), None)


async def test_a_crash_during_sbatch_submits_nothing_twice(rig, cluster, monkeypatch):
    intercept(rig, monkeypatch, "sbatch", 'echo >> calls; until [ -e go ]; do sleep 0.05; done; exec $real "$@"')
    with subprocess.Popen([sys.executable, "-c", SUBMIT_AND_STAY, rig.jobs, rig.key, rig.work]) as daemon:
        try:
            await until((rig.work / "calls").exists)
        finally:
            daemon.kill()
    rig.adopt()
    rig.start("echo ran >> trace")
    try:
        await rig.seen(Presence.QUEUED)
    finally:
        rig.go()
    assert await rig.end() == (Ending.EXITED, 0)
    assert (len(queue(rig, cluster)), (rig.work / "calls").read_text(), rig.trace()) == (1, "\n", ["ran"])


@pytest.mark.parametrize("first_call", ['$real "$@" >/dev/null', "true"], ids=["accepted", "not accepted"])
async def test_a_submission_that_timed_out_is_made_exactly_once(rig, cluster, monkeypatch, first_call):
    timeout = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"
    intercept(rig, monkeypatch, "sbatch", f'[ -e called ] && exec $real "$@"; touch called; {first_call}; {timeout}')
    assert await rig.run("echo ran >> trace") == (Ending.EXITED, 0)
    assert (len(queue(rig, cluster)), rig.trace()) == (1, ["ran"])


async def test_an_attempt_that_slurm_places_twice_runs_once(rig, cluster):
    await reconfigure(rig, options=["--array=1-4"])
    assert await rig.run("echo ran >> trace") == (Ending.EXITED, 0)
    await until(lambda: queue(rig, cluster) == ["COMPLETED"] * 4)
    assert rig.trace() == ["ran"]


async def test_jobs_spread_over_the_nodes_and_are_polled_together(rig, monkeypatch):
    intercept(rig, monkeypatch, "squeue", 'echo "$*" >> calls; exec $real "$@"')
    keys = [f"{rig.folder}/{number}" for number in range(8)]
    for key in keys:
        rig.start("echo $SLURMD_NODENAME >> trace; until [ -e go ]; do sleep 0.05; done", key=key)
    await until(lambda: len(rig.trace()) == len(keys))
    rig.go()
    assert {await rig.end(key) for key in keys} == {(Ending.EXITED, 0)}
    assert set(rig.trace()) == set(NODES)
    assert len({call for call in (rig.work / "calls").read_text().splitlines() if "--jobs=" not in call}) == 1


@pytest.mark.parametrize("name", ["100%j shared", "back\\slash%j"])
async def test_a_separate_shared_folder_serves_a_new_leader_and_is_tidied(rig, name):
    await reconfigure(rig, shared=(shared := rig.work / name))
    assert "is not there" in rig.trouble
    shared.mkdir()
    await until(lambda: rig.origin)
    await rig.begin(f"echo early; {BLOCK}; echo late")
    await until(rig.log)
    origin, rig.jobs = rig.origin, rig.jobs.with_name("standby")
    await rig.connect()
    rig.adopt(origin)
    rig.go()
    assert (await rig.end(), rig.log()) == ((Ending.EXITED, 0), b"early\nlate\n")
    rig.agent.forget(rig.key)
    await until(lambda: not list(shared.rglob("*.log")))
