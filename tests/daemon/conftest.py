from contextlib import ExitStack, closing

import pytest

from tests.installation import Installation
from tests.servers.postgres import postgres
from tests.servers.receivers import webhook


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture(scope="module")
def database_server():
    with postgres() as server:
        yield server


@pytest.fixture
def another(tmp_path):
    """Makes more installations, each with a home of its own and the same working folder as `wl`."""
    with ExitStack() as stack:
        yield lambda home: stack.enter_context(closing(Installation(tmp_path, tmp_path / home)))
