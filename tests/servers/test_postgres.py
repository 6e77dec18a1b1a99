import sqlalchemy

from tests.servers.postgres import postgres


def test_each_database_is_new_and_empty():
    with postgres() as server:
        for _ in range(2):
            engine = sqlalchemy.create_engine(server.database(), poolclass=sqlalchemy.NullPool)
            with engine.begin() as connection:
                connection.exec_driver_sql("create table runs (number integer)")
