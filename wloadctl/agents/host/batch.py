"""The batch script of a Slurm job: claims the attempt for this node, and supervises it here.

Appending is atomic only within one host, so each file on the shared folder has one writing host. The submission is
the daemon's, the record is the node's, and the claim is that of whoever creates it.
"""

from __future__ import annotations

import asyncio
import json
import os
import signal
import sys

from .messages import unpack_launch
from .processes import read_bytes
from .record import append_line
from .supervisor import Supervisor

SUBMISSION = ".submission"
CLAIM = ".claim"
ORDER = "WLOADCTL_ORDER"  # the environment variable that brings the launch, with its secrets
STOP_SIGNAL = signal.SIGUSR1

# Slurm signals a job's processes one by one, so the command may end on its SIGTERM before ours arrives, and with
# exit 0 if it leaves tidily. Without this wait, work that was cut short would count as a success.
_SIGNAL_LAG = 0.5
_LEFT_TO_SLURM = 65536.0  # a grace longer than any KillWait
_DEFAULT_GRACE = 10.0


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


def _grace(submission: str) -> float:
    stops = [line.split()[1] for line in read_bytes(submission).splitlines() if line.startswith(b"stop ")]
    return float(stops[-1]) if stops else _DEFAULT_GRACE


async def _run() -> int:
    order = json.loads(os.environ.pop(ORDER))
    launch = unpack_launch(order["launch"], os.path.expanduser("~"))
    stem = f"{order['jobs']}/{launch.key}"
    loop = asyncio.get_running_loop()
    results: asyncio.Queue[tuple[str, int | None]] = asyncio.Queue()
    supervisor = Supervisor(order["jobs"], lambda *_: None, lambda _, end, code, __: results.put_nowait((end, code)))
    interrupted = asyncio.Event()

    def interrupt() -> None:
        interrupted.set()
        supervisor.stop(launch.key, _LEFT_TO_SLURM)

    loop.add_signal_handler(signal.SIGTERM, interrupt)
    loop.add_signal_handler(STOP_SIGNAL, lambda: supervisor.stop(launch.key, _grace(stem + SUBMISSION)))
    if not claim(stem + CLAIM, f"job {os.environ['SLURM_JOB_ID']}"):
        return 0
    supervisor.start(launch)
    ending, exit_code = await results.get()
    if not interrupted.is_set():
        await asyncio.sleep(_SIGNAL_LAG)
    # Whether Slurm preempted it, or ended it for another reason, is for the daemon to find out.
    word = "interrupted" if interrupted.is_set() else ending
    append_line(stem + CLAIM, word if exit_code is None else f"{word} {exit_code}")
    return 1 if exit_code is None else exit_code


def main() -> None:
    sys.exit(asyncio.run(_run()))
