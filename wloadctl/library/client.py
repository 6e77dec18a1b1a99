"""The public client: where its daemon is, and the methods that take more than one request."""

import math
import os
import time
from collections.abc import Callable
from typing import TypeVar

from wloadctl.client.places import transports_to
from wloadctl.contract.backfill_names import backfill_name
from wloadctl.contract.backfills import ReadBackfill, WaitForBackfill
from wloadctl.contract.fields import RunName
from wloadctl.contract.following import HasPassed, WaitBriefly
from wloadctl.contract.request import Query, Request
from wloadctl.contract.validation import validate
from wloadctl.errors import Disconnected, InvalidRequest, NoDaemon, TimedOut
from wloadctl.library.arguments import to_json
from wloadctl.library.methods import Methods
from wloadctl.results import ListedBackfill, QueuedRun, Run, WholeBackfill, WholeRun

_LONGEST_POLL = 1  # seconds, so that a wait hardly delays a daemon that is stopping
_PAUSE = 0.1

_Answer = TypeVar("_Answer")


class Client(Methods):
    """Works with the plans and runs of one home, or of the daemon at an address.

    With no arguments it goes where the command line does: to $WLOADCTL_URL, else to $WLOADCTL_HOME, else to the usual
    home. It keeps no connection open, so it needs no closing, and threads may share it. A method that is refused
    raises one of `wloadctl.errors`.

    Args:
        home: The folder with all state.
        config: The configuration, if it is not wloadctl.toml in the home.
        url: The address of a daemon on another machine.
        token: For that address. By default it is the command line's, from the environment or from `wloadctl login`.
    """

    def __init__(
        self,
        *,
        home: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        folder, file = (None if each is None else os.fspath(each) for each in (home, config))
        self._new_transport = transports_to(folder, file, url, token=token)
        if not self._new_transport().is_remote and token is not None:
            raise InvalidRequest("a token is for a daemon at an address; give its url too, and no home", "token")

    def wait(self, run: Run | int | str, *jobs: str, timeout: float | None = None) -> WholeRun:
        """Wait until a run has ended, or those of its nodes have, and get it. It outlasts a restart of the daemon.

        A run that fails is returned like any other, so look at its `state`.

        Args:
            timeout: After this many seconds it raises `TimedOut`, and the run goes on.
        """
        validate(question := HasPassed(run=to_json(RunName, run), jobs=jobs))

        def ask(seconds: int) -> WholeRun | None:
            nonlocal question
            found = self._poll(WaitBriefly(run=question.run, jobs=jobs, timeout=seconds), question)
            question = HasPassed(run=str(found["run"]), jobs=jobs)  # a name may come to mean a later run
            return None if found["passed"] is None else self.status(found["run"])

        return self._await(lambda: f"run {question.run}", ask, timeout)

    def wait_for_backfill(
        self, backfill: ListedBackfill | list[QueuedRun] | int, *, timeout: float | None = None
    ) -> WholeBackfill:
        """Wait until a backfill has ended, and get it. It outlasts a restart of the daemon.

        Args:
            backfill: Its number, or what `backfill` has returned.
            timeout: After this many seconds it raises `TimedOut`, and the backfill goes on.
        """
        number = to_json(ReadBackfill.fields["backfill"].kind, backfill)
        validate(question := ReadBackfill(backfill=number))

        def ask(seconds: int) -> WholeBackfill | None:
            has_ended = self._poll(WaitForBackfill(backfill=number, timeout=seconds), question)["ended_at"]
            return self.read_backfill(number) if has_ended else None

        return self._await(lambda: backfill_name(number), ask, timeout)

    def logs(self, run: Run | int | str, job: str, *, attempt: int | None = None, tail: int | None = None) -> str:
        """Get all that a job has printed so far, with secrets masked. It is empty if the job has not started.

        Args:
            attempt: By default, the last.
            tail: Only that many of the last lines.
        """
        offset = 0
        if tail is not None:  # only a raw read goes back further than one piece
            start = self.output(run, job, attempt=attempt, tail=tail, raw=True)
            run, attempt, offset = start.run, start.attempt, start.offset
        piece = self.output(run, job, attempt=attempt, offset=offset)
        pieces = [piece.output]
        while piece.more:
            piece = self.output(piece.run, job, attempt=piece.attempt, offset=piece.next_offset)
            pieces.append(piece.output)
        return "".join(pieces)

    def _poll(self, request: Request[_Answer], with_no_daemon: Query[_Answer]) -> _Answer:
        transport = self._new_transport()
        return connection.call_once(request) if (connection := transport.connect()) else transport.ask(with_no_daemon)

    def _await(self, name: Callable[[], str], ask: Callable[[int], _Answer | None], timeout: float | None) -> _Answer:
        """Asks until there is an answer, each time for some seconds. A wait with no end needs a daemon to begin."""
        if timeout is None:
            if answer := ask(0):
                return answer
            self._new_transport().require_worker(name())
        elif not isinstance(timeout, int | float) or not timeout >= 0:
            raise InvalidRequest(f"the timeout is {timeout}; give a number of seconds", "timeout")
        give_up = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            try:
                if answer := ask(int(min(max(give_up - time.monotonic(), 0), _LONGEST_POLL))):
                    return answer
                news = "has not ended; `why` says what it waits for"
            except (Disconnected, NoDaemon) as problem:
                news = f"is not known to have ended: {problem}"
            if time.monotonic() >= give_up:
                raise TimedOut(f"after {timeout:g} s, {name()} {news}")
            time.sleep(_PAUSE)
