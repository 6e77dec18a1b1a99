"""Turns the engine: events in, one transaction, then the decisions.

There is one way to recover from anything. If a turn cannot be stored, none of its decisions is acted on, the engine is
dropped, and a new one is built from the store as soon as that works again, just as after a crash. No result is lost
by that, because results lie on the agents' disks until they have been stored.
"""

import asyncio
import logging
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from wloadctl.agents.interface import Ending, Presence, Result, log_path
from wloadctl.contract.states import Alert
from wloadctl.daemon.files import FileWatcher
from wloadctl.daemon.fleet import Fleet
from wloadctl.daemon.history import ReadFailed, StoreHistory
from wloadctl.engine.changes import Adopt, Changes, Connect, Decision, Forget, NodeRef, Start, Stop, Watch
from wloadctl.engine.engine import Engine
from wloadctl.engine.nodes.attempts import Output
from wloadctl.engine.records import Notice
from wloadctl.engine.world import World
from wloadctl.errors import Refusal, Unavailable
from wloadctl.logs import Log
from wloadctl.reports.context import AppContext
from wloadctl.secrets import all_secrets
from wloadctl.store import recording
from wloadctl.store.database import StoreError
from wloadctl.store.recording import AuditEntry, OutboxEntry
from wloadctl.store.writer import Standby, Writer

log = logging.getLogger(__name__)

RETRY = 1.0
LEAST_BYTES, LEAST_INODES = 512 << 10, 16  # with less, a job could not even leave its log and result
GATHER = 0.001
CLOCK_JUMP = 0.5
LONGEST_SLEEP = 30.0  # a due time is by the wall clock, which may be set meanwhile


class Driver:
    def __init__(self, context: AppContext, owned_runs: set[int] | None) -> None:
        self.context = context
        self.owned_runs = owned_runs
        self.engine: Engine | None = None
        self.writer: Writer | None = None
        self.fleet = Fleet(context.home.jobs, context.config.agents, self)
        self.observers: list[Callable[[Changes], None]] = []  # told of each turn that was stored
        self.environments: dict[int, Mapping[str, str]] = {}  # of runs that another command has handed to a stand-in
        self.recovered: list[Callable[[], None]] = []  # told of each new engine
        self.troubled = asyncio.Event()
        self._role = context.daemon.role
        self._loop = asyncio.get_running_loop()
        self._settled = asyncio.Event()  # set unless a first try at recovery is under way
        self._recovery: asyncio.Task[None] | None = None
        self._outdated = False  # another rebuild was asked for during that try
        self._reported_silent: set[str] = set()
        self._next_turn: asyncio.Handle | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._offset = time.time() - time.monotonic()
        self._watchers: dict[str, FileWatcher] = {}
        self._scans: set[asyncio.Task[None]] = set()

    # Recovery.

    def rebuild(self, trouble: str | None = None) -> None:
        self.engine = None
        for watcher in self._watchers.values():
            watcher.task.cancel()
        self._watchers.clear()
        if trouble:
            self._set_trouble(trouble)
        self._settled.clear()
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
                self.context.daemon.role = "standby" if self._role == "daemon" else self._role
                self._set_trouble(str(problem))
            except Refusal as problem:
                self._set_trouble(str(problem))
            except Exception as fault:
                log.exception("cannot rebuild the engine")
                self._set_trouble(f"a fault in wloadctl ({fault!r}); see {self.context.home.log}")
            self._settled.set()
            await asyncio.sleep(RETRY)
        self._recovery = None
        self._install(engine)
        self._settled.set()

    async def _build(self) -> Engine:
        context = self.context
        await self.fleet.use(context.config.agents)
        if self.writer and not self.writer.leads:
            await self.fleet.close()  # with any start that an agent has put off
            context.daemon.silent = {}
            await asyncio.to_thread(self.writer.close)
            self.writer = None
        self.writer = writer = self.writer or await asyncio.to_thread(Writer, context.store.engine, self._lease_lost)
        self._check_room()
        await asyncio.to_thread(writer.probe)
        snapshot = await asyncio.to_thread(context.store.snapshot)
        await self.fleet.probe([name for name, table in context.config.agents.items() if table.kind == "local"])
        self._offset = time.time() - time.monotonic()
        engine = Engine(context.site, StoreHistory(context.store), snapshot, time.time())
        engine.work_on(self.owned_runs)
        for name in self.fleet.configured if self.owned_runs is None else ():
            engine.world.connect(name)
        for name, origin in self.fleet.origins.items():
            engine.agent_up(name, origin)
        return engine

    def _install(self, engine: Engine) -> None:
        """The trouble is over only when a turn has worked."""
        if self.context.daemon.role == "standby":
            text = f"the standby on {socket.gethostname()}, in {self.context.home.path}, has taken over"
            engine.world.changes.notices.append(Notice(Alert.DAEMON, text))
        self.engine, self.context.daemon.role = engine, self._role
        self._report_silence(engine)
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

    def _check_room(self) -> None:
        if shortage := self.context.home.shortage(LEAST_BYTES, LEAST_INODES):
            raise StoreError(f"{shortage}, which is as good as full; make room, or `wloadctl prune --days N`")

    async def settle(self) -> None:
        """Waits for a rebuild that is under way to work or fail."""
        while not self._settled.is_set():
            await self._settled.wait()

    async def close(self) -> None:
        self.engine = None
        tasks = [*self._scans, *(watcher.task for watcher in self._watchers.values()), *filter(None, [self._recovery])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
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
            self.engine.set_time(now, jump)
        return self.engine

    @contextmanager
    def change(self, audit_entries: Sequence[AuditEntry] = ()) -> Iterator[World]:
        """For a request. Its body must not await, and may add to `audit_entries`. On return, all that it did is stored."""
        if not (engine := self._now()):
            raise Unavailable(f"nothing was changed: {self.context.daemon.trouble or 'the daemon is stopping'}")
        try:
            yield engine.world
        except Refusal:
            self._poke()
            raise
        except Exception as fault:
            self._give_up(fault)
            raise Unavailable(f"nothing was changed: {self.context.daemon.trouble}") from fault
        if not self._turn(audit_entries):
            # A link can break after the server has committed, and a repeated trigger would run the night twice.
            raise Unavailable(f"it may not have been stored: {self.context.daemon.trouble}; `wloadctl audit` will tell")

    def _event(self, tell: Callable[[Engine], None]) -> None:
        """With no engine it is dropped: the next one asks the agents again."""
        if engine := self._now():
            try:
                tell(engine)
            except Exception as fault:
                self._give_up(fault)
            self._poke()

    def _poke(self) -> None:
        """Events that come together share a turn, and so a commit. With several jobs running, more may be near."""
        if not self._next_turn:
            is_busy = self.engine and len(self.engine.world.by_key) > 1
            self._next_turn = self._loop.call_later(GATHER if is_busy else 0, self._turn)

    def _turn(self, audit_entries: Sequence[AuditEntry] = ()) -> bool:
        for handle in (self._next_turn, self._alarm):
            if handle:
                handle.cancel()
        self._next_turn = self._alarm = None
        if not (engine := self._now()):
            return False
        try:
            engine.step()
            changes = engine.take_changes()
            self._record(changes, audit_entries)
            for decision in changes.decisions:
                self._act(engine, decision)
        except Exception as problem:
            self._give_up(problem)
            return False
        if (wake_at := engine.next_time()) is not None:
            self._alarm = self._loop.call_later(min(wake_at - time.time(), LONGEST_SLEEP), self._poke)
        for observer in self.observers if changes.to_store or audit_entries else ():
            observer(changes)
        return True

    def _give_up(self, problem: Exception) -> None:
        if isinstance(problem, StoreError | ReadFailed):
            self.rebuild(str(problem))
        else:
            log.error("dropping the engine", exc_info=problem)
            self.rebuild(f"a fault in wloadctl ({problem!r}); see {self.context.home.log}")

    def _record(self, changes: Changes, audit_entries: Sequence[AuditEntry]) -> None:
        assert self.writer
        if any(isinstance(decision, Start) for decision in changes.decisions):
            self._check_room()
        if changes.to_store or audit_entries:
            with self.writer.transaction() as connection:
                recording.record_changes(connection, changes)
                recording.record_audit_entries(connection, audit_entries)
                recording.post_letters(
                    connection, [each for notice in changes.notices for each in self.letters(notice)]
                )

    def letters(self, notice: Notice) -> list[OutboxEntry]:
        return [
            OutboxEntry(time.time(), name, notice.event, notice.text, notice.plan, notice.run, notice.node)
            for name, channel in self.context.config.notify.items()
            if notice.event in channel.on and (notice.channels is None or name in notice.channels)
        ]

    def _act(self, engine: Engine, decision: Decision) -> None:
        if isinstance(decision, Connect):
            self.fleet.get(decision.agent)
            return
        if isinstance(decision, Watch):
            self._watcher(engine, decision.agent).add(decision)
            return
        attempt = decision.attempt
        assert attempt.key and attempt.agent and self.writer
        if not (agent := self.fleet.get(attempt.agent)):
            gone = "that agent is no longer in wloadctl.toml; put it back"
            self._loop.call_soon(self.attempt_seen, attempt.key, Presence.UNREACHABLE, gone)
            return
        if not self.writer.leads:
            raise StoreError("the lead may have passed to another daemon")
        match decision:
            case Start(_, launch):
                environment = self._environment(engine.world, attempt.run) if self.environments else None
                agent.start(replace(launch, base_env=environment) if environment else launch)
            case Adopt():
                agent.adopt(attempt.key, attempt.origin)
            case Stop():
                agent.stop(attempt.key, attempt.grace)
            case Forget():
                agent.forget(attempt.key)

    def _environment(self, world: World, number: int) -> Mapping[str, str] | None:
        parent = world.runs[number].record.parent if number in world.runs else None
        return self.environments.get(number) or (self._environment(world, parent) if parent else None)

    def _watcher(self, engine: Engine, agent: str) -> FileWatcher:
        def seen(node: NodeRef, found: bool) -> None:
            if engine.world.files.get(node, found) != found:
                self._event(lambda engine: engine.file_seen(node, found))

        if agent not in self._watchers:
            self._watchers[agent] = FileWatcher(partial(self.fleet.reach, agent), engine.world.files.__contains__, seen)
        return self._watchers[agent]

    # What the agents say.

    def attempt_seen(self, key: str, presence: Presence, detail: str) -> None:
        self._event(lambda engine: engine.attempt_seen(key, presence, detail))

    def attempt_ended(self, key: str, result: Result) -> None:
        texts, wants_message = self.engine.wanted_from_log(key) if self.engine else ([], False)
        if (texts or wants_message) and result.ending is Ending.EXITED:
            self._scans.add(task := asyncio.create_task(self._scan(key, result, texts, wants_message)))
            task.add_done_callback(self._scans.discard)
        else:
            self._event(lambda engine: engine.attempt_ended(key, result, Output()))

    async def _scan(self, key: str, result: Result, texts: list[str], wants_message: bool) -> None:
        output = Log(log_path(self.context.home.jobs, key), all_secrets(self.context.home.secrets))
        while self.engine and key in self.engine.world.by_key:
            try:
                found = Output(*await asyncio.to_thread(output.scan, texts, wants_message))
            except OSError as error:  # an outcome must not be guessed
                self.attempt_seen(key, Presence.UNREACHABLE, f"it has ended, and its log cannot be read: {error}")
                await asyncio.sleep(RETRY)
            else:
                self._event(partial(Engine.attempt_ended, key=key, result=result, output=found))
                return

    def health_changed(self, name: str) -> None:
        self.context.daemon.silent = dict(self.fleet.silent)

        def tell(engine: Engine) -> None:
            if name in self.fleet.origins:
                engine.agent_up(name, self.fleet.origins[name])
            else:
                engine.agent_down(name)
            self._report_silence(engine)

        self._event(tell)

    def _report_silence(self, engine: Engine) -> None:
        silent, reported = self.fleet.silent, self._reported_silent
        texts = [f"agent {name} does not answer: {silent[name]}" for name in silent.keys() - reported]
        texts += [f"agent {name} answers again" for name in reported & self.fleet.origins.keys()]
        self._reported_silent = (reported | silent.keys()) - self.fleet.origins.keys()
        engine.world.changes.notices += [Notice(Alert.DAEMON, text) for text in texts]
