"""An attempt's files on the folder that the nodes share. All of this may block, and is called from a thread."""

import errno
import fcntl
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wloadctl.agents.host.batch import CLAIM, SUBMISSION, claim
from wloadctl.agents.host.record import TORN, age_of, append_line
from wloadctl.agents.interface import Ending, Result, log_path

_WITHHELD = "withheld"
_LOG_TAIL = 1 << 16


@dataclass(frozen=True, slots=True)
class Submission:
    tries: int = 0  # how often sbatch was called
    in_progress: bool = False
    accepted: bool = False
    grace: float | None = None
    result: Result | None = None  # as it was reported


@dataclass(frozen=True, slots=True)
class Claim:
    job: str | None  # the Slurm job that ran the attempt; None if the daemon took it so that none would
    result: Result | None = None
    interrupted: bool = False  # Slurm ended it
    exit_code: int | None = None


class AttemptFiles:
    def __init__(self, shared: Path, jobs: Path, key: str) -> None:
        self.log, self._copy = log_path(shared, key), log_path(jobs, key)
        self._submission, self._claim = f"{shared}/{key}{SUBMISSION}", f"{shared}/{key}{CLAIM}"

    def submission(self) -> Submission:
        try:
            with open(self._submission, "rb") as file:
                in_progress = not _lock(file.fileno(), fcntl.LOCK_SH)
                lines = _words(file.read())
        except FileNotFoundError:
            return Submission()
        graces = [float(line[1]) for line in lines if line[0] == "stop"]
        ends = [line[1:] for line in lines if line[0] == "ended"]
        return Submission(
            tries=lines.count(["submit"]),
            in_progress=in_progress,
            accepted=any(line[0].partition(";")[0].isdigit() for line in lines),
            grace=graces[-1] if graces else None,
            result=_result(ends[0], self._submission) if ends else None,
        )

    def begin_submission(self, tries: int) -> int | None:
        """The locked descriptor to give sbatch, or None if there have been other than `tries` tries by now."""
        self.log.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(os.open(self._submission, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "r+b", 0) as file:
            if not _lock(file.fileno(), fcntl.LOCK_EX) or _words(file.read()).count(["submit"]) != tries:
                return None
            os.close(os.open(self.log, os.O_WRONLY | os.O_CREAT, 0o600))
            file.write(b"submit\n")
            os.fsync(file.fileno())
            return os.dup(file.fileno())

    def note_stop(self, grace: float) -> None:
        append_line(self._submission, f"stop {grace}")

    def note_end(self, result: Result) -> None:
        """Keeps a verdict that rests on what Slurm will soon have forgotten."""
        code = "" if result.exit_code is None else f" {result.exit_code}"
        append_line(self._submission, f"ended {result.ending}{code}")

    def withhold(self) -> bool:
        """Sees to it that no node starts the attempt. False if one already has."""
        self.log.parent.mkdir(0o700, parents=True, exist_ok=True)
        claim(self._claim, _WITHHELD)
        return self.claim() == Claim(None)

    def claim(self) -> Claim | None:
        try:
            os.close(os.open(self.log.parent, os.O_RDONLY))  # makes NFS check what it has cached of the folder
            first, *rest = _words(Path(self._claim).read_bytes()) or [["job", ""]]
        except FileNotFoundError:
            return None
        if first == [_WITHHELD]:
            return Claim(None)
        if rest and rest[0][0] == "interrupted":
            return Claim(first[-1], interrupted=True, exit_code=int(rest[0][1]) if rest[0][1:] else None)
        return Claim(first[-1], _result(rest[0], self._claim) if rest else None)

    def log_tells_of_preemption(self, job: str) -> bool:
        """Slurm forgets a job minutes after its end, but leaves the cause in its output."""
        with suppress(FileNotFoundError), self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - _LOG_TAIL))
            return bool(re.search(rb"\*\*\* JOB %s ON .* DUE TO PREEMPTION" % job.encode(), log.read(_LOG_TAIL)))
        return False

    def explain(self, text: str) -> None:
        append_line(str(self.log), f"wloadctl: {text}")

    def copy_log(self) -> None:
        if self.log == self._copy:
            return
        with suppress(FileNotFoundError), self.log.open("rb") as log:
            self._copy.parent.mkdir(0o700, parents=True, exist_ok=True)
            with open(os.open(self._copy, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as copy:
                if copy.tell() > os.fstat(log.fileno()).st_size:  # the job truncated it
                    copy.truncate(0)
                else:
                    log.seek(copy.tell())
                shutil.copyfileobj(log, copy)

    def drop_log(self) -> None:
        if self.log != self._copy:
            self.log.unlink(missing_ok=True)


def _lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        # Without locks a crash may cost a second submission, which the claim keeps from running.
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    return True


def _words(content: bytes) -> list[list[str]]:
    """Each whole line, split."""
    lines = content.decode("ascii", "replace").split("\n")[:-1]
    return [line.split() for line in lines if line.strip() and not line.endswith(TORN)]


def _result(words: list[str], path: str) -> Result:
    return Result(Ending(words[0]), int(words[1]) if words[1:] else None, age_of(path))
