"""Questions about the past: what jobs cost, what their logs said, and why a run was slow."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Date, Offset, RunName
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import DATES, Route

RECENT_RUNS = 30  # of each plan, where no dates are given

_Page = Annotated[int, About("How many at most.", least=1, most=1000)]


class JobJson(TypedDict):
    """Durations are those of single attempts, in seconds. The usual figures are medians of those that passed."""

    plan: str
    name: str
    runs: Annotated[int, About("How many runs it ran in.")]
    failures: Annotated[int, About("How many of its attempts failed.")]
    retries: Annotated[int, About("How many of its attempts followed one in the same run that had not passed.")]
    usual_duration: float | None
    worst_duration: float | None
    worst_run: int | None
    usual_cpu_seconds: float | None
    peak_memory: Annotated[int, About("The most of any attempt, in bytes.")] | None


class HitJson(TypedDict):
    plan: str
    run: int
    node: str
    attempt: int
    line: int
    text: Annotated[str, About("The line. Of a long one, the part around the match, with … where it is cut.")]


class HitsJson(TypedDict):
    hits: list[HitJson]
    resume: Annotated[str, About("Where the search stopped, if it has not reached the end.")] | None


class CostJson(TypedDict):
    """What all the attempts of one node cost in one run."""

    seconds: float
    attempts: int
    cpu_seconds: float | None
    peak_memory: int | None


class WaitJson(TypedDict):
    seconds: float
    cause: str


class StepJson(TypedDict):
    node: str
    excess: Annotated[float, About("How many seconds its work and its waits have added to the run, beyond the usual.")]
    cost: CostJson
    usual: CostJson | None
    usual_is_of_siblings: Annotated[bool, About("It is a copy, and is compared with other copies in earlier runs.")]
    usually_critical: Annotated[bool, About("It is on the critical path of most earlier runs.")]
    waits: list[WaitJson]
    usual_wait: float | None
    awaited: Annotated[str, About("What it waited for, if it is a node that waits.")] | None
    child_run: int | None


class SlownessJson(TypedDict):
    run: int
    seconds: Annotated[float, About("From when it was due to its end, or until now.")]
    usual: float | None
    compared: Annotated[list[int], About("The runs whose medians are the usual figures.")]
    start_delay: WaitJson
    usual_start_delay: float | None
    path: Annotated[list[StepJson], About("Its critical path, in order.")]
    beside_path: Annotated[list[StepJson], About("Jobs that overran, and so kept the path waiting for a slot.")]
    usual_path: Annotated[list[str], About("The critical path of the earlier run of median length.")]
    longer_path: Annotated[float, About("The seconds that no step accounts for, as when there are more than usual.")]


def by_excess(found: SlownessJson) -> list[StepJson]:
    """Lists the steps, those that added most to the run first."""
    return sorted([*found["path"], *found["beside_path"]], key=lambda step: -step["excess"])


class ListJobs(Query[list[JobJson]], name="jobs", role=Role.VIEWER, by_plan=True):
    """List jobs across plans with what they cost, over a range of run dates or else each plan's last 30 runs."""

    pattern: Annotated[str, About("A name, in any case, where * is any text and ? one character.", most=2000)] = "*"
    plan: str | None = None
    first: Date | None = None
    last: Date | None = None
    slowest: Annotated[bool, About("Put those with the longest attempt first.")] = False
    limit: _Page = 50
    offset: Offset = 0

    routes = (
        Route("GET", "/jobs", "list_jobs", ("pattern", "plan", *DATES, "slowest", "limit", "offset"), aliases=DATES),
    )


class Grep(Query[HitsJson], name="grep", role=Role.VIEWER, by_plan=True):
    """Find a text in logs, newest first, with secrets masked. One request does a bounded amount of work."""

    text: Annotated[str, About(least=1, most=1000)]
    plan: str | None = None
    first: Date | None = None
    last: Date | None = None
    limit: _Page = 100
    resume: (
        Annotated[
            str,
            About(
                "From an earlier answer.",
                pattern=r"^[0-9]{1,9}(\.[0-9]{1,9}){2}$",
                unlike="is no place to go on from; copy it from the last answer",
            ),
        ]
        | None
    ) = None

    routes = (Route("GET", "/grep", "grep", ("text", "plan", *DATES, "limit", "resume"), aliases=DATES),)


class WhySlow(Query[SlownessJson], name="why_slow", role=Role.VIEWER, by_plan=True):
    """Compare a run's critical path with the usual: what took longer, what waited, and for what."""

    run: RunName

    routes = (Route("GET", "/runs/{run}/slow", "why_slow"),)
