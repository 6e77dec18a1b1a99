"""The batch script of a Slurm job: claims the attempt for this node, and supervises it here.

Appending is atomic only within one host, so each file on the shared folder has one writing host. The submission is
the daemon's, the record is the node's, and the claim is that of whoever creates it.
"""

from __future__ import annotations

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from .environment import restore_locale
from .family import set_subreaper
from .messages import ATTENTION, FORWARDED
from .processes import read_bytes
from .record import append_lines, report_line
from .supervisor import Supervisor

if TYPE_CHECKING:
    from .messages import Message
    from .record import Report

SUBMISSION = ".submission"
CLAIM = ".claim"
LAUNCH = ".launch"  # the command and its environment, which Slurm must not store, until the job starts
ORDER_DESCRIPTOR = 4

# Slurm signals a job's processes one by one, so the command may end on its SIGTERM before ours arrives, and with
# exit 0 if it leaves tidily. Without this wait, work that was cut short would count as a success.
# The price is that a job which is preempted this soon after its true end runs again.
_SIGNAL_LAG = 0.5
_LEFT_TO_SLURM = 65536.0  # a grace longer than any KillWait
_SLURM_TIMEOUT = 10.0


def claim(path: str, line: str) -> bool:
    """Takes the attempt, for running it or for seeing that nobody does. False if another already has."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return False
    try:
        os.write(descriptor, f"{line}\n".encode())
        os.fsync(descriptor)
    except OSError:
        os.unlink(path)
        raise
    finally:
        os.close(descriptor)
    return True


class _Batch:
    def __init__(self, order: Message, nursery_program: bytes) -> None:
        self._key = order["key"]
        self._stem = f"{order['jobs']}/{self._key}"
        self._job = os.environ["SLURM_JOB_ID"]
        self._supervisor = Supervisor(order["jobs"], self, nursery_program)
        self._results: asyncio.Queue[tuple[str, int | None, Report]] = asyncio.Queue()
        self._is_interrupted = False

    async def run(self) -> int:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._interrupt)
        loop.add_signal_handler(ATTENTION, self._stop_if_asked)
        for number in FORWARDED:
            loop.add_signal_handler(number, self._supervisor.forward, self._key, number)
        if not claim(self._stem + CLAIM, f"job {self._job} keeper"):
            return 0
        self._start()
        ending, exit_code, report = await self._results.get()
        self._supervisor.close()
        if not self._is_interrupted:
            await asyncio.sleep(_SIGNAL_LAG)
        if not self._is_interrupted and await loop.run_in_executor(None, self._is_preempted):
            report["steps_preempted"] = await loop.run_in_executor(None, _has_had_steps)
        # Whether Slurm preempted it, or ended it for another reason, is for the daemon to find out.
        word = "interrupted" if self._is_interrupted else ending
        append_lines(self._stem + CLAIM, report_line(report), word if exit_code is None else f"{word} {exit_code}")
        return 1 if exit_code is None else exit_code

    def seen(self, key: str, presence: str, detail: str) -> None:
        """Does nothing: to the daemon, the attempt runs for as long as its Slurm job does."""

    def ended(self, key: str, ending: str, exit_code: int | None, age: float, report: Report) -> None:
        self._results.put_nowait((ending, exit_code, report))

    def origin_changed(self) -> None:
        """Does nothing: no attempt is ever adopted on a node."""

    def code_wanted(self, digest: str) -> None:
        self._supervisor.code_delivered(digest, "its code was deleted from the shared folder", is_final=True)

    def _start(self) -> None:
        try:
            launch = json.loads(read_bytes(self._stem + LAUNCH))
            os.unlink(self._stem + LAUNCH)
        except (OSError, ValueError):
            self.ended(self._key, "unstartable", None, 0, {"detail": f"{self._stem}{LAUNCH} was deleted or changed"})
        else:
            env = {**launch["base_env"], **os.environ}  # what Slurm sets for this job comes last
            self._supervisor.start({**launch, "folder": os.path.expanduser("~"), "base_env": env})

    def _interrupt(self) -> None:
        self._is_interrupted = True
        self._supervisor.stop(self._key, _LEFT_TO_SLURM)

    def _stop_if_asked(self) -> None:
        with suppress(OSError, ValueError):  # the daemon asks again
            lines = read_bytes(self._stem + SUBMISSION).splitlines()
            if graces := [line.split()[1] for line in lines if line.startswith(b"stop ")]:
                self._supervisor.stop(self._key, float(graces[-1]))

    def _is_preempted(self) -> bool:
        """Says whether the job is in its GraceTime, in which Slurm signals its `srun` tasks and not this script."""
        return _ask("squeue", "--noheader", f"--jobs={self._job}", "--Format=PreemptTime")[:1].isdigit()


def _has_had_steps() -> bool:
    """Says whether `srun` was used in this job, by the number that one more step gets. In doubt, it was."""
    return _ask("srun", "--overlap", "--nodes=1", "--ntasks=1", "/bin/sh", "-c", "echo $SLURM_STEP_ID") != "0"


def _ask(*command: str) -> str:
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    env["SLURM_TIME_FORMAT"] = "standard"
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SLURM_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace").strip()


async def _run(nursery_program: bytes) -> int:
    with open(ORDER_DESCRIPTOR) as file:
        order = json.load(file)
    restore_locale()
    set_subreaper(True)  # Slurm may know a job's processes only by their parents
    return await _Batch(order, nursery_program).run()


def main(nursery_program: bytes) -> None:
    sys.exit(asyncio.run(_run(nursery_program)))
