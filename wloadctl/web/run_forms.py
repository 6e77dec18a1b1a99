"""The forms that mend one run."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, cast

from wloadctl.contract.actions import DECISIONS, REPAIRS, Verb
from wloadctl.contract.audit import AuditEntryJson, ListAudit
from wloadctl.contract.nodes import ReadNode
from wloadctl.contract.repairs import Repair, RepairedJson
from wloadctl.contract.runs import ReadSummary, RunJson
from wloadctl.contract.stamps import ReadStamps
from wloadctl.contract.states import RunState, in_words
from wloadctl.contract.variables import ReadVariables, SetVariable
from wloadctl.errors import NotFound
from wloadctl.web.available_actions import label_of
from wloadctl.web.forms import Field, Form, Link, Outcome, Sent
from wloadctl.web.links import url
from wloadctl.web.rendering import day
from wloadctl.wording import quoted


def verb_among(verbs: Collection[Verb], word: str) -> Verb:
    if word not in verbs:
        raise NotFound(f"there is no such repair; choose from {', '.join(verbs)}")
    return Verb(word)


def option_fields(verb: Verb, options: Iterable[str]) -> list[Field]:
    return [Field(name, "flag", REPAIRS[verb].options[name]) for name in options]


def flags_of(form: Form) -> dict[str, Any]:
    """Reads the flags. `stop_cleanup` is always given, so that no cancel counts as the second."""
    return {"stop_cleanup": False} | {
        each.name: bool(form.choices[each.name]) for each in form.fields if each.kind == "flag"
    }


def confirmed(verb: Verb, sent: Sent) -> dict[str, Any]:
    """Gives a repair's arguments that come with its confirmation. A resume keeps to the failures of its preview."""
    return {"reason": sent.reason, "request_key": sent.key, "failed_by": sent.seen_at if verb is Verb.RESUME else None}


def title_of(form: Form, verb: Verb, target: str) -> str:
    """Words a repair for its heading and its button."""
    return f"{label_of(verb)} {target}" + (" and stop the clean-up" if flags_of(form)["stop_cleanup"] else "")


class _RunForm(Form):
    section: ClassVar[str] = "Runs"
    run: RunJson

    async def open(self) -> None:
        self.run = run = await self.caller.call(ReadSummary(run=self.parts["run"]))
        self.back = Link(f"{run['plan']} #{run['run']} for {day(run['rundate'])}", url("runs", run["run"]))

    async def latest_acts(self) -> Sequence[AuditEntryJson]:
        return await self.caller.call(ListAudit(run=str(self.run["run"]), limit=3))


class RepairForm(_RunForm):
    path = "/runs/{run}/{action}"

    async def open(self) -> None:
        self._verb, self._node = verb_among(REPAIRS, self.parts["action"]), self.choices["node"] or None
        await super().open()
        self.fields = [Field("node", "hidden"), *option_fields(self._verb, REPAIRS[self._verb].options)]
        self.title = title_of(self, self._verb, self._node or f"run {self.run['run']}")
        self.purpose = REPAIRS[self._verb].help

    def _request(self, **more: Any) -> Repair:
        return Repair(action=self._verb, run=str(self.run["run"]), node=self._node, **flags_of(self), **more)

    async def facts(self) -> object:
        target = f"{self.run['run']}/{self._node or ''}"
        return await self.caller.call(ReadStamps(targets=[target]))

    async def preview(self) -> Mapping[str, object]:
        rehearsal = await self.caller.call(self._request(dry_run=True))
        if self._verb not in DECISIONS:
            return {"rehearsal": rehearsal}
        node = await self.caller.call(ReadNode(run=str(self.run["run"]), node=self._node or "", limit=1))
        return {"rehearsal": rehearsal, "guard": node}

    async def act(self, sent: Sent) -> Outcome:
        request = self._request(**confirmed(self._verb, sent))
        run = cast(RepairedJson, await self.caller.call(request))
        subject = f"{self._node} in run {run['run']}" if self._node else f"Run {run['run']}"
        notes = [f"{path} has changed, and the run keeps its own copy" for path in run["changed_files"]]
        if self._verb is Verb.CANCEL and not run["ended_at"]:
            notes.append(
                "its clean-up is stopped too"
                if request.stop_cleanup
                else "its finally groups still run, if any; if only they were left, the run ends as its work did"
            )
        elif self._verb is Verb.RESUME and self.run["state"] == RunState.RUNNING:
            notes.append("any job that has failed since your preview is left as it is")
        elif run["state"] == "queued":
            notes.append(f"the run {in_words(run['state'])}" + (f": {run['reason']}" if run["reason"] else ""))
        return Outcome(f"{subject} was {REPAIRS[self._verb].done}.", self.back, [*notes, *run["notes"]])


class VariableForm(_RunForm):
    path = "/runs/{run}/variable"

    async def open(self) -> None:
        await super().open()
        self._name, self._number = self.choices["name"], str(self.run["run"])
        self.title = f"Set {self._name}"
        self.purpose = f"In run {self._number} only. Jobs that have started keep the value that they got."
        self.value = await self.facts() or ""
        self.has_lines = "\n" in self.value or bool(self.choices["lines"])
        self.fields = [Field("name", "hidden")]
        self.fields += [Field("lines", "flag", "The value has several lines.")] * ("\n" not in self.value)

    def _request(self, **more: Any) -> SetVariable:
        return SetVariable(run=self._number, plan=None, name=self._name, **more)

    async def facts(self) -> str | None:
        return (await self.caller.call(ReadVariables(run=self._number))).get(self._name)

    async def preview(self) -> Mapping[str, object]:
        await self.caller.check(self._request(value=self.value))
        value = await self.facts()
        return {"statement": f"{self._name} has no value yet."} if value is None else {"variables": {self._name: value}}

    async def act(self, sent: Sent) -> Outcome:
        await self.caller.call(self._request(value=sent.value, reason=sent.reason, request_key=sent.key))
        return Outcome(f"{self._name} was set to {quoted(sent.value)} in run {self._number}.", self.back)


FORMS = (VariableForm, RepairForm)
