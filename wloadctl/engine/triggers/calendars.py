"""Tells of a calendar that has run out, a month before a loaded plan would need it."""

from contextlib import suppress
from datetime import datetime, timedelta

from wloadctl.contract.states import Alert
from wloadctl.engine import alerts
from wloadctl.engine.records import LoadedPlan
from wloadctl.engine.site import Site
from wloadctl.engine.world import World
from wloadctl.errors import Refusal

NOTICE = timedelta(31)


def year_lacking(site: Site, calendar: str, now: float) -> int | None:
    """The year, be it this or one that begins within a month, for which nobody has entered the days off."""
    today = datetime.fromtimestamp(now, site.zone).date()
    with suppress(Refusal):  # the site has no such calendar, which each run says
        return next((day.year for day in (today, today + NOTICE) if site.calendars.has_run_out(calendar, day)), None)
    return None


def calendar_advice(calendar: str, year: int) -> str:
    return f"calendar {calendar} has no days off for {year}; add them, or upgrade the holidays package"


def review(world: World, entry: LoadedPlan) -> None:
    """Notes which calendars the plan has, and raises one alert for each year that one of them lacks."""
    told = entry.calendars or {}
    lacking = {name: year_lacking(world.site, name, world.now) for name in world.plan(entry.name).all_calendars}
    for name, year in lacking.items():
        if year and year != told.get(name):
            alerts.about_plan(world, Alert.DAEMON, entry.name, calendar_advice(name, year))
    if lacking != told:
        world.edit_plan(entry).calendars = lacking or None
