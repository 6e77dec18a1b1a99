"""Looking ahead on a virtual clock."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypedDict

from wloadctl.contract.fields import NOTHING, About, Date, Downstream, Only, Target, Texts, Time, When
from wloadctl.contract.request import Query, role_for_target
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route
from wloadctl.contract.runs import NodeJson, RunJson
from wloadctl.contract.states import FireResult


class DeadlineJson(TypedDict):
    node: str
    deadline: Time
    expected: Time | None
    at_risk: bool


class PredictedRunJson(RunJson):
    never_ends: list[str]
    deadlines: list[DeadlineJson]
    guesses: Annotated[list[str], About("Each guess at an output on which the result rests.")]


class SimulatedJson(PredictedRunJson):
    nodes: list[NodeJson]
    critical_path: list[str]
    guessed: list[str]


class ForecastRunJson(PredictedRunJson):
    guessed: bool


class NotRunJson(TypedDict):
    plan: str
    result: FireResult
    count: int


ForecastJson = TypedDict(
    "ForecastJson",
    {
        "from": Time,
        "to": Time,
        "cut_short_at": Time | None,
        "runs": list[ForecastRunJson],
        "not_run": list[NotRunJson],
    },
)


class Simulate(Query[SimulatedJson], name="simulate", role=Role.VIEWER, by_plan=True):
    """Rehearse one run alone on a virtual clock. It starts no process and stores nothing."""

    target: Target
    at: str | None = None
    date: When | None = None
    variables: Mapping[str, str] = NOTHING
    failing: Sequence[str] = ()
    durations: Mapping[str, str] = NOTHING
    slots: Mapping[str, str] = NOTHING
    outputs: Annotated[Sequence[str], About("Outputs that nodes give, each as NODE.NAME=VALUE.")] = ()
    only: Only = ()
    downstream: Downstream = False
    encoding: str | None = None
    texts: Texts = NOTHING

    routes = (
        Route(
            "POST",
            "/plans/{name}/simulate",
            "simulate",
            ("at", "date", "variables", "failing", "durations", "slots", "outputs", "only", "downstream"),
            "Simulation",
            aliases={"name": "target"},
        ),
    )

    def role_needed(self) -> Role:
        return role_for_target(self, self.target)


class Forecast(Query[ForecastJson], name="forecast", role=Role.VIEWER, by_plan=True):
    """Say what will run, when it should end, and which deadlines are at risk. By default for the next 24 hours."""

    first: Date | None = None
    last: Date | None = None

    routes = (Route("GET", "/forecast", "forecast", ("first", "last")),)
