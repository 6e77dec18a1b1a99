"""Seeded random plans, outcomes, operators and crashes on the virtual clock.

A seed replays exactly: `pytest tests/engine/test_simulation.py -k 'seed17-'`. SEEDS=2000 tries more of them.
"""

import os
from collections import Counter
from contextlib import closing, suppress
from dataclasses import fields, replace
from functools import partial
from random import Random
from zlib import crc32

import pytest

from tests.engine.generator import CHILD, CONFIG, SLOTS, Generator, written_name
from tests.engine.stage import MONDAY, Crash, Does, Stage, gives
from wloadctl.agents.interface import Ending
from wloadctl.contract.actions import DECISIONS, Verb
from wloadctl.contract.actors import Actor
from wloadctl.contract.states import ENDED, PASSED, State
from wloadctl.engine import (
    Inspector,
    Load,
    Part,
    Rehearsal,
    Repair,
    Scenario,
    Script,
    SendEvent,
    SetPlanVariable,
    SetRunVariable,
    Simulation,
    StartRun,
    allowed_repairs,
)
from wloadctl.engine.world import World
from wloadctl.errors import Forbidden, Refusal

SEEDS = [pytest.param(seed, id=f"seed{seed}-") for seed in range(int(os.environ.get("SEEDS", 60)))]

CHECKER, SETTER = Actor("checker", ["checkers"]), Actor("setter", ["checkers"])


def items_of(name):
    return "".join(name.partition("[")[1:])


def values(record):
    return {field.name: getattr(record, field.name) for field in fields(record)}


class Trial(Stage):
    """Checks what must always hold, at every start and after every commit."""

    def __init__(self, folder, seed, timeless, crashes=0.0, downtime=0, step_size=Stage.step_size):
        self.step_size = step_size
        self.seed, self.crashes, self.downtime = seed, 0.0, downtime
        self.fate = Random(f"crashes {seed}")
        self.passed, self.ended, self.given_up = set(), set(), set()
        self.released, self.verbs = set(), set()
        self.incidents = {}  # those that are open, each with the run whose failure opened it
        self.generator = Generator(Random(seed), timeless, has_code=bool(seed % 2), has_approvals=seed % 3 == 1)
        self.approved = {}  # by run and guard: the run's `go` as it was then
        self.release, self.codes = 0, {}  # the number of the last deploy, and each one's by the digest of its code
        self.release_of, self.folder_of = {}, {}  # by run: what it was created or moved onto, and where its jobs ran
        super().__init__(folder, CONFIG)
        self.context.site = replace(self.context.site, real_path=lambda path: f"{path}/release-{self.release}")
        self.crash()
        # A queue's order would otherwise go by the history at the last crash.
        self.store.durations = lambda plan: {f"n{number}": number % 7 for number in range(20)}
        self.files = {"early": MONDAY, "late": MONDAY + 60.5}
        self.xml = self.generator.plan()
        for name, module in self.generator.modules.items():
            (folder / name).write_text(module)
        self.load(CHILD, "child")
        self.deploy()
        self.do(SetPlanVariable("plan", "account", "of the setter", SETTER))
        self.trigger()
        self.trigger(date="20270105")
        only = Random(seed).choice(self.generator.finished)
        try:
            self.do(StartRun("plan", rundate="20270106", part=Part([only], with_downstream=bool(seed % 2))))
        except Refusal as problem:
            assert "holds an approval" in str(problem)
        self.crashes = crashes

    def deploy(self):
        """Loads the same text with new scripts, and moves the link to the plan's folder on."""
        self.release += 1
        (self.folder / "scripts").mkdir(exist_ok=True)
        (self.folder / "scripts/work").write_text(f"echo {self.release}")
        self.codes[self.read(self.xml).source.code] = self.release
        self.load(self.xml)

    def check_release(self, attempt, launch):
        """A run has one release, until a repair asks for the latest."""
        record = self.world.runs[attempt.run].record
        if self.generator.has_code and record.plan == "plan":
            assert self.codes[launch.code] == self.release_of[attempt.run] and launch.folder == str(self.folder)
        else:
            assert "release" in launch.folder and self.folder_of.setdefault(attempt.run, launch.folder) == launch.folder
        image = self.generator.images.get(written_name(attempt.node))
        mounts = ((f"data/{record.rundate}", "/data", False),)
        assert (launch.container and launch.container[:2]) == (image and (image, mounts))

    def does(self, attempt):
        run = self.world.runs[attempt.run].record
        random = Random(f"{self.seed} {run.rundate} {run.parent_node} {attempt.node} {attempt.number}")
        seconds = random.uniform(2, 30)
        if random.random() < 0.04:
            return Does(None, seconds, ending=random.choice([Ending.LOST, Ending.PREEMPTED]))
        items = random.sample(["a", "b", f"of {attempt.number}"], random.randint(0, 2))
        code = random.choice([0] * 12 + [1, 1, 1, 4, 9, 75, 75])
        mark = random.choice(["", *[f"{'sound' if code in (0, 4) else 'unsound'} {attempt.node}"] * 4])
        return gives(*(f"item={each}" for each in items), f"mark={mark}", code=code, seconds=seconds)

    def fetched(self, attempt, name):
        return None if self.does(attempt).code == 9 else f"key of {attempt.key}"

    def check_approvals(self, attempt):
        """No job starts in or behind a guard that nobody has approved, nor in one with another `go` than was seen."""
        known, name, run = self.generator, written_name(attempt.node), self.world.runs[attempt.run]
        for guard in known.sure_guards & known.needs.get(name, set()):
            assert (attempt.run, guard) in self.approved, f"{name} went round the approval of {guard}"
        for guard in (each for each in run.node(attempt.node).lineage() if not each.is_copy):
            if written_name(guard.name) in known.guarded_by.get(name, ()):
                assert self.approved[attempt.run, guard.name] == run.record.variables["go"]

    def approve_all(self, run):
        for node in [each for each in run.touched() if run[each].awaiting == "approval"]:
            if Verb.APPROVE in self.offered_decisions(run, node):
                with pytest.raises(Forbidden, match="setter stored the value"):
                    self.ask("approve", run.number, node.name, by=SETTER)
                self.ask("approve", run.number, node.name, by=CHECKER)
            else:  # what is stale before it may stay so
                for each in [each for each in self.world.runs.values() if each.record.caveats]:
                    self.ask("ack", each.number)

    def offered_decisions(self, run, node):
        causes = Inspector(self.context.site, self.store, self.now).explain(run, node, {})
        offers = (action for cause in causes for action in cause.actions)
        return [
            each.verb for each in offers if each.verb in DECISIONS and (each.run, each.node) == (run.number, node.name)
        ]

    def may_crash(self, where):
        if self.fate.random() < self.crashes:
            raise Crash(where)

    def tick(self):
        try:
            super().tick()
        except Crash:
            self.crash(self.fate.uniform(0, self.downtime))

    def do(self, command):
        crashes, self.crashes = self.crashes, 0.0  # whoever gets no answer asks again
        before = dict(self.release_of), dict(self.folder_of)
        if isinstance(command, Repair) and command.latest:
            self.release_of[command.run] = self.release
            self.folder_of.pop(command.run, None)
        if isinstance(command, Repair) and command.verb is Verb.APPROVE:
            run = self.store.run(command.run)
            if Verb.APPROVE in allowed_repairs(run, run.node(command.node)):
                self.approved[command.run, command.node] = run.record.variables["go"]
        try:
            return super().do(command)
        except Refusal:
            self.release_of, self.folder_of = before
            raise
        finally:
            self.crashes = crashes

    def start(self, attempt, launch):
        super().start(attempt, launch)
        self.check_release(attempt, launch)
        self.check_approvals(attempt)
        assert launch.env.get("KEY") in (None, f"key of {attempt.key}")
        known, name = self.generator, written_name(attempt.node)
        for needs, reached in ((known.needs, self.passed), (known.awaits, self.ended)):
            for need in needs.get(name, ()):
                copies = (items_of(node) for run, node in reached if (run, written_name(node)) == (attempt.run, need))
                assert any(items_of(attempt.node).startswith(each) for each in copies), f"{name} started before {need}"
        if (setter := launch.env.get("MINE", "of the run")) != "of the run":
            assert items_of(attempt.node).startswith(items_of(setter)), f"{attempt.node} sees the variable of {setter}"
            assert attempt.node.startswith(setter.partition("[")[0].rpartition(".")[0]), "or of another instance"
        if not self.verbs:
            for gate in known.gates & known.needs.get(name, set()):
                assert (attempt.run, gate) in self.released, f"{name} went round the gate {gate}"
        alive = [process.attempt for process in self.alive if process.attempt.key not in self.given_up]
        used = Counter()
        for each in alive:
            used.update(
                {each.queue: each.slots, each.agent: 1, (each.run, each.node): 1, **dict.fromkeys(each.locks, 1)}
            )
            for group, most in known.caps.get(written_name(each.node), ()):
                used[each.run, group, most] += 1
        for what, count in used.items():
            most = what[2] if isinstance(what, tuple) and len(what) == 3 else SLOTS.get(what, 1)
            assert what == "local" or count <= most, f"{count} jobs hold {what}"

    def stored(self, changes):
        self.passed |= {
            (each.run, each.node) for each in changes.nodes if each.shown in PASSED or each.between_iterations
        }
        self.passed |= {(run, node) for run, node, state in self.world.moves if state in PASSED}
        self.ended |= {(run, node) for run, node, state in self.world.moves if state in ENDED} | self.passed
        self.world.moves.clear()
        for record in changes.runs:
            self.release_of.setdefault(record.number, self.release)
        self.given_up |= {each.key for each in changes.attempts if each.ended_at}
        for each in (each for each in changes.stored_variables if each.name == "mark"):
            assert each.value.startswith("sound") or (each.value and Verb.PASS in self.verbs), f"stored {each.value!r}"
        self.check_incidents(changes)
        assert not self.engine.violations()
        running = Counter(
            run.record.plan
            for run in self.world.runs.values()
            if run.record.state == "running" and not run.record.yielded
        )
        assert all(count <= self.world.plan(name).options.maxruns for name, count in running.items())
        if self.turns % 7 == 0 and not changes.renames:
            for run in self.world.runs.values():
                stored = self.store.run(run.number)
                assert values(stored.record) == values(run.record)
                for node in run.tree:
                    assert values(stored[stored.node(node.name)]) == values(run[node]), (
                        "the store and the engine differ"
                    )

    def check_incidents(self, changes):
        """A failure is in an incident of its own run. Only a run that passes closes any, and all its own."""
        passed = {each.number for each in changes.runs if each.state in ("succeeded", "warning")}
        for notice in changes.notices:
            if notice.event == "failed":
                (incident,) = notice.incidents
                assert self.incidents.setdefault(incident, notice.run) == notice.run
            elif notice.incidents:
                assert notice.event == "recovered" and notice.run in passed
                self.incidents = {key: run for key, run in self.incidents.items() if key not in notice.incidents}
        assert passed.isdisjoint(self.incidents.values())

    def open_gates(self):
        """Does all that the plans wait for a person to do, until nothing is left."""
        for _ in range(500):
            self.play(50)
            if not (active := [run for run in self.world.runs.values() if run.record.active]):
                return
            for run in active:
                self.do(SendEvent("sent", run.record.rundate))
                if not self.generator.timeless:  # or what the new `go` withdraws would depend on when things happen
                    self.approve_all(run)
                if run.record.active and not run.record.guarded_by:
                    self.do(SetRunVariable(run.number, "go", "Y"))
                self.approve_all(run)
                if run.record.paused:
                    self.ask("resume", run.number)
                for node in list(run.holds):
                    if run[node].held:
                        self.released.add((run.number, node.name))
                        self.ask("release", run.number, node.name)
        raise AssertionError(f"it never ends: {[self.report('why', run=str(run.number)) for run in active]}")

    def pick_repair(self, random):
        """A run, and a request about it which may well make no sense."""
        run = self.store.run(random.randint(1, self.world.last_number))
        node = random.choice(list(run.tree))
        causes = Inspector(self.context.site, self.store, self.now).explain(run, node, {})
        assert causes, f"no answer to why {node.name}"
        failed = [each for each in run.tree if run[each].state is State.FAILED]
        node = random.choice(failed) if failed and random.random() < 0.3 else node
        asking = (each for each in run.tree if run[each].awaiting == "approval")
        decisions = [(verb, each) for each in asking for verb in self.offered_decisions(run, each)]
        if decisions and random.random() < 0.4:
            verb, guard = random.choice(decisions)
            return run, Repair(verb, run.number, guard.name, by=CHECKER)
        flag, number = random.random() < 0.5, run.number
        is_replaced = run.record.replaced_by is not None
        return run, random.choice(
            [
                Repair(Verb.RESUME, number, force=is_replaced, failed_by=self.now - 5 if flag else None),
                Repair(Verb.RESUME, number, latest=self.world.plan(run.record.plan)),
                Repair(Verb.RERUN, number, node.name, latest=self.world.plan(run.record.plan)),
                Repair(Verb.PAUSE, number),
                Repair(Verb.CANCEL, number, force=flag),
                Repair(Verb.RELEASE, number, force=False),
                Repair(Verb.ACK, number),
                *[Repair(Verb.RERUN, number, node.name, downstream=flag, force=is_replaced)] * 3,
                *[
                    Repair(verb, number, node.name, "by hand", force=is_replaced)
                    for verb in (Verb.HOLD, Verb.RELEASE, Verb.SKIP, Verb.PASS)
                ]
                * 2,
                *[Repair(Verb.KILL, number, node.name, force=flag)] * 2,
            ]
        )

    def meddle(self, random):
        self.play(random.uniform(0, 15))
        if random.random() < 0.04:
            self.rename_and_back()
        if self.turns % 5 == 0:
            self.deploy()
        run, repair = self.pick_repair(random)
        self.verbs.add(repair.verb)
        is_offered = repair.verb in allowed_repairs(run, run.node(repair.node) if repair.node else None)
        try:
            self.do(repair)
        except Refusal as problem:
            assert not self.world.changes.to_store, f"a refused {repair.verb} changed something"
            asks_for_more = repair.downstream or repair.latest or repair == Repair(Verb.RELEASE, run.number)
            assert asks_for_more or not is_offered, f"{repair} was offered, and then refused: {problem}"
        else:
            assert is_offered, f"{repair} was taken, and not offered"

    def rename_and_back(self):
        before = self.report("runs", plan="plan"), self.report("variables", plan="plan")
        for old, new in (("plan", "other"), ("other", "plan")):
            self.do(Load({new: self.read(self.xml)}, renames={old: new}))
        assert (self.report("runs", plan="plan"), self.report("variables", plan="plan")) == before

    def replace_the_first_run(self):
        """If that has failed and stored nothing, its replacement stores what it sets."""
        first = self.store.run(1).record
        if first.state == "failed" and first.is_current and not first.moved_on_from:
            number = self.trigger(date=first.rundate)
            self.open_gates()
            assert not [node for node in self.result(number)["nodes"] if "not stored" in node["reason"]]

    def judge_what_ran(self, run):
        """Checks a run that has ended against what the generator knows of its plan."""
        known, nodes = self.generator, {node["name"]: node for node in run["nodes"]}
        for name, node in nodes.items():
            if name in known.picky:
                assert not node["reason"].startswith("by its condition"), f"the condition of {name} was asked once"
            if name in known.lists and run["state"] == "succeeded" and node["state"] == "succeeded":
                copies = {each[len(name) + 1 : -1] for each in nodes if each.startswith(f"{name}[")}
                makers = (each for each in nodes.values() if each["name"].partition("[")[0] == known.lists[name])
                items = {item for each in makers for item in each["outputs"].get("item", ())}
                is_excused = Verb.ACK in self.verbs or {name, known.lists[name]} & known.repeats
                assert copies == items or is_excused, f"{name} is green with other items than its list has"
            if name in known.either and node["attempts"] and not self.verbs and not known.repeats & known.either[name]:
                states = {nodes[need]["state"] for need in known.either[name]}
                assert states not in ({"skipped", "failed"}, {"skipped", "blocked"}), f"{name} ran with no source"

    def results(self):
        runs = [self.result(number) for number in range(1, self.world.last_number + 1)]
        for run in (each for each in runs if each["plan"] == "plan"):
            self.judge_what_ran(run)
        return sorted(
            (
                run["plan"],
                run["rundate"],
                run["state"],
                [(n["name"], n["state"], run.outcomes(n["name"])) for n in run["nodes"]],
            )
            for run in runs
        )


@pytest.fixture(autouse=True)
def note_every_move(monkeypatch):
    """A node in a loop may pass and be reset within one turn, where no commit shows it."""
    move, start = World.move, World.__init__

    def noting(world, run, node, state, *arguments, **options):
        world.moves.append((run.number, node.name, state))
        move(world, run, node, state, *arguments, **options)

    monkeypatch.setattr(World, "__init__", lambda world, *given: (start(world, *given), setattr(world, "moves", []))[0])
    monkeypatch.setattr(World, "move", noting)


def played(folder, seed, meddling=0, **options):
    with closing(Trial(folder, seed, **options)) as trial:
        random = Random(f"operator {seed}")
        for _ in range(meddling):
            trial.meddle(random)
        trial.open_gates()
        if not meddling:
            trial.replace_the_first_run()
        trial.play()
        results = trial.results()
        assert not trial.alive and not trial.world.dispatcher.tickets and not trial.world.dispatcher.holders
        for _, _, state, nodes in results:
            assert state in ("succeeded", "warning", "failed", "cancelled")
            assert not [node for node in nodes if node[1] not in PASSED | {"failed", "blocked", "cancelled"}]
            assert not [node for node in nodes if "none" in node[2]], "an attempt was left open"
        if not meddling:
            for name, _, outcomes in (node for _, _, _, nodes in results for node in nodes):
                assert written_name(name) in trial.generator.repeats or outcomes.count("success") <= 1
        return results


@pytest.mark.parametrize("seed", SEEDS)
def test_crashes_and_downtime_change_no_result(tmp_path, seed):
    play = partial(played, seed=seed, timeless=True)
    assert play(tmp_path / "crashing", crashes=0.1, downtime=40, step_size=[5, 1000][seed % 2]) == play(
        tmp_path / "calm"
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_crashes_change_no_result_with_gangs_timeouts_and_clock_gates_either(tmp_path, seed):
    play = partial(played, seed=seed, timeless=False)
    assert play(tmp_path / "crashing", crashes=0.1) == play(tmp_path / "calm")


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_that_an_operator_does_breaks_a_promise(tmp_path, seed):
    assert played(tmp_path, seed, meddling=40, timeless=False, crashes=0.05, downtime=10, step_size=[7, 1000][seed % 2])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_list_that_is_made_again_leaves_no_run_green_with_other_items(tmp_path, seed):
    with closing(Trial(tmp_path, seed, timeless=True, crashes=0.05)) as trial:
        trial.verbs.add(Verb.RERUN)
        for process in trial.processes.values():
            process.does = gives("item=0", "mark=sound")
        trial.does = lambda attempt: gives(f"item={attempt.number}", "mark=sound")
        trial.open_gates()
        for maker in sorted(set(trial.generator.lists.values())):
            with suppress(Refusal):
                trial.ask("rerun", 1, maker).open_gates()
            trial.judge_what_ran(trial.result(1))
        assert not trial.result(1)["outdated"] or trial.result(1)["state"] != "succeeded"
        if "own=1" in trial.xml:
            with pytest.raises(Refusal, match="never reads the parameter onw; did you mean own"):
                trial.load(trial.xml.replace("own=1", "onw=1"))


class OwnItems(Script):
    """The outputs of a scenario in which each job gives one item of its own."""

    def get(self, site, run, names):
        return {"item": [str(crc32(names[-1].encode()))], "mark": ["sound"]}


def starts_since(trial, before, number):
    """Counts the jobs that a run and the runs of its flows have started, by the names that a preview gives them."""
    counts = Counter()
    started = [process.attempt for key, process in trial.processes.items() if key not in before and process.launch]
    records = {run: trial.store.run(run).record for run in {attempt.run for attempt in started}}
    for attempt in started:
        record = records[attempt.run]
        if number in (record.number, record.parent):
            counts[attempt.node if record.number == number else f"{record.plan}/{attempt.node}"] += 1
    return counts


@pytest.mark.parametrize("seed", SEEDS)
def test_a_preview_says_what_then_happens(tmp_path, seed):
    with closing(Trial(tmp_path, seed, timeless=True)) as trial:
        random = Random(f"operator {seed}")
        for _ in range(4):
            trial.__dict__.pop("does", None)
            for _ in range(random.randint(0, 6)):
                trial.meddle(random)
            trial.does = lambda attempt: gives(
                f"item={OwnItems().get(None, None, [attempt.node])['item'][0]}", "mark=sound"
            )
            for process in trial.processes.values():
                if not process.reported and process.does.ending is not Ending.STOPPED:
                    process.does = trial.does(process.attempt)
            trial.play(0)
            compare_a_preview(trial, random)
            trial.trigger()


def compare_a_preview(trial, random):
    while True:
        run, repair = trial.pick_repair(random)
        rehearsal = Rehearsal(
            Simulation(trial.context.site, trial.store, trial.store.snapshot(), trial.now, Scenario(outputs=OwnItems()))
        )
        with suppress(Refusal):
            preview = rehearsal.preview([rehearsal.apply(repair)])
            break
    before = dict(trial.processes)
    has_caller = run.record.parent and trial.store.run(run.record.parent).record.active  # which may run it once more
    running = {key: each.attempt for key, each in before.items() if each.does.ending is not Ending.STOPPED}
    trial.do(repair)
    assert trial.store.run(run.number).record.shown == preview.state, repair
    stopped = [each for key, each in running.items() if trial.processes[key].does.ending is Ending.STOPPED]
    names = {each.node if each.run == run.number else f"child/{each.node}" for each in stopped}
    assert names <= set(preview.would_stop), repair
    assert bool(preview.would_stop) <= (
        repair.verb not in (Verb.HOLD, Verb.PAUSE, Verb.ACK, Verb.RELEASE, Verb.APPROVE)
    ), repair
    sure, possible = Counter(), Counter()
    for each in preview.would_run:
        if each.tag in ("sh", "task"):
            possible[each.name] += each.times
            is_sure = all(text.endswith("finds its file") for text in each.provisos)  # here every file comes
            sure[each.name] += each.times * is_sure
    trial.play()
    if not any(each.record.state == "queued" for each in trial.world.runs.values()):
        assert +sure <= starts_since(trial, before, run.number), repair
    if not has_caller and not any(
        each.record.active for each in trial.world.runs.values() if each.number != run.number
    ):
        assert +sure == starts_since(trial, before, run.number), repair
    trial.open_gates()
    assert has_caller or starts_since(trial, before, run.number) == possible, repair
