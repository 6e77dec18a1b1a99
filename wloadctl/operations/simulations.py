"""Looking ahead with the real engine: `simulate`, `forecast`, and the copy that dry runs and predictions work on."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from wloadctl import engine, times
from wloadctl.contract.backfills import Backfill
from wloadctl.contract.simulations import (
    Forecast,
    ForecastJson,
    NotRunJson,
    PredictedRunJson,
    Simulate,
    SimulatedJson,
    SimulatedRunJson,
)
from wloadctl.contract.starting import Trigger
from wloadctl.contract.states import RUN_PASSED, FireResult
from wloadctl.contract.visibility import joined
from wloadctl.engine import Attempt, BlankPast, Fire, Run, Scenario, Simulation, Site, Snapshot, critical_path
from wloadctl.errors import InvalidRequest, Refusal
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.language import read_by_name
from wloadctl.operations.runs import RECENT_ATTEMPTS, all_nodes_json, run_json
from wloadctl.operations.scenarios import refuse_unused, scenario_for, site_for
from wloadctl.plan.files import files_in
from wloadctl.plan.plan import Plan
from wloadctl.times import DAY

MOST_DAYS = 366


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


class Report:
    """Describes the runs of a simulation. To know their attempts, it has to `observe` it."""

    def __init__(self, context: AppContext, simulation: Simulation) -> None:
        self._context, self._simulation = context, simulation
        self._attempts: defaultdict[int, dict[Attempt, None]] = defaultdict(dict)  # by run

    def observe(self, changes: engine.Changes) -> None:
        for attempt in changes.attempts:
            self._attempts[attempt.run][attempt] = None

    @cached_property
    def _inspector(self) -> engine.Inspector:
        return self._simulation.inspector()

    def predicted_json(self, run: Run) -> PredictedRunJson:
        context, simulation, is_active = self._context, self._simulation, run.record.active
        causes = [] if run.record.state in RUN_PASSED else self._inspector.explain(run, run.root, {}, context.visible)
        lines: list[str] = [joined(cause.chain, "; ") for cause in causes]
        if is_active and simulation.cut_short:
            lines = [
                joined([line, "the rehearsal gave up here, at its limit of steps or runs"], "; ") for line in lines
            ]
        guesses = simulation.guesses_behind(run)
        return {
            **run_json(context, run.record),
            "never_ends": lines if is_active else [],
            "guesses": guesses,
            "assumed": [*simulation.assumptions_behind(run), *guesses],
            "causes": [] if is_active else lines,
            "deadlines": [
                {
                    "node": each.node.name,
                    "deadline": context.iso(each.at),
                    "expected": context.iso(each.passed_at),
                    "at_risk": each.is_missed,
                }
                for each in self._inspector.deadlines(run)
            ],
        }

    def simulated_json(self, run: Run) -> SimulatedRunJson:
        def is_recent(attempt: Attempt) -> bool:
            node = run.tree.by_name.get(attempt.node)
            return node is not None and attempt.number > run[node].attempts - RECENT_ATTEMPTS

        attempts = filter(is_recent, self._attempts[run.number])
        jobs = (node for node in run.tree if node.is_job and not run.is_left_out(node))
        return {
            **self.predicted_json(run),
            "nodes": all_nodes_json(self._context, run, attempts, self._inspector),
            "critical_path": [node.name for node in critical_path(run)],
            "guessed": [node.name for node in jobs if not self._simulation.outside.knows_duration(run, node)],
        }


@answers(Simulate)
def simulate(context: AppContext, request: Simulate) -> SimulatedJson:
    files, is_file = files_in(request.texts), request.target.startswith("/")
    if is_file and files.is_folder(request.target) and files.xml_below(request.target):
        raise InvalidRequest(f"{request.target} is a folder; say which days to rehearse, with --from and --to")
    if request.plans and not is_file:
        raise InvalidRequest("--plans goes with a file; a loaded plan calls those that are loaded", "plans")
    name, plan = context.plan(request.target, request.encoding, files)
    # A file goes as the plan that a load would make of it, with that plan's secrets and its guard on watermarks.
    to_load = read_by_name(context, request.plans, request.encoding, files) | {name: plan} if is_file else {}
    site, scenario = site_for(context.site, request), scenario_for(request)
    start = times.parse_time(request.at, site.zone_of(plan)) if request.at else float(int(time.time()))
    has_past = context.has_store or not is_file
    past, snapshot = (context.store, context.store.snapshot(with_runs=False)) if has_past else (BlankPast(), Snapshot())
    simulation = Simulation(site, past, snapshot, start, scenario, to_load)
    simulation.rehearsed, simulation.keeps_deadline_record = (), False
    rundate, duetime = date_or_time(site, plan, request.date)
    run = simulation.apply(
        engine.StartRun(name, None, rundate, request.variables, part=part_of(request), duetime=duetime)
    )
    simulation.apply(engine.LetStart(run, ("afterprevious",)))
    report = Report(context, simulation)
    simulation.play(observe=report.observe)
    refuse_unused(context, scenario, list(simulation.runs.values()), simulation.engine)
    day_off = engine.DueTimes(site, plan, None).present.rules_out(run.record.rundate)
    notes = [f"a schedule would start no such run: {day_off[1]}"] if day_off else []
    return {**report.simulated_json(run), "notes": [*notes, *simulation.outside.unused()]}


def not_run_json(context: AppContext, fires: Iterable[Fire]) -> list[NotRunJson]:
    counts = Counter((fire.plan, fire.result) for fire in fires if fire.result is not FireResult.STARTED)
    return [
        {"plan": plan, "result": result, "count": count}
        for (plan, result), count in counts.items()
        if context.sees(plan)
    ]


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
    report = Report(context, simulation)
    return {
        "from": context.iso(start),
        "to": context.iso(end),
        "cut_short_at": context.iso(simulation.now) if simulation.cut_short and simulation.now < end else None,
        "runs": [{**report.predicted_json(run), "guessed": not has_history[run.record.plan]} for run in runs],
        "not_run": not_run_json(context, (fire for fire in fires if fire.due_at >= start)),
    }


def _span(context: AppContext, request: Forecast, now: float) -> tuple[float, float]:
    start = max(times.midnight(request.first, context.site.zone), now) if request.first else now
    last = request.last or request.first
    end = times.midnight(last, context.site.zone, days_later=1) if last else now + DAY
    if not start < end <= now + MOST_DAYS * DAY:
        raise Refusal(f"a forecast ends after it starts, and within {MOST_DAYS} days from now; check --from and --to")
    return start, end
