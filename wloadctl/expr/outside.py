"""What an expression sees outside any run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime

from wloadctl.expr.scope import JobFacts
from wloadctl.expr.values import ExprError


@dataclass(frozen=True)
class OutsideScope:
    variables: Mapping[str, str]
    moment: datetime
    working_days: Callable[[date, str | None], bool]

    def variable(self, name: str) -> str:
        if name not in self.variables:
            raise ExprError(f"the variable {name} is not set; pass --var {name}=VALUE")
        return self.variables[name]

    def now(self, resolution: int) -> datetime:
        return self.moment

    def duetime(self) -> datetime:
        return self.moment

    def previous_duetime(self) -> datetime:
        raise ExprError("only a run has a previous due time; try `wloadctl simulate`")

    def job(self, name: str) -> JobFacts:
        return JobFacts("pending", None, None, "")

    def output(self, node: str, name: str) -> None:
        return None

    def outputs(self, node: str, name: str) -> list[str]:
        raise ExprError("only a run has outputs; try `wloadctl simulate --output`")

    def is_working_day(self, day: date, calendar: str | None) -> bool:
        return self.working_days(day, calendar)

    def secret(self, name: str) -> str:
        raise ExprError("a secret is never shown; use secret() in a job's command or env")

    def attempt(self) -> int:
        return 1
