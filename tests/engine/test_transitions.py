"""The table of moves is tight: the rare ones in it occur, and all others are refused."""

from itertools import product

import pytest

from tests.engine.stage import Does
from tests.markup import job, plan, serial, tag
from wloadctl.agents.interface import Ending, Presence, Result
from wloadctl.contract.states import RunState, State
from wloadctl.engine import AttemptEnded, AttemptSeen, SetRunVariable
from wloadctl.engine.transitions import IllegalMove

ENDS = "succeeded warning failed cancelled"
NODE = {
    "pending": f"pending waiting running skipped forced blocked {ENDS}",
    "waiting": f"pending waiting running retrying unreachable stopping skipped forced {ENDS}",
    "running": f"pending waiting running retrying unreachable stopping skipped forced {ENDS}",
    "retrying": "pending waiting running skipped forced warning failed cancelled",
    "unreachable": f"waiting running retrying unreachable stopping {ENDS}",
    "stopping": f"waiting retrying unreachable stopping {ENDS}",
    **dict.fromkeys(("succeeded", "warning", "skipped", "forced"), "pending"),
    **dict.fromkeys(("failed", "blocked", "cancelled"), "pending skipped forced"),
}
RUN = {
    "queued": "queued running warning failed cancelled",
    "running": f"queued {ENDS}",
    "succeeded": "queued warning",
    **dict.fromkeys(("warning", "failed", "cancelled"), "queued"),
}


def test_every_other_move_is_refused_and_changes_nothing(stage):
    run = stage.world.find(stage.begin(job("a", autorun="N")))
    for table, states, record, move in (
        (NODE, State, run[run.root], lambda state: stage.world.move(run, run.root, state)),
        (RUN, RunState, run.record, lambda state: stage.world.move_run(run, state)),
    ):
        for old, new in product(map(states, table), states):
            record.state = old
            if new in table[old].split():
                move(new)
            else:
                with pytest.raises(IllegalMove):
                    move(new)
            assert record.state is (new if new in table[old].split() else old)


def hear(stage, what):
    (key,) = stage.engine.live_jobs
    if what in ("kill", "cancel"):
        return stage.ask(what, 1, "a" if what == "kill" else None)
    return stage.do(
        AttemptSeen(key, what, "") if what in list(Presence) else AttemptEnded(key, Result(Ending.EXITED, what))
    )


SILENT = Presence.UNREACHABLE


@pytest.mark.parametrize(
    ("news", "state"),
    [
        ([SILENT, SILENT], "unreachable"),
        ([Presence.QUEUED, SILENT], "unreachable"),
        (["kill", SILENT], "unreachable"),
        ([SILENT, Presence.RUNNING], "running"),
        ([SILENT, Presence.QUEUED], "waiting"),
        ([SILENT, "kill", Presence.RUNNING], "stopping"),
        ([SILENT, 1], "retrying"),
        ([SILENT, 4], "warning"),
        ([SILENT, "cancel", 1], "cancelled"),
    ],
)
def test_the_moves_of_a_job_whose_host_falls_silent(stage, news, state):
    stage.begin(job("a", maxnum=2, errdelay=60, warnningv=4), a=Does(seconds=500))
    for each in news:
        hear(stage, each)
    assert stage.result().states("a") == state


def test_a_wait_that_is_between_two_tries_can_be_skipped(stage):
    stage.begin(serial("root", tag("recvevent", "a", progname="go", timeout=5, maxnum=2, errdelay=60)))
    assert stage.play(10).result().states("a") == "retrying"
    assert stage.ask("skip", 1, "a").result().states("a") == "skipped"


def test_a_loop_that_has_warned_can_end_as_it_is_resumed(stage):
    loop = job("a", warnningv=4, cyclecount=2, cyclebreak="1 / $(N) > 0")
    assert stage.run(plan("plan", loop, {"N": "0"}), a=4)["state"] == "failed"
    assert stage.do(SetRunVariable(1, "N", "1")).ask("resume", 1).result().states("a") == "warning"
