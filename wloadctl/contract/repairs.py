"""Mending a run."""

from collections.abc import Sequence
from typing import Annotated, TypedDict, final

from wloadctl.contract.actions import DECISIONS, ONLY_THIS_REQUEST, OPTIONS, REPAIRS, RepairKind, Verb
from wloadctl.contract.fields import LARGEST, About, DryRun, Reason, RunName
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


def _route(verb: Verb, kind: RepairKind) -> Route:
    takes, requires = ["reason", "dry_run"], ["reason"] if kind.needs_reason else []
    if "node" in kind.on:
        takes.append("node")
    if kind.on == ("node",):
        requires.append("node")
    if kind.body != "OfNode":  # which several routes share, so `pass` takes `force` only at /repairs
        takes += kind.options
    if verb in DECISIONS:
        takes.append("request")
    if verb is Verb.RESUME:
        takes.append("failed_by")
    path, fixed = f"/runs/{{run}}/{verb}", {"action": verb}
    route = Route("POST", path, verb.value, tuple(takes), kind.body, tuple(requires), fixed=fixed)
    return route._replace(help=kind.help, field_help=kind.options)


FailedBy = Annotated[
    str, About("For the resume of a live run: leave the jobs that have failed since this time.", means="date")
]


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
    request: Annotated[int, About(ONLY_THIS_REQUEST, least=1, most=LARGEST)] | None = None
    failed_by: FailedBy | None = None
    dry_run: DryRun = False
    environment: Environment | None = None

    routes = tuple(_route(verb, kind) for verb, kind in REPAIRS.items())

    def role_needed(self) -> Role:
        return Role.ADMIN if self.environment is not None else self.operation.role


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
    failed_by: FailedBy | None = None
    dry_run: DryRun = False

    routes = (
        Route(
            "POST",
            "/repairs",
            "repair_many",
            ("action", "targets", "reason", *OPTIONS, "failed_by", "dry_run"),
            "Repairs",
        ),
    )


def describe_target(result: TargetResultJson) -> str:
    return f"{result['node']} in run {result['run']}" if result["node"] else f"run {result['run']}"


def split_target(target: str) -> tuple[str, str | None]:
    run, _, node = target.partition("/")
    return run, node or None
