"""Context managers that start real servers for tests and benchmarks, and leave nothing behind."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path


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


def make_certificate(folder: Path) -> tuple[Path, Path]:
    """A certificate for 127.0.0.1 that is its own authority, and its key."""
    require(bool(shutil.which("openssl")), "openssl is not installed")
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def wait_until(condition: Callable[[], object], complaint: Callable[[], str], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(complaint())
        time.sleep(0.02)
