"""The live tree on a terminal. It fits the screen whatever the plan's size, by showing first what matters most."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from heapq import nsmallest
from itertools import islice

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from wloadctl.cli import text
from wloadctl.cli.text import ENDED, LOOKS, Json
from wloadctl.times import format_duration

# When not everything fits, rows go to these states first.
_URGENCY = (
    "unreachable",
    "stopping",
    "running",
    "retrying",
    "failed",
    "held",
    "warning",
    "forced",
    "waiting",
    "pending",
)


class Tree:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # rich draws on a thread of its own
        self._run: Json | None = None
        self._clear()

    def _clear(self) -> None:
        self._nodes: dict[str, Json] = {}
        self._leaves: dict[str, dict[str, Json]] = {state: {} for state in LOOKS}
        self._total: Counter[str] = Counter()  # leaves below each group
        self._done: Counter[str] = Counter()

    def _ancestors(self, node: Json) -> Iterator[Json]:
        while node["parent"] is not None:
            node = self._nodes[node["parent"]]
            yield node

    def _count(self, node: Json, change: int) -> None:
        if change > 0:
            self._leaves[node["state"]][node["name"]] = node
        else:
            del self._leaves[node["state"]][node["name"]]
        for group in self._ancestors(node):
            self._total[group["name"]] += change
            self._done[group["name"]] += change * (node["state"] in ENDED)

    def update(self, message: Json) -> None:
        with self._lock:
            self._run = message
            if message["afresh"]:
                self._clear()
            for news in message["nodes"]:
                if "parent" in news:
                    parent = self._nodes.get(news["parent"])
                    if parent and parent["is_leaf"]:
                        self._count(parent, -1)
                        parent["is_leaf"] = False
                    node = self._nodes[news["name"]] = news | {"position": len(self._nodes), "is_leaf": True}
                    self._count(node, 1)
                elif known := self._nodes.get(news["name"]):
                    if known["is_leaf"]:
                        self._count(known, -1)
                    known.update(news)
                    if known["is_leaf"]:
                        self._count(known, 1)

    def _chosen(self, rows: int) -> list[Json]:
        if len(self._nodes) <= rows:
            return list(self._nodes.values())
        chosen: dict[str, Json] = {}
        for state in (*_URGENCY, "blocked", "succeeded"):
            leaves = self._leaves[state].values()
            for leaf in nsmallest(rows, islice(leaves, 4 * rows), key=lambda node: node["position"]):
                path = {node["name"]: node for node in (leaf, *self._ancestors(leaf))}
                if len(chosen.keys() | path.keys()) <= rows:
                    chosen |= path
        return sorted(chosen.values(), key=lambda node: node["position"])

    def _row(self, node: Json) -> tuple[Text, ...]:
        mark, colour = LOOKS[node["state"]]
        name = Text("  " * sum(1 for _ in self._ancestors(node))) + Text(f"{mark} ", colour)
        name += Text(node["name"], "" if node["is_leaf"] else "bold")
        details = [] if node["is_leaf"] else [f"{self._done[node['name']]:,}/{self._total[node['name']]:,}"]
        if node["state"] == "running" and node["attempt_count"] > 1:
            details.append(f"attempt {node['attempt_count']}")
        if node["retry_at"]:
            details.append(f"again in {format_duration(max(round(text.seconds(node['retry_at']) - time.time()), 0))}")
        if node["is_leaf"] or node["state"] not in ENDED:
            details.append(text.reason(node))
        return name, Text(node["state"], colour), Text(text.took(node)), Text("; ".join(filter(None, details)), "dim")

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
                Text.from_ansi(f"{done:,}/{total:,}  {text.counted(counts)}", no_wrap=True),
            )
            hidden = len(self._nodes) - len(chosen)
            more = [Text(f"… and {hidden:,} more", "dim")] if hidden else []
            return Group(Text.from_ansi(text.headline(self._run), no_wrap=True), bar, rows, *more)


@contextmanager
def live_tree() -> Iterator[Callable[[Json], None]]:
    console, tree = Console(stderr=True), Tree()
    threading.excepthook = lambda _: None  # when the terminal goes away the drawing ends, and the run does not
    live = Live(console=console, get_renderable=lambda: tree.render(console.height), redirect_stdout=False)
    live.start()
    try:
        yield tree.update
    finally:
        with suppress(OSError):
            live.stop()
