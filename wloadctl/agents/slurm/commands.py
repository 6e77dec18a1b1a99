"""Slurm's command-line tools: squeue, sbatch and scancel."""

import asyncio
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wloadctl.agents.bundle import PYTHON, program
from wloadctl.agents.host.batch import ORDER_DESCRIPTOR
from wloadctl.agents.host.environment import GIVEN_DESCRIPTOR_LIMIT, limit_descriptors

_TIMEOUT = 60.0
_FINAL_STATES = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)
# What sbatch says when the fault is not the job's. After some of these the job has been accepted all the same.
_PASSING_TROUBLE = re.compile(
    r"unable to contact|timed out|zero bytes|temporarily|connection|communication|standby|authentication|munge"
    r"|I/O error|failed to (send|receive)|unexpected message|talking to database|try again"
    r"|(Max|Grp)Submit|submissions disabled|required (partition|node) not available|not available now|nodes are busy",
    re.IGNORECASE,
)
_CLUSTERS = re.compile(r"^(?:--clusters?[=\n]|-M\n?)(.+)", re.MULTILINE)
# Slurm stores the environment of sbatch with each job. It gets only what it needs, and what starts Python on a node.
_FOR_SBATCH = re.compile(r"(SLURM|SBATCH)_\w+|PATH|LD_LIBRARY_PATH|HOME|USER|LOGNAME|TMPDIR|TZ|KRB5CCNAME")
_SCRIPT = f"""#!/bin/sh
exec {PYTHON} - {ORDER_DESCRIPTOR}<<'ORDER' <<'END'
%s
ORDER
%sEND
""".encode()


class NoAnswerError(Exception):
    """Slurm could not be asked, which says nothing about its jobs."""


class Rejection(NamedTuple):
    words: str  # sbatch's
    is_final: bool


@dataclass(frozen=True, slots=True)
class Job:
    number: str
    cluster: str
    state: str
    reason: str
    was_preempted: bool  # also if it ended by itself within its GraceTime

    @property
    def over(self) -> bool:
        return self.state in _FINAL_STATES


def withheld_environment(given: Mapping[str, str] | None) -> dict[str, str]:
    """The part of a job's environment, by default this process's, that it does not get by way of Slurm."""
    return {name: value for name, value in (given or os.environ).items() if not _FOR_SBATCH.fullmatch(name)}


def job_name(key: str) -> str:
    return f"wloadctl/{key}"


class Commands:
    """Runs the tools for one agent, on the clusters that its options for sbatch name."""

    def __init__(self, options: Sequence[str]) -> None:
        self._options = options
        named = _CLUSTERS.findall("\n".join(options))
        self._clusters = named[-1] if named else os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")

    async def list_jobs(self) -> Mapping[str, Sequence[Job]]:
        """Lists all of this user's jobs that the controllers remember, by name."""
        options = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}"]
        options += ["--Format=JobID:|,Cluster:|,State:|,PreemptTime:|,Reason:|,Name:"]
        options += [f"--clusters={self._clusters}"] if self._clusters else []
        jobs = defaultdict(list)
        for line in (await _ask("squeue", *options)).splitlines():
            if line.count("|") >= 5:
                number, cluster, state, preempted_at, reason, *_, name = (field.strip() for field in line.split("|"))
                jobs[name].append(Job(number, cluster, state, reason, preempted_at[:1].isdigit()))
        return dict(jobs)

    async def cancel(self, jobs: Iterable[Job], *options: str) -> None:
        """Cancels the jobs, or with `--signal` only signals them. A failure is made up for at the next poll."""
        by_cluster = defaultdict(list)
        for job in jobs:
            by_cluster[job.cluster].append(job.number)
        for cluster, numbers in by_cluster.items():
            with suppress(NoAnswerError):
                await _ask("scancel", *options, *([f"--clusters={cluster}"] if self._clusters else []), *numbers)

    async def submit(self, key: str, order: str, log: Path, submission: int) -> Rejection | None:
        """Runs sbatch, and returns what it said if it failed.

        sbatch prints the job's number straight into the submission, and holds that file's lock while it lives. It
        reads its script from a nameless file that outlasts us. So it does not matter if the daemon dies meanwhile.
        """
        # A backslash turns off sbatch's % patterns, and is then dropped.
        output = str(log).replace("\\", "\\\\") if "\\" in str(log) else str(log).replace("%", "%%")
        # These follow the site's options because the last of a kind wins.
        ours = [f"--job-name={job_name(key)}", f"--output={output}", f"--error={output}", f"--chdir={log.parent}"]
        ours += ["--open-mode=append", "--no-requeue", "--export=ALL", "--parsable"]
        with tempfile.TemporaryFile() as script:
            script.write(_SCRIPT % (order.encode(), program("batch")))
            script.seek(0)
            code, _, complaint = await _run(["sbatch", *self._options, *ours], script.fileno(), submission)
        if not code:
            return None
        return Rejection("; ".join(complaint.splitlines()), code > 0 and not _PASSING_TROUBLE.search(complaint))


async def _ask(*command: str) -> str:
    try:
        async with asyncio.timeout(_TIMEOUT):
            code, output, complaint = await _run(command, asyncio.subprocess.DEVNULL, asyncio.subprocess.PIPE)
    except TimeoutError:
        raise NoAnswerError(f"{command[0]} does not answer") from None
    except OSError as error:
        raise NoAnswerError(f"{command[0]} cannot be run: {error.strerror}") from None
    if code:
        raise NoAnswerError(complaint.rpartition("\n")[2])
    return output


async def _run(command: Sequence[str], stdin: int, stdout: int) -> tuple[int, str, str]:
    env, prepare = dict(os.environ), None
    if command[0] == "sbatch":
        env = {name: env[name] for name in env if _FOR_SBATCH.fullmatch(name)}
        prepare = partial(limit_descriptors, GIVEN_DESCRIPTOR_LIMIT)  # it passes its limits on to the job
    else:  # a user's defaults would hide jobs from us, or change how they are shown
        env = {name: env[name] for name in env if not name.startswith(("SQUEUE_", "SCANCEL_", "SLURM_TIME_FORMAT"))}
    errors_to = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=stdin, stdout=stdout, stderr=errors_to, env=env, start_new_session=True, preexec_fn=prepare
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
