"""What a job gives to later nodes: its message, and the lines that it appended to $WLOADCTL_OUTPUT."""

import re
from typing import NamedTuple

from wloadctl.agents.interface import Result
from wloadctl.wording import printable

_LINE = re.compile(r"([\w-]+)=([^\0]*)")


class Given(NamedTuple):
    message: str = ""
    outputs: dict[str, list[str]] | None = None
    problem: str | None = None  # why it cannot be taken whole, which makes the attempt `fatal`


def given_by(result: Result, encoding: str) -> Given:
    """Reads a job's message and outputs. Nothing is cut or masked, and no bad line is quoted: it may be a secret."""
    if result.message_too_large:
        return Given(problem="its message is longer than 1 MiB; hand so much on in a file")
    if result.message_has_secret:
        return Given(problem="its message holds the value of its secret; let the next job read the secret itself")
    try:
        message = printable((result.message or b"").decode(encoding))
    except UnicodeDecodeError:
        return Given(problem=f"its message is not in {encoding}; set the job's logencoding to what it prints")
    if result.outputs_too_large:
        return Given(message, problem="its outputs are larger than 1 MiB; hand so much on in a file")
    if result.outputs_has_secret:
        return Given(
            message, problem="its outputs hold the value of its secret; let the next job read the secret itself"
        )
    if not result.outputs:
        return Given(message)
    try:
        text = result.outputs.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = result.outputs.count(b"\n", 0, error.start) + 1
        return Given(message, problem=f"line {line} of its outputs is not UTF-8; convert it, with iconv for instance")
    outputs: dict[str, list[str]] = {}
    for number, written in enumerate(text.split("\n"), 1):
        if "\r" in (line_text := written.rstrip("\r")):
            return Given(
                message, problem=f"line {number} of its outputs holds a carriage return; end each line with \\n"
            )
        if match := _LINE.fullmatch(line_text):
            outputs.setdefault(match[1], []).append(match[2])
        elif written.strip():
            problem = f"line {number} of its outputs is not NAME=value; a name has letters, digits, _ and -"
            return Given(message, problem=problem)
    return Given(message, outputs or None)
