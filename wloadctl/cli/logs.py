"""The command that prints a job's output. On the daemon's host, it reads the log's file itself."""

import base64
import sys
import time
from collections.abc import Generator, Iterator
from pathlib import Path

import click

from wloadctl.cli.options import completing, run_argument
from wloadctl.cli.output import emit, note, printing, wants_json
from wloadctl.cli.root import command
from wloadctl.client import Client
from wloadctl.contract.nodes import FindLog, LogPlaceJson, ReadLog

FOLLOW_PAUSE = 0.1


@command("logs", "logs nightly orders --tail 50", "logs 7 orders --follow")
@run_argument()
@click.argument("job", shell_complete=completing("nodes"))
@click.option("--attempt", type=int, metavar="N", help="Default: the last.")
@click.option("--tail", type=click.IntRange(0, 10**9), metavar="N", help="Only the last N lines.")
@click.option("--follow", "-f", is_flag=True, help="Go on until the job has ended, through its retries.")
def logs(client: Client, run: str, job: str, attempt: int | None, tail: int | None, follow: bool) -> None:
    """Print a job's standard output and error, with secrets masked."""
    found = client.query(FindLog(run=run, job=job, attempt=attempt))
    if not found["path"] and not follow:
        note(f"{job} has not started: it is {found['state']}")
    pieces = _output(client, found, tail, follow, to_last_attempt=attempt is None)
    if wants_json():
        output = b"".join(pieces).decode(errors="replace")
        emit({"run": found["run"], "job": found["job"], "attempt": found["attempt"], "output": output}, lambda _: ())
        return
    with printing():
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()


def _output(
    client: Client, found: LogPlaceJson, tail: int | None, follow: bool, to_last_attempt: bool
) -> Iterator[bytes]:
    def look(attempt: int | None) -> LogPlaceJson:
        return client.query(FindLog(run=str(found["run"]), job=found["job"], attempt=attempt))

    offset = 0 if tail is None else None
    while True:
        if found["path"]:
            offset = yield from (_fetch if client.is_remote else _read)(client, found, offset, tail or 0)
        if not follow or (not found["growing"] and not to_last_attempt):
            return
        time.sleep(FOLLOW_PAUSE)
        if found["growing"]:
            found = look(found["attempt"])
        elif (latest := look(None))["attempt"] != found["attempt"]:
            found, offset = look((found["attempt"] or 0) + 1), 0
            note(f"-- attempt {found['attempt']}")
        elif latest["job_ended"]:
            return


def _read(client: Client, found: LogPlaceJson, offset: int | None, tail: int) -> Generator[bytes, None, int]:
    """Yields what a log has from `offset` on, or else its last lines. Returns the offset to go on from."""
    from wloadctl.logs import Log, as_utf8
    from wloadctl.secrets import all_secrets

    log = Log(Path(found["path"] or ""), all_secrets(client.home.secrets), found["encoding"] or "utf-8")
    offset = log.start_of_tail(tail) if offset is None else offset
    while (read := log.read(offset, growing=found["growing"]))[1] > offset:
        piece, offset = read
        yield as_utf8(piece, found["encoding"] or "utf-8")
    return offset


def _fetch(client: Client, found: LogPlaceJson, offset: int | None, tail: int) -> Generator[bytes, None, int]:
    """Does the same through the daemon."""
    from wloadctl.logs import as_utf8

    run, job, attempt = str(found["run"]), found["job"], found["attempt"]
    while True:
        piece = client.query(ReadLog(run=run, job=job, attempt=attempt, offset=offset, tail=tail, raw=True))
        yield as_utf8(base64.b64decode(piece["output"]), found["encoding"] or "utf-8")
        offset = piece["next_offset"]
        if not piece["more"]:
            return offset
