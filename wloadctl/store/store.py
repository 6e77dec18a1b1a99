"""A database of ours: opening it, and reading the engine's state back from it."""

import json
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from sqlalchemy import ColumnElement, CompoundSelect, Connection, bindparam, func, select, union_all
from sqlalchemy.engine import URL

from wloadctl.contract.states import RUN_ACTIVE, FireResult, RunState
from wloadctl.engine import BACKFILL_WATCHED, Attempt, NodeRecord, Run, RunRecord, Snapshot
from wloadctl.errors import Refusal
from wloadctl.plan.placeholder import placeholder
from wloadctl.plan.plan import Plan, Shape
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.plan.reader import reread_plan
from wloadctl.plan.source import JobTypes, Source
from wloadctl.store import database, history, schema
from wloadctl.store.past import Past
from wloadctl.store.rows import ATTEMPTS, BACKFILLS, FIRES, NODES, PLANS, RUNS
from wloadctl.store.schema import attempts, backfills, fires, nodes, runs

Numbers = list[int] | CompoundSelect[int]

_ENDED_RUN = select(runs).where(runs.c.number == bindparam("number"), runs.c.ended_at.is_not(None))


def _first_in_backfills(most: int | None) -> list[ColumnElement[bool]]:
    if most is None:
        return []
    queued = runs.alias()
    place = func.row_number().over(partition_by=(queued.c.backfill, queued.c.plan), order_by=queued.c.number)
    line = select(queued.c.number, place.label("place")).where(queued.c.state == RunState.QUEUED, queued.c.backfilling)
    places = line.subquery()
    return [runs.c.number.not_in(select(places.c.number).where(places.c.place > most))]


class Store(Past):
    """Reads runs and plans, on any thread. It is the engine's `History`."""

    def __init__(self, url: URL, job_types: JobTypes, backups: Path | None = None) -> None:
        super().__init__(database.connect(url))
        self._plans_lock = threading.Lock()
        self.use_job_types(job_types)
        try:
            database.upgrade(self.engine, schema.REVISION, backups)
        except Refusal:
            self.close()
            raise

    def close(self) -> None:
        self.engine.dispose()

    def use_job_types(self, job_types: JobTypes) -> None:
        self._job_types = job_types
        self._plans: WeakValueDictionary[tuple[str, str], Plan] = WeakValueDictionary()
        self._recent: deque[Plan] = deque(
            maxlen=2
        )  # keeps a plan that nothing else holds from being read again at once

    def remember(self, plan: Plan) -> Plan:
        """Takes a plan just read from its files, and returns the one copy of it that is to be used."""
        with self._plans_lock:
            known = self._plans.get(key := (plan.source.digest, json.dumps([{}, None])))
            self._plans[key] = plan = known if known and known.source.language == plan.source.language else plan
            self._recent.append(plan)
        return plan

    def plan(self, source: str, shape: Shape | None = None) -> Plan:
        """Reads a stored plan again, with today's definitions of the job types that it uses."""
        return self._plan(source, shape, None)

    def plan_as_it_ran(self, record: RunRecord) -> Plan:
        """Reads a run's plan. That of a run which has ended has the job types of that time."""
        plan = self.plan(record.source, record.shape)
        if record.active or plan.source.job_types == (record.job_types or {}):
            return plan
        return self._plan(record.source, record.shape, record.job_types or {})

    def _plan(self, source: str, shape: Shape | None, job_types: JobTypes | None) -> Plan:
        """`job_types` stand in for today's. Any that they lack are as they were when the text was stored."""
        key = source, json.dumps([shape or {}, job_types], sort_keys=True)
        if plan := self._plans.get(key):
            return plan
        stored, newer = self._source(source), self._job_types if job_types is None else job_types
        edited = {name: newer.get(name, definition) for name, definition in stored.job_types.items()}
        try:
            try:
                plan = reread_plan(replace(stored, job_types=edited), shape or {})
            except Refusal:
                plan = reread_plan(stored, shape or {})  # an edit to a job type must not make a stored plan unreadable
        except (Refusal, KeyError) as problem:
            what = f"the text of {problem} is missing" if isinstance(problem, KeyError) else problem
            raise UnreadablePlan(f"the stored plan cannot be read: {what}") from None
        with self._plans_lock:
            self._recent.append(plan := self._plans.setdefault(key, plan))
        return plan

    def _source(self, digest: str) -> Source:
        with self.reading() as connection:
            row = connection.execute(select(schema.sources).where(schema.sources.c.digest == digest)).first()
            files = connection.execute(select(schema.source_files).where(schema.source_files.c.digest == digest))
            contents = {file.path: file.content for file in files}
        if not row:
            return Source("the plan")
        return Source(row.path, row.encoding, contents, row.job_types, row.language, row.is_sent, row.code)

    def run(self, number: int) -> Run | None:
        """Reads a run that may go on, and so has today's job types."""
        with self.reading() as connection:
            return next(iter(self._assemble(connection, [number], self._plan_to_go_on_with)), None)

    def ended_run(self, number: int) -> tuple[RunRecord, Plan] | None:
        """Reads a run without its nodes, if it has ended and its plan can be read."""
        for record in self._records(RUNS, _ENDED_RUN, number=number):
            with suppress(UnreadablePlan):
                return record, self._plan_to_go_on_with(record)
        return None

    def read_run(self, connection: Connection, number: int, in_line: Collection[str] | None = None) -> Run | None:
        """Reads a run to be shown. With `in_line`, the other jobs that are in line are left out, and seem pending."""
        only = [] if in_line is None else [nodes.c.queue.is_(None) | nodes.c.node.in_(in_line)]
        return next(iter(self._assemble(connection, [number], self.plan_as_it_ran, *only)), None)

    def _plan_to_go_on_with(self, record: RunRecord) -> Plan:
        return self.plan(record.source, record.shape)

    def _assemble(
        self, connection: Connection, numbers: Numbers, plan_of: Callable[[RunRecord], Plan], *only: ColumnElement[bool]
    ) -> list[Run]:
        """Reads these runs with their nodes and live attempts, in three queries however many they are."""
        records = list(RUNS.read(connection, select(runs).where(runs.c.number.in_(numbers)).order_by(runs.c.number)))
        stored: defaultdict[int, list[NodeRecord]] = defaultdict(list)
        live: defaultdict[int, list[Attempt]] = defaultdict(list)
        for node in NODES.read(connection, select(nodes).where(nodes.c.run.in_(numbers), *only)):
            stored[node.run].append(node)
        if any(record.active for record in records):
            unfinished = select(attempts).where(attempts.c.run.in_(numbers), attempts.c.ended_at.is_(None))
            for attempt in ATTEMPTS.read(connection, unfinished):
                live[attempt.run].append(attempt)
        assembled = []
        for record in records:
            try:
                plan = plan_of(record)
            except UnreadablePlan as problem:
                names = [node.node for node in stored[record.number]]
                plan = placeholder(record.plan, self._source(record.source), names, str(problem))
            assembled.append(Run(record, plan, stored[record.number], live[record.number]))
        return assembled

    def snapshot(self, *, with_runs: bool = True, most_queued: int | None = None) -> Snapshot:
        """All that an engine needs, or with no runs all that it needs to start one by itself.

        With `most_queued`, it has only that many of the queued runs that each backfill has in one plan.
        """
        with self.reading() as connection:
            plans = {entry.name: entry for entry in PLANS.read(connection, select(schema.plans))}
            last = connection.scalar(select(func.max(runs.c.number))) or 0
            if not with_runs:
                return Snapshot(last, list(plans.values()))
            last_backfill = connection.scalar(select(func.max(backfills.c.number))) or 0
            watched = list(BACKFILLS.read(connection, select(backfills).where(backfills.c.state.in_(BACKFILL_WATCHED))))
            undecided = select(fires).where(fires.c.result.in_((FireResult.WAITING, FireResult.HELD)))
            for fire in FIRES.read(connection, undecided.order_by(func.coalesce(fires.c.rundate, ""), fires.c.due_at)):
                entry = plans[fire.plan]
                (entry.held if fire.result is FireResult.HELD else entry.waiting).append(fire)
            wanted = union_all(
                select(runs.c.number).where(runs.c.state.in_(RUN_ACTIVE), *_first_in_backfills(most_queued)),
                select(runs.c.number).where(runs.c.next_deadline > 0),
            )
            assembled = self._assemble(connection, wanted, self._plan_to_go_on_with)
            return Snapshot(
                last, list(plans.values()), assembled, history.maintenance(connection), last_backfill, watched
            )
