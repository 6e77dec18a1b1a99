"""The Slurm agent: one task that keeps comparing what is wanted with the shared folder and the queue.

A round reads each submission, then lists the queue once, then reads each claim. In that order, a job that sbatch
has finished submitting and the list lacks is not in the queue, and one that is over has left all that it will.
"""

import asyncio
import errno
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from wloadctl.agents.host.ageing import DAY, remove_old_claims
from wloadctl.agents.host.folders import matching_files, seconds_unchanged
from wloadctl.agents.host.messages import pack_launch
from wloadctl.agents.interface import NO_SEARCH, Ending, Glob, Launch, Listener, Matches, Presence, Result, Search
from wloadctl.agents.slurm import commands, verdict
from wloadctl.agents.slurm.commands import Job, NoAnswerError
from wloadctl.agents.slurm.files import AttemptFiles, Submission

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
_SUBMISSIONS_AT_ONCE = 4
_STOP_PATIENCE = 30.0  # past the grace, after which Slurm is told to cancel the job itself

_Sighting = tuple[Presence, str]


@dataclass(slots=True, eq=False)
class _Attempt:
    key: str
    files: AttemptFiles
    launch: Launch | None = None
    origin: str | None = None
    grace: float | None = None
    cancel_at: float | None = None
    forgotten: bool = False
    told: _Sighting | None = (Presence.RUNNING, "")  # as last told or implied; None if an answer is owed
    submitting: asyncio.Task[None] | None = None
    refusal: str | None = None
    trouble: str = ""  # why the last submission could not be made


@dataclass(slots=True)
class _Round:
    """What a round found, and what is left to do on the event loop."""

    now: float
    submissions: dict[_Attempt, Submission] = field(default_factory=dict)
    news: dict[_Attempt, Result | _Sighting] = field(default_factory=dict)
    to_submit: dict[_Attempt, int] = field(default_factory=dict)  # with the tries so far
    to_signal: list[str] = field(default_factory=list)
    to_cancel: list[str] = field(default_factory=list)


class SlurmAgent:
    def __init__(
        self,
        name: str,
        jobs: Path,
        listener: Listener,
        partition: str | None,
        options: Sequence[str],
        shared: Path | None,
    ) -> None:
        self._name, self._listener = name, listener
        self._jobs, self._mount = jobs.absolute(), shared
        # A folder of our own, because old files in it are deleted.
        self._shared = shared.absolute() / "wloadctl" if shared else self._jobs
        self._origin = f"slurm {self._shared}"
        self._options = [*options, *([f"--partition={partition}"] if partition else [])]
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
        self._want(launch.key).launch = launch

    def adopt(self, key: str, origin: str, search: Search = NO_SEARCH) -> None:
        attempt = self._want(key)
        attempt.origin, attempt.told, attempt.forgotten = origin, None, False

    def stop(self, key: str, grace: float) -> None:
        self._want(key).grace = grace

    def forget(self, key: str) -> None:
        attempt = self._want(key)
        attempt.launch, attempt.forgotten = None, True

    async def look(self, globs: Sequence[Glob]) -> list[float | None]:
        """Looks from this host, which is taken to see the files that the nodes see."""
        home = os.path.expanduser("~")
        return await asyncio.to_thread(lambda: [seconds_unchanged(g.pattern, home, g.workdir, home) for g in globs])

    async def list_files(self, globs: Sequence[Glob]) -> list[Matches] | None:
        """Looks from this host, which is taken to see the files that the nodes see."""
        home = os.path.expanduser("~")
        return await asyncio.to_thread(lambda: [matching_files(g.pattern, home, g.workdir, home) for g in globs])

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _want(self, key: str) -> _Attempt:
        self._called.set()
        if key not in self._attempts:
            self._attempts[key] = _Attempt(key, AttemptFiles(self._shared, self._jobs, key))
        return self._attempts[key]

    async def _keep_polling(self) -> None:
        pause = _SHORTEST_PAUSE
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self._attempts or self._trouble else None):
                    await self._called.wait()
            pause = _SHORTEST_PAUSE if self._called.is_set() else min(1.25 * pause, _LONGEST_PAUSE)
            self._called.clear()
            try:
                await self._poll()
            except RuntimeError as error:  # no thread could be started
                self._tell_health(str(error), self._answer_owed)
            await asyncio.sleep(_SHORTEST_PAUSE)  # however often we are called, the controller is not flooded

    async def _poll(self) -> None:
        found, owed = _Round(self._loop.time()), self._answer_owed
        attempts = list(self._attempts.values())
        submitting = {attempt for attempt in attempts if attempt.submitting}
        try:
            await asyncio.to_thread(self._read_submissions, attempts, found)
            if found.submissions or owed or self._trouble:
                queue = await commands.list_jobs()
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
        await commands.ask_to_stop(found.to_signal)
        await commands.cancel(found.to_cancel)

    def _tell_health(self, trouble: str | None, owed: bool) -> None:
        if owed or trouble != self._trouble:
            if trouble is None:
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
            async with self._turns:
                submission = await asyncio.to_thread(attempt.files.begin_submission, tries)
                if submission is None:
                    return
                try:
                    if attempt.launch and attempt.grace is None:
                        order = json.dumps({"jobs": str(self._shared), "launch": pack_launch(attempt.launch)})
                        log = attempt.files.log
                        attempt.refusal = await commands.submit(attempt.key, order, log, self._options, submission)
                        attempt.trouble = "sbatch could not hand it over"
                finally:
                    os.close(submission)
        except OSError as error:
            attempt.trouble = f"sbatch cannot be run: {error.strerror}"
            if error.errno == errno.E2BIG:
                attempt.refusal = "cannot start the job: its command or its environment is too long"
        except ValueError as error:
            attempt.refusal = f"sbatch cannot be run: {error}"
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
        for attempt in attempts:
            try:
                self._read_submission(attempt, found)
            except (OSError, ValueError, IndexError) as error:
                found.news[attempt] = Presence.UNREACHABLE, f"its files cannot be used: {error}"

    def _read_submission(self, attempt: _Attempt, found: _Round) -> None:
        files = attempt.files
        submission, claim = files.submission(), files.claim()
        result = submission.result or (claim.result if claim else None)
        foreign = not submission.tries and attempt.origin not in (None, self._origin)
        if attempt.forgotten and (result or foreign or attempt.grace is None):
            if not claim and submission.tries:
                files.withhold()
            files.drop_log()
            found.news[attempt] = result or Result(Ending.LOST, None)
        elif result:
            files.copy_log()
            found.news[attempt] = result
        elif foreign:
            reason = f"it was not submitted through {self._shared}, and this agent sees no other folder"
            found.news[attempt] = Presence.UNREACHABLE, reason
        else:
            if attempt.grace is not None and attempt.grace != submission.grace:
                files.note_stop(attempt.grace)
                files.withhold()
                submission = files.submission()
            found.submissions[attempt] = submission

    def _examine_all(self, queue: Mapping[str, Sequence[Job]], submitting: set[_Attempt], found: _Round) -> None:
        for attempt, submission in found.submissions.items():
            jobs = queue.get(commands.job_name(attempt.key), ())
            try:
                news = self._examine(attempt, submission, jobs, attempt in submitting, found)
                if not attempt.forgotten:
                    attempt.files.copy_log()
                elif isinstance(news, Result):
                    attempt.files.drop_log()
            except (OSError, ValueError, IndexError) as error:
                news = Presence.UNREACHABLE, f"its files cannot be used: {error}"
            found.news[attempt] = news

    def _examine(
        self, attempt: _Attempt, submission: Submission, jobs: Sequence[Job], submitting: bool, found: _Round
    ) -> Result | _Sighting:
        files, claim = attempt.files, attempt.files.claim()
        if claim and claim.result:
            return claim.result
        if live := [job for job in jobs if not job.over]:
            if submission.grace is not None:
                attempt.cancel_at = attempt.cancel_at or found.now + submission.grace + _STOP_PATIENCE
                for job in live:
                    ours = claim and claim.job in (job.number, "") and job.state == "RUNNING"
                    (found.to_signal if ours and found.now < attempt.cancel_at else found.to_cancel).append(job.number)
            return verdict.presence_of(live)
        if submitting or submission.in_progress:
            return Presence.QUEUED, "being handed to Slurm"
        if not (claim or jobs or submission.accepted or attempt.refusal or submission.grace is not None):
            if not attempt.launch:
                return Presence.UNSTARTED, ""
            found.to_submit[attempt] = submission.tries
            return Presence.QUEUED, attempt.trouble or "being handed to Slurm"
        if claim and claim.job is not None:
            result = verdict.end_after_running(files, claim, jobs, submission.grace is not None)
        elif not files.withhold():
            return Presence.RUNNING, ""  # a job that sbatch gave up on was accepted after all
        elif submission.grace is not None:
            result = Result(Ending.STOPPED, None)
        else:
            result = verdict.end_without_running(files, jobs, attempt.refusal)
        files.note_end(result)
        return result
