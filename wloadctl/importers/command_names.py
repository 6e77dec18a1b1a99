"""Finds a name for a shell command: that of the program which does the work, and not of those that prepare it."""

import re
from itertools import takewhile
from pathlib import PurePosixPath

_SEPARATOR = re.compile(r"&&|\|\||[;|\n]|[({]\s|\s[)}]")
_PREPARATION = re.compile(r"cd|test|\[\[?|\.|source|export|sleep|umask|ulimit|set|command|mkdir|if|fi|true|exit")
_WRAPPER = re.compile(
    r"nice|ionice|nohup|env|exec|time|timeout|chronic|cronic|flock|sudo|run-one|run-parts|then|do|bundle"
    r"|(?:ba|da|k|z)?sh|(?:python|php|perl|ruby|node)[\d.]*|java"
)
_NO_PROGRAM = re.compile(r"[-<>&#].*|\d+\w?|\d?>.*|\w+=.*|")
_PLAIN_ARGUMENT = re.compile(r"[^\W\d][\w:-]{0,30}")
_EXTENSION = re.compile(r"\.(?:sh|bash|ksh|py|pl|rb|php|js|jar|exe)$")


def name_of_command(command: str) -> str:
    """Returns, for example, `manage-clearsessions` for `cd /srv && nice python manage.py clearsessions`."""
    for part in _SEPARATOR.split(command):
        words = [word.strip("'\"()") for word in part.split()]
        if words and not _PREPARATION.fullmatch(words[0]) and (name := _name_of_simple_command(words)):
            return name
    return "job"


def _name_of_simple_command(words: list[str]) -> str:
    has_operand = False
    for index, word in enumerate(words):
        program = PurePosixPath(word).name
        if _WRAPPER.fullmatch(program):
            has_operand = program == "flock" or (program == "sudo" and words[index + 1 : index + 2] == ["-u"])
        elif _NO_PROGRAM.fullmatch(word):
            continue
        elif has_operand:
            has_operand = False
        else:
            arguments = list(takewhile(_PLAIN_ARGUMENT.fullmatch, words[index + 1 : index + 3]))
            return re.sub(r"[^\w.]+", "-", "-".join([_EXTENSION.sub("", program), *arguments])).strip("-.")
    return ""
