"""Questions about the past. Each is answered from an index, and each list is paged."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, func, select

from wloadctl.contract.states import RUN_ACTIVE, FireResult, RunState, State
from wloadctl.engine import Attempt, Fire, LoadedPlan, NodeRecord, RunRecord
from wloadctl.store.recording import OutboxEntry
from wloadctl.store.rows import ATTEMPTS, FIRES, NODES, PLANS, RUNS
from wloadctl.store.schema import attempts, audit, fires, nodes, outbox, plans, runs

AnyRow = Row[*tuple[Any, ...]]


def loaded_plans(connection: Connection) -> list[LoadedPlan]:
    return list(PLANS.read(connection, select(plans).where(plans.c.loaded).order_by(plans.c.name)))


def plan_entry(connection: Connection, name: str) -> LoadedPlan | None:
    return next(PLANS.read(connection, select(plans).where(plans.c.name == name)), None)


def find_runs(
    connection: Connection, limit: int, before: int | None = None, active: bool = False, **equal: object
) -> list[RunRecord]:
    """Newest first. Columns in `equal` must have those values, except where the value is None."""
    query = select(runs).where(*(runs.c[name] == value for name, value in equal.items() if value is not None))
    if before is not None:
        query = query.where(runs.c.number < before)
    if active:  # by way of their numbers, or SQLite would walk through the plan's whole history
        other = runs.alias()
        query = query.where(runs.c.number.in_(select(other.c.number).where(other.c.state.in_(RUN_ACTIVE))))
    return list(RUNS.read(connection, query.order_by(runs.c.number.desc()).limit(limit)))


def latest_runs(connection: Connection) -> list[RunRecord]:
    """Of each loaded plan."""
    other = runs.alias()
    newest = select(func.max(other.c.number)).where(other.c.plan == plans.c.name).scalar_subquery()
    return list(RUNS.read(connection, select(runs).where(runs.c.number.in_(select(newest).where(plans.c.loaded)))))


def runs_ended(connection: Connection, state: RunState, since: float, limit: int) -> list[RunRecord]:
    query = select(runs).where(runs.c.state == state, runs.c.ended_at >= since).order_by(runs.c.ended_at.desc())
    return list(RUNS.read(connection, query.limit(limit)))


def count_runs(connection: Connection, state: RunState, since: float) -> int:
    """Those in an active state, or that have ended so since then."""
    recent = [] if state in RUN_ACTIVE else [runs.c.ended_at >= since]
    return connection.scalar(select(func.count()).where(runs.c.state == state, *recent)) or 0


def progress_of(connection: Connection, run: int, node: str) -> NodeRecord | None:
    return next(NODES.read(connection, select(nodes).where(nodes.c.run == run, nodes.c.node == node)), None)


def nodes_in(connection: Connection, run: int, states: Collection[State], limit: int) -> list[NodeRecord]:
    """Those that made an attempt come first."""
    query = select(nodes).where(nodes.c.run == run, nodes.c.state.in_(states))
    return list(NODES.read(connection, query.order_by(nodes.c.attempts == 0, nodes.c.ended_at).limit(limit)))


def attempts_of_run(connection: Connection, run: int, last: int | None) -> Iterator[Attempt]:
    """The last few of each node, or all."""
    recent: list[ColumnElement[bool]] = [attempts.c.number > nodes.c.attempts - last] if last else []
    joined = nodes.join(attempts, and_(attempts.c.run == nodes.c.run, attempts.c.node == nodes.c.node, *recent))
    query = select(attempts).select_from(joined).where(nodes.c.run == run).order_by(nodes.c.node, attempts.c.number)
    return ATTEMPTS.read(connection, query)


def attempts_of_node(
    connection: Connection, run: int, node: str, limit: int, number: int | None = None
) -> list[Attempt]:
    """Newest first."""
    query = select(attempts).where(attempts.c.run == run, attempts.c.node == node)
    if number is not None:
        query = query.where(attempts.c.number == number)
    return list(ATTEMPTS.read(connection, query.order_by(attempts.c.number.desc()).limit(limit)))


def queue_times(connection: Connection, sample: int) -> dict[str, tuple[float, float]]:
    """By queue, the mean wait and the mean service time of a sample of attempts from the newest runs."""
    recent = (
        select(
            attempts.c.queue,
            (attempts.c.started_at - attempts.c.queued_at).label("wait"),
            (attempts.c.ended_at - attempts.c.started_at).label("service"),
        )
        .where(attempts.c.queue.is_not(None), attempts.c.ended_at.is_not(None))
        .order_by(attempts.c.run.desc())
        .limit(sample)
        .subquery()
    )
    means = select(recent.c.queue, func.avg(recent.c.wait), func.avg(recent.c.service)).group_by(recent.c.queue)
    return {queue: (wait, service) for queue, wait, service in connection.execute(means)}


def fires_of(connection: Connection, plan: str, limit: int, before: float | None = None) -> list[Fire]:
    """The newest, oldest first."""
    query = select(fires).where(fires.c.plan == plan, *([fires.c.due_at < before] if before else []))
    return list(FIRES.read(connection, query.order_by(fires.c.due_at.desc()).limit(limit)))[::-1]


def count_fires(connection: Connection, result: FireResult, since: float) -> Sequence[AnyRow]:
    """For each plan: its name, how many, and the last due time."""
    query = select(fires.c.plan, func.count(), func.max(fires.c.due_at))
    return connection.execute(
        query.where(fires.c.result == result, fires.c.due_at >= since).group_by(fires.c.plan)
    ).all()


def audit_entries(connection: Connection, limit: int, before: int | None, run: int | None) -> Sequence[AnyRow]:
    """Newest first."""
    query = select(audit).where(*([audit.c.id < before] if before else []), *([audit.c.run == run] if run else []))
    return connection.execute(query.order_by(audit.c.id.desc()).limit(limit)).all()


def letters(connection: Connection, channel: str, limit: int) -> tuple[int, list[OutboxEntry]]:
    """The oldest in the outbox, and the id of the last of them."""
    rows = connection.execute(
        select(outbox).where(outbox.c.channel == channel).order_by(outbox.c.id).limit(limit)
    ).all()
    found = [OutboxEntry(row.at, row.channel, row.event, row.text, row.plan, row.run, row.node) for row in rows]
    return rows[-1].id if rows else 0, found


def undelivered(connection: Connection) -> Sequence[AnyRow]:
    """For each channel: its name, how many letters wait, and since when."""
    return connection.execute(
        select(outbox.c.channel, func.count(), func.min(outbox.c.at)).group_by(outbox.c.channel)
    ).all()
