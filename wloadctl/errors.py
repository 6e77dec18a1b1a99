"""Errors that are a user's to mend. They are printed as they are, never with a traceback."""

from collections.abc import Iterable


class Refusal(Exception):
    """A bad plan, configuration or argument, or a request that makes no sense now. Nothing was changed."""

    exit_code = 2


class NotFound(Refusal):
    """No such plan, run, node, attempt or variable."""


class Unavailable(Refusal):
    """The daemon is needed and not running, is already running, or cannot store anything at present."""

    exit_code = 3


class NoDaemon(Unavailable):
    def __init__(self, message: str = "") -> None:
        super().__init__(
            message or "the daemon is not running, and nothing was changed; `wloadctl daemon start` starts it"
        )


def require_utf8(value: object) -> None:
    """Anywhere in an operation's arguments: no database or command line could take it."""
    if isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            require_utf8(each)
    elif isinstance(value, str) and ("\0" in value or value != value.encode(errors="replace").decode()):
        raise Refusal(f"{value[:60]!a} holds a NUL or bytes that are not UTF-8; write it as plain text")


def suggest(word: str, known: Iterable[str]) -> str:
    """'; did you mean X?' for the known word nearest to a mistyped one, or nothing if none is near."""
    from difflib import get_close_matches  # every command imports this module, and few get here

    nearest = get_close_matches(word[:100], list(known), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


refuse_odd_text = require_utf8  # its name in release 1.0.0
