"""The daemon itself, its agents and its alert channels."""

from typing import TypedDict

from wloadctl.contract.fields import Time
from wloadctl.contract.request import Command, Request
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import PagedByName, Route

EMBEDDED = "stand-in"  # the role of a command that does the daemon's work itself; the others are daemon and standby


class DaemonJson(TypedDict):
    pid: int
    role: str | None
    started_at: Time
    home: str
    config: str | None
    trouble: str | None
    heartbeat_problem: str | None
    draining: bool
    active_runs: int
    running_jobs: int


class ReloadedJson(TypedDict):
    reloaded: bool


class AgentJson(TypedDict):
    name: str
    kind: str
    state: str
    reason: str
    running: int
    slots: int | None
    members: list[str]


class DeliveryJson(TypedDict):
    channel: str
    problem: str | None


class Ping(Request[DaemonJson], name="ping", role=Role.VIEWER, by_plan=True):
    """Say how the daemon is."""

    needs = "daemon"
    routes = (Route("GET", "/daemon", "daemon_status"),)


class Stop(Request[None], name="stop", role=Role.ADMIN):
    """End the daemon's process. With `drain`, it starts nothing new and first waits for the running jobs.

    This is the one request that passes between releases, so its form never changes.
    """

    drain: bool = False

    needs = "daemon"


class Reload(Command[ReloadedJson], name="reload", role=Role.ADMIN):
    """Read the configuration again. If the new one is bad, the old one is kept."""

    needs = "daemon"
    routes = (Route("POST", "/daemon/reload", "reload"),)


class ListAgents(Request[list[AgentJson]], name="agents", role=Role.VIEWER, by_plan=True):
    """List the agents, with whether each answers and its load."""

    routes = (Route("GET", "/agents", "list_agents", paging=PagedByName("name")),)


class TryChannels(Command[list[DeliveryJson]], name="test_channels", role=Role.ADMIN):
    """Send a test message to one alert channel, or to all."""

    channel: str | None = None

    routes = (Route("POST", "/notify/test", "test_channels", ("channel",), "ChannelTest"),)
