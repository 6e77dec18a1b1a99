"""Loading plans, and what a load changes."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, TypedDict

from wloadctl.contract.fields import NOTHING, About, Reason, Texts
from wloadctl.contract.language import Files
from wloadctl.contract.plans import PlanJson
from wloadctl.contract.request import Command
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route

Preview = Annotated[bool, About("Say what would change, and change nothing.")]


class ChangedValueJson(TypedDict):
    attribute: str
    old: str | None
    new: str | None
    set_on: Annotated[str, About("The group from which the nodes inherit the new value, or inherited the old.")] | None
    nodes: list[str]


class ChangedFileJson(TypedDict):
    path: Annotated[str, About("Within the code.")]
    change: Literal["added", "removed", "changed"]


class DifferenceJson(TypedDict):
    """How one text of a plan differs from another, and what that means."""

    lines: Annotated[list[str], About("A unified diff of its files, and of its code.")]
    code: Annotated[list[ChangedFileJson], About("Each file of its code that differs.")]
    added: list[str]
    removed: list[str]
    changed: list[ChangedValueJson]
    affected: Annotated[list[str], About("The other plans that wait for this one, or call it.")]


class LoadedJson(PlanJson):
    new_version: bool
    unloaded: Annotated[bool, About("Its file is gone, so `prune` has taken it out.")]
    was_due_at: Annotated[str, About("Its next due time before this load.", format="date-time")] | None
    difference: Annotated[DifferenceJson, About("Given by a dry run.")] | None
    notes: list[str]


class Load(Command[list[LoadedJson]], name="load", role=Role.ADMIN, by_plan=True):
    """Store a version of each file's plan, or of each plan in a folder. All are loaded, or none."""

    files: Files
    name: str | None = None
    schedule: Sequence[str] | None = None
    encoding: str | None = None
    texts: Texts = NOTHING
    prune: Annotated[bool, About("Unload the plans that came from these folders and are gone.")] = False
    renames: Annotated[
        Mapping[str, str], About("By its old name, the name in this load that takes over a plan's state and history.")
    ] = NOTHING
    force: Annotated[bool, About("Prune a plan that has state, although this load adds another.")] = False
    disabled: Annotated[bool, About("Disable the plans that are new.")] = False
    strict: Annotated[bool, About("Load nothing if a plan would wait for a plan or a node that is not there.")] = False
    reason: Reason = ""
    dry_run: Preview = False

    needs = "nothing"
    routes = (
        Route(
            "POST",
            "/plans",
            "load",
            (
                *("files", "encoding", "name", "schedule", "texts", "prune", "renames", "force"),
                *("disabled", "strict", "reason", "dry_run"),
            ),
            "Load",
        ),
    )
