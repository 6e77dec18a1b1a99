"""Connections to SQLite and PostgreSQL, and bringing a database to the present format."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Engine, MetaData, create_engine, event, inspect, make_url, text
from sqlalchemy.engine import URL
from sqlalchemy.exc import ArgumentError, DBAPIError

from wloadctl.errors import Refusal, Unavailable

if TYPE_CHECKING:
    from alembic.config import Config

BUSY_SECONDS = 2
CACHE_KIB = 256  # for each connection. The kernel caches the file too, and every commit empties the readers' caches
MIGRATION_LOCK = 0x776C6D67
# An installed wheel has the migrations inside this package; a checkout has them at its top.
MIGRATIONS = next(
    path for path in (Path(__file__).parent / "migrations", Path(__file__).parents[2] / "migrations") if path.is_dir()
)


class StoreError(Unavailable):
    """The database is locked, full, out of reach or damaged."""


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        cause = str(error.orig if isinstance(error, DBAPIError) else error).strip()
        raise StoreError(f"the store cannot be used: {cause.splitlines()[0] if cause else 'no detail'}") from error


def sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def postgresql_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if not url or url.drivername not in ("postgresql", "postgresql+psycopg"):
        raise Refusal("write postgresql+psycopg://user@host/name, or leave it out for SQLite in the home")
    return url.set(drivername="postgresql+psycopg")


def connect(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite":
        return _connect_sqlite(url)
    return _connect_postgresql(url)


def _connect_postgresql(url: URL) -> Engine:
    # A link that has gone silent must fail in seconds, not after the kernel's quarter of an hour.
    patience = {"connect_timeout": 3, "tcp_user_timeout": 4000, "keepalives_idle": 2, "keepalives_interval": 1}
    try:
        engine = create_engine(
            url, connect_args=patience, pool_pre_ping=True, max_overflow=-1, isolation_level="REPEATABLE READ"
        )
    except ImportError:
        raise Refusal("PostgreSQL needs the `postgresql` extra; in the checkout, pip install '.[postgresql]'") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(f"SET lock_timeout = '{BUSY_SECONDS}s'")  # a held lock must not hold the event loop
        connection.commit()

    return engine


def _connect_sqlite(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": BUSY_SECONDS, "check_same_thread": False}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None  # the driver would begin no transaction for a read, or for DDL
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA cache_size = -{CACHE_KIB}")

    return engine


@contextmanager
def transaction(connection: Connection, *, writes: bool) -> Iterator[Connection]:
    """A read sees one moment of the database. A write takes SQLite's lock at once, and not half-way."""
    with translated(), connection.begin():
        if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
            driver.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        yield connection


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]


def _alembic(connection: Connection) -> "Config":
    from alembic.config import Config  # only when the format differs: it is slow to load

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def upgrade(engine: Engine, revision: str, backups: Path | None) -> None:
    """Migrates in one transaction, after a backup of anything that was there."""
    with translated(), engine.connect() as connection:
        with transaction(connection, writes=False):
            found = revision_of(connection)
        if found == revision:
            return
        from alembic import command
        from alembic.script import ScriptDirectory

        known = [script.revision for script in ScriptDirectory.from_config(_alembic(connection)).walk_revisions()]
        if found and found not in known:
            raise Refusal(
                f"the store is in format {found}, from a newer release; upgrade wloadctl, or restore a backup"
            )
        if found and backups:
            backups.mkdir(mode=0o700, exist_ok=True)
            back_up(engine, backups / f"before-format-{revision}.db")
        if engine.name == "postgresql":
            connection.execution_options(isolation_level="READ COMMITTED")  # to see what a rival did while we waited
        with transaction(connection, writes=True):
            if engine.name == "postgresql":
                connection.execute(text("SET LOCAL lock_timeout = 0"))
                connection.execute(text(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"))
            command.upgrade(_alembic(connection), revision)


def back_up(engine: Engine, path: Path) -> None:
    """One moment of the database as a SQLite file, whichever kind it is. Work goes on meanwhile."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.touch(mode=0o600)
    target = connect(sqlite_url(partial))
    try:
        with translated(), engine.connect() as source:
            if isinstance(driver := source.connection.driver_connection, sqlite3.Connection):
                driver.execute("VACUUM INTO ?", [str(partial)])
            else:
                with transaction(source, writes=False):
                    upgrade(target, revision_of(source) or "", None)
                    with target.connect() as copy, transaction(copy, writes=True):
                        copy_rows(source, copy)
        target.dispose()
        with open(partial, "rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        target.dispose()
        partial.unlink(missing_ok=True)


def copy_rows(source: Connection, target: Connection) -> None:
    """Between two databases of one format. The tables are read from them, so that this serves older formats too."""
    from_tables, to_tables = MetaData(), MetaData()
    from_tables.reflect(source)
    to_tables.reflect(target)
    for name, table in from_tables.tables.items():
        if name in to_tables.tables and name != "alembic_version":  # a shared database has others' tables too
            for rows in source.execute(table.select().execution_options(yield_per=5000)).mappings().partitions():
                target.execute(to_tables.tables[name].insert(), [dict(row) for row in rows])
