"""An empty store to copy. To migrate a new one for each test would take longer than most tests do."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from wloadctl.store import database, schema


@cache
def empty_store():
    """The content of a SQLite file that all the migrations have made."""
    with TemporaryDirectory() as folder:
        engine = database.connect(database.sqlite_url(path := Path(folder, "new.db")))
        database.upgrade(engine, schema.REVISION, None)
        engine.dispose()
        return path.read_bytes()
