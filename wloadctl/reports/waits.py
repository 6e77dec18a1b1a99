"""Who waits for what."""

import time
from collections import defaultdict
from dataclasses import asdict
from datetime import datetime

from wloadctl.contract.states import Awaiting
from wloadctl.engine.analysis.explain import Cause, Explainer, command
from wloadctl.engine.changes import NodeRef
from wloadctl.engine.engine import Engine
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.resources import placement
from wloadctl.engine.resources.dispatch import LOCK
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.runs import find_run
from wloadctl.store import history

SAMPLE = 5000  # attempts behind the mean times


def stored_world(context: AppContext) -> World:
    """The engine as it would wake from the store. It is never stepped, so it decides nothing."""
    return Engine(context.site, context.store, context.store.snapshot(), time.time()).world


def why(context: AppContext, run: str, node: str | None = None) -> Json:
    def clock(moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, context.site.zone):%Y-%m-%d %H:%M:%S}"

    number = find_run(context, run).number
    world = stored_world(context)
    found = world.find(number)
    subject = found.plan.node(node) if node else found.root
    causes = Explainer(world, context.daemon.silent, clock).explain(found, subject)
    if found.record.active and not found[subject].ended:
        if context.daemon.trouble:
            causes.insert(0, Cause((f"the daemon starts nothing: {context.daemon.trouble}",), (command("doctor"),)))
        elif context.daemon.role is None:
            causes.insert(
                0, Cause(("the daemon is not running, so nothing new starts",), (command("daemon", "start"),))
            )
    return {"run": number, "node": subject.name, "state": found[subject].shown, "causes": list(map(asdict, causes))}


def queues(context: AppContext) -> Json:
    world = stored_world(context)
    dispatcher = world.dispatcher
    waits: dict[tuple[str, str], list[float]] = defaultdict(list)
    for run in world.runs.values():
        for node in run.plan.nodes if run.record.active else ():
            if run[node].awaiting is Awaiting.SLOT:
                try:
                    demand = placement.demand(NodeScope(world, run, node))
                except Refusal:
                    continue  # it fails as soon as a daemon looks at it
                for wanted in (("queue", demand.queue), *((limit.kind, limit.name) for limit in demand.limits)):
                    waits[wanted].append(world.now - (run[node].waiting_since or world.now))

    def holder(subject: NodeRef) -> Json:
        run = world.runs[subject.run]
        attempt = run.live[subject.position]
        since = context.iso(attempt.started_at)
        return {"run": run.number, "plan": run.record.plan, "job": attempt.node, "slots": attempt.slots, "since": since}

    def waiting(kind: str, name: str) -> Json:
        return {"depth": len(waits[kind, name]), "oldest_wait": max(waits[kind, name], default=None)}

    with context.store.reading() as connection:
        means = history.queue_times(connection, SAMPLE)
    locks: dict[str, list[NodeRef]] = {name: [] for kind, name in waits if kind == LOCK}
    locks |= {limit.name: list(holders) for limit, holders in dispatcher.holders.items() if limit.kind == LOCK}
    return {
        "queues": [
            {"name": name, **asdict(queue), "used": dispatcher.used[name], **waiting("queue", name)}
            | dict(zip(("mean_wait", "mean_service"), means.get(name, (None, None)), strict=True))
            | {"holders": [holder(subject) for subject, held in dispatcher.held.items() if held.queue == name]}
            for name, queue in context.site.queues.items()
        ],
        "locks": [
            {"name": name, **waiting(LOCK, name), "holders": list(map(holder, locks[name]))} for name in sorted(locks)
        ],
    }
