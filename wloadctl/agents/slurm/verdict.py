"""What has become of an attempt, from its files and from what Slurm says."""

import re
import signal
from collections.abc import Sequence

from wloadctl.agents.interface import Ending, Presence
from wloadctl.agents.slurm.commands import Job
from wloadctl.agents.slurm.files import INTERRUPTED, AttemptFiles, Claim, End

_TERMINATED = 128 + signal.SIGTERM
_KILLED = 128 + signal.SIGKILL
_NOT_PLACED = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD")
_OWN_ENDINGS = (Ending.EXITED, Ending.BEFORE_FAILED, Ending.AFTER_FAILED)
# Slurm forgets a job minutes after its end, but leaves the cause in its output.
_STATES_IN_LOG = {
    "NODE_FAIL": rb"\*\*\* JOB %s ON .* DUE TO NODE FAILURE",
    "PREEMPTED": rb"\*\*\* JOB %s ON .* DUE TO PREEMPTION",
    "TIMEOUT": rb"\*\*\* (JOB|STEP) %s\b.* DUE TO TIME LIMIT",
    "OUT_OF_MEMORY": rb"Detected \d+ oom.kill event.* in StepId=%s\.batch",
    "CANCELLED": rb"\*\*\* JOB %s ON .* CANCELLED AT",
}


def presence_of(jobs: Sequence[Job]) -> tuple[Presence, str]:
    """Says where an attempt stands that has at least one job which is not over."""
    if all(job.state in _NOT_PLACED for job in jobs):
        reason = "" if jobs[0].reason == "None" else f" ({jobs[0].reason})"
        return Presence.QUEUED, f"Slurm job {jobs[0].number} is pending{reason}"
    return Presence.RUNNING, ""


def end_after_running(files: AttemptFiles, claim: Claim, jobs: Sequence[Job], stopped: bool) -> End:
    """Judges an attempt that a node claimed, and whose job is over. Slurm's word counts before the node's."""
    job = next((job for job in jobs if job.number == claim.job), None)
    state = job.state if job else _state_in_log(files, claim.job or "")
    ending, exit_code, report = claim.end or End("", None, {})

    def overruled(ending: Ending, exit_code: int | None, detail: str = "") -> End:
        return End(ending, exit_code, {**report, "detail": detail})

    if ending in (Ending.STOPPED, Ending.TIMED_OUT, Ending.OUT_OF_MEMORY):
        return End(ending, exit_code, report)
    if state in ("TIMEOUT", "DEADLINE"):
        return overruled(Ending.TIMED_OUT, exit_code, f"Slurm ended job {claim.job} as {state}")
    if state == "OUT_OF_MEMORY":
        return overruled(Ending.OUT_OF_MEMORY, exit_code, f"Slurm job {claim.job} ran out of memory")
    # In its GraceTime only a job's `srun` tasks are signalled, so one that had none has done its work.
    if ending in _OWN_ENDINGS and report.get("steps_preempted", job and job.was_preempted):
        return overruled(Ending.PREEMPTED, exit_code)
    if ending and ending != INTERRUPTED:
        return End(ending, exit_code, report)
    if state == "NODE_FAIL":
        return overruled(Ending.LOST, None, f"the node of Slurm job {claim.job} failed")
    if stopped and (ending or state == "CANCELLED"):
        return overruled(Ending.STOPPED, exit_code)
    # Never 0: a job that was cut short and left tidily has still not done its work.
    exit_code = (exit_code or _TERMINATED) if ending else None
    if state == "PREEMPTED" or (job and job.was_preempted):
        return overruled(Ending.PREEMPTED, exit_code)
    if state == "CANCELLED":
        return overruled(Ending.EXITED, exit_code or _KILLED, f"Slurm job {claim.job} was cancelled")
    return overruled(
        Ending.LOST, None, "its batch script was told to end, as when its node shuts down" if ending else ""
    )


def end_without_running(files: AttemptFiles, jobs: Sequence[Job], refusal: str | None) -> End:
    """Judges an attempt that was submitted and has no node's claim, and which no node can claim any more."""
    state = jobs[-1].state if jobs else None
    if files.has_record or state == "COMPLETED" or not (state or refusal):
        return lost_with_its_files()
    if state in ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL"):
        return End(Ending.PREEMPTED, None, {})  # nothing ran, so another attempt is safe
    if state == "FAILED":
        detail = f"Slurm job {jobs[-1].number} failed to start; its node needs python3 and {files.log.parent}"
    elif state:
        detail = f"Slurm job {jobs[-1].number} ended as {state} before it started the command"
    else:
        detail = refusal or ""
    files.explain(detail)
    return End(Ending.UNSTARTABLE, None, {"detail": detail})


def lost_with_its_files() -> End:
    return End(Ending.LOST, None, {"detail": "its Slurm job is over, and no file tells whether it ran"})


def _state_in_log(files: AttemptFiles, job: str) -> str | None:
    tail = files.log_tail() if job.isdigit() else b""
    return next((state for state, words in _STATES_IN_LOG.items() if re.search(words % job.encode(), tail)), None)
