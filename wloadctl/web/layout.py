"""Places nested boxes, and routes the arrows between them, with Graphviz.

Graphviz is given only sizes and numbers, never a user's text. It runs in a process of its own with a time limit, so
that no graph can stall or crash the daemon. A layout depends on nothing else, so it is kept as states change.
"""

import asyncio
import json
import logging
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import product
from math import ceil
from typing import Any, NamedTuple

log = logging.getLogger(__name__)

TIME_LIMIT = 20  # seconds
PAGE_WIDTH = 1200
LEAST_SCALE = 0.75  # a picture that would have to shrink more than this is scrolled instead
MOST_IN_A_ROW, MOST_ROWS = 6, 4  # siblings that no arrow joins are set in rows, across the picture's direction
_POINTS = 72  # in an inch
_ONE_AT_A_TIME = ThreadPoolExecutor(1, "layout")


class Size(NamedTuple):
    """A box to be placed. If others are in it, this is the size of its heading."""

    parent: int | None
    width: int
    height: int


class Place(NamedTuple):
    x: float
    y: float
    width: float
    height: float


Arrow = tuple[int, int]


class Layout(NamedTuple):
    width: float
    height: float
    places: list[Place]
    paths: list[str]  # of the arrows, as SVG has them

    @property
    def scale(self) -> float:
        return min(max(PAGE_WIDTH / self.width, LEAST_SCALE), 1)


async def lay_out(sizes: Sequence[Size], arrows: Sequence[Arrow]) -> Layout | None:
    """Returns the layout, or None if there is none in time. Each box must come after the one that it is in."""
    return await asyncio.get_running_loop().run_in_executor(_ONE_AT_A_TIME, _best, tuple(sizes), tuple(arrows))


@lru_cache(maxsize=64)
def _best(sizes: Sequence[Size], arrows: Sequence[Arrow]) -> Layout | None:
    """Goes from left to right, unless only top to bottom fits the page."""
    across = _run(_Graph(sizes, arrows), "LR")
    if across and across.width * LEAST_SCALE <= PAGE_WIDTH:
        return across
    down = _run(_Graph(sizes, arrows), "TB")
    return down if down and (not across or down.width * LEAST_SCALE <= PAGE_WIDTH) else across


class _Graph:
    """The boxes in the DOT language. An arrow at a group holds for all in it, which unseen edges tell Graphviz."""

    def __init__(self, sizes: Sequence[Size], arrows: Sequence[Arrow]) -> None:
        self.sizes, self.arrows = sizes, arrows
        self._children: defaultdict[int | None, list[int]] = defaultdict(list)
        for index, size in enumerate(sizes):
            self._children[size.parent].append(index)
        between_siblings = [pair for arrow in arrows if (pair := self._as_siblings(arrow))]
        joined = {index for pair in between_siblings for index in pair}
        self._unseen = [pair for children in list(self._children.values()) for pair in _in_rows(children, joined)]
        self._tails = {tail for tail, _ in (*between_siblings, *self._unseen)}
        self._heads = {head for _, head in (*between_siblings, *self._unseen)}

    def _lineage(self, index: int) -> list[int]:
        parent = self.sizes[index].parent
        return [index] if parent is None else [*self._lineage(parent), index]

    def _as_siblings(self, arrow: Arrow) -> Arrow | None:
        """Returns the two siblings that hold the arrow's ends."""
        return next((pair for pair in zip(*map(self._lineage, arrow), strict=False) if pair[0] != pair[1]), None)

    def _outermost(self, index: int, inner: set[int]) -> list[int]:
        """Returns the plain boxes at the beginning or the end of a box: those in it that are not `inner`."""
        children = self._children[index]
        outer = [child for child in children if child not in inner] or children
        return [each for child in outer for each in self._outermost(child, inner)] or [index]

    def _boxes(self, parent: int | None) -> Iterator[str]:
        for index in self._children[parent]:
            _, width, height = self.sizes[index]
            if self._children[index]:
                heading = f'<<table width="{width}" height="{height}" fixedsize="true"><tr><td></td></tr></table>>'
                yield from (f"subgraph cluster{index} {{ label={heading}", *self._boxes(index), "}")
            else:
                yield f"{index} [width={width / _POINTS:.3f} height={height / _POINTS:.3f}]"

    def _edges(self, arrow: Arrow, attributes: str) -> Iterator[str]:
        tails, heads = self._outermost(arrow[0], self._tails), self._outermost(arrow[1], self._heads)
        tail, head = tails[len(tails) // 2], heads[len(heads) // 2]
        ends = (
            f"{end}=cluster{box}" for end, box in zip(("ltail", "lhead"), arrow, strict=True) if self._children[box]
        )
        yield f"{tail} -> {head} [{attributes} {' '.join(ends)}]"
        for pair in sorted({*product(tails, [head]), *product([tail], heads)} - {(tail, head)}):
            yield f"{pair[0]} -> {pair[1]} [style=invis]"

    def text(self, direction: str) -> str:
        gap = 0.8 if len(self.arrows) > len(self.sizes) else 0.45  # a web of arrows needs more room than a chain
        lines = [
            f"digraph {{ rankdir={direction} labelloc={'b' if direction == 'LR' else 't'} ranksep={gap}",
            "compound=true newrank=true nodesep=0.12 nslimit=10",
            'node [shape=box fixedsize=true label=""] edge [arrowsize=0.6]',
            *self._boxes(None),
            *(line for index, arrow in enumerate(self.arrows) for line in self._edges(arrow, f"id={index} weight=4")),
            *(line for arrow in self._unseen for line in self._edges(arrow, "style=invis")),
        ]
        return "\n".join([*lines, "}"])


def _in_rows(children: Sequence[int], joined: set[int]) -> Iterator[Arrow]:
    free = [child for child in children if child not in joined]
    rows = min(ceil(len(free) / MOST_IN_A_ROW), MOST_ROWS)
    return zip(free, free[ceil(len(free) / rows) :] if rows else (), strict=False)


def _run(graph: _Graph, direction: str) -> Layout | None:
    command = [sys.executable, "-P", "-m", "wloadctl.web.dot"]
    try:
        done = subprocess.run(
            command, input=graph.text(direction).encode(), capture_output=True, timeout=TIME_LIMIT, check=True
        )
        return _read(json.loads(done.stdout), graph, direction)
    except (OSError, subprocess.SubprocessError, ValueError, KeyError) as error:
        log.warning("no layout for a picture of %d boxes: %r %s", len(graph.sizes), error, getattr(error, "stderr", ""))
        return None


def _numbers(text: str) -> list[float]:
    return [float(each) for each in text.removeprefix("e,").split(",")]


def _read(found: Any, graph: _Graph, direction: str) -> Layout:
    """Reads Graphviz's answer, in which y grows upwards.

    From left to right it puts the first sibling at the bottom, so that picture is made upside down and not turned.
    """
    *_, width, height = _numbers(found["bb"])

    def down(y: float) -> float:
        return y if direction == "LR" else height - y

    places = {}
    for each in found["objects"]:
        index = int(each["name"].removeprefix("cluster"))
        if "nodes" in each:
            left, bottom, right, top = _numbers(each["bb"])
            places[index] = Place(left, min(down(top), down(bottom)), right - left, top - bottom)
        else:
            (x, y), size = _numbers(each["pos"]), graph.sizes[index]
            places[index] = Place(x - size.width / 2, down(y) - size.height / 2, size.width, size.height)
    paths = {}
    for edge in (each for each in found.get("edges", ()) if each.get("id")):
        tip, start, *curve = (f"{x:.1f},{down(y):.1f}" for x, y in map(_numbers, edge["pos"].split()))
        paths[int(edge["id"])] = f"M{start} C{' '.join(curve)} L{tip}"
    rounded = [Place(*(round(number, 1) for number in places[index])) for index in range(len(graph.sizes))]
    return Layout(width, height, rounded, [paths[index] for index in range(len(graph.arrows))])
