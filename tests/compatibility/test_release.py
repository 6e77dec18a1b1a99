"""Nothing that a release's docs offered to programs goes away, but for what the changelog withdraws.

Each file in `facts/RELEASE` holds what one function of `surface` or one part of the tour saw of that release, a fact
to a line, less what an earlier release has. Never edit those files or the plans: more facts may hold today, and none
fewer.
"""

from contextlib import closing
from pathlib import Path

import pytest

from tests.api.listener import Listener
from tests.compatibility import surface
from tests.compatibility.tour import Tour
from tests.daemon.rig import table, tamper
from tests.servers.receivers import webhook

WITHDRAWN = ("wloadctl.errors:refuse_odd_text", "wloadctl.errors:require_utf8")


def gone(subject, facts):
    files = list((Path(__file__).parent / "facts").glob(f"*/{subject}.txt"))
    assert files
    promised = (line for file in files for line in file.read_text().splitlines() if not line.startswith(WITHDRAWN))
    return "\n".join(line for line in promised if line not in facts)


@pytest.fixture(scope="module")
def toured(tmp_path_factory):
    with (
        webhook() as hook,
        closing(Listener(tmp_path_factory.mktemp("tour"), table("notify.ops", url=hook.url))) as site,
    ):
        tamper(
            site, "from wloadctl.daemon.alerts import sender; sender.QUIET = sender.MOST_GATHERING = 600"
        )  # so alerts wait
        return Tour(site.open_for_business()).take()


def test_every_command_and_flag_is_still_there():
    assert not (lost := gone("commands", surface.commands())), lost


def test_every_public_python_name_is_still_there():
    assert not (lost := gone("python", surface.python_names())), lost


def test_the_whole_language_and_configuration_still_give_the_same_trees(tmp_path):
    assert not (lost := gone("trees", surface.trees(tmp_path))), lost


@pytest.mark.parametrize("subject", ["json", "routes", "openapi", "metrics"])
def test_a_daemon_still_answers_with_all_that_it_did(toured, subject):
    assert not (lost := gone(subject, toured[subject])), lost
