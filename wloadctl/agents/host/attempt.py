"""One attempt in its keeper: the claim, the commands one after another, and the result."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from .cache import CodeCache
from .commands import Account, UnstartableError, spawn
from .family import new_process_group
from .folders import code_path, home_of, working_folder
from .job import Job, LostError, Signals
from .logfile import LogWriter
from .masking import Masker, forms_of_all, masked
from .messages import with_code_at
from .processes import MARKER
from .record import LOG, RECORD, holds_only, open_for_appending, read_record, report_line, write_lines
from .report import Finder, prepare_outputs, remove_outputs, take_outputs

if TYPE_CHECKING:
    from wloadctl.agents.interface import Launch

    from .contained import ContainedJob
    from .copies import CodeCopy
    from .origin import Ledger
    from .processes import Identity
    from .record import Report

# A host that shuts down signals its processes one by one, so a command may end on its SIGTERM before ours arrives,
# and with exit 0 if it leaves tidily. Its result waits a moment for that, though for no large part of a short job.
_LAG_AFTER_SIGTERM, _LONGEST_LAG, _SHORTEST_LAG = 0.5, 0.05, 0.003
_LOG_DESCRIPTORS = (1, 2)  # by these a keeper is found if its record is deleted, and its own faults are logged


class Owner(Protocol):
    """What an attempt needs of its keeper."""

    jobs: str
    env: dict[str, str]
    claim: str
    identity: Identity
    signals: Signals
    ledger: Ledger

    def fork_reader(self) -> bool: ...


class Attempt:
    def __init__(self, keeper: Owner, launch: Launch, user: str) -> None:
        """Makes ready, but changes nothing: the attempt may not have been stored yet."""
        self._keeper, self._launch = keeper, launch
        self._stem = f"{keeper.jobs}/{launch.key}"
        self._path = self._stem + RECORD
        texts = list(launch.search.texts)
        if launch.after:
            texts += filter(None, [launch.after.required, *launch.after.forbidden])
        self._secrets = forms_of_all(map(os.fsencode, launch.secrets), launch.encoding)
        self._finder = Finder(texts, launch.search.encodings, launch.search.message, self._secrets)
        self._masker = Masker(self._secrets)
        self._log = LogWriter(_LOG_DESCRIPTORS[0], launch.maxlog)
        self._contained = self._contained_job() if launch.container else None
        self._job = self._contained or Job(launch, self._path, keeper.signals, self._printed, self._note)
        self._account = Account(user)
        self._host_env = {**(keeper.env if launch.base_env is None else launch.base_env), **self._account.env}
        self._work_out_environment()
        self._copy: CodeCopy | None = None
        self._outputs = self._detail = self._real_folder = ""
        self.has_begun = self._has_log = False
        self.leaves_keeper_free = True
        self.result: tuple[str, int | None, float, Report] | None = None  # as recorded, with its monotonic time

    def run(self) -> None:
        """Runs the attempt unless another keeper owns it. Raises OSError if the host lacks the means to begin."""
        if not self._claim():
            return
        began = time.monotonic()
        try:
            self._keeper.ledger.add(self._launch.key)
            ending, exit_code = self._run_commands()
        except UnstartableError as refusal:
            ending, exit_code, self._detail = "unstartable", None, str(refusal)
            self._open_log()
            self._logged(os.fsencode(f"wloadctl: cannot start the job: {refusal}\n"))
        except LostError as loss:
            ending, exit_code, self._detail = "lost", None, str(loss)
        except OSError:
            if not self.has_begun:
                remove_outputs(self._outputs)
                self._job.tidy()
                self._note("again")
            raise
        lag = min((time.monotonic() - began) / 10, _LONGEST_LAG)
        self._job.pause(_LAG_AFTER_SIGTERM if exit_code == 128 + signal.SIGTERM else lag if lag > _SHORTEST_LAG else 0)
        self._finish(ending, exit_code)

    def close(self) -> None:
        """Lets go of the attempt. If background processes can still print, a new process reads on for them."""
        os.close(self._record)
        if self._job.is_printing and self._keeper.fork_reader():
            try:
                self._job.drain()
                self._finish_log()
                remove_outputs(self._outputs)
            finally:
                os._exit(0)
        self._job.close()
        for descriptor in _LOG_DESCRIPTORS:
            os.dup2(0, descriptor)

    def _contained_job(self) -> ContainedJob:
        from .contained import ContainedJob  # only here, like `copies`, so that other keepers stay small

        return ContainedJob(self._launch, self._path, self._keeper.signals, self._printed, self._note, self._logged)

    def _work_out_environment(self) -> None:
        launch = self._launch
        self._folder = os.path.normpath(working_folder(launch.folder, launch.workdir, home_of(self._host_env)))
        self._env = {**self._host_env, **launch.env, "PWD": self._folder, MARKER: self._path}

    def _take_code(self, digest: str) -> tuple[str, str]:
        """Gets a copy of the code. Returns its path, and the one that stands for it in the launch."""
        from .copies import CodeCopy

        self._copy = CodeCopy(CodeCache(self._keeper.jobs), digest, self._account)
        path, stand_in = self._copy.path, code_path(digest)
        if not self._contained:
            self._launch = with_code_at(self._launch, stand_in, path)
            self._work_out_environment()
        self._job.pause(0)  # a stop may have come meanwhile
        return path, stand_in

    def _claim(self) -> bool:
        """Opens the record, and says whether this keeper is to run the attempt."""
        self._record = open_for_appending(self._path)
        if os.fstat(self._record).st_size and read_record(self._path).ending:
            return False  # a claim would change the time at which it seems to have ended
        self._note(self._keeper.claim)
        if holds_only(self._record, self._keeper.claim):
            return True
        record = read_record(self._path)
        if record.owner != self._keeper.identity or record.ending:
            return False
        if record.grace is not None:
            self._note("stopped")
        return record.grace is None

    def _note(self, *lines: str) -> None:
        write_lines(self._record, *lines)

    def _open_log(self) -> None:
        """Opens the log, if that was not done before. It can wait until the first command is under way."""
        if self._has_log:
            return
        self._has_log = True
        try:
            log = open_for_appending(self._stem + LOG)
        except OSError:
            return  # the descriptors stay read-only, so the report will say how much could not be written
        for descriptor in _LOG_DESCRIPTORS:
            os.dup2(log, descriptor)
        os.close(log)

    def _printed(self, output: bytes) -> None:
        self._finder.feed(output)
        self._logged(output)

    def _logged(self, output: bytes) -> None:
        self._log.write(self._masker.feed(output))

    def _finish_log(self) -> None:
        if rest := self._masker.flush():
            self._log.write(rest)
        self._log.finish()

    def _run_commands(self) -> tuple[str, int | None]:
        if self._launch.refusal:
            raise UnstartableError(self._launch.refusal)
        self._account.check()
        code_paths = self._take_code(self._launch.code) if self._launch.code else None
        launch = self._launch
        if self._contained:
            self._outputs = self._contained.prepare(self._stem, self._account, self._host_env, code_paths)
        elif launch.outputs:
            self._outputs = self._env["WLOADCTL_OUTPUT"] = prepare_outputs(self._stem, self._record, self._account)
        if launch.before and (code := self._run_command(launch.before, "")) != 0:
            return "before_failed", code
        exit_code = self._run_command(launch.command, launch.script)
        if launch.after and self._has_succeeded(exit_code):
            code = self._run_command(launch.after.command, "")
            if code:
                return "after_failed", code
        return "exited", exit_code

    def _has_succeeded(self, exit_code: int | None) -> bool:
        tests, printed = self._launch.after, self._finder.printed
        assert tests
        return (
            exit_code in tests.codes
            and (not tests.required or printed[tests.required])
            and not any(printed.get(text) for text in tests.forbidden)
            and not self._finder.report().keys() & {"message_too_large", "message_has_secret"}
            and not (self._copy and self._copy.damage())
        )

    def _run_command(self, line: str, script: str) -> int | None:
        """Returns the command's exit code, or None if the attempt was cut short before it."""
        if self._contained and not self._is_cut_short():
            self.has_begun = True
            self._open_log()
            return self._contained.run(line, script, self._launch.env)
        while not self._is_cut_short():
            try:
                pid, pipe = self._spawn(line, script)
            except OSError:
                if not self.has_begun:
                    raise
                self._job.pause(1)  # it is too late to give the claim back
            else:
                self.has_begun = True
                self._open_log()
                return self._job.follow(pid, pipe)
        return None

    def _spawn(self, line: str, script: str) -> tuple[int, int]:
        reading, writing = os.pipe()
        group = None
        try:
            group = new_process_group()
            if self._account.is_other:
                os.fchmod(writing, 0o666)  # or it could not open /dev/stderr
            with self._account.acting():
                try:
                    os.chdir(self._folder)
                    self._real_folder = os.getcwd()
                except (OSError, ValueError) as error:
                    why = getattr(error, "strerror", error)
                    raise UnstartableError(f"its workdir {self._folder} cannot be entered: {why}") from None
                return spawn(self._launch, line, script, self._env, writing, group), reading
        except BaseException:
            os.close(reading)
            raise
        finally:
            os.close(writing)
            if group:
                os.waitpid(group, 0)
            os.chdir("/")  # so that an idle keeper keeps no file system busy

    def _is_cut_short(self) -> bool:
        return self._job.is_stopping or self._keeper.signals.is_shutting_down

    def _finish(self, ending: str, exit_code: int | None) -> None:
        job = self._job
        result = ending if exit_code is None else f"{ending} {exit_code}"
        if self._is_cut_short():
            job.wait_for_all()
        else:
            report, is_whole = self._report()
            lines = [report_line(report), result if is_whole else "lost"]
            self._write_result(*lines)
            self.leaves_keeper_free = not (job.family.is_alive or job.is_printing or self._contained)
            if is_whole and holds_only(self._record, self._keeper.claim, *lines):
                self.result = ending, exit_code, time.monotonic(), report
                return
            record = read_record(self._path)
            if record.ending or record.grace is None:
                self.leaves_keeper_free &= record.owner == self._keeper.identity
                return
            job.stop(record.grace)  # it came just before the result
            job.wait_for_all()
        self.leaves_keeper_free = False
        if self._keeper.signals.is_shutting_down and (job.limit_passed or not job.is_stopping):
            self._detail = "its keeper was told to end, as when its host shuts down"
            lines = ["lost"]
        else:
            lines = [job.stop_line(), result, "stopped"] if job.limit_passed else [result, "stopped"]
            if job.limit_passed == "out_of_memory":
                self._detail = job.excess()
        self._write_result(report_line(self._report()[0]), *lines)

    def _report(self) -> tuple[Report, bool]:
        """Finishes the log and gathers the report. Also says whether that holds all that the job has left."""
        self._finish_log()
        report, details, is_whole = self._finder.report(), [self._detail, *self._job.remarks], True
        if self.has_begun:
            report.update(self._job.usage(), folder=self._real_folder)
        if copy := self._copy:
            if damage := copy.damage():
                report["code_damage"] = f"its read-only copy of the code was altered while it ran: {damage}"
            copy.close()
            self._copy = None
        if self._log.unwritten:
            details.append(f"{self._log.unwritten:,} bytes of its output could not be written to its log")
        try:
            report.update(take_outputs(self._outputs, self._account, self._secrets) if self._outputs else {})
        except OSError as error:
            details.append(f"its $WLOADCTL_OUTPUT cannot be read: {error.strerror}")
            is_whole = False
        self._job.tidy()
        if detail := os.fsencode("; ".join(filter(None, details))):
            report["detail"] = os.fsdecode(masked(detail, self._secrets, 0, len(detail)))
        return report, is_whole

    def _write_result(self, *lines: str) -> None:
        """Keeps trying while the disk is full, unless the record has been deleted."""
        while True:
            with suppress(OSError):
                self._note(*lines)
                return
            if not os.path.exists(self._path):
                return
            self._job.pause(1)
