"""How this package complains."""

from wloadctl.errors import Refusal


class ScheduleError(Refusal):
    """A schedule, time zone or calendar cannot be used. The message is "what is wrong; how to fix it"."""
