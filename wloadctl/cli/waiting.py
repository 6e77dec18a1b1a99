"""Waiting for something to end, for a limited time and through restarts of the daemon."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress

from wloadctl.errors import Disconnected

RECONNECT = 0.2
TIMED_OUT, INTERRUPTED = 4, 130  # exit codes


class _TimeIsUp(BaseException):
    """Comes from the alarm. It is no OSError, as TimeoutError is, so that no handler on the way can swallow it."""


def wait_until(has_ended: Callable[[], bool], timeout: float | None) -> bool:
    """Asks until the answer is yes, or else the time is up. The question may block."""

    def interrupt(*_: object) -> None:
        raise _TimeIsUp

    signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0 if timeout is None else timeout + 1e-3)
        while True:
            with suppress(Disconnected):
                if has_ended():
                    signal.setitimer(signal.ITIMER_REAL, 0)
                    return True
            time.sleep(RECONNECT)
    except _TimeIsUp:
        return False
