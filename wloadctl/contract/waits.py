"""Who waits for what, and what would help."""

from typing import Annotated, TypedDict

from wloadctl.contract.actions import Verb
from wloadctl.contract.fields import About, RunName, Time
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route
from wloadctl.contract.states import Awaiting, State


class ActionJson(TypedDict):
    """Something that a person can do. `command` is the same as a command line."""

    verb: Verb
    run: int | None
    node: str | None
    name: Annotated[str, About("Of a plan, an event or a variable.")] | None
    date: str | None
    force: bool
    latest_plan: bool
    downstream: bool
    queue: str | None
    command: str
    permitted: Annotated[bool, About("Whoever asks has the right to do it.")]


class CauseJson(TypedDict):
    chain: list[str]
    commands: list[str]
    actions: list[ActionJson]


class ExplanationJson(TypedDict):
    run: int
    node: str
    state: State
    awaiting: Awaiting | None
    causes: list[CauseJson]


class HolderJson(TypedDict):
    """Of a plan that the caller may not see, it has no run and no job."""

    run: int | None
    plan: str
    job: str | None
    slots: int
    since: Time


class LockJson(TypedDict):
    name: str
    depth: int
    oldest_wait: float | None
    holders: list[HolderJson]


class QueueJson(LockJson):
    slots: int
    order: str
    limit: int | None
    used: int
    mean_wait: float | None
    mean_service: float | None


class QueuesJson(TypedDict):
    queues: list[QueueJson]
    locks: list[LockJson]


class Why(Query[ExplanationJson], name="why", role=Role.VIEWER, by_plan=True):
    """Get the root causes of a wait or a failure, each with what would help."""

    run: RunName
    node: str | None = None

    routes = (Route("GET", "/runs/{run}/why", "why", ("node",)),)


class ListQueues(Query[QueuesJson], name="queues", role=Role.VIEWER, by_plan=True):
    """List the queues and locks, with who holds them and how many wait."""

    routes = (Route("GET", "/queues", "queues"),)


class WaitersJson(TypedDict):
    """The jobs of one run that wait for the same queue and locks."""

    plan: str
    run: int
    queue: str
    locks: list[str]
    since: Time
    count: int
    jobs: Annotated[list[str], About("The few that have waited longest.")]
    why: Annotated[list[str], About("The first of those waits. Only the first lines of a long list have it.")] | None


class ListWaiters(Query[list[WaitersJson]], name="waiters", role=Role.VIEWER, by_plan=True):
    """List who waits for queues and locks, those that have waited longest first."""

    is_internal = True
