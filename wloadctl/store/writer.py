"""The one connection that writes. On PostgreSQL it also holds the lock that makes its daemon the leader.

The lock belongs to the session, so a daemon that has lost it has lost its means to write as well. The server ends a
session that has been silent for LEASE seconds, which is how a paused or cut-off leader loses it.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, text

from wloadctl.store.database import StoreError, revision_of, transaction, translated
from wloadctl.store.schema import REVISION

LEASE = 5.0
LEADER_LOCK = 0x776C6F64


class Standby(StoreError):
    """Another daemon leads."""


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # counts a suspended machine's time too


class Writer:
    def __init__(self, engine: Engine, lost: Callable[[], object] = lambda: None) -> None:
        """`lost` is called, on another thread, when a lease has ended for any reason."""
        self._lost = lost
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._leased = engine.name == "postgresql"
        self._confirmed = _now()
        with translated():
            self._connection = engine.connect()
        if self._leased:
            try:
                self._take_lease()
            except StoreError:
                self.close()
                raise
            # On a thread, so that an event loop busy with a huge plan keeps the lead.
            threading.Thread(target=self._renew, name="lease", daemon=True).start()

    def _take_lease(self) -> None:
        settings = {
            "idle_session_timeout": f"{LEASE:g}s",
            "idle_in_transaction_session_timeout": f"{LEASE:g}s",
            "tcp_user_timeout": f"{LEASE:g}s",
            "application_name": f"wloadctl on {socket.gethostname()}",
        }
        with transaction(self._connection, writes=True) as connection:
            for name, value in settings.items():
                connection.execute(text("SELECT set_config(:name, :value, false)"), {"name": name, "value": value})
            if not connection.scalar(text(f"SELECT pg_try_advisory_lock({LEADER_LOCK})")):
                leader = connection.scalar(
                    text(
                        "SELECT application_name FROM pg_stat_activity JOIN pg_locks USING (pid) "
                        f"WHERE locktype = 'advisory' AND objid = {LEADER_LOCK} AND datname = current_database()"
                    )
                )
                raise Standby(f"another daemon ({leader}) leads this database; give commands that change things there")
            if (found := revision_of(connection)) != REVISION:  # it may have stood by for months
                raise StoreError(f"the store is now in format {found}, from another release; upgrade wloadctl here")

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
