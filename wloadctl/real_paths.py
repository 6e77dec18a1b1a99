"""Resolves the links in a path, without letting a network folder that hangs stop the daemon."""

import os
import threading

_PATIENCE = 1.0  # seconds
_unanswered: set[str] = set()


def real_path(path: str) -> str | None:
    """Returns None if the file system does not answer, and then at once for as long as it has not."""
    if path in _unanswered:
        return None
    found: list[str] = []

    def look() -> None:
        found.append(os.path.realpath(path))
        _unanswered.discard(path)

    thread = threading.Thread(target=look, name="real path", daemon=True)
    thread.start()
    thread.join(_PATIENCE)
    _unanswered.add(path)
    if found:
        _unanswered.discard(path)
    return found[0] if found else None
