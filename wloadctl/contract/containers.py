"""The container runtimes of the agents."""

from typing import TypedDict

from wloadctl.contract.request import Request
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route


class RuntimeJson(TypedDict):
    agent: str
    problem: str | None


class CheckRuntimes(Request[list[RuntimeJson]], name="check_runtimes", role=Role.ADMIN):
    """Try the container runtime of each agent on which a loaded plan runs jobs in an image."""

    routes = (Route("GET", "/doctor/runtimes", "check_runtimes"),)
