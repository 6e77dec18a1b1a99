"""Finding plans, jobs and runs by a part of their names, for the monitor."""

from typing import Annotated, TypedDict

from wloadctl.contract.actions import Verb
from wloadctl.contract.fields import About, Offset, RunName
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.runs import RunJson, TreeNodeJson
from wloadctl.contract.states import State

_Text = Annotated[str, About("A part of a name, in any case.", most=2000)]
_Page = Annotated[int, About("How many at most.", least=1, most=1000)]


class FoundJobJson(TypedDict):
    plan: str
    name: str


class FoundJson(TypedDict):
    plans: list[str]
    run: Annotated[RunJson, About("The one that the text names, as a command would take it.")] | None
    job_count: int
    jobs: list[FoundJobJson]


class Search(Query[FoundJson], name="search", role=Role.VIEWER, by_plan=True):
    """Find plans, a run, and a page of the nodes that are in loaded plans or in the latest run of any plan."""

    text: _Text
    offset: Offset = 0
    limit: _Page = 50

    is_internal = True


class FoundNodesJson(TypedDict):
    run: RunJson
    counts: Annotated[dict[State, int], About("Of those with the text, whatever their state.")]
    total: int
    nodes: list[TreeNodeJson]
    repairs: Annotated[list[Verb], About("What the engine allows of the first node in each state.")]


class FindNodes(Query[FoundNodesJson], name="find_nodes", role=Role.VIEWER, by_plan=True):
    """Get a page of a run's jobs and held groups, in plan order."""

    run: RunName
    text: _Text = ""
    state: State | None = None
    recovered: bool = False
    offset: Offset = 0
    limit: _Page = 50

    is_internal = True
