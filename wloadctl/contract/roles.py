"""Who may do what."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import NamedTuple


class Role(StrEnum):
    """Each role may do all that those before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def covers(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class Grant(NamedTuple):
    """A role, for all plans or for some. A token has one, and a person has one for each of their listed groups."""

    role: Role
    plans: Sequence[str] | None = None  # patterns of the only plans that it reaches

    def __str__(self) -> str:
        return self.role + (f" of {', '.join(self.plans)}" if self.plans else "")


def matches(plan: str, patterns: Iterable[str]) -> bool:
    """Whether a plan is among those that a `plans` setting names."""
    return any(fnmatchcase(plan, pattern) for pattern in patterns)


def highest_role(grants: Iterable[Grant]) -> Role:
    return max((each.role for each in grants), key=list(Role).index)


def plans_for(grants: Iterable[Grant], role: Role) -> list[str] | None:
    """The patterns of the plans on which the grants give that role. None is all."""
    giving = [each.plans for each in grants if each.role.covers(role)]
    return None if None in giving else list(dict.fromkeys(pattern for plans in giving for pattern in plans or ()))
