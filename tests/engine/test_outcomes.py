"""The retry policy, as two tables."""

import pytest

from wloadctl.contract.states import Outcome
from wloadctl.engine.nodes.outcomes import NextAction, Policy, classify, judge
from wloadctl.plan.values import OutcomeList


@pytest.mark.parametrize(
    ("code", "lists", "printed", "expected"),
    [
        (0, {}, "", ("success", "exit 0")),
        (1, {}, "", ("error", "exit 1")),
        (4, {"warning": ([4], None), "fatal": ([4], None)}, "", ("warning", "exit 4")),
        (4, {"fatal": ([4], None)}, "", ("fatal", "exit 4, which is in failedv")),
        (0, {"success": ([], "OK")}, "", ("error", "exit 0 without printing [OK]")),
        (0, {"success": ([], "OK")}, "OK", ("success", "exit 0")),
        (1, {"success": ([], "OK")}, "", ("error", "exit 1")),
        (0, {"warning": ([], "W"), "error": ([], "E")}, "W E", ("error", "exit 0 after printing [E]")),
        (1, {"warning": ([], "W"), "error": ([], "E")}, "W E", ("error", "exit 1")),
        (0, {"error": ([], "E")}, "", ("success", "exit 0")),
    ],
)
def test_what_a_result_means(code, lists, printed, expected):
    lists = {Outcome(name): OutcomeList(frozenset(codes), text) for name, (codes, text) in lists.items()}
    assert classify(code, lists, printed.split()) == expected


LOST = "it; it may have done its work, and is not marked idempotent, so it is not retried"


@pytest.mark.parametrize(
    ("outcome", "before", "policy", "action", "reason"),
    [
        ("success", (0, 0), (3, 0, False), "SUCCEED", "it"),
        ("success", (1, 0), (3, 0, False), "SUCCEED", "it on attempt 2 of 3"),
        ("warning", (0, 0), (3, 0, False), "WARN", "it, which is in warnningv"),
        ("killed", (0, 0), (3, 0, True), "FAIL", "it"),
        ("lost", (0, 0), (3, 0, False), "FAIL", LOST),
        ("lost", (0, 0), (3, 0, True), "RETRY", "it on attempt 1 of 3"),
        ("fatal", (0, 0), (3, 0, False), "EXHAUSTED", "it"),
        ("reschedule", (0, 9), (1, 0, False), "RESCHEDULE", "it: reschedule 10"),
        ("preempted", (0, 0), (1, 1, False), "RESCHEDULE", "it: reschedule 1"),
        ("reschedule", (0, 1), (1, 1, False), "EXHAUSTED", "it after 1 reschedules, which is maxreschedule"),
        ("error", (0, 0), (1, 0, False), "EXHAUSTED", "it on attempt 1 of 1"),
        ("timeout", (1, 0), (3, 0, False), "RETRY", "it on attempt 2 of 3"),
        ("error", (2, 0), (3, 0, False), "EXHAUSTED", "it on attempt 3 of 3"),
        ("error", (9, 0), (0, 0, False), "RETRY", "it on attempt 10"),
    ],
)
def test_what_follows_an_attempt(outcome, before, policy, action, reason):
    assert judge(Outcome(outcome), "it", *before, Policy(*policy)) == (NextAction[action], reason)
