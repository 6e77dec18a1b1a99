"""The checks that every request passes first, whoever answers it."""

from typing import Any, NamedTuple, cast

from wloadctl.contract.request import Query, Request, Result
from wloadctl.contract.roles import Role
from wloadctl.contract.validation import validate
from wloadctl.errors import Forbidden
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handler_of


class Caller(NamedTuple):
    name: str  # for the audit trail
    role: Role

    @classmethod
    def local(cls, name: str) -> "Caller":
        """Makes the caller for the daemon itself, or for somebody who can reach its socket. They may do anything."""
        return cls(name, Role.ADMIN)

    def require(self, role: Role) -> None:
        if not self.role.covers(role):
            raise Forbidden(f"this takes the role {role}, and {self.name} has the role {self.role}")


def admit(caller: Caller, request: Request[Any]) -> None:
    """Refuses a request that is not valid, or not this caller's to make."""
    validate(request)
    caller.require(request.role_needed())


def answer_query(context: AppContext, caller: Caller, request: Query[Result]) -> Result:
    """Answers a query on this thread, with no daemon."""
    admit(caller, request)
    return cast(Result, handler_of(type(request))(context, request))
