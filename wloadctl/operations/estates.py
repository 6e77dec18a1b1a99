"""Rehearsing a folder of plans over a span of days, and what a failure in it would hold up."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from wloadctl import times
from wloadctl.contract.estates import LOST, HeldUpJson, SimulatedEstateJson, SimulateEstate
from wloadctl.contract.states import RUN_PASSED, DeadlineResult
from wloadctl.engine import (
    BlankPast,
    Delivery,
    EstateSimulation,
    LoadedPlan,
    Run,
    RunRecord,
    Scenario,
    Script,
    Site,
    Snapshot,
    calendar_advice,
    year_lacking,
)
from wloadctl.errors import Refusal
from wloadctl.operations.context import AppContext
from wloadctl.operations.deadlines import judged_json
from wloadctl.operations.handlers import answers
from wloadctl.operations.language import read_by_name
from wloadctl.operations.scenarios import refuse_unused, scenario_for, site_for
from wloadctl.operations.simulations import MOST_DAYS, Report, not_run_json
from wloadctl.plan import values
from wloadctl.plan.files import files_in
from wloadctl.plan.plan import Plan
from wloadctl.store import history
from wloadctl.times import DAY


@answers(SimulateEstate)
def simulate_estate(context: AppContext, request: SimulateEstate) -> SimulatedEstateJson:
    span = _span(context, request)
    plans = read_by_name(context, [request.folder], request.encoding, files_in(request.texts))
    site, scenario = site_for(context.site, request), scenario_for(request)
    if context.has_store and not scenario.files:
        scenario = replace(scenario, arrivals=_recorded_files(context, plans, span))
    past = BlankPast(context.store if context.has_store else None)

    def play(scenario: Scenario) -> tuple[EstateSimulation, Report, list[Run]]:
        simulation = EstateSimulation(site, past, _snapshot(context, plans, request), plans, span, scenario)
        report = Report(context, simulation)
        simulation.play_through(report.observe)
        runs = (run for run in simulation.runs.values() if run.record.due_at < span[1])
        return simulation, report, sorted(runs, key=lambda run: (run.record.due_at, run.number))

    simulation, report, runs = play(scenario)
    usual = play(replace(scenario, failing=Script()))[2] if request.failing else []
    is_cut = len(simulation.runs) > simulation.most_runs or (simulation.cut_short and simulation.now < span[1])
    if not is_cut:
        refuse_unused(context, scenario, [*simulation.runs.values(), *usual], simulation.engine)
    shown = [report.simulated_json(run) for run in runs]
    missed = [each for each in simulation.deadlines if each.result(math.inf) is not DeadlineResult.MET]
    missed.sort(key=lambda each: each.deadline)
    has_lost_work = any(run.record.state not in RUN_PASSED for run in runs) or any(
        fire.result in LOST for fire in simulation.fires
    )
    return {
        "from": context.iso(span[0]),
        "to": context.iso(span[1]),
        "passed": bool(runs) and not (has_lost_work or missed or is_cut),
        "cut_short_at": context.iso(simulation.now) if is_cut else None,
        "runs": shown,
        "not_run": not_run_json(context, simulation.fires),
        "idle_plans": sorted(plans.keys() - {run.record.plan for run in runs}),
        "missed_deadlines": [judged_json(context, each, math.inf) for each in missed],
        "never_ends": [f"{run['plan']}@{run['rundate']}: {why}" for run in shown for why in run["never_ends"]],
        "held_up": list(_held_up(context, usual, runs)),
        "assumed": [
            *(f"the files of {name} are assumed to come when they did on those days" for name in scenario.arrivals),
            *dict.fromkeys(f"in {run['plan']}, {text}" for run in shown for text in run["assumed"]),
        ],
        "notes": [*_calendars_run_out(site, plans, span), *simulation.outside.unused()],
    }


def _calendars_run_out(site: Site, plans: Mapping[str, Plan], span: tuple[float, float]) -> Iterable[str]:
    calendars = sorted({name for plan in plans.values() for name in plan.all_calendars})
    lacking = ((name, year_lacking(site, name, time)) for name in calendars for time in span)
    return dict.fromkeys(calendar_advice(name, year) for name, year in lacking if year)


def _span(context: AppContext, request: SimulateEstate) -> tuple[float, float]:
    start = times.midnight(request.first, context.site.zone)
    end = times.midnight(request.last or request.first, context.site.zone, days_later=1)
    if not 0 < round((end - start) / DAY) <= MOST_DAYS:
        raise Refusal(f"a rehearsal covers from 1 to {MOST_DAYS} days; check --from and --to")
    return start, end


def _snapshot(context: AppContext, plans: Mapping[str, Plan], request: SimulateEstate) -> Snapshot:
    """Has the loaded plans, and those of the folder with the request's variables as their stored ones."""
    stored = context.store.snapshot(with_runs=False).plans if context.has_store else []
    entries = {name: LoadedPlan(name, plan.source.digest, loaded=False) for name, plan in plans.items()}
    entries |= {each.name: each for each in stored}
    for name in plans:
        entries[name].variables |= {values.variable_name(key): value for key, value in request.variables.items()}
    return Snapshot(plans=list(entries.values()))


def _recorded_files(
    context: AppContext, plans: Mapping[str, Plan], span: tuple[float, float]
) -> dict[str, list[Delivery]]:
    """By plan, the files that came to its inbox in that span."""
    found: dict[str, list[Delivery]] = {}
    with context.store.reading() as connection:
        for name, plan in plans.items():
            for fire in history.fires_between(connection, name, *span) if plan.options.onfile else ():
                if fire.file:
                    came = datetime.fromtimestamp(fire.due_at - plan.options.settle, UTC)
                    found.setdefault(name, []).append(Delivery(fire.file, came))
    return found


def _by_work(runs: Sequence[Run]) -> dict[object, RunRecord]:
    """Keys the runs by the work that they do, since their numbers differ from one rehearsal to another."""
    seen: Counter[object] = Counter()
    found: dict[object, RunRecord] = {}
    for record in (run.record for run in runs):
        work: object = record.plan, record.period, tuple(sorted((record.parameters or {}).items()))
        seen[work] += 1
        found[(work, seen[work])] = record
    return found


def _held_up(context: AppContext, usual: Sequence[Run], runs: Sequence[Run]) -> Iterator[HeldUpJson]:
    actual = _by_work(runs)
    for work, before in _by_work(usual).items():
        after = actual.get(work)
        if before.ended_at is None:
            continue
        if after and after.ended_at and after.state is before.state and after.ended_at <= before.ended_at:
            continue
        passed_at = after.ended_at if after and after.state in RUN_PASSED else None
        yield {
            "plan": before.plan,
            "rundate": before.rundate,
            "duetime": context.iso(before.duetime),
            "intraday": before.intraday,
            "parameters": before.parameters or {},
            "run": after.number if after else None,
            "state": after.state if after else None,
            "ended_at": context.iso(after.ended_at if after else None),
            "would_have_ended_at": context.iso(before.ended_at),
            "delay": None if passed_at is None else round(max(passed_at - before.ended_at, 0), 3),
        }
