"""Opens the store of a home, without mistaking a lost one for a new one or migrating one that is in use.

A database with no tables looks the same whether it is new or was emptied, so the home lists each store that it has had.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from sqlalchemy import Engine
from sqlalchemy.engine import URL

from wloadctl.home import Home
from wloadctl.plan.source import JobTypes
from wloadctl.store import database
from wloadctl.store.database import StoreError
from wloadctl.store.schema import REVISION
from wloadctl.store.store import Store

LOCK_WAIT = 120.0  # for another process that has the home's lock to finish its migration


def open_store(home: Home, address: str | None, job_types: JobTypes, *, owner: bool) -> Store:
    """Opens the PostgreSQL database at `address`, or else the home's SQLite file, in the present format.

    The `owner` holds the home's lock, and makes the store if there is none yet. Anybody else then gets an empty store
    in memory, and creates nothing.
    """
    url = store_url(home, address)
    was_made = _was_made(home, url)  # asked first: the owner lists a store only when it is whole
    with connected(url) as engine:
        found = None if _is_blank_file(home, url) else _revision(home, engine)
        if not found and was_made:
            raise _lost(home, url)
        if not found and not owner:
            return Store(_in_memory(), job_types)
        if not found and _is_sqlite(url):
            _make_file(home)
        if owner:
            with database.translated(), engine.connect() as connection:
                database.require_writable(connection)
        needs_lock = found != REVISION and not owner
        with _locked_for_migration(home, engine) if needs_lock else nullcontext():
            store = Store(url, job_types, home.backups)
    if owner:
        remember_store(home, url)
    return store


def store_url(home: Home, address: str | None) -> URL:
    return database.postgresql_url(address) if address else database.sqlite_url(home.database)


@contextmanager
def connected(url: URL) -> Iterator[Engine]:
    engine = database.connect(url)
    try:
        yield engine
    finally:
        engine.dispose()


def remember_store(home: Home, url: URL) -> None:
    """Lists the store in the home. On a full disk that is left to the next daemon, so that `prune` can still run."""
    if _name(url) not in _known_stores(home):
        with suppress(OSError), open(home.known_stores, "a", encoding="utf-8") as file:
            print(_name(url), file=file)


def _is_sqlite(url: URL) -> bool:
    return url.get_backend_name() == "sqlite"


def _name(url: URL) -> str:
    return "sqlite" if _is_sqlite(url) else f"postgresql {url.database}"


def _known_stores(home: Home) -> list[str]:
    try:
        return home.known_stores.read_text("utf-8", "replace").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []


def _was_made(home: Home, url: URL) -> bool:
    if known := _known_stores(home):
        return _name(url) in known
    # Release 1.0.0 kept no list, so such a home is judged by what else is in it.
    if home.database.exists():
        return _is_sqlite(url)
    return any(home.jobs.glob("[0-9]*-*"))


def _make_file(home: Home) -> None:
    """Makes it under another name, so that a wloadctl.db with no tables is never one that is being made."""
    partial = home.database.with_name(f".{home.database.name}.new")
    with connected(database.sqlite_url(partial)) as engine:
        database.upgrade(engine, REVISION, None)
    partial.replace(home.database)


def _is_blank_file(home: Home, url: URL) -> bool:
    """Is asked before connecting, which would make the file and throw away a write-ahead log that is left."""
    return _is_sqlite(url) and not (home.database.exists() and home.database.stat().st_size)


def _revision(home: Home, engine: Engine) -> str | None:
    try:
        return database.stored_revision(engine)
    except StoreError as problem:
        if _is_sqlite(engine.url):
            raise StoreError(
                f"{home.database}: {problem}; if it is damaged, move it aside and restore a backup"
            ) from None
        raise


def _lost(home: Home, url: URL) -> StoreError:
    what = home.database if _is_sqlite(url) else f"the PostgreSQL database {url.database}"
    return StoreError(
        f"{what} is empty or gone, though this home has had a store there; put it back, or fill it from a backup with "
        f"`wloadctl restore FILE`, or to start with nothing, move {home.path} aside"
    )


def _in_memory() -> URL:
    query = {"mode": "memory", "cache": "shared", "uri": "true"}
    return URL.create("sqlite", database=f"file:{uuid.uuid4()}", query=query)


@contextmanager
def _locked_for_migration(home: Home, engine: Engine) -> Iterator[None]:
    """Holds the home's lock, unless its holder turns out to be of this release, and migrates the store itself."""
    deadline = time.monotonic() + LOCK_WAIT
    while not (lock := home.try_lock()):
        is_served = home.is_served()  # asked first: a daemon migrates before it listens
        found = database.stored_revision(engine)
        if not found or found == REVISION:
            break
        if is_served or time.monotonic() > deadline:
            with database.translated(), engine.connect() as connection:
                database.refuse_newer(connection, found)
            raise database.held_by_older_daemon(f"the daemon in {home.path}", found)
        time.sleep(0.05)
    with lock or nullcontext():
        yield
