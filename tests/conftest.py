from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.installation")

from tests.installation import Installation  # noqa: E402


@pytest.fixture
def wl(tmp_path):
    """An installation with no daemon."""
    with closing(Installation(tmp_path)) as installation:
        yield installation


@pytest.fixture
def live(wl):
    """The same, with its daemon running."""
    return wl.start()
