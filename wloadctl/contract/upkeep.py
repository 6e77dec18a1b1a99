"""Looking after the installation."""

from typing import Annotated, TypedDict

from wloadctl.contract.fields import About, File
from wloadctl.contract.partitions import HeldJson
from wloadctl.contract.request import Command, Query
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route


class FindingJson(TypedDict):
    check: str
    problems: list[str]


class BackupJson(TypedDict):
    file: str
    bytes: int


class RestoredJson(TypedDict):
    file: str
    held: list[HeldJson]
    paused_backfills: list[int]
    paused: list[int]


class PrunedJson(TypedDict):
    runs: int
    days: int


class Doctor(Query[list[FindingJson]], name="doctor", role=Role.ADMIN):
    """Check the disk, store, alerts, calendars and plans."""

    routes = (Route("GET", "/doctor", "doctor"),)


class Backup(Query[BackupJson], name="backup", role=Role.ADMIN):
    """Copy the store to a new file."""

    file: File


class Prune(Command[PrunedJson], name="prune", role=Role.ADMIN):
    """Remove old runs and their logs."""

    days: Annotated[int, About("How much to keep. By default, retention_days.", least=0, most=100_000)] | None = None

    routes = (Route("POST", "/prune", "prune", ("days",), "Pruning"),)
