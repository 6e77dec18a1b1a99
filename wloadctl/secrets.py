"""The files in the home's `secrets` folder."""

import os
import re
from pathlib import Path

from wloadctl.errors import Refusal


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,199}", name):
        raise Refusal("a secret's name is made of letters, digits, dots, dashes and _")


def read_secret(folder: Path, name: str) -> str:
    check_name(name)
    try:
        value = _content(folder / name)
    except OSError as error:
        raise Refusal(f"cannot read the secret {name}: {error.strerror}; put it in {folder / name}") from None
    if b"\0" in value:
        raise Refusal(f"the secret {name} holds a NUL byte, which no command can be given; save it as plain text")
    return os.fsdecode(value)


def all_secrets(folder: Path) -> list[bytes]:
    """For masking. One that cannot be read cannot have been given to a job either."""
    values = []
    for path in folder.glob("*"):
        try:
            values.append(_content(path))
        except OSError:
            continue
    return [value for value in values if value]


def _content(path: Path) -> bytes:
    return less_final_newline(path.read_bytes())


def less_final_newline(value: bytes) -> bytes:
    return re.sub(rb"\r?\n\Z", b"", value)
