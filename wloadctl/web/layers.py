"""Sets a flat, directed graph out in layers, after Sugiyama: it picks each vertex's layer, its order there, its place.

Layers follow each other *along* the picture, and a layer's vertices stand side by side *across* it. An edge that passes
a layer has a vertex there, its lane, and it bends only between layers. So no edge runs through a box.
"""

from bisect import bisect, insort
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import accumulate, pairwise
from math import ceil
from operator import attrgetter
from statistics import fmean, median_low
from typing import NamedTuple

BOX_GAP, LANE_GAP = 10, 7  # across, beside a box and between two lanes
LEAST_GAP, MOST_GAP = 34, 100  # along, between layers that edges join. Steep edges get more room.
MOST_IN_A_ROW, MOST_ROWS = 6, 4  # boxes that no edge joins are set in rows, across the picture
MOST_STEPS = 30_000  # of all edges, each from one layer to the next
MOST_SWEEPS, MOST_SWEPT_LINKS = 12, 40_000  # a large graph gets fewer sweeps against crossings
_LANE_WEIGHT, _FREE_WEIGHT = 8, 1e-9  # long edges stay straight, and a box with no edge gives way to all


class TooTangled(Exception):
    """The edges take more than `MOST_STEPS`."""


class Kind(Enum):
    BOX = auto()
    ENTRY = auto()  # where edges come in from outside, in a first layer that has no boxes
    EXIT = auto()  # where they leave, in a last one
    LANE = auto()


@dataclass(eq=False, slots=True)
class Vertex:
    kind: Kind
    length: float = 0
    breadth: float = 0
    layer: int = 0
    across: float = 0
    before: list["_Link"] = field(default_factory=list)
    after: list["_Link"] = field(default_factory=list)


class Port(NamedTuple):
    """The place on a vertex's side at which an edge ends."""

    vertex: Vertex
    offset: float = 0

    @property
    def across(self) -> float:
        return self.vertex.across + self.offset


class _Link(NamedTuple):
    """One step of an edge, as the vertex at one end sees it."""

    offset: float
    other: Port


class Point(NamedTuple):
    along: float
    across: float


Edge = tuple[Port, Port]
_Side = Callable[[Vertex], list[_Link]]
_before: _Side = attrgetter("before")
_after: _Side = attrgetter("after")


class Layers:
    """The layout of a graph. It sets `layer` and `across` in the vertices, and keeps their order where it is free to.

    `heading` is the far corner of a space at the origin, which is kept free: entries pass beside it.
    """

    def __init__(self, vertices: Sequence[Vertex], edges: Sequence[Edge], heading: Point) -> None:
        _assign_layers(vertices, edges)
        if sum(abs(head.vertex.layer - tail.vertex.layer) for tail, head in edges) > MOST_STEPS:
            raise TooTangled
        last = max(vertex.layer for vertex in vertices if vertex.kind is Kind.BOX) + 1
        self._layers: list[list[Vertex]] = [[] for _ in range(last + 1)]
        for vertex in vertices:
            self._layers[vertex.layer].append(vertex)
        self._lanes: dict[tuple[object, int], Port] = {}
        self._chains = {edge: self._chain(edge) for edge in edges}
        self._link()
        _order(self._layers)
        _place(self._layers, heading.across)

        lengths = [max((vertex.length for vertex in layer), default=0) for layer in self._layers]
        gaps = [_gap_after(layer) for layer in self._layers[:-1]]
        lengths[0] = heading.along
        self._starts = [0, *accumulate(length + gap for length, gap in zip(lengths, gaps, strict=False))]
        self._ends = [start + length for start, length in zip(self._starts, lengths, strict=True)]
        self.length = self._ends[-1]
        self.breadth = max(layer[-1].across + layer[-1].breadth for layer in self._layers if layer)

    def corner(self, vertex: Vertex) -> Point:
        return Point(self._starts[vertex.layer], vertex.across)

    def route(self, edge: Edge) -> list[Point]:
        """Returns the points of an edge. It passes each in parallel to the picture's direction."""
        tail, *lanes, head = self._chains[edge]
        points = [Point(self._starts[tail.vertex.layer] + tail.vertex.length, tail.across)]
        points.append(Point(self._ends[tail.vertex.layer], tail.across))
        if tail.vertex.layer < head.vertex.layer:
            sides = self._starts, self._ends
        else:
            sides, lanes = (self._ends, self._starts), lanes[1:-1]
        points += (Point(side[lane.vertex.layer], lane.across) for lane in lanes for side in sides)
        return [*points, Point(self._starts[head.vertex.layer], head.across)]

    def _chain(self, edge: Edge) -> list[Port]:
        """Returns an edge with its lanes, which it shares with the others from the same port.

        One that closes a cycle has its own. It turns beyond its tail, runs back, and turns again before its head.
        """
        tail, head = edge
        start, end = tail.vertex.layer, head.vertex.layer
        if start < end:
            return [tail, *(self._lane(tail, layer) for layer in range(start + 1, end)), head]
        return [tail, *(self._lane(edge, layer) for layer in range(start + 1, end - 2, -1)), head]

    def _lane(self, owner: object, layer: int) -> Port:
        if (owner, layer) not in self._lanes:
            self._layers[layer].append(lane := Vertex(Kind.LANE, layer=layer))
            self._lanes[owner, layer] = Port(lane)
        return self._lanes[owner, layer]

    def _link(self) -> None:
        for step in dict.fromkeys(step for chain in self._chains.values() for step in pairwise(chain)):
            earlier, later = sorted(step, key=lambda port: port.vertex.layer)
            earlier.vertex.after.append(_Link(earlier.offset, later))
            later.vertex.before.append(_Link(later.offset, earlier))


def _assign_layers(vertices: Sequence[Vertex], edges: Sequence[Edge]) -> None:
    """Puts each box after those with an edge to it, as far as cycles allow, and keeps the edges short."""
    boxes = [vertex for vertex in vertices if vertex.kind is Kind.BOX]
    heads: dict[Vertex, list[Vertex]] = {box: [] for box in boxes}
    for (tail, _), (head, _) in edges:
        if tail in heads and head in heads:
            heads[tail].append(head)
    turns = {box: turn for turn, box in enumerate(_topological_order(heads))}
    heads = {box: [head for head in heads[box] if turns[head] > turn] for box, turn in turns.items()}
    tails = dict.fromkeys(boxes, 0)
    for box in boxes:
        box.layer = 1
    for box in turns:
        for head in heads[box]:
            head.layer = max(head.layer, box.layer + 1)
            tails[head] += 1
    for box in reversed(turns):
        if len(heads[box]) > tails[box]:
            box.layer = min(head.layer for head in heads[box]) - 1

    joined = {port.vertex for edge in edges for port in edge}
    free = [box for box in boxes if box not in joined]
    rows = min(ceil(len(free) / MOST_IN_A_ROW), MOST_ROWS)
    for index, box in enumerate(free):
        box.layer = 1 + index // ceil(len(free) / rows)
    last = max(box.layer for box in boxes) + 1
    for vertex in vertices:
        if vertex.kind is Kind.EXIT:
            vertex.layer = last


def _topological_order(heads: dict[Vertex, list[Vertex]]) -> Iterator[Vertex]:
    """Orders the vertices by a search in depth, so that only an edge which closes a cycle leads backwards."""
    finished: dict[Vertex, None] = {}
    seen: set[Vertex] = set()
    todo = list(reversed(heads))
    while todo:
        if todo[-1] in seen:
            finished.setdefault(todo.pop())
        else:
            seen.add(todo[-1])
            todo += [head for head in reversed(heads[todo[-1]]) if head not in seen]
    return reversed(finished)


def _sweep(layers: Sequence[list[Vertex]], number: int) -> Iterator[tuple[list[Vertex], _Side]]:
    """Goes forwards and backwards by turns, and gives each layer with the side that it has come from."""
    if number % 2:
        return ((layer, _after) for layer in reversed(layers))
    return ((layer, _before) for layer in layers)


def _order(layers: list[list[Vertex]]) -> None:
    """Sorts each layer by its neighbours in the one before, to and fro, and keeps the order that crosses least."""
    for layer in layers:
        _stack(layer)
    best, fewest = [list(layer) for layer in layers], _crossings(layers)
    links = sum(len(vertex.after) for layer in layers for vertex in layer)
    for sweep in range(MOST_SWEEPS):
        if not fewest or (sweep + 1) * links > MOST_SWEPT_LINKS:
            break
        for layer, side in _sweep(layers, sweep):
            _sort(layer, side)
            _stack(layer)
        for swaps_ties in (True, True, False):
            for layer in layers:
                _transpose(layer, swaps_ties)
                _stack(layer)
        if (crossings := _crossings(layers)) < fewest:
            best, fewest = [list(layer) for layer in layers], crossings
    layers[:] = best


def _sort(layer: list[Vertex], side: _Side) -> None:
    """Sorts a layer by the mean place of its neighbours on one side. A vertex with none there stays where it is."""
    moving = iter(sorted(filter(side, layer), key=lambda vertex: fmean([link.other.across for link in side(vertex)])))
    layer[:] = [next(moving) if side(vertex) else vertex for vertex in layer]


def _transpose(layer: list[Vertex], swaps_ties: bool) -> None:
    """Swaps neighbours where that saves crossings. One that saves none may open the way for a later one."""
    ends = {each: [sorted(link.other.across for link in side) for side in (each.before, each.after)] for each in layer}

    def crossings(first: Vertex, second: Vertex) -> int:
        sides = zip(ends[first], ends[second], strict=True)
        return sum(len(firsts) - bisect(firsts, end) for firsts, seconds in sides for end in seconds)

    for index in range(len(layer) - 1):
        first, second = layer[index : index + 2]
        now, swapped = crossings(first, second), crossings(second, first)
        if swapped < now or (swaps_ties and swapped == now > 0):
            layer[index : index + 2] = second, first


def _crossings(layers: Sequence[Sequence[Vertex]]) -> int:
    count = 0
    for layer in layers:
        passed: list[float] = []
        for _, head in sorted((each.across + own, other.across) for each in layer for own, other in each.after):
            count += len(passed) - bisect(passed, head)
            insort(passed, head)
    return count


def _packed(layer: Sequence[Vertex]) -> list[float]:
    """Returns the places of a layer's vertices when they stand as close as they may."""
    steps = (one.breadth + (BOX_GAP if one.breadth or other.breadth else LANE_GAP) for one, other in pairwise(layer))
    return [0, *accumulate(steps)]


def _stack(layer: Sequence[Vertex]) -> None:
    for vertex, across in zip(layer, _packed(layer), strict=False):
        vertex.across = across


def _place(layers: Sequence[list[Vertex]], first_entry: float) -> None:
    """Moves the vertices across, in their order, to make the edges straight."""
    for layer in layers:
        _stack(layer)
    for sweep in range(3):
        for layer, side in _sweep(layers, sweep):
            _align(layer, side)
    shift = min(layer[0].across for layer in layers[1:] if layer)
    for layer in layers:
        for vertex in layer:
            vertex.across -= shift
    _align(layers[0], _after, first_entry)


def _align(layer: Sequence[Vertex], side: _Side, least: float = 0) -> None:
    """Puts each vertex as near as it can be to the median of its neighbours on one side, or else on the other.

    Those that are in each other's way move as one block, to the mean of their wishes: an isotonic regression.
    """
    packed = _packed(layer)
    blocks: list[tuple[float, float, int]] = []  # each with its shift from `packed`, its weight and its first vertex
    for first, vertex in enumerate(layer):
        links = side(vertex) or vertex.before or vertex.after
        shift = median_low([other.across - own for own, other in links]) - packed[first] if links else 0
        weight = (_LANE_WEIGHT if vertex.kind is Kind.LANE else 1) if links else _FREE_WEIGHT
        while blocks and blocks[-1][0] >= shift:
            other_shift, other_weight, first = blocks.pop()
            shift = (shift * weight + other_shift * other_weight) / (weight + other_weight)
            weight += other_weight
        blocks.append((shift, weight, first))
    end = len(layer)
    for shift, _, first in reversed(blocks):
        for index in range(first, end):
            layer[index].across = packed[index] + round(max(shift, least))
        end = first


def _gap_after(layer: Sequence[Vertex]) -> float:
    rises = [abs(other.across - vertex.across - own) for vertex in layer for own, other in vertex.after]
    return min(LEAST_GAP + round(max(rises) / 5), MOST_GAP) if rises else BOX_GAP
