"""A database of ours: opening it, and reading the engine's state back from it."""

import json
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import median
from weakref import WeakValueDictionary

from sqlalchemy import (
    CompoundSelect,
    Connection,
    and_,
    bindparam,
    func,
    select,
    union_all,
)
from sqlalchemy.engine import URL

from wloadctl.contract.states import PASSED, RUN_ACTIVE, RUN_PASSED, FireResult, Outcome, RunState, State, Trigger
from wloadctl.engine import (
    Arrival,
    Attempt,
    Event,
    Fire,
    Holder,
    LastOutputs,
    Link,
    LoadedPlan,
    Maintenance,
    NodeRecord,
    Partition,
    Period,
    Run,
    RunRecord,
    Snapshot,
    Span,
)
from wloadctl.errors import Refusal
from wloadctl.plan.placeholder import placeholder
from wloadctl.plan.plan import Plan, Shape
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.plan.reader import reread_plan
from wloadctl.plan.source import JobTypes, Source
from wloadctl.store import database, history, partitions, schema
from wloadctl.store.attention import intraday_due
from wloadctl.store.rows import ARRIVALS, ATTEMPTS, FIRES, NODES, PLANS, RUNS
from wloadctl.store.schema import attempts, fires, links, nodes, runs

RUNS_FOR_ESTIMATES = 10  # whose successes give a job's usual duration

Numbers = list[int] | CompoundSelect[int]


_LINKS = select(links).where(links.c.source_plan == bindparam("plan"), links.c.source_date == bindparam("rundate"))


class Store:
    """Reads runs and plans, on any thread. The engine's `History` is answered from here."""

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
            plan = self._plans.setdefault((plan.source.digest, json.dumps([{}, None])), plan)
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
        return Source(row.path, row.encoding, contents, row.job_types, row.language, row.is_sent)

    def run(self, number: int) -> Run | None:
        """Reads a run that may go on, and so has today's job types."""
        with self.reading() as connection:
            return next(iter(self._assemble(connection, [number], self._plan_to_go_on_with)), None)

    def read_run(self, connection: Connection, number: int) -> Run | None:
        """Reads a run to be shown."""
        return next(iter(self._assemble(connection, [number], self.plan_as_it_ran)), None)

    def _plan_to_go_on_with(self, record: RunRecord) -> Plan:
        return self.plan(record.source, record.shape)

    def _assemble(self, connection: Connection, numbers: Numbers, plan_of: Callable[[RunRecord], Plan]) -> list[Run]:
        """Reads these runs with their nodes and live attempts, in three queries however many they are."""
        records = list(RUNS.read(connection, select(runs).where(runs.c.number.in_(numbers)).order_by(runs.c.number)))
        stored: defaultdict[int, list[NodeRecord]] = defaultdict(list)
        live: defaultdict[int, list[Attempt]] = defaultdict(list)
        for node in NODES.read(connection, select(nodes).where(nodes.c.run.in_(numbers))):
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

    def snapshot(self, *, with_runs: bool = True) -> Snapshot:
        """All that an engine needs, or with no runs all that it needs to start one by itself."""
        with self.reading() as connection:
            plans = {entry.name: entry for entry in PLANS.read(connection, select(schema.plans))}
            last = connection.scalar(select(func.max(runs.c.number))) or 0
            if not with_runs:
                return Snapshot(last, list(plans.values()))
            undecided = select(fires).where(fires.c.result.in_((FireResult.WAITING, FireResult.HELD)))
            for fire in FIRES.read(connection, undecided.order_by(func.coalesce(fires.c.rundate, ""), fires.c.due_at)):
                entry = plans[fire.plan]
                (entry.held if fire.result is FireResult.HELD else entry.waiting).append(fire)
            wanted = union_all(
                select(runs.c.number).where(runs.c.state.in_(RUN_ACTIVE)),
                select(runs.c.number).where(runs.c.next_deadline > 0),
            )
            assembled = self._assemble(connection, wanted, self._plan_to_go_on_with)
            return Snapshot(last, list(plans.values()), assembled, history.maintenance(connection))

    def entry(self, name: str) -> LoadedPlan | None:
        with self.reading() as connection:
            return history.plan_entry(connection, name)

    def partitions(self, plan: str, span: Span) -> list[Partition]:
        with self.reading() as connection:
            return partitions.in_span(connection, plan, span)

    def period_beside(self, plan: str, period: Period, step: int) -> Period | None:
        with self.reading() as connection:
            return partitions.period_beside(connection, plan, period, step)

    def pruned(self, plan: str, rundate: str, number: int) -> Partition | None:
        with self.reading() as connection:
            return partitions.pruned(connection, plan, rundate, number)

    def ad_hoc_before(self, plan: str, period: Period) -> Partition | None:
        with self.reading() as connection:
            return partitions.ad_hoc_before(connection, plan, period)

    def side_failures(self, plan: str, period: Period) -> list[RunRecord]:
        with self.reading() as connection:
            return partitions.side_failures(connection, plan, period)

    def children(self, plan: str, period: Period) -> list[RunRecord]:
        with self.reading() as connection:
            return partitions.children(connection, plan, period)

    def odd_nodes(self, partition: Partition) -> Mapping[str, NodeRecord]:
        with self.reading() as connection:
            return partitions.odd_nodes(connection, partition)

    def last_duetime(self, plan: str, before: float) -> float | None:
        with self.reading() as connection:
            return partitions.last_duetime(connection, plan, before)

    def fire(self, plan: str, due_at: float) -> Fire | None:
        with self.reading() as connection:
            return next(
                FIRES.read(connection, select(fires).where(fires.c.plan == plan, fires.c.due_at == due_at)), None
            )

    def links_from(self, plan: str, rundate: str) -> list[Link]:
        with self.reading() as connection:
            return [Link(*row) for row in connection.execute(_LINKS, {"plan": plan, "rundate": rundate})]

    def arrivals(self, plan: str) -> list[Arrival]:
        with self.reading() as connection:
            return list(ARRIVALS.read(connection, select(schema.arrivals).where(schema.arrivals.c.plan == plan)))

    def arrival_runs(self, plan: str, ended_after: float) -> dict[float, int]:
        query = select(runs.c.due_at, runs.c.number).where(
            runs.c.state.in_(set(RunState) - RUN_ACTIVE),
            runs.c.ended_at > ended_after,
            runs.c.plan + "" == plan,  # or SQLite would walk through the plan's whole history
            runs.c.trigger == Trigger.ARRIVAL,
        )
        with self.reading() as connection:
            return {row.due_at: row.number for row in connection.execute(query)}

    def maintenance(self) -> list[Maintenance]:
        with self.reading() as connection:
            return history.maintenance(connection)

    def first_active(self, plan: str, state: RunState) -> int | None:
        other = runs.alias()  # by way of their numbers, or SQLite would walk through the plan's whole history
        in_state = runs.c.number.in_(select(other.c.number).where(other.c.state == state, other.c.plan + "" == plan))
        query = (
            select(runs.c.number)
            .where(in_state)
            .order_by(runs.c.yielded, runs.c.rundate, intraday_due(runs), runs.c.number)
        )
        with self.reading() as connection:
            number: int | None = connection.scalar(query.limit(1))
        return number

    def scheduled_run(self, plan: str, rundate: str) -> int | None:
        with self.reading() as connection:
            return partitions.scheduled_run(connection, plan, rundate)

    def last_outputs(self, plan: str) -> LastOutputs | None:
        ended = select(runs.c.number, runs.c.state).where(
            runs.c.plan == plan, runs.c.ended_at > 0, runs.c.only.is_(None)
        )
        with self.reading() as connection:
            if not (recent := connection.execute(ended.order_by(runs.c.number.desc()).limit(RUNS_FOR_ESTIMATES)).all()):
                return None
            number = next((row.number for row in recent if row.state in RUN_PASSED), recent[0].number)
            worked = nodes.c.run == number, nodes.c.state.in_(PASSED), nodes.c.outcome.is_not(None)
            rows = connection.execute(select(nodes.c.node, nodes.c.outputs, nodes.c.message).where(*worked))
            return LastOutputs(number, {row.node: (row.outputs, row.message) for row in rows})

    def holders(self) -> list[Holder]:
        with_node = and_(nodes.c.run == attempts.c.run, nodes.c.node == attempts.c.node)
        query = (
            select(attempts, runs.c.plan, nodes.c.state)
            .select_from(runs.join(attempts, attempts.c.run == runs.c.number).join(nodes, with_node))
            .where(runs.c.state == RunState.RUNNING, attempts.c.ended_at.is_(None), attempts.c.key.is_not(None))
            .order_by(attempts.c.started_at)
        )
        with self.reading() as connection:
            return [
                Holder(
                    row.run,
                    row.plan,
                    row.node,
                    State(row.state),
                    row.started_at,
                    row.agent,
                    row.queue,
                    row.slots,
                    row.locks,
                )
                for row in connection.execute(query)
            ]

    def event(self, name: str, rundate: str) -> Event | None:
        events = schema.events
        with self.reading() as connection:
            row = connection.execute(select(events).where(events.c.name == name, events.c.rundate == rundate)).first()
        return Event(*row) if row else None

    def durations(self, plan: str) -> Mapping[str, float]:
        recent = select(runs.c.number).where(runs.c.plan == plan, runs.c.ended_at > 0).order_by(runs.c.number.desc())
        with self.reading() as connection:
            numbers = connection.scalars(recent.limit(RUNS_FOR_ESTIMATES)).all()
            rows = connection.execute(
                select(attempts.c.node, attempts.c.ended_at - attempts.c.started_at)
                .where(attempts.c.run.in_(numbers), attempts.c.outcome.in_([Outcome.SUCCESS, Outcome.WARNING]))
                .order_by(attempts.c.node)
            )
            return {node: median(row[1] for row in group) for node, group in groupby(rows, lambda row: row[0])}
