"""The forms that bear on all plans: maintenance and events."""

from collections.abc import Mapping
from typing import Any, ClassVar

from wloadctl.contract.events import SendEvent
from wloadctl.contract.maintenance import BeginMaintenance, EndMaintenance, MaintenanceJson
from wloadctl.contract.overview import Overview
from wloadctl.contract.waits import ListQueues
from wloadctl.times import parse_date, parse_time
from wloadctl.web.forms import Field, Form, Link, Outcome, Sent


class _MaintenanceForm(Form):
    section: ClassVar[str] = "Queues"
    back = Link("Queues", "/queues")

    async def open(self) -> None:
        self.queue = self.choices["queue"] or None
        self.target = f"queue {self.queue}" if self.queue else "all queues"

    async def facts(self) -> list[MaintenanceJson]:
        return [each for each in (await self.caller.call(Overview()))["maintenance"] if each["queue"] == self.queue]


class BeginMaintenanceForm(_MaintenanceForm):
    path = "/maintenance/on"

    async def open(self) -> None:
        await super().open()
        self.title = f"Begin maintenance of {self.target}"
        self.purpose = "Start no new job. Running jobs go on, and no due time is lost."
        self._until = self.choices["until"].strip() or None
        zone = self.caller.context.service.context.site.zone
        until = Field("until", "text", "Until", f"a time in {zone}; for good, if left empty", "YYYY-MM-DD HH:MM")
        self._earlier = await self.facts()
        replace = Field("replace", "flag", "Replace the maintenance that is in force.")
        self.fields = [Field("queue", "hidden"), until, *[replace] * bool(self._earlier)]

    def _request(self, **more: Any) -> BeginMaintenance:
        return BeginMaintenance(queue=self.queue, until=self._until, replace=bool(self.choices["replace"]), **more)

    async def preview(self) -> Mapping[str, object]:
        await self.caller.check(self._request(reason="a preview"))
        queues = [
            each for each in (await self.caller.call(ListQueues()))["queues"] if self.queue in (None, each["name"])
        ]
        context = self.caller.context.service.context
        until = context.iso(parse_time(self._until, context.site.zone)) if self._until else "somebody ends it"
        running, waiting = sum(len(each["holders"]) for each in queues), sum(each["depth"] for each in queues)
        counts = f"Running now: {running:,}. In line now: {waiting:,}."
        ends = (f" It would take the place of that by {each['actor']}: {each['reason']}" for each in self._earlier)
        return {"statement": f"Maintenance would hold {self.target} until {until}. {counts}{''.join(ends)}"}

    async def act(self, sent: Sent) -> Outcome:
        await self.caller.call(self._request(reason=sent.reason, request_key=sent.key))
        return Outcome(f"Maintenance of {self.target} has begun.", self.back)


class EndMaintenanceForm(_MaintenanceForm):
    path = "/maintenance/off"

    async def open(self) -> None:
        await super().open()
        self.title, self.purpose = (
            f"End maintenance of {self.target}",
            "Let jobs start again, unless another maintenance holds them.",
        )

    async def preview(self) -> Mapping[str, object]:
        found = await self.facts()
        await self.caller.check(EndMaintenance(queue=self.queue))
        ends = (f"This would end the maintenance that {each['actor']} began: {each['reason']}" for each in found)
        return {"statement": "".join(ends)}

    async def act(self, sent: Sent) -> Outcome:
        await self.caller.call(EndMaintenance(queue=self.queue, reason=sent.reason, request_key=sent.key))
        return Outcome(f"Maintenance of {self.target} has ended.", self.back)


class EventForm(Form):
    path = "/event"
    section = "Tonight"
    takes_reason = False
    back = Link("Tonight", "/")

    async def open(self) -> None:
        self._name, self._date = self.choices["name"], parse_date(self.choices["date"]).isoformat()
        self.title, self.purpose = f"Send {self._name}", "Record the event, as a plan that sends it would."

    async def facts(self) -> None:
        """Reads nothing, since an event that is sent twice is still one event."""

    async def preview(self) -> Mapping[str, object]:
        await self.caller.check(SendEvent(name=self._name, date=self._date))
        return {"statement": f"Every run for {self._date} that waits for this event would go on, in any plan."}

    async def act(self, sent: Sent) -> Outcome:
        await self.caller.call(SendEvent(name=self._name, date=self._date, request_key=sent.key))
        return Outcome(f"{self._name} was sent for {self._date}.", self.back)


FORMS = (BeginMaintenanceForm, EndMaintenanceForm, EventForm)
