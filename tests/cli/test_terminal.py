"""The live tree, in a real terminal."""

import re
import shlex
import shutil
import subprocess

import pytest
from rich.console import Console

from tests.installation import WLOADCTL, eventually, gated
from tests.markup import job, parallel, serial
from tests.servers import require
from wloadctl.cli.live import Tree
from wloadctl.client import Transport
from wloadctl.contract.following import Follow
from wloadctl.home import Home


@pytest.fixture
def terminal(wl):
    """Starts a command in tmux, 100 columns by 24 lines, and returns a function that reads the screen."""
    require(shutil.which("tmux"), "tmux is not installed")

    def tmux(*words):
        command = ["tmux", "-u", "-f", "/dev/null", "-L", "test", *words]
        environment = wl.environment | {"TMUX_TMPDIR": str(wl.folder), "LANG": "C.UTF-8"}
        return subprocess.run(
            command, env=environment, cwd=wl.folder, check=True, capture_output=True, text=True
        ).stdout

    def start(*words):
        tmux("new-session", "-d", "-x", "100", "-y", "24", f"{shlex.join([*WLOADCTL, *map(str, words)])}; cat")
        return lambda: tmux("capture-pane", "-p")

    start.tmux = tmux
    return start


def test_five_thousand_jobs_fit_the_screen_with_what_matters_on_it(wl, terminal):
    many = parallel("many", *(job(f"j{n}") for n in range(5000)))
    first = parallel("first", gated("[slow]"), job("flaky", "false", maxnum=3, errdelay="10m"))
    screen = terminal("run", wl.write("plan.xml", serial("root", first, many)))
    shown = eventually(lambda: "again in" in (text := screen()) and "more" in text and text)
    assert shown.startswith("Run 1 of plan") and "0/5,002" in shown and "▶ [slow]" in shown
    terminal.tmux("send-keys", "C-c")
    eventually(lambda: "wloadctl resume 1" in screen())
    assert wl.json("status", 1)["state"] == "cancelled"


def test_a_tree_that_comes_in_pieces_is_never_drawn_in_part(wl):
    wl.start()
    wl.launch(serial("root", job("first", "false"), *(job(f"j{n}") for n in range(4999))))
    wl.call("wait", 1, code=1)
    pieces = list(Transport(Home(str(wl.home))).daemon().stream(Follow(run="1")))
    tree, console, bars = Tree(), Console(width=100, no_color=True), []
    for piece in [pieces[0], *pieces, *pieces]:  # a connection that breaks, and then the whole tree twice
        tree.update(piece)
        with console.capture() as screen:
            console.print(tree.render(24))
        bars.append(re.findall(r"[\d,]+/[\d,]+", screen.get())[:1])
    assert bars == [[]] * 3 + [["5,000/5,000"]] * 4


def test_a_dropped_terminal_cancels_nothing(wl, terminal):
    screen = terminal("run", wl.write("plan.xml", serial("root", gated("a"), job("b"))))
    eventually(lambda: "▶ a" in screen())
    terminal.tmux("kill-server")
    wl.open("a")
    eventually(lambda: wl.json("status", 1)["state"] == "succeeded")
    eventually(lambda: not wl.processes())
