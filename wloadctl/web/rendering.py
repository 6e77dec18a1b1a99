"""Turns results into pages. Every value is escaped; no template marks anything as safe."""

import asyncio
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Request
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup
from starlette.responses import HTMLResponse

from wloadctl.contract.roles import Role
from wloadctl.times import comes_twice, epoch, format_duration, took
from wloadctl.wording import counted, format_memory

KEEPS_FOR = 5  # seconds. Durations grow with no turn of the engine at all, and a standby hears of none.
_RENDERERS = ThreadPoolExecutor(2, "page")  # of their own, so that the engine never waits for a thread behind them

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
    "stale": ("!", "odd"),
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
    return "/" + "/".join(quote(str(step), safe="") for step in steps) + _query(query)


def _query(values: Mapping[str, object]) -> str:
    given = urlencode({name: value for name, value in values.items() if value not in (None, False, "")}, doseq=True)
    return f"?{given}" if given else ""


class View:
    """The address of a page, which holds all that its reader has chosen."""

    def __init__(self, request: Request) -> None:
        self._path, self._query = quote(request.scope["path"]), request.query_params

    def __getitem__(self, name: str) -> str:
        return self._query.get(name, "")

    def all(self, name: str) -> list[str]:
        return self._query.getlist(name)

    def but(self, **changes: object) -> str:
        """Makes the address of the same page with some choices changed. None takes one away."""
        return self._path + _query({name: list(filter(None, self.all(name))) for name in self._query} | changes)

    def toggled(self, group: str, is_open: bool) -> str:
        """Makes the address at which a group is folded if it is open, and the other way round."""
        opened, folded = ([each for each in self.all(key)[-100:] if each != group] for key in ("open", "fold"))
        (folded if is_open else opened).append(group)
        return self.but(open=opened, fold=folded)


def day(rundate: str) -> str:
    return f"{rundate[:4]}-{rundate[4:6]}-{rundate[6:]}"


@pass_context
def _clock(context: Context, moment: str | None) -> str:
    """Words a time in the daemon's zone, with its date unless that is today's."""
    if not moment:
        return ""
    today = context["now"]
    then = datetime.fromisoformat(moment).astimezone(today.tzinfo)
    date = "" if then.date() == today.date() else f"{then:%a} {then.day} {then:%b} "
    year = f"{then.year} " if then.year != today.year else ""
    return f"{date}{year}{then:%H:%M:%S}" + (f" {then:%Z}" if comes_twice(then) else "")


def looks_of(state: str) -> tuple[str, str]:
    return LOOKS.get(state, ("–", "idle"))


def _relative(moment: str) -> str:
    ahead = round(epoch(moment) - time.time())
    return f"in {format_duration(ahead)}" if ahead > 0 else f"{format_duration(-ahead)} ago"


def in_order(counts: Mapping[str, int]) -> list[tuple[str, int]]:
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
_templates.tests["containing"] = lambda items, item: item in items
_templates.filters |= {
    "clock": _clock,
    "relative": _relative,
    "in_order": in_order,
    "outcome_state": outcome_state,
    "sign": lambda state: looks_of(state)[0],
    "tone": lambda state: looks_of(state)[1],
    "took": took,
    "counted": counted,
    "memory": format_memory,
    "duration_text": format_duration,
    "day": day,
    "number": "{:,}".format,
}


class Content(NamedTuple):
    """What a page says. It depends on the reader's role and not on who that is, so that readers can share it."""

    title: Markup
    section: str
    body: Markup
    made_at: datetime
    keeps_for: (
        float | None
    )  # seconds after which it may have changed with no turn of the engine; None if it is not live


class Page(HTMLResponse):
    def __init__(self, request: Request, content: Content, status: int = 200) -> None:
        caller, daemon = getattr(request.state, "caller", None), request.app.state.context.service.context.daemon
        text = _templates.get_template("frame.html").render(
            content=content, user=caller and caller.identity, live=daemon, searched=request.query_params.get("q", "")
        )
        super().__init__(text.encode(errors="replace"), status)
        self.content = content


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> Page:
    """Renders a template, which sets its `title`, and may set its `section` and `keeps_for`."""
    context = request.app.state.context.service.context
    caller, now = getattr(request.state, "caller", None), datetime.now(context.site.zone)
    given = {"role": caller and caller.identity.role, "now": now, "view": View(request), "live": context.daemon}
    module = _templates.get_template(template).make_module(given | values)
    names = vars(module)
    content = Content(names["title"], names.get("section", ""), Markup(module), now, names.get("keeps_for", KEEPS_FOR))
    return Page(request, content, status)


async def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Page:
    """Renders a page off the engine's loop."""
    work = partial(render, request, template, status, **values)
    return await asyncio.get_running_loop().run_in_executor(_RENDERERS, work)
