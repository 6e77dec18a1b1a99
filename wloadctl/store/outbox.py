"""The alerts that have not been delivered: those that wait, and those that were set aside with their refusal."""

from collections.abc import Collection, Iterable
from dataclasses import fields
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, func, or_, select

from wloadctl.store.recording import OutboxEntry
from wloadctl.store.schema import outbox
from wloadctl.wording import one_line

_waits = outbox.c.refusal.is_(None)


class Backlog(NamedTuple):
    """The alerts of one channel that wait, or that were set aside for one reason."""

    channel: str
    refusal: str | None
    alerts: int
    since: float
    newest: OutboxEntry


def _entries(connection: Connection, *conditions: ColumnElement[bool], limit: int) -> dict[int, OutboxEntry]:
    query = select(outbox.c.id, *(outbox.c[each.name] for each in fields(OutboxEntry))).where(*conditions)
    return {id: OutboxEntry(*rest) for id, *rest in connection.execute(query.order_by(outbox.c.id).limit(limit))}


def waiting(connection: Connection, channel: str, after: int, limit: int) -> dict[int, OutboxEntry]:
    """Returns the oldest alerts that wait and have an id above `after`, by their ids."""
    return _entries(connection, outbox.c.channel == channel, outbox.c.id > after, _waits, limit=limit)


def backlogs(connection: Connection) -> list[Backlog]:
    groups = select(outbox.c.channel, outbox.c.refusal, func.count(), func.min(outbox.c.at), func.max(outbox.c.id))
    rows = connection.execute(groups.group_by(outbox.c.channel, outbox.c.refusal).order_by(outbox.c.channel)).all()
    return [
        Backlog(channel, refusal, count, since, _entries(connection, outbox.c.id == last, limit=1)[last])
        for channel, refusal, count, since, last in rows
    ]


def record_delivery(connection: Connection, ids: Iterable[int], refusal: str | None) -> None:
    """Sets these alerts aside, or with no refusal removes them as delivered."""
    statement = outbox.update().values(refusal=refusal) if refusal else outbox.delete()
    connection.execute(statement.where(outbox.c.id == bindparam("settled")), [{"settled": id} for id in ids])


def clear_set_aside(connection: Connection, channel: str) -> int:
    return connection.execute(outbox.delete().where(outbox.c.channel == channel, ~_waits)).rowcount


def delete_hopeless(connection: Connection, before: float, channels: Collection[str]) -> int:
    """Removes the old alerts that nothing will try again: those set aside, and those for none of these channels."""
    hopeless = or_(~_waits, outbox.c.channel.not_in(channels))
    return connection.execute(outbox.delete().where(outbox.c.at < before, hopeless)).rowcount


def in_a_line(alert: OutboxEntry) -> str:
    subject = f"{alert.plan}, run {alert.run}" if alert.run else alert.plan
    return one_line(": ".join(filter(None, (alert.event.upper(), subject, alert.node, alert.text))))
