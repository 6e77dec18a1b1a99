"""A tree of nodes as boxes and arrows, folded down to a size that a person can take in, for the monitor."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from wloadctl.contract.fields import About
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.states import State


class BoxJson(TypedDict):
    """A node, or a gap that stands for some children of the group `name`."""

    name: str
    type: str
    parent: Annotated[int, About("The index of the box that it is in.")] | None
    child_count: int
    is_open: bool
    left_out: Annotated[int, About("How many children it stands for, if it is a gap.")]
    counts: Annotated[dict[State, int], About("Of the jobs in it, by state.")]
    is_upstream: Annotated[bool, About("The chosen node needs it, or something in it, however indirectly.")]
    is_downstream: bool


class NeighboursJson(TypedDict):
    """What a node waits for directly, and what waits for it, by its own place or by that of a group around it."""

    name: str
    needs: list[str]
    needed_by: list[str]


class PictureJson(TypedDict):
    boxes: Annotated[list[BoxJson], About("In plan order, so that each comes after the one that it is in.")]
    arrows: Annotated[list[list[int]], About("Each has the index of a box, and that of one which needs it.")]
    chosen: NeighboursJson | None


class ReadPicture(Query[PictureJson], name="picture", role=Role.VIEWER, by_plan=True):
    """Get a loaded plan's picture, with the groups in `opened` and `folded` as the reader has set them."""

    plan: str
    opened: Sequence[str] = ()
    folded: Sequence[str] = ()
    chosen: str | None = None

    is_internal = True
