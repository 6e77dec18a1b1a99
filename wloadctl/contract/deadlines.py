"""The record of deadlines."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Annotated, NamedTuple, TypedDict

from wloadctl.contract.fields import About, Date, Time
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import DATES, Route
from wloadctl.contract.states import DeadlineResult

USUAL_DAYS = 30  # that a list with no dates covers, and the metrics do
LEAST_FOR_A_TREND = 4  # passes


class JudgedDeadlineJson(TypedDict):
    plan: str
    node: str
    rundate: str
    duetime: Annotated[str, About("If the plan is due more than once a day.", format="date-time")] | None
    parameters: dict[str, str]
    deadline: Time
    passed_at: Annotated[str, About("When the node first passed, in any run that counts.", format="date-time")] | None
    result: DeadlineResult
    margin: Annotated[float, About("By how many seconds it passed before its deadline. Late is below 0.")] | None
    run: Annotated[int, About("In which it passed, or else the latest. It may have been pruned.")] | None


class RecordedDeadlineJson(JudgedDeadlineJson):
    cause: Annotated[str, About("Of a miss: the job or wait that lost most time.")] | None


class ListDeadlines(Query[list[RecordedDeadlineJson]], name="deadlines", role=Role.VIEWER, by_plan=True):
    """List each partition's deadlines and how they came out, by plan, node and run date. By default, of 30 days."""

    plan: str | None = None
    first: Date | None = None
    last: Date | None = None

    routes = (Route("GET", "/deadlines", "list_deadlines", ("plan", *DATES), aliases=DATES),)


class NodeSummary(NamedTuple):
    """How one node has kept its deadlines. Those that are open are left out."""

    plan: str
    node: str
    met: int
    judged: int
    usual_margin: float | None  # the median
    trend: float | None  # the median margin of the later half of its passes, less that of the earlier half


def summaries(entries: Sequence[RecordedDeadlineJson]) -> Iterator[NodeSummary]:
    by_node: dict[tuple[str, str], list[RecordedDeadlineJson]] = {}
    for each in entries:
        if each["result"] != DeadlineResult.OPEN:
            by_node.setdefault((each["plan"], each["node"]), []).append(each)
    for (plan, node), judged in by_node.items():
        margins = [each["margin"] for each in judged if each["margin"] is not None]
        half = len(margins) // 2
        trend = median(margins[-half:]) - median(margins[:half]) if len(margins) >= LEAST_FOR_A_TREND else None
        met = sum(each["result"] == DeadlineResult.MET for each in judged)
        yield NodeSummary(plan, node, met, len(judged), median(margins) if margins else None, trend)
