"""When the active runs and backfills are expected to end, and which deadlines they are expected to miss."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wloadctl.engine import Deadline, Run
from wloadctl.operations.context import AppContext
from wloadctl.operations.extrapolation import REHEARSED, expected_ends
from wloadctl.operations.graph import graph_of
from wloadctl.operations.simulations import from_now
from wloadctl.plan.tags import Kind
from wloadctl.store import backfills, history
from wloadctl.times import DAY

LOOK_AHEAD = 2 * DAY  # for due times of other plans


class Prediction(NamedTuple):
    ends: dict[int, float]  # by run
    overruns: list[tuple[int, Deadline]]
    backfill_ends: dict[int, float]


def predict(context: AppContext) -> Prediction:
    """Predicts the active runs of plans that have a history.

    Runs that are not due yet are left out of account, but for those of the plans that a waitfor leads to.
    """
    with context.store.reading() as connection:
        active, sizes = history.active_plans(connection), backfills.sizes_of_the_rest(connection)
    if not (known := {name for name in active if context.store.durations(name)}):
        return Prediction({}, [], {})
    simulation = from_now(context, now := time.time(), REHEARSED)
    wanted = [run for run in simulation.runs.values() if run.record.active and run.record.plan in known]
    if waiting := {run.record.plan for run in wanted if run.plan.of_kind(Kind.WAITFOR)}:
        simulation.scheduled_plans = set(graph_of(context).producers_of(waiting))
    simulation.play(
        simulation.now + LOOK_AHEAD if waiting else None,
        is_done=lambda: not any(run.record.active for run in reversed(wanted)),
    )
    inspector = simulation.inspector()
    return Prediction(
        {run.number: run.record.ended_at for run in wanted if run.record.ended_at},
        [
            (run.number, each)
            for run in wanted
            for each in inspector.deadlines(run)
            if each.passed_at and each.is_missed and each.at > now
        ],
        dict(_backfill_ends(context, now, wanted, sizes)),
    )


def _backfill_ends(
    context: AppContext, now: float, runs: Sequence[Run], sizes: Mapping[int, Mapping[str, int]]
) -> Iterator[tuple[int, float]]:
    """Yields the end of each backfill whose runs were all rehearsed to their ends, or that was too large for that."""
    for number, of_plans in sizes.items():
        ends: dict[str, list[float]] = {}
        for record in (run.record for run in runs if run.record.counts_in_backfill == number):
            if record.ended_at and record.plan in of_plans:
                ends.setdefault(record.plan, []).append(record.ended_at)
        if sum(map(len, ends.values())) >= min(sum(of_plans.values()), REHEARSED):
            yield number, max(each[-1] for each in expected_ends(context, now, ends, of_plans).values())
