"""Which runs need a person, as conditions on the table `runs`."""

from sqlalchemy import ColumnElement, FromClause, Text, and_, case, cast, func, or_, select

from wloadctl.contract.states import ENDED, RUN_ACTIVE, RUN_PASSED, RunState, State, Trigger
from wloadctl.store.schema import nodes, runs


def is_trial(run: FromClause) -> ColumnElement[bool]:
    return or_(run.c.local, run.c.ignore_errors)


def is_scratch(run: FromClause) -> ColumnElement[bool]:
    """Is true of a trial, a partial run and a run of a file, none of which stands for a loaded plan's date."""
    return or_(is_trial(run), run.c.only.is_not(None), run.c.trigger == Trigger.AD_HOC)


def needs_a_person() -> ColumnElement[bool]:
    """Is true of a failed run that has been neither acknowledged nor replaced.

    A flow's child is judged by its parent: it needs somebody while the parent is active or needs somebody itself.
    """
    failed, parent, top = runs.alias(), runs.alias(), runs.alias()
    # Each open failure is paired with itself, and with each run that is reached by going up through open failures.
    start = select(failed.c.number, failed.c.number.label("above"), failed.c.parent).where(_is_open(failed))
    chain = start.cte(recursive=True, nesting=True)
    chain = chain.union_all(
        select(chain.c.number, parent.c.number, parent.c.parent).where(
            parent.c.number == chain.c.parent, _is_open(parent)
        )
    )
    parent_is_active = select(1).where(parent.c.number == chain.c.parent, parent.c.state.in_(RUN_ACTIVE)).exists()
    is_wanted = case((chain.c.parent.is_(None), ~_is_replaced(top)), else_=parent_is_active)
    return runs.c.number.in_(select(chain.c.number).where(top.c.number == chain.c.above, is_wanted))


def _is_open(run: FromClause) -> ColumnElement[bool]:
    return and_(run.c.state == RunState.FAILED, run.c.acknowledged_at.is_(None))


def _is_replaced(failed: FromClause) -> ColumnElement[bool]:
    """Is true if a run for the same date, or for the same due time of an intraday plan, has passed since.

    A run that had passed before does not count, since a rerun may have repeated just one of its nodes. A trial replaces
    only a trial, a run of a file only a run of a file, a partial run only one of the same nodes, and a flow's child
    nothing. A run for a file that arrived is replaced by another for that file, whatever its date.
    """
    other = runs.alias()
    is_the_same_part = and_(
        cast(other.c.only, Text) == cast(failed.c.only, Text), other.c.with_downstream == failed.c.with_downstream
    )
    passed_since = select(1).where(
        other.c.plan == failed.c.plan,
        other.c.state.concat("").in_(RUN_PASSED),  # an expression, so that the index on states is not chosen
        func.coalesce(other.c.first_passed_at, other.c.ended_at) >= failed.c.ended_at,
        other.c.parent.is_(None),
        or_(~is_trial(other), is_trial(failed)),
        or_(other.c.trigger != Trigger.AD_HOC, failed.c.trigger == Trigger.AD_HOC),
        or_(other.c.only.is_(None), is_the_same_part),
    )
    return case(
        (failed.c.parameters.is_not(None), passed_since.where(_has_same_parameters(other, failed)).exists()),
        (failed.c.intraday, passed_since.where(other.c.duetime == failed.c.duetime).exists()),
        else_=passed_since.where(other.c.rundate == failed.c.rundate).exists(),
    )


def _has_same_parameters(one: FromClause, other: FromClause) -> ColumnElement[bool]:
    return cast(one.c.parameters, Text) == cast(other.c.parameters, Text)


def is_stale() -> ColumnElement[bool]:
    """Is true of a run that was built on work which has been done again, unless it is cancelled or replaced."""
    other = runs.alias()
    replacement = select(1).where(
        other.c.plan == runs.c.plan,
        other.c.rundate == runs.c.rundate,
        or_(other.c.slot == runs.c.slot, runs.c.slot == 0),
        other.c.number > runs.c.number,
        other.c.state.concat("").in_(RUN_PASSED),
        or_(other.c.parameters.is_(None), runs.c.parameters.is_(None), _has_same_parameters(other, runs)),
        ~is_scratch(other),
    )
    return and_(runs.c.stale > "", runs.c.state.concat("") != RunState.CANCELLED, ~replacement.exists())


def node_is_in_trouble() -> ColumnElement[bool]:
    """Is true of a row of `nodes` that has failed, cannot be reached, or is held."""
    is_held = and_(nodes.c.held, nodes.c.state.not_in(ENDED), nodes.c.override.is_(None))
    return or_(nodes.c.state.in_([State.FAILED, State.UNREACHABLE]), is_held)


def is_stuck() -> ColumnElement[bool]:
    """Is true of an active run that is paused, is late or at risk of it, or has a node in trouble."""
    return or_(
        runs.c.paused,
        cast(runs.c.late, Text) != "[]",
        cast(runs.c.at_risk, Text) != "[]",
        select(1).where(nodes.c.run == runs.c.number, node_is_in_trouble()).exists(),
    )
