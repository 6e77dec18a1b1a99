"""The answers to the engine's questions about what is stored. `History` says what each means."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from statistics import median
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, Executable, and_, bindparam, func, or_, select, tuple_, union_all

from wloadctl.contract.states import PASSED, RUN_ACTIVE, RUN_PASSED, Outcome, RunClass, RunState, State, Trigger
from wloadctl.engine import (
    Arrival,
    BackfillRecord,
    DeadlineRecord,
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
    RunRecord,
    Span,
)
from wloadctl.store import database, history, schema
from wloadctl.store.attention import CURRENT_CLASSES, counts_in_backfill, intraday_due, may_be_current
from wloadctl.store.history import AnyRow, AnySelect
from wloadctl.store.rows import ARRIVALS, BACKFILLS, DEADLINES, FIRES, NODES, RUNS, Rows
from wloadctl.store.schema import (
    attempts,
    backfills,
    deadlines,
    events,
    fires,
    links,
    nodes,
    partitions,
    pruned_runs,
    runs,
)

RUNS_FOR_ESTIMATES = 10  # whose successes give a job's usual duration

_Record = TypeVar("_Record")

# These are built once, since they are asked for each run, and to build one takes longer than to answer it.
_PERIOD = partitions.c.rundate, partitions.c.intraday_due
_OF_PLAN = partitions.c.plan == bindparam("plan")
_BOUND = tuple_(bindparam("rundate", type_=_PERIOD[0].type), bindparam("due", type_=_PERIOD[1].type))
_BESIDE = {
    -1: select(*_PERIOD).where(_OF_PLAN, tuple_(*_PERIOD) < _BOUND).order_by(*(it.desc() for it in _PERIOD)).limit(1),
    1: select(*_PERIOD).where(_OF_PLAN, tuple_(*_PERIOD) > _BOUND).order_by(*_PERIOD).limit(1),
}
_IS_PRUNED = and_(
    pruned_runs.c.plan == partitions.c.plan,
    pruned_runs.c.rundate == partitions.c.rundate,
    pruned_runs.c.number == partitions.c.run,
)
_STATE, _ACKNOWLEDGED_AT, _SOURCE = (
    func.coalesce(runs.c[name], pruned_runs.c[name]).label(name) for name in ("state", "acknowledged_at", "source")
)
_WITH_RUNS = partitions.outerjoin(runs, runs.c.number == partitions.c.run).outerjoin(pruned_runs, _IS_PRUNED)
_ON_DATE = (
    select(partitions, runs.c.caveats, _STATE, _ACKNOWLEDGED_AT, _SOURCE)
    .select_from(_WITH_RUNS)
    .where(_OF_PLAN, partitions.c.rundate == bindparam("rundate"))
)
_IN_SPAN = _ON_DATE.where(partitions.c.intraday_due.between(bindparam("first"), bindparam("last"))).order_by(
    partitions.c.intraday_due, partitions.c.run
)
_OF_DIGEST = _ON_DATE.where(partitions.c.intraday_due == bindparam("first"), partitions.c.digest == bindparam("digest"))
_ON_DATES = (
    select(*_PERIOD, partitions.c.run, partitions.c.parameters, runs.c.caveats)
    .add_columns(_STATE, _ACKNOWLEDGED_AT.is_not(None), runs.c.has_failed)
    .select_from(_WITH_RUNS)
    .where(_OF_PLAN, partitions.c.rundate.between(bindparam("first"), bindparam("last")))
    .order_by(*_PERIOD)
)
_FIRST_DATE = select(func.min(partitions.c.rundate)).where(_OF_PLAN)
_CHILDREN = select(runs).where(
    runs.c.plan == bindparam("plan"), runs.c.run_class == RunClass.CHILD, runs.c.rundate == bindparam("rundate")
)
_SIDE_FAILURES = select(runs).where(
    runs.c.plan == bindparam("plan"),
    or_(*(runs.c.run_class == each for each in sorted(set(RunClass) - CURRENT_CLASSES))),  # IN is compiled each time
    runs.c.rundate == bindparam("rundate"),
    runs.c.state.concat("") == RunState.FAILED,  # an expression, so that the index on states is not chosen
    runs.c.replaced_by.is_(None),
)
_PRUNED = select(pruned_runs).where(*(column == bindparam(column.key) for column in pruned_runs.primary_key))
_FIRE = select(fires).where(*(column == bindparam(column.key) for column in fires.primary_key))
_EVENT = select(events).where(*(column == bindparam(column.key) for column in events.primary_key))
_DEADLINES = select(deadlines).where(*(column == bindparam(column.key) for column in list(deadlines.primary_key)[:3]))
_LINKS = select(links).where(links.c.source_plan == bindparam("plan"), links.c.source_date == bindparam("rundate"))
_SCHEDULED = union_all(
    *(
        select(it.c.number).where(
            it.c.plan == bindparam("plan"), it.c.rundate == bindparam("rundate"), it.c.run_class == RunClass.SCHEDULED
        )
        for it in (runs, pruned_runs)
    )
).limit(1)
_LAST_DUETIMES = select(
    select(runs.c.duetime)
    .where(runs.c.plan == bindparam("plan"), runs.c.duetime < bindparam("before"), may_be_current(runs))
    .order_by(runs.c.duetime.desc())
    .limit(1)
    .scalar_subquery(),
    select(func.max(pruned_runs.c.duetime))
    .where(pruned_runs.c.plan == bindparam("plan"), pruned_runs.c.duetime < bindparam("before"))
    .scalar_subquery(),
)
_HAS_RUN = and_(runs.c.ended_at > 0, runs.c.started_at > 0)  # which a cancelled backfill's many others have not
_RECENT = select(runs.c.number).where(runs.c.plan == bindparam("plan"), _HAS_RUN)
_DURATIONS = (
    select(attempts.c.node, attempts.c.ended_at - attempts.c.started_at)
    .where(attempts.c.run.in_(_RECENT.order_by(runs.c.number.desc()).limit(RUNS_FOR_ESTIMATES)))
    .where(attempts.c.outcome.in_([Outcome.SUCCESS, Outcome.WARNING]))
    .order_by(attempts.c.node)
)


class Past:
    """All of `History` but its runs and plans, which `Store` adds. It may be asked on any thread."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Gives a connection on which all reads see the same moment."""
        with database.translated(), self.engine.connect() as connection, database.transaction(connection, writes=False):
            yield connection

    def _ask(self, query: Executable, **arguments: object) -> Sequence[AnyRow]:
        with database.translated(), self.engine.connect() as connection:
            return connection.execute(query, arguments).all()

    def _records(self, rows: Rows[_Record], query: AnySelect, **arguments: object) -> list[_Record]:
        with database.translated(), self.engine.connect() as connection:
            return list(rows.read(connection, query, arguments))

    def entry(self, name: str) -> LoadedPlan | None:
        with self.reading() as connection:
            return history.plan_entry(connection, name)

    def backfill(self, number: int) -> BackfillRecord | None:
        return next(iter(self._records(BACKFILLS, select(backfills).where(backfills.c.number == number))), None)

    def active_in_backfill(self, number: int) -> list[RunRecord]:
        query = select(runs).where(runs.c.backfill == number, runs.c.state.in_(RUN_ACTIVE), counts_in_backfill())
        return self._records(RUNS, query.order_by(runs.c.number))

    def partitions(self, plan: str, span: Span) -> list[Partition]:
        rows = self._ask(_IN_SPAN if span.digest is None else _OF_DIGEST, plan=plan, **span._asdict())
        return [_partition(row, row.intraday_due, row.run, row.caveats) for row in rows]

    def period_beside(self, plan: str, period: Period, step: int) -> Period | None:
        rows = self._ask(_BESIDE[step], plan=plan, rundate=period.rundate, due=period.order[1])
        return Period(*rows[0]) if rows else None

    def pruned(self, plan: str, rundate: str, number: int) -> Partition | None:
        rows = self._ask(_PRUNED, plan=plan, rundate=rundate, number=number)
        return next((_partition(row, row.duetime if row.intraday else None, number, None) for row in rows), None)

    def ad_hoc_before(self, plan: str, period: Period) -> Partition | None:
        order = runs.c.rundate, intraday_due(runs)
        query = select(runs).where(
            runs.c.plan == plan, runs.c.run_class == RunClass.AD_HOC, tuple_(*order) < period.order
        )
        found = self._records(RUNS, query.order_by(*(column.desc() for column in (*order, runs.c.number))).limit(1))
        return next(map(Partition.of, found), None)

    def side_failures(self, plan: str, period: Period) -> list[RunRecord]:
        found = self._records(RUNS, _SIDE_FAILURES, plan=plan, rundate=period.rundate)
        return [each for each in found if each.period == period]

    def children(self, plan: str, period: Period) -> list[RunRecord]:
        found = self._records(RUNS, _CHILDREN, plan=plan, rundate=period.rundate)
        return [each for each in found if period.intraday_due in (None, each.period.intraday_due)]

    def odd_nodes(self, partition: Partition) -> Mapping[str, NodeRecord]:
        key = {"plan": partition.plan, "rundate": partition.period.rundate, "number": partition.run}
        with self.reading() as connection:  # at one moment, since the run may be pruned at any
            if not (row := connection.execute(_PRUNED, key).first()):
                return {each.node: each for each in kept_odd_nodes(connection, partition.run)}
        return {
            name: NodeRecord(partition.run, name, State(state), warned=warned, cycle=cycle, behind=behind)
            for name, (state, warned, cycle, behind) in row.odd_nodes.items()
        }

    def scheduled_run(self, plan: str, rundate: str) -> int | None:
        return next((row.number for row in self._ask(_SCHEDULED, plan=plan, rundate=rundate)), None)

    def last_duetime(self, plan: str, before: float) -> float | None:
        return max(filter(None, self._ask(_LAST_DUETIMES, plan=plan, before=before)[0]), default=None)

    def fire(self, plan: str, due_at: float) -> Fire | None:
        return next(iter(self._records(FIRES, _FIRE, plan=plan, due_at=due_at)), None)

    def deadlines(self, plan: str, period: Period) -> list[DeadlineRecord]:
        return self._records(DEADLINES, _DEADLINES, plan=plan, **period._asdict())

    def links_from(self, plan: str, rundate: str) -> list[Link]:
        return [Link(*row) for row in self._ask(_LINKS, plan=plan, rundate=rundate)]

    def arrivals(self, plan: str) -> list[Arrival]:
        return self._records(ARRIVALS, select(schema.arrivals).where(schema.arrivals.c.plan == plan))

    def arrival_runs(self, plan: str, ended_after: float) -> dict[float, int]:
        query = select(runs.c.due_at, runs.c.number).where(
            runs.c.state.in_(set(RunState) - RUN_ACTIVE),
            runs.c.ended_at > ended_after,
            runs.c.plan + "" == plan,  # or SQLite would walk through the plan's whole history
            runs.c.trigger == Trigger.ARRIVAL,
        )
        return {row.due_at: row.number for row in self._ask(query)}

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
        return next((row.number for row in self._ask(query.limit(1))), None)

    def last_outputs(self, plan: str) -> LastOutputs | None:
        ended = select(runs.c.number, runs.c.state).where(runs.c.plan == plan, _HAS_RUN, runs.c.only.is_(None))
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
        return [
            Holder(it.run, it.plan, it.node, State(it.state), it.started_at, it.agent, it.queue, it.slots, it.locks)
            for it in self._ask(query)
        ]

    def event(self, name: str, rundate: str) -> Event | None:
        return next((Event(*row) for row in self._ask(_EVENT, name=name, rundate=rundate)), None)

    def durations(self, plan: str) -> Mapping[str, float]:
        with self.reading() as connection:
            rows = connection.execute(_DURATIONS, {"plan": plan})  # one by one, as there are ten for each job
            return {node: median(row[1] for row in group) for node, group in groupby(rows, lambda row: row[0])}


def _partition(row: AnyRow, due: float | None, run: int, caveats: Any) -> Partition:
    result = RunState(row.state), row.acknowledged_at is not None, caveats or (), row.source
    return Partition(row.plan, Period(row.rundate, due), row.parameters or {}, run, *result)


def partitions_between(connection: Connection, plan: str, first: str, last: str) -> Sequence[AnyRow]:
    """Reads the partitions of those dates in order, as bare rows, since a warehouse has hundreds of thousands."""
    return connection.execute(_ON_DATES, {"plan": plan, "first": first, "last": last}).all()


def first_date(connection: Connection, plan: str) -> str | None:
    date: str | None = connection.scalar(_FIRST_DATE, {"plan": plan})
    return date


def kept_odd_nodes(connection: Connection, run: int) -> list[NodeRecord]:
    is_odd = (nodes.c.state != State.SUCCEEDED) | nodes.c.behind.is_not(None)
    return list(NODES.read(connection, select(nodes).where(nodes.c.run == run, is_odd)))
