"""Questions to the record of deadlines."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection, case, func, or_, select

from wloadctl.engine import DeadlineRecord
from wloadctl.store.history import AnyRow, among
from wloadctl.store.rows import DEADLINES
from wloadctl.store.schema import deadlines, plans

_IS_LATE = deadlines.c.passed_at > deadlines.c.deadline


def on_dates(
    connection: Connection, first: str, last: str, of_plans: Collection[str] | None, limit: int
) -> list[DeadlineRecord]:
    names = select(plans.c.name).where(among(plans.c.name, of_plans))  # so that each plan's are found by the key
    query = select(deadlines).where(deadlines.c.plan.in_(names), deadlines.c.rundate.between(first, last))
    return list(DEADLINES.read(connection, query.limit(limit)))


def unexplained_misses(connection: Connection, now: float) -> list[DeadlineRecord]:
    is_missed = or_(deadlines.c.passed_at.is_(None), _IS_LATE)
    query = select(deadlines).where(deadlines.c.deadline <= now, is_missed, deadlines.c.cause.is_(None))
    return list(DEADLINES.read(connection, query.order_by(*deadlines.primary_key)))


def note_causes(connection: Connection, causes: Iterable[tuple[DeadlineRecord, str]]) -> None:
    """Stores the cause of each miss, unless its entry has changed since it was read."""
    for entry, cause in causes:
        is_meant = [
            column == getattr(entry, column.key) for column in deadlines.primary_key if column.key != "intraday_due"
        ]
        is_meant += [deadlines.c.intraday_due == entry.period.order[1], deadlines.c.passed_at == entry.passed_at]
        connection.execute(deadlines.update().where(*is_meant, deadlines.c.run == entry.run).values(cause=cause))


def tallies(connection: Connection, since: float, now: float, of_plans: Collection[str] | None) -> Sequence[AnyRow]:
    """Gives each plan and node that had deadlines in that span, with its results and its mean margin."""
    passed_at = deadlines.c.passed_at
    query = select(
        deadlines.c.plan,
        deadlines.c.node,
        func.count(case((passed_at <= deadlines.c.deadline, 1))).label("met"),
        func.count(case((_IS_LATE, 1))).label("late"),
        func.count(case((passed_at.is_(None) & (deadlines.c.deadline <= now), 1))).label("unmet"),
        func.count(case((passed_at.is_(None) & (deadlines.c.deadline > now), 1))).label("open"),
        func.avg(deadlines.c.deadline - passed_at).label("margin"),
    )
    query = query.where(deadlines.c.deadline >= since, among(deadlines.c.plan, of_plans))
    return connection.execute(query.group_by(deadlines.c.plan, deadlines.c.node)).all()
