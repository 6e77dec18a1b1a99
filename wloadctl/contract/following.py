"""Following a run, and waiting for it."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, RunName
from wloadctl.contract.request import Query, Request, Stream
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route
from wloadctl.contract.runs import ProgressJson, RunJson, TreeNodeJson

Jobs = Annotated[Sequence[str], About("The nodes to wait for, in place of the whole run.", most=100_000)]


class AwaitedJson(TypedDict):
    run: int
    passed: bool | None
    clean: bool


class UpdateJson(RunJson):
    """A run and some of its nodes.

    An update that is marked `afresh` begins the whole tree, in plan order. While `more` is set, the next one goes on
    with it.
    """

    afresh: bool
    more: bool
    nodes: list[TreeNodeJson | ProgressJson]


class HasPassed(Query[AwaitedJson], name="awaited", role=Role.VIEWER, by_plan=True):
    """Say whether a run, or all those nodes, passed. `passed` is null until that is known."""

    run: RunName
    jobs: Jobs = ()

    is_internal = True


class Wait(Stream[AwaitedJson], name="wait", role=Role.VIEWER, by_plan=True):
    """Send one result, when the run or all those nodes have ended."""

    run: RunName
    jobs: Jobs = ()

    is_internal = True


class WaitBriefly(Request[AwaitedJson], name="wait_briefly", role=Role.VIEWER, by_plan=True):
    """Answer when the run or those jobs have ended, or after `timeout` seconds with `passed` null."""

    run: RunName
    jobs: Jobs = ()
    timeout: Annotated[int, About(least=0, most=300)] = 30

    routes = (Route("GET", "/runs/{run}/wait", "wait", ("job", "timeout"), aliases={"job": "jobs"}),)


class Follow(Stream[UpdateJson], name="follow", role=Role.VIEWER, by_plan=True):
    """Send a run's whole tree, and then what changes, until the run has ended."""

    run: RunName

    is_internal = True
