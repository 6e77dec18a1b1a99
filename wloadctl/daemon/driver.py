"""Turns the engine: events in, one transaction, then the decisions.

There is one way to recover from anything. If a turn cannot be stored, none of its decisions is acted on, the engine is
dropped, and a new one is built from the store as soon as that works again, just as after a crash. No result is lost
by that, because results lie on the agents' disks until they have been stored.
"""

import asyncio
import logging
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from wloadctl.agents.interface import Launch, Matches, Presence, Result
from wloadctl.contract.states import Severity, State
from wloadctl.daemon.code import CodeInUse, write_code
from wloadctl.daemon.files import FileWatcher
from wloadctl.daemon.fleet import Fleet
from wloadctl.daemon.history import ReadFailed, StoreHistory
from wloadctl.daemon.secret_commands import SecretCommands, without_credential
from wloadctl.engine import (
    Adopt,
    AgentDown,
    AgentUp,
    AttemptEnded,
    AttemptSeen,
    Changes,
    Command,
    Connect,
    Decision,
    Engine,
    Fetch,
    FilesSeen,
    Forget,
    NodeRef,
    Notice,
    Notify,
    Run,
    SetTime,
    Start,
    Step,
    Stop,
    Watch,
    Watcher,
    WorkOn,
)
from wloadctl.errors import Refusal, Unavailable
from wloadctl.operations.context import AppContext
from wloadctl.plan.plan import Plan
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.store import recording
from wloadctl.store.database import StoreError
from wloadctl.store.recording import OutboxEntry
from wloadctl.store.writer import Standby, Writer

log = logging.getLogger(__name__)

RETRY = 1.0
LEAST_BYTES, LEAST_INODES = 512 << 10, 16  # with less, a job could not even leave its log and result
CLOCK_JUMP = 0.5
BREATHER = 0.001  # between turns that stop at their bound: a request takes many rounds of the event loop
LONGEST_SLEEP = 30.0  # a due time is by the wall clock, which may be set meanwhile

_Answer = TypeVar("_Answer")


class Driver:
    def __init__(self, context: AppContext, owned_runs: frozenset[int] | None) -> None:
        self.context = context
        self.owned_runs = owned_runs
        self.engine: Engine | None = None
        self.writer: Writer | None = None
        self.fleet = Fleet(context.home.jobs, context.config.agents, self, partial(write_code, context))
        self.code_in_use = CodeInUse(context, self.fleet, lambda: self.engine is not None)
        self.observers: list[Callable[[Changes], None]] = [self.code_in_use.observe]  # told of each stored turn
        self.environments: dict[int, Mapping[str, str]] = {}  # of runs that were handed to an embedded daemon
        self.recovered: list[Callable[[], None]] = [self.code_in_use.look_again]  # told of each new engine
        self.troubled = asyncio.Event()
        self._secrets = SecretCommands(context.home.path, self._event)
        self._role = context.daemon.role
        self._loop = asyncio.get_running_loop()
        self._recovery_tried = asyncio.Event()  # set unless a first try at recovery is under way
        self._recovery: asyncio.Task[None] | None = None
        self._outdated = False  # another rebuild was asked for during that try
        self._reported_silent: set[str] = set()
        self._next_turn: asyncio.Handle | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._offset = time.time() - time.monotonic()
        self._watchers: dict[str, FileWatcher] = {}
        self._last_known: dict[str, tuple[Run, NodeRef]] = {}  # while there is no engine: the live jobs, by key
        self._has_had_no_engine = True
        self._read_ahead: list[Plan] = []

    # Recovery.

    def rebuild(self, trouble: str | None = None) -> None:
        if engine := self.engine:
            self._last_known = {key: (engine.runs[node.run], node) for key, node in engine.live_jobs.items()}
        self.engine = None
        for watcher in self._watchers.values():
            watcher.task.cancel()
        self._watchers.clear()
        if trouble:
            self._set_trouble(trouble)
        self._recovery_tried.clear()
        # A try is never cancelled: its thread would go on to take the lead, and nobody would have the writer.
        self._outdated = True
        self._recovery = self._recovery or asyncio.create_task(self._recover(RETRY if trouble else 0))

    async def _recover(self, delay: float) -> None:
        await asyncio.sleep(delay)
        while True:
            try:
                self._outdated = False
                engine = await self._build()
                if self._outdated:
                    continue
                break
            except Standby as problem:
                self._last_known = {}
                self.context.daemon.role = "standby" if self._role == "daemon" else self._role
                self._set_trouble(str(problem))
            except Refusal as problem:
                self._set_trouble(str(problem))
            except Exception as fault:
                log.exception("cannot rebuild the engine")
                self._set_trouble(f"a fault in wloadctl ({fault!r}); see {self.context.home.log}")
            self._recovery_tried.set()
            await asyncio.sleep(RETRY)
        self._recovery = None
        self._install(engine)
        self._recovery_tried.set()

    async def _build(self) -> Engine:
        context = self.context
        await self.fleet.use(context.config.agents)
        if self.writer and not self.writer.leads:
            await self.fleet.close()  # with any start that an agent has put off
            context.daemon.silent = {}
            await asyncio.to_thread(self.writer.close)
            self.writer = None
        is_standby = context.daemon.role == "standby"
        self.writer = writer = self.writer or await asyncio.to_thread(
            Writer, context.store.engine, self._lease_lost, is_standby
        )
        if self._has_had_no_engine:  # `kill` must work even if this one never gets further
            self._has_had_no_engine = False
            self._last_known = await asyncio.to_thread(self._stored_live_jobs) if self._shortage() else {}
        self._check_room()
        await asyncio.to_thread(writer.probe)
        snapshot = await asyncio.to_thread(context.store.snapshot)
        sources = [entry.source for entry in snapshot.plans if entry.loaded and self.owned_runs is None]
        self._read_ahead = await asyncio.to_thread(self._read_plans, sources)
        await self.fleet.probe([name for name, table in context.config.agents.items() if table.kind == "local"])
        self._offset = time.time() - time.monotonic()
        engine = Engine(context.site, StoreHistory(context.store), snapshot, time.time())
        if self.owned_runs is None:
            for name in self.fleet.configured:
                self.fleet.get(name)
        else:
            engine.apply(WorkOn(self.owned_runs))
        for name, origin in self.fleet.origins.items():
            engine.apply(AgentUp(name, origin))
        return engine

    def _read_plans(self, sources: list[str]) -> list[Plan]:
        """Reads the loaded plans off the event loop. The store has them at hand for as long as the list is kept."""
        plans = []
        for source in sources:
            with suppress(UnreadablePlan):  # the engine sets it aside
                plans.append(self.context.store.plan(source))
        return plans

    def _stored_live_jobs(self) -> dict[str, tuple[Run, NodeRef]]:
        return {
            attempt.key: (run, NodeRef(run.number, node))
            for run in self.context.store.snapshot().runs
            for node, attempt in run.live.items()
            if attempt.key
        }

    def _install(self, engine: Engine) -> None:
        """The trouble is over only when a turn has worked."""
        if self.context.daemon.role == "standby":
            text = f"the standby on {socket.gethostname()}, in {self.context.home.path}, has taken over"
            engine.apply(Notify(text, Severity.WARNING))
        self.engine, self.context.daemon.role = engine, self._role
        self._report_silence(engine)
        self._last_known = {}
        if self._turn():
            self._set_trouble(None)
            for tell in self.recovered:
                tell()

    def _lease_lost(self) -> None:
        def check() -> None:
            if self.engine and self.writer and not self.writer.leads:
                self.rebuild("the connection to the store was lost")

        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(check)

    def _set_trouble(self, trouble: str | None) -> None:
        if trouble != self.context.daemon.trouble:
            log.warning("starting nothing: %s", trouble) if trouble else log.info("working again")
        self.context.daemon.trouble = trouble
        (self.troubled.set if trouble else self.troubled.clear)()

    def _shortage(self) -> str | None:
        return self.context.home.shortage(LEAST_BYTES, LEAST_INODES)

    def _check_room(self) -> None:
        if shortage := self._shortage():
            raise StoreError(f"{shortage}, which is as good as full; make room, or `wloadctl prune --days N`")

    async def wait_for_recovery(self) -> None:
        """Waits for a rebuild that is under way to work or fail."""
        while not self._recovery_tried.is_set():
            await self._recovery_tried.wait()

    async def close(self) -> None:
        self.engine = None
        tasks = [*(watcher.task for watcher in self._watchers.values()), *filter(None, [self._recovery])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._secrets.close()
        await self.fleet.close()
        if self.writer:
            self.writer.close()

    # Turns.

    def _now(self) -> Engine | None:
        """The engine, with its clock set."""
        if self.engine:
            now = time.time()
            offset = now - time.monotonic()
            jump = offset - self._offset if abs(offset - self._offset) > CLOCK_JUMP else 0.0
            self._offset = offset
            self.engine.apply(SetTime(now, jump))
        return self.engine

    def apply(self, command: Command[_Answer], record: Callable[[Connection, _Answer], None] | None = None) -> _Answer:
        """Applies a person's command, and returns when it is stored.

        `record` is called with its answer inside that transaction, after the engine's changes have been written.
        """
        if not (engine := self._now()):
            raise Unavailable(f"nothing was changed: {self.context.daemon.trouble or 'the daemon is stopping'}")
        try:
            answer = engine.apply(command)
        except Refusal:
            self._poke()
            raise
        except Exception as fault:
            self._drop_engine(fault)
            raise Unavailable(f"nothing was changed: {self.context.daemon.trouble}") from fault
        if not self._turn(record and (lambda connection: record(connection, answer))):
            # A link can break after the server has committed, and a repeated trigger would run the night twice.
            trouble = self.context.daemon.trouble
            raise Unavailable(f"it may not have been stored: {trouble}; `wloadctl audit` will tell")
        return answer

    def work_on(self, number: int, environment: Mapping[str, str]) -> None:
        """Has an embedded daemon work on a run, for a command that waits for it and has this environment."""
        if self.owned_runs is not None:
            self.environments[number] = environment
            self.owned_runs |= {number}
            self._event(WorkOn(self.owned_runs))

    def drain(self) -> None:
        """Starts nothing more, and goes on seeing jobs to their ends."""
        self.owned_runs = frozenset()
        self._event(WorkOn(self.owned_runs))

    def running_jobs(self) -> int:
        """Counts the jobs whose end can be waited for, and so no unreachable one, also while nothing can be stored."""
        engine = self.engine
        jobs = (
            [(engine.runs[each.run], each) for each in engine.live_jobs.values()]
            if engine
            else self._last_known.values()
        )
        return sum(not run.live[node].unstarted and run[node].state is not State.UNREACHABLE for run, (_, node) in jobs)

    def stop_unrecorded(self, number: int, name: str | None) -> list[str]:
        """Stops the live jobs of a run, or those from one node down, while there is no engine. Returns their names."""
        stopped = []
        for key, (run, (_, node)) in self._last_known.items():
            attempt = run.live[node]
            is_meant = run.number == number and (name is None or any(each.name == name for each in node.lineage()))
            if is_meant and (agent := self.fleet.get(attempt.agent or "")):
                agent.stop(key, attempt.grace)
                stopped.append(node.name)
        return stopped

    def _event(self, command: Command[None]) -> None:
        """Applies what an agent said. With no engine it is dropped: the next one asks the agents again."""
        if engine := self._now():
            try:
                engine.apply(command)
            except Exception as fault:
                self._drop_engine(fault)
            self._poke()

    def _poke(self) -> None:
        """Events that come together share a turn, and so a commit. So do all that come during a commit."""
        self._next_turn = self._next_turn or self._loop.call_soon(self._turn)

    def _turn(self, record: Callable[[Connection], None] | None = None) -> bool:
        for handle in (self._next_turn, self._alarm):
            if handle:
                handle.cancel()
        self._next_turn = self._alarm = None
        if not (engine := self._now()):
            return False
        try:
            changes = engine.apply(Step())
            if starts := [each for each in changes.decisions if isinstance(each, Start)]:
                self._foretell(engine, starts)
                self._check_room()
            self._record(changes, record)
            for decision in changes.decisions:
                self._act(engine, decision)
        except Exception as problem:
            self._drop_engine(problem)
            return False
        if changes.renames:
            self.rebuild()
            return True
        if engine.is_behind:
            self._next_turn = self._loop.call_later(BREATHER, self._turn)
        else:
            self._read_ahead = []  # the engine has come to each by now
            if (wake_at := engine.next_time()) is not None:
                self._alarm = self._loop.call_later(min(wake_at - time.time(), LONGEST_SLEEP), self._poke)
        if changes.to_store or record:
            for observer in self.observers:
                observer(changes)
        return True

    def _drop_engine(self, problem: Exception) -> None:
        if isinstance(problem, StoreError | ReadFailed):
            self.rebuild(str(problem))
        else:
            log.error("dropping the engine", exc_info=problem)
            self.rebuild(f"a fault in wloadctl ({problem!r}); see {self.context.home.log}")

    def _foretell(self, engine: Engine, starts: list[Start]) -> None:
        """A job in a chain has the host to itself, so its keeper can make ready while the turn is being stored."""
        if len(engine.live_jobs) == 1:
            self.fleet.foretell(starts[0].attempt.agent, self._launch(engine, starts[0]))

    def _record(self, changes: Changes, record: Callable[[Connection], None] | None) -> None:
        assert self.writer
        if changes.to_store or record:
            with self.writer.transaction() as connection:
                recording.record_changes(connection, changes)
                if record:
                    record(connection)
                recording.add_to_outbox(
                    connection, [each for notice in changes.notices for each in self.outbox_entries(notice)]
                )

    def outbox_entries(self, notice: Notice) -> list[OutboxEntry]:
        now, news = time.time(), (notice.event, notice.text, notice.plan, notice.run, notice.node, notice.severity)
        return [
            OutboxEntry(now, name, *news, incident)
            for name, channel in self.context.config.notify.items()
            if notice.event in channel.on and (notice.channels is None or name in notice.channels)
            for incident in notice.incidents or [None]
        ]

    def news_of(self, subject: str, text: str, severity: Severity) -> Notify:
        """Opens or closes this daemon's incident about the subject. Other daemons may share its pager."""
        return Notify(text, severity, (f"{subject} of {socket.gethostname()}:{self.context.home.path}",))

    def _act(self, engine: Engine, decision: Decision) -> None:
        if isinstance(decision, Connect):
            self.fleet.get(decision.agent)
            return
        if isinstance(decision, Watch):
            self._watcher(engine, decision.agent).add(decision)
            return
        attempt = decision.attempt
        assert attempt.key and attempt.agent and self.writer
        if isinstance(decision, Fetch):
            self._secrets.fetch(attempt.key, decision.secret, self.context.config.secret[decision.secret])
            return
        if not (agent := self.fleet.get(attempt.agent)):
            gone = "that agent is no longer in wloadctl.toml; put it back"
            self._loop.call_soon(self.attempt_seen, attempt.key, Presence.UNREACHABLE, gone)
            return
        if not self.writer.leads:
            raise StoreError("the lead may have passed to another daemon")
        match decision:
            case Start():
                self.fleet.start(attempt.agent, self._launch(engine, decision))
            case Adopt(_, search):
                agent.adopt(attempt.key, attempt.origin, search)
            case Stop():
                agent.stop(attempt.key, attempt.grace)
            case Forget():
                agent.forget(attempt.key)

    def _launch(self, engine: Engine, start: Start) -> Launch:
        environment = self._environment(engine, start.attempt.run) if self.environments else None
        environment = without_credential(environment, self.context.config.secret.values())
        return start.launch._replace(base_env=environment) if environment else start.launch

    def _environment(self, engine: Engine, number: int) -> Mapping[str, str] | None:
        parent = engine.runs[number].record.parent if number in engine.runs else None
        return self.environments.get(number) or (self._environment(engine, parent) if parent else None)

    def _watcher(self, engine: Engine, agent: str) -> FileWatcher:
        def seen(watcher: Watcher, matches: Matches) -> None:
            self._event(FilesSeen(watcher, matches))

        if agent not in self._watchers:
            self._watchers[agent] = FileWatcher(partial(self.fleet.reach, agent), engine.is_watching, seen)
        return self._watchers[agent]

    # What the agents say.

    def attempt_seen(self, key: str, presence: Presence, detail: str) -> None:
        self._event(AttemptSeen(key, presence, detail))

    def attempt_ended(self, key: str, result: Result) -> None:
        self._last_known.pop(key, None)
        self._event(AttemptEnded(key, result))

    def health_changed(self, name: str) -> None:
        self.context.daemon.silent = dict(self.fleet.silent)
        self.code_in_use.look_again()
        self._event(AgentUp(name, self.fleet.origins[name]) if name in self.fleet.origins else AgentDown(name))
        if self.engine:
            self._report_silence(self.engine)

    def _report_silence(self, engine: Engine) -> None:
        silent, reported = self.fleet.silent, self._reported_silent
        news = [(name, f"does not answer: {silent[name]}", Severity.FAILURE) for name in silent.keys() - reported]
        news += [(name, "answers again", Severity.SUCCESS) for name in reported & self.fleet.origins.keys()]
        self._reported_silent = (reported | silent.keys()) - self.fleet.origins.keys()
        for name, what, severity in news:
            engine.apply(self.news_of(f"agent {name}", f"agent {name} {what}", severity))
