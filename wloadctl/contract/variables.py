"""A plan's stored variables, and a run's own."""

from typing import TypedDict

from wloadctl.contract.fields import Reason, RunName
from wloadctl.contract.request import Command, Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route


class VariableJson(TypedDict):
    name: str
    value: str | None


class ReadVariables(Query[dict[str, str]], name="variables", role=Role.VIEWER, by_plan=True):
    """Get a plan's stored variables over its defaults, or a run's own copy."""

    plan: str | None = None
    run: RunName | None = None
    name: str | None = None

    routes = (
        Route("GET", "/plans/{name}/variables", "read_plan_variables", aliases={"name": "plan"}),
        Route("GET", "/runs/{run}/variables", "read_run_variables"),
    )


def _set_and_unset(whose: str, path: str, **aliases: str) -> tuple[Route, Route]:
    unsetting = "Remove a variable, so that its default holds again."
    return (
        Route("PUT", path, f"set_{whose}_variable", ("reason", "value"), "Value", ("value",), aliases),
        Route("DELETE", path, f"unset_{whose}_variable", aliases=aliases, fixed={"value": None}, help=unsetting),
    )


class SetVariable(Command[VariableJson], name="set_variable", role=Role.OPERATOR, by_plan=True):
    """Set a variable of a plan or of a run."""

    name: str
    value: str | None  # None unsets it
    plan: str | None = None
    run: RunName | None = None
    reason: Reason = ""

    routes = (
        *_set_and_unset("plan", "/plans/{name}/variables/{variable}", name="plan", variable="name"),
        *_set_and_unset("run", "/runs/{run}/variables/{name}"),
    )
