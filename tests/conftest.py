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

SLOW_FIRST = ("engine/test_simulation", "web", "test_examples", "daemon", "agents", "api", "test_manual", "importers")
SHARED_OUT = "test_simulated_estates.py"  # too long for one worker, and its tests have no fixture in common


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """Gives each file to one worker, the slow ones first. Single tests come last, so that all workers end together."""

    def rank(item):
        places = (place for place, start in enumerate(SLOW_FIRST) if item.nodeid.startswith(f"tests/{start}"))
        return item.path.name == SHARED_OUT, next(places, len(SLOW_FIRST))

    items.sort(key=rank)
    for item in items:
        if item.path.name != SHARED_OUT:
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))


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
