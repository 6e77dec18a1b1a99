"""Seeded random estates of linked plans, with failures, operators and crashes on the virtual clock.

The test keeps its own account of which runs each waitfor is owed, and of when each job last ran.
"""

from collections import Counter
from contextlib import closing, suppress
from datetime import date, timedelta
from random import Random
from typing import NamedTuple

import pytest

from tests.engine.stage import MONDAY, Crash, Does, Stage, at
from tests.engine.test_simulation import SEEDS
from tests.markup import job, plan, serial, tag
from wloadctl.contract.actions import Verb
from wloadctl.engine import BeginMaintenance, Maintenance, Part, Repair, StartRun
from wloadctl.errors import Refusal

DATES = ["20270101", "20270102", "20270103"]


class Gate(NamedTuple):
    producer: str
    node: str | None
    days_back: tuple[int, int]  # of its first date and its last


class Estate(Stage):
    """Each plan is its gates and then the jobs `first` and `second`. No schedule comes due while it is played."""

    def __init__(self, folder, seed):
        self.random = random = Random(seed)
        self.step_size, self.crashes, self.failures = [5, 1000][seed % 2], 0.0, 0.15
        self.gates, self.hours, self.is_shut = {}, {}, {}
        super().__init__(folder)
        for name in (f"p{number}" for number in range(random.randint(2, 4))):
            self.hours[name] = random.choice([[0], [22], [21, 23]])
            producers = random.sample(list(self.gates), min(len(self.gates), random.randint(1, 2)))
            ranges = [(0, 0), (0, 0), (1, 0)]
            gates = [Gate(each, random.choice([None, "first"]), random.choice(ranges)) for each in producers]
            self.gates[name] = gates + [Gate(name, None, (1, 1))] * (random.random() < 0.3)
            self.load(self.xml(name), name)
        wanted = [(name, day, hour) for name, hours in self.hours.items() for day in DATES for hour in hours]
        self.crashes = 0.05
        for each in random.sample(wanted, len(wanted)):
            self.begin_run(*each)

    def xml(self, name):
        def day(back):
            return f"$(addday($(rundate), 'yyyymmdd', -{back}))"

        gates = [
            tag(
                "waitfor",
                f"gate{number}",
                progname="/".join(filter(None, [gate.producer, gate.node])),
                from_=day(gate.days_back[0]),
                to=day(gate.days_back[1]),
                condition=f"{day(gate.days_back[0])} >= {DATES[0]}",
            )
            for number, gate in enumerate(self.gates[name])
        ]
        schedule = {} if self.hours[name] == [0] else {"schedule": f"0 {','.join(map(str, self.hours[name]))} * * *"}
        root = serial("root", *gates, job("first"), job("second"))
        return plan(name, root, maxruns=self.random.choice([1, 2]), **schedule)

    def begin_run(self, name, day, hour, **how):
        self.do(StartRun(name, duetime=at(f"{date.fromisoformat(day)}T{hour:02}:00"), **how))
        self.play(self.random.uniform(0, 10))

    def does(self, attempt):
        return Does(int(self.random.random() < self.failures), self.random.uniform(2, 20))

    def may_crash(self, where):
        if self.random.random() < self.crashes:
            raise Crash(where)

    def tick(self):
        try:
            super().tick()
        except Crash:
            self.crash(self.random.uniform(0, 5))

    def do(self, command):
        crashes, self.crashes = self.crashes, 0.0
        try:
            return super().do(command)
        finally:
            self.crashes = crashes

    def latest(self):
        """By plan, date and hour, the newest run that counts."""
        runs = (self.store.run(number) for number in range(1, self.world.last_number + 1))
        counting = (run for run in runs if not run.record.local and run.record.only is None)
        return {(run.record.plan, run.record.rundate, int(run.record.duetime % 86400 // 3600)): run for run in counting}

    def sources(self, run, gate, latest):
        own = date.fromisoformat(run.record.rundate)
        days = [f"{own - timedelta(back):%Y%m%d}" for back in range(gate.days_back[1], gate.days_back[0] + 1)]
        keys = [(gate.producer, day, hour) for day in days for hour in self.hours[gate.producer]]
        return [latest.get(key) for key in keys] if min(days) >= DATES[0] else []

    def stored(self, changes):
        assert not self.engine.violations()
        for record in (each for each in changes.nodes if each.node.startswith("gate")):
            was_shut = self.is_shut.get((record.run, record.node), True)
            self.is_shut[record.run, record.node] = record.state != "succeeded"
            if was_shut and record.state == "succeeded":
                run = self.store.run(record.run)
                gate = self.gates[run.record.plan][int(record.node[-1])]
                for source in self.sources(run, gate, self.latest()):
                    state = source and source[source.node(gate.node or "root")].state
                    assert state == "succeeded", f"{record.node} of run {run.number} passed on work that had not"

    def start(self, attempt, launch):
        super().start(attempt, launch)
        working = Counter(self.store.run(each.attempt.run).record.plan for each in self.alive)
        assert all(count <= self.world.plan(name).options.maxruns for name, count in working.items())

    def meddle(self):
        random = self.random
        self.play(random.uniform(0, 30))
        (name, day, hour), run = random.choice(list(self.latest().items()))
        node, flag = random.choice(["first", "second"]), random.random() < 0.5
        assert self.report("why", run=str(run.number))["causes"]
        with suppress(Refusal):
            match random.randrange(7):
                case 0:
                    self.begin_run(name, day, hour, **random.choice([{}, {"local": True}, {"part": Part([node])}]))
                case 1:
                    self.do(BeginMaintenance(Maintenance("", "patching", "ann", self.now, self.now + 25)))
                case 2 | 3:
                    self.do(Repair(Verb.RERUN, run.number, node, downstream=flag))
                case 4:
                    self.do(Repair(Verb.RERUN, run.number, node, downstream=True, across_plans=True))
                case _:
                    self.do(Repair(Verb.RESUME, run.number))

    def mend(self):
        """Resumes failed runs until all have passed."""
        self.failures = 0.0
        for _ in range(50):
            self.play(400)
            if not (unpassed := [run for run in self.latest().values() if run.record.state != "succeeded"]):
                return
            for run in (each for each in unpassed if each.record.state == "failed"):
                self.ask("resume", run.number)
        raise AssertionError(f"it never ends: {[self.why(run.number) for run in unpassed]}")

    def outdated(self):
        """The runs whose first job began before the end of some work that it waited for."""
        latest = self.latest()
        last = {(each.attempt.run, each.attempt.node): each for each in self.processes.values() if each.launch}
        return {
            run.number
            for run in latest.values()
            for gate in self.gates[run.record.plan]
            for source in self.sources(run, gate, latest)
            for node in ([gate.node] if gate.node else ["first", "second"])
            if last[source.number, node].ends > last[run.number, "first"].started
        }

    def stale(self):
        return {run.number for run in self.latest().values() if run.record.stale}


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_no_consumer_passes_on_work_that_had_not_and_a_repair_leaves_nothing_stale(tmp_path, seed):
    with closing(Estate(tmp_path, seed)) as estate:
        for _ in range(15):
            estate.meddle()
        estate.mend()
        assert estate.outdated() <= estate.stale(), "a run that was built on old work is not listed"

        while stale := estate.stale():
            first = min((key, run.number) for key, run in estate.latest().items() if run.number in stale)[1]
            estate.do(Repair(Verb.RERUN, first, "first", downstream=True, across_plans=True)).mend()
            assert estate.stale() <= stale - {first}
        assert not estate.outdated()

        before = len(estate.processes)
        run = estate.random.choice(list(estate.latest().values()))
        estate.do(Repair(Verb.RERUN, run.number, "first", downstream=True, across_plans=True)).mend()
        again = Counter((each.attempt.run, each.attempt.node) for each in list(estate.processes.values())[before:])
        assert set(again.values()) == {1}
        assert not estate.outdated() | estate.stale()
        assert estate.now < MONDAY + 21 * 3600
