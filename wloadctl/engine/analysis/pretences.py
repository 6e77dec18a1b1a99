"""The commands that only a simulation gives, in place of what the world outside would do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from wloadctl.contract.states import ApprovalDecision, Outcome
from wloadctl.engine import stepping
from wloadctl.engine.approvals.asking import record_decision
from wloadctl.engine.changes import NodeRef
from wloadctl.engine.commands import Command
from wloadctl.engine.nodes import turns
from wloadctl.engine.nodes.attempts import conclude
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.results import dependencies
from wloadctl.engine.run import Run
from wloadctl.engine.triggers import arrivals
from wloadctl.engine.world import World


@dataclass(frozen=True)
class Happen(Command[None]):
    """Has something happen to a node, as its kind's `simulate` arranges it."""

    node: NodeRef
    what: Callable[[NodeScope], None]

    def act_on(self, world: World) -> None:
        stepping.act_on_node(world, self.node, self.what)


@dataclass(frozen=True)
class EndWait(Command[None]):
    """Has a node go on as if what it waits for had come, or its condition had let it run."""

    node: NodeRef

    def act_on(self, world: World) -> None:
        stepping.act_on_node(world, self.node, _go_on)


def _go_on(scope: NodeScope) -> None:
    if scope.node in scope.run.live:
        conclude(scope, Outcome.SUCCESS, "it is taken to have come")
    else:
        turns.pass_condition(scope)


@dataclass(frozen=True)
class Decide(Command[None]):
    """Has a node that waits for an approval get its answer."""

    node: NodeRef
    decision: ApprovalDecision = ApprovalDecision.APPROVED

    def act_on(self, world: World) -> None:
        decide = partial(record_decision, decision=self.decision, by="an approver", reason="as the rehearsal has it")
        stepping.act_on_node(world, self.node, decide)


@dataclass(frozen=True)
class LetStart(Command[None]):
    """Has a run start without regard to `afterprevious` or `maxruns`, which decide when it runs but not what."""

    run: Run
    waived: tuple[str, ...]

    def act_on(self, world: World) -> None:
        self.run.record.waived = list(self.waived)
        world.agenda.add(self.run.number)


@dataclass(frozen=True)
class MarkStale(Command[None]):
    """Makes stale now what a queued run will make stale when it begins its work."""

    run: int

    def act_on(self, world: World) -> None:
        dependencies.mark_earlier_work_stale(world, world.find(self.run))


@dataclass(frozen=True)
class InboxUnchanged(Command[None]):
    """Takes the files of a plan's `onfile` to be as they were when they were last seen."""

    plan: str

    def act_on(self, world: World) -> None:
        arrivals.note_unseen(world, self.plan, False)
