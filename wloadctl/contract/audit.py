"""The audit trail."""

from typing import TypedDict

from wloadctl.contract.fields import Before, Limit, RunName, Time
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import PagedBackwards, Route


class AuditEntryJson(TypedDict):
    id: int
    at: Time
    actor: str
    action: str
    reason: str
    detail: str
    plan: str | None
    run: int | None
    node: str | None


class ListAudit(Query[list[AuditEntryJson]], name="audit", role=Role.VIEWER):
    """List who did what, newest first."""

    run: RunName | None = None
    limit: Limit = 100
    before: Before | None = None

    routes = (Route("GET", "/audit", "audit", ("run", "before"), paging=PagedBackwards("id")),)
