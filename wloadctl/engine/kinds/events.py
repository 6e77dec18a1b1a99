"""The nodes that send an event for their run date, and that wait for one.

The events of a trial or of a partial run reach only trials.
"""

from collections.abc import Iterator
from itertools import islice

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import Awaiting, Outcome, State
from wloadctl.engine.kinds.watch import begin_waiting, end_if_too_late, go_without
from wloadctl.engine.nodes.attempts import conclude, target_of
from wloadctl.engine.nodes.endings import end_iteration
from wloadctl.engine.nodes.kind import Cause, Explaining, NodeKind, Simulating
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.topics import EventSent
from wloadctl.engine.triggers.due_times import DueTimes
from wloadctl.engine.world import World
from wloadctl.plan.limits import check_event_name
from wloadctl.plan.plan import Plan


class SendEvent(NodeKind):
    def begin(self, scope: NodeScope) -> None:
        event, run = target_of(scope), scope.run.record
        scope.world.send_event(event, run.rundate, by_trial=not run.may.send_events)
        audience = "" if run.may.send_events else ", to trials only"
        end_iteration(scope, State.SUCCEEDED, f"sent {event} for {run.rundate}{audience}")


class RecvEvent(NodeKind):
    does_work = False

    def begin(self, scope: NodeScope) -> None:
        check_event_name(event := target_of(scope))  # or it would wait for ever
        begin_waiting(scope, event, f"waiting for the event {event} of {scope.run.record.rundate}", Awaiting.EVENT)

    def poll(self, scope: NodeScope) -> None:
        world, run, node = scope.world, scope.run, scope.node
        event, rundate = run.live[node].command, run.record.rundate
        if world.is_frozen(run, node):
            world.agenda.wait(scope.ref)
        elif world.has_event(event, rundate, for_trial=run.record.is_trial) and not world.hooks.withholds(run, node):
            conclude(scope, Outcome.SUCCESS, f"{event} came")
        elif not end_if_too_late(scope):
            world.wait(run, node, scope.cutoff(), topics=[EventSent(event, rundate)])

    def explain(self, scope: NodeScope, line: str, explainer: Explaining) -> Iterator[Cause]:
        if attempt := scope.run.live.get(scope.node):
            event, rundate = attempt.command, scope.run.record.rundate
            by_trial = scope.world.has_event(event, rundate, for_trial=True) and not scope.run.record.is_trial
            chain = (line, "a trial has sent it, or a partial run, which does not count") if by_trial else (line,)
            yield Cause(chain, (Action(Verb.SEND_EVENT, name=event, date=rundate), go_without(scope)))

    def simulate(self, scope: NodeScope, simulation: Simulating) -> None:
        """An event that no plan here sends comes when it usually does, and never if that is not known."""
        world, attempt, seconds = scope.world, scope.run.live[scope.node], simulation.duration(scope)
        event, rundate = attempt.command, scope.run.record.rundate

        def come_at(time: float, assumption: str | None = None) -> None:
            def come(_: NodeScope) -> None:
                world.send_event(event, rundate, by_trial=False)
                if assumption:
                    world.hooks.assume(scope.run, assumption)

            simulation.at(time, scope, come)

        senders = _senders(world, event)
        if simulation.fails(scope) or not simulation.assumes_arrivals:
            return
        if (time := simulation.event_time(scope, event)) is not None:
            come_at(time)
        elif seconds is not None and simulation.is_scripted(scope):
            come_at(attempt.started_at + seconds)
        elif any(_was_due_before(world, name, plan, rundate) for name, plan in senders.items()):
            come_at(
                world.now, f"the event {event} is assumed to have come, where it was due before the rehearsal began"
            )
        elif seconds is not None and not senders:
            come_at(attempt.started_at + seconds, f"the event {event} is assumed to come after the usual wait")


def _senders(world: World, event: str) -> dict[str, Plan]:
    """The plans in a simulation that send the event."""
    rehearsed = world.hooks.rehearsed
    plans = {name: plan for name, plan in world.plans.items() if rehearsed is None or name in rehearsed}
    plans |= {run.record.plan: run.plan for run in world.runs.values()}
    return {name: plan for name, plan in plans.items() if event in plan.events_sent}


def _was_due_before(world: World, name: str, plan: Plan, rundate: str) -> bool:
    """Whether a run of the plan for that date was due before the simulation began."""
    if (start := world.hooks.begins_at) is None:
        return False
    due_times = DueTimes(world.site, plan, world.loaded.get(name))
    return any(due_times.is_before(each, start) for each in islice(due_times.required_on(rundate), 1))
