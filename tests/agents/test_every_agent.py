"""What the interface promises, asked of each kind of agent."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from tests.agents.rig import BLOCK, alive, parent, until, without_slurm
from tests.servers.processes import living
from wloadctl.agents.interface import Ending, Glob, PostCommand, Presence, Search


async def run_all(rig, cases):
    return {name: (result.ending, result.exit_code) for name, result in (await rig.run_all(**cases)).items()}


async def test_the_exit_code_and_all_output_arrive_whatever_the_bytes(rig):
    (rig.work / "noise").write_bytes(noise := os.urandom(3_000_000))
    assert await rig.run("echo out; echo err >&2; cat noise; exit 7") == (Ending.EXITED, 7)
    assert rig.log() == b"out\nerr\n" + noise


async def test_awkward_commands_end_with_their_own_code(rig):
    commands = {
        "stdin": ("cat", 0),
        "terminal": ("test -t 0 || test -t 1", 1),
        "background": ("sleep 600 &", 0),
        "missing": ("./missing", 127),
        "syntax": ("if", 2),
        "killed": ("kill -9 $$", 137),
        "group": ("kill 0", 143),
        "hangup": ("kill -HUP $$", 129),
        "interrupt": ("kill -INT $$", 130),
        "pipe": ("kill -PIPE $$", 141),
    }
    ends = await run_all(rig, {name: (command, {}) for name, (command, _) in commands.items()})
    assert ends == {name: (Ending.EXITED, code) for name, (_, code) in commands.items()}


async def test_a_secret_reaches_the_job_and_no_argument_or_file(rig):
    secret = f'it\'s "$(x)" é\n{os.urandom(8).hex()}'
    await rig.begin(f'printf %s "$SECRET" > received; {BLOCK}', env={"SECRET": secret})
    assert (rig.work / "received").read_text() == secret
    for path in [*(Path(f"/proc/{pid}/cmdline") for pid in living()), *rig.jobs.rglob("*.*")]:
        with suppress(OSError):
            assert secret[-16:].encode() not in path.read_bytes()


@without_slurm
async def test_a_script_with_no_run_bit_gets_its_interpreter(rig):
    rig.write("bash.sh", "#!/usr/bin/env bash\r\n[[ $1 == x ]] && exit 11\n")
    rig.write("bare.sh", "exit 12\n")
    rig.write("true", "exit 13\n")
    cases = {name: (f"{name} x", {"script": name}) for name in ("bash.sh", "bare.sh", "true")}
    assert [code for _, code in (await run_all(rig, cases)).values()] == [11, 12, 0]


async def test_a_missing_folder_is_unstartable_and_the_log_names_it(rig):
    assert await rig.run("true", workdir="~/no such folder") == (Ending.UNSTARTABLE, None)
    assert b"/no such folder" in rig.log() and b"~" not in rig.log()


@without_slurm
async def test_an_environment_that_no_process_can_have_is_unstartable(rig):
    ends = await run_all(
        rig, {"nul": ("true", {"env": {"A": "a\0b"}}), "long": ("true", {"env": {"A": "a" * 200_000}})}
    )
    assert set(ends.values()) == {(Ending.UNSTARTABLE, None)}
    assert b"too long" in rig.log(f"{rig.folder}/long")


async def test_commands_before_and_after_decide_the_ending(rig):
    def after(command="echo after", **tests):
        return {"after": PostCommand(command, frozenset({0, 4}), **tests)}

    cases = {
        "all": ("echo main; exit 4", {"before": "echo before", **after(required="main", forbidden=("ORA-",))}),
        "before": ("echo main", {"before": "exit 3", **after()}),
        "code": ("exit 5", after()),
        "required": ("true", after(required="it's done")),
        "forbidden": ("echo ORA-1", after(forbidden=("x", "ORA-"))),
        "after": ("true", after("exit 6")),
    }
    ends = await run_all(rig, cases)
    assert {name: (*end, rig.log(f"{rig.folder}/{name}").split()) for name, end in ends.items()} == {
        "all": (Ending.EXITED, 4, [b"before", b"main", b"after"]),
        "before": (Ending.BEFORE_FAILED, 3, []),
        "code": (Ending.EXITED, 5, []),
        "required": (Ending.EXITED, 0, []),
        "forbidden": (Ending.EXITED, 0, [b"ORA-1"]),
        "after": (Ending.AFTER_FAILED, 6, []),
    }


async def test_a_key_runs_once_however_often_it_is_started(rig):
    rival = rig.make(rig.jobs, rig)
    for agent in (rig.agent, rival, rig.agent):
        agent.start(rig.launch("echo ran >> trace; exit 3"))
    assert await rig.end() == (Ending.EXITED, 3)
    await rival.close()
    rig.agent.forget(rig.key)
    await rig.connect()
    assert await rig.run("echo again >> trace") == (Ending.EXITED, 3)
    assert rig.trace() == ["ran"]


async def test_a_running_job_is_adopted_by_the_same_agent_and_by_the_next(rig):
    await rig.begin(f"echo first; {BLOCK}; echo second; exit 9")
    rig.sightings.clear()
    rig.adopt()
    await rig.seen(Presence.RUNNING)
    await until(rig.log)
    await rig.connect()
    rig.adopt()
    await rig.seen(Presence.RUNNING)
    rig.go()
    assert await rig.end() == (Ending.EXITED, 9)
    assert (rig.log(), rig.trace()) == (b"first\nsecond\n", ["began"])


async def test_a_result_that_came_meanwhile_is_kept_despite_a_late_stop(rig):
    keeper, _ = await rig.begin("printf '%s\\n' $PPID - >> trace; until [ -e go ]; do sleep 0.05; done; exit 5")
    await rig.disconnect()
    rig.go()
    await until(lambda: not alive(keeper))
    for _ in range(2):
        await rig.connect()
        rig.adopt()
        rig.agent.stop(rig.key, 0)
        assert await rig.end() == (Ending.EXITED, 5)
        assert rig.results[rig.key].age > 0


async def test_an_attempt_that_never_started_is_said_to_be_and_can_start(rig):
    rig.adopt()
    await rig.seen(Presence.UNSTARTED)
    assert await rig.run("true") == (Ending.EXITED, 0)


async def test_an_attempt_from_elsewhere_is_unreachable_and_a_stop_does_not_end_it(rig):
    rig.adopt("elsewhere 0 0")
    rig.agent.stop(rig.key, 0)
    assert await rig.seen(Presence.UNREACHABLE)
    assert await rig.run("true", key=f"{rig.folder}/other") == (Ending.EXITED, 0)
    assert rig.key not in rig.results


async def test_a_stop_before_the_start_holds_for_ever(rig):
    rig.agent.stop(rig.key, 1)
    assert await rig.end() == (Ending.STOPPED, None)
    await rig.connect()
    assert await rig.run("echo ran >> trace") == (Ending.STOPPED, None)
    assert rig.trace() == []


async def test_a_stop_ends_every_descendant_and_is_remembered(rig):
    rig.write("stubborn", "#!/bin/sh\ntrap '' TERM; echo $$ >> trace; exec sleep 600\n", 0o755)
    escapes = [
        "./stubborn &",
        "setsid env -i ./stubborn >/dev/null 2>&1 &",
        "(env -i ./stubborn >/dev/null 2>&1 &);",
        "(setsid ./stubborn >/dev/null 2>&1 &);",
        "(setsid env -i ./stubborn &);",
        "(setsid env -i ./stubborn >/dev/null 2>&1 &);",
    ]
    rig.start(" ".join(escapes) + " wait")
    await until(lambda: len(rig.trace()) == len(escapes))
    rig.agent.stop(rig.key, 0.2)
    assert await rig.end() == (Ending.STOPPED, 143)
    assert not any(map(alive, rig.trace()))
    await rig.connect()
    rig.adopt()
    assert await rig.end() == (Ending.STOPPED, 143)


async def test_a_stopped_job_has_its_grace_to_clean_up_and_gets_no_sequel(rig):
    command = f"trap 'sleep 0.3 && echo tidied >> trace; exit 0' TERM; {BLOCK}"
    await rig.begin(command, after=PostCommand("echo after >> trace", frozenset({0})))
    rig.agent.stop(rig.key, 600)
    assert (await rig.end())[0] is Ending.STOPPED
    assert rig.trace() == ["began", "tidied"]


async def test_a_stop_is_finished_by_the_next_daemon(rig):
    (pid,) = await rig.begin("trap 'echo term >> trace' TERM; echo $$ >> trace; while :; do sleep 0.05; done")
    rig.agent.stop(rig.key, 600)
    await until(lambda: "term" in rig.trace())
    await rig.connect()
    rig.adopt()
    rig.agent.stop(rig.key, 0.1)
    assert await rig.end() == (Ending.STOPPED, 137)
    assert not alive(pid)


async def test_a_job_whose_keeper_was_killed_is_lost_only_when_it_is_gone(rig):
    (pid,) = await rig.begin("echo $$ >> trace; until [ -e go ]; do sleep 0.05; done")
    os.kill(parent(pid), signal.SIGKILL)
    await rig.connect()
    rig.adopt()
    await rig.seen(Presence.RUNNING)
    await rig.run("sleep 0.2", key=f"{rig.folder}/other")
    assert rig.key not in rig.results
    rig.go()
    assert await rig.end() == (Ending.LOST, None)


async def test_matching_files_are_listed_with_signatures_that_show_a_change(rig):
    names = [f"{number:0200}.csv" for number in range(5000)]  # more than the link's buffer holds
    for name in names:
        (rig.work / name).touch()
    globs = [Glob(pattern, "/", str(rig.work)) for pattern in ("*.csv", "*.txt")]
    before, missing = await rig.agent.list_files(globs)
    assert (sorted(before), missing) == ([str(rig.work / name) for name in names], {})
    rig.write(names[0], "more")
    after, _ = await rig.agent.list_files(globs)
    assert [path for path in after if after[path] != before[path]] == [str(rig.work / names[0])]


async def test_every_connect_is_answered_and_never_from_inside_the_call(rig):
    origin, rig.origin = rig.origin, None
    rig.agent.connect()
    assert rig.origin is None
    assert await until(lambda: rig.origin) == origin


async def test_the_keeper_masks_an_attempts_own_secrets_before_anything_is_written(rig):
    secret, options = os.urandom(8).hex(), {"outputs": True, "search": Search(message=True)}
    halves = 'printf "as ${S%????????}"; sleep 0.1; echo "${S#????????}"; printf ${S%????????}'
    command = f'echo "WLOADCTL_JOB_RETMSG=$S"; echo "url=a:$S@b" >> "$WLOADCTL_OUTPUT"; {halves}'
    await rig.run(command, env={"S": secret}, secrets=(secret,), **options)
    result = rig.results[rig.key]
    assert rig.log() == f"WLOADCTL_JOB_RETMSG=***\nas ***\n{secret[:8]}".encode()
    assert (result.message, result.outputs, result.message_has_secret, result.outputs_has_secret) == (
        None,
        b"",
        True,
        True,
    )
