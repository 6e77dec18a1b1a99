"""What has become of an attempt, from its files and from what Slurm says."""

import signal
from collections.abc import Sequence

from wloadctl.agents.interface import Ending, Presence, Result
from wloadctl.agents.slurm.commands import Job
from wloadctl.agents.slurm.files import AttemptFiles, Claim

_TERMINATED = 128 + signal.SIGTERM
_KILLED = 128 + signal.SIGKILL
_NOT_PLACED = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD")


def presence_of(jobs: Sequence[Job]) -> tuple[Presence, str]:
    """For an attempt with at least one job that is not over."""
    if all(job.state in _NOT_PLACED for job in jobs):
        reason = "" if jobs[0].reason == "None" else f" ({jobs[0].reason})"
        return Presence.QUEUED, f"Slurm job {jobs[0].number} is pending{reason}"
    return Presence.RUNNING, ""


def end_after_running(files: AttemptFiles, claim: Claim, jobs: Sequence[Job], stopped: bool) -> Result:
    """For an attempt that a node claimed, whose job is over, and which left no result of its own."""
    state = next((job.state for job in jobs if job.number == claim.job), None)
    if state == "NODE_FAIL":
        return Result(Ending.LOST, None)
    if stopped and (claim.interrupted or state == "CANCELLED"):
        return Result(Ending.STOPPED, claim.exit_code)
    if state == "PREEMPTED" or (state is None and claim.job and files.log_tells_of_preemption(claim.job)):
        return Result(Ending.PREEMPTED, claim.exit_code)
    if claim.interrupted:
        # Never 0: a job that was cut short and left tidily has still not done its work.
        return Result(Ending.EXITED, claim.exit_code or _TERMINATED)
    if state in ("CANCELLED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY"):
        return Result(Ending.EXITED, _KILLED)
    return Result(Ending.LOST, None)


def end_without_running(files: AttemptFiles, jobs: Sequence[Job], refusal: str | None) -> Result:
    """For an attempt that no node claimed, and none ever will."""
    state = jobs[-1].state if jobs else None
    if state in ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL"):
        return Result(Ending.PREEMPTED, None)  # nothing ran, so another attempt is safe
    if state == "FAILED":
        files.explain(f"Slurm job {jobs[-1].number} failed to start; its node needs python3 and {files.log.parent}")
    elif state:
        files.explain(f"Slurm job {jobs[-1].number} ended as {state} before it started the command")
    else:
        files.explain(refusal or "the Slurm job left the queue before it started the command")
    return Result(Ending.UNSTARTABLE, None)
