"""The few places at which a simulation looks into its engine, or knows better than the history."""

from collections.abc import Collection, Mapping, Sequence

from wloadctl.engine.resources.durations import expected_durations
from wloadctl.engine.run import Run
from wloadctl.engine.site import History
from wloadctl.plan.node import Node


class Hooks:
    """As they are in a daemon. None of them changes anything in the engine."""

    keeps_deadline_record = True  # or else each run's deadlines count from its own trigger
    begins_at: float | None = None  # what was due before then is taken to have passed
    rehearsed: Collection[str] | None = None  # if only these plans take part; a wait for another is taken to pass

    def __init__(self, history: History) -> None:
        self._history = history

    def expected_durations(self, run: Run) -> Mapping[str, float]:
        """By job, how long the queues expect it to take."""
        return expected_durations(run.tree, self._history.durations(run.record.plan))

    def review_outputs(self, run: Run, node: Node, name: str, found: Sequence[str]) -> Sequence[str]:
        """Sees a list of outputs that is being read, and returns the one to go by."""
        return found

    def on_start(self, run: Run, node: Node) -> None:
        """Is told that a node begins its work."""

    def assume(self, run: Run, what: str) -> None:
        """Is told of something that the run goes by, and that is only taken to have happened."""

    def on_stale(self, run: Run) -> None:
        """Is told that a run becomes stale."""

    def withholds(self, run: Run, node: Node) -> bool:
        """Whether what the node waits for is not to reach it, even if it has come."""
        return False

    def follows_schedule(self, plan: str) -> bool:
        return True
