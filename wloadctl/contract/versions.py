"""The versions of a loaded plan."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import LARGEST, About, Before, Limit, Ordinal, Reason, Time
from wloadctl.contract.loading import DifferenceJson, LoadedJson, Preview
from wloadctl.contract.request import Command, Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import PagedBackwards, Route

_BY_NAME = {"name": "plan"}
_Earlier = Annotated[int, About("A version. By default, the one before.", least=1, most=LARGEST)]


class PlanVersionJson(TypedDict):
    version: int
    digest: str
    loaded_at: Time
    reason: str
    code: Annotated[str, About("The digest of its code.")] | None
    code_pruned: Annotated[bool, About("Its code is no longer stored, so it cannot be rolled back to.")]


class ComparisonJson(DifferenceJson):
    plan: str
    old: int
    new: int


class ListVersions(Query[list[PlanVersionJson]], name="versions", role=Role.VIEWER, by_plan=True):
    """List the versions of a plan, newest first."""

    plan: str
    limit: Limit = 100
    before: Before | None = None

    routes = (
        Route(
            "GET",
            "/plans/{name}/versions",
            "list_versions",
            ("before",),
            aliases=_BY_NAME,
            paging=PagedBackwards("version"),
        ),
    )


class Diff(Query[ComparisonJson], name="diff", role=Role.VIEWER, by_plan=True):
    """Compare two versions of a plan. By default, the present one with the one before."""

    plan: str
    old: _Earlier | None = None
    new: Ordinal | None = None

    routes = (Route("GET", "/plans/{name}/diff", "diff", ("old", "new"), aliases=_BY_NAME),)


class CodeEntryJson(TypedDict):
    name: str
    kind: Annotated[str, About("file, program, link or folder.")]
    size: int


class CodeJson(TypedDict):
    entries: Annotated[list[CodeEntryJson], About("Of a folder.")] | None
    text: Annotated[str, About("Of a file, unless it is large or no UTF-8 text.")] | None


class ReadCode(Query[CodeJson], name="read_code", role=Role.VIEWER, by_plan=True):
    """Get a folder or a file of a version's code."""

    plan: str
    version: Ordinal
    path: Annotated[str, About("Within the code. By default its top.", most=5000)] = ""

    is_internal = True


class Rollback(Command[LoadedJson], name="rollback", role=Role.ADMIN, by_plan=True):
    """Load the text and the code of an earlier version again, as a new version."""

    plan: str
    to: _Earlier | None = None
    reason: Reason = ""
    dry_run: Preview = False

    routes = (
        Route("POST", "/plans/{name}/rollback", "rollback", ("to", "reason", "dry_run"), "Rollback", aliases=_BY_NAME),
    )
