"""Who does something."""

from collections.abc import Sequence
from typing import NamedTuple


class Actor(NamedTuple):
    name: str  # of a person, a token or a user of the daemon's host, as the audit trail has it
    groups: Sequence[str] = ()  # of a person, as the provider gave them
    makers: Sequence[str] = ()  # of a token: who made it, who made that one, and so on

    def is_among(self, approvers: Sequence[str]) -> bool:
        """Whether it is listed, by a group or by name. An address from the provider is always in lower case."""
        groups = (each[1:] for each in approvers if each.startswith("@"))
        names = (form for each in approvers if not each.startswith("@") for form in (each, each.lower()))
        return self.name in names or any(group in self.groups for group in groups)

    def is_one_with(self, other: "Actor") -> bool:
        """Whether the two are the same, or one is a token that goes back to the other."""
        return self.name in (other.name, *other.makers) or other.name in self.makers
