"""An attempt's files on the folder that the nodes share. All of this may block, and is called from a thread."""

import errno
import fcntl
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wloadctl.agents.host.batch import CLAIM, LAUNCH, SUBMISSION, claim
from wloadctl.agents.host.logfile import ALLOWANCE, has_room, rest_without_room
from wloadctl.agents.host.record import OUTPUTS, RECORD, TORN, age_of, append_lines, report_line
from wloadctl.agents.host.report import is_answered, remove_outputs, search_log
from wloadctl.agents.interface import Ending, Result, Search, log_path
from wloadctl.agents.results import result_of

INTERRUPTED = "interrupted"  # a node's word for an attempt whose batch script got SIGTERM
_WITHHELD = "withheld"
_LOG_TAIL = 1 << 16
_PIECE = 1 << 20


class End(NamedTuple):
    ending: str
    exit_code: int | None
    report: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Submission:
    tries: int = 0  # how often sbatch was called
    in_progress: bool = False
    accepted: bool = False
    grace: float | None = None
    end: End | None = None  # the verdict


@dataclass(frozen=True, slots=True)
class Claim:
    job: str | None  # the Slurm job that ran the attempt, or "" if that is unknown; None if the daemon withheld it
    has_keeper: bool = False  # otherwise release 1.0.0 submitted it
    end: End | None = None  # as the node saw it


class AttemptFiles:
    def __init__(self, shared: Path, jobs: Path, key: str) -> None:
        self.log, self._copy = log_path(shared, key), log_path(jobs, key)
        self._stem = f"{shared}/{key}"
        self._submission, self._claim, self._launch = (self._stem + suffix for suffix in (SUBMISSION, CLAIM, LAUNCH))

    @property
    def has_record(self) -> bool:
        return os.path.exists(self._stem + RECORD)

    def submission(self) -> Submission:
        try:
            with open(self._submission, "rb") as file:
                in_progress = not _lock(file.fileno(), fcntl.LOCK_SH)
                lines = _lines(file.read())
        except FileNotFoundError:
            return Submission()
        graces = [float(rest) for word, rest in lines if word == "stop"]
        ends = [rest for word, rest in lines if word == "ended"]
        return Submission(
            tries=lines.count(("submit", "")),
            in_progress=in_progress,
            accepted=any(word.partition(";")[0].isdigit() for word, _ in lines),
            grace=graces[-1] if graces else None,
            end=_end(ends[0], lines) if ends else None,
        )

    def begin_submission(self, tries: int, launch: bytes) -> int | None:
        """Leaves the launch for the node, and returns the locked descriptor to give sbatch.

        Returns None if there have been other than `tries` tries by now.
        """
        self.log.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(os.open(self._submission, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "r+b", 0) as file:
            if not _lock(file.fileno(), fcntl.LOCK_EX) or _lines(file.read()).count(("submit", "")) != tries:
                return None
            os.close(os.open(self.log, os.O_WRONLY | os.O_CREAT, 0o600))
            # The job of an earlier try may have been accepted after all, and be reading it.
            if not tries or not os.path.exists(self._launch):
                with open(os.open(self._launch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as private:
                    private.write(launch)
                    private.flush()
                    os.fsync(private.fileno())
            file.write(b"submit\n")
            os.fsync(file.fileno())
            return os.dup(file.fileno())

    def note_stop(self, grace: float) -> None:
        append_lines(self._submission, f"stop {grace}")

    def note_end(self, end: End) -> None:
        """Keeps a verdict that rests on what Slurm will soon have forgotten."""
        code = "" if end.exit_code is None else f" {end.exit_code}"
        append_lines(self._submission, report_line(end.report), f"ended {end.ending}{code}")
        Path(self._launch).unlink(missing_ok=True)
        remove_outputs(self._stem + OUTPUTS)

    def result(self, end: End, search: Search) -> Result:
        """Brings the log here, and completes a verdict with what was to be looked for in it."""
        ending, report = end.ending, end.report
        if ending == Ending.EXITED and not is_answered(search, report):
            ending, report = search_log(search, report, str(self.log))
        self.copy_log(is_complete=True)
        claimed = self.claim()
        return result_of(
            ending, end.exit_code, age_of(self._claim if claimed and claimed.end else self._submission), report
        )

    def withhold(self) -> bool:
        """Sees to it that no node starts the attempt. False if one already has."""
        self.log.parent.mkdir(0o700, parents=True, exist_ok=True)
        claim(self._claim, _WITHHELD)
        return self.claim() == Claim(None)

    def claim(self) -> Claim | None:
        try:
            os.close(os.open(self.log.parent, os.O_RDONLY))  # makes NFS check what it has cached of the folder
            (word, rest), *later = _lines(Path(self._claim).read_bytes()) or [("", "")]
        except FileNotFoundError:
            return None
        if word == _WITHHELD:
            return Claim(None)
        if word != "job":  # it is being written, or was deleted while the job ran
            return Claim("", has_keeper=True)
        job, _, owner = rest.partition(" ")
        ends = [" ".join(line) for line in later if line[0] != "report"]
        return Claim(job, owner == "keeper", _end(ends[0], later) if ends else None)

    def log_tail(self) -> bytes:
        with suppress(FileNotFoundError), self.log.open("rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - _LOG_TAIL))
            return log.read(_LOG_TAIL)
        return b""

    def explain(self, text: str) -> None:
        append_lines(str(self.log), f"wloadctl: {text}")

    def copy_log(self, is_complete: bool = False) -> None:
        """Copies as much as the disk here has room for, and the end of a complete log in any case."""
        if self.log == self._copy:
            return
        with suppress(FileNotFoundError), self.log.open("rb") as log:
            self._copy.parent.mkdir(0o700, parents=True, exist_ok=True)
            with open(os.open(self._copy, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab", 0) as copy:
                offset, size = copy.tell(), os.fstat(log.fileno()).st_size
                if offset > size:  # truncated, as a job that release 1.0.0 started can do
                    offset = copy.truncate(0)
                while offset < size:
                    fits = _PIECE if has_room(copy.fileno(), _PIECE) else ALLOWANCE - offset
                    if fits <= 0 or not (piece := os.pread(log.fileno(), fits, offset)):
                        break
                    offset += copy.write(piece)
                if is_complete and offset < size:
                    copy.write(rest_without_room(log.fileno(), offset, size))

    def drop(self) -> None:
        """Deletes what is not needed to keep the attempt from running again."""
        Path(self._launch).unlink(missing_ok=True)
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


def _lines(content: bytes) -> list[tuple[str, str]]:
    """Splits each whole line into its first word and the rest."""
    lines = content.decode("ascii", "replace").split("\n")[:-1]
    return [line.strip().partition(" ")[::2] for line in lines if line.strip() and not line.endswith(TORN)]


def _end(text: str, lines: list[tuple[str, str]]) -> End:
    ending, *code = text.split()
    reports = [rest for word, rest in lines if word == "report"]
    return End(ending, int(code[0]) if code else None, json.loads(reports[-1]) if reports else {})
