"""The live tree on a terminal. It fits the screen whatever the plan's size, by showing first what matters most."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from heapq import nsmallest
from itertools import islice

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from wloadctl.cli import text
from wloadctl.cli.run_text import headline
from wloadctl.cli.text import LOOKS
from wloadctl.contract.following import UpdateJson
from wloadctl.contract.runs import ProgressJson
from wloadctl.contract.states import ENDED, State
from wloadctl.times import epoch, format_duration, took

# When not everything fits, rows go to these states first.
_URGENCY = (
    *(State.UNREACHABLE, State.STOPPING, State.RUNNING, State.RETRYING, State.FAILED, State.HELD),
    *(State.WARNING, State.FORCED, State.WAITING, State.PENDING, State.BLOCKED, State.SUCCEEDED),
)


@dataclass(eq=False, slots=True)
class _Entry:
    progress: ProgressJson
    parent: "_Entry | None"
    position: int
    is_leaf: bool = True
    leaves: int = 0  # below it
    ended: int = 0  # of those

    def ancestors(self) -> Iterator["_Entry"]:
        entry = self.parent
        while entry:
            yield entry
            entry = entry.parent


class Tree:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # rich draws on a thread of its own
        self._run: UpdateJson | None = None
        self._pieces: list[UpdateJson] = []
        self._clear()

    def _clear(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._leaves: dict[State, dict[_Entry, None]] = {state: {} for state in State}

    def _count(self, leaf: _Entry, change: int) -> None:
        state = leaf.progress["state"]
        if change > 0:
            self._leaves[state][leaf] = None
        else:
            del self._leaves[state][leaf]
        for group in leaf.ancestors():
            group.leaves += change
            group.ended += change * (state in ENDED)

    def update(self, update: UpdateJson) -> None:
        """Takes in an update. A tree that comes in pieces is shown once it is whole, so that its counts are true."""
        if update["afresh"]:
            self._pieces = []
        self._pieces.append(update)
        if update["more"]:
            return
        pieces, self._pieces = self._pieces, []
        with self._lock:
            self._run = update
            if pieces[0]["afresh"]:
                self._clear()
            for node in (node for piece in pieces for node in piece["nodes"]):
                if "parent" in node:
                    self._add(node, self._entries.get(str(node.get("parent") or "")))
                elif known := self._entries.get(node["name"]):
                    self._change(known, node)

    def _add(self, node: ProgressJson, parent: _Entry | None) -> None:
        if parent and parent.is_leaf:
            self._count(parent, -1)
            parent.is_leaf = False
        entry = self._entries[node["name"]] = _Entry(node, parent, len(self._entries))
        self._count(entry, 1)

    def _change(self, entry: _Entry, progress: ProgressJson) -> None:
        if entry.is_leaf:
            self._count(entry, -1)
        entry.progress = progress
        if entry.is_leaf:
            self._count(entry, 1)

    def _chosen(self, rows: int) -> list[_Entry]:
        if len(self._entries) <= rows:
            return list(self._entries.values())
        chosen: set[_Entry] = set()
        for state in _URGENCY:
            for leaf in nsmallest(rows, islice(self._leaves[state], 4 * rows), key=lambda entry: entry.position):
                with_leaf = chosen | {leaf, *leaf.ancestors()}
                if len(with_leaf) <= rows:
                    chosen = with_leaf
        return sorted(chosen, key=lambda entry: entry.position)

    def _row(self, entry: _Entry) -> tuple[Text, ...]:
        node = entry.progress
        mark, colour = LOOKS[node["state"]]
        name = Text("  " * sum(1 for _ in entry.ancestors())) + Text(f"{mark} ", colour)
        name += Text(node["name"], "" if entry.is_leaf else "bold")
        details = [] if entry.is_leaf else [f"{entry.ended:,}/{entry.leaves:,}"]
        if node["state"] == State.RUNNING and node["attempt_count"] > 1:
            details.append(f"attempt {node['attempt_count']}")
        if node["retry_at"]:
            details.append(f"again in {format_duration(max(round(epoch(node['retry_at']) - time.time()), 0))}")
        if entry.is_leaf or node["state"] not in ENDED:
            details.append(text.reason(node))
        return name, Text(node["state"], colour), Text(took(node)), Text("; ".join(filter(None, details)), "dim")

    def render(self, height: int) -> RenderableType:
        with self._lock:
            if not self._run:
                return Text()
            counts = {state: len(leaves) for state, leaves in self._leaves.items()}
            done, total = sum(counts[state] for state in ENDED), sum(counts.values())
            chosen = self._chosen(max(height - 5, 3))
            rows = Table.grid(padding=(0, 2))
            for _ in range(3):
                rows.add_column(no_wrap=True, max_width=50)
            rows.add_column(no_wrap=True, ratio=1)
            rows.expand = True
            for node in chosen:
                rows.add_row(*self._row(node))
            bar = Table.grid(padding=(0, 1))
            bar.add_row(
                ProgressBar(total, done, width=24),
                Text.from_ansi(f"{done:,}/{total:,}  {text.state_counts(counts)}", no_wrap=True),
            )
            hidden = len(self._entries) - len(chosen)
            more = [Text(f"… and {hidden:,} more", "dim")] if hidden else []
            return Group(Text.from_ansi(headline(self._run), no_wrap=True), bar, rows, *more)


@contextmanager
def live_tree() -> Iterator[Callable[[UpdateJson], None]]:
    console, tree = Console(stderr=True), Tree()
    threading.excepthook = lambda _: None  # when the terminal goes away the drawing ends, and the run does not
    live = Live(console=console, get_renderable=lambda: tree.render(console.height), redirect_stdout=False)
    live.start()
    try:
        yield tree.update
    finally:
        with suppress(OSError):
            live.stop()
