"""Context managers that start real servers for tests and benchmarks, and leave nothing behind."""

import os
import socket
import time
from collections.abc import Callable


def require(available: bool, why: str) -> None:
    """Skips the test if something that it needs is missing. In CI nothing may be."""
    if not available:
        import pytest  # benchmarks use these servers too

        if os.environ.get("CI") == "true":
            pytest.fail(why, pytrace=False)
        pytest.skip(why)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition: Callable[[], object], complaint: Callable[[], str], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(complaint())
        time.sleep(0.02)
