"""Who waits for what, and what would help."""

import time
from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.waits import (
    CauseJson,
    ExplanationJson,
    ListQueues,
    ListWaiters,
    LockJson,
    QueueJson,
    QueuesJson,
    WaitersJson,
    Why,
)
from wloadctl.engine import Cause, Holder, Run
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.runs import action_json, inspector, load_run
from wloadctl.plan.node import Node
from wloadctl.store import history

SAMPLE = 5000  # attempts behind the mean times
MOST_WAITERS = 5  # that are named, of one run in one line
MOST_EXPLAINED = 20  # lines, since each has its run read


@answers(Why)
def why(context: AppContext, request: Why) -> ExplanationJson:
    run = load_run(context, request.run)
    node = run.node(request.node) if request.node else run.root
    return {
        "run": run.number,
        "node": node.name,
        "state": run[node].shown,
        "awaiting": run[node].awaiting or run.record.awaiting,
        "causes": causes_json(context, run, node),
    }


def causes_json(context: AppContext, run: Run, node: Node) -> list[CauseJson]:
    causes = inspector(context).explain(run, node, context.daemon.silent, context.visible)
    if run.record.active and not run[node].ended:
        causes = [*causes_in_the_daemon(context), *causes]
    return [cause_json(context, cause, run) for cause in causes]


def causes_in_the_daemon(context: AppContext) -> list[Cause]:
    if context.daemon.trouble:
        return [Cause((f"the daemon starts nothing: {context.daemon.trouble}",), (Action(Verb.DOCTOR),))]
    if context.daemon.role is None:
        return [Cause(("the daemon is not running, so nothing new starts",), (Action(Verb.START_DAEMON),))]
    return []


def cause_json(context: AppContext, cause: Cause, run: Run | None = None) -> CauseJson:
    return {
        "chain": list(cause.chain),
        "commands": [action.command for action in cause.actions],
        "actions": [action_json(context, action, run) for action in cause.actions],
    }


class _Demand:
    """Who holds one queue or lock, and who is in line for it."""

    def __init__(self) -> None:
        self.holders: list[Holder] = []
        self.lines: list[history.Line] = []

    def json(self, context: AppContext, name: str) -> LockJson:
        return {
            "name": name,
            "depth": sum(line.length for line in self.lines),
            "oldest_wait": max((time.time() - line.since for line in self.lines), default=None),
            "holders": [
                {
                    "run": each.run,
                    "plan": each.plan,
                    "job": each.node,
                    "slots": each.slots,
                    "since": context.iso(each.since),
                }
                for each in self.holders
            ],
        }


@answers(ListQueues)
def list_queues(context: AppContext, request: ListQueues) -> QueuesJson:
    queues: dict[str | None, _Demand] = defaultdict(_Demand)
    locks: dict[str, _Demand] = defaultdict(_Demand)
    for holder in context.store.holders():
        for demand in (queues[holder.queue], *(locks[name] for name in holder.locks)):
            demand.holders.append(holder)
    with context.store.reading() as connection:
        means = history.queue_times(connection, SAMPLE)
        for line in history.jobs_in_line(connection):
            for demand in (queues[line.queue], *(locks[name] for name in line.locks)):
                demand.lines.append(line)

    def queue_json(name: str) -> QueueJson:
        queue = context.site.queues[name]
        mean_wait, mean_service = means.get(name, (None, None))
        return {
            **queues[name].json(context, name),
            "slots": queue.slots,
            "order": queue.order,
            "limit": queue.limit,
            "used": sum(holder.slots for holder in queues[name].holders),
            "mean_wait": mean_wait,
            "mean_service": mean_service,
        }

    return {
        "queues": [queue_json(name) for name in context.site.queues],
        "locks": [locks[name].json(context, name) for name in sorted(locks)],
    }


@answers(ListWaiters)
def list_waiters(context: AppContext, request: ListWaiters) -> list[WaitersJson]:
    with context.store.reading() as connection:
        rows = [row for row in history.first_in_line(connection, MOST_WAITERS) if context.sees(row.plan)]
    found: dict[tuple[object, ...], WaitersJson] = {}
    for row in rows:
        locks = row.locks or []
        empty: WaitersJson = {
            "plan": row.plan,
            "run": row.run,
            "queue": row.queue,
            "locks": locks,
            "since": context.iso(float(row.waiting_since)),
            "count": row.length,
            "jobs": [],
            "why": None,
        }
        found.setdefault((row.run, row.queue, *locks), empty)["jobs"].append(row.node)
    lines = list(found.values())
    for number, group in groupby(sorted(lines[:MOST_EXPLAINED], key=itemgetter("run")), itemgetter("run")):
        _explain(context, number, {line["jobs"][0]: line for line in group})
    return lines


def _explain(context: AppContext, number: int, by_first_job: Mapping[str, WaitersJson]) -> None:
    """Says why each of a run's lines waits, unless its first job has moved on."""
    with context.store.reading() as connection:
        run = context.store.read_run(connection, number, in_line=list(by_first_job))
    for name, line in by_first_job.items():
        if run and (node := run.tree.by_name.get(name)) and run[node].queue:
            line["why"] = [text for cause in causes_json(context, run, node) for text in cause["chain"]]
