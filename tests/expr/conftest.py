from dataclasses import dataclass, field
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from wloadctl.errors import NotFound
from wloadctl.expr import ExprError, JobFacts


@dataclass
class FixedScope:
    """Friday 8 January 2027, 07:30:05 in Shanghai. The calendar `office` is closed on the 11th and the 29th."""

    variables: dict[str, str] = field(default_factory=dict)
    jobs: dict[str, JobFacts] = field(default_factory=dict)
    given: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # outputs, by node and name
    resolutions: list[int] = field(default_factory=list)
    attempt_number: int = 1
    password: str = "hunter2"

    def variable(self, name):
        if name not in self.variables:
            raise ExprError(f"{name} is not set; set it")
        return self.variables[name]

    def now(self, resolution):
        self.resolutions.append(resolution)
        return datetime(2027, 1, 8, 7, 30, 5, tzinfo=ZoneInfo("Asia/Shanghai"))

    def duetime(self):
        return datetime(2027, 1, 8, 7, tzinfo=ZoneInfo("Asia/Shanghai"))

    def previous_duetime(self):
        return datetime(2027, 1, 8, 6, tzinfo=ZoneInfo("Asia/Shanghai"))

    def job(self, name):
        if name not in self.jobs:
            raise NotFound(f"there is no job {name}; name another")
        return self.jobs[name]

    def output(self, node, name):
        return next(reversed(self.outputs(node, name)), None)

    def outputs(self, node, name):
        return self.given.get((node, name), [])

    def is_working_day(self, day, calendar):
        if calendar == "office" and day in (date(2027, 1, 11), date(2027, 1, 29)):
            return False
        return day.weekday() < 5 and calendar != "closed"

    def secret(self, name):
        return self.password

    def attempt(self):
        return self.attempt_number


@pytest.fixture
def scope():
    return FixedScope()
