"""The event loop stands still for a query, but only for a moment, and not twice in a row."""

import asyncio
import threading

from wloadctl.operations import readers


async def sees_a_turn(pool, seconds):
    """Whether the loop does anything while a query runs for up to that long."""
    turned = threading.Event()
    asyncio.get_running_loop().call_soon(turned.set)
    return await pool.answer(lambda: turned.wait(seconds))


def test_a_quick_query_is_answered_before_the_loop_does_anything_else(monkeypatch):
    monkeypatch.setattr(readers, "LONGEST_PAUSE", 60)
    assert not asyncio.run(sees_a_turn(readers.Readers(), 0.1))


def test_the_loop_goes_on_beside_a_slow_query_and_then_waits_for_no_other(monkeypatch):
    monkeypatch.setattr(readers, "REST", 1000)
    assert asyncio.run(sees_a_turn(pool := readers.Readers(), 20))
    monkeypatch.setattr(readers, "LONGEST_PAUSE", 60)
    assert asyncio.run(sees_a_turn(pool, 20))
