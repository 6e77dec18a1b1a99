"""What the configuration may say."""

import math
import shlex
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from wloadctl.agents.interface import Runtime
from wloadctl.config.table import (
    Count,
    Date,
    Listed,
    Name,
    Patterns,
    Table,
    Text,
    checked_by,
    duration_between,
    matching,
)
from wloadctl.config.web import Web
from wloadctl.contract.states import Alert
from wloadctl.engine import Host, Order, Queue, SecretRule, Site
from wloadctl.errors import Refusal, suggest
from wloadctl.home import Home
from wloadctl.plan import values
from wloadctl.plan.attributes import ENTRY_KEYS
from wloadctl.plan.jobtypes import site_job_type
from wloadctl.real_paths import real_path
from wloadctl.schedule import Calendars, SiteCalendar, find_zone
from wloadctl.secrets import check_name, read_secret

_DATABASE = 'write "postgresql://user@host/name", or remove the key to use SQLite in the home'
_ShortTime = Annotated[Text, duration_between(1, 3600, "1 second to 1 hour")]


def _command_line(text: str) -> None:
    try:
        words = shlex.split(text)
    except ValueError:
        raise Refusal("it has a quote that is not closed; close it") from None
    if not words:
        raise Refusal('it is empty; write a command such as "podman", or remove the key')


class ContainerTable(Table):
    """In an agent's own table, a key that is left out is the site's."""

    command: Annotated[Text, checked_by(_command_line)] | None = None
    options: tuple[Text, ...] | None = None


class QueueTable(Table):
    slots: Count = 8
    order: Order = Order.PRIORITY
    limit: Count | None = None


class LocalTable(Table):
    kind: Literal["local"]
    user: Annotated[Text, matching(r"[^\s:/-][^\s:/]*\Z", "write a user's login name")] | None = None
    slots: Count | None = None
    container: ContainerTable | None = None


class SshTable(Table):
    kind: Literal["ssh"]
    host: Annotated[Text, matching(r"[^\s-]\S*\Z", 'write "user@host" alone, and put arguments for ssh in `options`')]
    options: tuple[Text, ...] = ()
    slots: Count | None = None
    container: ContainerTable | None = None


class SlurmTable(Table):
    kind: Literal["slurm"]
    partition: Text | None = None
    options: tuple[Text, ...] = ()
    shared: Annotated[Text, matching("/", "give the whole path, starting with /")] | None = None
    poll: _ShortTime = "5"
    slots: Count | None = None


class PoolTable(Table):
    kind: Literal["pool"]
    members: Annotated[list[str], Field(min_length=1)]


AgentTable = LocalTable | SshTable | SlurmTable | PoolTable


class CalendarTable(Table):
    base: str | None = None
    holidays: frozenset[Date] = frozenset()
    workdays: frozenset[Date] = frozenset()


class NotifyTable(Table):
    url: Annotated[str, matching(r"\w+://", 'write an Apprise URL, such as "mailto://..."')]
    on: frozenset[Alert] = frozenset(Alert) - {Alert.WARNING, Alert.SUCCEEDED}


class HeartbeatTable(Table):
    url: Annotated[str, matching("https?://", "write a URL that starts with http:// or https://")]
    every: Annotated[Text, checked_by(values.duration)] = "60"


class SecretTable(Table):
    plans: Patterns | None = None
    command: Annotated[Text, matching(r"\s*\S", "it is empty; write a command, or remove the key")] | None = None
    timeout: _ShortTime = "30"

    @model_validator(mode="after")
    def _refuse_idle_timeout(self) -> "SecretTable":
        if "timeout" in self.model_fields_set and not self.command:
            raise ValueError("`timeout` is that of a `command`; add one, or remove it")
        return self


def _entries_as_lines(table: object) -> object:
    """A job type's `env` and `mount` may be lists, whose values may hold commas."""
    if not isinstance(table, dict):
        return table
    lists = {key: table[key] for key in ENTRY_KEYS if isinstance(table.get(key), list)}
    return table | {key: "\n".join(each) for key, each in lists.items() if all(isinstance(it, str) for it in each)}


_SILENT_IF_LOST = ("timezone", "retention_days", "audit_days")  # plans would run at other times, or history be pruned


class Config(Table):
    timezone: Annotated[str, checked_by(find_zone)] | None = None
    database: Annotated[str, matching(r"postgresql(\+psycopg)?://", _DATABASE)] | None = None
    retention_days: Annotated[int, Field(ge=0, le=100_000, strict=True)] = 90
    audit_days: Annotated[int, Field(ge=0, le=100_000, strict=True)] = 400
    vars: dict[Annotated[str, checked_by(values.variable_name)], Listed] = Field(default_factory=dict)
    queue: dict[Name, QueueTable] = Field(default_factory=dict)
    agent: dict[Name, Annotated[AgentTable, Field(discriminator="kind")]] = Field(default_factory=dict)
    jobtype: dict[str, Annotated[dict[str, Listed], BeforeValidator(_entries_as_lines)]] = Field(default_factory=dict)
    calendar: dict[Name, CalendarTable] = Field(default_factory=dict)
    notify: dict[Name, NotifyTable] = Field(default_factory=dict)
    secret: dict[Annotated[str, checked_by(check_name)], SecretTable] = Field(default_factory=dict)
    container: ContainerTable | None = None
    heartbeat: HeartbeatTable | None = None
    web: Web | None = None

    @property
    def agents(self) -> dict[str, AgentTable]:
        return {"local": LocalTable(kind="local"), **self.agent}

    @model_validator(mode="after")
    def _check_tables_together(self) -> "Config":
        calendars = self._calendars()
        checks: dict[str, Callable[[], object]] = {}
        checks |= {f"jobtype.{name}": partial(site_job_type, name, table) for name, table in self.jobtype.items()}
        checks |= {f"calendar.{name}": partial(calendars.check, name) for name in self.calendar}
        checks |= {f"agent.{name}": partial(self._check_agent, name) for name in self.agent}
        checks |= {f"vars.{name}": partial(self._check_variable, name) for name in self.vars}
        for place, check in checks.items():
            try:
                check()
            except Refusal as problem:
                raise ValueError(f"{place}: {problem}") from None
        return self

    def _check_variable(self, name: str) -> None:
        is_the_store = name == "database" and self.vars[name].startswith("postgresql")
        if (name in _SILENT_IF_LOST or is_the_store) and name not in self.model_fields_set:
            raise Refusal(
                "below [vars] this is a variable, and not the setting; move it above the first [table], "
                "or if you mean a variable, rename it or write the setting there as well"
            )

    def _check_agent(self, name: str) -> None:
        table = self.agent[name]
        if ":" in name:
            raise Refusal("an agent's name has no colon; take it out")
        if name == "local" and table.kind != "local":
            raise Refusal("`local` always means this host; choose another name")
        if not isinstance(table, PoolTable):
            return
        hosts = [each for each, other in self.agents.items() if other.kind != "pool"]
        for member in table.members:
            if member not in self.agents:
                raise Refusal(f"the member {member} is no agent{suggest(member, hosts) or f'; add [agent.{member}]'}")
            if member not in hosts:
                raise Refusal(f"the member {member} is a pool; list that pool's members in its place")

    def _calendars(self) -> Calendars:
        return Calendars({name: SiteCalendar(c.base, c.holidays, c.workdays) for name, c in self.calendar.items()})

    def _runtime(self, own: ContainerTable | None) -> Runtime:
        tables = [each for each in (own, self.container) if each]
        command = next((each.command for each in tables if each.command), "")
        return Runtime(tuple(shlex.split(command)), next((it.options for it in tables if it.options is not None), ()))

    def site(self, home: Home) -> Site:
        agents = self.agents
        hosts = {name: Host(name, a.slots or math.inf) for name, a in agents.items() if not isinstance(a, PoolTable)}
        return Site(
            zone=find_zone(self.timezone),
            variables=self.vars,
            queues={"default": Queue()} | {name: Queue(q.slots, q.order, q.limit) for name, q in self.queue.items()},
            agents={
                name: tuple(hosts[each] for each in dict.fromkeys(a.members if isinstance(a, PoolTable) else [name]))
                for name, a in agents.items()
            },
            calendars=self._calendars(),
            channels=frozenset(self.notify),
            secret=partial(read_secret, home.secrets),
            secret_rules={name: SecretRule(each.plans, bool(each.command)) for name, each in self.secret.items()},
            tells_of_success=any(Alert.SUCCEEDED in channel.on for channel in self.notify.values()),
            real_path=real_path,
            default_runtime=self._runtime(None),
            runtimes={
                name: self._runtime(each.container) if isinstance(each, LocalTable | SshTable) else None
                for name, each in agents.items()
            },
        )
