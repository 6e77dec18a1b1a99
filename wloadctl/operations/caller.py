"""Who makes a request, and what they may do."""

from collections.abc import Sequence
from typing import NamedTuple

from wloadctl.contract.actors import Actor
from wloadctl.contract.roles import Grant, Role, highest_role, matches, plans_for
from wloadctl.errors import Forbidden


class Caller(NamedTuple):
    actor: Actor
    grants: Sequence[Grant]
    digest: str | None = None  # of the token with which they came

    @classmethod
    def local(cls, name: str) -> "Caller":
        """Makes the caller for the daemon itself, or for somebody who can reach its socket. They may do anything."""
        return cls(Actor(name), [Grant(Role.ADMIN)])

    @property
    def name(self) -> str:
        return self.actor.name

    @property
    def role(self) -> Role:
        """The highest that they have, on any plan."""
        return highest_role(self.grants)

    def own_key(self, key: str) -> str:
        """A once-only key as it is stored, so that those of two callers never meet."""
        return f"{self.name}: {key}"

    def may(self, role: Role, plan: str | None = None) -> bool:
        """Whether they have that role on the plan, or with none on all plans."""
        patterns = plans_for(self.grants, role)
        return patterns is None or (plan is not None and matches(plan, patterns))

    def require(self, role: Role) -> None:
        if not self.role.covers(role):
            raise Forbidden(f"this takes the role {role}, and {self.name} has the role {self.role}")
