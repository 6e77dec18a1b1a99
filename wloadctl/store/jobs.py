"""Questions about jobs across runs. Their work grows with the runs that they are asked about, and with no others."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, case, false, func, or_, select, tuple_

from wloadctl.contract.states import RUN_ACTIVE, RUN_PASSED, RunState, State
from wloadctl.engine import Attempt, NodeRecord, RunRecord
from wloadctl.store.attention import intraday_due, may_be_current
from wloadctl.store.history import AnyRow
from wloadctl.store.rows import ATTEMPTS, NODES, RUNS
from wloadctl.store.schema import attempts, nodes, runs

_DURATION = attempts.c.ended_at - attempts.c.started_at
_IS_OF_A_JOB = attempts.c.key.is_not(None)


class Job(NamedTuple):
    plan: str
    name: str


def latest_of_each_plan(count: int) -> ColumnElement[bool]:
    """The condition that a run is among the newest of its plan."""
    names, newest, chosen = select(runs.c.plan).distinct().subquery(), runs.alias(), runs.alias()
    own = select(newest.c.number).where(newest.c.plan == names.c.plan).order_by(newest.c.number.desc()).limit(count)
    return runs.c.number.in_(select(chosen.c.number).join_from(names, chosen, chosen.c.number.in_(own)))


def _is_in(of_runs: Sequence[ColumnElement[bool]]) -> ColumnElement[bool]:
    """The condition that an attempt is a job's in those runs. With a plain join, SQLite may scan all attempts."""
    return and_(attempts.c.run.in_(select(runs.c.number).where(*of_runs).correlate(None)), _IS_OF_A_JOB)


def find_jobs(
    connection: Connection, of_runs: Sequence[ColumnElement[bool]], pattern: str, slowest: bool, limit: int, offset: int
) -> list[Job]:
    """Finds the jobs that have run in those runs, by plan and name, or those with the longest attempt first."""
    like = re.sub(r"[%_\\]", r"\\\g<0>", pattern).replace("*", "%").replace("?", "_")
    query = select(runs.c.plan, attempts.c.node).join_from(runs, attempts, attempts.c.run == runs.c.number)
    query = query.where(_is_in(of_runs), *([] if like == "%" else [attempts.c.node.ilike(like, escape="\\")]))
    by_duration = [func.max(_DURATION).desc().nulls_last()] if slowest else []
    query = query.group_by(runs.c.plan, attempts.c.node).order_by(*by_duration, runs.c.plan, attempts.c.node)
    return [Job(*row) for row in connection.execute(query.limit(limit).offset(offset))]


def attempts_of_jobs(
    connection: Connection, of_runs: Sequence[ColumnElement[bool]], jobs: Collection[Job]
) -> Sequence[AnyRow]:
    """Reads what the attempts of these jobs cost, in the order in which each job made them."""
    costs = (
        attempts.c.run,
        attempts.c.outcome,
        _DURATION.label("seconds"),
        attempts.c.cpu_seconds,
        attempts.c.peak_memory,
    )
    query = select(runs.c.plan, attempts.c.node, *costs).join_from(runs, attempts, attempts.c.run == runs.c.number)
    query = query.where(
        _is_in(of_runs),
        runs.c.plan.concat("").in_({job.plan for job in jobs}),
        attempts.c.node.in_({job.name for job in jobs}),
    )
    return connection.execute(query.order_by(attempts.c.run, attempts.c.node, attempts.c.number)).all()


def latest_by_date(
    connection: Connection, where: Sequence[ColumnElement[bool]], limit: int, before: int | None
) -> list[RunRecord]:
    """Finds runs, those of the latest run date and due time first. `before` is a run that they all come before."""
    order = runs.c.rundate, intraday_due(runs), runs.c.number
    query = select(runs).where(*where).order_by(*(column.desc() for column in order)).limit(limit)
    if before is not None:
        place = connection.execute(select(*order).where(runs.c.number == before)).first()
        query = query.where(tuple_(*order) < tuple(place) if place else false())
    return list(RUNS.read(connection, query))


def nodes_at_work(connection: Connection, numbers: Collection[int]) -> dict[str, bool]:
    """Names the nodes that made an attempt or failed by themselves in those runs, each with whether it ever failed."""
    has_failed = nodes.c.state == State.FAILED
    query = select(nodes.c.node, func.max(case((has_failed, 1), else_=0))).group_by(nodes.c.node)
    query = query.where(nodes.c.run.in_(numbers), or_(nodes.c.attempts > 0, and_(has_failed, nodes.c.cycle == 0)))
    return {name: bool(failed) for name, failed in connection.execute(query)}


def with_last_attempts(
    connection: Connection, numbers: Collection[int], names: Collection[str]
) -> list[tuple[NodeRecord, Attempt | None]]:
    """Reads those nodes of those runs, each with its last attempt."""
    wanted = nodes.c.run.in_(numbers), nodes.c.node.in_(names)
    is_last = attempts.c.run == nodes.c.run, attempts.c.node == nodes.c.node, attempts.c.number == nodes.c.attempts
    last = {
        (each.run, each.node): each for each in ATTEMPTS.read(connection, select(attempts).where(*wanted, *is_last))
    }
    return [(node, last.get((node.run, node.node))) for node in NODES.read(connection, select(nodes).where(*wanted))]


def logged_attempts(connection: Connection, run: int) -> Sequence[AnyRow]:
    """Lists a run's attempts that have a log, oldest first."""
    query = select(attempts.c.node, attempts.c.number, attempts.c.key, attempts.c.ended_at, attempts.c.encoding)
    query = query.where(attempts.c.run == run, _IS_OF_A_JOB)
    return connection.execute(query.order_by(attempts.c.started_at, attempts.c.node, attempts.c.number)).all()


def passed_before(connection: Connection, record: RunRecord, limit: int) -> list[RunRecord]:
    """Finds the latest earlier runs of the same plan that passed. A run of a file is compared with any."""
    query = select(runs).where(runs.c.plan == record.plan, runs.c.number < record.number, runs.c.only.is_(None))
    query = query.where(runs.c.state.concat("").in_(RUN_PASSED), *([may_be_current(runs)] * record.may.be_current))
    return list(RUNS.read(connection, query.order_by(runs.c.number.desc()).limit(limit)))


def attempts_in(connection: Connection, numbers: Collection[int]) -> list[Attempt]:
    query = select(attempts).where(attempts.c.run.in_(numbers))
    return list(ATTEMPTS.read(connection, query.order_by(attempts.c.run, attempts.c.node, attempts.c.number)))


def ended_between(connection: Connection, first: float, last: float) -> Sequence[AnyRow]:
    """Finds the jobs' attempts that ended in that span, with their plans, the latest first."""
    ended_since = and_(runs.c.state.in_(set(RunState) - RUN_ACTIVE), runs.c.ended_at >= first)
    overlapping = select(runs.c.number).where(or_(runs.c.state.in_(RUN_ACTIVE), ended_since), runs.c.created_at <= last)
    query = select(runs.c.plan, attempts).join_from(attempts, runs, attempts.c.run == runs.c.number)
    query = query.where(attempts.c.run.in_(overlapping), attempts.c.ended_at.between(first, last), _IS_OF_A_JOB)
    return connection.execute(query.order_by(attempts.c.ended_at.desc())).all()
