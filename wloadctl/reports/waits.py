"""Who waits for what."""

import json
import time
from collections import defaultdict
from dataclasses import asdict

from sqlalchemy import Text, cast, func, select

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import RunState
from wloadctl.engine import Cause, Holder, Inspector
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.runs import load_run
from wloadctl.store import history
from wloadctl.store.schema import nodes, runs

SAMPLE = 5000  # attempts behind the mean times


def why(context: AppContext, run: str, node: str | None = None) -> Json:
    found = load_run(context, run)
    subject = found.node(node) if node else found.root
    causes = Inspector(context.site, context.store, time.time()).explain(found, subject, context.daemon.silent)
    if found.record.active and not found[subject].ended:
        if context.daemon.trouble:
            causes.insert(0, Cause((f"the daemon starts nothing: {context.daemon.trouble}",), (Action(Verb.DOCTOR),)))
        elif context.daemon.role is None:
            causes.insert(0, Cause(("the daemon is not running, so nothing new starts",), (Action(Verb.START_DAEMON),)))
    described = [{"chain": each.chain, "commands": [action.command for action in each.actions]} for each in causes]
    return {"run": found.number, "node": subject.name, "state": found[subject].shown, "causes": described}


def queues(context: AppContext) -> Json:
    """It reads the live attempts and sums up the nodes in line, and loads no run."""
    now, holders = time.time(), context.store.holders()
    lock_list = cast(nodes.c.locks, Text)
    in_line = (
        select(nodes.c.queue, lock_list, func.count(), func.min(nodes.c.waiting_since))
        .where(
            nodes.c.run.in_(select(runs.c.number).where(runs.c.state == RunState.RUNNING)), nodes.c.queue.is_not(None)
        )
        .group_by(nodes.c.queue, lock_list)
    )
    waits: dict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
    with context.store.reading() as connection:
        means = history.queue_times(connection, SAMPLE)
        for queue, locks, count, since in connection.execute(in_line):
            for wanted in (("queue", queue), *(("lock", name) for name in json.loads(locks or "[]"))):
                waits[wanted].append((count, now - since))

    def described(held: list[Holder]) -> list[Json]:
        return [
            {
                "run": each.run,
                "plan": each.plan,
                "job": each.node,
                "slots": each.slots,
                "since": context.iso(each.since),
            }
            for each in held
        ]

    def waiting(kind: str, name: str) -> Json:
        found = waits[kind, name]
        return {
            "depth": sum(count for count, _ in found),
            "oldest_wait": max((wait for _, wait in found), default=None),
        }

    lock_names = {name for kind, name in waits if kind == "lock"} | {name for each in holders for name in each.locks}
    return {
        "queues": [
            {
                "name": name,
                **asdict(queue),
                "used": sum(each.slots for each in holders if each.queue == name),
                **waiting("queue", name),
            }
            | dict(zip(("mean_wait", "mean_service"), means.get(name, (None, None)), strict=True))
            | {"holders": described([each for each in holders if each.queue == name])}
            for name, queue in context.site.queues.items()
        ],
        "locks": [
            {
                "name": name,
                **waiting("lock", name),
                "holders": described([each for each in holders if name in each.locks]),
            }
            for name in sorted(lock_names)
        ],
    }
