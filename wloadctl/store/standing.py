"""Which runs stand for a plan's dates and due times, whether they are kept or have been pruned."""

from collections.abc import Callable

from sqlalchemy import ColumnElement, Connection, Select, Table, and_, bindparam, func, select, union_all

from wloadctl.contract.states import PASSED, RUN_PASSED, RunState, Trigger
from wloadctl.engine import RunSummary, Standing
from wloadctl.store.attention import is_scratch, is_trial
from wloadctl.store.schema import nodes, pruned_runs, runs


def _newest_before(table: Table, *conditions: ColumnElement[bool]) -> list[Select[str, float, int, str]]:
    columns = table.c.rundate, table.c.slot, table.c.number
    query = select(*columns, table.c.state).where(table.c.plan == bindparam("plan"), *conditions)
    query = query.order_by(*(column.desc() for column in columns)).limit(1)
    same_date = and_(table.c.rundate == bindparam("rundate"), table.c.slot > 0, table.c.slot < bindparam("slot"))
    return [select(query.where(each).subquery()) for each in (same_date, table.c.rundate < bindparam("rundate"))]


# These are built once, since they are asked for each run.
_PREVIOUS = union_all(
    *_newest_before(runs, ~is_trial(runs), runs.c.only.is_(None), runs.c.trigger != bindparam("left_out")),
    *_newest_before(pruned_runs),
)
_KEPT = (
    select(runs.c.number, runs.c.slot, runs.c.parameters, runs.c.state, runs.c.stale, nodes.c.state.label("of_node"))
    .outerjoin_from(runs, nodes, and_(nodes.c.run == runs.c.number, nodes.c.node == bindparam("node")))
    .where(runs.c.plan == bindparam("plan"), runs.c.rundate == bindparam("rundate"), ~is_scratch(runs))
)
_PRUNED = select(pruned_runs).where(
    pruned_runs.c.plan == bindparam("plan"), pruned_runs.c.rundate == bindparam("rundate")
)


def previous(connection: Connection, plan: str, rundate: str, slot: float, with_files: bool) -> RunSummary | None:
    arguments = {"plan": plan, "rundate": rundate, "slot": slot, "left_out": "" if with_files else Trigger.AD_HOC.value}
    rows = connection.execute(_PREVIOUS, arguments)
    return max((RunSummary(row.rundate, row.slot, row.number, RunState(row.state)) for row in rows), default=None)


def standing(
    connection: Connection, plan: str, rundate: str, node: str | None, with_its_loops: Callable[[str, str], set[str]]
) -> list[Standing]:
    """`with_its_loops` names a stored plan's node and the loops around it, or nothing if it has no such node."""
    arguments = {"plan": plan, "rundate": rundate, "node": node or ""}
    found = []
    for row in connection.execute(_KEPT, arguments):
        has_passed = row.of_node in PASSED if node else row.state in RUN_PASSED
        found.append(Standing(row.number, row.slot, row.parameters, has_passed, row.stale is not None))
    for row in connection.execute(_PRUNED, arguments):
        if node:
            needed = with_its_loops(row.source, node)
            has_passed = bool(needed) and needed.isdisjoint(row.unpassed)
        else:
            has_passed = row.state in RUN_PASSED
        found.append(Standing(row.number, row.slot, row.parameters, has_passed, False))
    return found


def scheduled_run(connection: Connection, plan: str, rundate: str) -> int | None:
    queries = (
        select(table.c.number).where(
            table.c.plan == plan, table.c.rundate == rundate, table.c.trigger == Trigger.SCHEDULE
        )
        for table in (runs, pruned_runs)
    )
    return connection.scalar(union_all(*queries).limit(1))


def last_duetime(connection: Connection, plan: str, before: float) -> float | None:
    kept = select(runs.c.duetime).where(runs.c.plan == plan, runs.c.duetime < before, ~is_scratch(runs))
    pruned = select(func.max(pruned_runs.c.duetime)).where(pruned_runs.c.plan == plan, pruned_runs.c.duetime < before)
    found = (connection.scalar(query) for query in (kept.order_by(runs.c.duetime.desc()).limit(1), pruned))
    duetime: float | None = max(filter(None, found), default=None)
    return duetime
