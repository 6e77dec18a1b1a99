"""What a subject on the agenda can wait for. A topic is announced whenever what it names may have changed."""

from dataclasses import dataclass

from wloadctl.engine.records import Period
from wloadctl.plan.node import Node


class Topic:
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class StateOf(Topic):
    """The state of a node, and its hold."""

    run: int
    node: str


@dataclass(frozen=True, slots=True)
class ValueOf(Topic):
    """The value of a variable: that of a copy or an instance, or with no owner the run's."""

    run: int
    name: str
    owner: Node | None


@dataclass(frozen=True, slots=True)
class AttemptsOf(Topic):
    """Which attempts of a run are under way."""

    run: int


@dataclass(frozen=True, slots=True)
class EndOf(Topic):
    """Whether a run has ended."""

    run: int


@dataclass(frozen=True, slots=True)
class ResultOf(Topic):
    """The partitions of one period of a plan, or of a whole run date."""

    plan: str
    when: Period | str


@dataclass(frozen=True, slots=True)
class PlacesOf(Topic):
    """Which runs and due times of a plan want a place under `maxruns`."""

    plan: str


@dataclass(frozen=True, slots=True)
class DueTimesOf(Topic):
    """What has become of a plan's due times."""

    plan: str


@dataclass(frozen=True, slots=True)
class VersionOf(Topic):
    """Whether a plan is loaded, and in which version."""

    plan: str


@dataclass(frozen=True, slots=True)
class EventSent(Topic):
    """Whether an event has been sent for a run date."""

    name: str
    rundate: str


@dataclass(frozen=True, slots=True)
class QueuesOpen(Topic):
    """Which queues may start jobs."""
