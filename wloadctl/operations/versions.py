"""The versions of a loaded plan."""

import asyncio
from functools import partial

from wloadctl import engine
from wloadctl.code.objects import Entry, Kind, listing
from wloadctl.contract.actions import command_line
from wloadctl.contract.loading import LoadedJson
from wloadctl.contract.versions import CodeJson, ComparisonJson, Diff, ListVersions, PlanVersionJson, ReadCode, Rollback
from wloadctl.errors import NotFound, Refusal
from wloadctl.operations.calls import Call
from wloadctl.operations.code_differences import CodeComparer, text_of
from wloadctl.operations.context import AppContext
from wloadctl.operations.differences import difference
from wloadctl.operations.graph import graph_of
from wloadctl.operations.handlers import answers, handles
from wloadctl.operations.language import version_of
from wloadctl.operations.loading import carry_out
from wloadctl.store import history
from wloadctl.store.code import VERSIONS_WITH_CODE, kept_codes, read_object
from wloadctl.wording import one_line


@answers(ListVersions)
def list_versions(context: AppContext, request: ListVersions) -> list[PlanVersionJson]:
    """Release 1.0.0 pruned the texts of old versions. Those are left out, as they cannot be read."""
    versions = context.entry(request.plan).versions[: request.before - 1 if request.before else None]
    with context.store.reading() as connection:
        kept = history.kept_sources(connection, {str(each["source"]) for each in versions})
        with_code = {None, *kept_codes(connection, set(filter(None, kept.values())))}
    found: list[PlanVersionJson] = [
        {
            "version": number,
            "digest": str(each["source"]),
            "loaded_at": context.iso(float(each["loaded_at"])),
            "reason": str(each.get("reason", "")),
            "code": kept[str(each["source"])],
            "code_pruned": kept[str(each["source"])] not in with_code,
        }
        for number, each in enumerate(versions, 1)
        if each["source"] in kept
    ]
    return found[::-1][: request.limit]


def _one_before(plan: str, version: int) -> int:
    if version == 1:
        show = command_line("show", plan, options=["--source"])
        raise Refusal(f"plan {plan} has no version before 1; `{show}` prints its text")
    return version - 1


@answers(Diff)
def diff(context: AppContext, request: Diff) -> ComparisonJson:
    entry = context.entry(request.plan)
    new = request.new or len(entry.versions)
    old = request.old or _one_before(entry.name, new)
    consumers = graph_of(context).consumers_of(entry.name)
    found = difference(
        version_of(context, entry, old), version_of(context, entry, new), consumers, CodeComparer(context)
    )
    return {"plan": entry.name, "old": old, "new": new, **found}


@answers(ReadCode)
def read_code(context: AppContext, request: ReadCode) -> CodeJson:
    digest = version_of(context, context.entry(request.plan), request.version).source.code
    which = f"version {request.version} of {request.plan}"
    with context.store.reading() as connection:
        if not digest or not kept_codes(connection, [digest]):
            raise NotFound(f"the code of {which} has been pruned" if digest else f"{which} has no code")
        read, entry = partial(read_object, connection), Entry(Kind.FOLDER, 0, [digest])
        for name in filter(None, request.path.split("/")):
            inside = listing(read, entry.parts[0]) if entry.kind is Kind.FOLDER else {}
            if not (found := next((each for key, each in inside.items() if one_line(key) == name), None)):
                raise NotFound(f"the code of {which} has no {request.path}")
            entry = found
        if entry.kind is not Kind.FOLDER:
            return {"entries": None, "text": text_of(read, entry)}
        inside = listing(read, entry.parts[0])
    return {
        "entries": [{"name": one_line(name), "kind": it.kind, "size": it.size} for name, it in inside.items()],
        "text": None,
    }


@handles(Rollback)
async def rollback(call: Call, request: Rollback) -> LoadedJson:
    entry = call.context.entry(request.plan)
    number = request.to or _one_before(entry.name, len(entry.versions))
    plan = await asyncio.to_thread(version_of, call.context, entry, number)
    reason = f"back to version {number}" + (f": {request.reason}" if request.reason else "")
    command = engine.Load({entry.name: plan}, reason=reason)
    async with call.daemon.code_lock:
        with call.context.store.reading() as connection:
            if plan.source.code and not kept_codes(connection, [plan.source.code]):
                raise Refusal(
                    f"the code of version {number} of {entry.name} has been pruned, since no kept run and none of the "
                    f"last {VERSIONS_WITH_CODE} versions needed it; `load` that release from its files, or choose a "
                    f"version that `{command_line('versions', entry.name)}` shows with its code"
                )
        return await carry_out(call, command, "rollback", request.dry_run, lambda loaded: loaded[0])
