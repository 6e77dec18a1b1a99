"""The events that `recvevent` nodes wait for."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Date, Limit, Offset, Reason, Time
from wloadctl.contract.request import Command, Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route

EventName = Annotated[str, About("The progname of the `recvevent`.")]


class SentEventJson(TypedDict):
    event: str
    rundate: str


class ListedEventJson(SentEventJson):
    sent_at: Time
    trial: Annotated[bool, About("Only trials or partial runs have sent it, and only trials hear it.")]


class SendEvent(Command[SentEventJson], name="send_event", role=Role.OPERATOR, by_plan=True):
    """Record an event for a run date, which opens the `recvevent` nodes that wait for it."""

    name: EventName
    date: Date | None = None

    routes = (Route("POST", "/events", "send_event", ("name", "date"), "Event"),)


class UnsendEvent(Command[SentEventJson], name="unsend_event", role=Role.OPERATOR, by_plan=True):
    """Take an event back. Nodes that have passed on it stay passed."""

    name: EventName
    date: Date | None = None
    reason: Reason = ""

    routes = (Route("POST", "/events/unsend", "unsend_event", ("name", "date", "reason"), "Unsending"),)


class ListEvents(Query[list[ListedEventJson]], name="events", role=Role.VIEWER, by_plan=True):
    """List the events that have been sent, the latest run date first."""

    name: EventName | None = None
    date: Date | None = None
    limit: Limit = 100
    offset: Offset = 0

    routes = (Route("GET", "/events", "list_events", ("name", "date", "limit", "offset")),)
