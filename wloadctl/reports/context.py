"""What a report has to hand."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wloadctl import times
from wloadctl.config.model import Config
from wloadctl.engine import Site
from wloadctl.errors import NotFound, suggest
from wloadctl.home import Home
from wloadctl.plan.plan import Plan
from wloadctl.plan.reader import read_plan

if TYPE_CHECKING:
    from wloadctl.engine import LoadedPlan
    from wloadctl.store.store import Store

Json = dict[str, Any]


@dataclass
class DaemonStatus:
    """What only the process that runs the engine knows. Its parts are replaced, never changed, so threads may read."""

    role: str | None = None  # daemon, standby, or stand-in for a command that does the work itself
    trouble: str | None = None
    silent: Mapping[str, str] = field(default_factory=dict)  # agents, with the reason
    expected_ends: Mapping[int, float] = field(default_factory=dict)  # by run


class AppContext:
    def __init__(self, home: Home, config: Config) -> None:
        self.home, self.config = home, config
        self.site: Site = config.site(home)
        self.daemon = DaemonStatus()

    @cached_property
    def store(self) -> "Store":
        from wloadctl.store.database import postgresql_url, sqlite_url
        from wloadctl.store.store import Store

        self.home.create()
        url = postgresql_url(self.config.database) if self.config.database else sqlite_url(self.home.database)
        return Store(url, self.config.jobtype, self.home.backups)

    def iso(self, time: float | None) -> str | None:
        return times.iso(time, self.site.zone)

    def entry(self, name: str) -> "LoadedPlan":
        from wloadctl.store import history

        with self.store.reading() as connection:
            if (entry := history.plan_entry(connection, name)) and entry.loaded:
                return entry
            hint = suggest(name, (each.name for each in history.loaded_plans(connection)))
        raise NotFound(f"no plan named {name} is loaded{hint or '; load it with `wloadctl load FILE`'}")

    def plan(self, target: str, encoding: str | None = None) -> tuple[str, Plan]:
        """The name and tree of a file, given by its absolute path, or of a loaded plan."""
        if target.startswith("/"):
            plan = read_plan(target, self.config.jobtype, encoding)
            return plan.name, plan
        return target, self.store.plan(self.entry(target).source)
