"""Follows a job's output through its attempts: for a command on the daemon's host, and in the daemon for any other."""

from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import NamedTuple

from wloadctl.contract.nodes import FindLog, LogPlaceJson, StreamLog
from wloadctl.logs import Log, as_utf8
from wloadctl.secrets import all_secrets

FOLLOW_PAUSE = 0.1


class Piece(NamedTuple):
    attempt: int | None
    next_offset: int | None
    output: bytes = b""
    is_pause: bool = False  # there is no more for now, so wait before asking for the next


def log_at(place: LogPlaceJson, secrets: Path) -> Log | None:
    """Returns the log that `FindLog` found, or None if its job has yet to start."""
    return Log(Path(place["path"]), all_secrets(secrets), place["encoding"] or "utf-8") if place["path"] else None


def pieces_of(request: StreamLog, find: Callable[[FindLog], LogPlaceJson], secrets: Path) -> Iterator[Piece]:
    def look(attempt: int | None) -> LogPlaceJson:
        return find(FindLog(run=request.run, job=request.job, attempt=attempt))

    attempt, offset = request.attempt, request.offset
    while True:
        place = look(attempt) if attempt else None
        if place and (log := log_at(place, secrets)):
            offset = yield from _read(place, log, log.start_of_tail(request.tail) if offset is None else offset)
        has_ended = not (place and place["growing"])
        if not request.follow or (has_ended and not request.later_attempts):
            return
        if has_ended and (latest := look(None))["attempt"] != attempt:
            attempt, offset = (attempt or 0) + 1, 0
            yield Piece(attempt, offset)
        elif has_ended and latest["job_ended"]:
            return
        else:
            yield Piece(attempt, offset, is_pause=True)


def _read(place: LogPlaceJson, log: Log, offset: int) -> Generator[Piece, None, int]:
    """Yields what a log has from `offset` on. Returns the offset to go on from."""
    while (read := log.read(offset, growing=place["growing"]))[1] > offset:
        output, offset = read
        yield Piece(place["attempt"], offset, as_utf8(output, place["encoding"] or "utf-8"))
    return offset
