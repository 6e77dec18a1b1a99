"""Looking ahead with the real engine: `simulate`, `forecast`, expected ends, and what a repair would run."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from wloadctl import times
from wloadctl.contract.states import PASSED, FireResult, State
from wloadctl.engine.analysis.critical import critical_path
from wloadctl.engine.analysis.explain import Explainer
from wloadctl.engine.analysis.simulation import MAX_RUNS, Scenario, Simulation
from wloadctl.engine.changes import Decision, Start
from wloadctl.engine.engine import Snapshot
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt, Fire
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, requests
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan import values
from wloadctl.plan.tags import TAGS, WATCHES, Kind
from wloadctl.plan.tree import Node
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.runs import RECENT_ATTEMPTS, run_json, whole_run_json
from wloadctl.store import history

MAX_FORECAST_DAYS = 366


class Deadline(NamedTuple):
    node: Node
    at: float
    expected: float | None  # when the node passes, if it does

    @property
    def at_risk(self) -> bool:
        return self.expected is None or self.expected > self.at


def deadlines(world: World, run: Run) -> Iterator[Deadline]:
    for node in run.plan.having("deadline"):
        try:
            at = NodeScope(world, run, node).time_of("deadline")
        except Refusal:
            continue
        if at is not None:
            yield Deadline(node, at, run[node].ended_at if run[node].shown in PASSED else None)


def _outlook_json(context: AppContext, world: World, run: Run) -> Json:
    causes = Explainer(world, {}, lambda at: context.iso(at) or "").explain(run, run.root) if run.record.active else []
    return {
        "never_ends": ["; ".join(cause.chain) for cause in causes],
        "deadlines": [
            {
                "node": each.node.name,
                "deadline": context.iso(each.at),
                "expected": context.iso(each.expected),
                "at_risk": each.at_risk,
            }
            for each in deadlines(world, run)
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
    stored = context.store.snapshot()
    rehearsal = Simulation(
        site, context.store, Snapshot(stored.last_number, stored.plans), start, Scenario(seconds, factors, failing)
    )
    world = rehearsal.world
    record = lifecycle.draft(
        world, name, plan, "file" if target.startswith("/") else "manual", times.parse_rundate(date), start
    )
    record.given, record.waived = variables, ["afterprevious"]
    run = requests.trigger(world, record, plan)
    made: dict[Attempt, None] = {}
    rehearsal.play(observe=lambda changes: made.update(changes.attempts))
    for job in (*failing, *durations):
        node = next((each.plan for each in rehearsal.runs.values() if job in each.plan.by_name), run.plan).node(job)
        if node.kind not in WATCHES and node.tag in TAGS and TAGS[node.tag].kind is not Kind.JOB:
            raise Refusal(f"{job} is a <{node.tag}>; --fail and --duration take a job, a filewatch or a recvevent")
    known = context.store.durations(name).keys() | seconds.keys()
    attempts = (
        each
        for each in made
        if each.run == run.number and each.number > run[run.plan.by_name[each.node]].attempts - RECENT_ATTEMPTS
    )
    return (
        whole_run_json(context, run, attempts)
        | _outlook_json(context, world, run)
        | {
            "critical_path": [node.name for node in critical_path(run)],
            "guessed": [node.name for node in run.plan.nodes if node.kind is Kind.JOB and node.name not in known],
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
        "cut_short_at": context.iso(rehearsal.world.now) if rehearsal.cut_short and rehearsal.world.now < end else None,
        "runs": [
            run_json(context, run.record)
            | _outlook_json(context, rehearsal.world, run)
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
            for each in deadlines(rehearsal.world, run)
            if each.expected and each.at_risk
        ],
    )


def preview(context: AppContext, request: Callable[[World], Run]) -> Json:
    """Makes the request of a copy of the engine, and says which nodes would then run, and which be stopped."""
    rehearsal = Simulation(context.site, context.store, context.store.snapshot(), time.time(), Scenario())
    world = rehearsal.world
    live = {number: list(each.live) for number, each in world.runs.items()}
    run = request(world)
    running = [run.plan.nodes[position] for position in live.get(run.number, ())]
    halted = [node for node in running if run.halt_on(node) or node.position not in run.live]
    begun = {node.name for node in run.plan.nodes if run[node].ended or node.position in run.live}
    run.record.waived = ["afterprevious", "maxruns"]  # they change when it runs, not what
    rehearsal.engine.work_on({run.number})
    decisions: list[Decision] = []
    rehearsal.play(observe=lambda changes: decisions.extend(changes.decisions))
    started = (each.attempt for each in decisions if isinstance(each, Start) and each.attempt.run != run.number)
    in_children = {f"{rehearsal.runs[attempt.run].record.plan}/{attempt.node}": None for attempt in started}
    would_run = [
        {"name": node.name, "type": node.tag, "if": " and ".join(provisos) or None}
        for node in run.plan.nodes
        if not node.is_group and node.name not in begun and (provisos := _provisos(run, node)) is not None
    ]
    would_run += [{"name": name, "type": "job", "if": None} for name in in_children]
    return {"run": run.number, "would_run": would_run, "would_stop": [node.name for node in halted]}


def _provisos(run: Run, node: Node) -> list[str] | None:
    """After a rehearsal: what it still depends on whether the node runs, or None if it does not."""
    lineage, progress = list(run.plan.lineage(node)), run[node]
    conditions = [each.own["condition"] for each in lineage if "condition" in each.own]
    provisos = [each.text for each in conditions if each.parsed.uses.jobs]  # a rehearsal cannot know what a job says
    left_out = progress.ended and (not progress.cycle or progress.state in (State.BLOCKED, State.CANCELLED))
    if any(run[each].override for each in lineage) or (left_out and not (provisos and progress.state is State.SKIPPED)):
        return None
    if holder := run.holder(node):
        provisos.append(f"{holder.name} is released")
    return [*provisos, "the run is resumed"] if run.record.paused else provisos
