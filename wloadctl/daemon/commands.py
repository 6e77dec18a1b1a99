"""The operations that change something. Each is stored, and in the audit trail, before it returns."""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial

from wloadctl import times
from wloadctl.daemon.driver import Driver
from wloadctl.engine.records import WHOLE_PLAN
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, operator, preflight, requests, timetable
from wloadctl.engine.world import World
from wloadctl.errors import NoDaemon, NotFound, Refusal
from wloadctl.plan import values
from wloadctl.plan.source import changed_files
from wloadctl.reports import rehearsals
from wloadctl.reports.context import Json
from wloadctl.reports.language import read_all
from wloadctl.reports.notes import given_notes, notes
from wloadctl.reports.plans import plan_json
from wloadctl.reports.runs import find_run, progress_json, run_json
from wloadctl.schedule import parse_schedule
from wloadctl.store import history
from wloadctl.store.recording import AuditEntry

_NEED_A_WORKER = ("release", "pass", "rerun", "kill", "cancel", "resume")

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
        driver = self._driver
        if (
            self._context.daemon.role == "stand-in"
            and environment is not None
            and driver.engine
            and driver.owned_runs is not None
        ):
            driver.environments[number] = environment
            driver.owned_runs = driver.owned_runs | {number}
            driver.engine.work_on(driver.owned_runs)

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
        audit_entries: list[AuditEntry] = []
        loaded = []
        await self._driver.settle()
        with self._driver.change(audit_entries) as world:
            for each in plans:
                preflight.refuse_recursion(world, each, plans)
            for each, plan in plans.items():
                versions = len(world.loaded[each].versions) if each in world.loaded else 0
                loaded.append((entry := timetable.load(world, each, plan, schedule), len(entry.versions) > versions))
                audit_entries.append(
                    self._audit_entry("load", detail=f"version {len(entry.versions)}, {plan.source.path}", plan=each)
                )
        return [
            plan_json(self._context, entry)
            | {"new_version": new, "notes": list(notes(self._context.site, plans[entry.name], entry.variables))}
            for entry, new in loaded
        ]

    async def unload(self, plan: str) -> Json:
        with self._driver.change([self._audit_entry("unload", plan=plan)]) as world:
            timetable.unload(world, world.entry(plan))
            active = [run.number for run in world.runs_of.get(plan, {}).values() if run.record.active]
        return {"plan": plan, "active_runs": active}

    async def set_disabled(
        self, plan: str, disabled: bool, node: str | None = None, until: str | None = None, reason: str = ""
    ) -> Json:
        audit_entry = self._audit_entry(
            "disable" if disabled else "enable", reason, f"until {until}" if until else "", plan, node=node
        )
        with self._driver.change([audit_entry]) as world:
            entry, tree, last = world.entry(plan), world.plan(plan), times.parse_rundate(until)
            if not disabled and (node or WHOLE_PLAN) not in entry.disabled:
                raise Refusal(f"{node or plan} is not disabled")
            if disabled and node:
                tree.node(node)
            if last and last < world.rundate(tree, world.now):
                raise Refusal(f"--until {until} has passed; give the last run date to leave out")
            timetable.set_disabled(world, entry, node or WHOLE_PLAN, disabled, last)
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
        with self._driver.change([audit_entry]) as world:
            if record:
                operator.set_variable(world, world.find(record.number), name, value)
            else:
                entry = world.entry(plan or "")
                if value is not None:
                    entry.variables[name] = value
                elif entry.variables.pop(name, None) is None:
                    raise NotFound(f"plan {plan} has no stored variable {name}")
                world.changes.plans[entry] = None
        return {"name": name, "value": value}

    async def send_event(self, name: str, date: str | None = None) -> Json:
        if not name.strip():
            raise Refusal("the event has no name; give the progname of its <recvevent>")
        rundate = times.parse_rundate(date) or times.rundate_at(time.time(), self._context.site.zone)
        with self._driver.change([self._audit_entry("event send", detail=f"{name} for {rundate}")]) as world:
            world.send_event(name, rundate)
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

        def request(world: World) -> Run:
            record = lifecycle.draft(
                world, name, plan, "file" if is_file else "manual", times.parse_rundate(date), world.now
            )
            record.given = {values.variable_name(each): value for each, value in (variables or {}).items()}
            record.local, record.ignore_errors, record.request_key = local, ignore_errors, request_key
            return requests.trigger(world, record, plan)

        if dry_run:
            return await asyncio.to_thread(rehearsals.preview, context, request)
        await self._driver.settle()
        if request_key is not None:
            with context.store.reading() as connection:
                if earlier := history.find_runs(connection, 1, plan=name, request_key=request_key):
                    return run_json(context, earlier[0]) | {"repeated": True, "notes": []}
        audit_entries: list[AuditEntry] = []
        with self._driver.change(audit_entries) as world:
            run = request(world)
            audit_entries.append(self._audit_entry("trigger", reason, f"for {run.record.rundate}", name, run.number))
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
        with self._driver.change([] if dry_run else [audit_entry]) as world:
            rundates = requests.backfill_dates(world, plan, times.parse_date(first), times.parse_date(last))
            if not rundates:
                raise Refusal(f"plan {plan} is due on none of those dates; `trigger --date` runs it for any date")
            runs = [] if dry_run else requests.backfill(world, plan, rundates, given)
        return [run_json(self._context, run.record) for run in runs] or [
            {"plan": plan, "rundate": each} for each in rundates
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
            source = (await asyncio.to_thread(context.store.plan, record.source)).source
            if latest_plan:
                _, latest = await asyncio.to_thread(
                    context.plan, source.path if is_file else record.plan, source.encoding
                )
            stale = changed_files((latest.source if latest else source).hashes)
            if stale and latest and latest.source.digest == source.digest:
                raise Refusal(f"{stale[0]} has changed, but the run has the latest version loaded; `load` it first")
        words = f"{'skipped' if action == 'skip' else 'passed'} by {self._actor}" + (f": {reason}" if reason else "")
        of_run: dict[str, Callable[..., None]] = {
            "resume": partial(operator.resume, latest=latest, force=force),
            "pause": operator.pause,
            "cancel": partial(operator.cancel, force=force),
            "release": partial(operator.release_run, force=force),
        }
        of_node: dict[str, Callable[..., None]] = {
            "rerun": partial(operator.rerun, downstream=downstream),
            "hold": operator.hold,
            "release": operator.release,
            "skip": partial(operator.skip, reason=words),
            "pass": partial(operator.force_pass, reason=words),
            "kill": partial(operator.kill, force=force),
        }
        if action not in (of_run if node is None else of_node):
            raise Refusal(f"{action} is not something to do to a {'run' if node is None else 'node'}")
        owned_runs = self._driver.owned_runs

        def request(world: World) -> Run:
            found = world.find(record.number)
            if dry_run:
                world.owned_runs = owned_runs  # whether anybody works on the run decides whether it can be resumed
            if node is None:
                of_run[action](world, found)
            else:
                of_node[action](world, found, found.plan.node(node))
            return found

        if dry_run:
            return await asyncio.to_thread(rehearsals.preview, context, request) | {"changed_files": stale}
        flags = {"--force": force, "--downstream": downstream, "--latest-plan": latest_plan}
        audit_entry = self._audit_entry(
            action, reason, " ".join(f for f, on in flags.items() if on), record.plan, record.number, node
        )
        await self._driver.settle()
        with self._driver.change([audit_entry]) as world:
            found = world.find(record.number)
            if action in _NEED_A_WORKER and (world.is_unowned(found) or not found.record.active):
                self._need_worker(environment)
            request(world)
            self._work_on(record.number, environment)
        subject = progress_json(context, found[found.plan.node(node)]) if node else None
        return run_json(context, found.record) | {"node": subject, "changed_files": stale}

    async def take_up(self, run: int, environment: Environment) -> None:
        """For a command whose run was in the hands of another that has now ended."""
        with self._driver.change():
            self._work_on(run, environment)
