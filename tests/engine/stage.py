"""The real engine and the real store on a virtual clock, with hosts that only pretend and that outlive any crash."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple

from sqlalchemy import event

from tests.store.samples import prune
from tests.stores import empty_store, share_compiled_sql
from wloadctl.agents.interface import Ending, Launch, Presence, Result
from wloadctl.config.model import Config
from wloadctl.contract.actions import Verb
from wloadctl.contract.actors import Actor
from wloadctl.contract.catalogue import decode
from wloadctl.daemon.history import StoreHistory
from wloadctl.engine import (
    Adopt,
    AgentUp,
    Attempt,
    AttemptEnded,
    AttemptSeen,
    Backfill,
    Choices,
    Connect,
    Engine,
    Fetch,
    FilesSeen,
    Load,
    Options,
    Repair,
    Restored,
    SecretFetched,
    SetTime,
    Start,
    StartRun,
    SteerBackfill,
    Step,
    Stop,
    Watch,
    backfill_range,
)
from wloadctl.home import Home
from wloadctl.operations.admission import answer_query
from wloadctl.operations.caller import Caller
from wloadctl.operations.context import AppContext
from wloadctl.store import recording
from wloadctl.store.writer import Writer


def at(text):
    return datetime.fromisoformat(text if "+" in text else f"{text}+00:00").timestamp()


MONDAY = at("2027-01-04T00:00")


class Does(NamedTuple):
    """What one attempt does."""

    code: int | None = 0
    seconds: float = 10
    printed: tuple[str, ...] = ()
    message: str = ""
    ending: Ending = Ending.EXITED
    more: Mapping = MappingProxyType({})  # other fields of its result


def gives(*lines, code=0, seconds=10):
    """An attempt that appends these lines to its outputs."""
    return Does(code, seconds, more={"outputs": "".join(f"{line}\n" for line in lines).encode()})


@dataclass
class Process:
    attempt: Attempt
    launch: Launch | None
    does: Does
    started: float
    ends: float
    reported: bool = False


class Crash(Exception):
    pass


class Stage:
    step_size = Step().most

    def __init__(self, folder, config="", now=MONDAY):
        folder.mkdir(exist_ok=True)
        self.folder, self.now = folder, now
        home = Home(str(folder / "home"))
        home.create()
        if not home.database.exists():
            home.database.write_bytes(empty_store().content)
        self.context = AppContext(
            home, Config.model_validate({"timezone": "UTC"} | tomllib.loads(config)), is_owner=True
        )
        self.context.daemon.role = "daemon"
        self.store = self.context.store
        self.store.close()
        share_compiled_sql(self.store.engine)
        event.listen(self.store.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF"))
        self.writer = Writer(self.store.engine)
        self.script = {}  # by job: what its attempts do, as Does or an exit code; the last repeats
        self.processes = {}
        self.files = {}  # by pattern: when a file comes, or a list of the times at which it is written
        self.secrets = {}  # by name: what its command gives each time, or None if it fails; the last repeats
        self.fetch_takes = 0
        self.fetches = []
        self.down = set()
        self.notices = []
        self.turns = 0
        self._counts = Counter()
        self.crash()

    def close(self):
        self.writer.close()
        self.store.close()

    def crash(self, downtime=0):
        self.now += downtime
        self.engine = Engine(self.context.site, StoreHistory(self.store), self.store.snapshot(), self.now)
        self.world = self.engine._world
        self._mail, self._watches, self._told, self._answers = [], {}, {}, []
        for key in self.engine.live_jobs.keys() & self.processes.keys():
            self.processes[key].reported = False
        for name in self.context.site.agents.keys() - self.down:
            self.engine.apply(AgentUp(name, "here"))

    def restore(self, downtime):
        """Takes what is stored for a backup that is restored that much later."""
        self.crash(downtime)
        changes = self.engine.apply(Restored())
        with self.writer.transaction() as connection:
            recording.record_changes(connection, changes)
        self.crash()
        return self

    # Turning.

    def may_crash(self, where):
        """For a subclass."""

    def stored(self, changes):
        """For a subclass."""

    def turn(self):
        self.turns += 1
        changes = self.engine.apply(Step(self.step_size))
        self.may_crash("before the commit")
        with self.writer.transaction() as connection:
            recording.record_changes(connection, changes)
        self.notices += changes.notices
        self.stored(changes)
        for decision in changes.decisions:
            self.may_crash("before a decision")
            self._act(decision)
        if changes.renames:
            self.crash()

    def _act(self, decision):
        match decision:
            case Connect(agent) if agent not in self.down:
                self._mail.append(lambda: self.engine.apply(AgentUp(agent, "here")))
            case Fetch(attempt, name):
                assert attempt.key not in self.processes, f"{attempt.node} fetches a secret after its start"
                self.fetches.append(name)
                answer = SecretFetched(attempt.key, name, self.fetched(attempt, name), "ended with exit 1")
                self._answers.append((self.now + self.fetch_takes, answer))
            case Start(attempt, launch):
                assert attempt.key not in self.processes, f"attempt {attempt.number} of {attempt.node} started twice"
                self.start(attempt, launch)
            case Adopt(attempt):
                process = self.processes.get(attempt.key)
                if not process or process.ends > self.now:
                    presence = Presence.RUNNING if process else Presence.UNSTARTED
                    self._mail.append(lambda: self.engine.apply(AttemptSeen(attempt.key, presence, "")))
            case Stop(attempt):
                process = self.processes.setdefault(attempt.key, Process(attempt, None, Does(), self.now, 1e12))
                if process.ends > self.now + 1:
                    process.does, process.ends = Does(143, ending=Ending.STOPPED), self.now + 1
            case Watch(node):
                self._watches[node] = decision
                self._told.pop(node, None)
                self._mail.append(lambda: self._look(decision))

    def fetched(self, attempt, name):
        values = self.secrets[name]
        return values[min(self.fetches.count(name), len(values)) - 1]

    def does(self, attempt):
        self._counts[attempt.node] += 1
        acts = self.script.get(attempt.node, [0])
        acts = acts if isinstance(acts, list) else [acts]
        act = acts[min(self._counts[attempt.node], len(acts)) - 1]
        return act if isinstance(act, Does) else Does(act)

    def start(self, attempt, launch):
        does = self.does(attempt)
        self.processes[attempt.key] = Process(attempt, launch, does, self.now, self.now + does.seconds)

    def _writes(self, watch):
        times = self.files.get(watch.glob.pattern, [])
        return times if isinstance(times, list) else [times]

    def matches(self, watch):
        size = sum(time <= self.now for time in self._writes(watch))
        return {watch.glob.pattern: (size, 0, 0, 1)} if size else {}

    def _look(self, watch):
        matches = self.matches(watch)
        if self._told.get(watch.watcher) != matches:
            self._told[watch.watcher] = matches
            self.engine.apply(FilesSeen(watch.watcher, matches))

    def _unreported(self):
        return [each for each in self.processes.values() if not each.reported and each.attempt.agent not in self.down]

    def next_time(self):
        if self._mail:
            return self.now
        times = [process.ends for process in self._unreported()] + [time for time, _ in self._answers]
        watches = [watch for node, watch in self._watches.items() if self.engine.is_watching(node)]
        times += [time for watch in watches for time in self._writes(watch) if time > self.now]
        soonest = min([*times, self.engine.next_time() or float("inf")])
        return None if soonest == float("inf") else max(soonest, self.now)

    def tick(self):
        self.engine.apply(SetTime(self.now))
        mail, self._mail = self._mail, []
        for deliver in mail:
            deliver()
        while self._answers and self._answers[0][0] <= self.now:
            self.engine.apply(self._answers.pop(0)[1])
        for process in self._unreported():
            if process.ends <= self.now:
                process.reported, does = True, process.does
                result = Result(
                    does.ending, does.code, self.now - process.ends, printed=frozenset(does.printed), **does.more
                )
                self.engine.apply(
                    AttemptEnded(process.attempt.key, result._replace(message=result.message or does.message.encode()))
                )
        for watch in self._watches.values():
            self._look(watch)
        self.turn()

    def play(self, seconds=None):
        """For that long, or until nothing more can happen."""
        end = None if seconds is None else self.now + seconds
        for _ in range(200_000):
            if (time := self.next_time()) is None or (end is not None and time > end):
                self.now = max(end or 0, self.now)  # the downtime of a crash may have gone past the end
                return self
            self.now = time
            self.tick()
        raise AssertionError("it never comes to rest")

    # What users do.

    def do(self, command):
        self.engine.apply(SetTime(self.now))
        self.answer = self.engine.apply(command)
        self.turn()
        return self

    def ask(self, verb, number, node=None, **options):
        return self.do(Repair(Verb(verb), number, node, **options))

    def approve(self, number, node, by="checker", **options):
        return self.ask(
            "approve", number, node, by=Actor(by) if isinstance(by, str) else by, reason="agreed", **options
        )

    def read(self, xml, name="plan"):
        (path := self.folder / f"{name}.xml").write_text(xml)
        return self.store.remember(self.context.plan(str(path))[1])

    def load(self, xml, name="plan", schedule=None):
        plan = self.read(xml, name)
        (loaded,) = self.do(Load({plan.name: plan}, schedule)).answer
        self.notes = loaded.notes
        return loaded.entry

    def trigger(self, name="plan", date=None, **given):
        return self.do(StartRun(name, rundate=date, variables=given)).answer.number

    def backfill(self, first, last=None, name="plan", **choices):
        span = backfill_range(
            self.context.site, self.world.entry(name), self.world.plan(name), first, last or first, self.now
        )
        return self.do(Backfill(name, span, Choices(**choices)))

    def steer(self, verb, number=1, **options):
        return self.do(SteerBackfill(Verb(verb), number, Options(**options)))

    def begin(self, xml, name="plan", **script):
        self.script |= script
        return self.trigger(self.load(xml, name).name)

    def run(self, xml, **script):
        number = self.begin(xml, **script)
        return self.play().result(number)

    # What they see. It is all read from the store.

    def report(self, name, **arguments):
        return answer_query(self.context, Caller.local("test"), decode(name, arguments))

    def result(self, number=1):
        return Seen(self.report("status", run=str(number), verbose=True))

    @property
    def started(self):
        return [process.attempt.node for process in self.processes.values() if process.launch]

    def starts(self, name):
        """In seconds since Monday."""
        return [each.started - MONDAY for each in self.processes.values() if each.attempt.node == name]

    def prune(self):
        """Removes all the history that `prune --days 0` would."""
        with self.writer.transaction() as connection:
            prune(connection, self.now + 1)
        return self

    def why(self, number, node=None):
        """All that `why` says, as one text."""
        causes = self.report("why", run=str(number), node=node)["causes"]
        return "\n".join(line for cause in causes for line in (*cause["chain"], *cause["commands"]))

    def commands(self):
        return [process.attempt.command for process in self.processes.values()]

    @property
    def alive(self):
        return [process for process in self.processes.values() if process.ends > self.now and process.launch]


class Seen(dict):
    def node(self, name):
        return next(node for node in self["nodes"] if node["name"] == name)

    def states(self, names):
        return " ".join(self.node(name)["state"] for name in names.split())

    def outcomes(self, name):
        return " ".join(attempt["outcome"] or "none" for attempt in self.node(name)["attempts"])
