"""Telling whether things are still as they were when somebody decided to act."""

from typing import Annotated

from wloadctl.contract.fields import About
from wloadctl.contract.repairs import Targets
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role


class ReadStamp(Query[str], name="stamp", role=Role.VIEWER, by_plan=True):
    """Get a text that changes when something happens that bears on a decision about those targets, or that plan.

    That is whatever a person does, and a change in the state of a target itself. It is not the progress of other jobs.
    """

    targets: Targets | None = None
    with_failures: Annotated[bool, About("It also changes when one more job of a target's run has failed.")] = False
    plan: str | None = None

    is_internal = True
