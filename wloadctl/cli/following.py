"""Waiting for a run, with progress, through whatever happens to the process that works on it."""

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime

from wloadctl.cli import text
from wloadctl.cli.output import Unprinted, emit, note, print_notes, wants_json
from wloadctl.cli.run_text import changed_file_notes, headline, run_report
from wloadctl.cli.waiting import INTERRUPTED, RECONNECT
from wloadctl.client import Transport
from wloadctl.contract.actions import Verb
from wloadctl.contract.following import Follow, HasPassed, UpdateJson
from wloadctl.contract.repairs import Repair, RepairedJson
from wloadctl.contract.request import Request
from wloadctl.contract.runs import ProgressJson, ReadRun, ReadSummary
from wloadctl.contract.starting import PreviewJson, TakeOver, TriggeredJson
from wloadctl.contract.states import Awaiting, State
from wloadctl.errors import Disconnected, Refusal
from wloadctl.times import epoch, took

Display = Callable[[UpdateJson], None]


class _PlainLines:
    """Shows progress to a pipe or a log file: one line when a job starts, waits for something unusual, or ends."""

    def __init__(self, since: float) -> None:
        self._since = since
        self._seen: dict[str, tuple[State, int]] = {}
        self._groups: set[object] = set()
        self._last_of_run: tuple[str, str] | None = None
        self._has_told_end = False

    def __call__(self, update: UpdateJson) -> None:
        lines = []
        clock = f"{datetime.now(datetime.fromisoformat(update['due_at']).tzinfo):%H:%M:%S}"
        if not update["ended_at"] and self._last_of_run != (update["state"], update["reason"]):
            self._last_of_run = update["state"], update["reason"]
            untimed = update.copy()
            untimed["started_at"] = untimed["expected_end"] = None
            lines.append(headline(untimed))
        if update["expected_end"] and not self._has_told_end:
            self._has_told_end = True
            lines.append(f"{clock} expected to end at {text.when(update['expected_end'])}")
        self._groups.update(node.get("parent") for node in update["nodes"])
        for node in filter(self._is_news, update["nodes"]):
            self._seen[node["name"]] = node["state"], node["attempt_count"]
            has_worked = node["ended_at"] and node["started_at"] and node["attempt_count"]
            length = f" in {took(node)}" if has_worked else ""
            lines.append(f"{clock} {node['name']} {node['state']}{length}{text.because(node)}")
        if lines:
            note("\n".join(lines))

    def _is_news(self, node: ProgressJson) -> bool:
        is_at_gate = node["state"] == State.HELD or node["awaiting"] in (Awaiting.GATE, Awaiting.APPROVAL)
        if node["name"] in self._groups and not is_at_gate:
            return False
        if node["state"] in (State.PENDING, State.BLOCKED) or node["awaiting"] == Awaiting.SLOT:
            return False
        if node["ended_at"] and epoch(node["ended_at"]) < self._since:  # before a resume
            return False
        return self._seen.get(node["name"]) != (node["state"], node["attempt_count"])


def _display(since: float) -> AbstractContextManager[Display]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return nullcontext(_PlainLines(since))
    from wloadctl.cli.live import live_tree

    return live_tree()


def work_and_wait(
    transport: Transport, request: Request[TriggeredJson | RepairedJson | PreviewJson], strict: bool
) -> int:
    """Sends a request that makes a run go, follows that run to its end, and prints the result.

    The request has this command's environment, for an embedded daemon to run the jobs in.
    """
    connection = transport.connect_or_embed()
    if connection.is_embedded:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a dropped terminal never cancels
    since = time.time() - 0.001  # times come in whole milliseconds
    result = connection.call(request)
    print_notes(result["notes"])
    if "changed_files" in result:
        print_notes(changed_file_notes(result["changed_files"]))
    number = result["run"]
    try:
        with _display(since) as show:
            has_ended = _follow(transport, number, connection.is_embedded, show)
        return report(transport, number, (), strict) if has_ended else INTERRUPTED
    except Refusal as problem:  # whose exit code would say that nothing was changed
        advice = f"do not start it again: `wloadctl wait {number}` gives its result"
        raise Disconnected(f"run {number} has begun, but cannot be followed: {problem}; {advice}") from None


def _follow(transport: Transport, number: int, is_mine: bool, show: Display) -> bool:
    """Shows the run until it ends, or returns False if the user detaches. `is_mine` means that no daemon has it."""
    run, environment = str(number), dict(os.environ)
    interrupts, is_alone = 0, False
    while True:
        try:
            connection = transport.connect_or_embed() if is_mine else transport.connect()
            if not connection:
                if transport.query_locally(HasPassed(run=run))["passed"] is not None:
                    return True
                if not is_alone:
                    note("the daemon has stopped; the run goes on when it is back")
                is_alone = True
                time.sleep(RECONNECT)
                continue
            is_mine = is_mine and connection.is_embedded  # a daemon that starts takes the work over
            if is_mine:
                transport.command(TakeOver(run=number, environment=environment))
            for update in connection.stream(Follow(run=run)):
                show(update)
            return True
        except Disconnected as problem:
            if transport.is_remote and not is_alone:
                note(f"run {number} goes on, and this command keeps trying to follow it: {problem}")
                is_alone = True
            time.sleep(RECONNECT)
        except KeyboardInterrupt:
            if not is_mine:
                note(f"detached; run {number} goes on. To stop it: wloadctl cancel {number}")
                return False
            interrupts += 1
            note("cancelling; Ctrl-C again stops any `finally` too, and a third time gives up what will not stop")
            force = interrupts > 2
            transport.command(
                Repair(action=Verb.CANCEL, run=run, reason="Ctrl-C", force=force, environment=environment)
            )


def report(transport: Transport, number: int, jobs: Sequence[str], strict: bool) -> int:
    """Prints a run that has been waited for, and returns the exit code."""
    run = str(number)
    try:
        if wants_json():
            emit(transport.query(ReadRun(run=run)), lambda _: ())
        else:
            emit(transport.query(ReadSummary(run=run)), run_report)
    except Unprinted as problem:
        note(str(problem))  # the exit code stays the run's, or a script might run a good night again
    result = transport.query(HasPassed(run=run, jobs=jobs))
    return 0 if result["clean" if strict else "passed"] else 1
