"""What a handler that needs the daemon is given, and how its change is stored."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from hashlib import sha256
from typing import Generic, Protocol, TypeVar

from sqlalchemy import Connection

from wloadctl import engine
from wloadctl.agents.interface import Glob, Matches, Runtime
from wloadctl.contract.daemon import AgentJson, DaemonJson
from wloadctl.contract.request import Result
from wloadctl.operations.caller import Caller
from wloadctl.operations.context import AppContext
from wloadctl.operations.feed import Feed
from wloadctl.operations.limits import limited
from wloadctl.store import recording
from wloadctl.store.receipts import RECEIPTS, Receipt
from wloadctl.store.recording import AuditEntry

_Answer = TypeVar("_Answer")


def fingerprint_of(asked: object) -> str:
    """Digests what a request with a key asks for, to tell its repeat from another request with that key."""
    return sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()


class Daemon(Protocol):
    """What operations need of the process that runs the engine."""

    context: AppContext
    feed: Feed
    is_embedded: bool
    code_lock: asyncio.Lock  # held while code is pruned, and from storing or finding code until something refers to it

    @property
    def owned_runs(self) -> frozenset[int] | None:
        """The only runs that it works on, or None if it works on all."""

    async def wait_for_recovery(self) -> None:
        """Waits until a recovery that is under way has worked or failed."""

    def apply(self, command: engine.Command[_Answer], record: Callable[[Connection, _Answer], None]) -> _Answer:
        """Applies the command, and calls `record` in the transaction that stores what it changed."""

    def transaction(self) -> AbstractContextManager[Connection]:
        """Opens a transaction for a change that is not the engine's. It works while there is no engine."""

    def is_unowned(self, run: int) -> bool:
        """Says whether nobody here works on the run."""

    def stop_unrecorded(self, run: int, node: str | None) -> list[str]:
        """Stops the live jobs of a run or a node, if there is no engine to do it, and returns their names."""

    def work_on(self, run: int, environment: Mapping[str, str] | None) -> None:
        """Has an embedded daemon work on the run, if it is given an environment for the run's jobs."""

    def want_prediction(self) -> None:
        """Asks for fresh expected ends, without waiting for them."""

    async def refresh_prediction(self) -> None:
        """Asks for fresh expected ends, and waits if they are quick to make."""

    def status(self) -> DaemonJson: ...

    async def stop(self, drain: bool) -> None: ...

    async def reload(self) -> None: ...

    async def agents(self) -> list[AgentJson]: ...

    async def list_files(self, agent: str, glob: Glob) -> Matches | None:
        """Lists the files that match on an agent's host. Returns None if it does not answer."""

    async def check_runtime(self, agent: str, runtime: Runtime) -> str | None:
        """Tries a container runtime on an agent's host, and returns the problem if there is one."""

    async def send_test(self, channel: str, text: str) -> str | None:
        """Sends a message to an alert channel, and returns the problem if there is one."""


@dataclass(frozen=True)
class Done(Generic[Result]):
    """The end of a change: its answer, and its lines for the audit trail."""

    answer: Result
    audit: Sequence[AuditEntry]
    is_secret: bool = False  # the answer must not be stored


class Call:
    """One request from one caller. A change that is made through it is stored with its audit lines and its receipt."""

    def __init__(
        self, daemon: Daemon, context: AppContext, caller: Caller, key: str | None = None, fingerprint: str = ""
    ) -> None:
        self.daemon, self.context, self.caller, self.actor = daemon, context, caller, caller.actor
        self._key, self._fingerprint = key, fingerprint

    def audit_entry(
        self,
        action: str,
        *,
        reason: str = "",
        detail: str = "",
        plan: str | None = None,
        run: int | None = None,
        node: str | None = None,
    ) -> AuditEntry:
        return AuditEntry(time.time(), self.actor.name, action, reason, detail, plan, run, node)

    async def apply(self, command: engine.Command[_Answer], conclude: Callable[[_Answer], Done[Result]]) -> Result:
        """Has the engine carry out a command. `conclude` runs inside the transaction, so it must not refuse."""
        return await self.apply_and_read(command, lambda answer, _: conclude(answer))

    async def apply_and_read(
        self, command: engine.Command[_Answer], conclude: Callable[[_Answer, Connection], Done[Result]]
    ) -> Result:
        """Does the same, for an answer that needs to read what the command has stored."""
        answers: list[Result] = []
        await self.daemon.wait_for_recovery()
        self.daemon.apply(
            command, lambda connection, answer: answers.append(self._record(connection, conclude(answer, connection)))
        )
        return answers[0]

    def write(self, change: Callable[[Connection], Done[Result]]) -> Result:
        """Makes a change that is not the engine's."""
        with self.daemon.transaction() as connection:
            return self._record(connection, change(connection))

    def finish(self, done: Done[Result]) -> Result:
        """Records an act that is over, and that had no single transaction of its own."""
        return self.write(lambda _: done) if done.audit or self._key else done.answer

    def _record(self, connection: Connection, done: Done[Result]) -> Result:
        recording.record_audit_entries(connection, done.audit)
        if self._key:
            result = None if done.is_secret else {"answer": limited(self.context, done.answer)}
            RECEIPTS.write(connection, [Receipt(self._key, self._fingerprint, time.time(), result)])
        return done.answer
