"""Rehearsing a folder of plans over a span of days."""

from typing import Annotated, TypedDict

from wloadctl.contract.deadlines import JudgedDeadlineJson
from wloadctl.contract.fields import About, Date, File, Time
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import DATES, Route
from wloadctl.contract.simulations import OF_A_SCENARIO, NotRunJson, Scripted, SimulatedRunJson
from wloadctl.contract.states import FireResult, RunState

LOST = (FireResult.WAITING, FireResult.MISSED)  # a due time that ends so was to have a run, and has none


class HeldUpJson(TypedDict):
    """A piece of work that ends later for the failures that were asked for, or in another way."""

    plan: str
    rundate: str
    duetime: Time
    intraday: bool
    parameters: dict[str, str]
    run: Annotated[int, About("None if its due time gets no run.")] | None
    state: RunState | None
    ended_at: Time | None
    would_have_ended_at: Time
    delay: Annotated[float, About("In seconds. None if it does not pass unless somebody acts.")] | None


SimulatedEstateJson = TypedDict(
    "SimulatedEstateJson",
    {
        "from": Time,
        "to": Time,
        "passed": Annotated[bool, About("There were runs, all passed, and no due time or deadline was missed.")],
        "cut_short_at": Annotated[str, About("After too many runs, or a wait that goes round.", format="date-time")]
        | None,
        "runs": Annotated[list[SimulatedRunJson], About("All that were due, in that order.")],
        "not_run": list[NotRunJson],
        "idle_plans": Annotated[list[str], About("Those that had no run.")],
        "missed_deadlines": list[JudgedDeadlineJson],
        "never_ends": Annotated[list[str], About("Why, for each run that does not end.")],
        "held_up": Annotated[list[HeldUpJson], About("By `failing`, against the same days without it.")],
        "assumed": Annotated[list[str], About("All that the runs go by, and that is only assumed or guessed.")],
        "notes": Annotated[list[str], About("What was given and has made no difference, and the like.")],
    },
)


class SimulateEstate(Scripted[SimulatedEstateJson], name="simulate_estate", role=Role.ADMIN):
    """Rehearse the plans in a folder together, with their schedules, from the first day to the last."""

    folder: File
    first: Date
    last: Date | None = None

    needs = "nothing"
    routes = (
        Route(
            "POST",
            "/simulate",
            "simulate_estate",
            ("folder", *DATES, *OF_A_SCENARIO, "encoding", "texts"),
            "EstateSimulation",
            aliases=DATES,
        ),
    )
