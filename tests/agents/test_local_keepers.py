"""What is enough to ask of keepers on this host: their reuse, other users, a small disk, and jobs of release 1.0.0."""

import os
import pwd
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.agents.rig import BLOCK, alive, parent, until, write_code
from tests.servers import require
from wloadctl.agents.host import pool
from wloadctl.agents.host.origin import Origin
from wloadctl.agents.interface import Ending, Presence, Search
from wloadctl.agents.local import LocalAgent

DRIVER = [sys.executable, str(Path(__file__).with_name("driver.py"))]
# What matters of the wrapper of release 1.0.0: its session, its claim, and a log that the job itself writes.
WRAPPER = """trap : TERM; exec >>"$1.log" 2>&1
echo "start $$ $(cut -d' ' -f22 /proc/$$/stat) $(cat /proc/sys/kernel/random/boot_id)" >>"$1.record"
sh -c "$2"; echo "exited $?" >>"$1.record"
"""


@pytest.fixture
def rig(local_rig):
    return local_rig


@pytest.fixture
def root():
    require(os.getuid() == 0, "needs root")


async def test_a_keeper_is_used_again_unless_it_has_descendants_and_goes_when_idle(rig, monkeypatch):
    for number, rest in enumerate(["", "", "sleep 99 >/dev/null 2>&1 &", ""]):
        await rig.run(f"echo $PPID >> trace; {rest}", key=f"{rig.folder}/{number}")
    *same, other = rig.trace()
    assert len(set(same)) == 1 and other not in same
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0.05)
    await rig.connect()
    (rig.work / "trace").unlink()
    (keeper,) = await rig.begin("echo $PPID >> trace; until [ -e go ]; do sleep 0.05; done")
    nursery = parent(keeper)
    rig.go()
    await until(lambda: not any(map(alive, (other, keeper, nursery))))


async def test_a_launch_that_is_only_foretold_leaves_no_trace_and_hinders_no_other(rig):
    await rig.run("echo $PPID >> trace", key=f"{rig.folder}/first")  # which leaves its keeper idle
    (keeper,) = rig.trace()
    large = {f"V{number}": "x" * 100_000 for number in range(5)}  # more than its link takes at once
    rig.agent.foretell(rig.launch("echo never >> trace", key=f"{rig.folder}/never", env=large))
    assert await rig.run("echo other >> trace", key=f"{rig.folder}/other") == (Ending.EXITED, 0)
    rig.agent.foretell(rig.launch("echo outdated >> trace"))
    assert await rig.run("echo changed >> trace") == (Ending.EXITED, 0)
    launch = rig.launch("echo foretold >> trace", key=f"{rig.folder}/foretold", env=large)
    rig.agent.foretell(launch)
    rig.agent.start(launch)
    await rig.end(launch.key)
    rig.agent.foretell(rig.launch("echo abandoned >> trace", key=f"{rig.folder}/never"))
    await rig.disconnect()
    await until(lambda: not alive(keeper))
    assert rig.trace() == [keeper, "other", "changed", "foretold"]
    assert not list((rig.jobs / rig.folder).glob("never*"))


async def test_a_repeated_start_of_a_finished_attempt_says_when_it_ended(rig):
    await rig.run("echo ran >> trace")
    os.utime(rig.jobs / f"{rig.key}.record", (0, 0))
    await rig.connect()
    await rig.run("echo ran >> trace")
    assert rig.trace() == ["ran"] and rig.results[rig.key].age > 10**9


async def test_a_background_child_goes_on_printing_into_the_log(rig):
    child = "(until [ -e go ]; do sleep 0.05; done; echo later; echo alive >> trace) &"
    assert await rig.run(f"{child} echo ORA-1", search=Search(("ORA-",))) == (Ending.EXITED, 0)
    assert rig.results[rig.key].printed == {"ORA-"}
    await rig.disconnect()
    rig.go()
    await until(lambda: (rig.trace(), rig.log()) == (["alive"], b"ORA-1\nlater\n"))


async def test_the_death_of_the_nursery_or_an_idle_keeper_costs_no_job(rig):
    await rig.begin(f"{BLOCK}; exit 3")
    await rig.run("echo $PPID >> trace", key=f"{rig.folder}/first")
    for pid in (parent(rig.trace()[1]), int(rig.trace()[1])):
        os.kill(pid, 9)
    assert await rig.run("exit 4", key=f"{rig.folder}/second") == (Ending.EXITED, 4)
    rig.go()
    assert await rig.end() == (Ending.EXITED, 3)


async def test_an_attempt_runs_as_the_agents_user_with_its_outputs(rig, root):
    rig.make = lambda jobs, listener: LocalAgent("guest", jobs, listener, write_code, "nobody")
    await rig.connect()
    command = "grep -E '^([UG]id|Groups|CapPrm)' /proc/self/status > /dev/stderr; echo $HOME $WLOADCTL_OUTPUT"
    await rig.run(f'{command}; echo a=1 >> "$WLOADCTL_OUTPUT"', before="id -un", workdir="/", outputs=True)
    user, (*words, home, outputs) = pwd.getpwnam("nobody"), rig.log().decode().split()
    uid, gid = str(user.pw_uid), str(user.pw_gid)
    assert words == ["nobody", "Uid:", *[uid] * 4, "Gid:", *[gid] * 4, "Groups:", gid, "CapPrm:", "0" * 16]
    assert (home, rig.results[rig.key].outputs, os.path.exists(outputs)) == (user.pw_dir, b"a=1\n", False)
    assert await rig.run("true", key=(key := f"{rig.folder}/private")) == (Ending.UNSTARTABLE, None)
    assert "Permission denied" in rig.results[key].detail


async def test_an_unknown_user_is_refused(rig):
    rig.make = lambda jobs, listener: LocalAgent("guest", jobs, listener, write_code, "no-such-user")
    await rig.connect()
    assert await rig.run("echo ran >> trace") == (Ending.UNSTARTABLE, None)
    assert "no user no-such-user" in rig.results[rig.key].detail and not rig.trace()


def test_a_daemon_that_may_not_switch_users_says_so(root):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        told = subprocess.check_output([*DRIVER, folder, "1", "--unprivileged", "--user=nobody"], text=True)
        assert "unstartable None the daemon may not switch to the user nobody" in told


def test_a_stop_reaches_a_process_that_proc_hides(root):
    """A process that may not be dumped, as after it has run a setuid program, is hidden even from its own user."""
    hide = "import ctypes, os, time; ctypes.CDLL(None).prctl(4, 0); "
    hide += "open('pid', 'w').write(str(os.getpid())); time.sleep(99)"
    command = f'(setsid /usr/bin/python3 -c "{hide}" &); until [ -s pid ]; do sleep 0.02; done; ls -d /proc/$(cat pid)'
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        private_proc = ["unshare", "--mount", "sh", "-c", 'mount -t proc -o hidepid=2 proc /proc && exec "$@"', "-"]
        options = ["--unprivileged", f"--command={command} || sleep 99", "--timeout=1.5"]
        told = subprocess.check_output([*private_proc, *DRIVER, folder, "1", *options], text=True)
        assert "timed_out" in told and not alive(Path(folder, "pid").read_text())


async def test_a_flood_leaves_the_disk_its_reserve_and_says_what_was_dropped(rig, mount):
    mount(rig.jobs, "4m")
    flood = "yes 0123456789 | head -c 11000000"
    await rig.run(
        f"{flood}; echo WLOADCTL_JOB_RETMSG=ORA-1; {flood}; echo last", search=Search(("ORA-",), message=True)
    )
    result, disk = rig.results[rig.key], os.statvfs(rig.jobs)
    assert (result.printed, result.message) == ({"ORA-"}, b"ORA-1") and disk.f_bavail > disk.f_blocks * 0.45
    assert rig.log().endswith(b"\nlast\n") and b"dropped here, because the disk was nearly full" in rig.log()


async def test_a_job_is_stopped_even_if_its_record_cannot_be_written(rig, monkeypatch):
    (pid,) = await rig.begin("trap 'exit 0' TERM; echo $$ >> trace; sleep 99 & wait")

    def refuse(*_):
        raise OSError(30, "Read-only file system")

    with monkeypatch.context() as patch:
        patch.setattr("wloadctl.agents.host.supervisor.append_lines", refuse)
        rig.agent.stop(rig.key, 60)
        await until(lambda: not alive(pid))
    assert (await rig.end())[0] is Ending.STOPPED


def begin_as_1_0_0(rig, command):
    (rig.jobs / rig.folder).mkdir()
    env = os.environ | {"RIG": rig.folder}
    words = ["sh", "-c", WRAPPER, "sh", rig.jobs / rig.key, command]
    wrapper = subprocess.Popen(words, cwd=rig.work, env=env, start_new_session=True)
    origin = Origin.parse(rig.origin)
    return wrapper, f"{origin.host} {origin.place} {origin.boot}"


async def test_a_job_of_1_0_0_is_adopted_and_its_log_is_searched_when_it_can_be_read(rig):
    wrapper, origin = begin_as_1_0_0(rig, f"echo TASKCTL_JOB_RETMSG=7 rows; echo ORA-1; {BLOCK}; exit 2")
    await until(rig.trace)
    rig.agent.adopt(rig.key, origin, Search(("ORA-", "absent"), message=True))
    await rig.seen(Presence.RUNNING)
    (log := rig.jobs / f"{rig.key}.log").rename(aside := rig.work / "aside")
    log.symlink_to(rig.work)
    rig.go()
    assert "log cannot be used" in await rig.seen(Presence.UNREACHABLE)
    aside.replace(log)
    result = await rig.result()
    assert (result.exit_code, result.printed, result.message, result.cpu_seconds) == (2, {"ORA-"}, b"7 rows", None)
    log.unlink()
    rig.results.clear()
    rig.agent.adopt(rig.key, origin, Search(("ORA-",)))
    assert ((await rig.end())[0], wrapper.wait()) == (Ending.LOST, 0)


async def test_a_job_of_1_0_0_can_be_stopped(rig):
    wrapper, origin = begin_as_1_0_0(rig, BLOCK)
    await until(rig.trace)
    rig.adopt(origin)
    rig.agent.stop(rig.key, 60)
    assert (await rig.end(), wrapper.wait()) == ((Ending.STOPPED, 143), 0)
