"""Why a plan has no run for a period."""

from datetime import datetime

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import FireResult, RunState
from wloadctl.engine.nodes.kind import Cause, Lead
from wloadctl.engine.records import WHOLE_PLAN, Required
from wloadctl.engine.world import World
from wloadctl.times import when_of


def why_no_run(world: World, name: str, required: Required) -> Cause | Lead:
    entry, plan = world.entry(name), world.plan(name)
    zone = world.site.zone_of(plan)
    when = when_of(*required.period, zone)
    trigger = Action(Verb.TRIGGER, name=name, date=when)
    fire = world.history.fire(name, required.due) if required.due else None
    if fire and fire.result is FireResult.WAITING and (ahead := world.history.first_active(name, RunState.RUNNING)):
        run = world.find(ahead)
        return Lead((f"{name} is due for {when}, and cannot start: {fire.reason}",), run, run.root)
    if fire:
        return Cause((f"the due time of {name} for {when} is {fire.result}: {fire.reason}",), (trigger,))
    if entry.is_disabled(WHOLE_PLAN, required.period.rundate):
        return Cause((f"{name} has no run for {when}, and is disabled",), (trigger,))
    if required.due and required.due > world.now:
        clock, abroad = datetime.fromtimestamp(required.due, zone), f" in {zone}" * (zone != world.site.zone)
        return Cause((f"{name} is not due for {when} until {clock:%Y-%m-%d %H:%M:%S}{abroad}",))
    if plan.options.onfile:
        return Cause((f"no file has come for {name} on {when}: it waits for {plan.options.onfile}",))
    return Cause((f"{name} has no run for {when}",), (trigger,))
