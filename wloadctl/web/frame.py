"""What every page needs beside its own text: the style, the script, and a way to know when to look again."""

import time
from pathlib import Path

from fastapi import APIRouter, HTTPException
from starlette.responses import FileResponse, PlainTextResponse

from wloadctl.daemon.driver import Driver
from wloadctl.engine import Changes

STATIC = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
STALE = 5  # seconds. Durations grow with no turn at all, and a standby hears of none.


def create_router(driver: Driver) -> APIRouter:
    router = APIRouter()
    turns = 0

    def count(changes: Changes) -> None:
        nonlocal turns
        turns += 1

    driver.observers.append(count)

    @router.get("/pulse")
    async def pulse() -> PlainTextResponse:
        """Gives a text that changes when a page might have. Pages poll, as streams would use up their connections."""
        return PlainTextResponse(f"{turns} {int(time.time() / STALE)}")

    @router.get("/static/{name}")
    async def static(name: str) -> FileResponse:
        if name not in STATIC:
            raise HTTPException(404)
        return FileResponse(STATIC[name])

    return router
