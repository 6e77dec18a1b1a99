"""The pages that go by run date: the whole estate, one plan's date, and backfills."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from wloadctl.api.callers import Viewer
from wloadctl.contract import dates
from wloadctl.contract.backfills import ListBackfills, ReadBackfill, WhyBackfill
from wloadctl.contract.dates import ReadDate, ReadEstate
from wloadctl.contract.grid import ReadTimetable
from wloadctl.web import available_actions, charts
from wloadctl.web.filters import PAGE, Number, Offset, Part, PlanName, Text, filtered
from wloadctl.web.rendering import page
from wloadctl.web.sharing import SharedRoute

router = APIRouter(route_class=SharedRoute)

USUAL_DAYS = 14
PIECES = 100  # of one date, on a page


@router.get("/dates")
async def estate(
    request: Request,
    caller: Viewer,
    last: Text = None,
    days: Number = None,
    date: Text = None,
    text: Part = "",
    show: str = "",
    offset: Offset = 0,
) -> Response:
    days = USUAL_DAYS if days is None else days
    query = ReadEstate(last=last, days=days, chosen=date, text=text, only_open=bool(show), offset=offset, limit=PAGE)
    found, problem = await filtered(caller.call(query))
    values = {"available": available_actions, "charts": charts, "dates": dates, "offset": offset, "size": PAGE}
    return await page(request, "estate.html", estate=found, problem=problem, **values)


@router.get("/plans/{name}/dates/{date}")
async def one_date(request: Request, caller: Viewer, name: str, date: str, offset: Offset = 0) -> Response:
    found = await caller.call(ReadDate(plan=name, date=date))
    timetable, _ = await filtered(caller.call(ReadTimetable(plan=name)))  # a plan that is set aside has none
    values = {"available": available_actions, "zone": timetable and timetable["zone"], "offset": offset, "size": PIECES}
    return await page(request, "date.html", plan=name, found=found, **values)


@router.get("/backfills")
async def backfills(request: Request, caller: Viewer, plan: PlanName, before: Number = None) -> Response:
    found, problem = await filtered(caller.call(ListBackfills(plan=plan, limit=PAGE + 1, before=before)))
    return await page(request, "backfills.html", backfills=found or [], problem=problem, charts=charts, size=PAGE)


@router.get("/backfills/{number}")
async def backfill(request: Request, caller: Viewer, number: int) -> Response:
    found, why = await caller.call(ReadBackfill(backfill=number)), await caller.call(WhyBackfill(backfill=number))
    return await page(
        request, "backfill.html", backfill=found, causes=why["causes"], available=available_actions, charts=charts
    )
