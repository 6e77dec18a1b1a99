"""What all tables of the configuration have in common."""

import re
from collections.abc import Callable
from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from wloadctl.errors import Refusal
from wloadctl.plan import values
from wloadctl.wording import quoted


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def checked_by(check: Callable[[Any], object]) -> AfterValidator:
    """Lets one of our own parsers judge a value, which stays as it is."""

    def validate(value: Any) -> Any:
        try:
            check(value)
        except Refusal as problem:
            raise ValueError(problem) from None
        return value

    return AfterValidator(validate)


def matching(pattern: str, advice: str) -> AfterValidator:
    """The message leaves the value out, since a URL may hold a password."""

    def check(text: str) -> None:
        if not re.match(pattern, text):
            raise Refusal(advice)

    return checked_by(check)


def duration_between(least: float, most: float, in_words: str) -> AfterValidator:
    def check(text: str) -> None:
        if not least <= values.duration(text) <= most:
            raise Refusal(f"give a time from {in_words}")

    return checked_by(check)


def _as_text(value: object) -> object:
    """TOML has numbers and booleans where a plan has only text."""
    if isinstance(value, bool):
        return "Y" if value else "N"
    return str(value) if isinstance(value, int) else value


def _as_list_text(value: object) -> object:
    if isinstance(value, list) and all(isinstance(each, str | int) for each in value):
        return ",".join(str(_as_text(each)) for each in value)
    return value


def _as_date(value: object) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{quoted(str(value))} is not a date; write it as 2027-12-24") from None


Text = Annotated[str, BeforeValidator(_as_text), matching(r"[^\x00]*\Z", "it holds a NUL character; remove it")]
Listed = Annotated[Text, BeforeValidator(_as_list_text)]  # a list is written with commas, as in a plan
Date = Annotated[date, BeforeValidator(_as_date)]
Count = Annotated[int, Field(ge=1, le=values.MAX_NUMBER, strict=True)]
Name = Annotated[str, checked_by(values.name)]
Patterns = Annotated[tuple[Name, ...], Field(min_length=1)]  # of plans' names, as fin_*
