"""The forms that mend runs."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, cast

from wloadctl.contract.actions import DECISIONS, REPAIRS, Verb
from wloadctl.contract.audit import AuditEntryJson, ListAudit
from wloadctl.contract.nodes import ReadNode
from wloadctl.contract.repairs import Repair, RepairedJson, RepairMany, TargetResultJson, describe_target
from wloadctl.contract.runs import ReadSummary, RunJson
from wloadctl.contract.search import FindNodes
from wloadctl.contract.stamps import ReadStamp
from wloadctl.contract.states import State, in_words
from wloadctl.contract.variables import ReadVariables, SetVariable
from wloadctl.errors import NotFound, Refusal
from wloadctl.web.available_actions import label_of
from wloadctl.web.forms import Field, Form, Link, Outcome, Sent
from wloadctl.web.rendering import day, url
from wloadctl.wording import counted

MOST_TARGETS = 1000


def _verb(word: str) -> Verb:
    if word not in REPAIRS:
        raise NotFound(f"there is no such repair; choose from {', '.join(REPAIRS)}")
    return Verb(word)


def _option_fields(verb: Verb) -> list[Field]:
    return [Field(name, "flag", words) for name, words in REPAIRS[verb].options.items()]


def _options(form: Form, verb: Verb) -> dict[str, Any]:
    """Reads the flags. `stop_cleanup` is always given, so that no cancel counts as the second."""
    return {"stop_cleanup": False} | {name: bool(form.choices[name]) for name in REPAIRS[verb].options}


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
        self._verb, self._node = _verb(self.parts["action"]), self.choices["node"] or None
        await super().open()
        self._target = self._node or f"run {self.run['run']}"
        self.title, self.purpose = f"{label_of(self._verb)} {self._target}", REPAIRS[self._verb].help
        self.fields = [Field("node", "hidden"), *_option_fields(self._verb)]

    def _request(self, **more: Any) -> Repair:
        return Repair(
            action=self._verb, run=str(self.run["run"]), node=self._node, **_options(self, self._verb), **more
        )

    async def facts(self) -> object:
        target = f"{self.run['run']}/{self._node or ''}"
        return await self.caller.call(ReadStamp(targets=[target], with_failures=self._verb is Verb.RESUME))

    async def preview(self) -> Mapping[str, object]:
        rehearsal = await self.caller.call(self._request(dry_run=True))
        if self._verb not in DECISIONS:
            return {"rehearsal": rehearsal}
        node = await self.caller.call(ReadNode(run=str(self.run["run"]), node=self._node or "", limit=1))
        return {"rehearsal": rehearsal, "guard": node}

    async def act(self, sent: Sent) -> Outcome:
        request = self._request(reason=sent.reason, request_key=sent.key)
        run = cast(RepairedJson, await self.caller.call(request))
        subject = f"{self._node} in run {run['run']}" if self._node else f"Run {run['run']}"
        notes = [f"{path} has changed, and the run keeps its own copy" for path in run["changed_files"]]
        if self._verb is Verb.CANCEL and not run["ended_at"]:
            notes.append(
                "its clean-up is stopped too" if request.stop_cleanup else "its finally groups still run, if any"
            )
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

    async def facts(self) -> str | None:
        return (await self.caller.call(ReadVariables(run=self._number))).get(self._name)

    async def preview(self) -> Mapping[str, object]:
        value = await self.facts()
        return {"statement": f"{self._name} has no value yet."} if value is None else {"variables": {self._name: value}}

    async def act(self, sent: Sent) -> Outcome:
        given = {"name": self._name, "value": sent.value, "reason": sent.reason, "request_key": sent.key}
        await self.caller.call(SetVariable(run=self._number, plan=None, **given))
        return Outcome(f"{self._name} was set in run {self._number}.", self.back)


class ManyForm(Form):
    """One repair for the runs or nodes that are ticked, or with `every` for all the nodes that a filter finds."""

    path = "/mend"
    section = "Runs"

    async def open(self) -> None:
        choices = self.choices
        self._verb, self._targets = _verb(choices["action"]), choices.all("target")
        self.back = (
            Link(f"run {choices['run']}", url("runs", choices["run"])) if choices["run"] else Link("Runs", "/runs")
        )
        self._count = len(self._targets)
        if choices["every"]:
            state = State(choices["state"]) if choices["state"] in list(State) else None
            query = FindNodes(run=choices["run"], text=choices["text"], state=state, limit=MOST_TARGETS)
            found = await self.caller.call(query)
            self._targets = [f"{found['run']['run']}/{node['name']}" for node in found["nodes"]]
            self._count = found["total"]
        self._noun = "job" if choices["run"] else "run"
        self.title = f"{label_of(self._verb)} {counted(self._count, self._noun)}"
        self.purpose = f"For each: {REPAIRS[self._verb].help}"
        hidden = (Field(name, "hidden") for name in ("action", "target", "run", "every", "state", "text"))
        self.fields = [*hidden, *_option_fields(self._verb)]

    def _request(self, **more: Any) -> RepairMany:
        return RepairMany(action=self._verb, targets=self._targets, **_options(self, self._verb), **more)

    async def facts(self) -> object:
        if not 0 < self._count <= MOST_TARGETS:
            raise Refusal(f"Go back, and choose from 1 to {MOST_TARGETS:,} {self._noun}s.")
        return await self.caller.call(ReadStamp(targets=self._targets, with_failures=self._verb is Verb.RESUME))

    async def preview(self) -> Mapping[str, object]:
        found = await self.caller.call(self._request(dry_run=True, reason=""))
        if not found["preview"]:
            raise Refusal("\n".join(_refusals(found["results"])))
        taken = [describe_target(each) for each in found["results"] if not each["refusal"]]
        return {"targets": taken, "refused": _refusals(found["results"]), "rehearsal": found["preview"]}

    async def act(self, sent: Sent) -> Outcome:
        results = (await self.caller.call(self._request(reason=sent.reason, request_key=sent.key)))["results"]
        refusals = _refusals(results)
        count = len(results) - len(refusals)
        text = f"{counted(count, self._noun)} {'was' if count == 1 else 'were'} {REPAIRS[self._verb].done}"
        return Outcome(f"{text}, and {len(refusals):,} refused." if refusals else f"{text}.", self.back, refusals)


def _refusals(results: Sequence[TargetResultJson]) -> list[str]:
    return [f"{describe_target(each)} is left out: {each['refusal']}" for each in results if each["refusal"]]


FORMS = (VariableForm, RepairForm, ManyForm)
