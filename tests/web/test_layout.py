"""Laying pictures out, with no browser."""

import asyncio

from wloadctl.web import layout
from wloadctl.web.layout import Size, lay_out


def test_boxes_lie_in_their_groups_and_cycles_are_drawn_too():
    sizes = [Size(None, 300, 16), Size(0, 100, 16), Size(1, 80, 40), Size(1, 80, 40), Size(0, 80, 40)]
    found = asyncio.run(lay_out(sizes, [(1, 4), (4, 3), (4, 4)]))
    assert len(found.paths) == 3
    for size, inner in list(zip(sizes, found.places, strict=True))[1:]:
        outer = found.places[size.parent]
        assert outer.x <= inner.x <= inner.x + inner.width <= outer.x + outer.width
        assert outer.y + 16 <= inner.y <= inner.y + inner.height <= outer.y + outer.height


def test_a_layout_that_takes_too_long_is_given_up_and_logged(monkeypatch, caplog):
    monkeypatch.setattr(layout, "TIME_LIMIT", 0)
    assert asyncio.run(lay_out([Size(None, 123, 45)], [])) is None
    assert "no layout for a picture of 1 boxes" in caplog.text
