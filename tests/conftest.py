import signal
from contextlib import closing

import click
import pytest

pytest.register_assert_rewrite("tests.installation")

from tests.installation import Installation  # noqa: E402
from wloadctl.cli import cli  # noqa: E402

cli.list_commands(click.Context(cli))  # imports them all, for the tests that walk `cli.commands`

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
