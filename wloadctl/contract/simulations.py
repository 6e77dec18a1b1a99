"""Looking ahead on a virtual clock."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypedDict

from wloadctl.contract.fields import NOTHING, About, Date, Downstream, File, Moment, Only, Target, Texts, Time, When
from wloadctl.contract.request import Query, Result, role_for_target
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
    assumed: Annotated[list[str], About("Those, and each thing that it waits for and that is only assumed to come.")]
    causes: Annotated[list[str], About("Why it fails, down to the root.")]


class SimulatedRunJson(PredictedRunJson):
    nodes: list[NodeJson]
    critical_path: list[str]
    guessed: list[str]


class SimulatedJson(SimulatedRunJson):
    notes: Annotated[list[str], About("What was given and has made no difference, and the like.")]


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


def _pairs(help: str) -> About:
    return About(help, most=100_000, means="pairs")


_OUTPUTS = "Outputs that nodes give, each as NODE.NAME=VALUE, or as NODE.NAME for a list that is empty."
_Number = Annotated[str, About(means="number")]
_ExitCodes = Annotated[Sequence[Annotated[int, About(least=0, most=255)]], About(least=1, most=100_000)]


class Scripted(Query[Result]):
    """What is to happen in a rehearsal. A node is named as NODE, PLAN/NODE, NODE@DATE or PLAN/NODE@DATE."""

    variables: Mapping[str, str] = NOTHING
    exits: Annotated[Mapping[str, _ExitCodes], About("By job, each attempt's exit code. The last repeats.")] = NOTHING
    prints: Annotated[Sequence[str], _pairs("What each attempt prints, as JOB=TEXT. A job's last repeats.")] = ()
    outputs: Annotated[Sequence[str], About(_OUTPUTS, most=100_000, means="lists")] = ()
    failing: Annotated[Sequence[str], About("Jobs whose every attempt fails, and waits that nothing ends.")] = ()
    mend_after: (
        Annotated[str, About("Resume a failed run after this long, with nothing failing.", means="number")] | None
    ) = None
    durations: Annotated[Mapping[str, _Number], About("By node, as 600, 10m, or 2x for twice the usual.")] = NOTHING
    slots: Annotated[Mapping[str, _Number], About("By queue, how many it has.")] = NOTHING
    release: Annotated[Sequence[str], _pairs("Nodes that are released, as NODE or NODE=TIME.")] = ()
    approve: Annotated[Sequence[str], _pairs("Nodes that are approved, as NODE or NODE=TIME.")] = ()
    reject: Annotated[Sequence[str], _pairs("Nodes that are rejected, as NODE or NODE=TIME.")] = ()
    files: Annotated[Sequence[str], _pairs("The only files that come, as PATH=TIME.")] = ()
    events: Annotated[Sequence[str], _pairs("Events that come, as NAME, NAME=TIME or NAME@DATE=TIME.")] = ()
    encoding: str | None = None
    texts: Texts = NOTHING


OF_A_SCENARIO = tuple(name for name in Scripted.fields if name not in ("encoding", "texts"))


class Simulate(Scripted[SimulatedJson], name="simulate", role=Role.VIEWER, by_plan=True):
    """Rehearse one run alone on a virtual clock. It starts no process and stores nothing."""

    target: Target
    at: Moment | None = None
    date: When | None = None
    only: Only = ()
    downstream: Downstream = False
    plans: Annotated[Sequence[File], About("Files or folders of plans that a file calls.", most=100_000)] = ()

    needs = "nothing"
    routes = (
        Route(
            "POST",
            "/plans/{name}/simulate",
            "simulate",
            ("at", "date", *OF_A_SCENARIO, "only", "downstream"),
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
