"""Prints results on standard output, and notes and refusals on standard error."""

import errno
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TextIO, TypeVar

import click

from wloadctl.client.paths import shortened
from wloadctl.errors import Refusal, Unavailable

_Result = TypeVar("_Result")


class Unprinted(Unavailable):
    """The command did its work, and cannot write its result."""

    code = "unprinted"


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def _no_home() -> str | None:
    transport = click.get_current_context().meta.get("transport")
    return transport.no_home if transport else None


def emit(result: _Result, lines: Callable[[_Result], Iterable[str]]) -> None:
    """Prints a command's result as JSON or as lines. Where there is no home, it says so in place of the lines."""
    if problem := _no_home():
        note(problem)
    with printing():
        if wants_json():
            json.dump(result, sys.stdout)
            print(flush=True)
        elif not problem:
            for line in lines(result):
                click.echo(line.encode(errors="replace").decode())


def print_refusal(problem: Refusal) -> None:
    message = shortened("\n".join(filter(None, [_no_home(), str(problem)])))
    note(json.dumps({"error": message, "code": problem.code}) if wants_json() else message)


def print_notes(lines: Iterable[str]) -> None:
    for line in lines:
        note(f"note: {shortened(line)}")


def note_if_cut(found: Sized, limit: int, what: str, option: Callable[[], str]) -> None:
    """Says which option lists more, if the list is as long as its limit. A program that reads JSON can tell itself."""
    if len(found) == limit and not wants_json():
        print_notes([f"there may be {what}; {option()} lists them"])


@contextmanager
def printing() -> Iterator[None]:
    """Guards the writing of a result. A reader or a terminal that has gone away is no error, and a full disk is."""
    try:
        yield
    except OSError as error:
        _abandon(sys.stdout)
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise Unprinted(f"the command did its work, but cannot print the result: {error.strerror}") from None


def note(text: str) -> None:
    """Prints progress and errors. A terminal that has gone away stops nothing."""
    try:
        click.echo(text, err=True)
    except OSError:
        _abandon(sys.stderr)


def _abandon(stream: TextIO) -> None:
    """Points the stream at nothing, or Python would try to write what is left as it exits, and change the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
