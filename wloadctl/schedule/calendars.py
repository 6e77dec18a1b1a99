"""Which days are working days: by a country, a market, or the site's own lists on top of one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from wloadctl.errors import suggest
from wloadctl.schedule import published
from wloadctl.schedule.errors import ScheduleError
from wloadctl.wording import quoted

_SATURDAY = 5


@dataclass(frozen=True, slots=True)
class SiteCalendar:
    base: str | None  # a code or another site calendar; None is Monday to Friday
    holidays: frozenset[date]
    workdays: frozenset[date]


class Calendars:
    """Safe to use from several threads. A name that `check` refuses is refused by every method."""

    def __init__(self, site: Mapping[str, SiteCalendar]) -> None:
        self._site = dict(site)

    def check(self, name: str) -> None:
        self._resolve(name)

    def is_working_day(self, day: date, name: str | None) -> bool:
        layers, code = self._resolve(name)
        for layer in layers:
            if day in layer.workdays or day in layer.holidays:
                return day in layer.workdays
        return day.weekday() < _SATURDAY if code is None else published.is_working_day(day, code)

    def has_run_out(self, name: str | None, day: date) -> bool:
        """True if the answers for that day's year are a guess, because nobody has entered its days off."""
        layers, code = self._resolve(name)
        for layer in layers:
            if any(listed.year == day.year for listed in layer.workdays):
                return False  # the site has entered the make-up days that its base may lack
            years = {listed.year for listed in layer.holidays | layer.workdays}
            if years and max(years) < day.year:
                return True
        return code is not None and not published.is_announced(code, day.year)

    def _resolve(self, name: str | None) -> tuple[list[SiteCalendar], str | None]:
        """The site's calendars that apply, strongest first, and the published one beneath them."""
        layers: dict[str, SiteCalendar] = {}
        # A name met twice means the published calendar, so that [calendar.CN] can have base = "CN".
        while name is not None and name in self._site and name not in layers:
            layers[name] = self._site[name]
            name = layers[name].base
        if name is not None and not published.is_published(name):
            raise ScheduleError(self._complaint(name, list(layers)))
        return list(layers.values()), name

    def _complaint(self, name: str, users: list[str]) -> str:
        if name in users:
            return f"the calendar {quoted(name)} is based on itself; change a base in wloadctl.toml"
        role = f", the base of {quoted(users[-1])}" if users else ""
        guess = suggest(name, self._site) or suggest(name.upper(), published.codes_like(name))
        key = name if name.isascii() and name.replace("-", "_").isidentifier() else json.dumps(name, ensure_ascii=False)
        return (
            f"there is no calendar {quoted(name)}{role}{f'{guess} Otherwise' if guess else ';'} "
            "use the code of a country (CN, DE-BY) or a market (XNYS), or add to wloadctl.toml:\n"
            f"[calendar.{key}]\n"
            "holidays = []  # days off, like 2027-12-24\n"
            "workdays = []  # weekend days that are worked"
        )
