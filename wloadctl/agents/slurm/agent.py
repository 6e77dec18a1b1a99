"""The Slurm agent: one task that keeps comparing what is wanted with the shared folder and the queue.

A round reads each submission, then lists the queue once, then reads each claim. In that order, a job that sbatch
has finished submitting and the list lacks is not in the queue, and one that is over has left all that it will.
"""

import asyncio
import json
import os
import signal
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from wloadctl.agents.host.cache import CodeCache
from wloadctl.agents.host.folders import matching_files
from wloadctl.agents.host.messages import ATTENTION, pack_for_another_host
from wloadctl.agents.host.origin import Ledger
from wloadctl.agents.host.record import DAY, remove_old_claims
from wloadctl.agents.interface import (
    NO_SEARCH,
    Ending,
    Glob,
    Launch,
    Listener,
    Matches,
    Presence,
    Result,
    Runtime,
    Search,
    WriteCode,
)
from wloadctl.agents.slurm import verdict
from wloadctl.agents.slurm.commands import Commands, Job, NoAnswerError, Rejection, job_name, withheld_environment
from wloadctl.agents.slurm.files import AttemptFiles, Claim, End, Submission
from wloadctl.agents.supplier import CodeSupplier

_POLLS_AFTER_A_CHANGE = 20  # times as frequent as in quiet times
_SUBMISSIONS_AT_ONCE = 4
_STOP_TIMEOUT = 30.0  # past the grace, after which Slurm is told to cancel the job itself
_STOP_SIGNAL_OF_1_0_0 = signal.SIGUSR1

_Sighting = tuple[Presence, str]


@dataclass(slots=True, eq=False)
class _Attempt:
    key: str
    files: AttemptFiles
    launch: Launch | None = None
    search: Search = NO_SEARCH
    origin: str | None = None  # where it may have been submitted
    grace: float | None = None
    cancel_at: float | None = None
    forgotten: bool = False
    told: _Sighting | None = (Presence.RUNNING, "")  # as last told or implied; None if an answer is owed
    submitting: asyncio.Task[None] | None = None
    rejection: Rejection | None = None  # of the last submission


@dataclass(slots=True)
class _Round:
    """What a round found, and what is left to do on the event loop."""

    now: float
    submissions: dict[_Attempt, Submission] = field(default_factory=dict)
    news: dict[_Attempt, Result | _Sighting] = field(default_factory=dict)
    to_submit: dict[_Attempt, int] = field(default_factory=dict)  # with the tries so far
    to_signal: dict[signal.Signals, list[Job]] = field(default_factory=dict)
    to_cancel: list[Job] = field(default_factory=list)


class SlurmAgent:
    def __init__(
        self,
        name: str,
        jobs: Path,
        listener: Listener,
        write_code: WriteCode,
        partition: str | None,
        options: Sequence[str],
        shared: Path | None,
        poll: float,
    ) -> None:
        self._name, self._listener = name, listener
        self._jobs, self._mount = jobs.absolute(), shared
        # A folder of our own, because old files in it are deleted.
        self._shared = shared.absolute() / "wloadctl" if shared else self._jobs
        self._ledger = Ledger(str(self._shared), "slurm")
        self._supplier = CodeSupplier(CodeCache(str(self._shared)), jobs, write_code)
        self._origin = self._origin_told = ""
        self._commands = Commands([*options, *([f"--partition={partition}"] if partition else [])])
        self._shortest_pause, self._longest_pause = poll / _POLLS_AFTER_A_CHANGE, poll
        self._loop = asyncio.get_running_loop()
        self._attempts: dict[str, _Attempt] = {}
        self._trouble: str | None = None
        self._answer_owed = False
        self._aged_at = -float(DAY)
        self._called = asyncio.Event()
        self._turns = asyncio.Semaphore(_SUBMISSIONS_AT_ONCE)
        self._tasks = {asyncio.create_task(self._keep_polling())}

    def connect(self) -> None:
        self._answer_owed = True
        self._called.set()

    def start(self, launch: Launch) -> None:
        attempt = self._want(launch.key)
        attempt.launch, attempt.search = launch, launch.search

    def adopt(self, key: str, origin: str, search: Search = NO_SEARCH) -> None:
        attempt = self._want(key)
        if not attempt.launch:  # otherwise we know better
            attempt.origin = origin
        attempt.search, attempt.told, attempt.forgotten = search, None, False

    def stop(self, key: str, grace: float) -> None:
        self._want(key).grace = grace

    def forget(self, key: str) -> None:
        attempt = self._want(key)
        attempt.launch, attempt.forgotten = None, True

    async def list_files(self, globs: Sequence[Glob]) -> list[Matches] | None:
        """Looks from this host, which is taken to see the files that the nodes see."""
        home = os.path.expanduser("~")
        return await asyncio.to_thread(
            lambda: [matching_files(g.pattern, home, g.workdir, home, g.with_folders) for g in globs]
        )

    def keep_code(self, digests: Collection[str]) -> None:
        """A job that is pending cannot have its code delivered again, so the newest attempts count too."""
        launched = (each.launch.code for each in self._attempts.values() if each.launch)
        self._supplier.keep_only({*digests, *filter(None, launched)})

    async def check_runtime(self, runtime: Runtime) -> str | None:
        return "a Slurm agent runs no containers"

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._supplier.close()

    def _want(self, key: str) -> _Attempt:
        self._called.set()
        if key not in self._attempts:
            self._attempts[key] = _Attempt(key, AttemptFiles(self._shared, self._jobs, key))
        return self._attempts[key]

    async def _keep_polling(self) -> None:
        pause = self._shortest_pause
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self._attempts or self._trouble else None):
                    await self._called.wait()
            pause = self._shortest_pause if self._called.is_set() else min(1.25 * pause, self._longest_pause)
            self._called.clear()
            try:
                await self._poll()
            except RuntimeError as error:  # no thread could be started
                self._tell_health(str(error), self._answer_owed)
            await asyncio.sleep(self._shortest_pause)  # however often we are called, the controller is not flooded

    async def _poll(self) -> None:
        found, owed = _Round(self._loop.time()), self._answer_owed
        attempts = list(self._attempts.values())
        submitting = {attempt for attempt in attempts if attempt.submitting}
        try:
            await asyncio.to_thread(self._read_submissions, attempts, found)
            if found.submissions or owed or self._trouble:
                queue = await self._commands.list_jobs()
                self._tell_health(None, owed)
                await asyncio.to_thread(self._examine_all, queue, submitting, found)
        except NoAnswerError as error:
            self._tell_health(str(error), owed)
            found.news |= {a: (Presence.UNREACHABLE, str(error)) for a in attempts if a not in found.news}
        for attempt, news in found.news.items():
            self._tell(attempt, news)
        for attempt, tries in found.to_submit.items():
            attempt.submitting = asyncio.create_task(self._submit(attempt, tries))
            self._tasks.add(attempt.submitting)
            attempt.submitting.add_done_callback(self._tasks.discard)
        # The stopping is left to our batch script, because Slurm's own grace is the same for all jobs.
        for number, jobs in found.to_signal.items():
            await self._commands.cancel(jobs, "--batch", f"--signal={number.name}")
        await self._commands.cancel(found.to_cancel)

    def _tell_health(self, trouble: str | None, owed: bool) -> None:
        if owed or trouble != self._trouble or (trouble is None and self._origin != self._origin_told):
            if trouble is None:
                self._origin_told = self._origin
                self._loop.call_soon(self._listener.agent_up, self._name, self._origin)
            else:
                self._loop.call_soon(self._listener.agent_down, self._name, trouble)
            self._answer_owed = False
        self._trouble = trouble

    def _tell(self, attempt: _Attempt, news: Result | _Sighting) -> None:
        unstarted = news == (Presence.UNSTARTED, "")
        if unstarted and (attempt.launch or attempt.grace is not None):
            return  # overtaken by a call during the round
        if isinstance(news, Result) or unstarted:
            del self._attempts[attempt.key]
        if attempt.forgotten:
            return
        if isinstance(news, Result):
            self._loop.call_soon(self._listener.attempt_ended, attempt.key, news)
        elif news != attempt.told:
            attempt.told = news
            self._loop.call_soon(self._listener.attempt_seen, attempt.key, *news)

    async def _submit(self, attempt: _Attempt, tries: int) -> None:
        try:
            code = attempt.launch and attempt.launch.code
            if code and (undelivered := await self._supplier.deliver(code)):
                attempt.rejection = Rejection(
                    f"its code cannot be delivered: {undelivered.problem}", undelivered.is_final
                )
                tries += 1  # so that the next is not made at once
                return
            async with self._turns:
                if not attempt.launch:  # it has been forgotten meanwhile
                    return
                base_env = withheld_environment(attempt.launch.base_env)
                launch = json.dumps({**pack_for_another_host(attempt.launch), "base_env": base_env})
                submission = await asyncio.to_thread(attempt.files.begin_submission, tries, launch.encode())
                if submission is None:
                    return
                try:
                    attempt.origin = self._origin
                    await asyncio.to_thread(self._ledger.add, attempt.key)
                    if attempt.launch and attempt.grace is None:
                        order = json.dumps({"jobs": str(self._shared), "key": attempt.key})
                        log = attempt.files.log
                        attempt.rejection = await self._commands.submit(attempt.key, order, log, submission)
                finally:
                    os.close(submission)
        except OSError as error:
            attempt.rejection = Rejection(f"sbatch cannot be run: {error.strerror}", is_final=False)
        except ValueError as error:
            attempt.rejection = Rejection(f"sbatch cannot be run: {error}", is_final=True)
        finally:
            attempt.submitting = None
            if not tries:
                self._called.set()

    # The methods below touch the shared folder, and run in a thread.

    def _read_submissions(self, attempts: Sequence[_Attempt], found: _Round) -> None:
        if self._mount:
            if not os.path.isdir(self._mount):
                raise NoAnswerError(f"the shared folder {self._mount} is not there")
            if found.now - self._aged_at > DAY:
                self._aged_at = found.now
                remove_old_claims(str(self._shared))
        self._origin = f"slurm/{self._ledger.name()} {self._shared}"
        for attempt in attempts:
            try:
                self._read_submission(attempt, found)
            except (OSError, ValueError, IndexError) as error:
                found.news[attempt] = Presence.UNREACHABLE, f"its files cannot be used: {error}"

    def _read_submission(self, attempt: _Attempt, found: _Round) -> None:
        files = attempt.files
        submission = files.submission()
        is_foreign = attempt.origin is not None and attempt.origin.partition(" ")[2] != str(self._shared)
        is_foreign = is_foreign and not submission.tries
        if attempt.forgotten and (submission.end or is_foreign or attempt.grace is None):
            if submission.tries:
                files.withhold()
            files.drop()
            found.news[attempt] = Result(Ending.LOST, None)  # which nobody is told
        elif submission.end:
            found.news[attempt] = files.result(submission.end, attempt.search)
        elif is_foreign:
            reason = f"it was not submitted through {self._shared}, and this agent sees no other folder"
            found.news[attempt] = Presence.UNREACHABLE, reason
        else:
            if attempt.grace is not None and attempt.grace != submission.grace:
                try:
                    files.note_stop(attempt.grace)
                except OSError:  # the node cannot be told, so Slurm has to stop it
                    attempt.cancel_at = found.now
                submission = replace(submission, grace=attempt.grace)
            found.submissions[attempt] = submission

    def _examine_all(self, queue: Mapping[str, Sequence[Job]], submitting: set[_Attempt], found: _Round) -> None:
        for attempt, submission in found.submissions.items():
            jobs = queue.get(job_name(attempt.key), ())
            news: Result | _Sighting
            try:
                state = self._examine(attempt, submission, jobs, attempt in submitting, found)
                if isinstance(state, End):
                    attempt.files.note_end(state)
                    news = attempt.files.result(state, attempt.search)
                    if attempt.forgotten:
                        attempt.files.drop()
                else:
                    news = state
                    attempt.files.copy_log()
            except (OSError, ValueError, IndexError) as error:
                news = Presence.UNREACHABLE, f"its files cannot be used: {error}"
            found.news[attempt] = news

    def _examine(
        self, attempt: _Attempt, submission: Submission, jobs: Sequence[Job], submitting: bool, found: _Round
    ) -> End | _Sighting:
        files, claim = attempt.files, attempt.files.claim()
        is_stopping = submission.grace is not None
        if live := [job for job in jobs if not job.over and not (claim and claim.end and claim.job != job.number)]:
            if submission.grace is not None:
                attempt.cancel_at = attempt.cancel_at or found.now + submission.grace + _STOP_TIMEOUT
                self._stop(attempt, claim, live, found)
            return verdict.presence_of(live)
        if claim and claim.job is not None:
            return verdict.end_after_running(files, claim, jobs, is_stopping)
        rejection = attempt.rejection
        waiting = Presence.QUEUED, rejection.words if rejection and not rejection.is_final else "being handed to Slurm"
        if submitting or submission.in_progress:
            return waiting
        refusal = rejection.words if rejection and rejection.is_final else None
        lost_its_files = not submission.tries and (bool(jobs) or self._may_have_been_submitted(attempt))
        if not (claim or jobs or submission.accepted or refusal or is_stopping or lost_its_files):
            if not attempt.launch:
                return Presence.UNSTARTED, ""
            found.to_submit[attempt] = submission.tries
            return waiting
        if not files.withhold():
            return Presence.RUNNING, ""  # a job that sbatch gave up on was accepted after all
        if is_stopping:
            return End(Ending.STOPPED, None, {})
        return verdict.lost_with_its_files() if lost_its_files else verdict.end_without_running(files, jobs, refusal)

    def _may_have_been_submitted(self, attempt: _Attempt) -> bool:
        if attempt.origin is None:
            return False
        ledger = attempt.origin.partition(" ")[0].partition("/")[2]
        return not self._ledger.rules_out(attempt.key, ledger)

    def _stop(self, attempt: _Attempt, claim: Claim | None, live: Sequence[Job], found: _Round) -> None:
        assert attempt.cancel_at is not None
        if not claim:
            with suppress(OSError):
                if not attempt.files.withhold():
                    claim = attempt.files.claim()
        for job in live:
            is_ours = claim and claim.job in (job.number, "")
            if not claim or not is_ours or job.state == "SUSPENDED" or found.now >= attempt.cancel_at:
                found.to_cancel.append(job)
            elif not claim.end:
                found.to_signal.setdefault(ATTENTION if claim.has_keeper else _STOP_SIGNAL_OF_1_0_0, []).append(job)
