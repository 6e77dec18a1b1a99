"""Kills the daemon again and again at random moments, and counts jobs that ran twice, never ran or were lost.

With --keepers it kills keepers instead, and counts jobs that ran twice or were falsely green. In both
storms an operator makes backfills, gives approvals and deploys code meanwhile.

Every job appends its run and its name to one file, so the count of starts does not rest on the daemon's own records.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from benchmarks.storm_judging import OperatorFigures, judge
from benchmarks.storm_operator import JOBS, PLAN, WORK, Operator
from tests.installation import Installation, eventually
from tests.markup import job, parallel, plan, serial
from wloadctl.client import Transport
from wloadctl.contract.backfills import ListBackfills
from wloadctl.contract.daemon import Ping
from wloadctl.contract.runs import ListRuns, ReadRun
from wloadctl.home import Home

CHAINS, LINKS = 6, 10
IN_START_UP = 0.2  # the share of kills that fall anywhere between the exec and the first answer
IN_RECOVERY = 0.2  # the share that fall between taking the home's lock and the first answer
LONGEST_LIFE = 0.4  # seconds after the first answer, for the other kills
NOTE_START = 'echo "$WLOADCTL_RUNID $WLOADCTL_JOB" >> journal'


@dataclass
class Figures:
    kills: int
    kills_before_it_answered: int
    runs: int
    jobs: int
    run_twice: int
    never_run: int
    lost: int
    wrong_result: int
    operator: OperatorFigures

    @property
    def clean(self) -> bool:
        faults = self.run_twice or self.never_run or self.lost or self.wrong_result
        return self.jobs > 0 and not faults and self.operator.clean


@dataclass
class KeeperFigures:
    kills: int
    jobs: int
    lost: int  # each kill may cost one attempt
    run_twice: int
    falsely_green: int
    wrong_result: int  # of the attempts that were not lost
    operator: OperatorFigures

    @property
    def clean(self) -> bool:
        faults = self.run_twice or self.falsely_green or self.wrong_result
        return 0 < self.lost <= self.kills and not faults and self.operator.clean


def _plan(dice: random.Random) -> tuple[str, dict[str, int]]:
    """With the exit code of each job. Most jobs end at once, and some outlast a daemon or two."""
    codes = {f"job{chain}.{link}": dice.randrange(10) for chain in range(CHAINS) for link in range(LINKS)}
    jobs = [
        job(name, f"{NOTE_START}; sleep {pause}; exit {code}")
        for (name, code), pause in zip(codes.items(), dice.choices([0, 0.05, 1], [15, 4, 1], k=len(codes)), strict=True)
    ]
    chains = [serial(f"chain{chain}", *jobs[chain::CHAINS]) for chain in range(CHAINS)]
    return plan("storm", parallel("root", *chains, successv="0-9"), schedule="* s 1", maxruns=3), codes


class _Life:
    """One daemon, from its exec on."""

    def __init__(self, wl: Installation) -> None:
        self._transport = Transport(Home(str(wl.home)))
        self.process = wl.spawn("daemon", "run", "--quiet", stdout=subprocess.DEVNULL, stderr=None)
        self._began = time.monotonic()

    def has_lock(self) -> bool:
        assert self.process.poll() is None, "the daemon ended by itself"
        return any(f" {self.process.pid} " in line for line in Path("/proc/locks").read_text().splitlines())

    def answers(self) -> bool:
        assert self.process.poll() is None, "the daemon ended by itself"
        if link := self._transport.connect():
            link.close()
        return link is not None

    def age(self) -> float:
        return time.monotonic() - self._began


def storm(folder: Path, kills: int, seed: int) -> Figures:
    dice = random.Random(seed)
    xml, codes = _plan(dice)
    with closing(Installation(folder)) as wl, closing(Operator(wl, f"{NOTE_START}; {WORK}", seed)) as operator:
        wl.load(xml)
        to_lock = to_answer = 0.0
        early = 0
        for count in range(1, kills + 1):
            life, lot = _Life(wl), dice.random() if to_answer else 1
            if lot < IN_START_UP:
                time.sleep(dice.uniform(0, to_answer))
            elif lot < IN_START_UP + IN_RECOVERY:
                eventually(life.has_lock)
                time.sleep(dice.uniform(0, to_answer - to_lock))
            else:
                eventually(life.has_lock)
                to_lock = life.age()
                eventually(life.answers)
                to_answer = life.age()
                time.sleep(dice.uniform(0, LONGEST_LIFE))
            operator.keep_up(count, kills)
            early += not life.answers()
            life.process.kill()
            assert life.process.wait() == -signal.SIGKILL
            if count % 50 == 0:
                print(f"{count} kills, {len(wl.journal)} jobs", file=sys.stderr)
        wl.start().call("disable", "storm")
        return _count(wl, operator, {"storm": codes, PLAN: dict.fromkeys(JOBS, 0)}, kills, early)


def _finish(wl: Installation, operator: Operator) -> tuple[list[dict], OperatorFigures]:
    """Lets all work end, and returns the runs with what came of the operator's requests."""
    operator.finish()
    transport = Transport(Home(str(wl.home)))
    eventually(lambda: not transport.daemon().call(Ping())["active_runs"], "the last runs end")
    runs = [transport.query(ReadRun(run=str(run["run"]))) for run in transport.query(ListRuns(limit=10**9))]
    assert any(run["plan"] == "storm" for run in runs), "the schedule started no run"
    return runs, judge(operator, runs, transport.query(ListBackfills(limit=10**9)))


def _count(wl: Installation, operator: Operator, codes: dict[str, dict[str, int]], kills: int, early: int) -> Figures:
    """Takes the exit codes by plan and job."""
    runs, of_operator = _finish(wl, operator)
    results = [
        ([(attempt["outcome"], attempt["exit_code"]) for attempt in node["attempts"]], codes[run["plan"]][node["name"]])
        for run in runs
        for node in run["nodes"]
        if node["name"] in codes[run["plan"]]
    ]
    due = Counter(f"{run['run']} {name}" for run in runs for name in codes[run["plan"]])
    started = Counter(wl.journal)
    return Figures(
        kills=kills,
        kills_before_it_answered=early,
        runs=len(runs),
        jobs=due.total(),
        run_twice=(started - due).total(),
        never_run=(due - started).total(),
        lost=sum(outcome == "lost" for attempts, _ in results for outcome, _ in attempts),
        wrong_result=sum(attempts != [("success", code)] for attempts, code in results),
        operator=of_operator,
    )


def keeper_storm(folder: Path, kills: int, seed: int) -> KeeperFigures:
    """Kills busy and idle keepers and their nursery. Every third job prints a text that must fail it."""
    dice = random.Random(seed)
    bad = {f"job{number}": number % 3 == 0 for number in range(CHAINS * LINKS)}
    note = 'echo "{} $WLOADCTL_RUNID $WLOADCTL_JOB" >> journal'.format
    jobs = [
        job(name, f"{note('began')}; sleep {dice.choice([0, 0, 0.05, 0.3])}; echo {'BAD' * is_bad}; {note('done')}")
        for name, is_bad in bad.items()
    ]
    bad |= dict.fromkeys(JOBS, False)
    work = f"{note('began')}; {WORK} && {note('done')}"
    with closing(Installation(folder)) as wl, closing(Operator(wl, work, seed)) as operator:
        wl.start().load(plan("storm", parallel("root", *jobs, failedv="[BAD]", maxnum=3), schedule="* s 1"))
        eventually(lambda: any(" job" in line for line in wl.journal), "the schedule starts a run")
        for count in range(1, kills + 1):
            operator.keep_up(count, kills)
            time.sleep(dice.uniform(0, 0.1))
            eventually(lambda: _kill_a_keeper(wl, dice), "there is a keeper")
        wl.call("disable", "storm")
        runs, of_operator = _finish(wl, operator)
        journal = Counter(wl.journal)
    figures = KeeperFigures(kills, 0, 0, 0, 0, 0, of_operator)
    for number, node in [(run["run"], node) for run in runs for node in run["nodes"] if node["name"] in bad]:
        began, done = (journal[f"{word} {number} {node['name']}"] for word in ("began", "done"))
        outcomes = [attempt["outcome"] for attempt in node["attempts"]]
        is_bad = bad[node["name"]]
        figures.jobs += 1
        figures.lost += outcomes == ["lost"]
        figures.run_twice += began > 1
        figures.falsely_green += "success" in outcomes and (is_bad or not done)
        is_wrong = outcomes not in (["lost"], ["fatal" if is_bad else "success"])
        figures.wrong_result += is_wrong
        if is_wrong or began > 1:
            print(f"wrong: run {number} began {began} and finished {done} times: {json.dumps(node)}", file=sys.stderr)
    return figures


def _kill_a_keeper(wl: Installation, dice: random.Random) -> bool:
    """Kills a keeper or the nursery, each of which leads a session.

    Until its exec a job's shell has their name too. A kill of that is an error of the job, which is rightly retried.
    """
    pids = wl.processes()
    for pid in dice.sample(pids, len(pids)):
        with suppress(OSError):
            if os.getsid(pid) == pid and Path(f"/proc/{pid}/comm").read_text() == "wloadctl-keeper\n":
                os.kill(pid, signal.SIGKILL)
                return True
    return False


@click.command(help=__doc__)
@click.option("--keepers", is_flag=True, help="Kill keepers, and not the daemon.")
@click.option("--kills", type=click.IntRange(1), help="Default: 1,000 of the daemon, or 300 of keepers.")
@click.option("--seed", type=int, default=1, show_default=True)
def main(keepers: bool, kills: int | None, seed: int) -> None:
    with tempfile.TemporaryDirectory(prefix="storm-") as folder:
        figures = (
            keeper_storm(Path(folder), kills or 300, seed) if keepers else storm(Path(folder), kills or 1000, seed)
        )
    print(json.dumps(asdict(figures), indent=2))
    sys.exit(not figures.clean)


if __name__ == "__main__":
    main()
