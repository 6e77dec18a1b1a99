"""Which plans could get at a secret that is not theirs, because of the user that their jobs run as."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from wloadctl.addresses import is_loopback
from wloadctl.config.model import Config, LocalTable, SlurmTable, SshTable
from wloadctl.home import own_user_name
from wloadctl.operations.context import AppContext
from wloadctl.operations.runs import inspector
from wloadctl.plan.problems import UnreadablePlan
from wloadctl.plan.values import host_user
from wloadctl.wording import some_of

_MOST_NAMED = 5


class _Account(NamedTuple):
    user: str
    host: str = ""  # empty for the daemon's own

    def __str__(self) -> str:
        return f"{self.user} on {self.host}" if self.host else self.user


def exposures(context: AppContext) -> Iterator[str]:
    """Yields a problem for each secret with `plans` whose holders share a user with a plan that may not have it."""
    limited = {name: rule for name, rule in context.site.secret_rules.items() if rule.plans is not None}
    if not limited:
        return
    daemon, plans = _Account(own_user_name()), context.all_parsed_plans()
    accounts = dict(_accounts_by_plan(context, daemon.user))
    for name, rule in limited.items():
        users = (each for each, plan in plans.items() if name in plan.secrets and rule.allows(each))
        for account in sorted({daemon}.union(*(accounts.get(each, ()) for each in users))):
            if others := [each for each, own in accounts.items() if account in own and not rule.allows(each)]:
                whose = "the daemon's user" if account == daemon else "the user of jobs that are given it"
                yield (
                    f"the scripts of {some_of(others, _MOST_NAMED)} can get at the secret {name}, since they run as "
                    f"{account}, {whose}; give their jobs an agent with another `user`"
                )


def _accounts_by_plan(context: AppContext, own_user: str) -> Iterator[tuple[str, set[_Account]]]:
    with context.store.reading() as connection:
        entries = context.entries(connection)
    for entry in entries:
        with suppress(UnreadablePlan):  # it starts nothing
            agents = inspector(context).agents_for(entry, lambda node: node.is_job)
            yield entry.name, {_account_of(context.config, agent, own_user) for agent in agents}


def _account_of(config: Config, agent: str, own_user: str) -> _Account:
    table = config.agents.get(agent)
    if isinstance(table, LocalTable):
        return _Account(table.user or own_user)
    if isinstance(table, SlurmTable):  # a job runs as whoever submits it
        return _Account(own_user)
    destination = table.host if isinstance(table, SshTable) else host_user(agent.removeprefix("ssh:")).destination
    user, _, host = destination.rpartition("@")
    return _Account(user or own_user, "" if is_loopback(host) or host == os.uname().nodename else host)
