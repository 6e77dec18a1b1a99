"""What a request may say. An unknown key is an error, so a caller can pass an operation only what is named here."""

from typing import Annotated

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field

from wloadctl.store.tokens import Role

DATE = r"^([0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2})$"

Date = Annotated[str, Field(pattern=DATE, examples=["2027-01-04"])]
File = Annotated[str, Field(pattern=r"^/", max_length=4096, description="An absolute path on the daemon's host.")]
RunName = Annotated[str, Path(description="A run's number, PLAN@DATE, or a plan's name for its latest run.")]
# An operation takes a name that begins with a slash for a file, which only an admin may name.
PlanName = Annotated[str, Path(pattern=r"^[^/]+$")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Reasoned(Body):
    reason: str = Field("", max_length=2000, description="Why, for the audit trail.")


class Rehearsable(Reasoned):
    dry_run: bool = Field(False, description="Say what would run, and change nothing.")


class Trigger(Rehearsable):
    variables: dict[str, str] = {}
    date: Date | None = None


class FileTrigger(Trigger):
    target: File
    encoding: str | None = None
    local: bool = False
    ignore_errors: bool = False


class Backfill(Rehearsable):
    first: Date
    last: Date
    variables: dict[str, str] = {}


class Resume(Rehearsable):
    latest_plan: bool = False
    force: bool = False


class Cancel(Rehearsable):
    force: bool = False


class Release(Cancel):
    node: str | None = None


class OfNode(Rehearsable):
    node: str


class Rerun(OfNode):
    downstream: bool = False


class Kill(OfNode):
    force: bool = False


class Files(Body):
    files: list[File] = Field(min_length=1, max_length=1000)
    encoding: str | None = None


class Load(Files):
    name: str | None = None
    schedule: list[str] | None = None


class Enable(Reasoned):
    node: str | None = None


class Disable(Enable):
    until: Date | None = None


class Value(Reasoned):
    value: str


class Event(Body):
    name: str = Field(min_length=1, max_length=200)
    date: Date | None = None


class Simulation(Body):
    at: str | None = None
    date: Date | None = None
    variables: dict[str, str] = {}
    failing: list[str] = []
    durations: dict[str, str] = {}
    slots: dict[str, str] = {}


class Evaluation(Body):
    expression: str
    variables: dict[str, str] = {}
    at: str | None = None
    timezone: str | None = None


class Pruning(Body):
    days: int | None = Field(None, ge=0, le=100_000)


class ChannelTest(Body):
    channel: str | None = None


class TokenOrder(Body):
    name: str
    role: Role = Field(strict=False)
    days: int | None = Field(None, ge=1, le=36500)
