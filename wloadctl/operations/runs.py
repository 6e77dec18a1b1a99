"""Finding runs, and describing them with their nodes and attempts."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from sqlalchemy import ColumnElement

from wloadctl import times
from wloadctl.agents.interface import log_path
from wloadctl.contract.actions import Action, command_line
from wloadctl.contract.backfill_names import backfill_number
from wloadctl.contract.runs import (
    ApprovalJson,
    AttemptJson,
    FailureJson,
    GuardJson,
    LabelsJson,
    ListRuns,
    NodeJson,
    ProgressJson,
    ReadRun,
    ReadSummary,
    RunJson,
    StaleRunJson,
    SummaryJson,
    TreeNodeJson,
    WholeRunJson,
)
from wloadctl.contract.states import RUN_PASSED, ApprovalDecision, CaveatKind, RunState, State
from wloadctl.contract.waits import ActionJson
from wloadctl.engine import (
    Approval,
    Attempt,
    Inspector,
    NodeRecord,
    Run,
    RunRecord,
    allowed_repairs,
    is_caught,
    is_handler,
    log_encoding,
    repair_actions,
)
from wloadctl.errors import NotFound, Refusal, suggest
from wloadctl.logs import Log
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.operations.permits import is_permitted
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.plan.source import changed_files
from wloadctl.plan.tree import Tree
from wloadctl.secrets import all_secrets
from wloadctl.store import attention, history
from wloadctl.store.schema import runs

RECENT_ATTEMPTS = 200  # of one node, unless all are asked for
FAILURES_SHOWN = 10
BLOCKED_SHOWN = 20
LAST_LINES = 10

_READ_RUNS: ContextVar[dict[int, Run]] = ContextVar("runs that have been read")


@answers(ListRuns)
def list_runs(context: AppContext, request: ListRuns) -> list[RunJson]:
    where = chosen_runs(context, request.plan, request.first, request.last)
    where += [history.shown_as(RunState(request.state))] if request.state else []
    where += [runs.c.backfill == request.backfill] if request.backfill else []
    where += [attention.is_recovered()] if request.recovered else []
    where += [attention.has_open_caveat()] if request.stale else []
    with context.store.reading() as connection:
        found = history.find_runs(connection, request.limit, request.before, where=where)
    return [run_json(context, record) for record in found]


def chosen_runs(
    context: AppContext, plan: str | None, first: str | None, last: str | None
) -> list[ColumnElement[bool]]:
    """Returns the conditions for the runs of that plan and those run dates, among those that the caller may see."""
    first, last = times.parse_rundate(first), times.parse_rundate(last)
    if first and last and last < first:
        raise Refusal("--to is before --from; swap them")
    if plan is None:
        return [history.in_dates(first, last), history.among(runs.c.plan, context.visible)]
    with context.store.reading() as connection:
        has_run = bool(history.find_runs(connection, 1, plan=plan))
    if not has_run:
        context.entry(plan)  # refuses a mistyped name
    return [history.in_dates(first, last), runs.c.plan == plan]


@answers(ReadRun)
def read_run(context: AppContext, request: ReadRun) -> WholeRunJson:
    number = find_run(context, request.run).number
    with context.store.reading() as connection:
        if not (run := context.store.read_run(connection, number)):
            raise NotFound(f"run {number} has just been pruned")
        attempts = history.attempts_of_run(connection, number, None if request.verbose else RECENT_ATTEMPTS)
        return {
            **run_json(context, run.record),
            "nodes": all_nodes_json(context, run, attempts),
            "changed_files": changed_files(run.plan.source.expected_on_disk),
        }


@answers(ReadSummary)
def read_summary(context: AppContext, request: ReadSummary) -> SummaryJson:
    run = load_run(context, request.run)
    failed = failed_nodes(run)
    origins = (node for node in run.tree if not node.is_group or is_caught(run, node))
    warned = [node for node in origins if run[node].shown in (State.WARNING, State.FORCED)]
    return {
        **run_json(context, run.record),
        "counts": Counter(run[node].shown for node in run.tree if not node.is_group),
        "failures": [failure_json(context, run, node) for node in failed[:FAILURES_SHOWN]],
        "failure_count": len(failed),
        "warnings": [progress_json(context, run[node]) for node in warned[:FAILURES_SHOWN]],
        "warning_count": len(warned),
    }


def find_run(context: AppContext, text: str, *, to_change: bool = False) -> RunRecord:
    """Finds the run that a number, PLAN@DATE, PLAN@TIME or a plan's name stands for. A change allows no doubt.

    A date or a time stands for its current run, and for the newest of those if it has several partitions.
    """
    is_number = text.isascii() and text.isdigit()
    with context.store.reading() as connection:
        is_visible, is_dated = history.among(runs.c.plan, context.visible), False
        visible = partial(history.find_runs, connection, where=[is_visible])
        if is_number:
            found = visible(1, number=int(text)) if len(text) < 10 else []
        else:
            matching = partial(visible, plan=text)
            if "@" in text and not matching(1):
                is_dated, (plan, _, day) = True, text.rpartition("@")
                if not times.has_time(day):
                    matching = partial(matching, plan=plan, rundate=times.parse_rundate(day))
                elif newest := matching(1, plan=plan):
                    zone = context.site.zone_of(plan_of(context, newest[0]))
                    matching = partial(matching, plan=plan, duetime=times.parse_time(day, zone))
            found = (matching(1, where=[is_visible, attention.is_current(runs)]) if is_dated else []) or matching(1)
            if to_change and len(active := matching(5, active=True)) > 1:
                numbers = ", ".join(f"{each.number} ({each.rundate})" for each in reversed(active))
                raise Refusal(f"several runs of {text} are active: {numbers}; name one by its number")
        if found:
            return found[0]
        names = [entry.name for entry in context.entries(connection)]
    if backfill := backfill_number(text):
        raise NotFound(
            f"{text} is a backfill, and this takes a run; `wloadctl runs --backfill {backfill}` lists its runs"
        )
    if text in names and is_number:
        raise NotFound(f"there is no run {text}; for a run of the plan of that name, write {text}@DATE")
    if text in names:
        advice = f"`{command_line('fires', text)}` lists its due times, and `{command_line('trigger', text)}` starts it"
        raise NotFound(f"plan {text} has not run yet; {advice}")
    raise NotFound(f"there is no run {text}{suggest(text, names) or '; `wloadctl runs` lists them'}")


def load_run(context: AppContext, text: str) -> Run:
    number, known = find_run(context, text).number, _READ_RUNS.get({})
    if number not in known:
        with context.store.reading() as connection:
            if not (run := context.store.read_run(connection, number)):
                raise NotFound(f"run {text} has just been pruned")
        known[number] = run
    return known[number]


@contextmanager
def reusing(known: dict[int, Run]) -> Iterator[None]:
    """Has the queries of the block go by these runs, and add those that they read. They must come one at a time."""
    token = _READ_RUNS.set(known)
    try:
        yield
    finally:
        _READ_RUNS.reset(token)


def plan_of(context: AppContext, record: RunRecord) -> Plan:
    """Returns a run's plan without reading its nodes, unless only they can tell what a plan that is unreadable held."""
    try:
        return context.store.plan(record.source, record.shape)
    except UnreadablePlan:
        return load_run(context, str(record.number)).plan


def tree_of(context: AppContext, record: RunRecord) -> Tree:
    """Returns a run's tree. Its nodes are read only if it has grown."""
    return load_run(context, str(record.number)).tree if record.regrowths else plan_of(context, record).tree


def inspector(context: AppContext) -> Inspector:
    return Inspector(context.site, context.store, time.time())


def failed_nodes(run: Run) -> list[Node]:
    """Returns the nodes that failed by themselves, and not because a child did. A run that passed has none."""
    return [] if run.record.state in RUN_PASSED else list(filter(run.has_failed_by_itself, run.tree))


def run_json(context: AppContext, record: RunRecord) -> RunJson:
    return {
        "run": record.number,
        "plan": record.plan,
        "version": record.version,
        "rundate": record.rundate,
        "state": record.shown,
        "reason": record.shown_reason,
        "awaiting": record.awaiting,
        "trigger": record.trigger,
        "trial": record.is_trial,
        "partial": record.only is not None,
        "parameters": record.parameters or {},
        "run_class": record.run_class,
        "current": record.is_current,
        "replaced_by": record.replaced_by,
        "parent": record.parent,
        "backfill": record.backfill,
        "due_at": context.iso(record.due_at),
        "duetime": context.iso(record.duetime),
        "previous_duetime": context.iso(record.previous_duetime),
        "intraday": record.intraday,
        "stale": record.caveat(CaveatKind.STALE, CaveatKind.RECALLED),
        "doubt": record.caveat(CaveatKind.DOUBT),
        "outdated": record.caveat(CaveatKind.OUTDATED),
        "recovered": record.is_recovered,
        "started_at": context.iso(record.started_at),
        "ended_at": context.iso(record.ended_at),
        "expected_end": context.iso(context.daemon.expected_ends.get(record.number) if record.active else None),
        "acknowledged_at": context.iso(record.acknowledged_at),
        "late": list(record.late),
        "at_risk": list(record.at_risk),
    }


def stale_json(context: AppContext, record: RunRecord) -> StaleRunJson:
    due = context.iso(record.period.intraday_due)
    return {"run": record.number, "plan": record.plan, "rundate": record.rundate, "duetime": due}


def progress_json(context: AppContext, record: NodeRecord) -> ProgressJson:
    return {
        "name": record.node,
        "state": record.shown,
        "reason": record.shown_reason,
        "awaiting": record.awaiting,
        "started_at": context.iso(record.started_at),
        "ended_at": context.iso(record.ended_at),
        "retry_at": context.iso(record.wake_at if record.state is State.RETRYING else None),
        "attempt_count": record.attempts,
        "recovered": record.is_recovered,
    }


def tree_node_json(context: AppContext, run: Run, node: Node, looker: Inspector | None = None) -> TreeNodeJson:
    """Describes a node. A run that is not in the store needs a `looker` that knows it."""
    parent = node.parent.name if node.parent else None
    labels: LabelsJson = {}
    if node.has(attr.MONITITLE):
        labels["title"] = (looker or inspector(context)).label(run, node, attr.MONITITLE) or ""
    if node.has(attr.JOBDESC):
        labels["description"] = (looker or inspector(context)).label(run, node, attr.JOBDESC) or ""
    guard: GuardJson = {}
    if approvers := node.constant(attr.APPROVERS):
        approvals = [_approval_json(context, each) for each in run[node].approvals or ()]
        guard = {"approvers": list(approvers), "approvals": approvals}
    return {**progress_json(context, run[node]), "type": node.tag, "parent": parent, **labels, **guard}


def _approval_json(context: AppContext, approval: Approval) -> ApprovalJson:
    return {
        "request": approval["request"],
        "asked_at": context.iso(approval["asked_at"]),
        "decision": ApprovalDecision(approval["decision"]) if approval["decision"] else None,
        "by": approval["by"],
        "at": context.iso(approval["at"]),
        "reason": approval["reason"],
        "withdrawn": approval["withdrawn"],
    }


def attempt_json(context: AppContext, attempt: Attempt) -> AttemptJson:
    return {
        "number": attempt.number,
        "command": attempt.command,
        "exit_code": attempt.exit_code,
        "outcome": attempt.outcome,
        "agent": attempt.agent,
        "started_at": context.iso(attempt.started_at),
        "ended_at": context.iso(attempt.ended_at),
        "cpu_seconds": attempt.cpu_seconds,
        "peak_memory": attempt.peak_memory,
        "folder": attempt.folder,
        "code": attempt.code,
        "image": attempt.image,
        "image_digest": attempt.image_digest,
    }


def all_nodes_json(
    context: AppContext, run: Run, attempts: Iterable[Attempt], looker: Inspector | None = None
) -> list[NodeJson]:
    nodes: dict[str, NodeJson] = {}
    for node in run.tree:
        described = tree_node_json(context, run, node, looker)
        nodes[node.name] = {**described, "outputs": run[node].outputs or {}, "attempts": []}
    for attempt in attempts:
        if attempt.node in nodes:
            nodes[attempt.node]["attempts"].append(attempt_json(context, attempt))
    return list(nodes.values())


def action_json(context: AppContext, action: Action, run: Run | None) -> ActionJson:
    return {
        "verb": action.verb,
        "run": action.run,
        "node": action.node,
        "name": action.name,
        "date": action.date,
        "force": action.force,
        "latest_plan": action.latest_plan,
        "downstream": action.downstream,
        "queue": action.queue,
        "command": action.command,
        "permitted": is_permitted(context, action, run),
    }


def repairs_json(context: AppContext, run: Run, node: Node | None = None) -> list[ActionJson]:
    """Lists the repairs that the engine now allows of a node, or with no node of the whole run."""
    name = node.name if node else None
    return [action_json(context, Action(verb, run.number, name), run) for verb in allowed_repairs(run, node)]


def failure_json(context: AppContext, run: Run, node: Node) -> FailureJson:
    with context.store.reading() as connection:
        last = next(iter(history.attempts_of_node(connection, run.number, node.name, 1)), None)
    output: list[str] = []
    if last and last.key:
        encoding = log_encoding(run.plan, last.encoding)
        log = Log(log_path(context.home.jobs, last.key), all_secrets(context.home.secrets), encoding)
        output = log.tail(LAST_LINES, growing=last.ended_at is None)
    blocked, actions = _blocked_by(run, node), repair_actions(run, node)
    return {
        **tree_node_json(context, run, node),
        "file": node.file,
        "line": node.line,
        "command": last.command if last and node.is_job else None,
        "agent": last.agent if last else None,
        "exit_code": last.exit_code if last else None,
        "output": output,
        "blocked": blocked[:BLOCKED_SHOWN],
        "blocked_count": len(blocked),
        "child_run": run[node].child,
        "commands": [action.command for action in actions],
        "actions": [action_json(context, action, run) for action in actions],
    }


def _blocked_by(run: Run, node: Node) -> list[str]:
    """Names the leaves that cannot run because the node has failed. Those in a catch or a finally can."""
    if run[node].state is not State.FAILED:
        return []
    following = [each for each in run.tree.downstream([node]) if run[each].shown in (State.PENDING, State.BLOCKED)]
    in_handlers = {below for each in filter(is_handler, following) for below in run.tree.subtree(each)}
    return [each.name for each in following if not each.is_group and each not in in_handlers]
