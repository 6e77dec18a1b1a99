"""The command that prints a job's output. On the daemon's host, it reads the log's file itself."""

import base64
import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from wloadctl.cli.options import completing, run_argument
from wloadctl.cli.output import emit, note, printing, wants_json
from wloadctl.cli.root import command
from wloadctl.client import Transport
from wloadctl.client.connection import Retries
from wloadctl.contract.nodes import FindLog, StreamLog
from wloadctl.errors import Disconnected


@command("logs", "logs nightly orders --tail 50", "logs 7 orders --follow")
@run_argument()
@click.argument("job", shell_complete=completing("nodes"))
@click.option("--attempt", type=int, metavar="N", help="Default: the last.")
@click.option("--tail", type=click.IntRange(0, 10**9), metavar="N", help="Only the last N lines.")
@click.option("--follow", "-f", is_flag=True, help="Go on until the job has ended, through its retries.")
def logs(transport: Transport, run: str, job: str, attempt: int | None, tail: int | None, follow: bool) -> None:
    """Print a job's standard output and error, with secrets masked."""
    found = transport.query(FindLog(run=run, job=job, attempt=attempt))
    if not found["path"] and not follow:
        note(f"{job} has not started: it is {found['state']}")
    request = StreamLog(
        run=str(found["run"]),
        job=found["job"],
        attempt=found["attempt"],
        offset=0 if tail is None else None,
        tail=tail or 0,
        follow=follow,
        later_attempts=attempt is None,
    )
    pieces = _output(transport, request)
    if wants_json():
        output = b"".join(pieces).decode(errors="replace")
        emit({"run": found["run"], "job": found["job"], "attempt": found["attempt"], "output": output}, lambda _: ())
        return
    with printing():
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()


def _output(transport: Transport, request: StreamLog) -> Iterator[bytes]:
    attempt = request.attempt
    for its_attempt, output in (_fetch if transport.is_remote else _read)(transport, request):
        if its_attempt != attempt:
            note(f"-- attempt {(attempt := its_attempt)}")
        yield output


def _read(transport: Transport, request: StreamLog) -> Iterator[tuple[int | None, bytes]]:
    from wloadctl.tailing import FOLLOW_PAUSE, pieces_of

    for piece in pieces_of(request, transport.query, transport.home.secrets):
        yield piece.attempt, piece.output
        if piece.is_pause:
            time.sleep(FOLLOW_PAUSE)


def _fetch(transport: Transport, request: StreamLog) -> Iterator[tuple[int | None, bytes]]:
    """Has the daemon do the same, in one request. If that is cut, the next goes on where it ended."""
    retries = Retries()
    while True:
        try:
            for piece in transport.connect_or_embed().stream(request):
                yield piece["attempt"], base64.b64decode(piece["output"])
                place: dict[str, Any] = {"attempt": piece["attempt"], "offset": piece["next_offset"]}
                request, retries = StreamLog(**request.arguments() | place), Retries()
            return
        except Disconnected as problem:
            retries.pause_after(problem)
