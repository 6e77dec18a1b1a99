"""The people in a storm, who make backfills, give approvals and deploy code while the kills go on."""

import os
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from typing import NamedTuple

from tests.installation import Installation, eventually
from tests.markup import job, plan, serial
from wloadctl.client import Transport
from wloadctl.client.connection import local_actor
from wloadctl.contract.actions import Verb
from wloadctl.contract.approvals import ListApprovals
from wloadctl.contract.backfills import Backfill, WaitForBackfill
from wloadctl.contract.loading import Load
from wloadctl.contract.repairs import Repair
from wloadctl.contract.request import Command, Request, Result
from wloadctl.errors import Disconnected, NoDaemon
from wloadctl.home import Home

PLAN = "payroll"
JOBS = PREPARE, PAY, REPORT = "prepare", "pay", "report"  # in their order; `pay` takes an approval
WORK = "sh $(code)/work.sh"
FIRST_DATE = date(2000, 1, 1)
DATES = 2  # of one backfill, which no other has
OPEN_BACKFILLS = 2  # at most, so no backlog grows
DEPLOYING = 0.4  # the share of rounds with a deploy
LONGEST_PAUSE = 0.05  # seconds between two rounds

# The release is in the script and in a file beside it, so a copy that is mixed, or changes under a job, shows too.
_SCRIPT = """
note() {{ echo "$1 $WLOADCTL_RUNID $WLOADCTL_JOB $WLOADCTL_RUNDATE $2" >> ledger; }}
note began {release}
sleep 0.05
note done "$(cat "$WLOADCTL_CODE/release" || echo none)"
"""


class Entry(NamedTuple):
    """A line of the ledger: a job has `began` or is `done`, or the approver is about to send an `approve`."""

    word: str
    run: str
    job: str
    rundate: str = ""
    release: str = ""


@contextmanager
def _as_clerk() -> Iterator[None]:
    """Makes this process another person than the approver, as sudo does."""
    own = os.environ.pop("SUDO_USER", None)
    os.environ["SUDO_USER"] = "storm-clerk"
    try:
        yield
    finally:
        del os.environ["SUDO_USER"]
        if own is not None:
            os.environ["SUDO_USER"] = own


class Operator:
    """Works in a thread, and only through the daemon's socket, so it never takes the home's lock.

    Make it before a daemon starts. Each job of its plan runs `command`, which has to include WORK. Release N of the
    code is the plan's version N.
    """

    def __init__(self, wl: Installation, command: str, seed: int) -> None:
        self.approver = local_actor()
        self.backfills: list[Backfill] = []
        self.approved: set[int] = set()  # runs
        self.deploys = 0  # after the first load
        self.cut_off = 0
        self._wl, self._dice = wl, random.Random(seed)
        self._transport = Transport(Home(str(wl.home)))
        self._ledger = wl.write("ledger", "")
        self._open: dict[int, Backfill] = {}
        self._is_finishing = self._is_closed = False
        # A backfill yields to all other work in its queue, and the storm's own jobs may keep theirs full for good.
        wl.configure(f"[queue.{PLAN}]\nslots = {DATES}\n")
        # With `always`, a job that is lost with its keeper excuses no other from running.
        jobs = (
            job(PREPARE, command),
            job(PAY, command, runif="always", approvers=self.approver),
            job(REPORT, command, runif="always"),
        )
        self._file = wl.write(f"{PLAN}.xml", plan(PLAN, serial("root", *jobs, maxnum=3, queue=PLAN), code="code"))
        threads = ThreadPoolExecutor(1)
        self._working = threads.submit(self._work)
        threads.shutdown(wait=False)

    @property
    def ledger(self) -> list[Entry]:
        return [Entry(*line.split()) for line in self._ledger.read_text().splitlines()]

    def has_ended(self) -> bool:
        """Raises whatever has stopped it, such as a refusal."""
        if has_ended := self._working.done():
            self._working.result()
        return has_ended

    def keep_up(self, kill: int, kills: int) -> None:
        """Holds the middle kill back until one of each has been done, which a short storm may otherwise not see."""
        assert not self.has_ended()
        if kill == (kills + 1) // 2:
            eventually(
                lambda: self.has_ended() or (self.backfills and self.approved and self.deploys),
                "a backfill, an approval and a deploy",
            )

    def finish(self) -> None:
        """Begins nothing new, and approves until the last backfill has ended."""
        self._is_finishing = True
        eventually(self.has_ended, "the last backfills end")

    def close(self) -> None:
        self._is_closed = True

    def _work(self) -> None:
        self._load(release=1)
        while self._open or not self._is_finishing:
            if not self._is_finishing and len(self._open) < OPEN_BACKFILLS:
                self._backfill()
            if not self._is_finishing and self._dice.random() < DEPLOYING:
                self._load(release=self.deploys + 2)
                self.deploys += 1
            self._approve_one()
            self._repeat_ended_backfills()
            time.sleep(self._dice.uniform(0, LONGEST_PAUSE))

    def _load(self, release: int) -> None:
        self._wl.write("code/work.sh", _SCRIPT.format(release=release))
        self._wl.write("code/release", str(release))
        [loaded] = self._ask(Load(files=[str(self._file)], request_key=f"release-{release}"))
        assert (loaded["version"], loaded["new_version"]) == (release, True), f"release {release} gave {loaded}"

    def _backfill(self) -> None:
        first = FIRST_DATE + timedelta(DATES * len(self.backfills))
        last = first + timedelta(DATES - 1)
        request = Backfill(plan=PLAN, first=str(first), last=str(last), parallel=DATES, request_key=f"from-{first}")
        with _as_clerk():
            self._open[self._ask(request)[0]["backfill"]] = request
        self.backfills.append(request)

    def _repeat_ended_backfills(self) -> None:
        """Sends each once more, since few kills fall between a commit and its answer. The key must still hold."""
        for number in list(self._open):
            if self._ask(WaitForBackfill(backfill=number, timeout=0))["ended_at"]:
                with _as_clerk():
                    self._ask(self._open.pop(number))

    def _approve_one(self) -> None:
        """Leaves the others waiting, so that kills and deploys fall into their waits."""
        if not (waiting := self._ask(ListApprovals())["nodes"]):
            return
        run = self._dice.choice(waiting)["run"]["run"]
        assert run not in self.approved, f"run {run} asks again for the approval that it was given"
        with self._ledger.open("a") as ledger:
            ledger.write(f"approve {run} {PAY}\n")
        self._ask(Repair(action=Verb.APPROVE, run=str(run), node=PAY, reason="checked", request_key=f"approve-{run}"))
        self.approved.add(run)

    def _ask(self, request: Request[Result]) -> Result:
        """Repeats a request until a daemon answers it."""
        while not self._is_closed:
            try:
                return self._transport.daemon().call(request)
            except Disconnected:
                self.cut_off += isinstance(request, Command)
            except NoDaemon:
                time.sleep(0.02)
        raise NoDaemon
