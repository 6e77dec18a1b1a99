"""The events that `recvevent` nodes wait for."""

import asyncio
import time

from wloadctl import engine, times
from wloadctl.contract.events import ListedEventJson, ListEvents, SendEvent, SentEventJson, UnsendEvent
from wloadctl.errors import Forbidden, Refusal
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers, handles
from wloadctl.operations.permits import own_events
from wloadctl.store import history


def _named_by(context: AppContext, request: SendEvent | UnsendEvent) -> SentEventJson:
    if not request.name.strip():
        raise Refusal("the event has no name; give the progname of its <recvevent>")
    if (own := own_events(context, to_change=True)) is not None and request.name not in own:
        raise Forbidden(f"this token's plans do not send {request.name}, nor are they the only ones that wait for it")
    rundate = times.parse_rundate(request.date) or times.rundate_at(time.time(), context.site.zone)
    return {"event": request.name, "rundate": rundate}


@handles(SendEvent)
async def send_event(call: Call, request: SendEvent) -> SentEventJson:
    event = await asyncio.to_thread(_named_by, call.context, request)
    done = Done(event, [call.audit_entry("event send", detail=f"{request.name} for {event['rundate']}")])
    return await call.apply(engine.SendEvent(request.name, event["rundate"]), lambda _: done)


@handles(UnsendEvent)
async def unsend_event(call: Call, request: UnsendEvent) -> SentEventJson:
    event = await asyncio.to_thread(_named_by, call.context, request)
    entry = call.audit_entry("event unsend", reason=request.reason, detail=f"{request.name} for {event['rundate']}")
    return await call.apply(engine.UnsendEvent(request.name, event["rundate"]), lambda _: Done(event, [entry]))


@answers(ListEvents)
def list_events(context: AppContext, request: ListEvents) -> list[ListedEventJson]:
    rundate = times.parse_rundate(request.date)
    own = own_events(context, to_change=False)
    with context.store.reading() as connection:
        found = history.sent_events(connection, request.limit, request.offset, own, name=request.name, rundate=rundate)
    return [
        {"event": each.name, "rundate": each.rundate, "sent_at": context.iso(each.sent_at), "trial": each.trial}
        for each in found
    ]
