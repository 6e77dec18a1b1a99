"""Runs, their nodes and their attempts."""

import time
from collections import Counter
from collections.abc import Iterable
from functools import partial

from wloadctl import times
from wloadctl.agents.interface import log_path
from wloadctl.contract.actions import command_line
from wloadctl.contract.states import ENDED, PASSED, RUN_PASSED, RunState, State
from wloadctl.engine import Attempt, Inspector, NodeRecord, Run, RunRecord, is_caught, is_handler, mends
from wloadctl.errors import NotFound, Refusal, suggest
from wloadctl.logs import Log
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.source import changed_files
from wloadctl.reports.context import AppContext, Json
from wloadctl.secrets import all_secrets
from wloadctl.store import history

RECENT_ATTEMPTS = 200  # of one node, unless all are asked for
FAILURES_SHOWN = 10
BLOCKED_SHOWN = 20


def find_run(context: AppContext, text: str, *, to_change: bool = False) -> RunRecord:
    """From a number, PLAN@DATE, or a plan's name for its latest run."""
    is_number = text.isascii() and text.isdigit()
    with context.store.reading() as connection:
        if is_number:
            found = history.find_runs(connection, 1, number=int(text)) if len(text) < 10 else []
        else:
            matching = partial(history.find_runs, connection, plan=text)
            if "@" in text and not matching(1):
                plan, _, day = text.rpartition("@")
                matching = partial(matching, plan=plan, rundate=times.parse_rundate(day))
            found = matching(1)
            if to_change and len(active := matching(5, active=True)) > 1:
                numbers = ", ".join(f"{each.number} ({each.rundate})" for each in reversed(active))
                raise Refusal(f"several runs of {text} are active: {numbers}; name one by its number")
        if found:
            return found[0]
        names = [entry.name for entry in history.loaded_plans(connection)]
    if text in names and is_number:
        raise NotFound(f"there is no run {text}; for a run of the plan of that name, write {text}@DATE")
    if text in names:
        advice = f"`{command_line('fires', text)}` lists its due times, and `{command_line('trigger', text)}` starts it"
        raise NotFound(f"plan {text} has not run yet; {advice}")
    raise NotFound(f"there is no run {text}{suggest(text, names) or '; `wloadctl runs` lists them'}")


def load_run(context: AppContext, text: str) -> Run:
    if not (run := context.store.run(find_run(context, text).number)):
        raise NotFound(f"run {text} has just been pruned")
    return run


def run_json(context: AppContext, record: RunRecord) -> Json:
    return {
        "run": record.number,
        "plan": record.plan,
        "rundate": record.rundate,
        "state": record.shown,
        "reason": record.reason,
        "trigger": record.trigger,
        "parent": record.parent,
        "due_at": context.iso(record.due_at),
        "started_at": context.iso(record.started_at),
        "ended_at": context.iso(record.ended_at),
        "expected_end": context.iso(context.daemon.expected_ends.get(record.number) if record.active else None),
        "late": record.late,
        "at_risk": record.at_risk,
    }


def progress_json(context: AppContext, progress: NodeRecord) -> Json:
    return {
        "name": progress.node,
        "state": progress.shown,
        "reason": progress.reason,
        "started_at": context.iso(progress.started_at),
        "ended_at": context.iso(progress.ended_at),
        "retry_at": context.iso(progress.wake_at if progress.state is State.RETRYING else None),
        "attempt_count": progress.attempts,
    }


def node_json(context: AppContext, run: Run, node: Node) -> Json:
    parent = node.parent and node.parent.name
    return (
        {"name": node.name, "type": node.tag, "parent": parent}
        | progress_json(context, run[node])
        | _labels(context, run, node)
    )


def _labels(context: AppContext, run: Run, node: Node) -> Json:
    """`title` and `description`, for a node that has them. One that cannot be resolved yet stands as written."""
    labels = {}
    for key, attribute in (("title", attr.MONITITLE), ("description", attr.JOBDESC)):
        if node.has(attribute):
            labels[key] = Inspector(context.site, context.store, time.time()).label(run, node, attribute)
    return labels


def attempt_json(context: AppContext, attempt: Attempt) -> Json:
    return {
        "number": attempt.number,
        "exit_code": attempt.exit_code,
        "outcome": attempt.outcome,
        "agent": attempt.agent,
        "started_at": context.iso(attempt.started_at),
        "ended_at": context.iso(attempt.ended_at),
    }


def whole_run_json(context: AppContext, run: Run, attempts: Iterable[Attempt]) -> Json:
    nodes: dict[str, Json] = {node.name: node_json(context, run, node) | {"attempts": []} for node in run.tree}
    for attempt in attempts:
        if attempt.node in nodes:
            nodes[attempt.node]["attempts"].append(attempt_json(context, attempt))
    return run_json(context, run.record) | {"nodes": list(nodes.values())}


def status(context: AppContext, run: str, verbose: bool = False) -> Json:
    number = find_run(context, run).number
    with context.store.reading() as connection:
        if not (found := context.store.read_run(connection, number)):
            raise NotFound(f"run {number} has just been pruned")
        attempts = history.attempts_of_run(connection, number, None if verbose else RECENT_ATTEMPTS)
        return whole_run_json(context, found, attempts) | {"changed_files": changed_files(found.plan.source.hashes)}


def runs(context: AppContext, plan: str | None = None, limit: int = 50, before: int | None = None) -> list[Json]:
    with context.store.reading() as connection:
        found = history.find_runs(connection, limit, before, plan=plan)
    if plan and not found and before is None:
        context.entry(plan)  # refuses a mistyped name
    return [run_json(context, record) for record in found]


def summary(context: AppContext, run: str) -> Json:
    """A run without its nodes, but with all that is needed to act on its failures."""
    found = load_run(context, run)
    leaves = [node for node in found.tree if not node.is_group]
    failed = [] if found.record.state in RUN_PASSED else failed_nodes(found)
    origins = (node for node in found.tree if not node.is_group or is_caught(found, node))
    odd = [node for node in origins if found[node].shown in (State.WARNING, State.FORCED)]
    return run_json(context, found.record) | {
        "counts": Counter(found[node].shown for node in leaves),
        "failures": [failure_json(context, found, node) for node in failed[:FAILURES_SHOWN]],
        "failure_count": len(failed),
        "warnings": [progress_json(context, found[node]) for node in odd[:FAILURES_SHOWN]],
    }


def awaited(context: AppContext, run: str, jobs: list[str]) -> Json:
    """Whether the run, or all those nodes, passed. `passed` is None until that is known."""
    record = find_run(context, run)
    if not jobs:
        passed = None if record.active else record.state in RUN_PASSED
        return {"run": record.number, "passed": passed, "clean": record.state is RunState.SUCCEEDED}
    plan = context.store.plan(record.source, record.shape)
    for job in jobs:
        plan.node(job.partition("[")[0] if plan.unshaped and record.started_at is None else job)
    with context.store.reading() as connection:
        found = [history.progress_of(connection, record.number, job) for job in jobs]
    states = {progress.shown if progress else State.PENDING for progress in found}
    passed = states <= PASSED if states <= ENDED or not record.active else None
    return {"run": record.number, "passed": passed, "clean": states <= {State.SUCCEEDED, State.SKIPPED}}


def failed_nodes(run: Run) -> list[Node]:
    """Those that failed by themselves, and not because a child did."""
    failed = (node for node in run.tree if run[node].state is State.FAILED)
    return [node for node in failed if not any(run[child].state is State.FAILED for child in run.tree.children(node))]


def failure_json(context: AppContext, run: Run, node: Node) -> Json:
    with context.store.reading() as connection:
        last = next(iter(history.attempts_of_node(connection, run.number, node.name, 1)), None)
    stuck = (State.PENDING, State.BLOCKED) if run[node].state is State.FAILED else ()
    following = [each for each in run.tree.downstream([node]) if run[each].shown in stuck]
    handlers = {below for each in following if is_handler(each) for below in run.tree.subtree(each)}
    blocked = [each.name for each in following if not each.is_group and each not in handlers]
    output = (
        Log(log_path(context.home.jobs, last.key), all_secrets(context.home.secrets)) if last and last.key else None
    )
    return node_json(context, run, node) | {
        "file": node.file,
        "line": node.line,
        "command": last.command if last and node.is_job else None,
        "agent": last.agent if last else None,
        "exit_code": last.exit_code if last else None,
        "output": output.tail(10, growing=last is not None and last.ended_at is None) if output else [],
        "blocked": blocked[:BLOCKED_SHOWN],
        "blocked_count": len(blocked),
        "child_run": run[node].child,
        "commands": [each.command for each in mends(run, node)],
    }


def log(context: AppContext, run: str, job: str, attempt: int | None = None) -> Json:
    """Where an attempt's output is, for `wloadctl.logs` to read. `path` is None if the job has yet to start."""
    record = find_run(context, run)
    with context.store.reading() as connection:
        found = history.attempts_of_node(connection, record.number, job, 1, attempt)
        progress = history.progress_of(connection, record.number, job)
    if not (found and found[0].key):
        plan = context.store.plan(record.source, record.shape)
        if not (node := plan.node(job)).is_job:
            jobs = [each.name for each in plan.tree.subtree(node) if each.is_job][:3]
            raise NotFound(f"{job} runs no command, so it has no output" + (f"; try {', '.join(jobs)}" if jobs else ""))
        if attempt is not None and not found:
            raise NotFound(f"{job} has no attempt {attempt}; it has made {progress.attempts if progress else 0}")
    return {
        "run": record.number,
        "job": job,
        "attempt": found[0].number if found else None,
        "path": str(log_path(context.home.jobs, found[0].key)) if found and found[0].key else None,
        "growing": bool(found) and found[0].ended_at is None,
        "state": progress.shown if progress else State.PENDING,
        "job_ended": progress.ended if progress else not record.active,
    }


def audit(context: AppContext, run: str | None = None, limit: int = 100, before: int | None = None) -> list[Json]:
    number = find_run(context, run).number if run else None
    with context.store.reading() as connection:
        return [
            row._asdict() | {"at": context.iso(row.at)}
            for row in history.audit_entries(connection, limit, before, number)
        ]
