"""The forms that start, turn off and replace plans."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, cast

from wloadctl.contract.audit import AuditEntryJson, ListAudit
from wloadctl.contract.grid import ReadGrid, ReadTimetable
from wloadctl.contract.loading import Load, LoadedJson
from wloadctl.contract.plans import SetDisabled
from wloadctl.contract.roles import Role
from wloadctl.contract.stamps import FindUse, ReadStamps
from wloadctl.contract.starting import Trigger, TriggeredJson
from wloadctl.contract.variables import ReadVariables
from wloadctl.contract.versions import Rollback
from wloadctl.errors import Refusal
from wloadctl.times import parse_rundate
from wloadctl.web.forms import Field, Form, Link, Outcome, Sent
from wloadctl.web.links import url
from wloadctl.web.rendering import day

DATE = "YYYY-MM-DD"


class _PlanForm(Form):
    section: ClassVar[str] = "Plans"

    @property
    def subject(self) -> str:
        return f"plan {self.plan}"

    async def open(self) -> None:
        self.plan = self.parts["name"]
        self.back = Link(self.plan, url("plans", self.plan))

    async def facts(self) -> object:
        return await self.caller.call(ReadStamps(plan=self.plan))

    async def latest_acts(self) -> Sequence[AuditEntryJson]:
        return await self.caller.call(ListAudit(plan=self.plan, limit=3))


class StartForm(_PlanForm):
    async def open(self) -> None:
        await super().open()
        self._defaults = await self.caller.call(ReadVariables(plan=self.plan))
        self.zone = (await self.caller.call(ReadTimetable(plan=self.plan)))["zone"]

    def start_fields(self) -> list[Field]:
        examples = "\n".join(f"{name}={value}" for name, value in self._defaults.items())
        return [
            Field("variables", "lines", "Variables", "one NAME=VALUE on each line", examples),
            Field("only", "lines", "Only these nodes", "one on each line; all, if left empty"),
            Field("downstream", "flag", "And all that depends on them."),
        ]

    def _lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.choices[name].splitlines() if line.strip()]

    def start_choices(self) -> dict[str, Any]:
        variables = {}
        for line in self._lines("variables"):
            name, equals, value = (part.strip() for part in line.partition("="))
            if not equals:
                raise Refusal(f"{line!r} has no =; write NAME=VALUE, one on each line")
            if name in variables:
                raise Refusal(f"{name} is given twice; remove one line")
            variables[name] = value
        return {"variables": variables, "only": self._lines("only"), "downstream": bool(self.choices["downstream"])}


class TriggerForm(StartForm):
    path = "/plans/{name}/trigger"

    async def open(self) -> None:
        await super().open()
        self.title, self.purpose = f"Trigger {self.plan}", "Start a run now."
        self.fields = [
            Field("date", "text", "Run date", f"or a due time in {self.zone}; today's, if left empty", DATE),
            *self.start_fields(),
        ]

    def _request(self, **more: Any) -> Trigger:
        return Trigger(target=self.plan, date=self.choices["date"].strip() or None, **self.start_choices(), **more)

    async def preview(self) -> Mapping[str, object]:
        rehearsal = await self.caller.call(self._request(dry_run=True))
        return {
            "start": rehearsal,
            "given": self.start_choices()["variables"],
            "rehearsal": rehearsal,
            "zone": self.zone,
        }

    async def used_at(self, key: str) -> str | None:
        return await self.caller.call(FindUse(key=key, plan=self.plan))

    async def act(self, sent: Sent) -> Outcome:
        request = self._request(reason=sent.reason, request_key=sent.key)
        run = cast(TriggeredJson, await self.caller.call(request))
        name = f"{self.plan} #{run['run']}"
        given = ", ".join(f"{variable}={value}" for variable, value in request.variables.items())
        text = f"Run {run['run']} of {self.plan} was triggered for {day(run['rundate'])}"
        return Outcome(
            f"{text}, with {given}." if given else f"{text}.", Link(name, url("runs", run["run"])), run["notes"]
        )


class DisableForm(_PlanForm):
    path = "/plans/{name}/disable"
    disables: ClassVar[bool] = True

    async def open(self) -> None:
        await super().open()
        self._node = self.choices["node"] or None
        self._target = f"{self._node} of {self.plan}" if self._node else self.plan
        self.title = f"{'Disable' if self.disables else 'Enable'} {self._target}"
        self.purpose = "Runs that have started are not changed."
        until = Field("until", "text", "Until", "the last run date to leave out; for good, if left empty", DATE)
        self.fields = [Field("node", "hidden"), *[until] * self.disables]

    def _until(self) -> str | None:
        return parse_rundate(self.choices["until"].strip() or None) if self.disables else None

    def _span(self) -> str:
        return f"up to and including {day(until)}" if (until := self._until()) else "until it is enabled"

    def _request(self, **more: Any) -> SetDisabled:
        return SetDisabled(plan=self.plan, node=self._node, until=self._until(), disabled=self.disables, **more)

    async def preview(self) -> Mapping[str, object]:
        await self.caller.check(self._request())
        if self.disables:
            effect = "be skipped in new runs" if self._node else "start no run by itself"
            return {"statement": f"{self._target} would {effect}, {self._span()}."}
        effect = "run in new runs" if self._node else "start runs by itself"
        return {"statement": f"{self._target} would {effect} again. Nothing from the past would be started."}

    async def act(self, sent: Sent) -> Outcome:
        await self.caller.call(self._request(reason=sent.reason, request_key=sent.key))
        return Outcome(f"{self._target} was {f'disabled {self._span()}' if self.disables else 'enabled'}.", self.back)


class EnableForm(DisableForm):
    path = "/plans/{name}/enable"
    disables = False


class LoadForm(_PlanForm):
    path = "/plans/{name}/load"
    role = Role.ADMIN

    async def open(self) -> None:
        await super().open()
        self.title = f"Load {self.plan} again"
        self.purpose = "Read its files as they are now. Runs that have been made keep their own copies."
        self._loaded = await self.caller.call(ReadGrid(plan=self.plan, limit=0))
        own = Field("own_schedule", "flag", "Go back to the schedule in its file.")
        self.fields = [own] * self._loaded["timetable"]["is_overridden"]

    async def load(self, **more: Any) -> LoadedJson:
        file, encoding = self._loaded["file"], self._loaded["encoding"]
        schedule = () if self.choices["own_schedule"] else None
        [loaded] = await self.caller.call(
            Load(files=[file], name=self.plan, encoding=encoding, schedule=schedule, **more)
        )
        return loaded

    async def facts(self) -> object:
        loaded = await self.load(dry_run=True)
        return loaded["version"], loaded["difference"], loaded["schedule"]

    async def preview(self) -> Mapping[str, object]:
        return {"loaded": await self.load(dry_run=True)}

    async def act(self, sent: Sent) -> Outcome:
        loaded = await self.load(reason=sent.reason, request_key=sent.key)
        result = "is now at" if loaded["new_version"] else "is unchanged, at"
        return Outcome(f"{self.plan} {result} version {loaded['version']}.", self.back, loaded["notes"])


class RollbackForm(LoadForm):
    path = "/plans/{name}/rollback"

    async def open(self) -> None:
        await super().open()
        self._to = int(to) if (to := self.choices["to"][:10]).isdecimal() else None
        self.title = f"Roll {self.plan} back" + (f" to version {self._to}" if self._to else "")
        self.purpose = "Load that text again, as a new version. The plan's files are not changed."
        self.fields = ()

    async def load(self, **more: Any) -> LoadedJson:
        return await self.caller.call(Rollback(plan=self.plan, to=self._to, **more))


FORMS = (TriggerForm, DisableForm, EnableForm, LoadForm, RollbackForm)
