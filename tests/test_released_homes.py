"""Each folder in tests/released is a home as that release left it. Every later release must open it whole.

In each, run 2 succeeded, run 3 failed at `post`, and the daemon was stopped during run 4, whose `post` then ended.
"""

import shutil
from pathlib import Path

import pytest

from tests.installation import outcomes

HOMES = sorted((Path(__file__).parent / "released").iterdir())


@pytest.fixture(params=HOMES, ids=lambda home: home.name)
def old(request, wl):
    shutil.copytree(request.param, wl.home, dirs_exist_ok=True)
    wl.environment["HOME"] = str(wl.folder)
    return wl


def test_its_history_plans_and_logs_can_be_read(old):
    assert [(run["run"], run["state"]) for run in old.json("runs", "nightly")] == [
        (4, "running"),
        (3, "failed"),
        (2, "succeeded"),
    ]
    assert old.out("logs", 2, "pull[rates]") == "pull rates 20270101"
    assert old.out("var", "get", "nightly", "day") == "20270102"
    assert [fire["run"] for fire in old.json("fires", "weekly")] == [1]
    assert [plan["disabled"] for plan in old.json("plans")] == [False, True]
    assert "disable" in {entry["action"] for entry in old.json("audit")}


def test_its_failed_run_resumes_where_it_stopped(old):
    run = old.json("resume", 3)
    assert (outcomes(run, "post"), old.journal) == (
        ["error", "error", "success"],
        ["post 20270102", "publish 20270102"],
    )


def test_a_result_that_a_job_left_on_disk_is_taken_up(old):
    run = old.start().wait(4)
    (attempt,) = next(node for node in run["nodes"] if node["name"] == "post")["attempts"]
    assert (run["state"], attempt["exit_code"], old.journal) == ("succeeded", 7, ["publish 20270102"])
    assert old.out("var", "get", "nightly", "day") == "20270103"
