"""Seeded random estates of linked plans, with failures, operators, prunes and crashes on the virtual clock.

`oracle.py` judges each history. A seed replays exactly, and SEEDS=2000 tries more of them.
"""

from collections import Counter
from contextlib import closing, suppress
from datetime import date, datetime, timedelta
from random import Random
from typing import NamedTuple

import pytest
from sqlalchemy import select

from tests.engine.oracle import PASSED, Clock, Oracle, RunFacts, owed
from tests.engine.stage import MONDAY, Crash, Does, Stage, at
from tests.engine.test_simulation import SEEDS
from tests.markup import job, plan, serial, tag
from wloadctl.engine import BeginMaintenance, Disable, Maintenance, Part, StartRun
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.store import schema

PARALLEL = 2
ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata"]
CHANGES = [date(2026, 3, 8), date(2026, 3, 29), date(2026, 10, 25), date(2026, 11, 1)]  # of two of those zones' clocks


class Shaky(Stage):
    """Jobs fail now and then, and the daemon crashes."""

    def __init__(self, folder, seed, **options):
        self.random = Random(seed)
        self.step_size, self.crashes, self.failures = [5, 1000][seed % 2], 0.0, 0.15
        super().__init__(folder, **options)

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

    def follow_the_advice(self, number):
        """Does the first repair that `why` offers."""
        offers = (each for cause in self.report("why", run=str(number))["causes"] for each in cause["actions"])
        offer = next(each for each in offers if each["verb"] in ("resume", "rerun"))
        self.ask(offer["verb"], offer["run"], offer["node"], downstream=offer["downstream"])


class Gate(NamedTuple):
    producer: str
    node: str | None
    days: tuple[int, int] | None  # its first date and its last, counted from the run's


class Shape(NamedTuple):
    """A plan is its gates, the job `first`, perhaps a flow, and the job `second`."""

    clock: Clock
    gates: list[Gate]
    calls: int = 0  # how often its flow calls `shared`
    afterprevious: bool = False
    regions: tuple[str, ...] = ("",)


class Estate(Shaky):
    def __init__(self, folder, seed):
        self.oracle, self.shapes, self.nodes, self.forgiven = Oracle(), {}, {}, set()
        self.outside_record = set()  # partitions that may have passed before any deadline was in force for them
        self.own_places = {}  # by run, the backfill whose places it has until it ends
        super().__init__(folder, seed, now=MONDAY + 60)
        random = self.random
        self.days = [random.choice(CHANGES) + timedelta(-1)]
        self.days.append(self.days[0] + timedelta(1))
        names = [f"p{number}" for number in range(random.randint(2, 4))]
        self.add(names[0], self.shape([], may_call=False))
        self.add("shared", Shape(Clock("UTC", ()), [Gate(names[0], None, (0, 0))] * random.randint(0, 1)))
        for index, name in enumerate(names[1:], 1):
            self.add(name, self.shape(random.sample(names[:index], min(index, random.randint(1, 2))), may_call=True))
        if any(each.calls for each in self.shapes.values()) and random.random() < 0.6:
            self.add("last", Shape(Clock("UTC", ()), [Gate("shared", None, None)]))
        self.crashes = 0.03
        wanted = [
            (name, day, hour, region)
            for name, shape in self.shapes.items()
            for day in self.days
            for hour in self.hours_of(name, day)
            for region in shape.regions
            if name != "shared"
        ]
        for each in random.sample(wanted, len(wanted)):
            self.begin_run(*each).play(random.uniform(0, 10))

    def shape(self, producers, may_call):
        random = self.random
        clock = Clock(random.choice(ZONES), random.choice([(), (), (22,), (0, 12), (6, 18)]))
        gates = [
            Gate(each, random.choice([None, "first"]), random.choice([None, None, (0, 0), (-1, 0)]))
            for each in producers
        ]
        calls = random.choice([0, 1, 1, 2]) if may_call and not clock.is_intraday else 0
        return Shape(clock, gates, calls, random.random() < 0.3, random.choice([("",), ("",), ("eu", "us")]))

    def add(self, name, shape):
        def day(step):
            return f"$(addday($(rundate), 'yyyymmdd', {step}))"

        nodes = [
            tag(
                "waitfor",
                f"gate{number}",
                progname="/".join(filter(None, [gate.producer, gate.node])),
                allowempty="Y",
                **({"from_": day(gate.days[0]), "to": day(gate.days[1])} if gate.days else {}),
            )
            for number, gate in enumerate(shape.gates)
        ]
        nodes.append(job("first", "work $(part)"))
        if shape.calls:
            loop = {"cyclecount": 2, "para": "part=$(cycle)"} if shape.calls > 1 else {}
            nodes.append(tag("flow", "call", progname="shared", **loop))
        settings = {"timezone": shape.clock.zone, "afterprevious": "NY"[shape.afterprevious]}
        if shape.clock.hours:
            settings["schedule"] = f"0 {','.join(map(str, shape.clock.hours))} * * *"
        self.shapes[name] = shape
        self.load(
            plan(
                name,
                serial("root", *nodes, job("second", deadline="60s")),
                {"part": ""},
                maxruns=self.random.choice([1, 2]),
                **settings,
            ),
            name,
        )
        self.do(Disable(name))

    def hours_of(self, name, day):
        clock = self.shapes[name].clock
        times = clock.due_between(clock.midnight(day), clock.midnight(day + timedelta(1)) - 1)
        return times if clock.is_intraday else [None]

    def begin_run(self, name, day, hour, region="", **how):
        when = {"duetime": hour} if hour else {"rundate": f"{day:%Y%m%d}"}
        return self.do(StartRun(name, variables={"REGION": region} if region else {}, **when, **how))

    # What the oracle is told, and what it says of each turn.

    def stored(self, changes):
        assert not self.engine.violations()
        for record in changes.runs:
            if record.acknowledged_at:
                self.oracle.runs[record.number].is_acknowledged = True
        for what, subject, state in self.world.log:
            if what == "run":
                self.note_run(subject, state)
            else:
                self.note_node(*subject, state)
        self.world.log.clear()

    def note_run(self, record, state):
        oracle, shape = self.oracle, self.shapes[record.plan]
        if record.number not in oracle.runs:
            due = oracle.runs[record.parent].due if record.parent else record.duetime if shape.clock.hours else self.now
            oracle.runs[record.number] = RunFacts(
                *(record.number, record.plan, date.fromisoformat(record.rundate)),
                hour=record.duetime if shape.clock.is_intraday else None,
                parameters=tuple(record.given.items()),
                counts=not record.local and record.only is None,
                parent=record.parent,
                due=due,
            )
            oracle.claim(record.number)
        run = oracle.runs[record.number]
        if state == "running" and shape.afterprevious and not run.jobs and (before := oracle.period_before(run)):
            assert oracle.has_passed(run.plan, *before), f"run {run.number} started before the one before it had passed"
        oracle.moved(record.number, state)
        if state == "queued":
            own = record.backfilling and not record.parent and self.world.backfill(record.backfill)
            self.own_places[record.number] = own and own.parallel and own.plan == record.plan and own.number
        if record.parent or (record.backfill and run.partition not in oracle.asked_for):
            self.outside_record.add(run.partition)
        elif run.counts:
            oracle.asked_for.add(run.partition)
        if record.trigger == "backfill":
            oracle.backfills.setdefault(record.backfill, set()).add(record.number)

    def note_node(self, number, name, state):
        self.nodes[number, name] = state
        run = self.oracle.runs[number]
        if name in ("first", "second") and state == "running":
            self.oracle.began(number)
        if name == "second" and state == "succeeded":
            self.oracle.passed_deadline(number, run.jobs["second"].ends)
        if name.startswith("gate") and state in PASSED:
            assert not self.lacking(run, int(name[-1])), f"{name} of run {number} passed on work that had not"

    def start(self, attempt, launch):
        super().start(attempt, launch)
        self.oracle.runs[attempt.run].jobs[attempt.node] = self.processes[attempt.key]
        at_work = {each.attempt.run for each in self.alive}
        working = Counter(self.own_places.get(number) or self.oracle.runs[number].plan for number in at_work)
        for places, count in working.items():
            assert count <= (self.world.plan(places).options.maxruns if isinstance(places, str) else PARALLEL)

    def periods(self, run, index):
        shape = self.shapes[run.plan]
        return owed(self.shapes[shape.gates[index].producer].clock, shape.clock, run, shape.gates[index].days)

    def lacking(self, run, index):
        gate = self.shapes[run.plan].gates[index]

        def is_done(source):
            return (
                self.nodes.get((source.number, gate.node)) == "succeeded" if gate.node else source.verdict == "passed"
            )

        return [each for each in self.periods(run, index) if not self.oracle.has_passed(gate.producer, *each, is_done)]

    def partitions(self, name):
        """From the day before the first that the plan has ever had a run for, to the day after the last."""
        days = [run.day for run in self.oracle.runs.values() if run.plan == name] or self.days
        first, last = min(days) - timedelta(1), max(days) + timedelta(1)
        return self.report("partitions", plan=name, first=f"{first}", last=f"{last}")

    def kept(self):
        """The numbers of the runs that have not been pruned."""
        with self.store.reading() as connection:
            return set(connection.scalars(select(schema.runs.c.number)))

    def compare(self):
        """All readers give the oracle's answer, and no gate that could open is shut."""
        crashes, self.crashes = self.crashes, 0.0
        self.play(0).crashes = crashes
        oracle = self.oracle
        listed = {each["run"]: each["state"] for name in self.shapes for each in self.partitions(name)}
        recalled = {number for number in self.caveats() if self.store.run(number).record.caveat("recalled")}
        expected = {run.number: "running" if run.number in recalled else run.verdict for run in oracle.all_current()}
        assert {run: state.replace("stale", "passed") for run, state in listed.items() if run} == expected
        report = self.report("overview")
        failed = {run["run"] for run in report["failed"] if not run["parent"] and run["current"]}
        for backfill in (each["backfill"] for each in report["backfills"] if each["needs_person"]):
            notable = self.report("read_backfill", backfill=backfill)["notable"]
            failed |= {run["run"] for run in notable if run["state"] == "failed"}
        if not report["more"].get("failed"):
            assert failed == {run.number for run in oracle.all_current() if run.verdict == "failed" and not run.parent}
        for backfill in self.report("backfills"):
            assert backfill["state"] not in PASSED or oracle.has_done(backfill["backfill"]), "it is green, and not done"
        for entry in self.report("deadlines", first="20260101"):
            run = oracle.runs.get(entry["run"])
            if entry["passed_at"] and run.partition not in self.outside_record:
                first = oracle.first_passes[run.partition]
                assert abs(at(entry["passed_at"]) - first) < 0.01, "a deadline was not judged by the first pass"
        for (number, name), state in self.nodes.items():
            if (
                name.startswith("gate")
                and state == "waiting"
                and not recalled
                and oracle.runs[number].state == "running"
            ):
                assert self.lacking(oracle.runs[number], int(name[-1])), f"{name} of run {number} waits for nothing"

    def caveats(self):
        return {run["run"]: run["stale"] for run in self.report("runs", limit=1000) if run["stale"] and run["current"]}

    def outdated(self):
        """The current runs with a job that began before the end of some work that it should have come after."""
        oracle, found = self.oracle, set()

        def is_after(source, names, run, name):
            return any(source.jobs[each].ends > run.jobs[name].started for each in names if each in source.jobs)

        for run in (each for each in oracle.all_current() if each.verdict == "passed"):
            shape = self.shapes[run.plan]
            sources = [
                (source, [gate.node] if gate.node else ["first", "second"], "first")
                for index, gate in enumerate(shape.gates)
                for period in self.periods(run, index)
                for source in oracle.of_period(gate.producer, *period)
            ]
            if shape.afterprevious and (before := oracle.period_before(run)):
                sources += [(source, ["first", "second"], "first") for source in oracle.of_period(run.plan, *before)]
            children = {each.parameters: each for each in oracle.runs.values() if each.parent == run.number}
            sources += [(child, ["first", "second"], "second") for child in children.values()]
            if any(is_after(source, names, run, name) for source, names, name in sources):
                found.add(run.number)
        return (found - self.forgiven) & self.kept()

    # What operators do.

    def meddle(self):
        random = self.random
        self.play(random.uniform(0, 30)).compare()
        kept = self.kept()
        run = random.choice([each for each in self.oracle.runs.values() if each.number in kept])
        node, flag = random.choice(["first", "second"]), random.random() < 0.5
        region = dict(run.parameters).get("REGION", "")
        assert self.report("why", run=str(run.number))["causes"]
        with suppress(Refusal):
            match random.randrange(14):
                case 0 | 1 if not run.parent:
                    how = random.choice([{}, {}, {"local": True}, {"part": Part([node])}])
                    number = self.begin_run(run.plan, run.day, run.hour, region, **how).answer.number
                    if flag:
                        self.ask("cancel", number)
                case 2:
                    self.do(BeginMaintenance(Maintenance("", "patching", "ann", self.now, self.now + 25)))
                case 3 | 4 | 5:
                    options = {"downstream": flag, "across_plans": flag and random.random() < 0.7}
                    self.ask("rerun", run.number, node, force=run.verdict != "running", **options)
                case 6 if run.verdict == "failed":
                    self.ask("ack", run.number).forgiven.add(run.number)
                case 7:
                    self.ask("cancel", run.number)
                case 8 if flag:
                    self.prune().crash()
                case 9 | 10 if not run.parent:
                    choices = {name: random.random() < 0.4 for name in ("missing", "across_plans", "newest_first")}
                    choices |= {"parallel": random.choice([None, PARALLEL]), "max_failures": random.choice([None, 1])}
                    self.backfill(*map(str, self.days), run.plan, variables=dict(run.parameters), **choices)
                case 11 if self.oracle.backfills:
                    self.steer(random.choice(["pause", "resume", "cancel"]), random.choice(list(self.oracle.backfills)))
                    assert self.report("why_backfill", backfill=self.answer.backfill.number)["causes"]
                case _:
                    self.ask("resume", run.number, force=flag and run.verdict != "running")

    def mend(self):
        """Does what it takes until every partition has passed."""
        self.failures, oracle = 0.0, self.oracle
        for _ in range(100):
            for backfill in self.report("backfills"):
                if backfill["state"] == "paused":
                    self.steer("resume", backfill["backfill"])
            self.play(600).compare()
            unpassed = [run for run in oracle.all_current() if run.verdict != "passed"]
            if not unpassed and not (unpassed := [run for run in oracle.runs.values() if run.verdict == "running"]):
                return
            for run in unpassed:
                if run.verdict == "running":
                    self.bring_what_it_lacks(run)
                elif self.store.run(run.number):
                    self.ask("resume", run.number, force=True)
                else:
                    self.do(
                        StartRun(
                            run.plan,
                            None,
                            None if run.hour else f"{run.day:%Y%m%d}",
                            dict(run.parameters),
                            duetime=run.hour,
                        )
                    )
        raise AssertionError(f"it never ends: {[self.why(run.number) for run in unpassed]}")

    def bring_what_it_lacks(self, run):
        for index, gate in enumerate(self.shapes[run.plan].gates):
            for period in self.periods(run, index):
                if not self.oracle.of_period(gate.producer, *period):
                    self.begin_run(gate.producer, *period)


@pytest.fixture(autouse=True)
def log_every_move(monkeypatch):
    """One turn may hold several moves of a run, and their order matters."""
    move, move_run, start = World.move, World.move_run, World.__init__

    def of_node(world, run, node, state, *arguments, **options):
        world.log.append(("node", (run.number, node.name), state))
        move(world, run, node, state, *arguments, **options)

    def of_run(world, run, state, *arguments):
        world.log.append(("run", run.record, state))
        move_run(world, run, state, *arguments)

    monkeypatch.setattr(World, "__init__", lambda world, *given: (start(world, *given), setattr(world, "log", []))[0])
    monkeypatch.setattr(World, "move", of_node)
    monkeypatch.setattr(World, "move_run", of_run)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_reader_agrees_with_the_oracle_and_a_repair_leaves_nothing_stale(tmp_path, seed):
    with closing(Estate(tmp_path, seed)) as estate:
        for _ in range(15):
            estate.meddle()
        estate.mend()
        assert estate.outdated() <= estate.caveats().keys(), "a run that was built on old work is not listed"

        for _ in range(300):
            if not (stale := estate.caveats()):
                break
            estate.follow_the_advice(min(stale, key=lambda it: list(estate.shapes).index(estate.oracle.runs[it].plan)))
            estate.mend()
        assert not estate.outdated() | estate.caveats().keys()
        assert all(each["ended_at"] for each in estate.report("backfills"))

        before = len(estate.processes)
        kept = [run for run in estate.oracle.all_current() if estate.store.run(run.number) and not run.parent]
        try:
            estate.ask("rerun", estate.random.choice(kept).number, "first", downstream=True, across_plans=True)
        except Refusal as problem:
            assert "has been pruned" in str(problem)
            return
        estate.mend()
        again = Counter((each.attempt.run, each.attempt.node) for each in list(estate.processes.values())[before:])
        assert set(again.values()) == {1}
        assert estate.outdated() <= estate.caveats().keys()
        assert {estate.oracle.runs[number].plan for number in estate.caveats()} <= {"last"}, (
            "only a later call of shared"
        )


class Warehouse(Shaky):
    """Hours feed days, by their schedules. An hour loads the rows of its window, and a day adds up its own."""

    def __init__(self, folder, seed):
        first = Random(seed).choice(CHANGES) - timedelta(1)
        super().__init__(folder, seed, now=at(f"{first}T00:00") - 86400 + 60)
        random, self.failures = self.random, 0.05
        self.clock = Clock(random.choice(ZONES), ())
        self.days = [first + timedelta(count) for count in range(3)]
        start, end = self.clock.midnight(first), self.clock.midnight(first + timedelta(3))
        edges = [self.clock.midnight(day) + step for day in self.days[1:] for step in (-1, 0, 1)]
        self.rows = [*edges, *(random.uniform(start, end) for _ in range(300))]
        self.loaded, self.sums = {}, {}
        schedule, due = random.choice([("0 * * * *", "30 0"), ("40 */2 * * *", "15 4"), ("0 5,11,17,23 * * *", "0 8")])
        hourly = plan("hourly", job("load"), schedule=schedule, timezone=random.choice(ZONES), catchup="all", maxruns=2)
        body = serial("root", tag("waitfor", "hours", progname="hourly"), job("sum"))
        self.load(hourly, "hourly")
        self.play(start - self.now + 43200)
        self.load(plan("daily", body, schedule=f"{due} * * *", dateoffset=-1, timezone=self.clock.zone), "daily")
        self.crashes = 0.02

    def start(self, attempt, launch):
        super().start(attempt, launch)
        process, names = self.processes[attempt.key], ("WLOADCTL_PREVDUETIME", "WLOADCTL_DUETIME")
        if attempt.node == "load":
            since, until = (datetime.fromisoformat(launch.env[name]).timestamp() for name in names)
            rows = [] if process.does.code else [row for row in self.rows if since <= row < until]
            self.loaded[until] = process.ends, rows
        else:
            day = date.fromisoformat(launch.env["WLOADCTL_RUNDATE"])
            there = [row for ends, rows in self.loaded.values() if ends <= self.now for row in rows]
            self.sums[day] = [row for row in there if self.clock.day_of(row) == day]

    def do_the_morning_round(self):
        report = self.report("overview")
        for run in report["failed"] or report["stale"][-1:]:
            self.follow_the_advice(run["run"])
        return bool(report["failed"] or report["stale"])

    def add_a_late_row(self):
        if until := self.random.choice(
            [None, *(each for each in self.loaded if self.clock.day_of(each - 1) in self.days)]
        ):
            number = self.report("status", run=f"hourly@{self.context.iso(until)}")["run"]
            self.rows.append(until - 1)
            try:
                self.ask("rerun", number, "load", across_plans=self.random.random() < 0.5)
            except Refusal:
                self.rows.pop()


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_every_row_is_in_exactly_one_passed_day(tmp_path, seed):
    with closing(Warehouse(tmp_path, seed)) as site:
        for _ in range(12):
            site.play(site.random.uniform(5, 9) * 3600).do_the_morning_round()
            site.add_a_late_row()
        site.failures = 0.0
        site.play(86400)
        while site.do_the_morning_round():
            site.play(3600)
        listed = site.report("partitions", plan="daily", first=f"{site.days[0]}", last=f"{site.days[-1]}")
        assert [each["state"] for each in listed] == ["passed"] * 3
        assert sorted(row for day in site.days for row in site.sums[day]) == sorted(site.rows)
