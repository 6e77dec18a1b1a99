"""One node of one run, in depth."""

from collections import Counter
from pathlib import Path

from wloadctl.engine import Attempt
from wloadctl.logs import Log
from wloadctl.reports.context import AppContext, Json
from wloadctl.reports.language import shown_node
from wloadctl.reports.runs import RECENT_ATTEMPTS, attempt_json, load_run, log, node_json, run_json
from wloadctl.secrets import all_secrets
from wloadctl.store import history

OUTPUT_BYTES = 256 << 10  # in one answer


def timed_attempt_json(context: AppContext, attempt: Attempt) -> Json:
    return attempt_json(context, attempt) | {"queued_at": context.iso(attempt.queued_at)}


def node_detail(
    context: AppContext, run: str, node: str, state: str | None = None, offset: int = 0, limit: int = 100
) -> Json:
    """`state`, `offset` and `limit` choose among a group's children."""
    found = load_run(context, run)
    subject = found.node(node)
    with context.store.reading() as connection:
        attempts = history.attempts_of_node(connection, found.number, node, RECENT_ATTEMPTS)
    children = found.tree.children(subject)
    chosen = [child for child in children if state in (None, found[child].shown)]
    return (
        shown_node(subject)
        | node_json(context, found, subject)
        | {
            "run": run_json(context, found.record),
            "ancestors": [each.name for each in subject.lineage()][:0:-1],
            "has_output": subject.is_job,
            "child_run": found[subject].child,
            "attempts": [timed_attempt_json(context, each) | {"command": each.command} for each in reversed(attempts)],
            "child_counts": Counter(found[child].shown for child in children),
            "children": [node_json(context, found, child) for child in chosen[offset : offset + limit]],
        }
    )


def output(context: AppContext, run: str, job: str, attempt: int | None, offset: int | None, tail: int) -> Json:
    """A piece of a log from `offset` on, or else its last `tail` lines."""
    found = log(context, run, job, attempt)
    text, start, end, is_cut = "", 0, 0, False
    if path := found.pop("path"):
        source = Log(Path(path), all_secrets(context.home.secrets))
        start = source.start_of_tail(tail, OUTPUT_BYTES) if offset is None else offset
        piece, end = source.read(start, growing=found["growing"], most=OUTPUT_BYTES)
        is_cut = source.read(end, growing=found["growing"], most=1)[1] > end
        if is_cut or found["growing"]:
            unfinished = _unfinished_character(piece)
            piece, end = piece[: len(piece) - unfinished], end - unfinished
        text = source.shown(piece)
    return found | {"offset": start, "next_offset": end, "more": is_cut, "output": text}


def _unfinished_character(piece: bytes) -> int:
    """How many bytes at the end begin a UTF-8 character or a CR LF, and so belong to the next piece."""
    try:
        piece[-3:].lstrip(bytes(range(0x80, 0xC0))).decode()
    except UnicodeDecodeError as error:
        return error.end - error.start if error.reason == "unexpected end of data" else 0
    return int(piece.endswith(b"\r"))
