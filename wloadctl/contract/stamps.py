"""Telling whether things are still as they were when somebody decided to act, and whether they have acted."""

from typing import Annotated

from wloadctl.contract.fields import About, Key
from wloadctl.contract.repairs import Targets
from wloadctl.contract.request import Query
from wloadctl.contract.roles import Role


class ReadStamps(Query[dict[str, str]], name="stamp", role=Role.VIEWER, by_plan=True):
    """Get, for each target and for that plan, a text that changes when something bears on a decision about it.

    That is whatever a person does, and a change in the state of the target itself. Other jobs may go on.
    """

    targets: Targets | None = None
    plan: str | None = None

    is_internal = True


class FindUse(Query[str | None], name="use_of_key", role=Role.VIEWER, by_plan=True):
    """Get the time at which the caller's request with this key was carried out, if one was."""

    key: Key
    plan: Annotated[str, About("Of a trigger, whose run keeps the key.")] | None = None

    is_internal = True
