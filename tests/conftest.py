import signal
from contextlib import closing

import click
import pytest

pytest.register_assert_rewrite("tests.installation")

from tests.installation import Installation  # noqa: E402
from wloadctl.cli import cli  # noqa: E402

cli.list_commands(click.Context(cli))  # imports them all, for the tests that walk `cli.commands`

Installation.forks_daemon = True

# A shell's `&` has SIGINT ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOW_FIRST = ("web", "test_examples.py", "daemon", "agents", "api", "test_manual.py", "importers", "cli")


def pytest_collection_modifyitems(config, items):
    """Begins with the slow files, so that no worker is left alone with one at the end."""

    def rank(item):
        part = item.path.relative_to(config.rootpath).parts[1]
        return SLOW_FIRST.index(part) if part in SLOW_FIRST else len(SLOW_FIRST)

    items.sort(key=rank)


@pytest.fixture
def wl(tmp_path):
    """An installation with no daemon."""
    with closing(Installation(tmp_path)) as installation:
        yield installation


@pytest.fixture
def live(wl):
    """The same, with its daemon running."""
    return wl.start()
