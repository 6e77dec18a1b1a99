"""Reading, searching and downloading logs."""

import re
from base64 import b64decode
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request
from starlette.responses import Response, StreamingResponse

from wloadctl.api.callers import Viewer
from wloadctl.contract.lines import ReadLines
from wloadctl.contract.nodes import OutputJson, ReadLog
from wloadctl.contract.past import Grep
from wloadctl.contract.runs import ReadSummary
from wloadctl.web.filters import Number, PlanName, Text, filtered
from wloadctl.web.rendering import page

router = APIRouter()

LINES = 500
LINES_ABOVE = 20  # one that is linked to


@dataclass
class _Reading:
    """Which part of a log is read: the lines from `start`, those around `line`, or else its end.

    With `find` it is the lines that have that text, from either of those on.
    """

    attempt: Number = None
    start: Number = None
    line: Number = None
    find: str = ""

    size = LINES

    @property
    def first(self) -> int | None:
        return self.start or (max(self.line - LINES_ABOVE * (not self.find), 1) if self.line else None)

    def request(self, run: str, job: str) -> ReadLines:
        return ReadLines(run=run, job=job, attempt=self.attempt, start=self.first, find=self.find, limit=LINES)


Reading = Annotated[_Reading, Depends()]


@router.get("/runs/{run}/lines")
async def log_alone(request: Request, caller: Viewer, reading: Reading, run: str, name: str) -> Response:
    return await page(request, "lines.html", log=await caller.call(reading.request(run, name)), reading=reading)


@router.get("/logs")
async def search_logs(
    request: Request, caller: Viewer, plan: PlanName, text: str = "", resume: Text = None
) -> Response:
    found, problem = await filtered(caller.call(Grep(text=text, plan=plan, resume=resume))) if text else (None, None)
    return await page(request, "grep.html", found=found, problem=problem)


@router.get("/runs/{run}/log")
async def download(caller: Viewer, run: str, job: str, attempt: Number = None) -> Response:
    first = await caller.call(ReadLog(run=run, job=job, attempt=attempt, offset=0, raw=True))
    summary = await caller.call(ReadSummary(run=str(first["run"])))

    async def pieces(piece: OutputJson) -> AsyncIterator[bytes]:
        yield b64decode(piece["output"])
        while piece["more"]:
            following = ReadLog(
                run=str(piece["run"]), job=job, attempt=piece["attempt"], offset=piece["next_offset"], raw=True
            )
            piece = await caller.call(following)
            yield b64decode(piece["output"])

    parts = summary["plan"], summary["rundate"], f"run{first['run']}", job, f"attempt{first['attempt'] or 0}"
    name = re.sub(r"[^\w.-]+", "_", "-".join(parts))
    disposition = f"attachment; filename*=UTF-8''{quote(name)}.log"
    return StreamingResponse(
        pieces(first), media_type="application/octet-stream", headers={"content-disposition": disposition}
    )
