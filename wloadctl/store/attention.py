"""Which runs need a person, as conditions on the table `runs`."""

from sqlalchemy import ColumnElement, FromClause, Text, and_, case, cast, or_, select, true

from wloadctl.contract.states import ENDED, RUN_ACTIVE, RUN_PASSED, Activity, Awaiting, RunState, State, Trigger
from wloadctl.engine import RIGHTS
from wloadctl.store.schema import nodes, partitions, runs

CURRENT_CLASSES = frozenset(name for name, rights in RIGHTS.items() if rights.be_current)


def may_be_current(run: FromClause) -> ColumnElement[bool]:
    return run.c.run_class.concat("").in_(sorted(CURRENT_CLASSES))  # an expression, so that its index is not chosen


def is_current(run: FromClause) -> ColumnElement[bool]:
    return select(1).where(partitions.c.run == run.c.number).exists()


def counts_in_backfill() -> ColumnElement[bool]:
    return runs.c.trigger == Trigger.BACKFILL


def intraday_due(run: FromClause) -> ColumnElement[float]:
    """Orders the runs of one date."""
    return case((run.c.intraday, run.c.duetime), else_=0.0)


def needs_a_person() -> ColumnElement[bool]:
    """Is true of a failed run that has been neither acknowledged nor replaced.

    A flow's child is judged by its parent: it needs somebody while the parent is active or needs somebody itself.
    """
    failed, parent = runs.alias(), runs.alias()
    # Each open failure is paired with itself, and with each run that is reached by going up through open failures.
    start = select(failed.c.number, failed.c.parent, failed.c.replaced_by).where(is_open_failure(failed))
    chain = start.cte(recursive=True, nesting=True)
    chain = chain.union_all(
        select(chain.c.number, parent.c.parent, parent.c.replaced_by).where(
            parent.c.number == chain.c.parent, is_open_failure(parent)
        )
    )
    parent_is_active = select(1).where(parent.c.number == chain.c.parent, parent.c.state.in_(RUN_ACTIVE)).exists()
    is_wanted = case((chain.c.parent.is_(None), chain.c.replaced_by.is_(None)), else_=parent_is_active)
    return runs.c.number.in_(select(chain.c.number).where(is_wanted))


def is_open_failure(run: FromClause) -> ColumnElement[bool]:
    return and_(run.c.state == RunState.FAILED, run.c.acknowledged_at.is_(None))


def has_open_caveat() -> ColumnElement[bool]:
    return runs.c.has_open_caveat == true()


def is_recovered() -> ColumnElement[bool]:
    return and_(runs.c.has_failed, runs.c.state.concat("").in_(RUN_PASSED))  # not by the index on states


def node_is_in_trouble() -> ColumnElement[bool]:
    """Is true of a row of `nodes` that has failed, cannot be reached, is held, or waits for what needs a person."""
    is_held = and_(nodes.c.held, nodes.c.state.not_in(ENDED), nodes.c.override.is_(None))
    needs_person = or_(nodes.c.stranded.is_not(None), nodes.c.awaiting.is_not_distinct_from(Awaiting.APPROVAL))
    return or_(nodes.c.state.in_([State.FAILED, State.UNREACHABLE]), is_held, needs_person)


def activity() -> ColumnElement[str]:
    """The `Activity` of an active run."""
    is_at_work = and_(nodes.c.state.in_([State.RUNNING, State.STOPPING]), nodes.c.attempts > 0)
    return case(
        (or_(runs.c.paused, runs.c.stranded, _has_node(node_is_in_trouble())), Activity.BLOCKED),
        (_has_node(is_at_work), Activity.RUNNING),
        else_=Activity.WAITING,
    )


def _has_node(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return select(1).where(nodes.c.run == runs.c.number, condition).exists()


def is_stuck() -> ColumnElement[bool]:
    """Is true of an active run that is paused or stranded, is late or at risk of it, or has a node in trouble."""
    return or_(
        runs.c.paused,
        runs.c.stranded,
        cast(runs.c.late, Text) != "[]",
        cast(runs.c.at_risk, Text) != "[]",
        _has_node(node_is_in_trouble()),
    )
