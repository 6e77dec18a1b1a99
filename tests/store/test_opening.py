"""A lost store is never taken for a new one, and none is migrated under an older daemon."""

import shutil
import socket
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy

from tests.store.samples import a_night, a_plan, contents, save
from wloadctl.config.model import Config
from wloadctl.errors import Refusal, Unavailable
from wloadctl.home import Home
from wloadctl.store import database, history, schema
from wloadctl.store.opening import connected, open_store, store_url
from wloadctl.store.restoring import restore_store
from wloadctl.store.writer import Writer

RELEASED = Path(__file__).parents[1] / "released/1.0.0"


@pytest.fixture
def home(tmp_path):
    return Home(str(tmp_path / "home"))


@pytest.fixture
def released(home):
    shutil.copytree(RELEASED, home.path)
    return home


def own(home, address=None):
    with home.try_lock():
        return closing(open_store(home, address, {}, owner=True))


def lose(home, address, how):
    if how == "dropped":
        with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).begin() as connection:
            connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    elif how == "deleted":
        home.database.unlink()
    else:
        home.database.write_bytes(b"")


def assert_refused(home, address, words):
    for owner in (False, True, False):
        with pytest.raises(Unavailable, match=f"{words}.* `wloadctl restore FILE`"):
            open_store(home, address, {}, owner=owner)


def test_reading_a_home_that_does_not_exist_finds_nothing_and_creates_nothing(home):
    with closing(open_store(home, None, {}, owner=False)) as store, store.reading() as connection:
        assert history.loaded_plans(connection) == [] and store.run(1) is None
    assert not home.path.exists()


@pytest.mark.parametrize("how", ["emptied", "deleted", "dropped"])
def test_a_lost_store_is_refused_until_a_restore_has_worked(home, how, request, tmp_path):
    address = request.getfixturevalue("server").database() if how == "dropped" else None
    with own(home, address) as store, closing(Writer(store.engine)) as writer:
        save(writer, plan := a_plan(tmp_path), **a_night(plan))
        database.back_up(store.engine, backup := tmp_path / "backup.db")
        runs = contents(store)["runs"]
    lose(home, address, how)
    with pytest.raises(Refusal, match="not a backup"):
        restore_store(home, address, Path(__file__), "ann", Config().site(home))
    assert_refused(home, address, "PostgreSQL database test" if address else "wloadctl.db")
    restore_store(home, address, backup, "ann", Config().site(home))
    with own(home, address) as store:
        assert contents(store)["runs"] == runs


@pytest.mark.parametrize("how", ["emptied", "deleted"])
def test_the_lost_store_of_a_home_from_the_first_release_is_refused(released, how):
    lose(released, None, how)
    assert_refused(released, None, "wloadctl.db")


def test_a_home_from_the_first_release_may_turn_to_a_new_database_only_if_its_runs_are_in_its_file(released, server):
    released.database.rename(aside := released.path / "aside")
    assert_refused(released, address := server.database(), "PostgreSQL database")
    aside.rename(released.database)
    with own(released, address) as store:
        assert store.run(2) is None


def test_a_file_that_is_no_database_is_named(released):
    released.database.write_text("garbage" * 1000)
    with pytest.raises(Unavailable, match=r"wloadctl\.db: .* move it aside"):
        open_store(released, None, {}, owner=False)


def test_a_daemon_stops_writing_to_a_file_that_was_deleted_under_it(home):
    with own(home) as store, closing(Writer(store.engine)) as writer:
        home.database.unlink()
        with pytest.raises(Unavailable, match=r"wloadctl\.db was deleted"):
            writer.probe()


def test_a_command_migrates_only_once_the_older_daemon_has_gone(released):
    with released.try_lock(), socket.socket(socket.AF_UNIX) as control, released.socket_address() as address:
        control.bind(address)
        control.listen()
        with pytest.raises(Unavailable, match=r"older release.* restart the daemon"):
            open_store(released, None, {}, owner=False)
        with pytest.raises(Unavailable, match="stop it first"):
            restore_store(released, None, RELEASED / "wloadctl.db", "ann", Config().site(released))
    with connected(store_url(released, None)) as engine:
        assert database.stored_revision(engine) == "0001"
        open_store(released, None, {}, owner=False).close()
        assert database.stored_revision(engine) == schema.REVISION


def test_an_old_sqlite_is_refused_by_its_version(home, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 26, 0))
    with pytest.raises(Unavailable, match=r"needs 3\.27"):
        own(home)
