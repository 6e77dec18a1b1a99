"""Loading plans, all or none, and saying beforehand what that would change."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from wloadctl import engine
from wloadctl.code.objects import Code
from wloadctl.contract.loading import DifferenceJson, Load, LoadedJson
from wloadctl.contract.request import Result
from wloadctl.contract.visibility import joined, of_plan
from wloadctl.engine import LoadedPlan
from wloadctl.errors import Forbidden, InvalidRequest, Refusal
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.code import storing
from wloadctl.operations.code_differences import CodeComparer
from wloadctl.operations.context import AppContext
from wloadctl.operations.differences import difference
from wloadctl.operations.graph import Graph
from wloadctl.operations.handlers import handles
from wloadctl.operations.language import read_by_name
from wloadctl.operations.notes import notes
from wloadctl.operations.plans import plan_json
from wloadctl.plan import attributes as attr
from wloadctl.plan import values
from wloadctl.plan.files import Files, files_in, is_below
from wloadctl.plan.plan import Plan
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.schedule import parse_schedule
from wloadctl.store import history


@handles(Load)
async def load(call: Call, request: Load) -> list[LoadedJson]:
    schedule = None if request.schedule is None else [parse_schedule(text).text for text in request.schedule if text]
    files = files_in(request.texts)
    plans = await asyncio.to_thread(_plans_to_load, call.context, request, files)
    gone = await asyncio.to_thread(_gone, call.context, request, files, plans) if request.prune else []
    for old in request.renames:
        if not call.context.sees(old):
            raise engine.not_loaded(old, None, ())
    gone = [name for name in gone if name not in request.renames]
    command = engine.Load(plans, schedule, request.reason, request.disabled, gone, request.renames, request.force)
    return await carry_out(call, command, "load", request.dry_run, lambda loaded: loaded, request.strict, files.codes)


def _plans_to_load(context: AppContext, request: Load, files: Files) -> dict[str, Plan]:
    plans = read_by_name(context, request.files, request.encoding, files)
    if request.name is not None:
        if len(plans) > 1:
            raise Refusal("--name names one plan; load the files one at a time")
        plans = {values.name(request.name): plan for plan in plans.values()}
    for name, plan in plans.items():
        if not context.may_load(name):
            raise Forbidden(f"{plan.source.path} holds the plan {name}, which is not one of this token's")
    return {name: context.store.remember(plan) for name, plan in plans.items()}


def _gone(context: AppContext, request: Load, files: Files, plans: Mapping[str, Plan]) -> list[str]:
    """Names the plans that came from the request's folders, and that no file there holds any more."""
    if not (folders := list(filter(files.is_folder, request.files))):
        raise InvalidRequest("--prune goes with a folder; give the folder in place of its files", "prune")
    present = {plan.source.path for plan in plans.values()}

    def is_gone(entry: LoadedPlan) -> bool:
        if entry.name in plans or not any(is_below(entry.path, folder) for folder in folders):
            return False
        with suppress(UnreadablePlan):
            is_under_another_name = context.store.plan(entry.source).name != entry.name  # by --name
            return not (is_under_another_name and entry.path in present)
        return True

    with context.store.reading() as connection:
        entries = context.entries(connection)
    return [entry.name for entry in entries if is_gone(entry)]


async def carry_out(
    call: Call,
    command: engine.Load,
    action: str,
    dry_run: bool,
    answer: Callable[[list[LoadedJson]], Result],
    strict: bool = False,
    codes: Sequence[Code] = (),
) -> Result:
    """Loads the plans, or with `dry_run` loads them into a copy of the engine.

    `action` is for the audit trail, and `codes` are those of the plans that have just been read from their files.
    """
    context = call.context
    change = await asyncio.to_thread(_Change, context, command)
    if strict and change.objections:
        raise Refusal(joined(change.objections, "\n"))
    for name, plan in command.plans.items():
        change.notes[name] += await _note_on_files(call, name, command.stored_as[name], plan)
    if dry_run:
        return answer(await asyncio.to_thread(change.rehearse, CodeComparer(context, codes)))

    def conclude(loaded: list[engine.Loaded]) -> Done[Result]:
        audit = [
            call.audit_entry(
                action if entry.loaded else "unload",
                reason=command.reason,
                detail=f"version {len(entry.versions)}, {entry.path}",
                plan=entry.name,
            )
            for entry, _, _ in loaded
        ]
        audit += [
            call.audit_entry("rename", reason=command.reason, detail=f"from {old}", plan=new)
            for old, new in command.renames.items()
        ]
        return Done(answer([change.json(each, None) for each in loaded]), audit)

    async with storing(call.daemon, codes):
        result = await call.apply(command, conclude)
    await call.daemon.wait_for_recovery()  # which follows a rename
    return result


class _Change:
    """One load, seen against the plans that are loaded before it."""

    def __init__(self, context: AppContext, command: engine.Load) -> None:
        self._context, self._command = context, command
        with context.store.reading() as connection:
            names = (*command.plans, *command.gone)
            stored = history.plan_entries(connection, [command.stored_as.get(name, name) for name in names])
        self._entries = {name: stored.get(command.stored_as.get(name, name)) for name in names}
        self._before = context.all_parsed_plans()
        leaving = {*command.gone, *command.renames}
        kept = {name: plan for name, plan in self._before.items() if name not in leaving}
        self._graph = Graph(context.site, {**kept, **command.plans})
        self._names_by_file = {plan.source.path: name for name, plan in self._before.items() if plan.name == name}
        objections = {name: list(self._objections_to(name)) for name in names}
        self.objections = [text for each in objections.values() for text in each]
        self.notes = {name: [*self._notes_on(name), *objections[name]] for name in names}

    def _objections_to(self, name: str) -> Iterator[str]:
        """Says which plans will wait in vain, or for a plan that seems to have been renamed."""
        if plan := self._command.plans.get(name):
            yield from self._graph.problems([name])
            old = self._names_by_file.get(plan.source.path, name)
            if name == plan.name and old in self._graph.plans and old not in self._command.plans:
                for link in self._graph.consumers_of(old):
                    text = f"{link.consumer} needs {old}, whose file now holds {name}; correct it"
                    yield of_plan(link.consumer, f"{link.node.place}: {text}", text)
        for each in dict.fromkeys((name, self._command.stored_as.get(name, name))):
            yield from self._graph.broken_by(each, besides=self._command.plans)

    def _notes_on(self, name: str) -> Iterator[str]:
        if plan := self._command.plans.get(name):
            entry, folder = self._entries[name], os.path.dirname(plan.source.path)
            yield from notes(self._context.site, plan, name, entry.variables if entry else {})
            if plan.source.is_sent and not os.path.isdir(folder) and _uses_its_folder(plan):
                yield f"the jobs of {name} start in {folder}, which the daemon's host lacks; make it, or give --folder"

    def rehearse(self, codes: CodeComparer) -> list[LoadedJson]:
        context = self._context
        snapshot = context.store.snapshot(with_runs=False)
        copy = engine.Simulation(context.site, context.store, snapshot, time.time(), engine.Scenario())
        return [self.json(each, self._difference(each.entry.name, codes)) for each in copy.apply(self._command)]

    def _difference(self, name: str, codes: CodeComparer) -> DifferenceJson:
        before = self._before.get(self._command.stored_as.get(name, name))
        return difference(before, self._command.plans.get(name), self._graph.consumers_of(name), codes)

    def json(self, loaded: engine.Loaded, meaning: DifferenceJson | None) -> LoadedJson:
        before = self._entries[loaded.entry.name]
        return {
            **plan_json(self._context, loaded.entry),
            "new_version": loaded.is_new_version,
            "unloaded": not loaded.entry.loaded,
            "was_due_at": self._context.iso(before.next_at if before else None),
            "difference": meaning,
            "notes": [*loaded.notes, *self.notes[loaded.entry.name]],
        }


async def _note_on_files(call: Call, name: str, stored_as: str, plan: Plan) -> list[str]:
    """Counts the files that will get runs as soon as the plan is loaded."""
    if not plan.options.onfile or plan.options.agentid not in call.context.site.agents:
        return []
    watch = engine.watch_of(call.context.site, name, plan)
    if (matches := await call.daemon.list_files(watch.agent, watch.glob)) is None:
        return [f"agent {watch.agent} does not answer, so it is not known how many files wait for {name}"]
    count = await asyncio.to_thread(engine.count_new, call.context.store, stored_as, matches)
    matching = "file matches" if count == 1 else "files match"
    return [f"{count:,} {matching} {watch.glob.pattern} now, each for a run of {name}"]


def _uses_its_folder(plan: Plan) -> bool:
    """Whether a job or a watch may start in the plan's folder, because no absolute `workdir` sends it elsewhere."""
    hosted = (node for kind in attr.HOSTED for node in plan.of_kind(kind) if not node.has_image)
    elsewhere = ("/", "$HOME", "$(code)")
    return bool(plan.options.onfile) or any(not node.text(attr.WORKDIR).startswith(elsewhere) for node in hosted)
