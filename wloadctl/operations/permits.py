"""Which of the actions that an answer offers its caller may take."""

import time

from wloadctl.contract.actions import DECISIONS, Action, Verb
from wloadctl.contract.backfill_names import backfill_number
from wloadctl.contract.roles import Role, matches, plans_for
from wloadctl.engine import Inspector, Run
from wloadctl.operations.context import AppContext
from wloadctl.operations.graph import graph_of
from wloadctl.plan.node import Node
from wloadctl.store import history

_ONLY_READING = (Verb.LOGS, Verb.WHY, Verb.QUEUES, Verb.AGENTS)
_FOR_AN_ADMIN = (Verb.DOCTOR, Verb.START_DAEMON)


def is_permitted(context: AppContext, action: Action, run: Run | None) -> bool:
    """Whether the caller has the right. `run` is one that has been read already, and may be the action's."""
    if action.verb in _ONLY_READING:
        return True
    patterns = plans_for(context.caller.grants, Role.ADMIN if action.verb in _FOR_AN_ADMIN else Role.OPERATOR)
    if action.verb in DECISIONS:
        if not run or run.number != action.run:
            with context.store.reading() as connection:
                run = context.store.read_run(connection, action.run or 0)
        guard = run and run.tree.by_name.get(action.node or "")
        return bool(run and guard and not why_not_decide(context, run, guard))
    if not patterns:
        return patterns is None
    if action.verb is Verb.SEND_EVENT:
        return action.name in (own_events(context.limited_to(patterns), to_change=True) or ())
    return (plan := _plan_of(context, action)) is not None and matches(plan, patterns)


def _plan_of(context: AppContext, action: Action) -> str | None:
    """The plan that an action is on. One that is on the whole daemon has none."""
    if action.run:
        with context.store.reading() as connection:
            return next((each.plan for each in history.numbered_runs(connection, [action.run])), None)
    if action.verb is Verb.TRIGGER:
        return action.name
    backfill = context.store.backfill(number) if (number := backfill_number(action.name or "")) else None
    return backfill.plan if backfill else None


def why_not_decide(context: AppContext, run: Run, guard: Node) -> str | None:
    """Says why the caller may neither approve nor reject, if so."""
    caller, plan = context.caller, run.record.plan
    if not caller.may(Role.OPERATOR, plan):
        return f"it takes the role {Role.OPERATOR} on {plan}"
    return Inspector(context.site, context.store, time.time()).why_not_decide(run, guard, caller.actor)


def own_events(context: AppContext, *, to_change: bool) -> set[str] | None:
    """Returns the events that a caller who is limited to some plans may see, or change. Any other caller has all."""
    if context.visible is None:
        return None
    graph = graph_of(context)
    own = list(filter(context.sees, graph.plans))
    known = {event for name in own for event in graph.events_of(name)}
    sent = {event for name in own for event in graph.plans[name].events_sent}
    shared = {event for name in graph.plans.keys() - own for event in graph.events_of(name)}
    return sent | (known - shared) if to_change else known
