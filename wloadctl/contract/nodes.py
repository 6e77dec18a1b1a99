"""One node of one run in depth, and its log."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import LARGEST, About, Offset, Ordinal, RunName, Time
from wloadctl.contract.language import SettingJson
from wloadctl.contract.picture import NeighboursJson
from wloadctl.contract.request import Query, Stream
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route
from wloadctl.contract.runs import AttemptJson, RunJson, TreeNodeJson
from wloadctl.contract.states import State
from wloadctl.contract.waits import ActionJson, CauseJson

_LogOffset = Annotated[int, About(least=0, most=2**43)]
_Lines = Annotated[int, About(least=0, most=10**9)]


class AttemptDetailJson(AttemptJson):
    queued_at: Time | None


class EarlierOutputJson(TypedDict):
    run: Annotated[int, About("The node's own, or one that has called that.")]
    node: str
    name: str
    values: list[str]


class ToApproveJson(TypedDict):
    outputs: Annotated[list[EarlierOutputJson], About("Of all that comes before the node, and of what has run in it.")]
    variables: Annotated[dict[str, str], About("The run's.")]


class NodeDetailJson(TreeNodeJson):
    file: str
    line: int
    attributes: dict[str, SettingJson]
    run: RunJson
    ancestors: list[str]
    has_output: bool
    child_run: int | None
    outputs: dict[str, list[str]]
    attempts: list[AttemptDetailJson]
    child_counts: dict[State, int]
    children: list[TreeNodeJson]
    actions: list[ActionJson]
    causes: list[CauseJson]
    neighbours: NeighboursJson
    to_approve: Annotated[ToApproveJson, About("What an approval would be for, while the node waits for one.")] | None


class LogStateJson(TypedDict):
    run: int
    job: str
    attempt: int | None
    growing: bool
    state: State
    job_ended: bool


class LogPlaceJson(LogStateJson):
    path: str | None  # None if the job has yet to start
    encoding: str | None


class OutputJson(LogStateJson):
    offset: int
    next_offset: int
    more: bool
    output: str


class LogPieceJson(TypedDict):
    attempt: int | None
    next_offset: int | None
    output: str  # in base64


class ReadNode(Query[NodeDetailJson], name="node_detail", role=Role.VIEWER, by_plan=True):
    """Get a node's attributes and where each came from, its last 200 attempts, and a page of its children."""

    run: RunName
    node: str
    state: Annotated[State, About("Only the children in this state.")] | None = None
    offset: Offset = 0
    limit: Annotated[int, About("How many children at most.", least=1, most=1000)] = 100
    before: Annotated[int, About("Only the attempts with a lower number.", least=1, most=LARGEST)] | None = None

    routes = (
        Route(
            "GET",
            "/runs/{run}/node",
            "read_node",
            ("name", "state", "offset", "limit", "before"),
            aliases={"name": "node"},
        ),
    )


class FindLog(Query[LogPlaceJson], name="log", role=Role.VIEWER, by_plan=True):
    """Say where an attempt's log is, for a command on this host to read."""

    run: RunName
    job: str
    attempt: Ordinal | None = None

    is_internal = True


class StreamLog(Stream[LogPieceJson], name="stream_log", role=Role.VIEWER, by_plan=True):
    """Send an attempt's output from `offset` on, or else its last `tail` lines. No attempt means before the first.

    With `follow` it goes on until that attempt has ended, and with `later_attempts` too until the job has.
    """

    run: RunName
    job: str
    attempt: Ordinal | None = None
    offset: _LogOffset | None = None
    tail: _Lines = 0
    follow: bool = False
    later_attempts: bool = False

    is_internal = True


class ReadLog(Query[OutputJson], name="output", role=Role.VIEWER, by_plan=True):
    """Get 256 KiB from `offset` on, or the last `tail` lines, with secrets masked. Read on at `next_offset`."""

    run: RunName
    job: str
    attempt: Ordinal | None = None
    offset: _LogOffset | None = None
    tail: _Lines = 200
    raw: Annotated[bool, About("Give `output` as the bytes that the job printed, in base64.")] = False

    routes = (Route("GET", "/runs/{run}/log", "read_log", ("job", "attempt", "offset", "tail", "raw")),)
