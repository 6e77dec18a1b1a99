import gc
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

gc.set_threshold(20_000)  # at Python's 700, a tenth of the engine's tests' time goes on collecting

SLOW_FIRST = ("engine/test_simul", "web", "test_examples", "daemon", "agents", "api", "test_manual", "importers", "cli")


def pytest_collection_modifyitems(config, items):
    """Begins with the slow files, so that no worker is left alone with one at the end."""

    def rank(item):
        places = (place for place, start in enumerate(SLOW_FIRST) if item.nodeid.startswith(f"tests/{start}"))
        return next(places, len(SLOW_FIRST))

    items.sort(key=rank)


def pytest_collection_finish():
    """Spares the garbage collector the modules and the tests, which stay to the end."""
    gc.freeze()


@pytest.fixture
def wl(tmp_path):
    """An installation with no daemon."""
    with closing(Installation(tmp_path)) as installation:
        yield installation


@pytest.fixture
def live(wl):
    """The same, with its daemon running."""
    return wl.start()
