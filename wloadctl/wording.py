"""Counts, sizes, lists and quotations, as every message and page writes them."""

from collections.abc import Sequence

LONGEST_QUOTE = 60  # characters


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
