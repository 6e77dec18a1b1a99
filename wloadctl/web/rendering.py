"""Turns results into pages. Every value is escaped; no template marks anything as safe."""

import asyncio
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

from fastapi import Request
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup
from starlette.responses import HTMLResponse

from wloadctl.contract.plans import ListNames
from wloadctl.contract.roles import Role
from wloadctl.contract.runs import ProgressJson, RunJson
from wloadctl.times import comes_twice, epoch, format_duration, took
from wloadctl.web.links import query_of, split_at_links, url
from wloadctl.web.reader import Reader
from wloadctl.wording import counted, format_memory

KEEPS_FOR = 5  # seconds. Durations grow with no turn of the engine at all, and a standby hears of none.
_RENDERERS = ThreadPoolExecutor(2, "page")  # of their own, so that the engine never waits for a thread behind them

# A shape for each state, and one of a few tones. Trouble comes first, which is the order in which counts are told.
LOOKS = {
    "failed": ("✕", "bad"),
    "unreachable": ("?", "bad"),
    "missed": ("✕", "bad"),
    "missing": ("?", "bad"),
    "unknown": ("??", "bad"),
    "down": ("✕", "bad"),
    "blocked run": ("⊘", "held"),
    "held": ("‖", "held"),
    "paused": ("‖", "held"),
    "retrying": ("↻", "odd"),
    "stopping": ("■", "held"),
    "stale": ("≠", "odd"),
    "running": ("▸", "busy"),
    "warning": ("!", "odd"),
    "forced": ("»", "odd"),
    "recovered": ("✓*", "odd"),
    "waiting": ("…", "wait"),
    "queued": ("…", "wait"),
    "cancelled": ("■", "idle"),
    "blocked": ("⊘", "idle"),
    "succeeded": ("✓", "good"),
    "passed": ("✓", "good"),
    "started": ("✓", "good"),
    "up": ("✓", "good"),
    "skipped": ("–", "idle"),
    "waived": ("–", "idle"),
    "disabled": ("/", "idle"),
    "pending": ("○", "idle"),
}
_OUTCOMES = {None: "running", "success": "succeeded", "warning": "warning", "reschedule": "retrying"}


class View:
    """The address of a page, which holds all that its reader has chosen."""

    def __init__(self, request: Request) -> None:
        self._path, self._query = quote(request.scope["path"]), request.query_params
        self.shape = request.headers.get("monitor-shape")  # of the picture that they have before them

    def __getitem__(self, name: str) -> str:
        return self._query.get(name, "")

    def all(self, name: str) -> list[str]:
        return self._query.getlist(name)

    def but(self, **changes: object) -> str:
        """Makes the address of the same page with some choices changed. None takes one away."""
        return self._path + query_of({name: list(filter(None, self.all(name))) for name in self._query} | changes)

    def toggled(self, group: str, is_open: bool) -> str:
        """Makes the address at which a group is folded if it is open, and the other way round."""
        opened, folded = ([each for each in self.all(key)[-100:] if each != group] for key in ("open", "fold"))
        (folded if is_open else opened).append(group)
        return self.but(open=opened, fold=folded)


def day(rundate: str) -> str:
    return f"{rundate[:4]}-{rundate[4:6]}-{rundate[6:]}"


@pass_context
def _clock(context: Context, moment: str | None, zone: str | None = None) -> str:
    """Words a time in the daemon's zone, with its date unless that is today's. In another zone it has both."""
    if not moment:
        return ""
    today = context["now"]
    then = datetime.fromisoformat(moment).astimezone(ZoneInfo(zone) if zone else today.tzinfo)
    on = "" if then.date() == today.date() and not zone else f"{then:%a} {then.day} {then:%b} "
    year = f"{then.year} " if then.year != today.year else ""
    return f"{on}{year}{then:%H:%M:%S}" + (f" {then:%Z}" if zone or comes_twice(then) else "")


@pass_context
def _split_at_links(context: Context, text: str | None) -> Iterator[tuple[str, str | None]]:
    return split_at_links(text or "", context["reader"].plans)


def shown_state(thing: RunJson | ProgressJson) -> str:
    """The state of a run or a node, but that a success after a failure is not shown as a plain one."""
    return "recovered" if thing["recovered"] and thing["state"] == "succeeded" else thing["state"]


def as_of_a_run(word: str) -> str:
    """Returns the key in `LOOKS` for a run's activity or progress. A blocked run needs a person, unlike a node."""
    return "blocked run" if word == "blocked" else word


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
    "weekday": lambda rundate: f"{date.fromisoformat(rundate):%A}",
    "shown_state": shown_state,
    "as_of_a_run": as_of_a_run,
    "split_at_links": _split_at_links,
    "with_breaks": lambda text: text.replace("\r", "␍").replace("\n", "↵\n"),
    "number": "{:,}".format,
}


class Content(NamedTuple):
    """What a page says. Most depend on the reader's rights and not on who that is, so that readers can share them."""

    title: Markup
    section: str
    body: Markup
    made_at: datetime
    keeps_for: float | None  # seconds after which it may have changed with no turn of the engine; None if not live
    shape: str | None  # of its picture
    only_for: str | None  # the reader, if it goes by who that is


class Page(HTMLResponse):
    def __init__(self, request: Request, content: Content, status: int = 200) -> None:
        caller, daemon = getattr(request.state, "caller", None), request.app.state.context.service.context.daemon
        text = _templates.get_template("frame.html").render(
            content=content, user=caller and caller.identity, live=daemon, searched=request.query_params.get("q", "")
        )
        super().__init__(text.encode(errors="replace"), status)
        self.content = content


def render(request: Request, template: str, status: int = 200, plans: Collection[str] = (), /, **values: Any) -> Page:
    """Renders a template, which sets its `title`, and may set its `section`, `keeps_for` and `shape`."""
    context = request.app.state.context.service.context
    caller, now = getattr(request.state, "caller", None), datetime.now(context.site.zone)
    reader = Reader(caller and caller.identity, plans)
    given = {"reader": reader, "now": now, "view": View(request), "live": context.daemon}
    module = _templates.get_template(template).make_module(given | values)
    names = vars(module)
    sharing = names.get("keeps_for", KEEPS_FOR), names.get("shape"), reader.name_if_personal
    return Page(request, Content(names["title"], names.get("section", ""), Markup(module), now, *sharing), status)


async def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Page:
    """Renders a page off the engine's loop."""
    caller = getattr(request.state, "caller", None)
    plans = (await caller.call(ListNames()))["plans"] if caller else ()
    work = partial(render, request, template, status, plans, **values)
    return await asyncio.get_running_loop().run_in_executor(_RENDERERS, work)
