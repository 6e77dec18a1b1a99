"""The checks that every request passes first, whoever answers it."""

from typing import Any, cast

from wloadctl.contract.request import Command, Query, Request, Result
from wloadctl.contract.roles import Role, plans_for
from wloadctl.contract.validation import validate
from wloadctl.errors import Forbidden
from wloadctl.operations.caller import Caller
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handler_of
from wloadctl.operations.limits import limited, limiting_refusals
from wloadctl.operations.runs import find_run


def admit(context: AppContext, caller: Caller, request: Request[Any]) -> AppContext:
    """Refuses a request that is not valid, or not this caller's to make. Returns the context as the caller sees it."""
    validate(request)
    view = _within_rights(context, caller, request)
    return view if isinstance(request, Command) else view.asked_by(caller)  # a command has its caller in its `Call`


def _within_rights(context: AppContext, caller: Caller, request: Request[Any]) -> AppContext:
    caller.require(role := request.role_needed())
    if (patterns := plans_for(caller.grants, role)) is None:
        return context
    name = getattr(request, "plan", None) or getattr(request, "target", None)
    if not request.operation.by_plan or (name and name.startswith("/")):
        raise Forbidden(f"this takes a token for all plans, and {caller.name} is for {', '.join(patterns)}")
    view = context.limited_to(patterns)
    if (readable := plans_for(caller.grants, Role.VIEWER)) != patterns:
        wider = context if readable is None else context.limited_to(readable)
        run = getattr(request, "run", None)
        plan = find_run(wider, run).plan if isinstance(run, str) else name
        if plan and wider.sees(plan) and not view.may_load(plan):
            raise Forbidden(f"this takes the role {role} on {plan}, and {caller.name} has it on {', '.join(patterns)}")
    if name and not view.sees(name):
        view.entry(name)  # refuses it as it would a plan that does not exist
    return view


def answer_query(context: AppContext, caller: Caller, request: Query[Result]) -> Result:
    """Answers a query on this thread, with no daemon."""
    view = admit(context, caller, request)
    with limiting_refusals(view):
        return cast(Result, limited(view, handler_of(type(request))(view, request)))
