"""Removes old claims from a folder that the daemon's pruning does not reach."""

from __future__ import annotations

import glob
import os
from contextlib import suppress

from .record import LOG, age_of

DAY = 24 * 3600
_KEPT_FOR = 30 * DAY  # so long that no paused leader will wake and ask for the attempt again


def remove_old_claims(jobs: str) -> None:
    """An attempt that still has its log was never forgotten, and is spared however old it is."""
    for folder in glob.glob(f"{glob.escape(jobs)}/*/"):
        with suppress(OSError):
            idle = age_of(folder) > _KEPT_FOR
            names = set(os.listdir(folder))
            for name in names:
                if os.path.splitext(name)[0] + LOG not in names and age_of(folder + name) > _KEPT_FOR:
                    os.unlink(folder + name)
            if idle:
                os.rmdir(folder)
