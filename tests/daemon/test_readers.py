"""The event loop stands still for a query, but only for a moment, and not twice in a row."""

import asyncio
import threading

from wloadctl.operations import readers


def test_a_quick_query_is_answered_before_the_loop_does_anything_else(monkeypatch):
    monkeypatch.setattr(readers, "LONGEST_PAUSE", 60)

    async def ask():
        done = []
        asyncio.get_running_loop().call_soon(done.append, "a turn")
        await readers.Readers().answer(lambda: done.append("the query"))
        return list(done)

    assert asyncio.run(ask()) == ["the query"]


def test_the_loop_goes_on_beside_a_slow_query_and_then_waits_for_no_other(monkeypatch):
    monkeypatch.setattr(readers, "REST", 1000)

    async def sees_a_turn(pool):
        turned = threading.Event()
        asyncio.get_running_loop().call_soon(turned.set)
        return await pool.answer(lambda: turned.wait(20))

    async def ask():
        first = await sees_a_turn(pool := readers.Readers())
        monkeypatch.setattr(readers, "LONGEST_PAUSE", 60)
        return first, await sees_a_turn(pool)

    assert asyncio.run(ask()) == (True, True)
