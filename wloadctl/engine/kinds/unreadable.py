"""A node of a stored plan that can no longer be read.

Nothing new starts. A process that it has is seen to its end, under its locks, and whatever has not passed then fails,
so that `resume --latest-plan` can move the run onto a plan that can be read.
"""

from wloadctl.agents.interface import NO_SEARCH, Result, Search
from wloadctl.contract.states import Outcome, State
from wloadctl.engine.kinds.job import Job
from wloadctl.engine.kinds.outputs import Given
from wloadctl.engine.nodes.attempts import close
from wloadctl.engine.nodes.endings import end, fail
from wloadctl.engine.nodes.scope import NodeScope

_REASON = "its plan can no longer be read"


class Unreadable(Job):
    def is_under_way(self, scope: NodeScope) -> bool:
        return True  # so that it is only ever polled, and its gate and loop stay as they are

    def poll(self, scope: NodeScope) -> None:
        attempt = scope.run.live.get(scope.node)
        if attempt and attempt.key and not attempt.unstarted:
            return
        if attempt:
            close(scope, Outcome.ERROR)
        end(scope, State.FAILED, _REASON)

    def stop(self, scope: NodeScope, outcome: Outcome) -> None:
        if scope.run.live[scope.node].key:
            super().stop(scope, outcome)
        else:
            self.poll(scope)

    def recover(self, scope: NodeScope) -> None:
        if (attempt := scope.run.live.get(scope.node)) and attempt.key:
            super().recover(scope)

    def search(self, scope: NodeScope) -> Search:
        return NO_SEARCH

    def ended(self, scope: NodeScope, result: Result, given: Given) -> None:
        close(scope, Outcome.LOST, result.exit_code, result.age)
        fail(scope, f"it ended with exit {result.exit_code}, which cannot be judged, since {_REASON}")
