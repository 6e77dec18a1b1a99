"""Things that a person can do about a run, as `why`, alerts and pages offer them."""

import shlex
from enum import StrEnum
from typing import NamedTuple


class Verb(StrEnum):
    """Each is the name of a command."""

    RESUME = "resume"
    PAUSE = "pause"
    CANCEL = "cancel"
    ACK = "ack"
    RELEASE = "release"
    RERUN = "rerun"
    HOLD = "hold"
    SKIP = "skip"
    PASS = "pass"
    KILL = "kill"
    # Those above are repairs. Whether one is allowed depends on where its run or node stands.
    TRIGGER = "trigger"
    SEND_EVENT = "event send"
    END_MAINTENANCE = "maintenance off"
    SET_VARIABLE = "var set"
    LOGS = "logs"
    WHY = "why"
    QUEUES = "queues"
    AGENTS = "agents"
    DOCTOR = "doctor"
    START_DAEMON = "daemon start"


REPAIRS = list(Verb)[: list(Verb).index(Verb.TRIGGER)]


class Action(NamedTuple):
    """A verb with its arguments."""

    verb: Verb
    run: int | None = None
    node: str | None = None
    name: str | None = None  # of a plan, an event or a variable
    date: str | None = None
    reason: str | None = None  # one that the person might give
    force: bool = False
    follow: bool = False
    latest_plan: bool = False
    downstream: bool = False
    queue: str | None = None

    def words(self) -> list[str]:
        """The arguments of `wloadctl` that do it."""
        if self.verb is Verb.SET_VARIABLE:
            return ["var", "set", "--run", str(self.run), str(self.name), "VALUE"]
        words = [*self.verb.split(), *(str(each) for each in (self.run, self.node, self.name) if each is not None)]
        for option, value in (("--date", self.date), ("--queue", self.queue), ("--reason", self.reason)):
            if value:
                words += [option, value]
        flags = {
            "--force": self.force,
            "--follow": self.follow,
            "--latest-plan": self.latest_plan,
            "--downstream": self.downstream,
        }
        return words + [flag for flag, is_on in flags.items() if is_on]

    @property
    def command(self) -> str:
        return command_line(*self.words())


def command_line(*words: object) -> str:
    """A `wloadctl` command as one would type it in a shell."""
    return shlex.join(["wloadctl", *map(str, words)])
