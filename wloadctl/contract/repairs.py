"""Mending a run."""

from collections.abc import Sequence
from typing import Annotated, TypedDict, final

from wloadctl.contract.actions import Verb
from wloadctl.contract.fields import About, DryRun, Reason, RunName
from wloadctl.contract.request import Command
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route
from wloadctl.contract.runs import ProgressJson, RunJson
from wloadctl.contract.starting import Environment, PreviewJson


@final
class RepairedJson(RunJson):
    node: ProgressJson | None
    changed_files: list[str]
    notes: list[str]


class TargetResultJson(TypedDict):
    run: int
    node: str | None
    refusal: str | None


class RepairedManyJson(TypedDict):
    results: list[TargetResultJson]
    preview: PreviewJson | None  # in a dry run, unless all are refused


def _route(action: Verb, body: str, words: str, *options: str, requires: tuple[str, ...] = ()) -> Route:
    takes = tuple(dict.fromkeys(("reason", "dry_run", *requires, *options)))
    return Route(
        "POST", f"/runs/{{run}}/{action}", action.value, takes, body, requires, fixed={"action": action}, help=words
    )


_NODE = ("node",)


class Repair(Command[RepairedJson | PreviewJson], name="repair", role=Role.OPERATOR, by_plan=True):
    """Do something to a run, or to one of its nodes."""

    action: Verb
    run: RunName
    node: str | None = None
    reason: Reason = ""
    force: bool = False
    downstream: bool = False
    across_plans: Annotated[bool, About("And all that was built on it in other plans.")] = False
    latest_plan: bool = False
    stop_cleanup: Annotated[bool, About("Stop `finally` groups too. By default a second cancel does.")] | None = None
    dry_run: DryRun = False
    environment: Environment | None = None

    routes = (
        _route(
            Verb.RESUME,
            "Resume",
            "Continue a failed, cancelled or paused run, or restart a live run's failed jobs. What passed is kept.",
            "latest_plan",
            "force",
        ),
        _route(Verb.PAUSE, "Rehearsable", "Start nothing more until the run is resumed."),
        _route(Verb.CANCEL, "Cancel", "Stop the run's jobs and end it.", "force", "stop_cleanup"),
        _route(
            Verb.ACK,
            "Acknowledgement",
            "Say that a failed run, or one with a caveat, needs nobody.",
            requires=("reason",),
        ),
        _route(
            Verb.RERUN,
            "Rerun",
            "Run a node again, and if asked all that depends on it.",
            "downstream",
            "across_plans",
            "latest_plan",
            "force",
            requires=_NODE,
        ),
        _route(Verb.HOLD, "OfNode", "Keep a node from starting.", requires=_NODE),
        _route(Verb.RELEASE, "Release", "Let a held node start, or with no node a queued run.", "force", "node"),
        _route(Verb.SKIP, "OfNode", "Leave out a node that has not started.", requires=_NODE),
        _route(Verb.PASS, "OfNode", "Count a node as passed.", requires=_NODE),
        _route(Verb.KILL, "Kill", "Stop a node and fail it, with no retry.", "force", requires=_NODE),
    )

    def role_needed(self) -> Role:
        return Role.ADMIN if self.environment is not None else self.operation.role


_FLAGS = ("force", "downstream", "across_plans", "latest_plan", "stop_cleanup")
Targets = Annotated[Sequence[str], About("Each is a run's number, or RUN/NODE.", least=1, most=1000)]


class RepairMany(Command[RepairedManyJson], name="repair_many", role=Role.OPERATOR, by_plan=True):
    """Do one repair to several runs or nodes, in one transaction. One that is refused does not hold up the others."""

    action: Verb
    targets: Targets
    reason: Reason
    force: bool = False
    downstream: bool = False
    across_plans: bool = False
    latest_plan: bool = False
    stop_cleanup: bool = False
    dry_run: DryRun = False

    routes = (Route("POST", "/repairs", "repair_many", ("action", "targets", "reason", *_FLAGS, "dry_run"), "Repairs"),)


def describe_target(result: TargetResultJson) -> str:
    return f"{result['node']} in run {result['run']}" if result["node"] else f"run {result['run']}"


def split_target(target: str) -> tuple[str, str | None]:
    run, _, node = target.partition("/")
    return run, node or None
