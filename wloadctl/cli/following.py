"""Waiting for a run, with progress, through whatever happens to the process that works on it."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime

from wloadctl.cli import text
from wloadctl.cli.client import Client, Disconnected
from wloadctl.cli.root import Unprinted, emit, note, wants_json
from wloadctl.cli.text import Json

RECONNECT = 0.2
Display = Callable[[Json], None]  # takes the messages of the operation `follow`


@contextmanager
def _plain_lines(since: float) -> Iterator[Display]:
    """For a pipe or a log file: one line when a job starts, waits for something unusual, or ends."""
    seen: dict[str, tuple[str, int]] = {}
    groups: set[str] = set()
    last, has_told_end = None, False

    def show(message: Json) -> None:
        nonlocal last, has_told_end
        lines = []
        clock = f"{datetime.now(datetime.fromisoformat(message['due_at']).tzinfo):%H:%M:%S}"
        if not message["ended_at"] and last != (last := (message["state"], message["reason"])):
            lines.append(text.headline(message | {"started_at": None, "expected_end": None}))
        if message["expected_end"] and not has_told_end:
            has_told_end = True
            lines.append(f"{clock} expected to end at {text.when(message['expected_end'])}")
        groups.update(node["parent"] for node in message["nodes"] if node.get("parent"))
        for node in message["nodes"]:
            name, state = node["name"], node["state"]
            is_quiet = state in ("pending", "blocked") or node["reason"].startswith("waiting for a slot")
            is_quiet |= bool(node["ended_at"]) and text.seconds(node["ended_at"]) < since  # before a resume
            if name in groups and state != "held" and not node["reason"].startswith("waiting for its"):
                continue
            if not is_quiet and seen.get(name) != (state, node["attempt_count"]):
                seen[name] = state, node["attempt_count"]
                took = (
                    f" in {text.took(node)}"
                    if node["ended_at"] and node["started_at"] and node["attempt_count"]
                    else ""
                )
                lines.append(f"{clock} {name} {state}{took}{text.because(node)}")
        if lines:
            note("\n".join(lines))

    yield show


def _display(since: float) -> AbstractContextManager[Display]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return _plain_lines(since)
    from wloadctl.cli.live import live_tree

    return live_tree()


def print_notes(run: Json) -> None:
    for line in run.get("notes", ()):
        note(f"note: {line}")
    for path in run.get("changed_files", ()):
        note(f"note: {path} has changed, and the run keeps its own copy unless it is resumed with --latest-plan")


def work_and_wait(client: Client, operation: str, strict: bool, **arguments: object) -> int:
    """Asks for something that makes a run go, follows that run to its end, and prints the result."""
    environment = dict(os.environ)
    link = client.connect_or_stand_in()
    is_mine = link.role == "stand-in"
    if is_mine:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a dropped terminal never cancels
    since = time.time() - 0.001  # times come in whole milliseconds
    asked = link.call(operation, environment=environment, **arguments)
    number, interrupts, is_alone = asked["run"], 0, False
    print_notes(asked)
    with _display(since) as show:
        while True:
            try:
                found = client.connect_or_stand_in() if is_mine else client.connect()
                if not found:
                    if client.compute("awaited", run=str(number), jobs=[])["passed"] is not None:
                        break
                    if not is_alone:
                        note("the daemon has stopped; the run goes on when it is back")
                    is_alone = True
                    time.sleep(RECONNECT)
                    continue
                is_mine = is_mine and found.role == "stand-in"  # a daemon that starts takes the work over
                if is_mine:
                    client.tell("take_up", run=number, environment=environment)
                for message in found.stream("follow", run=str(number)):
                    show(message)
                break
            except Disconnected:
                time.sleep(RECONNECT)
            except KeyboardInterrupt:
                if not is_mine:
                    note(f"detached; run {number} goes on. To stop it: wloadctl cancel {number}")
                    return 130
                interrupts += 1
                note("cancelling; Ctrl-C again stops any `finally` too, and a third time gives up what will not stop")
                client.tell(
                    "repair",
                    action="cancel",
                    run=str(number),
                    reason="Ctrl-C",
                    force=interrupts > 2,
                    environment=environment,
                )
    return report(client, number, [], strict)


def report(client: Client, number: int, jobs: list[str], strict: bool) -> int:
    """Prints a run that has been waited for, and returns the exit code."""
    run = str(number)
    try:
        emit(client.ask("status" if wants_json() else "summary", run=run), text.run_report)
    except Unprinted as problem:
        note(str(problem))  # the exit code stays the run's, or a script might run a good night again
    result = client.ask("awaited", run=run, jobs=jobs)
    return 0 if result["clean" if strict else "passed"] else 1
