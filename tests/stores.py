"""Makes new SQLite stores cheap. To migrate one and compile its SQL for each test takes longer than most tests do."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sqlalchemy.util import LRUCache

from wloadctl.store import database, schema

_DIALECTS, _COMPILED = {}, LRUCache(1000)


class EmptyStore(NamedTuple):
    content: bytes  # of its file
    statements: list[str]  # which make another like it


@cache
def empty_store():
    """What the migrations make."""
    with TemporaryDirectory() as folder:
        engine = database.connect(database.sqlite_url(path := Path(folder, "new.db")))
        database.upgrade(engine, schema.REVISION, None)
        engine.dispose()
        with closing(sqlite3.connect(path)) as connection:
            _begin, *statements, _commit = connection.iterdump()
        return EmptyStore(path.read_bytes(), statements)


def share_compiled_sql(engine):
    """Lets an engine use what others have compiled, which SQLAlchemy keeps by the identity of their dialect."""
    if engine.name == "sqlite":
        engine.dialect = _DIALECTS.setdefault(engine.name, engine.dialect)
        engine.update_execution_options(compiled_cache=_COMPILED)
    return engine


def make_all_stores_cheap():
    """From now on this process's SQLite stores share their SQL, and a new one gets the tables of `empty_store`."""
    connect, migrate, statements = database.connect, database.migrate, empty_store().statements

    def copy_or_migrate(connection, revision, backups):
        if connection.dialect.name == "sqlite" and revision == schema.REVISION and not database.revision_of(connection):
            for statement in statements:
                connection.exec_driver_sql(statement)
        else:
            migrate(connection, revision, backups)

    database.connect = lambda url: share_compiled_sql(connect(url))
    database.migrate = copy_or_migrate
