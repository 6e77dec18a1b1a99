"""What every operation has to hand: the home, the configuration and the store."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, overload

from wloadctl import times
from wloadctl.config.model import Config
from wloadctl.engine import LoadedPlan, Site
from wloadctl.errors import NotFound, suggest
from wloadctl.home import Home
from wloadctl.plan.plan import Plan
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.plan.reader import read_plan

if TYPE_CHECKING:
    from wloadctl.store.store import Store


@dataclass
class DaemonStatus:
    """What only the process that runs the engine knows. Its parts are replaced, never changed, so threads may read."""

    role: str | None = None  # daemon, standby or EMBEDDED, and None where no engine runs
    trouble: str | None = None
    silent: Mapping[str, str] = field(default_factory=dict)  # agents, with the reason
    expected_ends: Mapping[int, float] = field(default_factory=dict)  # by run


class AppContext:
    def __init__(self, home: Home, config: Config, *, is_owner: bool = False) -> None:
        """The owner holds the home's lock. Only it makes a store where there is none."""
        self.home, self.config = home, config
        self.site: Site = config.site(home)
        self.daemon = DaemonStatus()
        self._is_owner = is_owner

    @cached_property
    def store(self) -> "Store":
        """Opens the store when it is first needed, because `check` should not pay for importing SQLAlchemy."""
        from wloadctl.store.opening import open_store

        return open_store(self.home, self.config.database, self.config.jobtype, owner=self._is_owner)

    def close(self) -> None:
        if "store" in vars(self):
            self.store.close()

    @overload
    def iso(self, time: float) -> str: ...
    @overload
    def iso(self, time: float | None) -> str | None: ...
    def iso(self, time: float | None) -> str | None:
        return times.iso(time, self.site.zone)

    def entry(self, name: str) -> LoadedPlan:
        from wloadctl.store import history

        with self.store.reading() as connection:
            if (entry := history.plan_entry(connection, name)) and entry.loaded:
                return entry
            hint = suggest(name, (each.name for each in history.loaded_plans(connection)))
        raise NotFound(f"no plan named {name} is loaded{hint or '; load it with `wloadctl load FILE`'}")

    def loaded_plans(self) -> dict[str, Plan]:
        """Reads the loaded plans, but for those that are set aside."""
        from wloadctl.store import history

        with self.store.reading() as connection:
            entries = history.loaded_plans(connection)
        plans = {}
        for entry in entries:
            with suppress(UnreadablePlan):
                plans[entry.name] = self.store.plan(entry.source)
        return plans

    def plan(self, target: str, encoding: str | None = None) -> tuple[str, Plan]:
        """Returns the name and the plan of a file, given by its absolute path, or of a loaded plan."""
        if target.startswith("/"):
            plan = read_plan(target, self.config.jobtype, encoding)
            return plan.name, plan
        return target, self.store.plan(self.entry(target).source)
