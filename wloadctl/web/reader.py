"""Who reads a page: what they are offered, and which plans they can be led to."""

from collections.abc import Collection

from wloadctl.contract.roles import Role
from wloadctl.operations.caller import Caller


class Reader:
    """For one making of a page."""

    def __init__(self, caller: Caller | None, plans: Collection[str]) -> None:
        self._caller, self.plans = caller, frozenset(plans)
        self.name_if_personal: str | None = None  # the page goes by who they are, and not only by their rights

    def may(self, role: Role, plan: str | None = None) -> bool:
        """Whether they have that role on the plan, or with none on all plans."""
        return self._caller is not None and self._caller.may(role, plan)

    def make_personal(self) -> None:
        self.name_if_personal = self._caller and self._caller.name
