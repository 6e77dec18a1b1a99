"""What a keeper does for a job, asked of each kind of agent."""

import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.agents.rig import BLOCK, alive, parent, until, without_slurm
from tests.servers.processes import family, inherited
from wloadctl.agents.host.environment import GIVEN_DESCRIPTOR_LIMIT
from wloadctl.agents.interface import Ending, PostCommand, Presence, Search

MIB = 1 << 20


def ends(results):
    return {name: (result.ending, result.exit_code) for name, result in results.items()}


async def test_a_text_is_found_however_it_is_printed(rig):
    rig.write("tee.sh", "#!/bin/bash\nexec > >(sleep 0.3; tee own.log) 2>&1\necho ORA-1\n", 0o755)
    (rig.work / "gbk").write_bytes("错误".encode("gbk"))
    search = {"search": Search(("ORA-", "错误", "absent"), ("gbk",))}
    after = PostCommand("echo after", frozenset({0}), forbidden=("ORA-",))
    flood = "yes 0123456789 | head -c 3000008"
    results = await rig.run_all(
        reopened=("echo ORA-1; echo two > /dev/stderr; echo three | tee /dev/stderr", search),
        late=("./tee.sh", {**search, "after": after}),
        gbk=("cat gbk", search),
        utf8=("echo 错误", search),
        dropped=(f"echo first; {flood}; echo ORA-1; {flood}; echo last", {**search, "maxlog": 100_000}),
    )
    assert [result.printed for result in results.values()] == [{"ORA-"}, {"ORA-"}, {"错误"}, {"错误"}, {"ORA-"}]
    assert (rig.log_of("reopened"), rig.log_of("late")) == (b"ORA-1\ntwo\nthree\nthree\n", b"ORA-1\n")
    log = rig.log_of("dropped")
    assert log.startswith(b"first\n") and log.endswith(b"\nlast\n") and 99_000 < len(log) <= 100_000
    assert b"ORA-" not in log and b"dropped here, because of maxlog" in log


async def test_a_message_and_outputs_arrive_whole_or_not_at_all_also_for_the_next_daemon(rig):
    def leaving(size):
        data = f"head -c {size} /dev/zero | tr '\\0' x"
        return (
            f'printf WLOADCTL_JOB_RETMSG=; {data}; echo; {data} >> "$WLOADCTL_OUTPUT"; echo $WLOADCTL_OUTPUT >> trace'
        )

    wanted = {"search": Search(message=True), "outputs": True}
    cases = {"none": "true", "empty": leaving(0), "most": leaving(MIB), "over": leaving(MIB + 1)}
    first = await rig.run_all(**{name: (command, wanted) for name, command in cases.items()})
    await rig.connect()
    for name in cases:
        rig.agent.adopt(f"{rig.folder}/{name}", rig.origin, wanted["search"])
    for results in (first, {name: await rig.result(f"{rig.folder}/{name}") for name in cases}):
        assert [(r.message, r.message_too_large, r.outputs, r.outputs_too_large) for r in results.values()] == [
            (None, False, b"", False),
            (b"", False, b"", False),
            (b"x" * MIB, False, b"x" * MIB, False),
            (None, True, b"", True),
        ]
    assert len(rig.trace()) == 3 and not any(map(os.path.exists, rig.trace()))


async def test_a_timeout_is_enforced_with_no_daemon_and_python_has_printed(rig):
    rig.write(
        "slow.py", "import os, time\nprint('waiting')\nopen('trace', 'w').write(str(os.getpid()))\ntime.sleep(99)"
    )
    (pid,) = await rig.begin("python3 slow.py", timeout=2, env={"PATH": "/usr/bin"})
    await rig.disconnect()
    await until(lambda: not alive(pid))
    await rig.connect()
    rig.adopt()
    assert (await rig.end(), rig.log()) == ((Ending.TIMED_OUT, 143), b"waiting\n")


async def test_memory_and_processor_time_are_those_of_all_its_processes(rig):
    rig.write("hog.py", "import time\ndata = b'x' * (40 << 20)\ntime.sleep(99)")
    rig.write("busy.py", "import time\ndata = b'x' * (40 << 20)\nwhile time.process_time() < 0.2: pass")
    rig.write("forks.py", "import os, time\ndata = b'x' * (40 << 20)\nos.fork(), os.fork()\ntime.sleep(0.6)")
    python, limit = f"{sys.executable} -IS", {"maxmemory": 80 * MIB}
    results = await rig.run_all(
        together=(f"(setsid {python} hog.py &); {python} hog.py", limit),
        shared=(f"{python} forks.py", limit),
        busy=(f"{python} busy.py; true", {}),
        small=("true", {}),
    )
    assert [result.ending for result in results.values()] == [Ending.OUT_OF_MEMORY, *[Ending.EXITED] * 3]
    assert "maxmemory is 80 MiB" in results["together"].detail and results["together"].peak_memory > 80 * MIB
    assert results["busy"].cpu_seconds >= 0.2 > results["small"].cpu_seconds
    assert 60 * MIB > results["busy"].peak_memory > 40 * MIB > results["small"].peak_memory


@without_slurm
async def test_a_jobs_own_process_group_is_its_own_affair(rig):
    rig.write("tidy.sh", "#!/bin/bash\ntrap exit TERM; trap 'kill 0' EXIT\nsleep 99 &\n", 0o755)
    results = await rig.run_all(
        killed=("kill -9 0", {}),
        plain=("./tidy.sh", {}),
        variable=('./tidy.sh "${A}" 2>&1', {"env": {"A": "a"}}),
        session=("setsid sh -c 'sleep 0.1; exit 5'", {}),
    )
    assert list(ends(results).values()) == [(Ending.EXITED, code) for code in (137, 0, 0, 5)]


async def test_a_script_that_keeps_respawning_does_not_survive_its_stop(rig):
    rig.write("again.sh", "#!/bin/sh\ntrap '' TERM; echo >> trace; [ -e go ] || setsid ./again.sh &\n", 0o755)
    try:
        await rig.begin("./again.sh; sleep 99")
        rig.agent.stop(rig.key, 0.1)
        assert (await rig.end())[0] is Ending.STOPPED
        assert not family(lambda pid: inherited(pid, f"RIG={rig.folder}"))
    finally:
        rig.go()


@without_slurm
async def test_crlf_fails_a_shell_script_by_name_and_a_run_bit_breaks_nothing(rig):
    crlf = "#!/bin/bash\r\nset -e\r\nfalse\r\necho went on >> trace\r\n"
    rig.write("plain.sh", crlf), rig.write("runnable.sh", crlf, 0o755)
    rig.write("crlf.py", "#!/usr/bin/python3\r\nexit(3)\r\n", 0o755)
    rig.write("data.sh", "#!/bin/sh\ncat <<END\na\r\nEND\nexit 4\n", 0o755)
    refused = {"plain": "./plain.sh", "runnable": "./runnable.sh", "argument": "bash -e plain.sh"}
    working = {"python": "./crlf.py", "bare": "data.sh", "compound": "data.sh && true"}
    results = await rig.run_all(**{name: (command, {}) for name, command in (refused | working).items()})
    assert all(results[name].ending is Ending.UNSTARTABLE and "CRLF" in results[name].detail for name in refused)
    assert ([results[name].exit_code for name in working], rig.trace()) == ([3, 4, 4], [])


@without_slurm
async def test_the_shell_and_the_envfile_serve_all_three_commands(rig):
    rig.write("it's.env", "REGION='north east'\n"), rig.write("exits.env", "exit 0\n")
    command = "[[ -n $BASH ]] && printenv REGION"
    around = {"before": command, "after": PostCommand(command, frozenset({0}))}
    results = await rig.run_all(
        all=(command, {"shell": "bash", "envfile": "it's.env", **around}),
        options=("false | true", {"shell": "bash -o pipefail"}),
        exits=("true", {"envfile": "exits.env"}),
        no_file=("true", {"envfile": "absent.env"}),
        no_shell=("true", {"shell": "absent"}),
    )
    assert list(ends(results).values()) == [*((Ending.EXITED, n) for n in (0, 1, 1)), *[(Ending.UNSTARTABLE, None)] * 2]
    assert rig.log_of("all") == b"north east\n" * 3 and b"exits.env failed" in rig.log_of("exits")
    assert "absent.env" in results["no_file"].detail and "absent" in results["no_shell"].detail


async def test_a_job_gets_the_environment_and_limits_as_they_were_given(rig, request, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("LC_", "LANG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("BASH_FUNC_module%%", "() { echo loaded $2; }")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    expected = GIVEN_DESCRIPTOR_LIMIT
    if "ssh_rig" in request.fixturenames:
        login = request.getfixturevalue("host").home / ".bashrc"
        login.write_text(f"module() {{ echo loaded $2; }}; export -f module; ulimit -Sn {(expected := 500)}")
        request.addfinalizer(login.unlink)
    resource.setrlimit(resource.RLIMIT_NOFILE, (GIVEN_DESCRIPTOR_LIMIT - 1, limits[1]))  # as a daemon changes its own
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
    await rig.connect()
    await rig.run("cd . && bash -c 'module load gcc'; echo \"[$LC_CTYPE]\"; ulimit -n")
    assert rig.log().decode().splitlines() == ["loaded gcc", "[]", str(expected)]


async def test_a_shutdown_makes_a_job_lost_though_it_exits_0(rig):
    (pid,) = await rig.begin("trap 'exit 0' TERM; echo $$ >> trace; sleep 99 & wait")
    keeper = parent(pid)
    assert Path(f"/proc/{keeper}/comm").read_text() == "wloadctl-keeper\n"
    for each in (keeper, int(pid)):
        os.kill(each, signal.SIGTERM)
    await until(lambda: not alive(pid))
    assert not rig.results  # `sleep` lives
    for each in family(lambda pid: inherited(pid, f"RIG={rig.folder}")):
        os.kill(each, signal.SIGTERM)
    assert await rig.end() == (Ending.LOST, None)
    assert "shuts down" in rig.results[rig.key].detail


@pytest.mark.parametrize("deleted", ["the run's folder", "everything"])
async def test_a_job_whose_files_were_deleted_is_lost_once_it_is_gone_and_never_unstarted(rig, deleted):
    (record,) = await rig.begin("echo $WLOADCTL_RECORD >> trace; until [ -e go ]; do sleep 0.05; done")
    origin = rig.origin
    await rig.disconnect()
    shutil.rmtree(Path(record).parents[deleted == "everything"])
    await rig.connect()
    rig.adopt(origin)
    await rig.seen(Presence.RUNNING)
    rig.start(BLOCK)
    rig.go()
    assert (await rig.end(), rig.trace()) == ((Ending.LOST, None), [record])


async def test_a_finished_job_whose_files_were_deleted_is_lost(rig):
    await rig.run("echo $WLOADCTL_RECORD >> trace")
    shutil.rmtree(Path(rig.trace()[0]).parent)
    await rig.connect()
    rig.adopt()
    assert await rig.end() == (Ending.LOST, None)
