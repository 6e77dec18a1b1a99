"""The pieces of a plan's work, and due times that are held after a restore."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Date, Reason, Time
from wloadctl.contract.request import Command, Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import DATES, Route
from wloadctl.contract.states import PartitionState


class PartitionJson(TypedDict):
    rundate: str
    duetime: Annotated[str, About("If the plan is due more than once a day.", format="date-time")] | None
    parameters: dict[str, str]
    run: Annotated[int, About("Its current run, which may have been pruned.")] | None
    state: PartitionState


class HeldJson(TypedDict):
    plan: str
    due_at: Time
    file: str | None


class ListPartitions(Query[list[PartitionJson]], name="partitions", role=Role.VIEWER, by_plan=True):
    """List a plan's partitions, oldest first, with those that were due and never ran. By default, of 7 days."""

    plan: str
    first: Date | None = None
    last: Date | None = None

    routes = (
        Route("GET", "/plans/{name}/partitions", "list_partitions", (*DATES,), aliases={"name": "plan", **DATES}),
    )


class SettleHeld(Command[list[HeldJson]], name="settle_held", role=Role.OPERATOR):
    """Run the due times that a restore has held, of one plan or of all, or drop them. The answer lists them."""

    drop: bool = False
    plan: str | None = None
    reason: Reason = ""

    routes = (
        Route("POST", "/held/run", "run_held", ("plan", "reason"), "Held", fixed={"drop": False}),
        Route("POST", "/held/drop", "drop_held", ("plan", "reason"), "Held", fixed={"drop": True}),
    )
