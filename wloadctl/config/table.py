"""What all tables of the configuration have in common."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from wloadctl.errors import Refusal
from wloadctl.plan import values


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


def _as_text(value: object) -> object:
    """TOML has numbers, booleans and lists where a plan has only text."""
    if isinstance(value, bool):
        return "Y" if value else "N"
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n".join(value)
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text), Field(pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(ge=1, le=values.MAX_NUMBER, strict=True)]
Name = Annotated[str, checked_by(values.name)]
