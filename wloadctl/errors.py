"""Errors that are a user's to mend. They are printed as they are, never with a traceback.

Each kind has a `code`, which programs may rely on. The words of a message may change.
"""

from collections.abc import Iterable


class Refusal(Exception):
    """A bad plan, configuration or argument, or a request that makes no sense now.

    Nothing was changed, unless a subclass says otherwise.
    """

    code = "refused"
    exit_code = 2


class InvalidRequest(Refusal):
    """An argument has the wrong type or is past its limit, whatever the state of things."""

    code = "invalid_request"

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class NotFound(Refusal):
    """There is no such plan, run, node, attempt, variable or token."""

    code = "not_found"


class Forbidden(Refusal):
    """The caller's role is too low."""

    code = "forbidden"


class UnknownToken(Refusal):
    """The daemon does not take the token that a command has sent."""


class KeyReused(Refusal):
    """A once-only key has been used, and the answer of that time cannot be given again."""

    code = "key_reused"


class Unavailable(Refusal):
    """The daemon is needed and not running, is already running, or cannot store anything at present."""

    code = "unavailable"
    exit_code = 3


class NoDaemon(Unavailable):
    """The request needs a daemon, and none is running."""

    code = "no_daemon"

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message or "the daemon is not running, and nothing was changed; `wloadctl daemon start` starts it"
        )


class OutdatedDaemon(Unavailable):
    """The daemon and the command are of different releases."""

    code = "outdated_daemon"

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "the daemon is of another release than this command, so nothing was changed; upgrade the older one. "
            "An upgraded daemon needs a restart on its host: `wloadctl daemon stop`, and then `wloadctl daemon start`"
        )


class Disconnected(Unavailable):
    """The daemon went away before it answered, so the request may or may not have been carried out."""

    code = "disconnected"


class TimedOut(Refusal):
    """A `Client` has waited for as long as it was told to. What it waited for goes on."""

    code = "timed_out"


def refusal_of(code: str, message: str) -> Refusal:
    """Makes the refusal that another process has reported. Any other code gives a plain `Refusal`."""
    kinds = (InvalidRequest, NotFound, Forbidden, KeyReused, Unavailable, NoDaemon, OutdatedDaemon, Disconnected)
    return next((kind for kind in kinds if kind.code == code), Refusal)(message)


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns '; did you mean X?' for the known word nearest to a mistyped one, or nothing if none is near."""
    from difflib import get_close_matches  # every command imports this module, and few get here

    nearest = get_close_matches(word[:100], list(known), n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""
