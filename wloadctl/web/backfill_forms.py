"""The forms that make a backfill, and steer it."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, cast

from wloadctl.contract.actions import REPAIRS, Verb
from wloadctl.contract.backfill_names import backfill_name, backfill_number
from wloadctl.contract.backfills import STEERING, Backfill, QueuedRunJson, ReadBackfill, SteerBackfill
from wloadctl.contract.states import RunState
from wloadctl.errors import NotFound, Refusal
from wloadctl.web.forms import DONE, DONE_IN_PART, NOT_DONE, Field, Form, Link, Outcome, Sent
from wloadctl.web.links import url
from wloadctl.web.plan_forms import DATE, StartForm
from wloadctl.web.run_forms import flags_of, option_fields, title_of, verb_among
from wloadctl.wording import counted

_BACKFILL_FLAGS = {
    "missing": "Only what has not passed, or is stale.",
    "across_plans": "And all that other plans built on it.",
    "newest_first": "The newest first.",
}


class BackfillForm(StartForm):
    path = "/plans/{name}/backfill"

    async def open(self) -> None:
        await super().open()
        self.title = f"Backfill {self.plan}"
        self.purpose = "Run every due time of a range, as one backfill that yields to all other runs."
        ends = [
            Field("first", "text", "From", f"a run date, or a time in {self.zone}", DATE),
            Field("last", "text", "To", "inclusive, and likewise", DATE),
        ]
        self.fields = [
            *ends,
            *(Field(name, "flag", words) for name, words in _BACKFILL_FLAGS.items()),
            Field("parallel", "text", "Places of its own", "beside maxruns; none, if left empty"),
            Field("max_failures", "text", "Pause after this many failures", "never, if left empty"),
            *self.start_fields(),
        ]

    def _number(self, name: str) -> int | None:
        if (text := self.choices[name].strip()) and not (text.isascii() and text.isdigit() and len(text) < 10):
            raise Refusal(f"{text!r} is no whole number; write one, or leave the field empty")
        return int(text) if text else None

    def _request(self, **more: Any) -> Backfill:
        first, last = self.choices["first"].strip(), self.choices["last"].strip()
        if not (first and last):
            raise Refusal("Give the first and the last date, and choose Preview.")
        more |= {name: bool(self.choices[name]) for name in _BACKFILL_FLAGS}
        more |= {name: self._number(name) for name in ("parallel", "max_failures")}
        return Backfill(plan=self.plan, first=first, last=last, **self.start_choices(), **more)

    async def preview(self) -> Mapping[str, object]:
        request = self._request(dry_run=True)
        return {"planned": await self.caller.call(request), "variables": request.variables, "zone": self.zone}

    async def act(self, sent: Sent) -> Outcome:
        request = self._request(reason=sent.reason, request_key=sent.key)
        made = cast(list[QueuedRunJson], await self.caller.call(request))
        if not made:
            return Outcome("Each of those partitions has passed, or has a run under way.", self.back, (), NOT_DONE)
        runs = " and ".join(f"{counted(n, 'run')} of {name}" for name, n in Counter(it["plan"] for it in made).items())
        name = backfill_name(number := made[0]["backfill"] or 0)
        onward = Link(name, url("backfills", number))
        return Outcome(f"Queued {runs}, from {request.first} to {request.last}, as {name}.", onward)


class SteeringForm(Form):
    path = "/backfills/{number}/{action}"
    section = "Backfills"

    async def open(self) -> None:
        self._verb, self._name = verb_among(STEERING, self.parts["action"]), f"backfill:{self.parts['number']}"
        if not (number := backfill_number(self._name)):
            raise NotFound(f"there is no {self._name}")
        options, self.purpose = STEERING[self._verb]
        self._number, self.back = number, Link(self._name, url("backfills", number))
        self.fields = option_fields(self._verb, options)
        self.title = title_of(self, self._verb, self._name)

    def _request(self, **more: Any) -> SteerBackfill:
        return SteerBackfill(action=self._verb, backfill=self._number, **flags_of(self), **more)

    async def facts(self) -> object:
        """Its runs may go on, but a failure that the preview did not have is not acknowledged."""
        found = await self.caller.call(ReadBackfill(backfill=self._number))
        failures = found["counts"].get(RunState.FAILED) if self._verb is Verb.ACK else None
        return found["state"], found["reason"], found["ended_at"], failures

    async def preview(self) -> Mapping[str, object]:
        found = await self.caller.call(self._request(dry_run=True))
        done = "held back" if self._verb is Verb.PAUSE else REPAIRS[self._verb].done
        statement = f"{counted(len(found['concerned']), 'run')} of {self._name} would be {done}."
        targets = [{"run": number, "node": None} for number in found["concerned"]]
        return {"statement": statement, "targets": targets, "refused": found["notes"]}

    async def act(self, sent: Sent) -> Outcome:
        found = await self.caller.call(self._request(reason=sent.reason, request_key=sent.key))
        text = (
            f"{self._name} was {REPAIRS[self._verb].done}, which concerned {counted(len(found['concerned']), 'run')}."
        )
        return Outcome(text, self.back, found["notes"], DONE_IN_PART if found["notes"] else DONE)


FORMS = (BackfillForm, SteeringForm)
