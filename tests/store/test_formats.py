"""Migrations, backups and restores."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from tests.installation import eventually
from tests.store.samples import a_night, a_plan, contents, save
from wloadctl.errors import Refusal
from wloadctl.store import database, restoring, schema
from wloadctl.store.store import Store
from wloadctl.store.writer import Standby, Writer

NEXT_FORMAT = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = "next", "{present}"
def upgrade():
    op.add_column("runs", sa.Column("colour", sa.Text))
    {then}
"""


@pytest.fixture
def filled(store, tmp_path):
    with closing(Writer(store.engine)) as writer:
        save(writer, plan := a_plan(tmp_path), **a_night(plan))
    return store


@pytest.fixture
def migrate(tmp_path, monkeypatch):
    """Opens a store as the next release would."""
    folder = shutil.copytree(database.MIGRATIONS, tmp_path / "migrations")

    def to_next_format(store, then="pass"):
        (folder / "versions/next.py").write_text(NEXT_FORMAT.format(present=schema.REVISION, then=then))
        with monkeypatch.context() as release:
            release.setattr(database, "MIGRATIONS", folder)
            database.upgrade(store.engine, "next", tmp_path / "backups")

    return to_next_format


def test_the_migrations_produce_the_declared_schema(store):
    with store.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        for name, table in schema.metadata.tables.items():  # Alembic does not compare keys
            assert (
                inspect(connection).get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
            )


def test_a_store_is_backed_up_before_a_migration_and_then_refused_by_this_release(filled, url, migrate, tmp_path):
    before = contents(filled)
    migrate(filled)
    with restoring.opened_backup(tmp_path / "backups/before-format-next.db") as backup:
        assert contents(backup) == before
    with pytest.raises(Refusal, match="format next, from a newer release"):
        Store(url, {})


def test_nothing_migrates_postgresql_while_an_older_daemon_leads_it(server, migrate, tmp_path):
    with closing(Store(database.postgresql_url(server.database()), {})) as store, closing(Writer(store.engine)):
        with pytest.raises(database.StoreError, match=r"wloadctl on .* older release.* restart the daemon"):
            migrate(store)
        assert database.stored_revision(store.engine) == schema.REVISION and not (tmp_path / "backups").exists()


def test_a_migration_that_fails_half_way_changes_nothing(filled, migrate):
    with pytest.raises(Refusal, match="no_such_table"):
        migrate(filled, "op.execute('DROP TABLE no_such_table')")
    with filled.reading() as connection:
        assert database.revision_of(connection) == schema.REVISION
        assert "colour" not in [column["name"] for column in inspect(connection).get_columns("runs")]


def test_a_backup_of_either_database_restores_into_either(filled, server, tmp_path):
    with filled.engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE strangers AS SELECT 1 AS number")
    database.back_up(filled.engine, path := tmp_path / "backup.db")
    assert (path.stat().st_mode & 0o777, list(tmp_path.glob(".backup*"))) == (0o600, [])
    for url in (database.sqlite_url(tmp_path / "new.db"), database.postgresql_url(server.database())):
        with closing(Store(url, {})) as target, closing(Writer(target.engine)) as writer:
            with restoring.opened_backup(path) as backup, writer.transaction() as connection:
                restoring.restore(backup, connection)
            assert contents(target) == contents(filled)


def test_a_backup_that_was_cut_short_is_refused(filled, tmp_path):
    database.back_up(filled.engine, path := tmp_path / "backup.db")
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(Refusal, match="not a backup"), restoring.opened_backup(path):
        pass


def test_of_several_writers_on_postgresql_one_leads_until_it_closes(server):
    def try_to_lead(_):
        try:
            return Writer(store.engine)
        except Standby:
            return None

    with closing(Store(database.postgresql_url(server.database()), {})) as store, ThreadPoolExecutor() as threads:
        (leader,) = filter(None, threads.map(try_to_lead, range(4)))
        leader.close()
        assert not leader.leads
        eventually(lambda: try_to_lead(None)).close()


def test_a_writer_whose_session_was_ended_never_writes_again(server):
    with (
        closing(Store(database.postgresql_url(server.database()), {})) as store,
        closing(Writer(store.engine)) as writer,
    ):
        server.stop()
        server.start()
        for _ in range(2):
            with pytest.raises(database.StoreError):
                writer.probe()
        assert not writer.leads
