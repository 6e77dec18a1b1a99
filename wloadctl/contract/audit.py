"""The audit trail."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Before, Date, Limit, RunName, Time
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import DATES, PagedBackwards, Route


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


class ListAudit(Query[list[AuditEntryJson]], name="audit", role=Role.VIEWER, by_plan=True):
    """List who did what, newest first. The dates are those on which it was done."""

    run: RunName | None = None
    plan: str | None = None
    node: str | None = None
    actor: str | None = None
    action: str | None = None
    first: Date | None = None
    last: Date | None = None
    limit: Limit = 100
    before: Before | None = None
    by_parts: Annotated[bool, About("Take the node, the actor and the action as parts of words, in any case.")] = False

    routes = (
        Route(
            "GET",
            "/audit",
            "audit",
            ("run", "plan", "node", "actor", "action", *DATES, "before", "by_parts"),
            aliases=DATES,
            paging=PagedBackwards("id"),
        ),
    )
