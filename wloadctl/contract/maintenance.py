"""Keeping jobs from starting for a while."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Moment, Reason, Time
from wloadctl.contract.request import Command
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route

OneQueue = Annotated[str, About("By default, all queues.", least=1)]


class MaintenanceJson(TypedDict):
    queue: str | None
    reason: str
    actor: str
    since: Time
    until: Time | None


class BeginMaintenance(Command[MaintenanceJson], name="begin_maintenance", role=Role.OPERATOR):
    """Start no new job until further notice, or `until` a time. Running jobs go on, and no due time is lost."""

    reason: Reason
    queue: OneQueue | None = None
    until: Moment | None = None
    replace: Annotated[bool, About("Take the place of a maintenance that the same queue is in.")] = False

    routes = (
        Route("POST", "/maintenance/on", "begin_maintenance", ("reason", "queue", "until", "replace"), "MaintenanceOn"),
    )


class EndMaintenance(Command[MaintenanceJson], name="end_maintenance", role=Role.OPERATOR):
    """Let jobs start again. The answer is the maintenance that has ended."""

    queue: OneQueue | None = None
    reason: Reason = ""

    routes = (Route("POST", "/maintenance/off", "end_maintenance", ("reason", "queue"), "MaintenanceOff"),)
