"""What every page that changes something does: it previews, acts once, and says what it did.

A GET shows the preview, and a POST to the same address acts. The choices are all in that address, so what is done is
what was previewed. So is the form's key: once it has acted, that address shows the outcome, to a second click and to
Back alike. The form also carries a stamp of the facts that its preview rested on, and does nothing if they differ.
That stops a second operator. A restart of the daemon forgets the outcomes, and the store then says which keys are used.
"""

import asyncio
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Annotated, ClassVar, NamedTuple
from weakref import WeakValueDictionary

from fastapi import APIRouter, Query, Request
from fastapi import Form as Posted
from starlette.responses import RedirectResponse, Response

from wloadctl.api.callers import ApiCaller, at_least
from wloadctl.api.lazy import lazy_route
from wloadctl.contract.audit import AuditEntryJson
from wloadctl.contract.roles import Role
from wloadctl.contract.stamps import FindUse
from wloadctl.errors import Forbidden, Refusal, Unavailable
from wloadctl.web.rendering import View, page

MOST_OUTCOMES = 1000
DONE, DONE_IN_PART, NOT_DONE, SENT_BEFORE = "Done", "Done in part", "Nothing was done", "Sent before"

_Key = Annotated[str, Query(alias="form", pattern="^([0-9a-f]{32})?$")]


class Link(NamedTuple):
    label: str
    address: str


class Field(NamedTuple):
    """A choice. Its kind is text, lines, flag or hidden."""

    name: str
    kind: str
    label: str = ""
    hint: str = ""
    example: str = ""


class Sent(NamedTuple):
    """What the person gave when confirming."""

    reason: str
    key: str
    value: str
    seen_at: str  # when the preview was made


class Outcome(NamedTuple):
    text: str
    onward: Link
    notes: Sequence[str] = ()
    heading: str = DONE


class Changed(Refusal):
    """The facts are no longer those that the preview rested on."""

    def __init__(self) -> None:
        super().__init__(
            "Things have changed since your preview. Read the new one below, and confirm again if need be."
        )


class Form(ABC):
    """One action, with the choices of one request."""

    path: ClassVar[str]
    role: ClassVar[Role] = Role.OPERATOR
    section: ClassVar[str]
    takes_reason: ClassVar[bool] = True

    title: str
    purpose: str
    back: Link
    fields: Sequence[Field] = ()
    value: str | None = None  # a text to edit that needs no preview, and so is sent with the reason
    has_lines = False  # that value may have line breaks
    stamp = ""  # of the facts, as they were last looked at

    def __init__(self, request: Request) -> None:
        self.caller: ApiCaller = request.state.caller
        self.parts: Mapping[str, str] = request.path_params
        self.choices = View(request)

    @property
    def subject(self) -> str:
        """Names what the form acts on. Forms with the same subject take turns, from the stamp to the act."""
        return self.section

    @abstractmethod
    async def open(self) -> None:
        """Sets the title, the purpose, the way back and the fields. It refuses only what no choice could mend."""

    @abstractmethod
    async def facts(self) -> object:
        """Reads what must not change between the preview and the act."""

    async def look(self) -> None:
        self.stamp = sha256(repr(await self.facts()).encode()).hexdigest()

    async def hold_to(self, stamp: str) -> None:
        """Refuses unless things are as the preview had them."""
        await self.look()
        if stamp != self.stamp:
            raise Changed

    async def used_at(self, key: str) -> str | None:
        return await self.caller.call(FindUse(key=key))

    @abstractmethod
    async def preview(self) -> Mapping[str, object]:
        """Gives the parts of `previews.html` to show. It changes nothing, and refuses what the act would."""

    @abstractmethod
    async def act(self, sent: Sent) -> Outcome: ...

    async def latest_acts(self) -> Sequence[AuditEntryJson]:
        """Reads what people have done to the subject of late, for somebody who has come too late."""
        return []


class Forms:
    def __init__(self, kinds: Sequence[type[Form]], after_each_act: Callable[[], None]) -> None:
        self._after_each_act = after_each_act
        self._outcomes: dict[tuple[str, str], Outcome] = {}  # by who acted, and the form's key
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.router = APIRouter(
            routes=[lazy_route(each.path, ["GET", "POST"], partial(self._add, each)) for each in kinds]
        )

    def _add(self, kind: type[Form], router: APIRouter) -> None:
        @router.get(kind.path, dependencies=[at_least(kind.role)])
        async def show(request: Request, key: _Key = "") -> Response:
            form = kind(request)
            if outcome := self._outcomes.get((form.caller.identity.name, key)):
                return await page(request, "outcome.html", form=form, outcome=outcome, at=None)
            await form.open()
            if key and (at := await form.used_at(key)):
                text = "This form had been carried out already, so nothing was done now."
                return await page(
                    request, "outcome.html", form=form, outcome=Outcome(text, form.back, (), SENT_BEFORE), at=at
                )
            return await _previewed(request, form, key or secrets.token_hex(16))

        @router.post(kind.path, dependencies=[at_least(kind.role)])
        async def send(
            request: Request,
            key: Annotated[str, Query(alias="form", pattern="^[0-9a-f]{32}$")],
            stamp: Annotated[str, Posted()] = "",
            reason: Annotated[str, Posted()] = "",
            value: Annotated[str, Posted()] = "",
        ) -> Response:
            seen_at, _, stamp = stamp.partition(" ")
            sent = Sent(reason, key, value.replace("\r\n", "\n"), seen_at)
            return await self._send(request, kind(request), stamp, sent)

    async def _send(self, request: Request, form: Form, stamp: str, sent: Sent) -> Response:
        whose = form.caller.identity.name, sent.key
        await form.open()
        try:
            async with self._turns.setdefault(form.subject, asyncio.Lock()):
                if whose not in self._outcomes and not await form.used_at(sent.key):
                    self._outcomes[whose] = await _act(form, stamp, sent)
                    self._outcomes = dict(list(self._outcomes.items())[-MOST_OUTCOMES:])
                    self._after_each_act()
        except (Forbidden, Unavailable):
            raise
        except Refusal as problem:
            acts = await form.latest_acts() if isinstance(problem, Changed) else []
            return await _previewed(request, form, sent.key, sent, str(problem), acts)
        return RedirectResponse(form.choices.but(), 303)


async def _act(form: Form, stamp: str, sent: Sent) -> Outcome:
    if form.takes_reason and not sent.reason.strip():
        raise Refusal("Give a reason, for the audit trail.")
    await form.hold_to(stamp)
    return await form.act(sent)


async def _previewed(
    request: Request,
    form: Form,
    key: str,
    sent: Sent | None = None,
    refusal: str = "",
    acts: Sequence[AuditEntryJson] = (),
) -> Response:
    """Shows the form. A preview that is refused says so in its place, where a choice may lift the refusal."""
    try:
        if (daemon := form.caller.context.service.context.daemon).role == "standby":
            raise Unavailable(f"This daemon is a standby, and changes nothing: {daemon.trouble}")
        seen_at = datetime.now(UTC).isoformat()
        await form.look()  # first, so that whatever happens during the preview counts as a change
        preview, stamp, problem = await form.preview(), f"{seen_at} {form.stamp}", None
    except Refusal as error:
        stamp, preview, problem = "", {}, str(error)
    values = {"key": key, "stamp": stamp, "preview": preview, "problem": problem, "refusal": refusal, "acts": acts}
    return await page(request, "form.html", 409 if refusal else 200, form=form, sent=sent, **values)
