"""Every test that takes `url`, `store` or `writer` runs on both databases."""

from contextlib import closing

import pytest

from tests.servers.postgres import postgres
from tests.stores import empty_store
from wloadctl.store.database import postgresql_url, sqlite_url
from wloadctl.store.store import Store
from wloadctl.store.writer import Writer


@pytest.fixture(scope="module")
def server():
    with postgres() as running:
        yield running


@pytest.fixture(scope="module")
def template(server):
    """The name of a database on the server that the migrations have filled."""
    Store(url := postgresql_url(server.database()), {}).close()
    return url.database


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """Of an empty store."""
    if request.param == "sqlite":
        (path := tmp_path / "wloadctl.db").write_bytes(empty_store().content)
        return sqlite_url(path)
    server, template = map(request.getfixturevalue, ("server", "template"))
    return postgresql_url(server.database(f"--template={template}"))


@pytest.fixture
def store(url):
    with closing(Store(url, {})) as opened:
        yield opened


@pytest.fixture
def writer(store):
    with closing(Writer(store.engine)) as opened:
        yield opened
