from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.api.listener")

from tests.api.listener import Listener  # noqa: E402


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One daemon for a file's tests, each of which gives its plans names of their own."""
    with closing(Listener(tmp_path_factory.mktemp("site"))) as listener:
        yield listener.open_for_business()
