"""Reads the configuration file, and turns its problems into `file:line: key: what is wrong; how to fix it`."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from wloadctl.config.model import Config
from wloadctl.config.table import Table
from wloadctl.errors import Refusal, suggest
from wloadctl.home import Home

MAX_CHARACTERS = 1 << 20
MAX_PROBLEMS = 100

# In TOML's words, for the errors that pydantic tells in Python's.
_ADVICE = {
    "missing": "it is missing; add it",
    "string_type": 'it must be text; put it in "quotes"',
    "int_type": "it must be a whole number; write one with no quotes",
    "bool_type": "write true or false, with no quotes",
    "too_short": "the list is empty; name at least one",
    **dict.fromkeys(("list_type", "tuple_type", "frozen_set_type"), "it must be a list; put it in [brackets]"),
    **dict.fromkeys(("union_tag_invalid", "union_tag_not_found"), 'write kind = "local", "ssh", "slurm" or "pool"'),
    **dict.fromkeys(
        ("dict_type", "model_type", "model_attributes_type"),
        "it must be a table; give it a header, such as [vars] or [queue.NAME], with its keys below",
    ),
}
_TOP_KEYS = ("timezone", "database", "retention_days", "audit_days", "include")


class _File(NamedTuple):
    path: Path
    text: str
    values: dict[str, Any]


def read_config(home: Home) -> Config:
    if not home.named_config and not home.config.exists():
        return Config()
    files = list(_read_with_includes(home.config, ()))
    try:
        return Config.model_validate(reduce(_merged, (file.values for file in files)))
    except ValidationError as error:
        raise Refusal("\n".join(_describe(each, files) for each in error.errors()[:MAX_PROBLEMS])) from None


def _read_with_includes(path: Path, including: tuple[Path, ...]) -> Iterator[_File]:
    """Yields the files that one includes, in order, and then itself, so that each overrides those before it."""
    file = _read(path)
    place = f"{path}:{_line_of(['include'], file.text)}: include"
    names = file.values.pop("include", [])
    if not isinstance(names, list) or not all(isinstance(name, str) and "\0" not in name for name in names):
        raise Refusal(f'{place}: it must be a list of paths, as ["jobtypes.toml"]')
    including = (*including, path.resolve())
    for other in (path.parent / os.path.expanduser(name) for name in names):
        if not os.path.isfile(other):
            raise Refusal(f"{place}: there is no file {other}; check the path")
        if other.resolve() in including:
            raise Refusal(f"{place}: {other} would include itself; remove it here")
        yield from _read_with_includes(other, including)
    yield file


def _read(path: Path) -> _File:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise Refusal(f"{path}: it is larger than 1 MiB; is it really the configuration?")
        return _File(path, text, tomllib.loads(text, parse_float=str))  # so that 1.10 does not become 1.1
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path}: it is not in the encoding UTF-8, which TOML requires; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path}:{_describe_syntax(str(error), text)}") from None


def _merged(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """Merges tables key by key. Any other value replaces the one below it."""
    found = below | above
    for key in below.keys() & above.keys():
        if isinstance(below[key], dict) and isinstance(above[key], dict):
            found[key] = _merged(below[key], above[key])
    return found


def _depth_of(keys: list[str], values: object) -> int:
    """Counts how many of the keys, one within the other, a file has."""
    if keys and isinstance(values, dict) and keys[0] in values:
        return 1 + _depth_of(keys[1:], values[keys[0]])
    return 0


def _describe_syntax(error: str, text: str) -> str:
    place = re.search(r"line (\d+), column (\d+)", error)
    line, column = map(int, place.groups()) if place else (text.rstrip().count("\n") + 1, 0)
    character = text.split("\n")[line - 1][column - 1 : column]
    advice = 'text goes in straight "quotes", a backslash is doubled, and each key and [table] stands once'
    if not character.isascii():  # a no-break space, say, which looks like any other
        advice = (
            f'there is a {unicodedata.name(character, "strange character")} there; retype it, or put it in "quotes"'
        )
    return f"{line}: not valid TOML: {error}; {advice}"


def _describe(error: ErrorDetails, files: list[_File]) -> str:
    keys = [str(key) for key in error["loc"] if isinstance(key, str) and key != "[key]"]
    message = _ADVICE.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace(
        "Input should", "it must"
    )
    if not keys:  # a check of several tables together names its own place
        place, _, message = message.partition(": ")
        keys = place.split(".", 1)
    elif keys[0] == "agent" and len(keys) > 3:
        del keys[2]  # pydantic puts the kind there
    if error["type"] == "extra_forbidden":
        tables = [Config] if len(keys) == 1 else _tables(Config.model_fields[keys[0]].annotation)
        known = {key for table in tables for key in table.model_fields}
        hint = suggest(keys[-1], known - {keys[-1]}) or "; remove it"
        message = "this key belongs above the first [table]" if keys[-1] in _TOP_KEYS else f"unknown key{hint}"
    file = max(reversed(files), key=lambda each: _depth_of(keys, each.values))
    return f"{file.path}:{_line_of(keys, file.text)}: {'.'.join(keys)}: {message}"


def _tables(annotation: object) -> Iterator[type[Table]]:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
        for field in annotation.model_fields.values():
            yield from _tables(field.annotation)
    for argument in get_args(annotation):
        yield from _tables(argument)


def _line_of(keys: list[str], text: str) -> int:
    """tomllib keeps no positions, so this looks for each key after the one before."""
    bare = re.sub(r"(?m)^[ \t]*#.*$", "", text)
    at = 0
    for key in keys:
        if found := re.compile(rf"(?<![\w-]){re.escape(key)}[\"']?\s*[].=]").search(bare, at):
            at = found.start()
    return bare.count("\n", 0, at) + 1
