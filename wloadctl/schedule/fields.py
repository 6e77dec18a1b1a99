"""The fields that cron and the dotted patterns share, with their ranges and names."""

from dataclasses import dataclass

from wloadctl.errors import suggest
from wloadctl.schedule.errors import ScheduleError
from wloadctl.wording import quoted


@dataclass(frozen=True, slots=True)
class Field:
    label: str
    low: int
    high: int
    names: tuple[str, ...] = ()  # from `low` up

    def value(self, word: str) -> int:
        """A number, a name, or a name's first three letters."""
        if is_number(word) and self.low <= int(word) <= self.high:
            return int(word)
        for number, name in enumerate(self.names, self.low):
            if word.lower() in (name.lower(), name[:3].lower()):
                return number
        usual = f"; use a name such as {self.names[1]}" if self.names else f"; use {self.low} to {self.high}"
        raise ScheduleError(f"{quoted(word)} is no {self.label}{suggest(word.title(), self.names) or usual}")


def is_number(word: str) -> bool:
    return word.isascii() and word.isdigit()


SECOND = Field("second", 0, 59)
MINUTE = Field("minute", 0, 59)
HOUR = Field("hour", 0, 23)
DAY = Field("day of the month", 1, 31)
MONTH = Field(
    "month",
    1,
    12,
    (
        *("January", "February", "March", "April", "May", "June"),
        *("July", "August", "September", "October", "November", "December"),
    ),
)
WEEKDAY = Field("weekday", 0, 7, ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"))
