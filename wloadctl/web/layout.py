"""Places nested boxes, and routes the arrows between them.

Each group is laid out by itself, from the inside out, and is one box to the group around it. So when a group grows, the
inside of no other changes. An arrow that crosses a group's border is drawn in pieces, one in each group on its way.
A layout depends only on sizes and arrows, so it is kept as states change.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

from wloadctl.web.layers import BOX_GAP, Edge, Kind, Layers, Point, Port, TooTangled, Vertex

PAGE_WIDTH = 1200
LEAST_SCALE = 0.75  # a picture that would have to shrink more than this is scrolled instead
# Arrows meet a box at most this far from its corner, so that what leads to a group stays put as the group grows.
_PORT_X, _PORT_Y = 120, 20
_TURN = 22  # how far the control points of a U-turn reach out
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
    is_downwards: bool

    @property
    def scale(self) -> float:
        return min(max(PAGE_WIDTH / self.width, LEAST_SCALE), 1)


async def lay_out(sizes: Sequence[Size], arrows: Sequence[Arrow], is_downwards: bool | None = None) -> Layout | None:
    """Returns the layout, or None if the arrows are too tangled. Each box must come after the one that it is in."""
    work = partial(_best, tuple(sizes), tuple(arrows), is_downwards)
    return await asyncio.get_running_loop().run_in_executor(_ONE_AT_A_TIME, work)


@lru_cache(maxsize=64)
def _best(sizes: Sequence[Size], arrows: Sequence[Arrow], is_downwards: bool | None) -> Layout | None:
    """If it has the choice, it goes from left to right, unless only top to bottom fits the page."""
    try:
        if is_downwards is not None:
            return _Picture(sizes, arrows, is_downwards).layout()
        rightwards = _Picture(sizes, arrows, is_downwards=False)
        if rightwards.fits:
            return rightwards.layout()
        downwards = _Picture(sizes, arrows, is_downwards=True)
        return (downwards if downwards.fits else rightwards).layout()
    except TooTangled:
        return None


class _Picture:
    """Boxes and arrows, laid out in one direction. The group None is the page."""

    def __init__(self, sizes: Sequence[Size], arrows: Sequence[Arrow], is_downwards: bool) -> None:
        self._sizes, self._arrows, self._is_downwards = sizes, arrows, is_downwards
        self._lineages: list[list[int]] = []
        self._children: defaultdict[int | None, list[int]] = defaultdict(list)
        for index, size in enumerate(sizes):
            self._lineages.append([index] if size.parent is None else [*self._lineages[size.parent], index])
            self._children[size.parent].append(index)
        self._arrows_in: defaultdict[int | None, list[Arrow]] = defaultdict(list)
        for arrow in arrows:
            for group in self._way(arrow):
                self._arrows_in[group].append(arrow)

        self._vertices = [Vertex(Kind.BOX, *self._turned(size.width, size.height)) for size in sizes]
        self._doors: dict[tuple[int | None, Kind, int], Vertex] = {}  # by their group, and the box that they serve
        self._insets: dict[int | None, float] = {}  # across, from a group's border to its layers
        self._layers: dict[int | None, Layers] = {}
        self._edges: dict[tuple[int | None, Arrow], Edge] = {}
        for group in reversed(self._children):
            self._arrange(group)
        self._width, self._height = self._turned(self._layers[None].length, self._layers[None].breadth + BOX_GAP)
        self.fits = self._width * LEAST_SCALE <= PAGE_WIDTH

    def _turned(self, first: float, second: float) -> tuple[float, float]:
        """Turns x and y into along and across, or back."""
        return (second, first) if self._is_downwards else (first, second)

    def _way(self, arrow: Arrow) -> list[int | None]:
        """Returns the groups that an arrow runs in: out of those around its tail, and into those around its head."""
        left, entered = ([None, *self._lineages[end][:-1]] for end in arrow)
        shared = len(set(left) & set(entered))
        return [*reversed(left[shared:]), *entered[shared - 1 :]]

    def _edge(self, group: int | None, arrow: Arrow) -> Edge:
        """Returns the piece of an arrow in a group. An end that is outside the group is at a door in its border."""
        tail, head = arrow
        return (
            self._port(group, tail, Kind.EXIT) or self._door(group, Kind.ENTRY, head),
            self._port(group, head, Kind.ENTRY) or self._door(group, Kind.EXIT, tail),
        )

    def _door(self, group: int | None, kind: Kind, box: int) -> Port:
        return Port(self._doors.setdefault((group, kind, box), Vertex(kind)))

    def _port(self, group: int | None, box: int, kind: Kind) -> Port | None:
        """Returns where the arrows of a box meet the child of the group that is or holds it, if there is one."""
        child = next((each for each in self._lineages[box] if self._sizes[each].parent == group), None)
        if child is None:
            return None
        vertex = self._vertices[child]
        if child != box:
            return Port(vertex, self._insets[child] + self._doors[child, kind, box].across)
        return Port(vertex, min(vertex.breadth // 2, _PORT_X if self._is_downwards else _PORT_Y))

    def _arrange(self, group: int | None) -> None:
        """Lays out a group whose children have their sizes, and gives it its own."""
        edges = [self._edge(group, arrow) for arrow in self._arrows_in[group]]
        self._edges |= {(group, arrow): edge for arrow, edge in zip(self._arrows_in[group], edges, strict=True)}
        doors = dict.fromkeys(port.vertex for edge in edges for port in edge if port.vertex.kind is not Kind.BOX)
        vertices = [*(self._vertices[child] for child in self._children[group]), *doors]
        if group is None:
            self._layers[None], self._insets[None] = Layers(vertices, edges, Point(0, 0)), BOX_GAP // 2
            return
        size = self._sizes[group]
        width, height = size.width + 2 * BOX_GAP, size.height + 12  # of the heading, with room around it
        heading = Point(height - BOX_GAP, width) if self._is_downwards else Point(0, 0)
        layers = self._layers[group] = Layers(vertices, edges, heading)
        inset = self._insets[group] = BOX_GAP if self._is_downwards else height
        least_length, least_breadth = self._turned(width, height)
        self._vertices[group].length = max(layers.length, least_length)
        self._vertices[group].breadth = max(inset + layers.breadth + BOX_GAP, least_breadth)

    def layout(self) -> Layout:
        origins: dict[int | None, Point] = {None: Point(0, self._insets[None])}  # of each group's layers
        places = []
        for index, (size, vertex) in enumerate(zip(self._sizes, self._vertices, strict=True)):
            corner = _moved(self._layers[size.parent].corner(vertex), origins[size.parent])
            places.append(Place(*self._turned(*corner), *self._turned(vertex.length, vertex.breadth)))
            if index in self._layers:
                origins[index] = Point(corner.along, corner.across + self._insets[index])

        def points(arrow: Arrow) -> Iterator[Point]:
            for group in self._way(arrow):
                for point in self._layers[group].route(self._edges[group, arrow]):
                    yield _moved(point, origins[group])

        paths = [self._path(list(points(each))) for each in self._arrows]
        return Layout(self._width, self._height, places, paths, self._is_downwards)

    def _path(self, points: Sequence[Point]) -> str:
        """Joins points by straight lines, by S-curves where they differ across, and by U-turns where only across."""

        def text(along: float, across: float) -> str:
            return "{:g},{:g}".format(*self._turned(along, across))

        parts, turn = [f"M{text(*points[0])}"], _TURN
        for start, end in pairwise(points):
            if start.across == end.across:
                if parts[-1].startswith("L"):
                    parts.pop()
                parts.append(f"L{text(*end)}")
                continue
            bend = (start.along + end.along) / 2
            if start.along == end.along:
                bend, turn = bend + turn, -turn
            parts.append(f"C{text(bend, start.across)} {text(bend, end.across)} {text(*end)}")
        return " ".join(parts)


def _moved(point: Point, by: Point) -> Point:
    return Point(point.along + by.along, point.across + by.across)
