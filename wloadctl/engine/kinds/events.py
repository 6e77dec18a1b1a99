"""The nodes that send an event for their run date, and that wait for one.

The events of a trial or of a partial run reach only trials.
"""

from collections.abc import Iterator

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import Awaiting, Outcome, State
from wloadctl.engine.kinds.watch import begin_waiting, end_if_too_late, go_without
from wloadctl.engine.nodes.attempts import conclude, target_of
from wloadctl.engine.nodes.endings import end_iteration
from wloadctl.engine.nodes.kind import Cause, Explaining, NodeKind, Simulating
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.topics import EventSent
from wloadctl.plan.limits import check_event_name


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
        elif world.has_event(event, rundate, for_trial=run.record.is_trial):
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
        if seconds is None or simulation.fails(scope):
            return

        def come(_: NodeScope) -> None:
            if simulation.expects_events:
                world.send_event(attempt.command, scope.run.record.rundate, by_trial=False)

        plans = {*world.plans.values(), *(run.plan for run in world.runs.values())}
        if simulation.is_scripted(scope) or not any(attempt.command in plan.events_sent for plan in plans):
            simulation.at(attempt.started_at + seconds, scope, come)
