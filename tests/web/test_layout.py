"""Laying pictures out, with no browser."""

import asyncio
import random
import re
from itertools import combinations, pairwise

import pytest

from wloadctl.web.layout import Size, lay_out

GROUP, JOB = (120, 16), (156, 40)


def laid_out(sizes, arrows):
    return asyncio.run(lay_out(sizes, arrows))


def points_of(path):
    """Points that lie close together on an SVG path, as complex numbers."""
    points = []
    for command, text in re.findall(r"([MLC])([^MLC]+)", path):
        *controls, end = (complex(*map(float, each.split(","))) for each in text.split())
        start = end if command == "M" else points[-1]
        first, second = controls or (start, end)
        for t in (step / 40 for step in range(41)):
            points.append((1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * first + t * second) + t**3 * end)
    return points


def holds(place, point, margin=0.0):
    x, y = point.real - place.x, point.imag - place.y
    return -margin <= x <= place.width + margin and -margin <= y <= place.height + margin


def corners(place):
    return complex(place.x, place.y), complex(place.x + place.width, place.y + place.height)


def overlap(one, other):
    return max(one.x, other.x) < min(one.x + one.width, other.x + other.width) and max(one.y, other.y) < min(
        one.y + one.height, other.y + other.height
    )


def around(sizes, box):
    parent = sizes[box].parent
    return [] if parent is None else [parent, *around(sizes, parent)]


@pytest.mark.parametrize("seed", range(40))
def test_boxes_lie_apart_in_their_groups_and_any_arrow_joins_its_ends_through_no_box_or_heading(seed):
    """The arrows are random, so they cross borders and make cycles. About half of the pictures run downwards."""
    chance = random.Random(seed)
    parents = [None, *(chance.choice([0, chance.randrange(box)]) for box in range(1, chance.randint(2, 20)))]
    sizes = [Size(parent, chance.randint(60, 300), 16 if box in parents else 40) for box, parent in enumerate(parents)]
    arrows = [tuple(chance.choices(range(1, len(sizes)), k=2)) for _ in sizes]
    found = laid_out(sizes, arrows)
    places = found.places
    solids = [place._replace(width=size.width, height=size.height) for place, size in zip(places, sizes, strict=True)]
    page = places[0]._replace(x=0, y=0, width=found.width, height=found.height)

    assert not any(overlap(*pair) for pair in combinations(solids, 2))
    for box, parent in enumerate(parents):
        assert all(holds(page if parent is None else places[parent], corner) for corner in corners(places[box]))
        assert not any(overlap(places[box], places[other]) for other in range(box) if parents[other] == parent)
    for (tail, head), path in zip(arrows, found.paths, strict=True):
        points = points_of(path)
        for box, point in ((tail, points[0]), (head, points[-1])):
            assert holds(places[box], point, 0.1) and not holds(places[box], point, -0.1)
        crossed = {*around(sizes, tail), *around(sizes, head)}
        obstacles = [solids[box] if box in crossed else place for box, place in enumerate(places)]
        assert not any(holds(place, point, -0.1) for place in obstacles for point in points)
        assert all(holds(page, point) for point in points)


def test_chains_that_are_listed_in_any_order_are_drawn_straight_and_do_not_cross():
    chains = [[0, 5, 10], [1, 7, 9], [2, 4, 11], [3, 6, 8]]
    found = laid_out([Size(None, *JOB)] * 12, [arrow for chain in chains for arrow in pairwise(chain)])
    assert [len({found.places[box].y for box in chain}) for chain in chains] == [1] * 4
    assert not any("C" in path for path in found.paths)


def test_a_long_chain_runs_downwards_to_fit_the_page():
    found = laid_out([Size(None, *JOB)] * 20, list(pairwise(range(20))))
    assert found.scale == 1 and all(one.y < other.y for one, other in pairwise(found.places))


def test_what_comes_before_a_fan_out_stays_put_as_that_grows_and_what_follows_stays_in_line():
    def with_copies(count):
        sizes = [Size(None, *GROUP), Size(0, *JOB), Size(0, *GROUP), Size(0, *JOB), *[Size(2, *JOB)] * count]
        _, before, fan_out, after, first_copy, *_ = laid_out(sizes, [(1, 2), (2, 3)]).places
        return before, fan_out.x, fan_out.y, first_copy, after.y

    assert len({with_copies(count) for count in (1, 2, 6, 7, 40)}) == 1
