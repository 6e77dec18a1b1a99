"""Reads the configuration file, and turns its problems into `file:line: key: what is wrong; how to fix it`."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from typing import get_args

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
_TOP_KEYS = ("timezone", "database", "retention_days", "audit_days")


def read_config(home: Home) -> Config:
    path = home.config
    if not home.named_config and not path.exists():
        return Config()
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise Refusal(f"{path}: it is larger than 1 MiB; is it really the configuration?")
        return Config.model_validate(tomllib.loads(text, parse_float=str))  # so that 1.10 does not become 1.1
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path}: it is not in the encoding UTF-8, which TOML requires; save it as UTF-8") from None
    except ValidationError as error:
        found = error.errors()[:MAX_PROBLEMS]
        raise Refusal("\n".join(f"{path}:{_describe(each, text)}" for each in found)) from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path}:{_describe_syntax(str(error), text)}") from None


def _describe_syntax(error: str, text: str) -> str:
    place = re.search(r"line (\d+), column (\d+)", error)
    line, column = map(int, place.groups()) if place else (1, 0)
    character = text.split("\n")[line - 1][column - 1 : column]
    advice = 'text goes in straight "quotes", a backslash is doubled, and each key and [table] stands once'
    if not character.isascii():  # a no-break space, say, which looks like any other
        advice = (
            f'there is a {unicodedata.name(character, "strange character")} there; retype it, or put it in "quotes"'
        )
    return f"{line}: not valid TOML: {error}; {advice}"


def _describe(error: ErrorDetails, text: str) -> str:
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
        known = {
            key
            for table in _tables(Config if len(keys) == 1 else Config.model_fields[keys[0]].annotation)
            for key in table.model_fields
        }
        hint = suggest(keys[-1], known - {keys[-1]}) or "; remove it"
        message = "this key belongs above the first [table]" if keys[-1] in _TOP_KEYS else f"unknown key{hint}"
    return f"{_line_of(keys, text)}: {'.'.join(keys)}: {message}"


def _tables(annotation: object) -> Iterator[type[Table]]:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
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
