"""One node of one run in depth, and its log."""

import asyncio
import base64
from collections import Counter
from collections.abc import AsyncGenerator
from functools import partial

from wloadctl.agents.interface import log_path
from wloadctl.contract.nodes import (
    AttemptDetailJson,
    FindLog,
    LogPieceJson,
    LogPlaceJson,
    LogStateJson,
    NodeDetailJson,
    OutputJson,
    ReadLog,
    ReadNode,
    StreamLog,
    ToApproveJson,
)
from wloadctl.contract.states import Awaiting, State
from wloadctl.engine import Attempt, Run, log_encoding
from wloadctl.errors import NotFound
from wloadctl.logs import unfinished_escape
from wloadctl.operations.calls import Call
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers, streams
from wloadctl.operations.language import attributes_json
from wloadctl.operations.picture import neighbours_json
from wloadctl.operations.runs import (
    RECENT_ATTEMPTS,
    attempt_json,
    find_run,
    inspector,
    load_run,
    plan_of,
    repairs_json,
    run_json,
    tree_node_json,
    tree_of,
)
from wloadctl.operations.waits import causes_json
from wloadctl.plan.node import Node
from wloadctl.store import history
from wloadctl.tailing import FOLLOW_PAUSE, log_at, pieces_of

OUTPUT_BYTES = 256 << 10  # in one answer


def attempt_detail_json(context: AppContext, attempt: Attempt) -> AttemptDetailJson:
    return {**attempt_json(context, attempt), "queued_at": context.iso(attempt.queued_at)}


@answers(ReadNode)
def read_node(context: AppContext, request: ReadNode) -> NodeDetailJson:
    run = load_run(context, request.run)
    node = run.node(request.node)
    with context.store.reading() as connection:
        attempts = history.attempts_of_node(connection, run.number, node.name, RECENT_ATTEMPTS, before=request.before)
    children = run.tree.children(node)
    chosen = [child for child in children if request.state in (None, run[child].shown)]
    _, *ancestors = node.lineage()
    return {
        **tree_node_json(context, run, node),
        "file": node.file,
        "line": node.line,
        "attributes": attributes_json(node),
        "run": run_json(context, run.record),
        "ancestors": [each.name for each in reversed(ancestors)],
        "has_output": node.is_job,
        "child_run": run[node].child,
        "outputs": run[node].outputs or {},
        "attempts": [attempt_detail_json(context, each) for each in reversed(attempts)],
        "child_counts": Counter(run[child].shown for child in children),
        "children": [tree_node_json(context, run, child) for child in chosen[request.offset :][: request.limit]],
        "actions": repairs_json(context, run, node),
        "causes": causes_json(context, run, node),
        "neighbours": neighbours_json(run.tree, node),
        "to_approve": to_approve_json(context, run, node) if run[node].awaiting is Awaiting.APPROVAL else None,
    }


def to_approve_json(context: AppContext, run: Run, guard: Node) -> ToApproveJson:
    outputs = inspector(context).outputs_before(run, guard, context.sees)
    return {
        "outputs": [{"run": each.run, "node": each.node, "name": each.name, "values": each.values} for each in outputs],
        "variables": run.record.variables,
    }


@answers(FindLog)
def find_log(context: AppContext, request: FindLog) -> LogPlaceJson:
    record, job = find_run(context, request.run), request.job
    with context.store.reading() as connection:
        attempt = next(iter(history.attempts_of_node(connection, record.number, job, 1, request.attempt)), None)
        progress = history.progress_of(connection, record.number, job)
    plan = plan_of(context, record)
    if not (attempt and attempt.key):
        tree = tree_of(context, record)
        if not (node := tree.node(job, record.plan)).is_job:
            jobs = [each.name for each in tree.subtree(node) if each.is_job][:3]
            raise NotFound(f"{job} runs no command, so it has no output" + (f"; try {', '.join(jobs)}" if jobs else ""))
        if request.attempt is not None and not attempt:
            raise NotFound(
                f"{job} has no attempt {request.attempt}; it has made {progress.attempts if progress else 0}"
            )
    return {
        "run": record.number,
        "job": job,
        "attempt": attempt.number if attempt else None,
        "path": str(log_path(context.home.jobs, attempt.key)) if attempt and attempt.key else None,
        "encoding": log_encoding(plan, attempt.encoding) if attempt else None,
        "growing": attempt is not None and attempt.ended_at is None,
        "state": progress.shown if progress else State.PENDING,
        "job_ended": progress.ended if progress else not record.active,
    }


def log_state(place: LogPlaceJson) -> LogStateJson:
    """Returns the keys with which every answer about a log begins."""
    return {
        "run": place["run"],
        "job": place["job"],
        "attempt": place["attempt"],
        "growing": place["growing"],
        "state": place["state"],
        "job_ended": place["job_ended"],
    }


@answers(ReadLog)
def read_log(context: AppContext, request: ReadLog) -> OutputJson:
    place = find_log(context, FindLog(run=request.run, job=request.job, attempt=request.attempt))
    growing, encoding = place["growing"], place["encoding"]
    text, start, end, is_cut = "", 0, 0, False
    if log := log_at(place, context.home.secrets):
        reach = None if request.raw else OUTPUT_BYTES
        start = request.offset if request.offset is not None else log.start_of_tail(request.tail, reach)
        piece, end = log.read(start, growing=growing, most=OUTPUT_BYTES)
        is_cut = log.read(end, growing=growing, most=1)[1] > end
        if is_cut or growing:
            is_utf = encoding == "utf-8"  # other pieces end with a line
            unfinished = unfinished_escape(piece) or (_unfinished_character(piece) if is_utf else 0)
            piece, end = piece[: len(piece) - unfinished], end - unfinished
        text = base64.b64encode(piece).decode() if request.raw else log.shown(piece)
    return {**log_state(place), "offset": start, "next_offset": end, "more": is_cut, "output": text}


@streams(StreamLog)
async def stream_log(call: Call, request: StreamLog) -> AsyncGenerator[LogPieceJson, None]:
    await asyncio.to_thread(find_log, call.context, FindLog(run=request.run, job=request.job))  # or refuses
    pieces, sent = pieces_of(request, partial(find_log, call.context), call.context.home.secrets), None
    while piece := await asyncio.to_thread(lambda: next(pieces, None)):
        if sent != (piece.attempt, piece.next_offset):
            sent = piece.attempt, piece.next_offset
            yield {"attempt": sent[0], "next_offset": sent[1], "output": base64.b64encode(piece.output).decode()}
        if piece.is_pause:
            await asyncio.sleep(FOLLOW_PAUSE)


def _unfinished_character(piece: bytes) -> int:
    """Counts the bytes at the end that begin a UTF-8 character or a CR LF, and so belong to the next piece."""
    try:
        piece[-3:].lstrip(bytes(range(0x80, 0xC0))).decode()
    except UnicodeDecodeError as error:
        return error.end - error.start if error.reason == "unexpected end of data" else 0
    return int(piece.endswith(b"\r"))
