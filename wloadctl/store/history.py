"""Questions about the past. Each is answered from an index, and each list that grows with time is paged."""

import json
from collections.abc import Collection, Iterator, Sequence, Set
from datetime import timedelta, timezone
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    Text,
    and_,
    bindparam,
    cast,
    false,
    func,
    or_,
    select,
    true,
    tuple_,
)

from wloadctl.contract.states import RUN_ACTIVE, RUN_PASSED, Activity, Awaiting, FireResult, RunState, State
from wloadctl.engine import Attempt, Event, Fire, LoadedPlan, Maintenance, NodeRecord, RunRecord
from wloadctl.store import schema
from wloadctl.store.attention import activity, may_be_current, node_is_in_trouble
from wloadctl.store.rows import ATTEMPTS, FIRES, NODES, PLANS, RUNS
from wloadctl.store.schema import attempts, audit, fires, nodes, partitions, plans, runs
from wloadctl.times import rundate_at

AnyRow = Row[*tuple[Any, ...]]
AnySelect = Select[*tuple[Any, ...]]

_EARLIEST_ZONE = timezone(timedelta(hours=14))  # no plan is at a later date than this zone is


def loaded_plans(connection: Connection) -> list[LoadedPlan]:
    return list(PLANS.read(connection, select(plans).where(plans.c.loaded).order_by(plans.c.name)))


def all_plans(connection: Connection) -> list[LoadedPlan]:
    """Reads the plans that are loaded or have been."""
    return list(PLANS.read(connection, select(plans).order_by(plans.c.name)))


def loaded_names(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(plans.c.name).where(plans.c.loaded).order_by(plans.c.name)).all()


def plan_entry(connection: Connection, name: str) -> LoadedPlan | None:
    return next(PLANS.read(connection, select(plans).where(plans.c.name == name)), None)


def plan_entries(connection: Connection, names: Collection[str]) -> dict[str, LoadedPlan]:
    return {entry.name: entry for entry in PLANS.read(connection, select(plans).where(plans.c.name.in_(names)))}


def among(column: ColumnElement[str], names: Collection[str] | None) -> ColumnElement[bool]:
    """The condition that a plan is one of these. None stands for all."""
    return true() if names is None else column.concat("").in_(names)  # not by an index, which would need a sort


def in_dates(first: str | None, last: str | None) -> ColumnElement[bool]:
    """The condition that a run's date lies in the range, either end of which may be open."""
    return runs.c.rundate.between(first or "0", last or "9") if first or last else true()


def shown_as(state: RunState) -> ColumnElement[bool]:
    if state is RunState.PAUSED:
        return and_(runs.c.state.in_(RUN_ACTIVE), runs.c.paused)
    return and_(runs.c.state == state, ~runs.c.paused) if state in RUN_ACTIVE else runs.c.state == state


def known_plans(connection: Connection) -> Sequence[str]:
    """Names the plans that are loaded or have been."""
    return connection.scalars(select(plans.c.name)).all()


def kept_sources(connection: Connection, digests: Collection[str]) -> dict[str, str | None]:
    """Finds which of these texts of plans are stored, and gives the digest of each one's code."""
    sources = schema.sources
    found = connection.execute(select(sources.c.digest, sources.c.code).where(sources.c.digest.in_(digests)))
    return {row.digest: row.code for row in found}


def find_runs(
    connection: Connection,
    limit: int,
    before: int | None = None,
    active: bool = False,
    where: Sequence[ColumnElement[bool]] = (),
    **equal: object,
) -> list[RunRecord]:
    """Finds runs, newest first. Columns in `equal` must have those values, except where the value is None."""
    query = select(runs).where(*where, *(runs.c[name] == value for name, value in equal.items() if value is not None))
    if before is not None:
        query = query.where(runs.c.number < before)
    if active:  # by way of their numbers, or SQLite would walk through the plan's whole history
        other = runs.alias()
        query = query.where(runs.c.number.in_(select(other.c.number).where(other.c.state.in_(RUN_ACTIVE))))
    return list(RUNS.read(connection, query.order_by(runs.c.number.desc()).limit(limit)))


def active_plans(connection: Connection) -> set[str]:
    return set(connection.scalars(select(runs.c.plan + "").where(runs.c.state.in_(RUN_ACTIVE)).distinct()))


def activities(connection: Connection, of_plans: Collection[str] | None) -> dict[int, Activity]:
    """Says of each active run what it is doing."""
    query = select(runs.c.number, activity()).where(runs.c.state.in_(RUN_ACTIVE), among(runs.c.plan, of_plans))
    return {number: Activity(word) for number, word in connection.execute(query)}


def awaiting_approval(connection: Connection, of_plans: Collection[str] | None) -> Sequence[AnyRow]:
    """Finds the run and the name of each node that waits for an approval, those that have waited longest first."""
    active = select(runs.c.number).where(runs.c.state.in_(RUN_ACTIVE), among(runs.c.plan, of_plans))
    query = select(nodes.c.run, nodes.c.node).where(nodes.c.run.in_(active), nodes.c.awaiting == Awaiting.APPROVAL)
    return connection.execute(query.order_by(nodes.c.waiting_since, nodes.c.run, nodes.c.node)).all()


def runs_on(connection: Connection, plan: str, rundate: str) -> set[int]:
    return set(connection.scalars(select(runs.c.number).where(runs.c.plan == plan, runs.c.rundate == rundate)))


def numbered_runs(connection: Connection, numbers: Collection[int]) -> list[RunRecord]:
    """Reads those runs, newest first."""
    return list(RUNS.read(connection, select(runs).where(runs.c.number.in_(numbers)).order_by(runs.c.number.desc())))


def latest_runs(connection: Connection, now: float, passed: bool = False) -> dict[str, RunRecord]:
    """Finds the run that stands for each loaded plan's health, or the last of its current runs that passed.

    That is the current run of its latest date or due time: of several, one that has failed, or else the newest. A run
    for a date ahead counts only if the plan has no other.
    """
    other = runs.alias()
    candidates = select(other.c.number).where(partitions.c.plan == plans.c.name, other.c.number == partitions.c.run)
    if passed:
        candidates = candidates.where(other.c.state.concat("").in_(RUN_PASSED))  # not by the index on states
    is_open = and_(other.c.state == RunState.FAILED, other.c.acknowledged_at.is_(None))
    order = partitions.c.rundate, partitions.c.intraday_due, is_open, other.c.number
    candidates = candidates.order_by(*(each.desc() for each in order)).limit(1)
    so_far = candidates.where(partitions.c.rundate <= rundate_at(now, _EARLIEST_ZONE))
    latest = select(func.coalesce(so_far.scalar_subquery(), candidates.scalar_subquery())).where(plans.c.loaded)
    return {record.plan: record for record in RUNS.read(connection, select(runs).where(runs.c.number.in_(latest)))}


def other_failures(connection: Connection, record: RunRecord) -> list[RunRecord]:
    """Finds the failures that are current in the other partitions of the run's date or due time."""
    of_period = select(partitions.c.run).where(
        tuple_(partitions.c.plan, partitions.c.rundate, partitions.c.intraday_due)
        == (record.plan, *record.period.order)
    )
    query = select(runs).where(runs.c.number.in_(of_period), runs.c.state.concat("") == RunState.FAILED)
    found = RUNS.read(connection, query.where(runs.c.acknowledged_at.is_(None)).order_by(runs.c.number))
    return [each for each in found if each.number != record.number]


class RunEntry(NamedTuple):
    """Enough of a run to decide whether to list it."""

    number: int
    plan: str
    may_be_current: bool
    is_urgent: bool


def run_entries(connection: Connection, condition: ColumnElement[bool], urgent: ColumnElement[bool]) -> list[RunEntry]:
    """Finds all the runs that meet the condition, newest first."""
    query = select(runs.c.number, runs.c.plan, may_be_current(runs), urgent).where(condition)
    return sorted((RunEntry(*row) for row in connection.execute(query)), reverse=True)


def count_runs(connection: Connection, state: RunState, since: float, of_plans: Collection[str] | None) -> int:
    """Counts the runs that are in an active state, or that have ended in that state since then."""
    recent = [] if state in RUN_ACTIVE else [runs.c.ended_at >= since]
    return (
        connection.scalar(select(func.count()).where(runs.c.state == state, among(runs.c.plan, of_plans), *recent)) or 0
    )


def progress_of(connection: Connection, run: int, node: str) -> NodeRecord | None:
    return next(NODES.read(connection, select(nodes).where(nodes.c.run == run, nodes.c.node == node)), None)


def notable_nodes(
    connection: Connection, run: int, states: Collection[State], with_trouble: bool, limit: int
) -> tuple[list[NodeRecord], int]:
    """Finds the first few nodes that are in those states, or in trouble, and counts them all.

    Those in trouble come first, and then those that work. A group that only follows its children is left out.
    """
    for count, first_few in _notable_queries(frozenset(states), with_trouble, limit):
        if total := connection.scalar(count, {"run": run}):
            return list(NODES.read(connection, first_few, {"run": run})), total
    return [], 0


@cache
def _notable_queries(states: Set[State], with_trouble: bool, limit: int) -> list[tuple[AnySelect, AnySelect]]:
    """The queries to try in turn. To build them for each run would be most of the cost of `status`."""
    trouble = node_is_in_trouble() if with_trouble else false()
    found = and_(nodes.c.run == bindparam("run"), or_(nodes.c.state.in_(states), trouble))
    by_itself = or_(nodes.c.attempts > 0, nodes.c.held, nodes.c.awaiting.is_not(None), nodes.c.override.is_not(None))
    order = [~trouble] if with_trouble else []
    order += [nodes.c.state != State.RUNNING, nodes.c.state == State.WAITING, nodes.c.ended_at, nodes.c.node]
    failed_alone = and_(nodes.c.state == State.FAILED, nodes.c.cycle == 0)
    return [
        (select(func.count()).where(condition), select(nodes).where(condition).order_by(*order).limit(limit))
        for condition in (and_(found, or_(by_itself, failed_alone)), found)
    ]


class Line(NamedTuple):
    """The jobs that wait for the same queue and locks."""

    queue: str
    locks: list[str]
    length: int
    since: float  # when the first of them began to wait


def jobs_in_line(connection: Connection) -> list[Line]:
    running = select(runs.c.number).where(runs.c.state == RunState.RUNNING)
    locks = cast(nodes.c.locks, Text)
    query = select(nodes.c.queue, locks, func.count(), func.min(nodes.c.waiting_since))
    query = query.where(nodes.c.run.in_(running), nodes.c.queue.is_not(None)).group_by(nodes.c.queue, locks)
    return [Line(queue, json.loads(names or "[]"), *rest) for queue, names, *rest in connection.execute(query)]


def first_in_line(connection: Connection, most: int) -> Sequence[AnyRow]:
    """Gives the jobs that have waited longest in each run for each queue and locks, each with how many there are."""
    line = nodes.c.run, nodes.c.queue, cast(nodes.c.locks, Text)
    place = func.row_number().over(partition_by=line, order_by=(nodes.c.waiting_since, nodes.c.node)).label("place")
    columns = runs.c.plan, nodes.c.run, nodes.c.node, nodes.c.queue, nodes.c.locks, nodes.c.waiting_since
    query = select(*columns, place, func.count().over(partition_by=line).label("length")).where(
        nodes.c.run == runs.c.number
    )
    waiting = query.where(runs.c.state == RunState.RUNNING, nodes.c.queue.is_not(None)).subquery()
    query = select(waiting).where(waiting.c.place <= most).order_by(waiting.c.waiting_since, waiting.c.place)
    return connection.execute(query).all()


def attempts_of_run(connection: Connection, run: int, last: int | None) -> Iterator[Attempt]:
    """Reads the last few attempts of each node, or all."""
    recent: list[ColumnElement[bool]] = [attempts.c.number > nodes.c.attempts - last] if last else []
    joined = nodes.join(attempts, and_(attempts.c.run == nodes.c.run, attempts.c.node == nodes.c.node, *recent))
    query = select(attempts).select_from(joined).where(nodes.c.run == run).order_by(nodes.c.node, attempts.c.number)
    return ATTEMPTS.read(connection, query)


def attempts_of_node(
    connection: Connection, run: int, node: str, limit: int, number: int | None = None, before: int | None = None
) -> list[Attempt]:
    """Reads a node's attempts, newest first."""
    query = select(attempts).where(attempts.c.run == run, attempts.c.node == node)
    if number is not None:
        query = query.where(attempts.c.number == number)
    if before is not None:
        query = query.where(attempts.c.number < before)
    return list(ATTEMPTS.read(connection, query.order_by(attempts.c.number.desc()).limit(limit)))


def queue_times(connection: Connection, sample: int) -> dict[str, tuple[float, float]]:
    """Gives, by queue, the mean wait and the mean service time of a sample of attempts from the newest runs."""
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
    """Reads the latest due times of a plan, oldest first."""
    query = select(fires).where(fires.c.plan == plan, *([fires.c.due_at < before] if before else []))
    return list(FIRES.read(connection, query.order_by(fires.c.due_at.desc()).limit(limit)))[::-1]


def fires_between(
    connection: Connection, plan: str, start: float, end: float, results: Collection[FireResult] = tuple(FireResult)
) -> list[Fire]:
    query = select(fires).where(fires.c.plan == plan, fires.c.due_at >= start, fires.c.due_at < end)
    return list(FIRES.read(connection, query.where(fires.c.result.concat("").in_(list(results)))))


def fires_with(connection: Connection, results: Collection[FireResult]) -> list[Fire]:
    return list(FIRES.read(connection, select(fires).where(fires.c.result.in_(list(results)))))


def count_fires(connection: Connection, result: FireResult, since: float) -> Sequence[AnyRow]:
    """Gives each plan that has had such due times since then, with their number and the last of them."""
    query = select(fires.c.plan, func.count(), func.max(fires.c.due_at))
    return connection.execute(
        query.where(fires.c.result == result, fires.c.due_at >= since).group_by(fires.c.plan)
    ).all()


def maintenance(connection: Connection) -> list[Maintenance]:
    return [Maintenance(*row) for row in connection.execute(select(schema.maintenance).order_by("queue"))]


def sent_events(
    connection: Connection, limit: int, offset: int, names: Collection[str] | None, **equal: str | None
) -> list[Event]:
    """Finds events, the latest run date first. Columns in `equal` must have those values, unless that is None."""
    events = schema.events
    query = select(events).where(*(events.c[name] == value for name, value in equal.items() if value is not None))
    query = query.where(among(events.c.name, names))
    query = query.order_by(events.c.rundate.desc(), events.c.name).limit(limit).offset(offset)
    return [Event(*row) for row in connection.execute(query)]


def pruned_run_with_key(connection: Connection, plan: str, key: str) -> int | None:
    keys = schema.pruned_keys
    number: int | None = connection.scalar(select(keys.c.number).where(keys.c.plan == plan, keys.c.request_key == key))
    return number


def audit_entries(
    connection: Connection, limit: int, where: Sequence[ColumnElement[bool]] = (), **equal: object
) -> Sequence[AnyRow]:
    """Reads lines of the audit trail, newest first. Columns in `equal` must have those values, unless that is None."""
    query = select(audit).where(*where, *(audit.c[name] == value for name, value in equal.items() if value is not None))
    return connection.execute(query.order_by(audit.c.id.desc()).limit(limit)).all()
