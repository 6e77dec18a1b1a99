"""What we assume of a PostgreSQL server is checked, or made so."""

from contextlib import closing, suppress

import pytest

from tests.installation import eventually
from tests.servers.postgres import postgres
from wloadctl.home import Home
from wloadctl.store import writer
from wloadctl.store.database import StoreError, back_up, postgresql_url
from wloadctl.store.opening import connected, open_store
from wloadctl.store.store import Store
from wloadctl.store.writer import Standby, Writer


@pytest.mark.parametrize("encoding", ["UTF8", "SQL_ASCII"])
def test_text_is_sent_as_utf8_whatever_the_environment_says(server, monkeypatch, encoding):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    url = postgresql_url(server.database("-E", encoding, "-T", "template0"))
    with closing(Store(url, {})) as store, closing(Writer(store.engine)) as leader, leader.transaction() as connection:
        assert connection.exec_driver_sql("SELECT %s::text", ("订单 😀",)).scalar() == "订单 😀"


def test_a_database_that_cannot_hold_all_text_gets_no_daemon_and_can_be_backed_up(server, tmp_path):
    home, address = Home(str(tmp_path)), server.database("-E", "LATIN1", "-T", "template0")
    with pytest.raises(StoreError, match=r"LATIN1.*createdb --encoding=UTF8"):
        open_store(home, address, {}, owner=True)
    Store(postgresql_url(address), {}).close()
    with closing(open_store(home, address, {}, owner=False)) as store:
        back_up(store.engine, tmp_path / "move.db")


def test_a_replica_is_read_and_never_led(tmp_path):
    with postgres() as server, closing(Store(postgresql_url(address := server.database()), {})) as store:
        server.become_replica()
        assert store.run(1) is None
        with pytest.raises(StoreError, match=r"read-only.*name the primary"):
            Writer(store.engine)
        with pytest.raises(StoreError, match=r"read-only.*name the primary"):
            open_store(Home(str(tmp_path)), address, {}, owner=True)


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("", ("3", "4000", "2s")),
        ("?connect_timeout=20&tcp_user_timeout=0&options=-clock_timeout=9s", ("20", "0", "9s")),
    ],
)
def test_the_timeouts_in_the_url_win_over_ours(server, query, wanted):
    with connected(postgresql_url(server.database() + query)) as engine, engine.connect() as connection:
        given = connection.connection.driver_connection.info.get_parameters()
        lock_timeout = connection.exec_driver_sql("SHOW lock_timeout").scalar()
    assert (given["connect_timeout"], given["tcp_user_timeout"], lock_timeout) == wanted


def test_a_standby_that_has_only_just_started_follows_a_dead_leader_at_once(server, monkeypatch):
    def take_over():
        with suppress(Standby):
            return Writer(other.engine, stands_by=True)

    url = postgresql_url(server.database())
    monkeypatch.setattr(writer, "LEASE", 600)
    with closing(Store(url, {})) as store, closing(Store(url, {})) as other:
        with closing(Writer(store.engine)), pytest.raises(Standby):
            Writer(other.engine)
        with closing(eventually(take_over)) as leader:
            assert leader.leads


def test_after_a_restart_the_old_leader_goes_first_and_a_standby_leads_only_if_it_stays_away(server, monkeypatch):
    def try_to_take_over():
        try:
            return Writer(other.engine, stands_by=True)
        except Standby:
            return None

    def restart():
        server.stop()
        server.start()

    url = postgresql_url(server.database())
    monkeypatch.setattr(writer, "LEASE", 600)
    with closing(Store(url, {})) as store, closing(Store(url, {})) as other:
        with closing(Writer(store.engine)):
            assert not try_to_take_over()
            restart()
        assert not try_to_take_over()
        with closing(Writer(store.engine)):
            assert not try_to_take_over()
        with closing(eventually(try_to_take_over)):  # a leader that stops is followed with no head start
            restart()
        assert not try_to_take_over()
        monkeypatch.setattr(writer, "LEASE", 0.5)
        eventually(try_to_take_over).close()
