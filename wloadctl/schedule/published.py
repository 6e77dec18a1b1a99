"""The calendars of countries and markets, from the holidays package.

Its objects fill themselves in as they are read, so threads cannot share them. Each is asked about one year and then
dropped, and the answers are kept at a byte a day.
"""

import threading
from dataclasses import dataclass
from datetime import date
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holidays import HolidayBase

# China moves days off by decree each autumn. Past the last decree the package gives a plausible year, with no warning.
_FOLLOW_CHINA = frozenset({"CN", "CHN", "XSHG", "SSE", "XSHE", "SZSE"})
_FIRST_DECREE = 2001

_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class _Year:
    working: bytes  # by day of the year, from 0
    is_covered: bool
    has_make_up_days: bool


def codes_like(name: str) -> list[str]:
    """The codes that a name might be or be meant for: a country's subdivisions only if it has a dash."""
    country, dash, _ = name.upper().partition("-")
    if dash and country in _codes():
        return [f"{country}-{subdivision}" for subdivision in _subdivisions(country)] or [country]
    return sorted(_codes())


def is_published(name: str) -> bool:
    country, dash, subdivision = name.partition("-")
    return country in _codes() and (not dash or subdivision in _subdivisions(country))


def is_working_day(day: date, code: str) -> bool:
    return bool(_year(code, day.year).working[day.timetuple().tm_yday - 1])


def is_announced(code: str, year: int) -> bool:
    if code.partition("-")[0] in _FOLLOW_CHINA and year >= _FIRST_DECREE and not _year("CN", year).has_make_up_days:
        return False
    return _year(code, year).is_covered


@cache
def _codes() -> frozenset[str]:
    # holidays.list_supported_countries() would import every country's module.
    from holidays.registry import EntityLoader

    return frozenset({*EntityLoader.get_country_codes(), *EntityLoader.get_financial_codes()})


@cache
def _subdivisions(country: str) -> tuple[str, ...]:
    with _lock:
        return tuple(_open(country, range(0)).subdivisions)


@lru_cache(256)
def _year(code: str, year: int) -> _Year:
    days = [date.fromordinal(n) for n in range(date(year, 1, 1).toordinal(), date(year, 12, 31).toordinal() + 1)]
    with _lock:
        # The days moved for one New Year can lie in the year before.
        calendar = _open(code, range(year - 1, year + 2))
        return _Year(
            working=bytes(map(calendar.is_working_day, days)),
            is_covered=calendar.start_year <= year <= calendar.end_year,
            has_make_up_days=any(day.year == year for day in calendar.weekend_workdays),
        )


def _open(code: str, years: range) -> "HolidayBase":
    import holidays

    country, _, subdivision = code.partition("-")
    calendar: HolidayBase = getattr(holidays, country)(subdiv=subdivision or None, years=years)
    return calendar
