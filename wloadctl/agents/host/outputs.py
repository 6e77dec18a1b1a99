"""The file that a job knows as $WLOADCTL_OUTPUT."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from .record import OUTPUTS, write_lines
from .search import MOST_DATA, report_data

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .account import Account
    from .record import Report


def prepare_outputs(stem: str, record: int, account: Account) -> str:
    """Returns the file's path. For the keeper's own user, it need not exist until the job appends to it."""
    if not account.is_other:
        return stem + OUTPUTS
    path = f"/tmp/wloadctl-{os.urandom(12).hex()}{OUTPUTS}"  # no other user may enter the jobs folder
    write_lines(record, f"outputs {path}")
    with account.acting():
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    return path


def take_outputs(path: str, account: Account, secrets: Sequence[bytes]) -> Report:
    """Reads the file, with no more rights than the job had, and deletes it."""
    try:
        with account.acting():
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return {}
    except OSError:
        remove_outputs(path)
        raise
    remove_outputs(path)
    try:
        content = os.pread(descriptor, MOST_DATA + 1, 0)
    finally:
        os.close(descriptor)
    return report_data("outputs", content, secrets) if content else {}


def remove_outputs(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
