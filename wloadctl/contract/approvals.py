"""The approvals that wait, for the monitor."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, Offset
from wloadctl.contract.nodes import ToApproveJson
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.runs import RunJson, TreeNodeJson
from wloadctl.contract.waits import ActionJson


class AskedJson(TreeNodeJson):
    run: RunJson
    to_approve: ToApproveJson
    refusal: Annotated[str, About("Why the caller may not decide.")] | None
    actions: list[ActionJson]


class ApprovalsJson(TypedDict):
    own: Annotated[int, About("How many the caller may decide.")]
    total: int
    nodes: list[AskedJson]


class ListApprovals(Query[ApprovalsJson], name="approvals", role=Role.VIEWER, by_plan=True):
    """Get a page of the nodes that wait for an approval: the caller's own first, and of those the oldest."""

    offset: Offset = 0
    limit: Annotated[int, About("How many at most.", least=1, most=100)] = 20

    is_internal = True
