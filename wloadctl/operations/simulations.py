"""Looking ahead with the real engine: `simulate`, `forecast`, and the copy that dry runs and predictions work on."""

import re
import time
from collections import Counter
from dataclasses import replace

from wloadctl import engine, times
from wloadctl.contract.backfills import Backfill
from wloadctl.contract.simulations import Forecast, ForecastJson, PredictedRunJson, Simulate, SimulatedJson
from wloadctl.contract.starting import Trigger
from wloadctl.contract.states import FireResult
from wloadctl.engine import Attempt, Fire, Run, Scenario, Simulation, Site, Snapshot, critical_path
from wloadctl.errors import InvalidRequest, Refusal
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.runs import RECENT_ATTEMPTS, all_nodes_json, run_json
from wloadctl.plan import values
from wloadctl.plan.files import files_in
from wloadctl.plan.plan import Plan
from wloadctl.plan.tags import TAGS, Kind
from wloadctl.times import DAY

MAX_FORECAST_DAYS = 366
_OUTPUT = re.compile(r"(?P<node>[^=\[]+(?:\[.*?\])*)\.(?P<name>[\w-]+)=(?P<value>.*)", re.DOTALL)


def from_now(context: AppContext, now: float, most_queued: int | None = None) -> Simulation:
    """Makes a copy of the engine from what is stored, with no more than that many queued runs of each backfill."""
    return Simulation(context.site, context.store, context.store.snapshot(most_queued=most_queued), now, Scenario())


def date_or_time(site: Site, plan: Plan, text: str | None) -> tuple[str | None, float | None]:
    """Reads a `--date` as a run date or as a due time. The other is None."""
    if text is not None and times.has_time(text):
        return None, times.parse_time(text, site.zone_of(plan))
    return times.parse_rundate(text), None


def part_of(request: Trigger | Backfill | Simulate) -> engine.Part | None:
    if request.downstream and not request.only:
        raise InvalidRequest("--downstream goes with --only; name the nodes to start from", "downstream")
    return engine.Part(request.only, request.downstream) if request.only else None


def _predicted_json(context: AppContext, simulation: Simulation, run: Run) -> PredictedRunJson:
    inspector = simulation.inspector()
    causes = inspector.explain(run, run.root, {}, context.visible) if run.record.active else []
    return {
        **run_json(context, run.record),
        "never_ends": ["; ".join(cause.chain) for cause in causes],
        "guesses": simulation.guesses_behind(run),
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


@answers(Simulate)
def simulate(context: AppContext, request: Simulate) -> SimulatedJson:
    name, plan = context.plan(request.target, request.encoding, files_in(request.texts))
    site, scenario = _site_for(context.site, request), _scenario_for(request)
    start = times.parse_time(request.at, site.zone_of(plan)) if request.at else float(int(time.time()))
    stored = context.store.snapshot()
    simulation = Simulation(site, context.store, Snapshot(stored.last_number, stored.plans), start, scenario)
    file = plan if request.target.startswith("/") else None
    rundate, duetime = date_or_time(site, plan, request.date)
    run = simulation.apply(
        engine.StartRun(name, file, rundate, request.variables, part=part_of(request), duetime=duetime)
    )
    simulation.apply(engine.LetStart(run, ("afterprevious",)))
    made: dict[Attempt, None] = {}
    simulation.play(observe=lambda changes: made.update(changes.attempts))
    for job in (*request.failing, *request.durations, *scenario.outputs):
        _require_job(context, simulation, run, job)

    def is_recent(attempt: Attempt) -> bool:
        return attempt.run == run.number and attempt.number > run[run.node(attempt.node)].attempts - RECENT_ATTEMPTS

    known = context.store.durations(name).keys() | scenario.durations.keys()
    jobs = [node for node in run.tree if node.is_job and not run.is_left_out(node)]
    return {
        **_predicted_json(context, simulation, run),
        "nodes": all_nodes_json(context, run, filter(is_recent, made)),
        "critical_path": [node.name for node in critical_path(run)],
        "guessed": [node.name for node in jobs if known.isdisjoint(node.names)],
    }


def _site_for(site: Site, request: Simulate) -> Site:
    queues = dict(site.queues)
    for name, slots in request.slots.items():
        queues[name] = replace(site.queue(name), slots=values.whole_number(1)(slots))
    return replace(site, queues=queues)


def _scenario_for(request: Simulate) -> Scenario:
    seconds, factors = {}, {}
    for job, text in request.durations.items():
        if len(text) > 1 and text.endswith("x"):
            factors[job] = values.duration(text.removesuffix("x"))
        else:
            seconds[job] = values.duration(text)
    outputs: dict[str, dict[str, list[str]]] = {}
    for text in request.outputs:
        if not (match := _OUTPUT.fullmatch(text)):
            raise InvalidRequest(f"{text[:200]!r} is no output; write NODE.NAME=VALUE", "outputs")
        outputs.setdefault(match["node"], {}).setdefault(match["name"], []).append(match["value"])
    return Scenario(seconds, factors, request.failing, outputs, is_alone=True)


def _require_job(context: AppContext, simulation: Simulation, run: Run, name: str) -> None:
    """Refuses a name that is no job or watch of the run, or of a run that one of its flows made."""
    runs = (each for each in simulation.runs.values() if context.sees(each.record.plan))
    known = (node for each in runs for node in (*each.tree, *each.plan.written))
    node = next((node for node in known if node.name == name), None) or run.node(name)
    if not node.is_watch and node.tag in TAGS and TAGS[node.tag].kind is not Kind.JOB:
        raise Refusal(f"{name} is a <{node.tag}>; --fail, --duration and --output take a job, or a node that waits")


@answers(Forecast)
def forecast(context: AppContext, request: Forecast) -> ForecastJson:
    """Simulates all loaded plans together, from where things stand now."""
    now = time.time()
    start, end = _span(context, request, now)
    simulation = from_now(context, now)
    fires: dict[Fire, None] = {}
    simulation.play(end, lambda changes: fires.update(changes.fires))
    runs = [
        run for run in simulation.runs.values() if (run.record.ended_at or end) >= start and run.record.due_at < end
    ]
    runs = [run for run in runs if context.sees(run.record.plan)]
    runs.sort(key=lambda run: (run.record.due_at, run.number))
    has_history = {name: bool(context.store.durations(name)) for name in {run.record.plan for run in runs}}
    not_run = Counter(
        (fire.plan, fire.result) for fire in fires if fire.result is not FireResult.STARTED and fire.due_at >= start
    )
    return {
        "from": context.iso(start),
        "to": context.iso(end),
        "cut_short_at": context.iso(simulation.now) if simulation.cut_short and simulation.now < end else None,
        "runs": [
            {**_predicted_json(context, simulation, run), "guessed": not has_history[run.record.plan]} for run in runs
        ],
        "not_run": [
            {"plan": plan, "result": result, "count": count}
            for (plan, result), count in not_run.items()
            if context.sees(plan)
        ],
    }


def _span(context: AppContext, request: Forecast, now: float) -> tuple[float, float]:
    start = max(times.midnight(request.first, context.site.zone), now) if request.first else now
    last = request.last or request.first
    end = times.midnight(last, context.site.zone, days_later=1) if last else now + DAY
    if not start < end <= now + MAX_FORECAST_DAYS * DAY:
        raise Refusal(
            f"a forecast ends after it starts, and within {MAX_FORECAST_DAYS} days from now; check --from and --to"
        )
    return start, end
