"""Questions about backfills, and about the runs for which they speak."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from wloadctl.contract.states import RUN_ACTIVE, RunState
from wloadctl.engine import BackfillRecord, RunRecord
from wloadctl.store import attention
from wloadctl.store.history import among
from wloadctl.store.rows import BACKFILLS, RUNS
from wloadctl.store.schema import backfills, runs


def find(
    connection: Connection, limit: int, before: int | None, plan: str | None, of_plans: Collection[str] | None
) -> list[BackfillRecord]:
    """Finds backfills, newest first."""
    query = select(backfills).where(among(backfills.c.plan, of_plans))
    query = query.where(*[backfills.c.number < before] if before else [], *[backfills.c.plan == plan] if plan else [])
    return list(BACKFILLS.read(connection, query.order_by(backfills.c.number.desc()).limit(limit)))


def is_spoken_for(of_plans: Collection[str] | None) -> ColumnElement[bool]:
    """Is true of a run that a backfill of one of those plans stands for in the morning report."""
    if of_plans is None:
        return runs.c.backfilling
    return and_(
        runs.c.backfilling, runs.c.backfill.in_(select(backfills.c.number).where(among(backfills.c.plan, of_plans)))
    )


def _needs_a_person() -> ColumnElement[bool]:
    is_failed = and_(attention.is_open_failure(runs), runs.c.parent.is_(None), runs.c.replaced_by.is_(None))
    return and_(runs.c.backfilling, or_(is_failed, and_(runs.c.state.in_(RUN_ACTIVE), attention.is_stuck())))


def _not_succeeded(number: int | ColumnElement[int]) -> ColumnElement[bool]:
    return and_(runs.c.backfill == number, runs.c.state.in_([*RUN_ACTIVE, RunState.FAILED]))


def of_note(connection: Connection, since: float, of_plans: Collection[str] | None) -> list[BackfillRecord]:
    """Finds the backfills that go on, have ended since then, or have a run that needs a person, newest first."""
    needs_person = select(1).where(_not_succeeded(backfills.c.number), _needs_a_person()).exists()
    query = select(backfills).where(or_(backfills.c.ended_at.is_(None), backfills.c.ended_at >= since, needs_person))
    return list(
        BACKFILLS.read(connection, query.where(among(backfills.c.plan, of_plans)).order_by(backfills.c.number.desc()))
    )


def needs_a_person(connection: Connection, number: int) -> bool:
    return connection.scalar(select(1).where(_not_succeeded(number), _needs_a_person()).limit(1)) is not None


def active_runs(connection: Connection, number: int) -> dict[int, RunState]:
    """Gives the state of each run that the backfill made, and that has not ended."""
    query = select(runs.c.number, runs.c.state).where(runs.c.backfill == number, runs.c.state.in_(RUN_ACTIVE))
    return {run: RunState(state) for run, state in connection.execute(query.where(attention.counts_in_backfill()))}


def sizes_of_the_rest(connection: Connection) -> dict[int, dict[str, int]]:
    """Counts, by backfill and plan, the runs that have not ended."""
    query = select(runs.c.backfill, runs.c.plan, func.count()).where(runs.c.state.in_(RUN_ACTIVE))
    found: dict[int, dict[str, int]] = {}
    for number, plan, count in connection.execute(
        query.where(attention.counts_in_backfill()).group_by(runs.c.backfill, runs.c.plan)
    ):
        found.setdefault(number, {})[plan] = count
    return found


def notable_runs(
    connection: Connection, number: int, limit: int, of_plans: Collection[str] | None
) -> tuple[list[RunRecord], int]:
    """Finds the first few of its runs that need a person or are running, and counts them all."""
    is_notable = or_(_needs_a_person(), runs.c.state == RunState.RUNNING)
    where = _not_succeeded(number), is_notable, among(runs.c.plan, of_plans)
    first_few = select(runs).where(*where).order_by(runs.c.state == RunState.QUEUED, runs.c.number).limit(limit)
    return list(RUNS.read(connection, first_few)), connection.scalar(select(func.count()).where(*where)) or 0
