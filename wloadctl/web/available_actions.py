"""The buttons of a page. The engine says which actions there are, and each gets the address of its page here."""

from collections.abc import Iterable
from typing import NamedTuple

from wloadctl.contract.actions import Verb
from wloadctl.contract.waits import ActionJson
from wloadctl.web.rendering import day, url

REPAIRS = {
    Verb.RESUME: "Continue the run, keeping what passed.",
    Verb.PAUSE: "Start nothing more until the run is resumed. Running jobs go on.",
    Verb.CANCEL: "Stop the run's jobs and end it. Its finally groups still run, unless you choose otherwise.",
    Verb.ACK: "Say that a failed or stale run needs nobody. It stays as it is, and leaves the list on Tonight.",
    Verb.RERUN: "Run it again.",
    Verb.HOLD: "Keep it from starting until it is released.",
    Verb.RELEASE: "Let it start.",
    Verb.SKIP: "Leave it out, and let what follows go on.",
    Verb.PASS: "Count it as passed, and let what follows go on.",
    Verb.KILL: "Stop it and fail it, with no retry.",
}
DONE = {
    Verb.RESUME: "resumed",
    Verb.PAUSE: "paused",
    Verb.CANCEL: "cancelled",
    Verb.ACK: "acknowledged",
    Verb.RERUN: "set to run again",
    Verb.HOLD: "put on hold",
    Verb.RELEASE: "released",
    Verb.SKIP: "skipped",
    Verb.PASS: "counted as passed",
    Verb.KILL: "killed",
}
_GIVE_UP = "Give up jobs that are stopping or unreachable. They may still be running."
_LATEST = {
    "latest_plan": "Go on with the plan as it is loaded now.",
    "force": "Even if the run has been replaced or has an outdated variable, or a job that passed has left the plan.",
}
OPTIONS = {
    Verb.RESUME: _LATEST,
    Verb.RERUN: {
        "downstream": "Also run all that depends on it.",
        "across_plans": "Also run what was built on it in other plans.",
        **_LATEST,
    },
    Verb.PASS: {"force": "Even if the run has been replaced, which makes it current again."},
    Verb.KILL: {"force": _GIVE_UP},
    Verb.CANCEL: {
        "stop_cleanup": "Stop the clean-up too: kill its finally groups, or never start them.",
        "force": _GIVE_UP,
    },
    Verb.RELEASE: {"force": "For a queued run: despite maxruns too."},
}


class Offer(NamedTuple):
    label: str
    address: str
    changes: bool = True  # so only an operator sees it


def label_of(verb: Verb) -> str:
    return "Acknowledge" if verb == Verb.ACK else verb.title()


def repair_offers(actions: Iterable[ActionJson], is_being_cancelled: bool = False) -> list[Offer]:
    """Makes the buttons for the repairs of a page's own run or node, which need not name it."""
    return [
        Offer("Stop the clean-up", url("runs", action["run"], Verb.CANCEL, stop_cleanup=True))
        if is_being_cancelled and action["verb"] == Verb.CANCEL
        else Offer(label_of(action["verb"]), _repair_address(action))
        for action in actions
    ]


def cause_offers(actions: Iterable[ActionJson]) -> list[Offer]:
    """Makes a button for each action of a cause that the monitor has a page for."""
    return [offer for action in actions if (offer := _offer(action))]


def _repair_address(action: ActionJson) -> str:
    options = {"force": action["force"], "latest_plan": action["latest_plan"], "downstream": action["downstream"]}
    return url("runs", action["run"], action["verb"], node=action["node"], **options)


def _offer(action: ActionJson) -> Offer | None:
    verb, run, node, name = action["verb"], action["run"], action["node"], action["name"]
    if verb in REPAIRS:
        return Offer(f"{label_of(verb)} {node or f'run {run}'}", _repair_address(action))
    match verb:
        case Verb.LOGS:
            return Offer(f"Log of {node}", url("runs", run, "node", name=node), changes=False)
        case Verb.WHY:
            return Offer(f"Run {run}", url("runs", run), changes=False)
        case Verb.QUEUES | Verb.AGENTS:
            return Offer(verb.title(), url(verb), changes=False)
        case Verb.TRIGGER:
            date = action["date"]
            return Offer(
                f"Trigger {name}", url("plans", name, "trigger", date=day(date) if date and date.isdigit() else date)
            )
        case Verb.END_MAINTENANCE:
            return Offer("End maintenance", url("maintenance", "off", queue=action["queue"]))
        case Verb.SEND_EVENT:
            return Offer(f"Send {name}", url("event", name=name, date=action["date"]))
        case Verb.SET_VARIABLE:
            return Offer(f"Set {name}", url("runs", run, "variable", name=name))
    return None
