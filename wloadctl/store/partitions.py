"""Reads the partitions with their current runs, whether those are kept or have been pruned."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Row, Select, and_, bindparam, func, select, tuple_, union_all

from wloadctl.contract.states import RunClass, RunState, State
from wloadctl.engine import NodeRecord, Partition, Period, RunRecord, Span
from wloadctl.store.attention import CURRENT_CLASSES, intraday_due, may_be_current
from wloadctl.store.rows import NODES, RUNS
from wloadctl.store.schema import nodes, partitions, pruned_runs, runs

# These are built once, since they are asked for each run.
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
_IN_SPAN = (
    select(
        partitions,
        runs.c.caveats,
        *(
            func.coalesce(runs.c[name], pruned_runs.c[name]).label(name)
            for name in ("state", "acknowledged_at", "source")
        ),
    )
    .outerjoin_from(partitions, runs, runs.c.number == partitions.c.run)
    .outerjoin(pruned_runs, _IS_PRUNED)
    .where(_OF_PLAN, partitions.c.rundate == bindparam("rundate"))
    .where(partitions.c.intraday_due.between(bindparam("first"), bindparam("last")))
    .order_by(partitions.c.intraday_due, partitions.c.run)
)
_CHILDREN = select(runs).where(
    runs.c.plan == bindparam("plan"), runs.c.run_class == RunClass.CHILD, runs.c.rundate == bindparam("rundate")
)
_SIDE_FAILURES = select(runs).where(
    runs.c.plan == bindparam("plan"),
    runs.c.run_class.in_(sorted(set(RunClass) - CURRENT_CLASSES)),
    runs.c.rundate == bindparam("rundate"),
    runs.c.state.concat("") == RunState.FAILED,  # an expression, so that the index on states is not chosen
    runs.c.replaced_by.is_(None),
)


def in_span(connection: Connection, plan: str, span: Span) -> list[Partition]:
    rows = connection.execute(_IN_SPAN, {"plan": plan, "rundate": span.rundate, "first": span.first, "last": span.last})
    return [_partition(row, row.intraday_due, row.run, row.caveats) for row in rows]


def _partition(row: Row[*tuple[Any, ...]], due: float | None, run: int, caveats: Any) -> Partition:
    result = RunState(row.state), row.acknowledged_at is not None, caveats or (), row.source
    return Partition(row.plan, Period(row.rundate, due), row.parameters or {}, run, *result)


def period_beside(connection: Connection, plan: str, period: Period, step: int) -> Period | None:
    row = connection.execute(_BESIDE[step], {"plan": plan, "rundate": period.rundate, "due": period.order[1]}).first()
    return Period(*row) if row else None


def _pruned(plan: str, rundate: str, number: int) -> Select[*tuple[Any, ...]]:
    return select(pruned_runs).where(tuple_(*pruned_runs.primary_key) == (plan, rundate, number))


def pruned(connection: Connection, plan: str, rundate: str, number: int) -> Partition | None:
    row = connection.execute(_pruned(plan, rundate, number)).first()
    return _partition(row, row.duetime if row.intraday else None, number, None) if row else None


def ad_hoc_before(connection: Connection, plan: str, period: Period) -> Partition | None:
    order = runs.c.rundate, intraday_due(runs)
    query = select(runs).where(runs.c.plan == plan, runs.c.run_class == RunClass.AD_HOC, tuple_(*order) < period.order)
    query = query.order_by(*(column.desc() for column in (*order, runs.c.number))).limit(1)
    return next(map(Partition.of, RUNS.read(connection, query)), None)


def side_failures(connection: Connection, plan: str, period: Period) -> list[RunRecord]:
    found = RUNS.read(connection, _SIDE_FAILURES, {"plan": plan, "rundate": period.rundate})
    return [each for each in found if each.period == period]


def children(connection: Connection, plan: str, period: Period) -> list[RunRecord]:
    found = RUNS.read(connection, _CHILDREN, {"plan": plan, "rundate": period.rundate})
    return [each for each in found if period.intraday_due in (None, each.period.intraday_due)]


def odd_nodes(connection: Connection, partition: Partition) -> Mapping[str, NodeRecord]:
    if row := connection.execute(_pruned(partition.plan, partition.period.rundate, partition.run)).first():
        return {
            name: NodeRecord(partition.run, name, State(state), warned=warned, cycle=cycle, behind=behind)
            for name, (state, warned, cycle, behind) in row.odd_nodes.items()
        }
    return {each.node: each for each in kept_odd_nodes(connection, partition.run)}


def kept_odd_nodes(connection: Connection, run: int) -> list[NodeRecord]:
    is_odd = (nodes.c.state != State.SUCCEEDED) | nodes.c.behind.is_not(None)
    return list(NODES.read(connection, select(nodes).where(nodes.c.run == run, is_odd)))


def scheduled_run(connection: Connection, plan: str, rundate: str) -> int | None:
    queries = (
        select(table.c.number).where(
            table.c.plan == plan, table.c.rundate == rundate, table.c.run_class == RunClass.SCHEDULED
        )
        for table in (runs, pruned_runs)
    )
    return connection.scalar(union_all(*queries).limit(1))


def last_duetime(connection: Connection, plan: str, before: float) -> float | None:
    kept = select(runs.c.duetime).where(runs.c.plan == plan, runs.c.duetime < before, may_be_current(runs))
    pruned = select(func.max(pruned_runs.c.duetime)).where(pruned_runs.c.plan == plan, pruned_runs.c.duetime < before)
    found = (connection.scalar(query) for query in (kept.order_by(runs.c.duetime.desc()).limit(1), pruned))
    duetime: float | None = max(filter(None, found), default=None)
    return duetime
