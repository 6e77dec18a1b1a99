import ast
import os
import random
import signal
import time
import tracemalloc
from importlib.resources import files

import pytest

from tests.agents.rig import BLOCK, alive, parent, until, write_code
from tests.servers.sshd import sshd
from wloadctl.agents import link, ssh
from wloadctl.agents.interface import Ending, Glob, Presence
from wloadctl.agents.ssh import SshAgent


@pytest.fixture
def host(request):
    """One for each test, because these tests do things to it."""
    with sshd(isolated=getattr(request, "param", False)) as server:
        yield server


@pytest.fixture
def rig(ssh_rig, monkeypatch):
    monkeypatch.setattr(ssh, "_REFETCH_PAUSE", 0.1)
    return ssh_rig


async def test_a_job_runs_in_the_login_folder_with_the_hosts_environment(rig, host):
    await rig.run('echo "$(pwd) $A"', workdir="", base_env={"A": "the daemon's"})
    assert rig.log().decode() == f"{host.home} \n"
    (host.home / "ready").touch()
    assert all(await rig.agent.list_files([Glob("read?", str(rig.work)), Glob("~/ready", "/", "/tmp")]))


async def test_a_chatty_login_does_no_harm(rig, host):
    chatter = "echo '{\"kind\": 1}'; head -c 3000000 /dev/zero; echo warning >&2; read -t 0.1 x; printf 'no newline'"
    (host.home / ".bashrc").write_text(chatter)
    await rig.connect()
    assert (await rig.run("echo hello"), rig.log()) == ((Ending.EXITED, 0), b"hello\n")


async def test_an_unknown_host_key_is_refused(rig, host):
    host.known_hosts.write_text("")
    await rig.connect()
    assert "Host key verification failed" in rig.trouble
    assert host.known_hosts.read_text() == ""


async def test_a_host_without_python_says_so(rig, host):
    (host.home / ".bashrc").write_text("PATH=/nowhere")
    await rig.connect()
    assert "python3: not found" in rig.trouble


async def test_a_host_name_is_never_taken_for_an_option(rig, host):
    rig.make = lambda jobs, listener: SshAgent(
        "far", jobs, listener, write_code, "-V", [*host.options, "-oProxyCommand=false"]
    )
    await rig.connect()
    assert "OpenSSH" not in rig.trouble


@pytest.mark.parametrize("host", [True], indirect=True, ids=["isolated"])
async def test_a_cut_link_makes_a_job_unreachable_and_its_result_arrives_later(rig, host):
    host.options += ["-oServerAliveInterval=1", "-oServerAliveCountMax=3"]
    await rig.connect()
    await rig.begin(f"echo early; {BLOCK}; seq 100000; echo ended >> trace; exit 4")
    await until(rig.log)
    host.cut()
    rig.start("echo ran >> unsent", key=(unsent := f"{rig.folder}/unsent"))
    rig.go()
    await rig.seen(Presence.UNREACHABLE)
    assert rig.trouble and not rig.results and rig.trace() == ["began", "ended"]
    assert await rig.agent.list_files([Glob("*", "/", "/")]) is None
    host.mend()
    assert (await rig.end(), await rig.end(unsent)) == ((Ending.EXITED, 4), (Ending.EXITED, 0))
    assert rig.log().split() == [b"early", *(b"%d" % number for number in range(1, 100001))]
    assert (rig.trouble, rig.trace(), (rig.work / "unsent").read_text()) == (None, ["began", "ended"], "ran\n")


async def test_a_stuck_server_is_replaced(rig, monkeypatch):
    monkeypatch.setattr(link, "_PING_PAUSE", 0.3)
    with monkeypatch.context() as patient:
        # Or a server that was only slow could be gone, and the nursery's parent a stranger.
        patient.setattr(link, "_UNANSWERED_PINGS", 1000)
        await rig.connect()
        (keeper,) = await rig.begin("echo $PPID >> trace; until [ -e go ]; do sleep 0.05; done")
        os.kill(parent(parent(keeper)), signal.SIGSTOP)
    assert await rig.seen(Presence.UNREACHABLE) == "the host does not answer"
    await rig.seen(Presence.RUNNING)


async def test_what_was_asked_while_the_host_was_away_is_done_on_its_return(rig, host):
    (pid,) = await rig.begin("echo $$ >> trace; exec sleep 600")
    host.stop()
    await rig.seen(Presence.UNREACHABLE)
    rig.agent.stop(rig.key, 0)
    rig.agent.forget(rig.key)
    rig.start("echo given up >> trace", key=(given_up := f"{rig.folder}/given-up"))
    rig.agent.forget(given_up)
    rig.start("true", key=(late := f"{rig.folder}/late"))
    host.start()
    assert await rig.end(late) == (Ending.EXITED, 0)
    await until(lambda: not alive(pid))
    assert (rig.trace(), list(rig.results)) == ([pid], [late])


async def test_repeated_messages_and_lost_pieces_of_the_log_do_no_harm(rig, monkeypatch):
    chance, decode, encode = random.Random(1), link.decode, link.encode
    losses = iter([False, True, False, True])

    def lossy(line):
        message = decode(line)
        return None if message and message["kind"] == "log" and next(losses, False) else message

    monkeypatch.setattr(link, "decode", lossy)
    monkeypatch.setattr(link, "encode", lambda *args, **fields: encode(*args, **fields) * chance.randint(2, 3))
    assert await rig.run("echo ran >> trace; seq 100000") == (Ending.EXITED, 0)
    assert (rig.trace(), rig.log().split()) == (["ran"], [b"%d" % number for number in range(1, 100001)])


async def test_repeated_replies_do_no_harm(rig, monkeypatch):
    received = SshAgent._received
    monkeypatch.setattr(SshAgent, "_received", lambda *arguments: [received(*arguments) for _ in range(2)])
    await rig.connect()
    assert await rig.run("echo ran >> trace; seq 100000") == (Ending.EXITED, 0)
    assert (rig.trace(), rig.log().split()) == (["ran"], [b"%d" % number for number in range(1, 100001)])


async def test_a_new_leader_with_an_empty_jobs_folder_gets_the_whole_log(rig):
    await rig.begin(f"echo early; {BLOCK}; echo late")
    await until(rig.log)
    origin, rig.jobs = rig.origin, rig.jobs.with_name("standby")
    await rig.connect()
    rig.adopt(origin)
    rig.go()
    assert (await rig.end(), rig.log()) == ((Ending.EXITED, 0), b"early\nlate\n")


async def test_a_log_that_cannot_be_written_here_holds_back_the_end(rig, monkeypatch):
    heard, decode = [], link.decode

    def overhear(line):
        heard.append((message := decode(line)) and message["kind"])
        return message

    monkeypatch.setattr(link, "decode", overhear)
    rig.jobs.write_text("not a folder")
    await rig.begin("echo output; echo ended >> trace")
    await until(lambda: "ended" in heard)
    await rig.agent.list_files([Glob("nothing", "/")])
    assert not rig.results
    rig.jobs.unlink()
    assert (await rig.end(), rig.log()) == ((Ending.EXITED, 0), b"output\n")


async def test_a_log_that_was_truncated_on_the_host_is_fetched_afresh(rig):
    await rig.begin(f"echo a long first line; {BLOCK}; echo short > ${{WLOADCTL_RECORD%.record}}.log")
    await until(rig.log)
    rig.go()
    assert (await rig.end(), rig.log()) == ((Ending.EXITED, 0), b"short\n")


async def test_the_copy_of_a_log_leaves_the_disk_here_its_reserve(rig, mount):
    mount(rig.jobs, "2m")
    assert await rig.run("seq 1000000") == (Ending.EXITED, 0)
    assert rig.log().startswith(b"1\n") and rig.log().endswith(b"\n1000000\n") and len(rig.log()) < 1_200_000
    assert b"dropped here, because the disk was nearly full" in rig.log()


async def test_a_long_line_of_output_takes_little_memory(rig):
    tracemalloc.start()
    try:
        await rig.run("head -c 100000000 /dev/zero")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    log = rig.jobs / f"{rig.key}.log"
    assert log.stat().st_size == 100_000_000 and peak < 10_000_000
    log.unlink()


async def test_the_host_keeps_no_secret_drops_the_log_and_ages_the_claim_out(rig, host):
    await rig.run('test -n "$SECRET"', env={"SECRET": "hunter2"})
    await rig.run("true", key=f"{rig.folder}/kept.1")
    folder = host.records / rig.folder
    assert not any(b"hunter2" in path.read_bytes() for path in folder.iterdir())
    rig.agent.forget(rig.key)
    await until(lambda: not (folder / "job.1.log").exists())
    assert (folder / "job.1.record").exists()
    for path in folder.iterdir():
        os.utime(path, (time.time() - 31 * 24 * 3600,) * 2)
    await rig.connect()
    await until(lambda: sorted(os.listdir(folder)) == ["kept.1.log", "kept.1.record"])


def test_the_code_for_hosts_has_the_syntax_and_imports_of_a_bare_python_3_8():
    for file in files("wloadctl.agents.host").iterdir():
        if file.name.endswith(".py"):
            for statement in ast.parse(file.read_text(), feature_version=(3, 8)).body:
                assert not (isinstance(statement, ast.ImportFrom) and statement.module.startswith("wloadctl"))
