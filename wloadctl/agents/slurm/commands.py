"""Slurm's command-line tools: squeue, sbatch and scancel."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wloadctl.agents.bundle import PYTHON, program
from wloadctl.agents.host.batch import ORDER, STOP_SIGNAL

_PATIENCE = 60.0
_FINAL_STATES = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)
# What sbatch says when the fault is not the job's. After some of these the job has been accepted all the same.
_PASSING_TROUBLE = re.compile(
    r"unable to contact|timed out|zero bytes|temporarily|connection|communication|standby|authentication|munge"
    r"|MaxSubmit|I/O error|failed to (send|receive)|unexpected message",
    re.IGNORECASE,
)


class NoAnswerError(Exception):
    """Slurm could not be asked, which says nothing about its jobs."""


@dataclass(frozen=True, slots=True)
class Job:
    number: str
    state: str
    reason: str

    @property
    def over(self) -> bool:
        return self.state in _FINAL_STATES


def job_name(key: str) -> str:
    return f"wloadctl/{key}"


async def list_jobs() -> Mapping[str, Sequence[Job]]:
    """All of this user's jobs that the controller remembers, by name."""
    options = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%r|%j"]
    jobs = defaultdict(list)
    for line in (await _ask("squeue", *options)).splitlines():
        if line.count("|") >= 3:
            *fields, name = line.split("|")
            jobs[name].append(Job(*fields[:3]))
    return dict(jobs)


async def ask_to_stop(numbers: Sequence[str]) -> None:
    """Leaves the stopping to our batch script, because Slurm's own grace is the same for all jobs."""
    if numbers:
        with suppress(NoAnswerError):  # repeated at the next poll
            await _ask("scancel", "--batch", f"--signal={STOP_SIGNAL.name}", *numbers)


async def cancel(numbers: Sequence[str]) -> None:
    if numbers:
        with suppress(NoAnswerError):
            await _ask("scancel", *numbers)


async def submit(key: str, order: str, log: Path, options: Sequence[str], submission: int) -> str | None:
    """Returns sbatch's words if it refused the job for good.

    sbatch prints the job's number straight into the submission, and holds that file's lock while it lives. It reads
    its script from memory that outlasts us. So it does not matter if the daemon dies meanwhile.
    """
    # A backslash turns off sbatch's % patterns, and is then dropped.
    output = str(log).replace("\\", "\\\\") if "\\" in str(log) else str(log).replace("%", "%%")
    # These follow the site's options because the last of a kind wins.
    ours = [f"--job-name={job_name(key)}", f"--output={output}", f"--error={output}", f"--chdir={log.parent}"]
    ours += ["--open-mode=append", "--no-requeue", "--export=ALL", "--parsable"]
    with open(os.memfd_create("script"), "w+b") as script:
        script.write(b"#!/bin/sh\nexec %s - <<'END'\n%sEND\n" % (PYTHON.encode(), program("batch")))
        script.seek(0)
        code, _, complaint = await _run(["sbatch", *options, *ours], script.fileno(), submission, {ORDER: order})
    return None if code <= 0 or _PASSING_TROUBLE.search(complaint) else complaint


async def _ask(*command: str) -> str:
    try:
        async with asyncio.timeout(_PATIENCE):
            code, output, complaint = await _run(command, asyncio.subprocess.DEVNULL, asyncio.subprocess.PIPE, {})
    except TimeoutError:
        raise NoAnswerError(f"{command[0]} does not answer") from None
    except OSError as error:
        raise NoAnswerError(f"{command[0]} cannot be run: {error.strerror}") from None
    if code:
        raise NoAnswerError(complaint.rpartition("\n")[2])
    return output


async def _run(command: Sequence[str], stdin: int, stdout: int, extra: dict[str, str]) -> tuple[int, str, str]:
    # A user's default filters would hide jobs from us.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    process = await asyncio.create_subprocess_exec(
        *command, stdin=stdin, stdout=stdout, stderr=asyncio.subprocess.PIPE, env=env | extra, start_new_session=True
    )
    try:
        output, errors = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
        raise
    code = await process.wait()
    complaint = errors.decode(errors="replace").strip() or f"{command[0]} ended with exit code {code}"
    return code, (output or b"").decode(errors="replace"), complaint
