"""Things that a person can do about a run, as `why`, alerts and pages offer them."""

import shlex
from collections.abc import Sequence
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
        options = []
        for option, value in (("--date", self.date), ("--queue", self.queue), ("--reason", self.reason)):
            if value:
                options += [option, value]
        flags = {
            "--force": self.force,
            "--follow": self.follow,
            "--latest-plan": self.latest_plan,
            "--downstream": self.downstream,
        }
        options += [flag for flag, is_on in flags.items() if is_on]
        arguments = (each for each in (self.run, self.node, self.name) if each is not None)
        return command_words(self.verb, *arguments, options=options)

    @property
    def command(self) -> str:
        return shlex.join(["wloadctl", *self.words()])


def command_words(command: str, *arguments: object, options: Sequence[str] = ()) -> list[str]:
    """The words after `wloadctl`. If an argument would be taken for an option, they all come last, after `--`."""
    texts = list(map(str, arguments))
    if any(text.startswith("-") for text in texts):
        return [*command.split(), *options, "--", *texts]
    return [*command.split(), *texts, *options]


def command_line(command: str, *arguments: object, options: Sequence[str] = ()) -> str:
    """A `wloadctl` command as one would type it in a shell."""
    return shlex.join(["wloadctl", *command_words(command, *arguments, options=options)])
