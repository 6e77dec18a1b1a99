"""Attempts in containers, against the real podman."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.agents.rig import BLOCK, alive, until, without_slurm, write_code
from tests.servers.podman import podman
from wloadctl.agents.host.processes import all_living
from wloadctl.agents.host.record import read_record
from wloadctl.agents.interface import ContainerSpec, Ending, Mount, PostCommand, Presence, Runtime, Search
from wloadctl.agents.local import LocalAgent

DEAF = "trap '' TERM; echo began >> trace; while :; do sleep 0.05; done"
HOG = "head -c 200000000 /dev/zero | tail -c 200000000 > /dev/null"


@pytest.fixture(scope="module")
def engine():
    with podman() as runtime:
        yield runtime


@pytest.fixture
def rig(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'local')}_rig")


@pytest.fixture
def inside(rig, engine):
    """Gives the fields of a launch in the image, with the rig's folder as its workdir. Nothing may be left behind."""

    def fields(image=engine.image, command=engine.command, options=(), mounts=(), **others):
        mounts = (Mount(str(rig.work), "/work"), *mounts)
        spec = ContainerSpec(image, mounts, Runtime(command, (*engine.options, *options)))
        return {"container": spec, "workdir": "/work", "outputs": True, **others}

    yield fields
    left = engine.containers()
    engine.clear()
    assert not left and not list(rig.jobs.glob("*/*.container"))


def keeper_of(rig, records=None):
    return read_record(f"{records or rig.jobs}/{rig.key}.record").owner.pid


def client_of(rig):
    return next(each.identity.pid for each in all_living() if each.parent == keeper_of(rig))


@without_slurm
async def test_a_command_gives_all_that_it_would_on_the_host(rig, inside, engine):
    odd = "two\nlines, a ' and $(id)"
    command = (
        'test ! -e /etc/debian_version && printf %s "$ODD" > odd; cat; echo DONE >&2; echo WLOADCTL_JOB_RETMSG=hi; '
        'echo a=1 >> "$WLOADCTL_OUTPUT"; i=0; while [ $((i += 1)) -lt 300000 ]; do :; done; sleep 0.6; exit 125'
    )
    fields = inside(env={"ODD": odd}, search=Search(("DONE", "absent"), message=True))
    assert await rig.run(command, **fields) == (Ending.EXITED, 125)
    result = rig.results[rig.key]
    assert (result.printed, result.message, result.outputs) == ({"DONE"}, b"hi", b"a=1\n")
    assert (rig.work / "odd").read_text() == odd and rig.log() == b"DONE\nWLOADCTL_JOB_RETMSG=hi\n"
    assert result.image_digest == engine.run("image", "inspect", "--format={{.Digest}}", engine.image)
    assert result.cpu_seconds > 0.02 and 0 < result.peak_memory < 15 << 20  # which podman alone would pass


async def test_no_output_is_lost_at_the_end_or_behind_a_tee(rig, inside):
    command = "mkfifo /pipe; { sleep 0.3; cat; } < /pipe & seq 200000; echo last > /pipe"
    assert await rig.run(command, **inside()) == (Ending.EXITED, 0)
    assert rig.log().split() == [b"%d" % each for each in range(1, 200001)] + [b"last"]


async def test_a_secret_is_in_no_argument_and_the_runtime_stores_none(rig, inside, engine):
    secret = f"dummy-{rig.folder[::-1]}"
    await rig.begin(f'echo "$PW"; {BLOCK}', **inside(env={"PW": secret}, secrets=(secret,)))
    assert secret not in engine.run("inspect", *engine.containers())
    storage = Path(engine.command[1].partition("=")[2]).parent
    files = [path for top in (storage, rig.jobs) for path in top.rglob("*") if path.is_file() and not path.is_symlink()]
    for path in (*files, *Path("/proc").glob("[0-9]*/cmdline")):
        try:
            assert secret.encode() not in path.read_bytes(), path
        except OSError:
            continue  # a process has ended
    rig.go()
    assert await rig.end() == (Ending.EXITED, 0) and rig.log() == b"***\n"


async def test_hooks_run_in_the_image_and_code_is_there_for_any_user(rig, inside):
    code = rig.code(step="echo step $(id -u)", env="GIVEN=yes\n")
    path = code["env"]["CODE"]
    after = PostCommand('echo after=$GIVEN >> "$WLOADCTL_OUTPUT"; ! touch "$CODE/new"', frozenset({0}))
    fields = inside(options=["--user=4321"], before="echo before", after=after, script=f"{path}/step", **code)
    assert await rig.run('"$CODE/step"', **fields | {"envfile": f"{path}/env", "workdir": ""}) == (Ending.EXITED, 0)
    assert rig.log().startswith(b"before\nstep 4321\n") and b"Read-only" in rig.log()
    assert rig.results[rig.key].outputs == b"after=yes\n"


async def test_an_agent_s_user_runs_a_rootless_container(rig):
    rig.make = lambda jobs, listener: LocalAgent("guest", jobs, listener, write_code, "nobody")
    await rig.connect()
    with podman("nobody") as rootless:
        spec = ContainerSpec(rootless.image, (), Runtime(rootless.command, rootless.options))
        code = rig.code(step='echo a=1 >> "$WLOADCTL_OUTPUT"; cat /proc/self/uid_map')
        assert await rig.run('sh "$CODE/step"', container=spec, workdir="", **code) == (Ending.EXITED, 0)
        assert rig.log().split()[-3:] == [b"0", b"65534", b"1"] and rig.results[rig.key].outputs == b"a=1\n"
        assert not rootless.containers()
    rig.agent.keep_code(())


async def test_a_failure_of_the_runtime_is_never_an_exit_code(rig, inside):
    rig.write("windows.sh", "set -e\r\ntrue\r\n")
    cases = {
        "localhost/absent": inside(image="localhost/absent"),
        "unknown flag": inside(options=["--no-such-flag"]),
        "no-such-runtime": inside(command=("no-such-runtime",)),
        "unable to find user": inside(options=["--user=nobody-here"]),
        "/missing is not on this host": inside(mounts=[Mount("/missing", "/in")]),
        "workdir /none cannot be entered": inside(workdir="/none"),
        "shell bash is not in the container": inside(shell="bash -e"),
        "envfile none.env cannot be read": inside(envfile="none.env"),
        "CRLF": inside(before="./windows.sh"),
    }
    results = await rig.run_all(**{str(n): ("echo ran >> trace", each) for n, each in enumerate(cases.values())})
    for words, result in zip(cases, results.values(), strict=True):
        assert (result.ending, result.exit_code) == (Ending.UNSTARTABLE, None) and words in result.detail, result
    assert not rig.trace()


async def test_what_the_runtime_says_is_logged_and_not_searched(rig, inside, engine):
    rig.write("noisy", f'#!/bin/sh\necho DONE >&2\nexec {" ".join(engine.command)} "$@"\n', 0o755)
    await rig.run("true", **inside(command=(str(rig.work / "noisy"),), search=Search(("DONE",))))
    assert b"DONE" in rig.log() and not rig.results[rig.key].printed


async def test_a_read_only_mount_is_so_and_a_job_may_signal_its_own_group(rig, inside):
    command = "trap 'exit 3' TERM; touch /in/new || kill 0"
    assert await rig.run(command, **inside(mounts=[Mount(".", "/in", True)])) == (Ending.EXITED, 3)


@without_slurm
async def test_a_stop_reaches_every_process_and_gives_it_the_grace(rig, inside):
    rig.write("child", "trap 'sleep 0.5; echo tidied >> trace; exit' TERM; echo began >> trace; sleep 600 & wait")
    await rig.begin("setsid sh child; echo went on >> trace", **inside())
    rig.agent.stop(rig.key, 600)
    assert await rig.end() == (Ending.STOPPED, 143) and rig.trace() == ["began", "tidied"]


async def test_a_container_that_ignores_a_stop_is_killed_with_no_daemon(rig, inside, engine):
    await rig.begin(DEAF, **inside())
    rig.agent.stop(rig.key, 0.5)
    await rig.disconnect()
    await until(lambda: read_record(f"{rig.jobs}/{rig.key}.record").ending)
    assert not engine.containers()
    await rig.connect()
    rig.adopt()
    assert await rig.end() == (Ending.STOPPED, None)


@pytest.mark.parametrize("seconds", [0.01, 0.1, 0.25, 0.5])
async def test_a_timeout_at_any_stage_leaves_nothing(rig, inside, seconds):
    assert (await rig.run(DEAF, **inside(timeout=seconds, grace=0.2)))[0] is Ending.TIMED_OUT


async def test_the_attempt_lasts_for_as_long_as_the_runtime_cannot_end_its_container(rig, inside, engine):
    script = f"[ -e {rig.work}/down ] && echo >> {rig.work}/asked && echo it is down >&2 && exit 125"
    rig.write("flaky", f'#!/bin/sh\n{script}\nexec {" ".join(engine.command)} "$@"\n', 0o755)
    await rig.begin(DEAF, **inside(command=(str(rig.work / "flaky"),)))
    rig.write("asked", ""), rig.write("down", "")
    rig.agent.stop(rig.key, 0)
    await until(lambda: (rig.work / "asked").stat().st_size > 6)
    assert not rig.results
    os.kill(keeper_of(rig), signal.SIGKILL)
    assert "it is down" in await rig.seen(Presence.UNREACHABLE)
    (rig.work / "down").unlink()
    assert await rig.end() == (Ending.STOPPED, None)


async def test_a_container_that_cannot_be_removed_is_named_if_it_has_ended_and_else_waited_for(rig, inside, engine):
    script = f"[ -e {rig.work}/$1 ] && echo >> {rig.work}/$1 && exit 125"
    rig.write("flaky", f'#!/bin/sh\n{script}\nexec {" ".join(engine.command)} "$@"\n', 0o755), rig.write("rm", "")
    fields = inside(command=(str(rig.work / "flaky"),))
    ended = (await rig.run_all(ended=("true", fields)))["ended"]
    assert ended.exit_code == 0 and engine.run("ps", "--all", "--format={{.Names}}") in ended.detail
    engine.clear(), rig.write("rm", ""), rig.write("start", "")
    rig.start("true", **fields)
    await until(lambda: (rig.work / "rm").stat().st_size > 3 or rig.key in rig.results)
    assert rig.key not in rig.results
    (rig.work / "rm").unlink()
    assert await rig.end() == (Ending.UNSTARTABLE, None)


async def test_a_command_that_begins_after_its_client_has_failed_is_not_taken_for_unstarted(rig, inside, engine):
    runtime, work = " ".join(engine.command), rig.work
    late = (
        f'start) cat > {work}/script; exit 125;; rm) [ -e {work}/trace ] || {runtime} start -ai "$4" < {work}/script;;'
    )
    rig.write("late", f'#!/bin/sh\ncase $1 in {late} esac\nexec {runtime} "$@"\n', 0o755)
    assert await rig.run("echo ran >> trace", **inside(command=(str(work / "late"),))) == (Ending.LOST, None)
    assert rig.trace() == ["ran"]


async def test_a_command_whose_status_file_is_deleted_is_not_taken_for_unstarted(rig, inside):
    await rig.begin(**inside())
    (rig.jobs / f"{rig.key}.container/status").unlink()
    rig.go()
    assert await rig.end() == (Ending.LOST, None) and rig.trace() == ["began"]


async def test_all_commands_of_an_attempt_have_one_image(rig, inside, engine):
    engine.run("tag", engine.image, "localhost/moving")
    await rig.begin("true", **inside(image="localhost/moving", before=BLOCK))
    engine.run("untag", "localhost/moving", "localhost/moving")
    rig.go()
    assert await rig.end() == (Ending.EXITED, 0)


async def test_maxmemory_fails_a_job_although_its_shell_goes_on(rig, inside):
    assert (await rig.run(f"{HOG}; true", **inside(maxmemory=30 << 20)))[0] is Ending.OUT_OF_MEMORY
    assert "maxmemory" in rig.results[rig.key].detail


async def test_maxmemory_holds_where_the_runtime_ignores_it(rig, inside, engine):
    without = 'for each; do shift; case $each in --memory*) ;; *) set -- "$@" "$each";; esac; done'
    rig.write("lax", f'#!/bin/sh\n{without}\nexec {" ".join(engine.command)} "$@"\n', 0o755)
    command = "{ head -c 100000000 /dev/zero; sleep 600; } | tail -c 100000000"
    fields = inside(command=(str(rig.work / "lax"),), maxmemory=30 << 20, grace=0)
    assert (await rig.run(command, **fields))[0] is Ending.OUT_OF_MEMORY


@without_slurm
async def test_a_new_daemon_adopts_it(rig, inside):
    await rig.begin(f"{BLOCK}; echo ended; exit 7", **inside())
    await rig.connect()
    rig.adopt()
    await rig.seen(Presence.RUNNING)
    rig.go()
    assert await rig.end() == (Ending.EXITED, 7) and (rig.trace(), rig.log()) == (["began"], b"ended\n")


@without_slurm
@pytest.mark.parametrize("ending", [Ending.LOST, Ending.STOPPED])
async def test_with_its_keeper_lost_an_attempt_lasts_as_long_as_its_container(rig, inside, engine, request, ending):
    records = request.getfixturevalue("host").records if request.node.callspec.params["rig"] == "ssh" else None
    await rig.begin(f"trap '' TERM; {BLOCK}; echo ended >> trace", **inside())
    origin, _ = rig.origin, await rig.disconnect()
    os.kill(keeper_of(rig, records), signal.SIGKILL)
    await rig.connect()
    rig.adopt(origin)
    await rig.seen(Presence.RUNNING)
    await rig.run("sleep 1", key=f"{rig.folder}/meanwhile")
    assert rig.key not in rig.results and engine.containers()
    rig.go() if ending is Ending.LOST else rig.agent.stop(rig.key, 0.2)
    assert await rig.end() == (ending, None) and not engine.containers()
    assert rig.trace() == ["began", "ended"][: 2 if ending is Ending.LOST else 1] and rig.results[rig.key].image_digest


async def test_a_keeper_that_is_lost_while_its_container_starts_leaves_no_process(rig, inside, engine):
    pause = f'case " $* " in *" create "*) cd {rig.work}; {BLOCK};; esac'
    rig.write("slow-runc", f'#!/bin/sh\n{shutil.which("runc")} "$@" || exit\n{pause}\n', 0o755)
    await rig.begin("true", **inside(command=(*engine.command, f"--runtime={rig.work}/slow-runc")))
    keeper = keeper_of(rig)
    os.kill(keeper, signal.SIGKILL)
    await until(lambda: not alive(keeper))
    rig.go()
    assert await rig.end() == (Ending.LOST, None)
    await until(lambda: not engine.processes(), seconds=20)


async def test_with_its_client_killed_the_output_is_unknown_and_the_container_is_waited_for(rig, inside):
    await rig.begin(f"{BLOCK}; echo ended >> trace", **inside())
    os.kill(client_of(rig), signal.SIGKILL)
    await rig.run("sleep 1", key=f"{rig.folder}/meanwhile")
    assert rig.key not in rig.results
    rig.go()
    assert await rig.end() == (Ending.LOST, None) and rig.trace() == ["began", "ended"]


@pytest.mark.parametrize("words", [("stop", "--time=30"), ("kill",), ("rm", "--force")])
async def test_a_container_that_someone_else_ends_never_passes(rig, inside, engine, words):
    await rig.begin(f"trap 'exit 0' TERM; {BLOCK}", **inside())
    engine.run(*words, *engine.containers())
    assert await rig.end() == (Ending.LOST, None) and "from outside" in rig.results[rig.key].detail


@without_slurm
async def test_a_runtime_is_checked_on_its_host(rig, engine):
    assert await rig.agent.check_runtime(Runtime(engine.command)) is None
    assert "has no absent-runtime" in await rig.agent.check_runtime(Runtime(("absent-runtime",)))
    assert "no-such-one" in await rig.agent.check_runtime(Runtime((*engine.command, "--runtime=no-such-one")))
