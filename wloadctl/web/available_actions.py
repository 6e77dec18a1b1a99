"""The buttons of a page. The engine says which actions there are, and each gets the address of its page here."""

from collections.abc import Iterable
from typing import NamedTuple

from wloadctl.contract.actions import DECISIONS, REPAIRS, Verb, repairs_on
from wloadctl.contract.backfill_names import backfill_number
from wloadctl.contract.waits import ActionJson
from wloadctl.web.links import url
from wloadctl.web.rendering import day

RUN_REPAIRS = repairs_on("run")
IN_BULK = [verb for verb in REPAIRS if verb not in DECISIONS]  # an approver must see what each approval is for


class Offer(NamedTuple):
    label: str
    address: str
    action: ActionJson

    @property
    def is_personal(self) -> bool:
        """Whether it is permitted by who the reader is, and not only by their rights."""
        return self.action["verb"] in DECISIONS


def label_of(verb: Verb) -> str:
    return REPAIRS[verb].label or verb.title()


def repair_offers(actions: Iterable[ActionJson], is_being_cancelled: bool = False) -> list[Offer]:
    """Makes the buttons for the repairs of a page's own run or node, which need not name it."""
    return [
        Offer("Stop the clean-up", url("runs", action["run"], Verb.CANCEL, stop_cleanup=True), action)
        if is_being_cancelled and action["verb"] == Verb.CANCEL
        else Offer(label_of(action["verb"]), _repair_address(action), action)
        for action in actions
    ]


def cause_offers(actions: Iterable[ActionJson], own_run: int | None = None) -> list[Offer]:
    """Makes a button for each action of a cause that the monitor has a page for. It names a run that is not its own."""
    return [Offer(*found, action) for action in actions if (found := _button(action, own_run))]


def _repair_address(action: ActionJson) -> str:
    options = {"force": action["force"], "latest_plan": action["latest_plan"], "downstream": action["downstream"]}
    return url("runs", action["run"], action["verb"], node=action["node"], **options)


def _button(action: ActionJson, own_run: int | None) -> tuple[str, str] | None:
    verb, run, node, name = action["verb"], action["run"], action["node"], action["name"]
    target = f"run {run}" if not node else node if run == own_run else f"{node} in run {run}"
    if verb in REPAIRS and run:
        return f"{label_of(verb)} {target}", _repair_address(action)
    if verb in REPAIRS and (backfill := backfill_number(name or "")):
        return f"{label_of(verb)} {name}", url("backfills", backfill, verb)
    match verb:
        case Verb.LOGS:
            return f"Log of {target}", url("runs", run, "node", name=node)
        case Verb.WHY:
            return f"Run {run}", url("runs", run)
        case Verb.QUEUES | Verb.AGENTS:
            return verb.title(), url(verb)
        case Verb.TRIGGER:
            date = action["date"]
            return f"Trigger {name}", url("plans", name, "trigger", date=day(date) if date and date.isdigit() else date)
        case Verb.END_MAINTENANCE:
            return "End maintenance", url("maintenance", "off", queue=action["queue"])
        case Verb.SEND_EVENT:
            return f"Send {name}", url("event", name=name, date=action["date"])
        case Verb.SET_VARIABLE:
            return f"Set {name}", url("runs", run, "variable", name=name)
    return None
