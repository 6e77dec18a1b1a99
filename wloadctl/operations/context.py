"""What every operation has to hand: the home, the configuration and the store."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, overload

from wloadctl import times
from wloadctl.config.model import Config
from wloadctl.contract.roles import matches
from wloadctl.engine import LoadedPlan, Site, not_loaded
from wloadctl.home import Home
from wloadctl.operations.caller import Caller
from wloadctl.plan.files import Files
from wloadctl.plan.plan import Plan
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.plan.reader import read_plan

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from wloadctl.store.store import Store


@dataclass
class DaemonStatus:
    """What only the process that runs the engine knows. Its parts are replaced, never changed, so threads may read."""

    role: str | None = None  # daemon, standby or EMBEDDED, and None where no engine runs
    trouble: str | None = None
    heartbeat_problem: str | None = None
    silent: Mapping[str, str] = field(default_factory=dict)  # agents, with the reason
    expected_ends: Mapping[int, float] = field(default_factory=dict)  # by run
    backfill_ends: Mapping[int, float] = field(default_factory=dict)  # likewise, by backfill


class AppContext:
    def __init__(self, home: Home, config: Config, *, is_owner: bool = False) -> None:
        """The owner holds the home's lock. Only it makes a store where there is none."""
        self.home, self.config = home, config
        self.site: Site = config.site(home)
        self.daemon = DaemonStatus()
        self.visible: frozenset[str] | None = None  # the only plans that the caller may see
        self._patterns: Sequence[str] = ("*",)
        self._is_owner = is_owner
        self.caller = Caller.local("daemon")  # whose question it is
        self._shared = self  # among all requests

    def asked_by(self, caller: Caller) -> "AppContext":
        """Makes the context of one question."""
        view = copy.copy(self)
        view.caller = caller
        return view

    def limited_to(self, patterns: Sequence[str]) -> "AppContext":
        """Makes the context of one request, in which there are only the plans that match."""
        from wloadctl.store import history

        with self.store.reading() as connection:
            view = copy.copy(self)
            view._patterns = patterns
            view.visible = frozenset(filter(view.may_load, history.known_plans(connection)))
        return view

    def sees(self, plan: str) -> bool:
        return self.visible is None or plan in self.visible

    def may_load(self, plan: str) -> bool:
        return matches(plan, self._patterns)

    @property
    def has_store(self) -> bool:
        """Whether there is a home, and it may have a past. To ask this opens nothing."""
        return self.home.path.is_dir() if self.config.database else self.home.database.exists()

    @cached_property
    def store(self) -> "Store":
        """Opens the store when it is first needed, because `check` should not pay for importing SQLAlchemy."""
        from wloadctl.store.opening import open_store

        if self._shared is not self:
            return self._shared.store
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

    def entries(self, connection: "Connection") -> list[LoadedPlan]:
        """Lists the loaded plans that the caller may see."""
        from wloadctl.store import history

        return [entry for entry in history.loaded_plans(connection) if self.sees(entry.name)]

    def entry(self, name: str) -> LoadedPlan:
        from wloadctl.store import history

        with self.store.reading() as connection:
            entry = history.plan_entry(connection, name) if self.sees(name) else None
            if entry and entry.loaded:
                return entry
            raise not_loaded(name, entry, (each.name for each in self.entries(connection)))

    def all_parsed_plans(self) -> dict[str, Plan]:
        """Reads all loaded plans, whoever asks, but for those that are set aside."""
        from wloadctl.store import history

        with self.store.reading() as connection:
            entries = history.loaded_plans(connection)
        plans = {}
        for entry in entries:
            with suppress(UnreadablePlan):
                plans[entry.name] = self.store.plan(entry.source)
        return plans

    def plan(self, target: str, encoding: str | None = None, files: Files | None = None) -> tuple[str, Plan]:
        """Returns the name and the plan of a file, given by its absolute path, or of a loaded plan."""
        if target.startswith("/"):
            plan = read_plan(target, self.config.jobtype, encoding, files)
            return plan.name, plan
        return target, self.store.plan(self.entry(target).source)
