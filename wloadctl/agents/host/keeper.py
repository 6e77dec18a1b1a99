"""A keeper: a detached process that owns one attempt at a time, and needs no daemon to see it through.

For each attempt its supervisor sends a `launch` message. It answers `free` when it can take another, with the record's
result if that is short, or `put_off` if it could not begin. If it has neither to say it ends, and the supervisor reads
in the record why. It also ends when the supervisor hangs up, though never in the middle of an attempt.
"""

from __future__ import annotations

import os
import select
import sys
from contextlib import suppress

from .attempt import Attempt
from .ledger import Ledger
from .linux import become_subreaper
from .messages import LONGEST_ANSWER, decode, encode, unpack_launch
from .origin import Origin
from .processes import living
from .signals import Signals
from .spares import Spares


class Keeper:
    def __init__(self, link: int, jobs: str, origin: Origin, env: dict[str, str]) -> None:
        self.jobs, self.env = jobs, env
        self.signals = Signals()
        os.setsid()
        become_subreaper()
        process = living(os.getpid())
        assert process
        self.identity = process.identity
        self.claim = f"start {self.identity.pid} {self.identity.started} {origin.boot} keeper"
        self.ledger = Ledger(jobs, origin.host)
        self.spares = Spares(jobs, self.claim)
        self._link = link
        self._poll = select.poll()
        for descriptor in (link, self.signals.descriptor):
            self._poll.register(descriptor, select.POLLIN)

    def serve(self) -> None:
        while attempt := self._next_attempt():
            try:
                attempt.run()
            except OSError as error:
                if not attempt.has_begun:
                    self._answer(encode("put_off", reason=error.strerror))
                return
            except Exception:
                sys.excepthook(*sys.exc_info())  # into the attempt's log
                return
            if not attempt.leaves_keeper_free or self._must_end():
                attempt.close()
                return
            answer = encode("free", result=attempt.result)
            self._answer(answer if len(answer) <= LONGEST_ANSWER else encode("free"))
            attempt.close()
            self.spares.fill()
        self.spares.reap_group()

    def fork_reader(self) -> bool:
        """Forks, and returns True in the process that is to read on. The keeper can then be seen to end."""
        os.close(self._link)
        self.signals.restore_shutdown()
        with suppress(OSError):  # with no room for another process, the keeper reads on itself
            return not os.fork()
        return True

    def _must_end(self) -> bool:
        return self.signals.is_watched or self.signals.is_shutting_down

    def _next_attempt(self) -> Attempt | None:
        """Waits for a launch. Returns None if there will be none."""
        line = b""
        while not line.endswith(b"\n"):
            ready = dict(self._poll.poll())
            if self.signals.descriptor in ready:
                self.signals.take()
            if self._must_end():
                return None
            if self._link in ready:
                if not (piece := os.read(self._link, 65536)):
                    return None
                line += piece
        message = decode(line)
        assert message
        return Attempt(self, unpack_launch(message["launch"]), message["user"])

    def _answer(self, answer: bytes) -> None:
        with suppress(OSError):  # the supervisor is gone
            os.write(self._link, answer)
