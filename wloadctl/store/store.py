"""A database of ours: opening it, and reading the engine's state back from it."""

import json
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import median
from weakref import WeakValueDictionary

from sqlalchemy import Connection, func, select, union
from sqlalchemy.engine import URL

from wloadctl.contract.states import RUN_ACTIVE, FireResult, Outcome, RunState
from wloadctl.engine.engine import Snapshot
from wloadctl.engine.records import RunRecord
from wloadctl.engine.run import Run
from wloadctl.engine.site import RunSummary
from wloadctl.errors import Refusal
from wloadctl.plan.reader import reread_plan
from wloadctl.plan.source import JobTypes, Source
from wloadctl.plan.tree import Plan, Shape
from wloadctl.store import database, schema
from wloadctl.store.rows import ATTEMPTS, FIRES, NODES, PLANS, RUNS
from wloadctl.store.schema import attempts, fires, nodes, runs

RECENT_RUNS = 10  # whose successes give a job's usual duration


class Store:
    """It is the engine's `History`. Any thread may read."""

    def __init__(self, url: URL, job_types: JobTypes, backups: Path | None = None) -> None:
        self.engine = database.connect(url)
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

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with database.translated(), self.engine.connect() as connection, database.transaction(connection, writes=False):
            yield connection

    def remember(self, plan: Plan) -> Plan:
        """Takes a plan just read from its files, and returns the one copy of it that is to be used."""
        with self._plans_lock:
            plan = self._plans.setdefault((plan.source.digest, "{}"), plan)
            self._recent.append(plan)
        return plan

    def plan(self, source: str, shape: Shape | None = None) -> Plan:
        key = source, json.dumps(shape or {}, sort_keys=True)
        if plan := self._plans.get(key):
            return plan
        with self.reading() as connection:
            row = connection.execute(select(schema.sources).where(schema.sources.c.digest == source)).one()
            files = connection.execute(select(schema.source_files).where(schema.source_files.c.digest == source))
            stored = Source(row.path, row.encoding, {file.path: file.content for file in files}, row.job_types)
        try:
            plan = reread_plan(replace(stored, job_types={**row.job_types, **self._job_types}), shape or {})
        except Refusal:
            plan = reread_plan(stored, shape or {})  # an edit to a job type must not make a stored plan unreadable
        with self._plans_lock:
            self._recent.append(plan := self._plans.setdefault(key, plan))
        return plan

    def run(self, number: int) -> Run | None:
        with self.reading() as connection:
            return self.read_run(connection, number)

    def read_run(self, connection: Connection, number: int) -> Run | None:
        record = next(RUNS.read(connection, select(runs).where(runs.c.number == number)), None)
        return self._assemble(connection, record) if record else None

    def _assemble(self, connection: Connection, record: RunRecord) -> Run:
        progress = list(NODES.read(connection, select(nodes).where(nodes.c.run == record.number)))
        unfinished = select(attempts).where(attempts.c.run == record.number, attempts.c.ended_at.is_(None))
        live = list(ATTEMPTS.read(connection, unfinished)) if record.active else []
        return Run(record, self.plan(record.source, record.shape), progress, live)

    def snapshot(self) -> Snapshot:
        with self.reading() as connection:
            plans = {entry.name: entry for entry in PLANS.read(connection, select(schema.plans))}
            waiting = select(fires).where(fires.c.result == FireResult.WAITING).order_by(fires.c.due_at)
            for fire in FIRES.read(connection, waiting):
                plans[fire.plan].waiting.append(fire)
            wanted = union(
                select(runs.c.number).where(runs.c.state.in_(RUN_ACTIVE)),
                select(runs.c.number).where(runs.c.next_deadline > 0),
            )
            records = list(RUNS.read(connection, select(runs).where(runs.c.number.in_(wanted)).order_by(runs.c.number)))
            last = connection.scalar(select(func.max(runs.c.number))) or 0
            return Snapshot(last, list(plans.values()), [self._assemble(connection, record) for record in records])

    def previous(self, plan: str, rundate: str) -> RunSummary | None:
        query = (
            select(runs.c.rundate, runs.c.number, runs.c.state)
            .where(runs.c.plan == plan, runs.c.rundate < rundate, ~runs.c.ignore_errors)
            .order_by(runs.c.rundate.desc(), runs.c.number.desc())
        )
        with self.reading() as connection:
            row = connection.execute(query.limit(1)).first()
        return RunSummary(row.rundate, row.number, RunState(row.state)) if row else None

    def has_event(self, name: str, rundate: str) -> bool:
        events = schema.events
        with self.reading() as connection:
            return bool(connection.scalar(select(1).where(events.c.name == name, events.c.rundate == rundate)))

    def durations(self, plan: str) -> Mapping[str, float]:
        recent = select(runs.c.number).where(runs.c.plan == plan, runs.c.ended_at > 0).order_by(runs.c.number.desc())
        with self.reading() as connection:
            numbers = connection.scalars(recent.limit(RECENT_RUNS)).all()
            rows = connection.execute(
                select(attempts.c.node, attempts.c.ended_at - attempts.c.started_at)
                .where(attempts.c.run.in_(numbers), attempts.c.outcome.in_([Outcome.SUCCESS, Outcome.WARNING]))
                .order_by(attempts.c.node)
            )
            return {node: median(row[1] for row in group) for node, group in groupby(rows, lambda row: row[0])}
