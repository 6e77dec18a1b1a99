import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.agents.rig import BLOCK, alive, until
from tests.servers import require
from wloadctl.agents.host.origin import Origin
from wloadctl.agents.host.processes import living
from wloadctl.agents.interface import Ending, Presence

DRIVER = [sys.executable, str(Path(__file__).with_name("driver.py"))]


@pytest.fixture
def rig(local_rig):
    return local_rig


@pytest.fixture
def small_disk(rig, mount):
    return mount(rig.jobs, "256k")


def fill(disk):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(1 << 20))


@contextmanager
def descriptor_limit(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, limits[1]), limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def write_record(rig, text):
    (rig.jobs / rig.folder).mkdir(parents=True)
    (rig.jobs / f"{rig.key}.record").write_text(text)


def children():
    """Zombies too."""
    pids = set()
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(path.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                pids.add(path.parent.name)
    return pids


async def test_a_job_gets_the_given_environment_and_the_plans_folder(rig):
    (rig.work / "sub").mkdir()
    base = {"PATH": os.environ["PATH"], "HOME": "/nowhere", "A": "base", "B": "base"}
    await rig.run('echo "$A $B $HOME $PYTEST_CURRENT_TEST$(pwd)"', env={"B": "own"}, base_env=base, workdir="sub")
    assert rig.log().decode() == f"base own /nowhere {rig.work}/sub\n"


async def test_a_job_inherits_no_descriptor_and_no_ignored_or_blocked_signal(rig):
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
    try:
        await rig.connect()
        await rig.run("ls /proc/$$/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status")
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGUSR2})
        signal.signal(signal.SIGHUP, handler)
        os.close(reading), os.close(writing)
    *descriptors, _, blocked, _, ignored = rig.log().decode().split()
    assert descriptors == ["0", "1", "2"]
    assert (int(blocked, 16) | int(ignored, 16)) & 0x7FFFFFFF == 0  # the C library keeps the next two for itself


async def test_an_ordinary_start_is_silent(rig):
    assert await rig.run("/bin/echo a  b=c") == (Ending.EXITED, 0)
    assert (rig.log(), rig.sightings) == (b"a b=c\n", {})


@pytest.mark.parametrize(
    "record, end",
    [
        ("start 7 7 old\nexited 3\n", (Ending.EXITED, 3)),
        ("start 7 7 old\nstart 8 8 old\nexited 0\nstop 10.0\n", (Ending.EXITED, 0)),
        ("start 7 7 old\nagain\nstart 8 8 old\nafter_failed 4\nexited 1\n", (Ending.AFTER_FAILED, 4)),
        ("start 7 7 old\nstop 10.0\nexited 143\n", (Ending.STOPPED, 143)),
        ("start 7 7 old keeper\nstop 1.0 timed_out\nstop 0.0\n", (Ending.TIMED_OUT, None)),
        ("missing\nstart 7 7 old keeper\n", (Ending.LOST, None)),
        ("start 7 7 old\n", (Ending.LOST, None)),
        ("start 7 7 old\nexited 1", (Ending.LOST, None)),
        ("\0\0\0\0", (Ending.LOST, None)),
    ],
)
async def test_records_of_this_format_keep_their_meaning(rig, record, end):
    write_record(rig, record)
    assert await rig.run("echo ran >> trace") == end
    assert rig.trace() == []


async def test_no_claim_after_a_reboot_is_lost_and_stays_so(rig):
    rig.adopt(str(Origin.parse(rig.origin)._replace(boot="earlier")))
    assert await rig.end() == (Ending.LOST, None)
    await rig.connect()
    assert await rig.run("true") == (Ending.LOST, None)


async def test_a_standby_on_the_same_host_does_not_take_a_missing_claim_for_proof(rig):
    await rig.begin()
    origin, rig.jobs = rig.origin, rig.jobs.with_name("standby")
    await rig.connect()
    rig.adopt(origin)
    assert "another jobs folder" in await rig.seen(Presence.UNREACHABLE)


async def test_a_stranger_with_the_keepers_pid_is_left_alone(rig):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        started = living(stranger.pid).identity.started
        write_record(rig, f"start {stranger.pid} {started - 1} {Origin.parse(rig.origin).boot}\n")
        rig.adopt()
        rig.agent.stop(rig.key, 0)
        assert await rig.end() == (Ending.LOST, None)
        assert stranger.poll() is None


async def test_a_stop_spares_other_jobs_and_a_reader_of_the_log(rig):
    await rig.begin()
    rig.start(BLOCK, key=f"{rig.folder}/other")
    await until((path := rig.jobs / f"{rig.key}.log").exists)  # which is made while the command starts
    with path.open() as log:
        reader = subprocess.Popen(["tail", "-f"], stdin=log, stdout=subprocess.DEVNULL)
    try:
        rig.agent.stop(rig.key, 0)
        assert (await rig.end())[0] is Ending.STOPPED
        assert reader.poll() is None
    finally:
        reader.kill(), reader.wait()
    rig.go()
    assert await rig.end(f"{rig.folder}/other") == (Ending.EXITED, 0)


async def test_a_stop_at_any_moment_of_the_start_needs_no_sigkill(rig):
    for number in range(10):
        key = f"{rig.folder}/{number}"
        await rig.run("true", key=f"{key}.warm")  # so that a keeper is ready
        rig.start("/bin/sleep 600", key=key)
        sum(range(number * 9000))
        rig.agent.stop(key, 5)
        assert await rig.end(key) in {(Ending.STOPPED, None), (Ending.STOPPED, 143)}


async def test_a_job_whose_folder_was_deleted_is_not_run_again(rig):
    await rig.begin()
    while os.path.exists(rig.jobs):  # its keeper may still be making a file there
        shutil.rmtree(rig.jobs, ignore_errors=True)
    rig.go()
    assert await rig.end() == (Ending.LOST, None)
    assert rig.trace() == ["began"]


async def test_a_full_disk_keeps_neither_a_result_nor_a_stop_out(rig, small_disk):
    await rig.begin(f"{BLOCK}; exit 6")
    rig.start("echo began >> trace; sleep 600", key=(other := f"{rig.folder}/other"))
    await until(lambda: len(rig.trace()) == 2)
    fill(small_disk)
    rig.go()
    rig.agent.stop(other, 1)
    assert (await rig.end(), await rig.end(other)) == ((Ending.EXITED, 6), (Ending.STOPPED, 143))


async def test_a_start_waits_for_room_on_the_disk(rig, small_disk):
    fill(small_disk)
    rig.start("echo ran >> trace")
    assert "No space" in await rig.seen(Presence.QUEUED)
    assert rig.trace() == []
    (small_disk / "filler").unlink()
    assert (await rig.end(), rig.trace()) == ((Ending.EXITED, 0), ["ran"])


async def test_a_start_waits_for_a_descriptor(rig):
    with descriptor_limit(3):
        rig.start("echo ran >> trace")
    assert (await rig.end(), rig.trace()) == ((Ending.EXITED, 0), ["ran"])


@pytest.mark.parametrize("room", range(4), ids=["nursery", "keeper", "process group", "command"])
def test_a_start_waits_for_room_in_the_process_table(room):
    require(os.getuid() == 0, "needs root, to run as a user who has no other process")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        told = subprocess.check_output(
            [*DRIVER, folder, "1", "--unprivileged", f"--room={room}"], text=True
        ).splitlines()
        assert "queued" in told and told[-1] == "exited 0"
        assert Path(folder, "trace").read_text() == "run/0\n"


async def test_jobs_are_watched_without_pidfd(rig, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    assert await rig.run("exit 2", key=f"{rig.folder}/own") == (Ending.EXITED, 2)
    await rig.begin()
    await rig.connect()
    rig.adopt()
    rig.go()
    assert await rig.end() == (Ending.EXITED, 0)


async def test_a_job_that_was_given_up_runs_on(rig):
    (pid,) = await rig.begin("echo $$ >> trace; until [ -e go ]; do sleep 0.05; done")
    rig.agent.forget(rig.key)
    await rig.run("true", key=f"{rig.folder}/other")
    assert alive(pid)
    rig.go()
    await until(lambda: not alive(pid))
    assert rig.key not in rig.results


async def test_hundreds_of_jobs_run_and_stop_at_once_and_nothing_leaks(rig):
    descriptors, processes = len(os.listdir("/proc/self/fd")), children()
    keys = [f"{rig.folder}/{number}" for number in range(400)]
    with descriptor_limit(4096):
        for key in keys:
            rig.start("echo >> trace; exec sleep 600", key=key)
        await until(lambda: len(rig.trace()) == len(keys))
        for key in keys:
            rig.agent.stop(key, 60)
        assert {await rig.end(key) for key in keys} == {(Ending.STOPPED, 143)}
    await rig.connect()
    await until(lambda: children() <= processes and len(os.listdir("/proc/self/fd")) <= descriptors)


def test_killing_the_daemon_at_any_moment_neither_doubles_nor_loses_a_job(tmp_path):
    command, chance = [*DRIVER, tmp_path, "150"], random.Random(1)
    for _ in range(12):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
            starts = (line for line in daemon.stdout if line == "unstarted\n")
            for _ in range(chance.randrange(1, 12)):
                next(starts, None)
            daemon.kill()
    told = subprocess.check_output(command, text=True).splitlines()
    assert told.count("exited 0") == 150
    assert sorted((tmp_path / "trace").read_text().split()) == sorted(f"run/{number}" for number in range(150))
