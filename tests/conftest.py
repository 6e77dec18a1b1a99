import signal
from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.installation")

from tests.installation import Installation  # noqa: E402

# A shell's `&` has SIGINT ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def wl(tmp_path):
    """An installation with no daemon."""
    with closing(Installation(tmp_path)) as installation:
        yield installation


@pytest.fixture
def live(wl):
    """The same, with its daemon running."""
    return wl.start()
