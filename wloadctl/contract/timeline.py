"""A run as a tree that is folded down to a size that a person can take in, for the monitor."""

from collections.abc import Sequence

from wloadctl.contract.fields import RunName, Time
from wloadctl.contract.nodes import AttemptDetailJson
from wloadctl.contract.picture import PictureJson
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role
from wloadctl.contract.runs import FailureJson, RunJson, TreeNodeJson
from wloadctl.contract.states import State
from wloadctl.contract.waits import ActionJson, CauseJson


class BranchJson(TreeNodeJson):
    kind: str
    critical: bool
    deadline: Time | None
    waiting_since: Time | None
    attempts: list[AttemptDetailJson]
    counts: dict[State, int]
    child_count: int
    children: list["BranchJson"]


class TimelineJson(RunJson):
    now: Time
    root: BranchJson
    variables: dict[str, str]
    failures: list[FailureJson]
    failure_count: int
    actions: list[ActionJson]
    causes: list[CauseJson]
    is_being_cancelled: bool
    picture: PictureJson


class ReadTimeline(Query[TimelineJson], name="timeline", role=Role.VIEWER, by_plan=True):
    """Get a run's tree, with the groups in `opened` and `folded` as the reader has set them."""

    run: RunName
    opened: Sequence[str] = ()
    folded: Sequence[str] = ()
    chosen: str | None = None

    shows_expected_ends = True
    is_internal = True
