"""Turns results into pages. Every value is escaped; no template marks anything as safe."""

import asyncio
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from starlette.responses import HTMLResponse

from wloadctl.contract.roles import Role
from wloadctl.contract.runs import ProgressJson, RunJson
from wloadctl.times import format_duration

# A shape for each state, and one of a few tones. Trouble comes first, which is the order in which counts are told.
LOOKS = {
    "failed": ("✕", "bad"),
    "unreachable": ("?", "bad"),
    "missed": ("✕", "bad"),
    "down": ("✕", "bad"),
    "held": ("‖", "held"),
    "paused": ("‖", "held"),
    "retrying": ("↻", "odd"),
    "stopping": ("■", "held"),
    "running": ("▸", "busy"),
    "warning": ("!", "odd"),
    "forced": ("»", "odd"),
    "waiting": ("…", "wait"),
    "queued": ("…", "wait"),
    "cancelled": ("■", "idle"),
    "blocked": ("⊘", "idle"),
    "succeeded": ("✓", "good"),
    "started": ("✓", "good"),
    "up": ("✓", "good"),
    "skipped": ("–", "idle"),
    "pending": ("○", "idle"),
}
_OUTCOMES = {None: "running", "success": "succeeded", "warning": "warning", "reschedule": "retrying"}


def url(*steps: object, **query: object) -> str:
    """Makes an address. Each step is one part of the path, whatever it holds."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, False, "")}, doseq=True)
    return "/" + "/".join(quote(str(step), safe="") for step in steps) + (f"?{given}" if given else "")


def here(request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return quote(request.scope["path"]) + (f"?{query}" if query else "")


def day(rundate: str) -> str:
    return f"{rundate[:4]}-{rundate[4:6]}-{rundate[6:]}"


def epoch(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def seconds_taken(thing: RunJson | ProgressJson) -> float:
    """Says how long it took, or has taken so far."""
    if not thing["started_at"]:
        return 0
    end = epoch(thing["ended_at"]) if thing["ended_at"] else time.time()
    return max(end - epoch(thing["started_at"]), 0)


@pass_context
def _clock(context: Context, moment: str | None) -> str:
    """Words a time, with its date unless that is today's."""
    if not moment:
        return ""
    then, today = datetime.fromisoformat(moment), context["now"]
    date = "" if then.date() == today.date() else f"{then:%a} {then.day} {then:%b} "
    return date + (f"{then.year} " if then.year != today.year else "") + f"{then:%H:%M:%S}"


def _relative(moment: str) -> str:
    ahead = round(epoch(moment) - time.time())
    return f"in {format_duration(ahead)}" if ahead > 0 else f"{format_duration(-ahead)} ago"


def _in_order(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return [(state, counts[state]) for state in LOOKS if counts.get(state)]


def outcome_state(outcome: str | None) -> str:
    """Returns the state whose looks an attempt borrows."""
    return _OUTCOMES.get(outcome, "failed")


_templates = Environment(
    loader=PackageLoader("wloadctl.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: "" if value is None else value,
)
_templates.globals |= {"url": url, "Role": Role}
_templates.filters |= {
    "clock": _clock,
    "relative": _relative,
    "in_order": _in_order,
    "outcome_state": outcome_state,
    "sign": lambda state: LOOKS.get(state, ("–", "idle"))[0],
    "tone": lambda state: LOOKS.get(state, ("–", "idle"))[1],
    "took": lambda thing: format_duration(seconds_taken(thing)) if thing["started_at"] else "",
    "duration_text": lambda seconds: "" if seconds is None else format_duration(seconds),
    "day": day,
    "number": "{:,}".format,
}


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    context = request.app.state.context.service.context
    caller = getattr(request.state, "caller", None)
    text = _templates.get_template(template).render(
        user=caller and caller.identity, live=context.daemon, now=datetime.now(context.site.zone), **values
    )
    return HTMLResponse(text.encode(errors="replace"), status)


async def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """Renders a page off the engine's loop."""
    return await asyncio.to_thread(render, request, template, status, **values)
