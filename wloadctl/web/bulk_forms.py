"""The form that mends many runs or jobs at once.

Its stamp has one for each target that the preview showed. So a target that has moved on since is left out, and does not
hold up the others, and one that has come to match since is not touched.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from wloadctl.contract.actions import REPAIRS, Verb
from wloadctl.contract.repairs import RepairMany, TargetResultJson, describe_target, split_target
from wloadctl.contract.search import FindNodes
from wloadctl.contract.stamps import ReadStamps
from wloadctl.errors import Refusal
from wloadctl.web.available_actions import IN_BULK
from wloadctl.web.filters import by_state
from wloadctl.web.forms import DONE_IN_PART, NOT_DONE, Changed, Field, Form, Link, Outcome, Sent
from wloadctl.web.links import url
from wloadctl.web.run_forms import confirmed, flags_of, option_fields, title_of, verb_among
from wloadctl.wording import counted

MOST_TARGETS = 1000
_GOING_BACK = (Verb.RESUME, Verb.RERUN, Verb.PASS)  # with `force` these would repeat what a later run has done


class BulkForm(Form):
    """One repair for the runs or nodes that are ticked, or with `every` for all the nodes that a filter finds."""

    path = "/mend"
    section = "Runs"

    async def open(self) -> None:
        choices = self.choices
        self._verb, run = verb_among(IN_BULK, choices["action"]), choices["run"]
        self.back = Link(f"run {run}", url("runs", run)) if run else Link("Runs", "/runs")
        self._noun, self._targets = "job" if run else "run", choices.all("target")
        self._count = len(self._targets)
        if choices["every"]:
            state = by_state(choices["state"], "recovered")
            found = await self.caller.call(
                FindNodes(run=run, text=choices["text"].strip(), limit=MOST_TARGETS, **state)
            )
            self._targets = [f"{found['run']['run']}/{node['name']}" for node in found["nodes"]]
            self._count = found["total"]
        hidden = (Field(name, "hidden") for name in ("action", "target", "run", "every", "state", "text"))
        options = (each for each in REPAIRS[self._verb].options if each != "force" or self._verb not in _GOING_BACK)
        self.fields = [*hidden, *option_fields(self._verb, options)]
        self.title = title_of(self, self._verb, counted(self._count, self._noun))
        self.purpose = f"For each: {REPAIRS[self._verb].help}"

    async def _stamps(self, targets: Sequence[str]) -> dict[str, str]:
        return await self.caller.call(ReadStamps(targets=targets))

    def _request(self, targets: Sequence[str], **more: Any) -> RepairMany:
        return RepairMany(action=self._verb, targets=targets, **flags_of(self), **more)

    async def facts(self) -> dict[str, str]:
        if not 0 < self._count <= MOST_TARGETS:
            raise Refusal(f"Go back, and choose from 1 to {MOST_TARGETS:,} {self._noun}s.")
        return await self._stamps(self._targets)

    async def look(self) -> None:
        self._seen = await self.facts()

    async def preview(self) -> Mapping[str, object]:
        targets = list({split_target(each): each for each in self._targets}.values())
        found = await self.caller.call(self._request(targets, dry_run=True, reason=""))
        if not found["preview"]:
            raise Refusal("\n".join(_refusals(found["results"])))
        taken = {target: each for target, each in zip(targets, found["results"], strict=True) if not each["refusal"]}
        self.stamp = json.dumps({target: self._seen[target] for target in taken})
        self.title = title_of(self, self._verb, counted(len(taken), self._noun))
        return {"targets": list(taken.values()), "refused": _refusals(found["results"]), "rehearsal": found["preview"]}

    async def hold_to(self, stamp: str) -> None:
        try:
            seen = TypeAdapter(dict[str, str]).validate_json(stamp)
        except ValidationError:
            raise Changed from None
        now = await self._stamps(list(seen))
        self._unchanged = [target for target in seen if now[target] == seen[target]]
        self._moved = [split_target(target) for target in seen if now[target] != seen[target]]
        if not self._unchanged:
            raise Changed

    async def act(self, sent: Sent) -> Outcome:
        request = self._request(self._unchanged, **confirmed(self._verb, sent))
        results = (await self.caller.call(request))["results"]
        count = sum(not each["refusal"] for each in results)
        moved = (f"{node} in run {run}" if node else f"run {run}" for run, node in self._moved)
        refusals = [*_refusals(results), *(f"{each} is left out: it has changed since your preview" for each in moved)]
        text = f"{counted(count, self._noun)} {'was' if count == 1 else 'were'} {REPAIRS[self._verb].done}"
        if not refusals:
            return Outcome(f"{text}.", self.back)
        return Outcome(
            f"{text}, and {len(refusals):,} left out.", self.back, refusals, DONE_IN_PART if count else NOT_DONE
        )


def _refusals(results: Sequence[TargetResultJson]) -> list[str]:
    return [f"{describe_target(each)} is left out: {each['refusal']}" for each in results if each["refusal"]]


FORMS = (BulkForm,)
