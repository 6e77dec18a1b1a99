"""Kills the daemon again and again at random moments, and counts jobs that ran twice, never ran or were lost.

Every job appends its run and its name to one file, so the count of starts does not rest on the daemon's own records.
"""

import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from tests.installation import Installation, eventually
from tests.markup import job, parallel, plan, serial
from wloadctl.client import Client
from wloadctl.contract.daemon import Ping
from wloadctl.contract.runs import ListRuns, ReadRun
from wloadctl.home import Home

CHAINS, LINKS = 6, 10
IN_START_UP = 0.2  # the share of kills that fall anywhere between the exec and the first answer
IN_RECOVERY = 0.2  # the share that fall between taking the home's lock and the first answer
LONGEST_LIFE = 0.4  # seconds after the first answer, for the other kills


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

    @property
    def clean(self) -> bool:
        return self.jobs > 0 and not (self.run_twice or self.never_run or self.lost or self.wrong_result)


def _plan(dice: random.Random) -> tuple[str, dict[str, int]]:
    """With the exit code of each job. Most jobs end at once, and some outlast a daemon or two."""
    codes = {f"job{chain}.{link}": dice.randrange(10) for chain in range(CHAINS) for link in range(LINKS)}
    jobs = [
        job(name, f'echo "$WLOADCTL_RUNID $WLOADCTL_JOB" >> journal; sleep {pause}; exit {code}')
        for (name, code), pause in zip(codes.items(), dice.choices([0, 0.05, 1], [15, 4, 1], k=len(codes)), strict=True)
    ]
    chains = [serial(f"chain{chain}", *jobs[chain::CHAINS]) for chain in range(CHAINS)]
    return plan("storm", parallel("root", *chains, successv="0-9"), schedule="* s 1", maxruns=3), codes


class _Life:
    """One daemon, from its exec on."""

    def __init__(self, wl: Installation) -> None:
        self._client = Client(Home(str(wl.home)))
        self.process = wl.spawn("daemon", "run", "--quiet", stdout=subprocess.DEVNULL, stderr=None)
        self._began = time.monotonic()

    def has_lock(self) -> bool:
        assert self.process.poll() is None, "the daemon ended by itself"
        return any(f" {self.process.pid} " in line for line in Path("/proc/locks").read_text().splitlines())

    def answers(self) -> bool:
        assert self.process.poll() is None, "the daemon ended by itself"
        if link := self._client.connect():
            link.close()
        return link is not None

    def age(self) -> float:
        return time.monotonic() - self._began


def storm(folder: Path, kills: int, seed: int) -> Figures:
    dice = random.Random(seed)
    xml, codes = _plan(dice)
    with closing(Installation(folder)) as wl:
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
            early += not life.answers()
            life.process.kill()
            assert life.process.wait() == -signal.SIGKILL
            if count % 50 == 0:
                print(f"{count} kills, {len(wl.journal)} jobs", file=sys.stderr)
        wl.start().call("disable", "storm")
        return _count(wl, codes, kills, early)


def _count(wl: Installation, codes: dict[str, int], kills: int, early: int) -> Figures:
    client = Client(Home(str(wl.home)))
    eventually(lambda: not client.daemon().call(Ping())["active_runs"], "the last runs end")
    runs = [client.query(ReadRun(run=str(run["run"]))) for run in client.query(ListRuns(limit=10**9))]
    results = [
        ([(attempt["outcome"], attempt["exit_code"]) for attempt in node["attempts"]], codes[node["name"]])
        for run in runs
        for node in run["nodes"]
        if node["name"] in codes
    ]
    due, started = Counter(f"{run['run']} {name}" for run in runs for name in codes), Counter(wl.journal)
    return Figures(
        kills=kills,
        kills_before_it_answered=early,
        runs=len(runs),
        jobs=due.total(),
        run_twice=(started - due).total(),
        never_run=(due - started).total(),
        lost=sum(outcome == "lost" for attempts, _ in results for outcome, _ in attempts),
        wrong_result=sum(attempts != [("success", code)] for attempts, code in results),
    )


@click.command(help=__doc__)
@click.option("--kills", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--seed", type=int, default=1, show_default=True)
def main(kills: int, seed: int) -> None:
    with tempfile.TemporaryDirectory(prefix="storm-") as folder:
        figures = storm(Path(folder), kills, seed)
    print(json.dumps(asdict(figures), indent=2))
    sys.exit(not figures.clean)


if __name__ == "__main__":
    main()
