"""Counts, sizes, lists and quotations, as every message and page writes them."""

import re
from collections.abc import Sequence

LONGEST_QUOTE = 60  # characters

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\r(?=\n)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NOT_OF_A_LINE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_memory(size: float | None) -> str:
    return "" if size is None else f"{size / 2**20:,.1f} MiB"


def some_of(names: Sequence[str], most: int, total: int | None = None) -> str:
    """Joins the first few names, and says how many more there are. Give `total` if the names are not all there."""
    shown = names[:most]
    more = (len(names) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def clipped(text: str) -> str:
    return text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "…"


def quoted(text: str) -> str:
    """Shows a user's text in a message."""
    return repr(clipped(text))


def printable(output: str) -> str:
    """Makes a job's output fit to be shown: colour codes go, and nothing is left that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", _ESCAPES.sub("", output).replace("\r", "\n"))


def one_line(text: str) -> str:
    """Writes out as an escape each character that would break a line or turn it round, or that a terminal obeys."""
    return _NOT_OF_A_LINE.sub(lambda found: ascii(found[0])[1:-1], text)
