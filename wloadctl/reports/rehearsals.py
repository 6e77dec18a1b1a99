"""Looking ahead with the real engine: `simulate`, `forecast`, expected ends, and what a repair would run."""

import time
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from wloadctl import engine, times
from wloadctl.contract.states import FireResult
from wloadctl.engine import (
    MAX_RUNS,
    Attempt,
    Command,
    Deadline,
    Fire,
    Run,
    Scenario,
    Simulation,
    StartRun,
    WorkOn,
    critical_path,
)
from wloadctl.errors import Refusal
from wloadctl.plan import values
from wloadctl.plan.tags import TAGS, WATCHES, Kind
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.runs import RECENT_ATTEMPTS, run_json, whole_run_json
from wloadctl.store import history

MAX_FORECAST_DAYS = 366


def _outlook_json(context: AppContext, simulation: Simulation, run: Run) -> Json:
    inspector = simulation.inspector()
    causes = inspector.explain(run, run.root, {}) if run.record.active else []
    return {
        "never_ends": ["; ".join(cause.chain) for cause in causes],
        "deadlines": [
            {
                "node": each.node.name,
                "deadline": context.iso(each.at),
                "expected": context.iso(each.passed_at),
                "at_risk": each.is_missed,
            }
            for each in inspector.deadlines(run)
        ],
    }


def simulate(
    context: AppContext,
    target: str,
    at: str | None,
    date: str | None,
    variables: dict[str, str],
    failing: list[str],
    durations: dict[str, str],
    slots: dict[str, str],
    encoding: str | None,
) -> Json:
    """One run alone, whatever else is going on."""
    name, plan = context.plan(target, encoding)
    queues = {
        queue: replace(context.site.queue(queue), slots=values.whole_number(1)(text)) for queue, text in slots.items()
    }
    site = replace(context.site, queues={**context.site.queues, **queues})
    start = times.parse_time(at, site.zone_of(plan)) if at else float(int(time.time()))
    factors = {job: values.duration(text[:-1]) for job, text in durations.items() if text[1:].endswith("x")}
    seconds = {job: values.duration(text) for job, text in durations.items() if job not in factors}
    rehearsal = Simulation(
        site, context.store, context.store.snapshot(with_runs=False), start, Scenario(seconds, factors, failing)
    )
    run = rehearsal.apply(
        StartRun(name, plan if target.startswith("/") else None, times.parse_rundate(date), variables)
    )
    rehearsal.let_start(run, "afterprevious")
    made: dict[Attempt, None] = {}
    rehearsal.play(observe=lambda changes: made.update(changes.attempts))
    for job in (*failing, *durations):
        node = next((each for each in rehearsal.runs.values() if job in each.tree.by_name), run).node(job)
        if node.kind not in WATCHES and node.tag in TAGS and TAGS[node.tag].kind is not Kind.JOB:
            raise Refusal(f"{job} is a <{node.tag}>; --fail and --duration take a job, a filewatch or a recvevent")
    known = context.store.durations(name).keys() | seconds.keys()
    attempts = (
        each
        for each in made
        if each.run == run.number and each.number > run[run.tree.by_name[each.node]].attempts - RECENT_ATTEMPTS
    )
    return (
        whole_run_json(context, run, attempts)
        | _outlook_json(context, rehearsal, run)
        | {
            "critical_path": [node.name for node in critical_path(run)],
            "guessed": [node.name for node in run.tree if node.is_job and node.name not in known],
        }
    )


def forecast(context: AppContext, first: str | None = None, last: str | None = None) -> Json:
    """All loaded plans together, from where things stand now. By default for the next 24 hours."""
    now, zone = time.time(), context.site.zone

    def midnight(day: str, days: int) -> float:
        return datetime.combine(times.parse_date(day) + timedelta(days), datetime.min.time(), zone).timestamp()

    start = max(midnight(first, 0), now) if first else now
    end = midnight(last, 1) if last else midnight(first, 1) if first else now + 86400
    if not start < end <= now + MAX_FORECAST_DAYS * 86400:
        raise Refusal(
            f"a forecast ends after it starts, and within {MAX_FORECAST_DAYS} days from now; check --from and --to"
        )
    rehearsal = Simulation(context.site, context.store, context.store.snapshot(), now, Scenario())
    fires: dict[Fire, None] = {}
    rehearsal.play(end, lambda changes: fires.update(changes.fires))
    runs = [run for run in rehearsal.runs.values() if (run.record.ended_at or end) >= start and run.record.due_at < end]
    has_history = {name: bool(context.store.durations(name)) for name in {run.record.plan for run in runs}}
    not_run = Counter((f.plan, f.result) for f in fires if f.result is not FireResult.STARTED and f.due_at >= start)
    return {
        "from": context.iso(start),
        "to": context.iso(end),
        "cut_short_at": context.iso(rehearsal.now) if rehearsal.cut_short and rehearsal.now < end else None,
        "runs": [
            run_json(context, run.record)
            | _outlook_json(context, rehearsal, run)
            | {"guessed": not has_history[run.record.plan]}
            for run in sorted(runs, key=lambda run: (run.record.due_at, run.number))
        ],
        "not_run": [{"plan": plan, "result": result, "count": count} for (plan, result), count in not_run.items()],
    }


class Prediction(NamedTuple):
    ends: dict[int, float]  # by run
    overruns: list[tuple[int, Deadline]]


def predict(context: AppContext) -> Prediction:
    """For the active runs of plans that have a history. Runs that are not due yet are left out of account."""
    with context.store.reading() as connection:
        active = {record.plan for record in history.find_runs(connection, MAX_RUNS, active=True)}
    if not (known := {name for name in active if context.store.durations(name)}):
        return Prediction({}, [])
    snapshot = context.store.snapshot()
    wanted = [run for run in snapshot.runs if run.record.active and run.record.plan in known]
    rehearsal = Simulation(context.site, context.store, snapshot, time.time(), Scenario())
    rehearsal.play()
    return Prediction(
        {run.number: run.record.ended_at for run in wanted if run.record.ended_at},
        [
            (run.number, each)
            for run in wanted
            for each in rehearsal.inspector().deadlines(run)
            if each.passed_at and each.is_missed
        ],
    )


def preview(context: AppContext, command: Command[Run], owned_runs: frozenset[int] | None = None) -> Json:
    """Applies the command to a copy of the engine, and says which nodes would then run, and which be stopped."""
    simulation = Simulation(context.site, context.store, context.store.snapshot(), time.time(), Scenario())
    simulation.apply(WorkOn(owned_runs))  # whether anybody works on a run decides whether it can be resumed
    found = engine.preview(simulation, command)
    would_run = [
        {"name": each.name, "type": each.tag, "if": " and ".join(each.provisos) or None} for each in found.would_run
    ]
    return {"run": found.run, "would_run": would_run, "would_stop": found.would_stop}
