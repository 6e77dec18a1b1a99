"""The checks that every request passes first, whoever answers it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from wloadctl.contract.request import Query, Request, Result
from wloadctl.contract.roles import Role
from wloadctl.contract.validation import validate
from wloadctl.errors import Forbidden
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handler_of
from wloadctl.operations.limits import limited, limiting_refusals


class Caller(NamedTuple):
    name: str  # for the audit trail
    role: Role
    plans: Sequence[str] | None = None  # patterns of the only plans that it reaches

    @classmethod
    def local(cls, name: str) -> "Caller":
        """Makes the caller for the daemon itself, or for somebody who can reach its socket. They may do anything."""
        return cls(name, Role.ADMIN)

    def require(self, role: Role) -> None:
        if not self.role.covers(role):
            raise Forbidden(f"this takes the role {role}, and {self.name} has the role {self.role}")


def admit(context: AppContext, caller: Caller, request: Request[Any]) -> AppContext:
    """Refuses a request that is not valid, or not this caller's to make. Returns the context as the caller sees it."""
    validate(request)
    caller.require(request.role_needed())
    if caller.plans is None:
        return context
    name = getattr(request, "plan", None) or getattr(request, "target", None)
    if not request.operation.by_plan or (name and name.startswith("/")):
        raise Forbidden(f"this takes a token for all plans, and {caller.name} is for {', '.join(caller.plans)}")
    view = context.limited_to(caller.plans)
    if name and not view.sees(name):
        view.entry(name)  # refuses it as it would a plan that does not exist
    return view


def answer_query(context: AppContext, caller: Caller, request: Query[Result]) -> Result:
    """Answers a query on this thread, with no daemon."""
    view = admit(context, caller, request)
    with limiting_refusals(view):
        return cast(Result, limited(view, handler_of(type(request))(view, request)))
