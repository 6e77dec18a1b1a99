"""What the engine asks of a kind of node. Each kind is one module under `kinds`, and overrides what it needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from wloadctl.agents.interface import Glob
from wloadctl.contract.actions import Action
from wloadctl.contract.states import Outcome, State
from wloadctl.engine.nodes.attempts import STOPPED, close, conclude
from wloadctl.engine.nodes.endings import fail
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.resources.dispatch import Demand
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.tags import Kind
from wloadctl.plan.values import RunIf


class Cause(NamedTuple):
    """One answer to `why`."""

    chain: tuple[str, ...]  # from what was asked about down to the root
    actions: tuple[Action, ...] = ()  # what would help


class Lead(NamedTuple):
    """Where `why` is to go on, in another run."""

    chain: tuple[str, ...]
    run: Run
    node: Node
    actions: tuple[Action, ...] = ()  # offered after those that are found there
    overrides: bool = False  # or in place of all but their logs


class Awaited(NamedTuple):
    """The runs of one plan that a node waits for."""

    plan: str
    runs: list[int]
    has_due_time: bool = False  # one of them is still a due time that waits to start


class Explaining(Protocol):
    """What `why` lends to a kind."""

    @property
    def silent(self) -> Mapping[str, str]:
        """The agents that do not answer, each with the reason."""

    def sees(self, plan: str) -> bool:
        """Whether whoever asks may be told more of the plan than its name."""


class Simulating(Protocol):
    """What a simulation lends to a kind."""

    @property
    def assumes_arrivals(self) -> bool:
        """Whether a file, an event or a run from outside is taken to come. A dry run names it as a proviso instead."""

    def at(self, time: float, scope: NodeScope, happen: Callable[[NodeScope], None]) -> None:
        """Lets something happen to the node's present attempt then, unless that attempt has ended."""

    def duration(self, scope: NodeScope) -> float | None:
        """How long the node takes, by the scenario or the history. None if neither knows."""

    def is_scripted(self, scope: NodeScope) -> bool:
        """Whether the scenario gives the node's duration."""

    def fails(self, scope: NodeScope) -> bool: ...

    def exit_code(self, scope: NodeScope) -> int | None:
        """That of the attempt under way, if the scenario gives it."""

    def printed(self, scope: NodeScope) -> str | None:
        """What the attempt under way prints, if the scenario gives it."""

    def event_time(self, scope: NodeScope, event: str) -> float | None:
        """When the event comes for the node's run, if the scenario gives that."""

    def files(self, scope: NodeScope, glob: Glob) -> list[tuple[float, str]] | None:
        """The scenario's files that match, in order and each after its time. None if the node does not go by those."""

    def outputs(self, scope: NodeScope) -> tuple[dict[str, list[str]] | None, str]:
        """The outputs and the message that the node gives, by the scenario or by the plan's last run."""


class NodeKind:
    does_work = True  # false if beginning it changes nothing that a cancel would leave behind

    # Before its turn.

    def check(self, scope: NodeScope) -> Iterator[str]:
        """Yields what is already known to be wrong with the node, before its run starts. It changes nothing."""
        return iter(())

    def run_if(self, node: Node) -> RunIf | None:
        """How the node's needs must have ended. None if that is no matter to it, nor to what follows it."""
        return node.constant(attr.RUNIF)

    def reason_to_skip(self, scope: NodeScope) -> str | None:
        """Says why the node has nothing to do, now that its turn has come."""
        return None

    # Its work.

    def demand(self, scope: NodeScope) -> Demand | None:
        """What the node must be granted before it begins."""
        return None

    def begin(self, scope: NodeScope) -> None:
        """Begins the work of one attempt or iteration, and ends it too if it takes no time."""
        raise NotImplementedError

    def is_under_way(self, scope: NodeScope) -> bool:
        """Whether the node has an attempt, or is a group whose children have their turns."""
        return scope.node in scope.run.live or scope.record.state is State.RUNNING

    def poll(self, scope: NodeScope) -> None:
        """Takes work that has begun as far as it can go now. It may be called at any time."""

    def stop(self, scope: NodeScope, outcome: Outcome) -> None:
        """Has the attempt under way end with this outcome, now or as soon as it can."""
        conclude(scope, outcome, STOPPED[outcome])

    def abandon(self, scope: NodeScope) -> None:
        """Gives up an attempt that has been asked to stop, and has not."""

    def abort(self, scope: NodeScope, problem: str) -> None:
        """Fails the node, because one of its attributes cannot be resolved."""
        if scope.node in scope.run.live:
            close(scope, Outcome.ERROR)
        fail(scope, problem)

    def recover(self, scope: NodeScope) -> None:
        """Takes up work that was under way when the last engine ended."""
        if demand := self.demand(scope):
            scope.world.dispatcher.take(scope.ref, demand)

    def undo(self, scope: NodeScope, whole_loop: bool) -> None:
        """Takes back what the node did to its run, before it runs again: in its last iteration, or in all."""

    # Questions.

    def awaited(self, scope: NodeScope) -> Awaited | None:
        """The runs that the attempt under way waits for."""
        return None

    def outputs(self, scope: NodeScope, name: str) -> Iterable[str]:
        """The node's outputs of that name."""
        return (scope.record.outputs or {}).get(name, ())

    def explain(self, scope: NodeScope, line: str, explainer: Explaining) -> Iterator[Cause | Lead]:
        """Says what a node that has not passed is at, if the kind knows better than `why` in general."""
        return iter(())

    def simulate(self, scope: NodeScope, simulation: Simulating) -> None:
        """Plays the world outside for an attempt under way."""


KINDS: dict[Kind, NodeKind] = {}  # `kinds` fills it


def kind_of(node: Node) -> NodeKind:
    return KINDS[node.kind]


def outputs_by_kind(world: World, run: Run, node: Node, name: str) -> Iterable[str]:
    return kind_of(node).outputs(NodeScope(world, run, node), name)


def refusal_of(look_up: Callable[[NodeScope], object], scope: NodeScope) -> Iterator[str]:
    """Yields the words with which a look-up is refused, if it is."""
    try:
        look_up(scope)
    except Refusal as problem:
        yield str(problem)
