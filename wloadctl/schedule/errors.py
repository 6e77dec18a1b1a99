"""How this package complains."""

from wloadctl.errors import Refusal

_SHOWN_LENGTH = 60


class ScheduleError(Refusal):
    """A schedule, time zone or calendar cannot be used. The message is "what is wrong; how to fix it"."""


def quoted(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "…")
