"""Counts what a small manifest can multiply."""


class TooMany(Exception):
    """A count has passed its limit. The message says what to do."""


class Tally:
    """Counts things as they are found, and stops at the limit."""

    def __init__(self, limit: int, message: str) -> None:
        self._left, self._message = limit, message

    def add(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise TooMany(self._message)
