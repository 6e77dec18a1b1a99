"""The operations that change something. Each is stored, and in the audit trail, before it returns."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from wloadctl import times
from wloadctl.contract.actions import Verb
from wloadctl.daemon.driver import Driver
from wloadctl.engine import (
    Backfill,
    Command,
    Disable,
    Enable,
    Load,
    Repair,
    Run,
    SendEvent,
    SetPlanVariable,
    SetRunVariable,
    StartRun,
    Unload,
    backfill_times,
)
from wloadctl.errors import NoDaemon, Refusal
from wloadctl.plan import values
from wloadctl.plan.source import changed_files
from wloadctl.reports import rehearsals
from wloadctl.reports.context import Json
from wloadctl.reports.language import read_all
from wloadctl.reports.notes import given_notes, notes
from wloadctl.reports.plans import plan_json
from wloadctl.reports.runs import find_run, load_run, progress_json, run_json
from wloadctl.schedule import parse_schedule
from wloadctl.store import history, recording
from wloadctl.store.recording import AuditEntry

_NEED_A_WORKER = ("release", "pass", "rerun", "kill", "cancel", "resume")

_Answer = TypeVar("_Answer")
Environment = Mapping[str, str]


class Commands:
    """`environment` comes from a command that will wait for its run: a stand-in then works on it, in that one."""

    def __init__(self, driver: Driver, actor: str) -> None:
        self._driver, self._context, self._actor = driver, driver.context, actor

    def _audit_entry(
        self,
        action: str,
        reason: str = "",
        detail: str = "",
        plan: str | None = None,
        run: int | None = None,
        node: str | None = None,
    ) -> AuditEntry:
        return AuditEntry(time.time(), self._actor, action, reason, detail, plan, run, node)

    def _need_worker(self, environment: Environment | None) -> None:
        if self._context.daemon.role == "stand-in" and environment is None:
            raise NoDaemon

    def _work_on(self, number: int, environment: Environment | None) -> None:
        if self._context.daemon.role == "stand-in" and environment is not None:
            self._driver.work_on(number, environment)

    def _apply(self, command: Command[_Answer], entries: Callable[[_Answer], list[AuditEntry]]) -> _Answer:
        return self._driver.apply(
            command, lambda connection, answer: recording.record_audit_entries(connection, entries(answer))
        )

    # Plans.

    async def load(
        self, files: list[str], name: str | None = None, schedule: list[str] | None = None, encoding: str | None = None
    ) -> list[Json]:
        if name is not None and len(files) > 1:
            raise Refusal("--name names one plan; load the files one at a time")
        schedule = schedule and [parse_schedule(text).text for text in schedule if text]
        read = await asyncio.to_thread(read_all, self._context, files, encoding)
        plans = {plan.name if name is None else values.name(name): self._context.store.remember(plan) for plan in read}
        if len(plans) < len(read):
            raise Refusal("two of these files hold plans of the same name; give each its own <plan><name>")
        await self._driver.settle()
        loaded = self._apply(
            Load(plans, schedule),
            lambda loaded: [
                self._audit_entry("load", detail=f"version {len(entry.versions)}, {entry.path}", plan=entry.name)
                for entry, _, _ in loaded
            ],
        )
        return [
            plan_json(self._context, entry)
            | {
                "new_version": new,
                "notes": [*surprises, *notes(self._context.site, plans[entry.name], entry.variables)],
            }
            for entry, new, surprises in loaded
        ]

    async def unload(self, plan: str) -> Json:
        return {
            "plan": plan,
            "active_runs": self._apply(Unload(plan), lambda _: [self._audit_entry("unload", plan=plan)]),
        }

    async def set_disabled(
        self, plan: str, disabled: bool, node: str | None = None, until: str | None = None, reason: str = ""
    ) -> Json:
        audit_entry = self._audit_entry(
            "disable" if disabled else "enable", reason, f"until {until}" if until else "", plan, node=node
        )
        command = Disable(plan, node, times.parse_rundate(until)) if disabled else Enable(plan, node)
        entry = self._apply(command, lambda _: [audit_entry])
        return plan_json(self._context, entry)

    async def set_variable(
        self, name: str, value: str | None, plan: str | None = None, run: str | None = None, reason: str = ""
    ) -> Json:
        """A value of None unsets it."""
        values.variable_name(name)
        record = find_run(self._context, run, to_change=True) if run is not None else None
        action, detail = ("var unset", name) if value is None else ("var set", f"{name}={value}")
        audit_entry = self._audit_entry(
            action, reason, detail, record.plan if record else plan, record.number if record else None
        )
        command = SetRunVariable(record.number, name, value) if record else SetPlanVariable(plan or "", name, value)
        self._apply(command, lambda _: [audit_entry])
        return {"name": name, "value": value}

    async def send_event(self, name: str, date: str | None = None) -> Json:
        if not name.strip():
            raise Refusal("the event has no name; give the progname of its <recvevent>")
        rundate = times.parse_rundate(date) or times.rundate_at(time.time(), self._context.site.zone)
        self._apply(
            SendEvent(name, rundate), lambda _: [self._audit_entry("event send", detail=f"{name} for {rundate}")]
        )
        return {"event": name, "rundate": rundate}

    # Starting runs.

    async def trigger(
        self,
        target: str,
        variables: dict[str, str] | None = None,
        date: str | None = None,
        local: bool = False,
        ignore_errors: bool = False,
        encoding: str | None = None,
        request_key: str | None = None,
        reason: str = "",
        dry_run: bool = False,
        environment: Environment | None = None,
    ) -> Json:
        """`target` is a loaded plan's name, or a file's absolute path."""
        self._need_worker(environment)
        context, is_file = self._context, target.startswith("/")
        name, plan = await asyncio.to_thread(context.plan, target, encoding)
        plan = context.store.remember(plan)

        given = {values.variable_name(each): value for each, value in (variables or {}).items()}
        request = StartRun(
            name, plan if is_file else None, times.parse_rundate(date), given, local, ignore_errors, request_key
        )
        if dry_run:
            return await asyncio.to_thread(rehearsals.preview, context, request)
        await self._driver.settle()
        if request_key is not None:
            with context.store.reading() as connection:
                if earlier := history.find_runs(connection, 1, plan=name, request_key=request_key):
                    return run_json(context, earlier[0]) | {"repeated": True, "notes": []}
        run: Run = self._apply(
            request, lambda run: [self._audit_entry("trigger", reason, f"for {run.record.rundate}", name, run.number)]
        )
        self._work_on(run.number, environment)
        return run_json(context, run.record) | {"repeated": False, "notes": list(given_notes(plan, run.record.given))}

    async def backfill(
        self,
        plan: str,
        first: str,
        last: str,
        variables: dict[str, str] | None = None,
        reason: str = "",
        dry_run: bool = False,
    ) -> list[Json]:
        self._need_worker({} if dry_run else None)
        given = {values.variable_name(name): value for name, value in (variables or {}).items()}
        audit_entry = self._audit_entry("backfill", reason, f"from {first} to {last}", plan)
        context = self._context
        entry = context.entry(plan)
        due = await asyncio.to_thread(
            lambda: backfill_times(
                context.site, entry, context.store.plan(entry.source), times.parse_date(first), times.parse_date(last)
            )
        )
        if dry_run:
            return [{"plan": plan, "rundate": each.rundate} for each in due]
        await self._driver.settle()
        return [
            run_json(context, run.record) for run in self._apply(Backfill(plan, due, given), lambda _: [audit_entry])
        ]

    # Repairs.

    async def repair(
        self,
        action: str,
        run: str,
        node: str | None = None,
        reason: str = "",
        force: bool = False,
        downstream: bool = False,
        latest_plan: bool = False,
        dry_run: bool = False,
        environment: Environment | None = None,
    ) -> Json:
        """`action` is resume, pause, cancel or release, or with a node rerun, hold, release, skip, pass or kill."""
        context = self._context
        record = find_run(context, run, to_change=True)
        is_file = record.trigger == "file"
        latest, stale = None, []
        if action == "resume":
            source = (await asyncio.to_thread(load_run, context, str(record.number))).plan.source
            if latest_plan:
                _, latest = await asyncio.to_thread(
                    context.plan, source.path if is_file else record.plan, source.encoding
                )
            stale = changed_files((latest.source if latest else source).hashes)
            if stale and latest and latest.source.digest == source.digest:
                raise Refusal(f"{stale[0]} has changed, but the run has the latest version loaded; `load` it first")
        words = f"{'skipped' if action == 'skip' else 'passed'} by {self._actor}" + (f": {reason}" if reason else "")
        if action not in list(Verb):
            raise Refusal(f"{action} is not something to do to a {'run' if node is None else 'node'}")
        request = Repair(Verb(action), record.number, node, words, force, downstream, latest)
        if dry_run:
            owned_runs = self._driver.owned_runs
            return await asyncio.to_thread(rehearsals.preview, context, request, owned_runs) | {"changed_files": stale}
        flags = {"--force": force, "--downstream": downstream, "--latest-plan": latest_plan}
        audit_entry = self._audit_entry(
            action, reason, " ".join(f for f, on in flags.items() if on), record.plan, record.number, node
        )
        await self._driver.settle()
        engine = self._driver.engine
        if engine and action in _NEED_A_WORKER and engine.is_unowned(record.number):
            self._need_worker(environment)
        found = self._apply(request, lambda _: [audit_entry])
        self._work_on(record.number, environment)
        subject = progress_json(context, found[found.node(node)]) if node else None
        return run_json(context, found.record) | {"node": subject, "changed_files": stale}

    async def take_up(self, run: int, environment: Environment) -> None:
        """For a command whose run was in the hands of another that has now ended."""
        self._work_on(run, environment)
