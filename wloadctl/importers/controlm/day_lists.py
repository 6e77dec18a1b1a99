"""Turns the values of DAYS and WEEKDAYS into tests of a date, which is given as an expression."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from wloadctl.importers.controlm.logic import ALWAYS, NEVER, Test, all_of, among, any_of, opposite
from wloadctl.importers.text import Untranslatable

RUNDATE = "$(rundate)"
LONGEST_MOVE = 10  # days off in a row that a date is moved across
_VALUE = re.compile(r"(?P<sign>[-+<>]?)(?P<kind>[DL]?)(?P<number>[0-9]{1,2})(?:W(?P<week>[1-5]))?")


def add_days(date: str, count: int | str) -> str:
    return f"addday({date}, 'yyyymmdd', {count})" if count else date


def add_working_days(date: str, count: int | str, calendar: str) -> str:
    return f"addworkday({date}, 'yyyymmdd', {count}, '{calendar}')" if count else date


def is_working_day(date: str, calendar: str) -> Test:
    return f"isworkday({date}, '{calendar}')" if calendar else ALWAYS


def moved(rule: Callable[[str], Test], date: str, step: int, calendar: str) -> Test:
    """Tests for the rule's days, with each day off moved to the next working day, or with a step of -1 the last."""
    test: Test = NEVER
    for distance in range(LONGEST_MOVE, 0, -1):
        origin = add_days(date, -step * distance)
        test = all_of(opposite(is_working_day(origin, calendar)), any_of(rule(origin), test))
    return all_of(is_working_day(date, calendar), any_of(rule(date), test))


@dataclass(frozen=True)
class DayList:
    """DAYS with its DAYSCAL, or WEEKDAYS with its WEEKSCAL."""

    attribute: str
    values: tuple[str, ...]
    calendar: str

    def __bool__(self) -> bool:
        return bool(self.values or self.calendar)

    @property
    def _is_weekly(self) -> bool:
        return self.attribute == "WEEKDAYS"

    def includes(self, date: str) -> Test:
        """Tests for the days that are asked for. A list that only rules days out asks for all the others."""
        wanted = [value for value in self.values if not value.startswith("-")]
        return self._any(wanted or ["ALL"], date)

    def excludes(self, date: str) -> Test:
        unwanted = [value[1:] for value in self.values if value.startswith("-")]
        return self._any([f"+{value}" if value.isdigit() else value for value in unwanted], date)

    def guesses(self) -> list[str]:
        found = []
        for value in self.values:
            if "W" in value:
                found.append(f"DnWm in {value} is taken for the mth such weekday of the month")
            elif self._is_weekly and value.lstrip("-").startswith(("D", "L")):
                found.append(f"the week of {value} is taken to start on Monday")
            elif value.startswith(("<", ">")):
                found.append(f"{value} is taken to move by at most {LONGEST_MOVE} days, also into another month")
        return found

    def _any(self, values: list[str], date: str) -> Test:
        numbers: dict[str, list[int]] = {"": [], "+": [], ">": [], "<": []}
        tests = []
        for value in values:
            if value == "ALL":
                tests.append(is_working_day(date, self.calendar))
                continue
            found = _VALUE.fullmatch(value)
            if found and not (found["kind"] or found["week"]) and found["sign"] in numbers:
                numbers[found["sign"] if self.calendar else "+"].append(self._day(value, int(found["number"])))
            elif found and found["kind"] and not found["sign"]:
                tests.append(self._counted(found, date))
            else:
                raise self._refusal(value)
        tests += [all_of(self._is_on(numbers[""], date), is_working_day(date, self.calendar))]
        tests += [self._is_on(numbers["+"], date)]
        for sign, step in ((">", 1), ("<", -1)):
            tests += [moved(partial(self._is_on, numbers[sign]), date, step, self.calendar)] if numbers[sign] else []
        return any_of(*tests)

    def _refusal(self, value: str) -> Untranslatable:
        return Untranslatable(f"the value {value} of {self.attribute} has no counterpart")

    def _day(self, value: str, number: int) -> int:
        if number not in (range(8) if self._is_weekly else range(1, 32)):
            raise self._refusal(value)
        return number % 7 if self._is_weekly else number

    def _is_on(self, days: list[int], date: str) -> Test:
        if len(set(days)) == (7 if self._is_weekly else 31):
            return ALWAYS
        return among(f"{'dayofweek' if self._is_weekly else 'day'}({date})", sorted(days))

    def _counted(self, value: re.Match[str], date: str) -> Test:
        """Tests for Dn, Ln or DnWm."""
        number, is_from_end, calendar = int(value["number"]), value["kind"] == "L", self.calendar
        if value["week"] and self._is_weekly and not is_from_end:
            last = 7 * int(value["week"])
            weekday = self._is_on([self._day(value[0], number)], date)
            return all_of(
                weekday, f"day({date}) > {last - 7}", f"day({date}) <= {last}", is_working_day(date, calendar)
            )
        if value["week"] or not number or not (calendar or (is_from_end and not self._is_weekly)):
            raise self._refusal(value[0])
        if self._is_weekly:
            sunday = add_days(date, f"(7 - dayofweek({date})) % 7")
            edge, step, inside, outside = (
                (sunday, 1, "<=", ">") if is_from_end else (add_days(sunday, -6), -1, ">=", "<")
            )
            return all_of(
                is_working_day(date, calendar),
                f"{add_working_days(date, step * (number - 1), calendar)} {inside} {edge}",
                f"{add_working_days(date, step * number, calendar)} {outside} {edge}",
            )
        if not is_from_end:
            return f"workdayofmonth({date}, '{calendar}') == {number}"
        end = add_working_days(date, number - 1, calendar) if calendar else add_days(date, number - 1)
        is_end = f"islastworkday({end}, '{calendar}')" if calendar else f"ismonthend({end})"
        if number == 1:
            return is_end
        return all_of(is_working_day(date, calendar), is_end, f"month({end}) == month({date})")
