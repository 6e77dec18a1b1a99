"""The buttons of a page. The engine says which actions there are, and each gets the address of its page here."""

from collections.abc import Iterable
from typing import NamedTuple

from wloadctl.contract.actions import REPAIRS, Verb, repairs_on
from wloadctl.contract.waits import ActionJson
from wloadctl.web.rendering import day, url

RUN_REPAIRS = repairs_on("run")


class Offer(NamedTuple):
    label: str
    address: str
    changes: bool = True  # so only an operator sees it


def label_of(verb: Verb) -> str:
    return REPAIRS[verb].label or verb.title()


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
    if verb in REPAIRS and run:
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
