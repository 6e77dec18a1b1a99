"""The one connection that writes. On PostgreSQL it also holds the lock that makes its daemon the leader.

The lock belongs to the session, so a daemon that has lost it has lost its means to write as well. The server ends a
session that has been silent for LEASE seconds, which is how a paused or cut-off leader loses it.

A restart of the server ends every session. The daemon that led is then given a head start, because only it can see its
local jobs: a standby whose session has never found the lock taken leaves it alone until that session is LEASE old.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, text

from wloadctl.store.database import (
    StoreError,
    leader_name,
    require_writable,
    revision_of,
    take_lead,
    transaction,
    translated,
)
from wloadctl.store.schema import REVISION

LEASE = 5.0


class Standby(StoreError):
    """Another daemon leads."""


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # counts a suspended machine's time too


def _is_too_soon(connection: Connection) -> bool:
    """Tells whether this session is younger than the head start, and has seen no leader yet."""
    if leader_name(connection) is not None:
        connection.info["saw_leader"] = True  # this lasts as long as the session
    if connection.info.get("saw_leader"):
        return False
    age = "SELECT extract(epoch FROM now() - backend_start) FROM pg_stat_activity WHERE pid = pg_backend_pid()"
    return float(connection.execute(text(age)).scalar_one()) < LEASE


class Writer:
    def __init__(self, engine: Engine, lost: Callable[[], object] = lambda: None, stands_by: bool = False) -> None:
        """`lost` is called, on another thread, when a lease has ended for any reason."""
        self._lost = lost
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._leased = engine.name == "postgresql"
        self._confirmed = _now()
        with translated():
            self._connection = engine.connect()
        self._file = None if self._leased else engine.url.database
        self._inode = self._present_inode()
        if self._leased:
            try:
                self._take_lease(stands_by)
            except Standby:
                self._connection.close()  # the session holds nothing, and the pool keeps it for the next try
                raise
            except StoreError:
                self.close()
                raise
            # On a thread, so that an event loop busy with a huge plan keeps the lead.
            threading.Thread(target=self._renew, name="lease", daemon=True).start()

    def _take_lease(self, stands_by: bool) -> None:
        settings = {
            "idle_session_timeout": f"{LEASE:g}s",
            "idle_in_transaction_session_timeout": f"{LEASE:g}s",
            "tcp_user_timeout": f"{LEASE:g}s",
            "application_name": f"wloadctl on {socket.gethostname()}",
        }
        with transaction(self._connection, writes=True) as connection:
            require_writable(connection)  # a replica has advisory locks of its own, so it would admit a second leader
            if _is_too_soon(connection) and stands_by:  # in this order, so that a first try notes the leader too
                raise Standby("the database has only just come back, and the daemon that led it goes first")
            for name, value in settings.items():
                connection.execute(text("SELECT set_config(:name, :value, false)"), {"name": name, "value": value})
            if leader := take_lead(connection, for_session=True):
                raise Standby(f"another daemon ({leader}) leads this database; give commands that change things there")
            if (found := revision_of(connection)) != REVISION:  # it may have stood by for months
                raise StoreError(f"the store is now in format {found}, from another release; upgrade wloadctl here")

    def _present_inode(self) -> int | None:
        try:
            return os.stat(self._file).st_ino if self._file else None
        except OSError:
            return None

    def _renew(self) -> None:
        while not self._closed.wait(LEASE / 5):
            try:
                self.probe()
            except StoreError:
                self._closed.set()
        self._lost()

    def probe(self) -> None:
        with self.transaction() as connection:
            connection.exec_driver_sql("SELECT 1")

    @property
    def leads(self) -> bool:
        """False before the server could have given the lock to another."""
        return not self._leased or (not self._closed.is_set() and _now() - self._confirmed < LEASE - 1)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._lock:
            # SQLAlchemy would reconnect by itself, and that new session would not hold the lock.
            if self._closed.is_set() or self._connection.invalidated:
                self._closed.set()
                raise StoreError("the store cannot be used: the connection to it was lost")
            if self._present_inode() != self._inode:  # SQLite would go on writing to a file that nobody can open
                raise StoreError(f"{self._file} was deleted or replaced; stop the daemon, and `wloadctl restore FILE`")
            with transaction(self._connection, writes=True):
                yield self._connection
                before_commit = _now()
            self._confirmed = before_commit

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            if not self._connection.closed:
                self._connection.invalidate()  # ends the session, where the pool would keep it, and with it the lock
                self._connection.close()
