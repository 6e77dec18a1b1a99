"""What depends on what, between plans."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route

# From the producer to the consumer. The kind is waitfor, flow or event, and `via` is the node or the event, if any.
PlanLinkJson = TypedDict(
    "PlanLinkJson", {"from": str, "to": str, "kind": str, "via": str | None, "earlier_dates": bool}
)


class GraphJson(TypedDict):
    plans: list[str]
    links: list[PlanLinkJson]
    notes: Annotated[list[str], About("Links that cannot be drawn, plans that are missing, and cycles.")]


class ReadGraph(Query[GraphJson], name="graph", role=Role.VIEWER, by_plan=True):
    """Get the links between the loaded plans, or those that lead to and from one plan."""

    plan: str | None = None

    routes = (Route("GET", "/graph", "read_graph", ("plan",)),)
