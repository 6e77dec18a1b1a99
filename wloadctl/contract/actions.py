"""Things that a person can do about a run, as `why`, alerts and pages offer them.

`REPAIRS` describes each repair once. Its route, its command, its page and the checks of its request follow from that.
"""

import shlex
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

from wloadctl.contract.fields import NOTHING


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
    APPROVE = "approve"
    REJECT = "reject"
    # Those above are repairs.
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


Scope = Literal["run", "node"]


class RepairKind(NamedTuple):
    """What a repair applies to and takes, and how it is worded. The engine has when it is allowed, and what it does."""

    on: tuple[Scope, ...]
    done: str  # follows "it was"
    help: str
    examples: tuple[str, ...]  # of its command's arguments
    body: str  # the name of its schema in the API's description, which never changes
    options: Mapping[str, str] = NOTHING  # the help for each of OPTIONS that it takes
    label: str = ""  # of its button, if that is not the verb
    needs_reason: str = ""  # what the reason is to say, if there must be one
    needs_worker: bool = True  # it starts or stops jobs, so some process must work on the run


OPTIONS = ("force", "downstream", "latest_plan", "across_plans", "stop_cleanup")  # fields of a repair's request

_GIVE_UP = "Give up jobs that are stopping or unreachable. They may still be running."
_DESPITE_CHANGES = {
    "latest_plan": "Go on with the plan as it is loaded now, or with its file, matching nodes by name.",
    "force": "Even if the run has been replaced or has an outdated variable, or a job that passed has left the plan.",
}

# In the order in which they are listed and offered.
REPAIRS: Mapping[Verb, RepairKind] = {
    Verb.RESUME: RepairKind(
        on=("run",),
        done="resumed",
        help="Continue a failed, cancelled or paused run, keeping what passed. In a live run, restart the failed jobs.",
        examples=("nightly", "7 --latest-plan --dry-run"),
        body="Resume",
        options=_DESPITE_CHANGES,
    ),
    Verb.PAUSE: RepairKind(
        on=("run",),
        done="paused",
        help="Start nothing more in a run until it is resumed. Running jobs go on.",
        examples=("7",),
        body="Rehearsable",
        needs_worker=False,
    ),
    Verb.CANCEL: RepairKind(
        on=("run",),
        done="cancelled",
        help="Stop a run's jobs and end it. Its finally groups still run, unless the clean-up is stopped too.",
        examples=("7 --reason 'wrong date'",),
        body="Cancel",
        options={
            "stop_cleanup": "Stop the clean-up too: kill its finally groups, or never start them.",
            "force": _GIVE_UP,
        },
    ),
    Verb.RERUN: RepairKind(
        on=("node",),
        done="set to run again",
        help="Run a node again.",
        examples=("7 aggregate --downstream",),
        body="Rerun",
        options={
            "downstream": "Also run all that depends on it.",
            "across_plans": "Also run what was built on it in other plans, each once and in order.",
            **_DESPITE_CHANGES,
        },
    ),
    Verb.PASS: RepairKind(
        on=("node",),
        done="counted as passed",
        help="Count a node as passed, and let what follows go on.",
        examples=("7 rates --reason 'loaded by hand'",),
        body="OfNode",
        options={"force": "Even if the run has been replaced, which makes it current again."},
    ),
    Verb.SKIP: RepairKind(
        on=("node",),
        done="skipped",
        help="Leave out a node that has not started, and let what follows go on.",
        examples=("7 report --reason 'not needed today'",),
        body="OfNode",
        needs_worker=False,
    ),
    Verb.HOLD: RepairKind(
        on=("node",),
        done="put on hold",
        help="Keep a node, or all in a group, from starting until it is released.",
        examples=("7 publish",),
        body="OfNode",
        needs_worker=False,
    ),
    Verb.RELEASE: RepairKind(
        on=("run", "node"),
        done="released",
        help="Let a held node start. With no node, let a queued run start despite afterprevious.",
        examples=("7 publish",),
        body="Release",
        options={"force": "For a queued run: despite maxruns too."},
    ),
    Verb.KILL: RepairKind(
        on=("node",),
        done="killed",
        help="Stop a node and fail it, with no retry.",
        examples=("7 orders --reason 'it hangs'",),
        body="Kill",
        options={"force": _GIVE_UP},
    ),
    Verb.APPROVE: RepairKind(
        on=("node",),
        done="approved",
        help="Let a node start that waits for approval. Only one of its approvers may, who did not ask for the work.",
        examples=("7 pay --reason 'the totals agree'",),
        body="Ruling",
        needs_reason="what you have checked",
    ),
    Verb.REJECT: RepairKind(
        on=("node",),
        done="rejected",
        help="Fail a node that waits for approval. Only somebody who could approve it may.",
        examples=("7 pay --reason 'the totals differ'",),
        body="Ruling",
        needs_reason="what is wrong",
    ),
    Verb.ACK: RepairKind(
        on=("run",),
        done="acknowledged",
        help="Say that a failed or stale run needs nobody. It keeps its state, and leaves the morning report.",
        examples=("7 --reason 'the source sent nothing that day'",),
        body="Acknowledgement",
        label="Acknowledge",
        needs_reason="why it needs nobody",
        needs_worker=False,
    ),
}
DECISIONS = (Verb.APPROVE, Verb.REJECT)
ONLY_THIS_REQUEST = "Only if the node is still at this request for approval, as `why` and the alert number it."


def repairs_on(scope: Scope) -> list[Verb]:
    return [verb for verb, kind in REPAIRS.items() if scope in kind.on]


def repairs_taking(option: str) -> list[Verb]:
    return [verb for verb, kind in REPAIRS.items() if option in kind.options]


def flag_of(option: str) -> str:
    """Spells a field of a request as the command line does."""
    return f"--{option.replace('_', '-')}"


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
    request: int | None = None  # for approval

    def words(self) -> list[str]:
        """The arguments of `wloadctl` that do it."""
        if self.verb is Verb.SET_VARIABLE:
            return ["var", "set", "--run", str(self.run), str(self.name), "VALUE"]
        options = []
        values = {"--date": self.date, "--queue": self.queue, "--request": self.request, "--reason": self.reason}
        for option, value in values.items():
            if value:
                options += [option, str(value)]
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
