"""Connections to SQLite and PostgreSQL, and bringing a database to the present format."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

from sqlalchemy import JSON, Connection, Engine, MetaData, QueuePool, create_engine, event, inspect, make_url, text
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler
from sqlalchemy.engine import URL
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.sql.elements import BindParameter

from wloadctl.errors import OutdatedDaemon, Refusal, Unavailable

if TYPE_CHECKING:
    from alembic.config import Config

BUSY_SECONDS = 2
CACHE_KIB = 256  # for each connection. The kernel caches the file too, and every commit empties the readers' caches
CACHED_STATEMENTS = 24  # for each connection. One with a list in it is seldom asked again, and takes up to 50 KiB
OLDEST_SQLITE = (3, 27)  # for VACUUM INTO
LEADER_LOCK, MIGRATION_LOCK = 0x776C6F64, 0x776C6D67  # PostgreSQL's advisory locks
# A link that has gone silent must fail in seconds, not after the kernel's quarter of an hour. The URL may set others.
TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "4000", "keepalives_idle": "2", "keepalives_interval": "1"}
# An installed wheel has the migrations inside this package; a checkout has them at its top.
MIGRATIONS = next(
    path for path in (Path(__file__).parent / "migrations", Path(__file__).parents[2] / "migrations") if path.is_dir()
)

# Most values of a row are None or a flag, and the driver is slow to find out by itself what to do with those.
sqlite3.register_adapter(NoneType, lambda _: None)
sqlite3.register_adapter(bool, int)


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
    url = url.set(query={**TIMEOUTS, **url.query, "client_encoding": "utf8"})
    try:
        engine = create_engine(url, pool_pre_ping=True, max_overflow=-1, isolation_level="REPEATABLE READ")
    except ImportError:
        raise Refusal("PostgreSQL needs the `postgresql` extra; in the checkout, pip install '.[postgresql]'") from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(  # a held lock must not hold the event loop, unless the URL's `options` say so
            f"SELECT set_config(name, '{BUSY_SECONDS}s', false) FROM pg_settings "
            "WHERE name = 'lock_timeout' AND source <> 'client'"
        )
        connection.commit()

    return engine


class _ListsInPlace(SQLiteCompiler):
    """Writes the list of each IN into the statement, since SQLite before 3.32 binds only 999 values."""

    def visit_bindparam(self, bindparam: BindParameter[Any], *arguments: Any, **options: Any) -> Any:
        in_place = {"literal_execute": True} if bindparam.expanding else {}
        return super().visit_bindparam(bindparam, *arguments, **options | in_place)  # type: ignore[no-untyped-call]

    def render_literal_value(self, value: Any, type_: Any) -> str:
        """Writes any text but plain words in hexadecimal, so that neither SQLite nor SQLAlchemy can misread it."""
        if isinstance(value, str) and not re.fullmatch(r"[\w ]*", value):
            return f"CAST(x'{value.encode().hex()}' AS TEXT)"
        return super().render_literal_value(value, type_)


def _connect_sqlite(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and wloadctl needs "
            f"{OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} or later; install it with a Python that has a newer one"
        )
    options = {"timeout": BUSY_SECONDS, "check_same_thread": False, "cached_statements": CACHED_STATEMENTS}
    engine = create_engine(url, connect_args=options, poolclass=QueuePool, max_overflow=-1, pool_use_lifo=True)
    engine.dialect.statement_compiler = _ListsInPlace

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None  # the driver would begin no transaction for a read, or for DDL
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
        connection.create_function("lower", 1, lambda text: text and text.lower())  # its own knows only ASCII

    return engine


@contextmanager
def transaction(connection: Connection, *, writes: bool) -> Iterator[Connection]:
    """A read sees one moment of the database. A write takes SQLite's lock at once, and not half-way."""
    with translated(), connection.begin():
        if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
            driver.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        yield connection


def require_writable(connection: Connection) -> None:
    """Refuses a PostgreSQL database that no daemon could work on. Such a one may still be read and backed up."""
    if connection.dialect.name != "postgresql":
        return
    name = connection.engine.url.database
    if connection.scalar(text("SHOW transaction_read_only")) == "on":
        raise StoreError(
            f"the database {name} is read-only, as a replica is; name the primary in `database`, "
            "or list both hosts with target_session_attrs=read-write"
        )
    encoding = connection.scalar(text("SHOW server_encoding"))
    if encoding not in ("UTF8", "SQL_ASCII"):  # the second keeps whatever bytes it is given
        raise StoreError(
            f"the database {name} is in the encoding {encoding}, which cannot hold all text; make one with "
            "`createdb --encoding=UTF8 --template=template0`, and move any history with `wloadctl backup` and `restore`"
        )


def take_lead(connection: Connection, *, for_session: bool) -> str | None:
    """Takes the leader's lock on PostgreSQL, or else returns the name of the daemon that has it."""
    function = "pg_try_advisory_lock" if for_session else "pg_try_advisory_xact_lock"
    if connection.scalar(text(f"SELECT {function}({LEADER_LOCK})")):
        return None
    return leader_name(connection) or "unnamed"


def leader_name(connection: Connection) -> str | None:
    holder = text(
        "SELECT application_name FROM pg_stat_activity JOIN pg_locks USING (pid) "
        f"WHERE locktype = 'advisory' AND objid = {LEADER_LOCK} AND datname = current_database()"
    )
    return connection.execute(holder).scalar()


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]


def _alembic(connection: Connection) -> "Config":
    from alembic.config import Config  # only when the format differs: it is slow to load

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


@contextmanager
def exclusive(engine: Engine) -> Iterator[Connection]:
    """Gives a transaction in which to make or change the tables. It waits for any other of its kind."""
    with translated(), engine.connect() as connection:
        if engine.name == "postgresql":
            connection.execution_options(isolation_level="READ COMMITTED")  # to see what a rival did while we waited
        with transaction(connection, writes=True):
            if engine.name == "postgresql":
                connection.execute(text("SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0"))
                connection.execute(text(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"))
            yield connection


def stored_revision(engine: Engine) -> str | None:
    with translated(), engine.connect() as connection, transaction(connection, writes=False):
        return revision_of(connection)


def upgrade(engine: Engine, revision: str, backups: Path | None) -> None:
    """Brings the database to that format in one transaction, unless it is in it."""
    if stored_revision(engine) != revision:
        with exclusive(engine) as connection:
            migrate(connection, revision, backups)


def migrate(connection: Connection, revision: str, backups: Path | None) -> None:
    """Migrates within an `exclusive` transaction, after a backup of anything that was there."""
    from alembic import command

    found = revision_of(connection)
    if found == revision:
        return
    if found:
        refuse_newer(connection, found)
        if connection.dialect.name == "postgresql" and (leader := take_lead(connection, for_session=False)):
            raise held_by_older_daemon(f"a daemon ({leader})", found)
        if backups:
            backups.mkdir(mode=0o700, parents=True, exist_ok=True)
            back_up(connection.engine, backups / f"before-format-{revision}.db")
    command.upgrade(_alembic(connection), revision)


def refuse_newer(connection: Connection, found: str) -> None:
    from alembic.script import ScriptDirectory

    if found not in [script.revision for script in ScriptDirectory.from_config(_alembic(connection)).walk_revisions()]:
        raise Refusal(f"the store is in format {found}, from a newer release; upgrade wloadctl, or restore a backup")


class _HeldByOlderDaemon(StoreError):
    code = OutdatedDaemon.code


def held_by_older_daemon(who: str, found: str) -> StoreError:
    return _HeldByOlderDaemon(
        f"{who} of an older release is at work on the store, in format {found}, so nothing was changed; restart the "
        "daemon with this release: `wloadctl daemon stop`, on any standby first, and then `wloadctl daemon start`"
    )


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
    for column in (column for table in to_tables.tables.values() for column in table.c):
        if isinstance(column.type, JSON):
            column.type.none_as_null = True  # as in the schema; a JSON null would not be found by IS NULL
    for name, table in from_tables.tables.items():
        if name in to_tables.tables and name != "alembic_version":  # a shared database has others' tables too
            at_once = 50 if "content" in table.c else 5000  # those rows hold files
            for rows in source.execute(table.select().execution_options(yield_per=at_once)).mappings().partitions():
                target.execute(to_tables.tables[name].insert(), [dict(row) for row in rows])
