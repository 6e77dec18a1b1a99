"""Trying out plans, expressions and schedules. Nothing is run or stored."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypedDict, final

from wloadctl.contract.fields import LARGEST, NOTHING, About, File, Moment, Target, Texts, Time
from wloadctl.contract.request import Query, role_for_target
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route

Files = Annotated[Sequence[File], About(least=1, most=100_000)]

SettingJson = TypedDict("SettingJson", {"value": str, "from": str | None})


@final
class CheckedJson(TypedDict):
    file: str
    plan: str
    nodes: int
    jobs: int
    notes: list[str]


@final
class BadFileJson(TypedDict):
    file: str
    problem: str


class DefinitionJson(TypedDict):
    name: str
    type: str
    parent: str | None
    file: str
    line: int
    attributes: dict[str, SettingJson]


class TreeJson(TypedDict):
    plan: str
    file: str
    version: int | None
    nodes: list[DefinitionJson]
    source: Annotated[dict[str, str], About("The text of each file, if it was asked for.")] | None


class EvaluatedJson(TypedDict):
    value: bool | int | float | str
    text: str


class Check(Query[list[CheckedJson | BadFileJson]], name="check", role=Role.ADMIN, by_plan=True):
    """Validate plan files, or the plans in folders."""

    files: Files
    encoding: str | None = None
    texts: Texts = NOTHING
    keep_going: Annotated[bool, About("Report a bad file in its place in the list, and do not refuse.")] = False

    needs = "nothing"
    routes = (Route("POST", "/check", "check", ("files", "encoding", "texts", "keep_going"), "Files"),)


class Show(Query[TreeJson], name="show", role=Role.VIEWER, by_plan=True):
    """Get a plan's tree, with each attribute's value and the node it came from."""

    target: Target
    encoding: str | None = None
    texts: Texts = NOTHING
    version: Annotated[int, About("Of a loaded plan. By default the present one.", least=1, most=LARGEST)] | None = None
    source: Annotated[bool, About("Give the text of its files too.")] = False

    needs = "nothing"
    routes = (Route("GET", "/plans/{name}", "show", ("version", "source"), aliases={"name": "target"}),)

    def role_needed(self) -> Role:
        return role_for_target(self, self.target)


class Evaluate(Query[EvaluatedJson], name="evaluate", role=Role.VIEWER, by_plan=True):
    """Get the value of an expression."""

    expression: str
    variables: Mapping[str, str] = NOTHING
    at: Moment | None = None
    timezone: str | None = None

    needs = "nothing"
    routes = (Route("POST", "/eval", "evaluate", ("expression", "variables", "at", "timezone"), "Evaluation"),)


class DueTimes(Query[list[Time]], name="due_times", role=Role.VIEWER, by_plan=True):
    """List the due times of a schedule, as if it had been loaded at `start` and its runs took no time."""

    schedule: str
    start: Moment | None = None
    timezone: str | None = None
    count: Annotated[int, About(least=1, most=100_000)] = 5

    needs = "nothing"
    routes = (Route("GET", "/next", "due_times", ("schedule", "start", "timezone", "count")),)
