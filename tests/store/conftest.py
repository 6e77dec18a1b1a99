"""Every test that takes `url`, `store` or `writer` runs on both databases."""

from contextlib import closing

import pytest

from tests.servers.postgres import postgres
from wloadctl.store.database import postgresql_url, sqlite_url
from wloadctl.store.store import Store
from wloadctl.store.writer import Writer


@pytest.fixture(scope="module")
def server():
    with postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return sqlite_url(tmp_path / "wloadctl.db")
    return postgresql_url(request.getfixturevalue("server").database())


@pytest.fixture
def store(url):
    with closing(Store(url, {})) as opened:
        yield opened


@pytest.fixture
def writer(store):
    with closing(Writer(store.engine)) as opened:
        yield opened
