"""Results as lines of text. Colour is dropped when the output is no terminal, so no state is told by colour alone."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

import click

from wloadctl.contract.language import DefinitionJson
from wloadctl.contract.runs import ProgressJson, TreeNodeJson
from wloadctl.contract.states import RunState, State

LOOKS = {
    "succeeded": ("✓", "green"),
    "warning": ("!", "yellow"),
    "forced": ("!", "yellow"),
    "skipped": ("-", "bright_black"),
    "failed": ("✗", "red"),
    "blocked": ("⊘", "bright_black"),
    "cancelled": ("⊘", "magenta"),
    "running": ("▶", "cyan"),
    "stopping": ("■", "magenta"),
    "unreachable": ("?", "red"),
    "retrying": ("↻", "yellow"),
    "waiting": ("…", "blue"),
    "queued": ("…", "blue"),
    "held": ("‖", "magenta"),
    "paused": ("‖", "magenta"),
    "pending": ("·", "bright_black"),
}


def plain(value: object) -> str:
    """Returns the value on one line, with nothing that a terminal would obey."""
    text = "" if value is None else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def state(word: str) -> str:
    return click.style(word, fg=LOOKS[word][1]) if word in LOOKS else word


def _width(cell: str) -> int:
    text = click.unstyle(cell) if "\x1b" in cell else cell
    return len(text) if text.isascii() else sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "", indent: str = "") -> Iterator[str]:
    """Lines up rows in columns. A cell that is the word for a state gets its colour."""
    cells = [[state(plain(cell)) for cell in row] for row in rows]
    if not cells:
        yield from [empty] if empty else []
        return
    cells = [[title and click.style(title, bold=True) for title in header], *cells] if header else cells
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield (
            indent
            + "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def when(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]}" if time else ""


def due(time: str | None) -> str:
    """Returns a time with its offset, since a plan may be written for another zone."""
    return f"{when(time)}{time[-6:]}" if time else ""


def reason(node: ProgressJson) -> str:
    """Returns the node's reason, unless that goes without saying."""
    return "" if node["reason"] == "exit 0" else plain(node["reason"])


def label(node: TreeNodeJson) -> str:
    return ": ".join(plain(each) for each in (node.get("title"), node.get("description")) if each)


def because(node: ProgressJson) -> str:
    """Returns the node's reason, to follow its state on one line without saying "waiting" twice."""
    words = reason(node)
    if node["state"] == State.WAITING and words.startswith("waiting "):
        return words.removeprefix("waiting")
    return f": {words}" if words else ""


def state_counts(counts: Mapping[State, int] | Mapping[RunState, int]) -> str:
    by_word = {str(word): number for word, number in counts.items()}
    return ", ".join(f"{by_word[word]:,} {state(word)}" for word in LOOKS if by_word.get(word))


def depths(nodes: Sequence[TreeNodeJson | DefinitionJson]) -> dict[str, int]:
    found: dict[str, int] = {}
    for node in nodes:
        found[node["name"]] = found[node["parent"]] + 1 if node["parent"] is not None else 0
    return found
