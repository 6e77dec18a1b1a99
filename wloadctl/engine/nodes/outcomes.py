"""The whole retry policy: what an attempt's result means, and what follows from it."""

from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import NamedTuple

from wloadctl.contract.states import Outcome
from wloadctl.plan.attributes import OUTCOME_LISTS
from wloadctl.plan.values import OutcomeList

_BEST_FIRST = (Outcome.SUCCESS, Outcome.WARNING, Outcome.RESCHEDULE, Outcome.ERROR, Outcome.FATAL)
OUTCOME_OF_LIST = dict(zip(OUTCOME_LISTS, _BEST_FIRST, strict=True))

Lists = Mapping[Outcome, OutcomeList]  # in order of nearness: where two name one code, the first wins


def classify(code: int, lists: Lists, printed: Collection[str]) -> tuple[Outcome, str]:
    """Returns the outcome of a command that ended by itself, and the facts that decided it."""
    unlisted = Outcome.SUCCESS if code == 0 else Outcome.ERROR
    outcome = next((outcome for outcome, listed in lists.items() if code in listed.codes), unlisted)
    facts = f"exit {code}"
    required = lists[Outcome.SUCCESS].text if Outcome.SUCCESS in lists else None
    if outcome is Outcome.SUCCESS and required and required not in printed:
        outcome, facts = Outcome.ERROR, f"exit {code} without printing [{required}]"
    for candidate, listed in lists.items():
        if listed.text in printed and _BEST_FIRST.index(candidate) > _BEST_FIRST.index(outcome):
            outcome, facts = candidate, f"exit {code} after printing [{listed.text}]"
    return outcome, f"{facts}, which is in failedv" if outcome is Outcome.FATAL else facts


class NextAction(Enum):
    SUCCEED = auto()
    WARN = auto()
    RETRY = auto()
    RESCHEDULE = auto()
    EXHAUSTED = auto()  # no more attempts; `ignoreerr` decides
    FAIL = auto()  # whatever `ignoreerr` says


class Policy(NamedTuple):
    maxnum: int
    maxreschedule: int
    idempotent: bool


def judge(outcome: Outcome, facts: str, errors: int, reschedules: int, policy: Policy) -> tuple[NextAction, str]:
    """Decides what follows an attempt, and gives the reason. `errors` and `reschedules` count those before it."""
    count = f"attempt {errors + 1}" + (f" of {policy.maxnum}" if policy.maxnum else "")
    match outcome:
        case Outcome.SUCCESS:
            return NextAction.SUCCEED, f"{facts} on {count}" if errors else facts
        case Outcome.WARNING:
            return NextAction.WARN, f"{facts}, which is in warnningv"
        case Outcome.KILLED:
            return NextAction.FAIL, facts
        case Outcome.LOST if not policy.idempotent:
            return (
                NextAction.FAIL,
                f"{facts}; it may have done its work, and is not marked idempotent, so it is not retried",
            )
        case Outcome.FATAL:
            return NextAction.EXHAUSTED, facts
        case Outcome.RESCHEDULE | Outcome.PREEMPTED:
            if 0 < policy.maxreschedule <= reschedules:
                return NextAction.EXHAUSTED, f"{facts} after {reschedules} reschedules, which is maxreschedule"
            return NextAction.RESCHEDULE, f"{facts}: reschedule {reschedules + 1}"
        case _:
            return NextAction.EXHAUSTED if 0 < policy.maxnum <= errors + 1 else NextAction.RETRY, f"{facts} on {count}"
